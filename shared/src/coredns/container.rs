//! Finds the CoreDNS container, and reads its command line as Go's `flag` package does.

use std::{ops::RangeInclusive, sync::LazyLock};

use super::{
    NAME,
    image_features::releases_between,
    node_cache::{self, NodeCache, Trait},
};
use crate::{
    kubernetes::{Container, Image, PodSpec},
    table,
    text::is_switch,
    version::Version,
};

#[derive(Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Value,
    Switch,
    Exits,
    Library,
}

struct Flag {
    name: &'static str,
    kind: Kind,
    releases: RangeInclusive<Version>,
}

static FLAGS: LazyLock<Vec<Flag>> = LazyLock::new(|| {
    table::rows(include_str!("../../data/coredns-flags.txt"))
        .map(|row| Flag { name: row[0], kind: table::keyword(row[1]), releases: releases_between(row[2], row[3]) })
        .collect()
});

/// An argument on which CoreDNS's own build exits before it reads its Corefile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal<'a> {
    UnknownFlag(&'a str),
    /// CoreDNS has this flag in other releases only.
    NotInThisRelease(&'a str),
    MissingValue(&'a str),
    Exits(&'a str),
    /// A switch whose value is neither true nor false.
    BadSwitch(&'a str),
    /// A word that is neither a flag nor a flag's value.
    Stray(&'a str),
}

impl<'a> Refusal<'a> {
    pub fn word(self) -> &'a str {
        let (Self::UnknownFlag(word)
        | Self::NotInThisRelease(word)
        | Self::MissingValue(word)
        | Self::Exits(word)
        | Self::BadSwitch(word)
        | Self::Stray(word)) = self;
        word
    }
}

/// The name of a flag, and its value if that is in the same word.
fn split_flag(word: &str) -> Option<(&str, Option<&str>)> {
    let flag = word.strip_prefix("--").or(word.strip_prefix('-')).filter(|flag| !flag.is_empty())?;
    Some(flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value))))
}

/// The CoreDNS container and its index: by kubeadm's name, else by its image or `-conf`, else the only one.
pub fn find(pod: &PodSpec) -> Option<(usize, &Container)> {
    let first =
        |is_it: fn(&Container) -> bool| pod.containers.iter().enumerate().find(|(_, container)| is_it(container));
    first(|container| container.name == NAME)
        .or_else(|| first(|container| container.image.parse::<Image>().is_ok_and(|image| image.name.ends_with(NAME))))
        .or_else(|| first(node_cache::runs_in))
        .or_else(|| first(|container| flag(container, "conf").is_some()))
        .or_else(|| if pod.containers.len() == 1 { first(|_| true) } else { None })
}

/// Whether its name or its image says that it runs a CoreDNS.
pub(crate) fn runs_coredns(container: &Container) -> bool {
    container.name == NAME || container.image.contains(NAME) || node_cache::runs_in(container)
}

fn words_of(container: &Container) -> impl Iterator<Item = &str> {
    container.command.iter().chain(&container.args).map(String::as_str)
}

/// Whether another program, such as a shell, starts CoreDNS.
pub(crate) fn is_wrapped(container: &Container) -> bool {
    container
        .command
        .first()
        .is_some_and(|program| !matches!(program.rsplit('/').next(), Some(NAME | node_cache::PROGRAM)))
}

/// The value of a flag. The last one counts.
pub fn flag<'a>(container: &'a Container, name: &str) -> Option<&'a str> {
    let (mut words, mut value) = (words_of(container), None);
    while let Some(word) = words.next() {
        if let Some((_, joined)) = split_flag(word).filter(|(found, _)| *found == name) {
            value = joined.or_else(|| words.next());
        }
    }
    value
}

fn kind_in(build: NodeCache, name: &str) -> Option<Kind> {
    let kinds = [(Trait::Value, Kind::Value), (Trait::Switch, Kind::Switch)];
    kinds.into_iter().find(|(listed, _)| build.has(*listed, name)).map(|(_, kind)| kind)
}

/// Every argument that `release` refuses, up to the first whose meaning cannot be told.
pub fn refusals(container: &Container, release: Version) -> Vec<Refusal<'_>> {
    let mut refusals = Vec::new();
    let cache = container.image.parse().ok().as_ref().and_then(NodeCache::of);
    if is_wrapped(container) || cache.is_none() && node_cache::runs_in(container) {
        return refusals;
    }
    let mut words = words_of(container).skip(usize::from(!container.command.is_empty())).peekable();
    // The kubelet fills in `$(VARIABLE)`.
    while let Some(word) = words.next().filter(|word| !word.contains("$(")) {
        if word == "--" {
            refusals.extend(words.map(Refusal::Stray));
            break;
        }
        let Some((name, joined)) = split_flag(word) else {
            refusals.push(Refusal::Stray(word));
            continue;
        };
        let flag = FLAGS.iter().find(|flag| flag.name == name);
        let of_coredns = flag.filter(|flag| flag.releases.contains(&release)).map(|flag| flag.kind);
        match of_coredns.or_else(|| kind_in(cache?, name)) {
            Some(Kind::Library) => break,
            Some(Kind::Value) if joined.or_else(|| words.next()).is_none() => {
                refusals.push(Refusal::MissingValue(name));
            }
            Some(Kind::Exits) if joined.is_none() => refusals.push(Refusal::Exits(name)),
            Some(Kind::Switch | Kind::Exits) if joined.is_some_and(|value| !is_switch(value)) => {
                refusals.push(Refusal::BadSwitch(name))
            }
            Some(_) => {}
            None => {
                let is_its_own = flag.is_some_and(|flag| flag.kind != Kind::Library)
                    || cache.is_some() && node_cache::ever_had_flag(name);
                refusals.push(if is_its_own { Refusal::NotInThisRelease(name) } else { Refusal::UnknownFlag(name) });
                // Its value is no second fault.
                words.next_if(|next| joined.is_none() && !next.starts_with('-'));
            }
        }
    }
    refusals
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::coredns::container::Refusal::*;

    fn container(command: &[&str], args: &[&str]) -> Container {
        let owned = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect();
        Container { command: owned(command), args: owned(args), ..Container::default() }
    }

    #[test]
    fn arguments_are_judged_by_release() {
        let cases: [(&str, &[&str], &[Refusal]); 12] = [
            ("1.12.1", &["--conf=/c", "-p", "53", "-quiet", "-version=false", "-pidfile", "-x"], &[]),
            ("1.8.4", &["-p", "53", "-quiet"], &[NotInThisRelease("p")]),
            ("1.5.2", &["-cpu", "50%"], &[]),
            ("1.6.0", &["-cpu=50%", "x"], &[NotInThisRelease("cpu"), Stray("x")]),
            ("1.12.1", &["-v", "2", "--logtostderr"], &[UnknownFlag("v"), UnknownFlag("logtostderr")]),
            ("1.9.3", &["-v", "2", "--logtostderr"], &[]),
            ("1.12.1", &["-conf /c"], &[UnknownFlag("conf /c")]),
            ("1.12.1", &["-quiet", "true"], &[Stray("true")]),
            ("1.12.1", &["-conf"], &[MissingValue("conf")]),
            ("1.12.1", &["-plugins"], &[Exits("plugins")]),
            ("1.12.1", &["$(FLAG)", "53"], &[]),
            ("1.12.1", &["-conf", "$(FILE)", "-x"], &[UnknownFlag("x")]),
        ];
        for (release, args, expected) in cases {
            let release = release.parse().unwrap();
            assert_eq!(refusals(&container(&[], args), release), expected, "{args:?}");
            assert_eq!(refusals(&container(&["/coredns"], args), release), expected, "{args:?}");
            assert_eq!(refusals(&container(&["/tools/start-coredns"], args), release), []);
        }
    }
}
