//! A real CoreDNS, started on one Corefile in an empty network namespace.

use std::{
    fs,
    path::Path,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use kcp_shared::corefile::{Environment, Imported, glob_matches, lexer};
use kcp_tests::{
    Daemon,
    pki::{Authority, Identity},
    tools::{self, Coredns},
};

const VARIABLES: &[(&str, &str)] = &[
    ("UPSTREAM", "192.0.2.53"),
    ("PORT", "53"),
    // The cloud plugins then look for no metadata service, and give up at once.
    ("HTTP_PROXY", "http://127.0.0.1:1"),
    ("HTTPS_PROXY", "http://127.0.0.1:1"),
    ("AWS_EC2_METADATA_DISABLED", "true"),
    ("AWS_MAX_ATTEMPTS", "1"),
    ("AWS_REGION", "us-east-1"),
    ("GCE_METADATA_HOST", "127.0.0.1:1"),
    ("MSI_ENDPOINT", "http://127.0.0.1:1"),
];
const FILES: &[(&str, &str)] = &[
    ("custom/log.override", "log\n"),
    ("custom/stub.server", "stub.example:53 {\n    forward . 192.0.2.1\n}\n"),
    ("db.example.net", "@ 60 IN SOA ns.example.net. ops.example.net. 1 60 60 60 60\n"),
    ("zones/empty", ""),
    ("Kexample.net.key", "example.net. IN DNSKEY 257 3 15 O2onvM62pC1io6jQKm8Nc2UyFXcd4kOmOsBIoYtZ2ik=\n"),
    (
        "Kexample.net.private",
        "Private-key-format: v1.3\nAlgorithm: 15 (ED25519)\nPrivateKey: AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=\n",
    ),
    ("tsig.keys", "key \"other.\" {\n    secret \"c2VjcmV0\";\n};\n"),
    ("weights", "www.example.org\n192.0.2.1 1\n"),
    ("web.yml", "{}\n"),
    ("aws", "[default]\naws_access_key_id = one\naws_secret_access_key = two\n"),
    ("google.json", r#"{"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "c"}"#),
    (
        "kubeconfig.yaml",
        "clusters: [{name: here, cluster: {server: 'http://127.0.0.1:1'}}]\n\
         contexts: [{name: here, context: {cluster: here}}]\ncurrent-context: here\n",
    ),
];
static CERTIFICATES: LazyLock<[(&str, String); 3]> = LazyLock::new(|| {
    let authority = Authority::new("test");
    let Identity { certificate, key } = authority.loopback_server();
    [("ca.crt", authority.pem()), ("tls.crt", certificate), ("tls.key", key)]
});
/// The `kubernetes` plugin idles five seconds for its API server, so many run at once.
const AT_ONCE: usize = 16;
/// Some plugins wait for ever for their server.
const PATIENCE: Duration = Duration::from_secs(20);
pub const STILL_WAITING: &str = "it neither started nor ended";
/// The caps end the faults that make CoreDNS spin or allocate for ever.
const SCRIPT: &str = r#"ulimit -t 2; ulimit -d 1000000; exec "$0" -conf Corefile"#;

/// What the real one has around it, for the checker.
pub struct Folder;

impl Environment for Folder {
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
    lexer::tokens(corefile).all(|token| token.text.replace("{$UNSET}", "") != "on")
}

/// Starts CoreDNS on each Corefile. An error is its log.
pub fn start_each(coredns: &Coredns, corefiles: &[String]) -> Vec<Result<(), String>> {
    let next = AtomicUsize::new(0);
    let work = || {
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        claimed.map_while(|index| Some((index, start(coredns, corefiles.get(index)?)))).collect::<Vec<_>>()
    };
    let mut outcomes: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..AT_ONCE).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    outcomes.sort();
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

fn furnish(folder: &Path, corefile: &str) {
    let certificates = CERTIFICATES.iter().map(|(path, text)| (*path, text.as_str()));
    for (path, text) in FILES.iter().copied().chain(certificates).chain([("Corefile", corefile)]) {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}

fn start(coredns: &Coredns, corefile: &str) -> Result<(), String> {
    assert!(is_safe(corefile));
    let scratch = tempfile::tempdir().unwrap();
    // Some plugins write files, and a mutant may send them to `..`.
    let folder = scratch.path().join("etc/coredns");
    furnish(&folder, corefile);
    let mut command = tools::isolated("unshare");
    command.args(["-Urn", "sh", "-c", SCRIPT]).arg(&coredns.program).env("HOME", scratch.path());
    let mut server = Daemon::start(command.envs(VARIABLES.iter().copied()).current_dir(&folder));
    let (began, greeting) = (Instant::now(), format!("CoreDNS-{}", coredns.version));
    loop {
        let has_ended = server.exit_status().is_some();
        let log = server.log();
        if log.lines().any(|line| line == greeting) {
            return Ok(());
        } else if has_ended {
            return Err(log);
        } else if began.elapsed() > PATIENCE {
            return Err(log + STILL_WAITING);
        }
        thread::sleep(Duration::from_millis(40));
    }
}
