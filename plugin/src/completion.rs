//! Answers kubectl's requests for completion, from the same definitions that parse the arguments.
//!
//! kubectl passes the words so far, the last of them unfinished. It expects one candidate a line,
//! with its description after a tab, and then a directive.

use clap::{Arg, Command, FromArgMatches, builder::StyledStr};
use kcp_shared::{
    catalogue,
    corefile::Knowledge,
    text::{printable, shell_word},
};

use crate::connection::ConnectionArgs;

/// The first argument, with which `kubectl_complete-kcp` calls the plugin.
pub(crate) const REQUEST: &str = "__complete";
const OFFER_FILES: &str = ":0\n";
const NO_FILES: &str = ":4\n";

/// A word and its description.
type Candidate = (String, String);

pub(crate) fn answer(mut root: Command, words: &[String]) -> String {
    root.build();
    let (current, earlier) = words.split_last().map_or(("", words), |(last, earlier)| (last.as_str(), earlier));
    let (mut command, mut awaited) = (&root, None);
    for word in earlier {
        if awaited.take().is_none() {
            command = command.find_subcommand(word).unwrap_or(command);
            awaited =
                flag(command, word).filter(|flag| flag.get_action().takes_values() && !flag.is_require_equals_set());
        }
    }
    let (argument, typed) = match current.split_once('=') {
        Some((name, value)) if awaited.is_none() => (flag(command, name), value),
        _ if current.starts_with('-') => (awaited, current),
        _ => (awaited.or(command.get_positionals().next()), current),
    };

    let described = |word: String, help: Option<&StyledStr>| (word, help.map(ToString::to_string).unwrap_or_default());
    let candidates: Vec<Candidate> = match argument {
        Some(argument) if takes_files(argument) => return OFFER_FILES.to_owned(),
        Some(argument) => values(&root, command, argument, earlier),
        None if typed.starts_with('-') => (command.get_arguments().filter(|flag| !flag.is_hide_set()))
            .filter_map(|flag| Some(described(format!("--{}", flag.get_long()?), flag.get_help())))
            .collect(),
        None => command.get_subcommands().map(|it| described(it.get_name().to_owned(), it.get_about())).collect(),
    };
    let is_list = argument.is_some_and(|argument| argument.get_value_delimiter().is_some());
    let last_item = if is_list { typed.rfind(',').map_or(0, |comma| comma + 1) } else { 0 };
    let (done, unfinished) = typed.split_at(last_item);
    // A shell would run what a kubeconfig's author put in a name.
    let matching = candidates.iter().filter(|(word, _)| word.starts_with(unfinished) && shell_word(word) == **word);
    let lines = matching.map(|(word, help)| format!("{done}{word}\t{}", printable(help)).trim_end().to_owned() + "\n");
    lines.chain([NO_FILES.to_owned()]).collect()
}

fn flag<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    let is_named = |flag: &&Arg| match word.strip_prefix("--") {
        Some(long) => flag.get_long() == Some(long),
        None => flag.get_short().is_some_and(|short| word == format!("-{short}")),
    };
    command.get_arguments().find(is_named)
}

fn takes_files(argument: &Arg) -> bool {
    argument.get_value_names().is_some_and(|names| names.iter().any(|name| name.starts_with("FILE")))
}

fn values(root: &Command, command: &Command, argument: &Arg, earlier: &[String]) -> Vec<Candidate> {
    let is_about_coredns = command.get_name().starts_with("core");
    let words: Vec<String> = match argument.get_id().as_str() {
        "code" => catalogue::all().map(|code| code.name.to_owned()).collect(),
        "context" | "contexts" => contexts(root, earlier).unwrap_or_default(),
        "to" | "from" | "coredns_version" if is_about_coredns => {
            Knowledge::builtin().releases().iter().rev().map(|release| format!("v{release}")).collect()
        }
        _ => argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect(),
    };
    words.into_iter().map(|word| (word, String::new())).collect()
}

/// Of the kubeconfig that the words so far choose. No cluster is contacted.
fn contexts(root: &Command, earlier: &[String]) -> Option<Vec<String>> {
    let chosen = earlier.iter().enumerate().find_map(|(index, word)| match word.strip_prefix("--kubeconfig")? {
        "" => Some(format!("--kubeconfig={}", earlier.get(index + 1)?)),
        _ => Some(word.clone()),
    });
    let matches =
        root.clone().try_get_matches_from(["", "explain"].map(str::to_owned).into_iter().chain(chosen)).ok()?;
    let kubeconfig = ConnectionArgs::from_arg_matches(&matches).ok()?.read_kubeconfig().ok()?;
    Some(kubeconfig.context_names().into_iter().map(str::to_owned).collect())
}
