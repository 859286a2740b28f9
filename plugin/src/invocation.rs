//! How this run was called, so that hints can be pasted back into the same shell.

use std::{
    path::Path,
    sync::{LazyLock, OnceLock},
};

use kcp_shared::{
    hint::{Fix, Flag, Invocation},
    secrets::variable_for,
    text::shell_word,
};

/// kubectl finds `kubectl-a-b_c` as `kubectl a b-c`, so the file's name decides ours.
pub(crate) static NAME: LazyLock<String> = LazyLock::new(|| {
    let program = std::env::args_os().next().unwrap_or_default();
    let file = Path::new(&program).file_stem().unwrap_or_default().to_string_lossy();
    match file.strip_prefix("kubectl-") {
        Some(words) => format!("kubectl {}", words.replace('-', " ").replace('_', "-")),
        None => file.into_owned(),
    }
});

static CURRENT: OnceLock<Invocation> = OnceLock::new();

/// Called once the arguments are parsed.
pub(crate) fn remember(connection: Vec<Flag>, input: Vec<Flag>) {
    CURRENT.get_or_init(|| Invocation { program: NAME.clone(), connection, input });
}

pub(crate) fn current() -> &'static Invocation {
    CURRENT.get().unwrap_or(Invocation::plain())
}

pub(crate) fn spell(fix: &Fix) -> String {
    current().spell_fix(fix).concat()
}

/// Help calls this program by its usual name, which may not be the one that it was installed under.
pub(crate) fn with_own_name(help: &str) -> String {
    help.replace(Invocation::USUAL_PROGRAM, &NAME)
}

/// Flags that are not repeated: they choose the form of a plan, or the files that stood in for a cluster.
const WITH_VALUE: &[&str] = &["-o", "--output", "-f", "--filename", "--exclude", "--plan"];
const WITHOUT_VALUE: &[&str] = &["--exit-code", "--show-secrets"];

/// A flag and the value that is joined to it, as in `--token=x` and `-sURL`.
fn split_joined(argument: &str) -> Option<(&str, &str)> {
    if argument.starts_with("--") {
        return argument.split_once('=');
    }
    argument.split_at_checked(2).filter(|(flag, value)| flag.starts_with('-') && !value.is_empty())
}

/// This run's command line, with `command` for the one that was named, and variables for its credentials.
/// `namespace` is added unless the line has one.
pub(crate) fn again_as(named: &str, command: &str, mut namespace: Option<&str>) -> String {
    let mut words = vec![NAME.clone()];
    let arguments = std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
    let mut arguments = arguments.peekable();
    while let Some(argument) = arguments.next() {
        let joined = split_joined(&argument);
        let (flag, value) = joined.unwrap_or((&argument, arguments.peek().map_or("", String::as_str)));
        let variable = variable_for(flag, value);
        if ["-n", "--namespace"].contains(&flag) {
            namespace = None;
        }
        if variable.is_some() || WITH_VALUE.contains(&flag) {
            words.extend(variable.map(|variable| format!("{flag} {variable}")));
            if joined.is_none() {
                arguments.next();
            }
        } else if !WITHOUT_VALUE.contains(&flag) {
            words.push(shell_word(if argument == named { command } else { &argument }).into_owned());
        }
    }
    words.extend(namespace.map(|namespace| Flag::new("-n", namespace).to_string()));
    words.join(" ")
}
