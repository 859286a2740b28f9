//! The checker against the real CoreDNS 1.8.4, on realistic Corefiles with mistakes in them.
//!
//! `KCP_DIFFERENTIAL_CASES` and `KCP_DIFFERENTIAL_SEED` choose a longer or another run.

mod mutate;
mod real;

use std::collections::BTreeSet;

use kcp_shared::{
    corefile::{
        Scope,
        check::{Context, check},
        knowledge::Knowledge,
        migrate::{Options, migrate},
    },
    version::Version,
};

use self::mutate::{Random, mutate};

const REAL: Version = Version::new(1, 8, 4);

/// What `kubernetes` says with no `endpoint`, and with an empty one. In a pod, both use its own cluster.
const OUTSIDE_A_POD: &[&str] = &[
    "plugin/kubernetes: unable to load in-cluster configuration",
    "plugin/kubernetes: invalid configuration: no configuration has been provided",
];

/// Whether CoreDNS failed for want of something that `written` names, and that a pod could have:
/// a file, an address, a host name, or the cluster around it.
fn is_environmental(log: &str, written: &str) -> bool {
    // Earlier lines are warnings, which may mention a missing file whatever the failure is.
    let log = log.lines().last().unwrap_or_default();
    let between = |before, after| Some(log.rsplit_once(before)?.1.split_once(after)?.0);
    // Any word could be the name of an upstream's file, but only a path is meant as one.
    let upstream = between("not an IP address or file: \"", "\"").filter(|path| path.starts_with('/'));
    let wanted = upstream
        .or_else(|| between("open ", ": no such file or directory"))
        .or_else(|| {
            between("listen tcp ", ": bind: cannot assign requested address")?.rsplit_once(':').map(|(ip, _)| ip)
        })
        .or_else(|| between(": lookup ", " on "));
    match wanted {
        Some(wanted) => !wanted.is_empty() && written.contains(wanted.trim_matches(['[', ']'])),
        None => OUTSIDE_A_POD.iter().any(|words| log.starts_with(words)),
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

fn cases() -> usize {
    setting("KCP_DIFFERENTIAL_CASES", 300) as usize
}

fn samples() -> Vec<&'static str> {
    include_str!("samples.txt").split("---\n").collect()
}

fn context(version: Version) -> Context<'static> {
    Context { surroundings: &real::Folder, ..Context::new(Knowledge::builtin(), version) }
}

/// Different mutants of the samples, in an order that the seed fixes.
fn mutants(samples: &[&str]) -> impl Iterator<Item = String> {
    let mut random = Random(setting("KCP_DIFFERENTIAL_SEED", 1));
    let mut seen = BTreeSet::new();
    std::iter::repeat_with(move || mutate(random.pick(samples), &mut random))
        .filter(move |mutant| real::is_safe(mutant) && seen.insert(mutant.clone()))
}

#[test]
fn the_samples_load_and_have_no_findings() {
    let samples: Vec<String> = samples().into_iter().map(str::to_owned).collect();
    for (sample, outcome) in samples.iter().zip(real::start_each(&samples)) {
        assert_eq!(outcome, Ok(()), "{sample}");
        assert_eq!(check(sample, &context(REAL)).findings, [], "{sample}");
    }
}

#[test]
fn mutants_get_the_verdict_of_the_real_coredns() {
    let corefiles: Vec<String> = mutants(&samples()).take(cases()).collect();
    let (mut loaded, mut caught, mut false_errors, mut missed, mut environmental) = (0, 0, 0, 0, 0);
    for (corefile, outcome) in corefiles.iter().zip(real::start_each(&corefiles)) {
        let report = check(corefile, &context(REAL));
        match (outcome, report.findings.iter().find(|finding| finding.is_error())) {
            (Ok(()), None) => loaded += 1,
            (Err(_), Some(_)) => caught += 1,
            (Ok(()), Some(error)) => {
                false_errors += 1;
                println!("FALSE ERROR: {} at {:?}\n{corefile}", error.message, error.location);
            }
            (Err(log), None) if is_environmental(&log, corefile) => {
                environmental += 1;
                println!("ENVIRONMENTAL: {log}{corefile}");
            }
            (Err(log), None) => {
                missed += 1;
                println!("MISSED: {}\n{corefile}", log.lines().next().unwrap_or("no answer"));
            }
        }
    }
    println!(
        "{loaded} loaded, {caught} caught, {false_errors} false errors, {missed} missed, {environmental} environmental"
    );
    assert_eq!(false_errors, 0);
    assert!(caught * 100 >= (caught + missed) * 99);
    assert!(loaded > corefiles.len() / 10 && environmental < corefiles.len() / 10, "the comparison says too little");
}

/// No other release can be run, so it is the checker that says an input was valid.
#[test]
fn what_migrates_to_1_8_4_loads_on_it() {
    let samples: Vec<&str> = include_str!("other-releases.txt").split("---\n").collect();
    let mut random = Random(setting("KCP_DIFFERENTIAL_SEED", 1));
    let migrated = |input: String| {
        let releases = Knowledge::builtin().releases().iter().copied().filter(|&release| release != REAL);
        let valid_on: Vec<_> = releases.filter(|&release| check(&input, &context(release)).loads()).collect();
        let from = (!valid_on.is_empty()).then(|| random.pick(&valid_on))?;
        let options = Options { from, new_defaults: random.below(4) == 0, scope: Scope::File };
        let migration = migrate(&input, &context(REAL), &options);
        (!migration.stopped() && migration.text != input).then(|| (format!("from {from}:\n{input}"), migration.text))
    };
    let candidates = samples.iter().map(|&sample| sample.to_owned()).chain(mutants(&samples)).take(cases() * 10);
    let (inputs, outputs): (Vec<_>, Vec<_>) = candidates.filter_map(migrated).take(cases() / 5).unzip();
    let (mut broken, mut environmental) = (0, 0);
    for ((input, output), outcome) in inputs.iter().zip(&outputs).zip(real::start_each(&outputs)) {
        match outcome {
            Ok(()) => {}
            // The input must name it: a path that the migration made up is a fault.
            Err(log) if is_environmental(&log, input) => {
                environmental += 1;
                println!("ENVIRONMENTAL: {log}{input}became:\n{output}");
            }
            Err(log) => {
                broken += 1;
                println!("BROKEN: {log}{input}became:\n{output}");
            }
        }
    }
    println!("{} migrations, {broken} broken, {environmental} environmental", outputs.len());
    assert_eq!((outputs.len(), broken), (cases() / 5, 0));
    assert!(environmental < outputs.len() / 5, "the comparison says too little");
}
