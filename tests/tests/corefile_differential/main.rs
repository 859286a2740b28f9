//! The checker against real releases of CoreDNS, on realistic Corefiles with mistakes in them.
//!
//! `KCP_DIFFERENTIAL_CASES` and `KCP_DIFFERENTIAL_SEED` choose a longer or another run.
//! `tests/check-coredns` runs it on any release.

mod environment;
mod mutate;
mod real;
mod seeds;

use std::collections::BTreeSet;

use kcp_shared::{
    corefile::{
        Context, Knowledge, Scope,
        check::check,
        migrate::{Options, migrate},
    },
    version::Version,
};
use kcp_tests::{
    random::{Random, setting},
    tools::{Coredns, coredns_releases},
};

use self::{environment::is_environmental, mutate::mutate};

fn cases() -> usize {
    setting("KCP_DIFFERENTIAL_CASES", 300) as usize
}

fn context(version: Version) -> Context<'static> {
    Context { environment: &real::Folder, ..Context::new(Knowledge::builtin(), version) }
}

/// Different mutants of the samples, in an order that the seed fixes.
fn mutants(samples: &[&str]) -> impl Iterator<Item = String> {
    let mut random = Random(setting("KCP_DIFFERENTIAL_SEED", 1));
    let mut seen = BTreeSet::new();
    std::iter::repeat_with(move || mutate(random.pick(samples), &mut random))
        .filter(move |mutant| real::is_safe(mutant) && seen.insert(mutant.clone()))
}

#[derive(Debug, Default)]
struct Tally {
    loaded: usize,
    caught: usize,
    false_errors: usize,
    missed: usize,
    environmental: usize,
}

/// Prints each Corefile on which the two disagree.
fn compare(coredns: &Coredns, corefiles: &[String]) -> Tally {
    let (mut tally, release) = (Tally::default(), coredns.version);
    for (corefile, outcome) in corefiles.iter().zip(real::start_each(coredns, corefiles)) {
        let report = check(corefile, &context(release));
        match (outcome, report.findings.iter().find(|finding| finding.is_error())) {
            (Ok(()), None) => tally.loaded += 1,
            (Ok(()), Some(error)) => {
                tally.false_errors += 1;
                println!("FALSE ERROR on {release}: {} at {:?}\n{corefile}", error.message, error.location);
            }
            // CoreDNS stops at its first failure, so this neither confirms nor refutes an error of ours.
            (Err(log), _) if is_environmental(&log, corefile) => tally.environmental += 1,
            (Err(_), Some(_)) => tally.caught += 1,
            (Err(log), None) => {
                tally.missed += 1;
                println!("MISSED on {release}: {}\n{corefile}", log.lines().last().unwrap_or("no answer"));
            }
        }
    }
    tally
}

/// Runs `passes` on every release before failing, so that one run shows all that is wrong.
fn on_each_release(passes: impl Fn(&Coredns) -> bool) {
    let failed: Vec<_> = coredns_releases().into_iter().filter(|coredns| !passes(coredns)).collect();
    assert!(failed.is_empty(), "{failed:?}");
}

/// Each plugin of a Corefile with an empty name, and with the name of each of its options.
fn uses(corefile: &str) -> Vec<(&str, &str)> {
    let (mut depth, mut plugin, mut found) = (0, "", Vec::new());
    for line in corefile.lines() {
        match (line.split_whitespace().next().unwrap_or_default(), depth) {
            ("}", _) => depth -= 1,
            (name, 1) => {
                plugin = name;
                found.push((plugin, ""));
            }
            (name, 2) => found.push((plugin, name)),
            _ => {}
        }
        depth += usize::from(line.ends_with('{'));
    }
    found
}

#[test]
fn the_seeds_use_every_plugin_and_option_of_every_release() {
    let knowledge = Knowledge::builtin();
    let mut lacking = BTreeSet::new();
    for &release in knowledge.releases().iter().filter(|release| **release >= Version::new(1, 8, 4)) {
        let seeds = seeds::for_release(release);
        let used: BTreeSet<_> = seeds.iter().flat_map(|seed| uses(&seed.own)).collect();
        for (plugin, options) in knowledge.vocabulary(release).filter(|(plugin, _)| real::is_safe(plugin)) {
            let unused = options.into_iter().chain([""]).filter(|option| !used.contains(&(plugin, option)));
            lacking.extend(unused.map(|option| format!("{release} {plugin} {option}")));
        }
    }
    assert!(lacking.is_empty(), "add to options.txt: {lacking:#?}");
}

#[test]
fn the_realistic_samples_have_no_findings() {
    for sample in seeds::split(include_str!("samples.txt")) {
        for release in [Version::new(1, 8, 4), Knowledge::builtin().newest()] {
            assert_eq!(check(sample, &context(release)).findings, [], "{sample}");
        }
    }
}

#[test]
fn a_release_loads_its_own_options_and_refuses_the_others() {
    on_each_release(|coredns| {
        let seeds = seeds::for_release(coredns.version).into_iter();
        let corefiles: Vec<_> = seeds.flat_map(|seed| [seed.own].into_iter().chain(seed.with_foreign)).collect();
        let tally = compare(coredns, &corefiles);
        println!("{} seeds: {tally:?}", coredns.version);
        tally.false_errors + tally.missed == 0 && tally.environmental < tally.loaded / 2
    });
}

#[test]
fn mutants_get_the_verdict_of_the_real_coredns() {
    on_each_release(|coredns| {
        let seeds = seeds::for_release(coredns.version);
        let samples: Vec<&str> = seeds.iter().map(|seed| &*seed.own).filter(|own| own.lines().count() > 3).collect();
        let tally = compare(coredns, &Vec::from_iter(mutants(&samples).take(cases())));
        println!("{} mutants: {tally:?}", coredns.version);
        let says_enough = tally.loaded > cases() / 10 && tally.environmental < cases() / 10;
        tally.false_errors == 0 && tally.caught * 100 >= (tally.caught + tally.missed) * 99 && says_enough
    });
}

/// It is the checker that says on which other release an input was valid.
#[test]
fn what_migrates_to_a_release_loads_on_it() {
    let samples: Vec<&str> = seeds::split(include_str!("other-releases.txt")).collect();
    on_each_release(|coredns| {
        let (target, wanted) = (coredns.version, cases() / 10);
        let mut random = Random(setting("KCP_DIFFERENTIAL_SEED", 1));
        let migrated = |input: String| {
            let releases = Knowledge::builtin().releases().iter().copied().filter(|&release| release != target);
            let valid_on: Vec<_> = releases.filter(|&release| check(&input, &context(release)).loads()).collect();
            let from = (!valid_on.is_empty()).then(|| random.pick(&valid_on))?;
            let options = Options { from, new_defaults: random.below(4) == 0, scope: Scope::File };
            let migration = migrate(&input, &context(target), &options);
            (!migration.stopped() && migration.text != input)
                .then(|| (format!("from {from}:\n{input}"), migration.text))
        };
        let candidates = samples.iter().map(|&sample| sample.to_owned()).chain(mutants(&samples)).take(cases() * 10);
        let (inputs, outputs): (Vec<_>, Vec<_>) = candidates.filter_map(migrated).take(wanted).unzip();
        let (mut broken, mut environmental) = (0, 0);
        for ((input, output), outcome) in inputs.iter().zip(&outputs).zip(real::start_each(coredns, &outputs)) {
            match outcome {
                Ok(()) => {}
                // The input must name it: a path that the migration made up is a fault.
                Err(log) if is_environmental(&log, input) => environmental += 1,
                Err(log) => {
                    broken += 1;
                    println!("BROKEN on {target}: {log}{input}became:\n{output}");
                }
            }
        }
        println!("{target} migrations: {} run, {broken} broken, {environmental} environmental", outputs.len());
        (outputs.len(), broken) == (wanted, 0) && environmental <= wanted / 5
    });
}
