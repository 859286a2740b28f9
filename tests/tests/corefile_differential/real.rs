//! The real CoreDNS, started on one Corefile in an empty network namespace.

use std::{
    fs,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::{Duration, Instant},
};

use kcp_shared::corefile::{
    check::{Imported, Surroundings, glob_matches},
    lexer,
};
use kcp_tests::{Daemon, tools};

const VARIABLES: &[(&str, &str)] = &[("UPSTREAM", "192.0.2.53"), ("PORT", "53")];
const FILES: &[(&str, &str)] = &[
    ("custom/log.override", "log\n"),
    ("custom/stub.server", "stub.example:53 {\n    forward . 192.0.2.1\n}\n"),
    ("db.example.net", "@ 60 IN SOA ns.example.net. ops.example.net. 1 60 60 60 60\n"),
];
/// The `kubernetes` plugin idles five seconds for its API server, so many run at once.
const AT_ONCE: usize = 12;
/// Some faults make CoreDNS spin for ever.
const PATIENCE: Duration = Duration::from_secs(60);

/// What the real one has around it, for the checker.
pub struct Folder;

impl Surroundings for Folder {
    fn import(&self, pattern: &str) -> Imported {
        let matching = FILES.iter().filter(|(path, _)| glob_matches(pattern, path));
        Imported::Files(matching.map(|&(path, text)| (path.into(), text.into())).collect())
    }

    fn variable(&self, name: &str) -> Option<String> {
        Some(VARIABLES.iter().find(|(known, _)| *known == name).map_or("", |(_, value)| value).into())
    }
}

/// The `on` plugin runs commands, which no namespace would hold in.
pub fn is_safe(corefile: &str) -> bool {
    lexer::tokens(corefile).all(|token| token.text != "on")
}

/// Starts CoreDNS on each Corefile. An error is its log.
pub fn start_each(corefiles: &[String]) -> Vec<Result<(), String>> {
    let next = AtomicUsize::new(0);
    let work = || {
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        claimed.map_while(|index| Some((index, start(corefiles.get(index)?)))).collect::<Vec<_>>()
    };
    let mut outcomes: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..AT_ONCE).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    outcomes.sort();
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

fn start(corefile: &str) -> Result<(), String> {
    assert!(is_safe(corefile));
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("custom")).unwrap();
    for (path, text) in FILES.iter().chain(&[("Corefile", corefile)]) {
        fs::write(folder.path().join(path), text).unwrap();
    }
    // The memory cap ends the faults that make CoreDNS allocate for ever.
    let mut command = tools::isolated("unshare");
    command.args(["-Urn", "sh", "-c", r#"ulimit -v 1500000; exec "$0" -conf Corefile"#]).arg(tools::coredns());
    let mut server = Daemon::start(command.envs(VARIABLES.iter().copied()).current_dir(&folder));
    let began = Instant::now();
    loop {
        let has_ended = server.exit_status().is_some();
        let log = server.log();
        if log.lines().any(|line| line == "CoreDNS-1.8.4") {
            return Ok(());
        } else if has_ended || began.elapsed() > PATIENCE {
            return Err(log);
        }
        thread::sleep(Duration::from_millis(20));
    }
}
