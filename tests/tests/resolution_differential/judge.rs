//! Sets the traces and the diff of two Corefiles against what CoreDNS replies.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    time::Duration,
};

use kcp_shared::corefile::resolution::{Change, Comparison, Outcome, Query, Resolver, compare};

use crate::{
    wire::{self, Reply},
    world::Files,
};

/// In none of the networks that the Corefiles name.
pub const STRANGER: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 9, 0, 1));

#[derive(Debug, Default)]
pub struct Tally {
    pub traces: usize,
    pub unknown: usize,
    pub changed_answers: usize,
    /// Those among names that the diff said it had not compared.
    pub not_compared: usize,
    pub examples: usize,
    /// Those whose difference depends on a cluster's objects or an upstream's reply, and does not show here.
    pub conditional_examples: usize,
    pub faults: Vec<String>,
}

pub struct Side<'a> {
    pub text: &'a str,
    pub resolver: &'a Resolver,
    pub server: SocketAddr,
}

/// A query's outcomes in the model, and the real reply.
struct Seen {
    outcomes: Vec<Outcome>,
    reply: Option<Reply>,
}

fn agrees(outcome: &Outcome, query: &Query, reply: Option<&Reply>) -> bool {
    let Some(reply) = reply else { return outcome.rcode.as_deref() == Some("DROP") };
    let name = outcome.target.as_ref().unwrap_or(&outcome.name);
    let marks = Vec::from_iter(outcome.upstreams.iter().map(|it| wire::mark(it, name, &outcome.record_type)));
    let mut answers = outcome.answers.clone().unwrap_or_default();
    answers.sort();
    let has_the_records = match (&outcome.rcode, &reply.mark) {
        (Some(rcode), mark) => rcode == reply.rcode && answers == reply.answers && mark.is_none(),
        (None, Some(mark)) => marks.contains(mark) && answers == reply.answers,
        (None, None) => {
            let is_answered = !reply.answers.is_empty() || outcome.record_type != "A";
            marks.is_empty()
                && reply.rcode == "NOERROR"
                && is_answered
                && answers.iter().all(|it| reply.answers.contains(it))
        }
    };
    let owner = outcome.answered_as.as_ref().unwrap_or(&query.name);
    has_the_records && outcome.rejected != reply.is_acceptable && reply.owner.as_ref().is_none_or(|real| real == owner)
}

fn are_among(words: &str, name: &str) -> bool {
    match words.strip_prefix('*') {
        Some(ending) => format!(".{name}").ends_with(&format!("{ending}.")) || ending.is_empty(),
        // For a rule on the text of names, the lines have to tell.
        None => words.contains(' ') || format!("{words}.") == name,
    }
}

/// Whether a change is about the query's name, and about the lines that decide it.
fn covers(change: &Change, query: &Query, [old, new]: &[Seen; 2]) -> bool {
    let line = |outcomes: &[Outcome]| outcomes.last().map(|last| (last.file.clone(), last.line));
    are_among(&change.names, &query.name)
        && (line(&change.before), line(&change.after)) == (line(&old.outcomes), line(&new.outcomes))
}

impl Tally {
    /// `None` where the model does not know. Such a query is not sent, since an alias may lead in a circle.
    fn observe(&mut self, files: &Files, side: &Side, query: &Query) -> Option<Seen> {
        let outcomes = side.resolver.trace(query).remove(0).outcomes;
        self.traces += 1;
        if outcomes.iter().any(|outcome| outcome.unknown.is_some()) {
            self.unknown += 1;
            return None;
        }
        let possible = Vec::from_iter(outcomes.iter().filter(|outcome| files.holds(outcome) != Some(false)));
        let certain = possible.iter().position(|outcome| files.holds(outcome) == Some(true));
        let possible = &possible[..certain.map_or(possible.len(), |last| last + 1)];
        let expects_silence = possible.iter().all(|outcome| outcome.rcode.as_deref() == Some("DROP"));
        let patience = Duration::from_millis(if expects_silence { 20 } else { 3000 });
        let reply = wire::ask(side.server, query.client?, query, patience);
        if !possible.iter().any(|outcome| agrees(outcome, query, reply.as_ref())) {
            let told = serde_json::to_string(&outcomes).unwrap();
            self.faults.push(format!("WRONG TRACE {query:?}\n{told}\n{reply:?}\n{}", side.text));
            return None;
        }
        Some(Seen { outcomes, reply })
    }

    fn observe_both(&mut self, files: &Files, sides: &[Side; 2], query: &Query) -> Option<[Seen; 2]> {
        let [old, new] = sides.each_ref().map(|side| self.observe(files, side, query));
        Some([old?, new?])
    }

    pub fn judge(&mut self, files: &Files, sides: &[Side; 2], queries: &[Query]) {
        let Comparison { changes, not_compared, .. } = compare(sides[0].resolver, sides[1].resolver);
        let both = || {
            let listed: String = changes.iter().map(|change| format!("{change}\n")).collect();
            format!("{listed}{}-- became --\n{}", sides[0].text, sides[1].text)
        };
        for query in queries {
            let Some(seen) = self.observe_both(files, sides, query).filter(|[old, new]| old.reply != new.reply) else {
                continue;
            };
            self.changed_answers += 1;
            if changes.iter().any(|change| covers(change, query, &seen)) {
                continue;
            } else if not_compared.iter().any(|(names, _)| are_among(names, &query.name)) {
                self.not_compared += 1;
            } else {
                self.faults.push(format!("MISSED {query:?}\n{:?}\n{:?}\n{}", seen[0].reply, seen[1].reply, both()));
            }
        }
        for change in &changes {
            let client = change.example.client.filter(|client| client.is_ipv4() && client.is_loopback());
            let example = Query { client: client.or(Some(STRANGER)), ..change.example.clone() };
            let Some([old, new]) = self.observe_both(files, sides, &example) else { continue };
            self.examples += 1;
            // A CoreDNS on loopback has no address to give as the cluster's name server.
            let is_for_the_name_server =
                example.record_type == "NS" && sides.iter().any(|it| it.text.contains("kubeconfig"));
            // The diff cannot know the objects that only this cluster has.
            let is_of_this_cluster = |it: &Outcome| it.when.is_some() && !it.is_usual && files.holds(it) == Some(true);
            let is_conditional =
                change.condition.is_some() || old.outcomes.iter().chain(&new.outcomes).any(is_of_this_cluster);
            if old.reply == new.reply && (is_conditional || is_for_the_name_server) {
                self.conditional_examples += 1;
            } else if old.reply == new.reply {
                self.faults.push(format!("NO DIFFERENCE {example:?} in {change}\n{:?}\n{}", old.reply, both()));
            }
        }
    }
}
