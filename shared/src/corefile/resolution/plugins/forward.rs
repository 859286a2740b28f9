//! `forward`, `grpc` and `proxy`: which upstreams get a query.

use std::{
    cmp::Reverse,
    net::{IpAddr, SocketAddr},
};

use itertools::Itertools;

use crate::corefile::{
    Contents, Release, codes, go,
    model::{Token, Word},
    resolution::{
        interests::Interests,
        lines::{Lines, Use},
        names::{ByZone, ROOT, Zones},
        outcome::{Outcome, Source, fingerprint},
        visit::{Flow, Handler, Visit},
    },
    zones,
};

pub(super) struct Forward {
    lines: ByZone<Line>,
    /// `proxy` takes the longest match, and the others the first.
    takes_longest: bool,
}

struct Line {
    at: Token,
    except: Zones,
    upstreams: Vec<String>,
    /// The replies after which the next line gets the query.
    passes_on: Vec<String>,
    /// A fingerprint of the upstreams, in which their order counts if it does for queries.
    choice: u64,
}

/// With its port, if it is an address. A file that can be seen stands for the servers that it lists.
fn upstreams(word: Word, lines: &Lines) -> Vec<String> {
    if word.text.starts_with('/')
        && word.text != "/etc/resolv.conf"
        && let Contents::Text(text) = lines.read(word)
    {
        let servers = text.lines().filter_map(|line| line.strip_prefix("nameserver")?.split_whitespace().next());
        return servers.take(16).map(|server| with_port(server, lines.release())).collect();
    }
    vec![with_port(word.text, lines.release())]
}

fn with_port(text: &str, release: Release) -> String {
    let (scheme, target) = text.split_once("://").unwrap_or(("dns", text));
    let transport = release.knowledge.transports().iter().find(|transport| transport.name == scheme);
    let socket = target.parse().ok().or_else(|| {
        let address: IpAddr = go::ip(target.trim_matches(['[', ']']), release)?;
        Some(SocketAddr::new(address, transport?.default_port))
    });
    match socket {
        Some(socket) if scheme == "dns" => socket.to_string(),
        Some(socket) => format!("{scheme}://{socket}"),
        None => text.to_owned(),
    }
}

impl Line {
    fn read(line: Use, is_last: bool, lines: &Lines) -> Option<(Zones, Self)> {
        let (zone, targets) = line.arguments.split_first()?;
        if zone.is_unknown() || line.has("fallthrough") {
            return None;
        }
        let upstreams = targets.iter().flat_map(|&word| upstreams(word, lines)).collect_vec();
        let is_ordered = matches!(line.value("policy"), Some("sequential" | "first"));
        let choice =
            if is_ordered { upstreams.iter().collect_vec() } else { upstreams.iter().sorted().dedup().collect() };
        let codes = line.all("next").flatten().map(|word| word.text.to_ascii_uppercase());
        let passes_on = codes.chain(line.has("next_on_nodata").then(|| "no records".to_owned())).unique().collect_vec();
        for (option, _) in line.options() {
            let needs = match option.text {
                "next" | "next_on_nodata" if is_last => "another `forward` after this one",
                "tls_servername" if lines.plugin == "forward" && targets.iter().all(is_plain) => "a tls:// upstream",
                _ => continue,
            };
            let message = format!("{option} in `{}` has no effect without {needs}", lines.plugin);
            lines.remark(option.token, codes::NO_EFFECT.warning(message));
        }
        let (choice, except) = (fingerprint(choice), lines.zones(line.all("except").flatten())?);
        let passes_on = if is_last { Vec::new() } else { passes_on };
        // Of a CIDR that stands for several zones, only the first counts.
        let zones = zones::normalize(zone.text, lines.release()).take(1).collect();
        Some((zones, Self { at: line.at, except, upstreams, passes_on, choice }))
    }
}

fn is_plain(upstream: &Word) -> bool {
    !upstream.is_unknown() && upstream.text.split_once("://").is_none_or(|(scheme, _)| scheme == "dns")
}

impl Forward {
    pub(super) fn read(lines: &Lines) -> Option<Self> {
        let count = lines.reading.stanzas.len();
        let all = lines.uses().zip(1..).map(|(line, number)| Line::read(line, number == count, lines));
        Some(Self { lines: ByZone::new(all.collect::<Option<_>>()?), takes_longest: lines.plugin == "proxy" })
    }
}

impl Handler for Forward {
    fn handle(&self, visit: &mut Visit) -> Flow {
        let (name, meter) = (visit.name.clone(), visit.meter);
        let mut matching = self.lines.matching(&name).take_while(|_| meter.spend(200)).collect_vec();
        if self.takes_longest {
            matching.sort_by_key(|(_, zone, _)| Reverse(zone.len()));
        }
        for (_, zone, line) in matching {
            if name != zone && line.except.hold(&name) {
                visit.touch(line.at, || "excepts it".to_owned());
                continue;
            }
            meter.spend(2000);
            let outcome = Outcome {
                source: Source::Upstream,
                upstreams: line.upstreams.clone(),
                question: fingerprint((line.choice, &name, visit.record_type)),
                settings: fingerprint(&line.passes_on),
                is_specific: zone != ROOT,
                ..Outcome::default()
            };
            if line.passes_on.is_empty() {
                return visit.end(line.at, outcome);
            }
            visit.add(line.at, outcome.only_when(format!("the reply is not {}", line.passes_on.join(" or ")), true));
        }
        Flow::GoesOn
    }

    fn add_interests<'r>(&'r self, interests: &mut Interests<'r>) {
        for (zones, line) in &self.lines.rules {
            interests.claim(line.at, zones, "A");
            interests.add_zones(&line.except);
        }
    }
}
