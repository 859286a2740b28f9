//! How this run was called, so that hints can be pasted back into the same shell.

use std::{
    path::Path,
    sync::{LazyLock, OnceLock},
};

use kcp_shared::text::shell_word;

/// What rules and docs call this program.
pub const USUAL_NAME: &str = "kubectl kcp";

/// kubectl finds `kubectl-a-b_c` as `kubectl a b-c`, so the file's name decides ours.
pub static NAME: LazyLock<String> = LazyLock::new(|| {
    let program = std::env::args_os().next().unwrap_or_default();
    let file = Path::new(&program).file_stem().unwrap_or_default().to_string_lossy();
    match file.strip_prefix("kubectl-") {
        Some(words) => format!("kubectl {}", words.replace('-', " ").replace('_', "-")),
        None => file.into_owned(),
    }
});

/// The connection flags that were given, once the arguments are parsed.
pub static CONNECTION_FLAGS: OnceLock<String> = OnceLock::new();

/// Flags that are not repeated: they choose the form of a plan, or hold a secret.
const WITH_VALUE: &[&str] = &["-o", "--output", "-f", "--filename", "--token", "--plan"];
const WITHOUT_VALUE: &[&str] = &["--exit-code", "--show-secrets"];

/// This run's command line, with `command` for the one that was named.
pub fn again_as(named: &str, command: &str) -> String {
    let mut line = NAME.clone();
    let mut arguments = std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
    while let Some(argument) = arguments.next() {
        let joined =
            |flag: &&str| argument.strip_prefix(flag).is_some_and(|rest| flag.len() == 2 || rest.starts_with('='));
        if WITH_VALUE.contains(&&*argument) {
            arguments.next();
        } else if !WITH_VALUE.iter().any(joined) && !WITHOUT_VALUE.contains(&&*argument) {
            line = format!("{line} {}", shell_word(if argument == named { command } else { &argument }));
        }
        if argument == "--token" || argument.starts_with("--token=") {
            line += " --token \"$TOKEN\"";
        }
    }
    line
}
