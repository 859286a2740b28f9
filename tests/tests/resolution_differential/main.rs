//! The model of resolution against real releases of CoreDNS, on generated Corefiles and an edit of each.
//!
//! `KCP_RESOLUTION_CASES` and `KCP_DIFFERENTIAL_SEED` choose a longer or another run.
//! `tests/check-coredns` runs it on any release.

mod generate;
mod judge;
mod wire;
mod world;

use std::{net::IpAddr, thread};

use kcp_shared::corefile::{
    Context, Knowledge,
    resolution::{self, Query, Resolver},
};
use kcp_tests::{
    Port,
    random::{Random, setting},
    tools::{Coredns, coredns_releases},
};

use self::{
    generate::{Corefile, NAMES, REVERSE_NAMES},
    judge::{STRANGER, Side, Tally},
    world::{Files, World},
};

/// Each `kubernetes` line makes CoreDNS idle at its start, so several run at once.
const WORKERS: usize = 20;
const PAIRS_IN_A_PROCESS: usize = 25;

struct Case {
    corefile: Corefile,
    text: String,
    resolver: Resolver,
}

/// The first that this release loads, by the checker's word.
fn loadable(files: &Files, coredns: &Coredns, mut next: impl FnMut() -> Corefile) -> Case {
    let context = Context { environment: files, ..Context::new(Knowledge::builtin(), coredns.version) };
    loop {
        let corefile = next();
        let text = files.for_the_model(&corefile);
        let resolver = resolution::load(&text, &context).resolver;
        if resolver.starts() {
            return Case { corefile, text, resolver };
        }
    }
}

/// Every name, each with a type and a client by chance.
fn queries(random: &mut Random) -> Vec<Query> {
    let clients: [IpAddr; 4] = [[127, 0, 0, 1].into(), [127, 0, 0, 2].into(), [127, 0, 1, 7].into(), STRANGER];
    let ask = |name: &&str| {
        let is_reverse = REVERSE_NAMES.contains(name);
        let record_type =
            if is_reverse { "PTR" } else { random.pick(&["A", "A", "A", "A", "AAAA", "TXT", "MX", "ANY"]) };
        Query { client: Some(random.pick(&clients)), ..Query::new(name, record_type) }
    };
    NAMES.iter().chain(REVERSE_NAMES).map(ask).collect()
}

fn work(files: &Files, coredns: &Coredns, mut pairs: usize, mut random: Random) -> Tally {
    let ports = Vec::from_iter((0..2 * pairs.min(PAIRS_IN_A_PROCESS)).map(|_| Port::reserve()));
    let mut tally = Tally::default();
    while pairs > 0 {
        let mut cases = Vec::new();
        for _ in 0..pairs.min(PAIRS_IN_A_PROCESS) {
            let old = loadable(files, coredns, || Corefile::new(&mut random));
            let new = loadable(files, coredns, || old.corefile.edited(&mut random));
            cases.extend([old, new]);
            pairs -= 1;
        }
        let _server = files.serve(coredns, cases.iter().map(|case| &case.corefile), &ports);
        for (pair, ports) in cases.chunks(2).zip(ports.chunks(2)) {
            let side =
                |at: usize| Side { text: &pair[at].text, resolver: &pair[at].resolver, server: ports[at].address() };
            tally.judge(files, &[0, 1].map(side), &queries(&mut random));
        }
    }
    tally
}

#[test]
fn traces_and_diffs_agree_with_the_real_coredns() {
    let (world, mut failed) = (World::start(), Vec::new());
    let (files, pairs) = (&world.files, setting("KCP_RESOLUTION_CASES", 200) as usize / 2 / WORKERS);
    for coredns in &coredns_releases() {
        let seed = |worker| Random(setting("KCP_DIFFERENTIAL_SEED", 1) * 1000 + worker as u64);
        let tallies: Vec<_> = thread::scope(|scope| {
            let workers =
                Vec::from_iter((0..WORKERS).map(seed).map(|it| scope.spawn(move || work(files, coredns, pairs, it))));
            workers.into_iter().map(|worker| worker.join().unwrap()).collect()
        });
        let total = |count: fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>();
        let (traces, unknown, faults) = (total(|it| it.traces), total(|it| it.unknown), total(|it| it.faults.len()));
        let (changed, not_compared) = (total(|it| it.changed_answers), total(|it| it.not_compared));
        tallies.iter().flat_map(|it| &it.faults).for_each(|fault| println!("{} {fault}", coredns.version));
        println!(
            "{}: {} Corefiles; {traces} traces, {unknown} unknown; {changed} changed answers, {not_compared} not compared; \
             {} examples, {} conditional; {faults} faults",
            coredns.version,
            2 * pairs * WORKERS,
            total(|it| it.examples),
            total(|it| it.conditional_examples),
        );
        if faults > 0 || unknown * 50 >= traces || not_compared * 20 >= changed {
            failed.push(coredns.version);
        }
    }
    assert_eq!(failed, []);
}
