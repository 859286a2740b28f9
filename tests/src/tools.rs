//! Where the pinned tools, our own binaries and the outside test sets are.

use std::env;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use kcp_shared::version::Version;

const PINS: &str = include_str!("../tools.txt");
const COREDNS_MODULE: &str = "github.com/coredns/coredns";

/// A Kubernetes release whose server and kubeadm are installed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kubernetes {
    V1_21,
    V1_25,
    V1_34,
}

impl Kubernetes {
    pub const ALL: [Self; 3] = [Self::V1_21, Self::V1_25, Self::V1_34];

    /// The full version, without a `v`.
    pub fn version(self) -> &'static str {
        let minor = match self {
            Self::V1_21 => "1.21.",
            Self::V1_25 => "1.25.",
            Self::V1_34 => "1.34.",
        };
        pinned_version("kubernetes-server", minor)
    }

    /// `kube-apiserver`, `kube-controller-manager` or `kubeadm` of this release.
    pub fn tool(self, program: &str) -> PathBuf {
        installed("kubernetes-server", self.version(), program)
    }
}

pub fn etcd() -> PathBuf {
    only_version("etcd", "etcd")
}

pub fn kubectl() -> PathBuf {
    only_version("kubernetes-client", "kubectl")
}

pub fn coredns() -> PathBuf {
    only_version("coredns", "coredns")
}

/// A real release of CoreDNS.
#[derive(Clone, Debug)]
pub struct Coredns {
    pub version: Version,
    pub program: PathBuf,
}

/// Those that `tests/check-coredns` was given. Otherwise conda-forge's, and with `--go` the pinned modules.
pub fn coredns_releases() -> Vec<Coredns> {
    let release = |version: &str| Coredns {
        version: version.parse().expect("a release of CoreDNS"),
        program: installed("coredns", version, "coredns"),
    };
    if let Ok(named) = env::var("KCP_COREDNS") {
        return named.split_whitespace().map(release).collect();
    }
    let mut versions = vec![pinned_version("coredns", "")];
    let modules = pinned_versions(COREDNS_MODULE);
    if env::var_os("KCP_TEST_GO").is_some() {
        versions.extend(modules);
    } else {
        say_skipped(&format!("CoreDNS {} need `tests/run --go`", Vec::from_iter(modules).join(" and ")));
    }
    versions.into_iter().map(release).collect()
}

pub fn openssl() -> PathBuf {
    only_version("openssl", "openssl")
}

/// Installed by `tests/bench` only.
pub fn opa() -> PathBuf {
    only_version("opa", "opa")
}

fn only_version(package: &str, program: &str) -> PathBuf {
    installed(package, pinned_version(package, ""), program)
}

fn pinned_versions(package: &str) -> impl Iterator<Item = &'static str> {
    kcp_shared::table::rows(PINS).filter(move |row| row[0] == package).map(|row| row[1])
}

fn pinned_version(package: &str, prefix: &str) -> &'static str {
    pinned_versions(package)
        .find(|version| version.starts_with(prefix))
        .unwrap_or_else(|| panic!("tests/tools.txt does not pin {package} {prefix}"))
}

fn installed(package: &str, version: &str, program: &str) -> PathBuf {
    let path = tools_folder().join(format!("{package}-{version}/bin/{program}"));
    assert!(path.exists(), "{} is missing: run `tests/install-tools tests go benchmarks`", path.display());
    path
}

/// The folder that `tests/install-tools` fills.
pub(crate) fn tools_folder() -> PathBuf {
    let variable = |name| {
        let value = env::var_os(name).filter(|value| !value.is_empty());
        value.map(PathBuf::from)
    };
    let folder = variable("KCP_TEST_TOOLS").unwrap_or_else(|| {
        let cache = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let cache = cache.expect("set HOME or KCP_TEST_TOOLS");
        cache.join("kubectl-kcp")
    });
    // The scripts run from the repository's root, and cargo runs tests from elsewhere.
    repository_path(folder)
}

/// The `kubectl-kcp` binary of the profile that this program was built in.
pub fn plugin() -> &'static Path {
    static PATH: LazyLock<Result<PathBuf, String>> = LazyLock::new(|| built("kubectl-kcp"));
    PATH.as_ref().unwrap_or_else(|error| panic!("{error}"))
}

/// The `kcp-webhook` binary of the profile that this program was built in.
pub fn webhook() -> &'static Path {
    static PATH: LazyLock<Result<PathBuf, String>> = LazyLock::new(|| built("kcp-webhook"));
    PATH.as_ref().unwrap_or_else(|error| panic!("{error}"))
}

/// Refuses a binary older than one of its sources, since `cargo test` does not rebuild it.
fn built(name: &str) -> Result<PathBuf, String> {
    let this_program = env::current_exe().expect("the path of this program");
    let mut folders = this_program.ancestors().skip(1);
    let profile = folders.find(|folder| !folder.ends_with("deps"));
    let binary = profile.expect("cargo's output folder").join(name);
    let refuse = |problem: &str| {
        let binary = binary.display();
        format!("{binary} is {problem}: use tests/run, or `cargo build --workspace` first")
    };
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified());
    let built_at = modified(&binary).map_err(|_| refuse("missing"))?;
    let rule = fs::read_to_string(binary.with_extension("d")).map_err(|_| refuse("unfinished"))?;
    for source in rule.replace("\\ ", "\0").split_whitespace().skip(1) {
        let source = source.replace('\0', " ");
        if !modified(Path::new(&source)).is_ok_and(|changed_at| changed_at <= built_at) {
            return Err(refuse(&format!("older than {source}")));
        }
    }
    Ok(binary)
}

/// A command that sees no cluster, proxy or colour setting of whoever runs the tests.
pub fn isolated(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command
        .env_clear()
        .envs(env::vars_os().filter(|(name, _)| name == "PATH" || name == "TMPDIR"))
        .env("KUBECONFIG", "/dev/null");
    command
}

/// The real kubectl, with our plugin on its `PATH` and no cluster.
pub fn kubectl_with_plugin() -> Command {
    let ours = plugin().parent().map(Path::to_path_buf);
    let kubectl = kubectl();
    let theirs = kubectl.parent().map(Path::to_path_buf);
    let inherited = env::var_os("PATH").unwrap_or_default();
    let folders = ours.into_iter().chain(theirs);
    let path = env::join_paths(folders.chain(env::split_paths(&inherited)));
    let mut command = isolated(kubectl);
    command.env("PATH", path.expect("folders that fit in PATH"));
    command
}

/// A path inside this repository.
pub fn repository_path(relative: impl AsRef<Path>) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent();
    root.expect("the repository's root").join(relative)
}

/// A path inside the outside test sets: `../shared`, or `$KCP_SHARED`.
///
/// When it is absent the test is reported as skipped and should return, unless `KCP_SHARED` asks for
/// the sets: then it fails.
pub fn shared_path(relative: &str) -> Option<PathBuf> {
    let asked_for = env::var_os("KCP_SHARED").filter(|folder| !folder.is_empty());
    let path = repository_path(asked_for.as_deref().unwrap_or("../shared".as_ref())).join(relative);
    if path.exists() {
        return Some(path);
    }
    let absent = format!("{} is absent", path.display());
    assert!(asked_for.is_none(), "KCP_SHARED is set, but {absent}");
    say_skipped(&absent);
    None
}

fn say_skipped(reason: &str) {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    // Unlike `eprintln!`, this is shown for a test that passes.
    let _ = writeln!(io::stderr(), "skipped {test}: {reason}");
}
