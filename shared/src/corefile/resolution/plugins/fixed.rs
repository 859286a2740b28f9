//! The plugins whose answers are built in: `any`, `local` and `whoami`.

use crate::corefile::{
    knowledge::Behaviour,
    model::Token,
    resolution::{
        interests::Interests,
        lines::Lines,
        names::{self, within},
        outcome::{NXDOMAIN, Outcome},
        pattern::Matcher,
        visit::{Flow, Handler, Visit},
    },
};

pub(super) struct Any(pub Token);

impl Handler for Any {
    fn handle(&self, visit: &mut Visit) -> Flow {
        if visit.record_type != "ANY" {
            return Flow::GoesOn;
        }
        visit.end(self.0, Outcome::records(vec!["ANY obsoleted See RFC 8482".to_owned()]))
    }

    fn add_interests(&self, interests: &mut Interests) {
        interests.types.insert("ANY");
    }
}

pub(super) struct Whoami(pub Token);

impl Handler for Whoami {
    fn handle(&self, visit: &mut Visit) -> Flow {
        visit.end(self.0, Outcome { why: "only tells the client its own address", ..Outcome::records(Vec::new()) })
    }

    fn add_interests(&self, _: &mut Interests) {}
}

const LOCALHOST: &str = "localhost.";
const LOOPBACK: &str = "1.0.0.127.in-addr.arpa.";
const LOCAL_ZONES: [&str; 4] = [LOCALHOST, "0.in-addr.arpa.", "127.in-addr.arpa.", "255.in-addr.arpa."];

pub(super) struct Local {
    at: Token,
    /// Names whose first label is `localhost`.
    prefixed: Option<Matcher>,
    answers_subdomains: bool,
}

impl Local {
    pub(super) fn read(lines: &Lines) -> Option<Self> {
        let is_off = lines.uses().filter_map(|line| line.value("localhost_prefix")).last() == Some("off");
        let prefixed = (!is_off).then(|| Matcher::Prefix(LOCALHOST.to_owned()));
        Some(Self { at: lines.uses().next()?.at, prefixed, answers_subdomains: lines.has(Behaviour::LocalSubdomains) })
    }
}

impl Handler for Local {
    fn handle(&self, visit: &mut Visit) -> Flow {
        let name = visit.name.as_str();
        let zone = LOCAL_ZONES.into_iter().find(|zone| within(name, zone).is_some());
        let is_localhost = name == LOCALHOST
            || self.prefixed.is_some() && name.starts_with(LOCALHOST)
            || self.answers_subdomains && zone == Some(LOCALHOST);
        let answer = match visit.record_type {
            "A" if is_localhost => Some("127.0.0.1"),
            "AAAA" if is_localhost => Some("::1"),
            "NS" if zone == Some(name) => Some(LOCALHOST),
            "SOA" if zone == Some(name) => Some("localhost. root.localhost. 1 0 0 0 604800"),
            "PTR" if name == LOOPBACK => Some(LOCALHOST),
            _ if is_localhost || name == LOOPBACK || zone == Some(name) => None,
            _ if zone.is_some() => return visit.end(self.at, Outcome::rcode(NXDOMAIN, "keeps that zone to itself")),
            _ => return Flow::GoesOn,
        };
        visit.end(self.at, Outcome::records(Vec::from_iter(answer.map(str::to_owned))))
    }

    fn add_interests<'r>(&'r self, interests: &mut Interests<'r>) {
        interests.zones.extend(LOCAL_ZONES.into_iter().chain([LOOPBACK]).map(str::to_owned));
        interests.samples.push(names::child("localhost", "example.org."));
        interests.types.insert("A");
        self.prefixed.iter().for_each(|matcher| interests.add_matcher(self.at, matcher));
    }
}
