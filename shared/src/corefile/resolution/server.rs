//! The listeners of a Corefile, and their server blocks.

use std::{collections::HashMap, net::IpAddr};

use super::{
    interests::Interests,
    lines::Remark,
    names,
    outcome::{DROP, Outcome, Source, fingerprint},
    view::View,
    visit::Handler,
};
use crate::{
    budget::Meter,
    corefile::{
        Duty, Network,
        model::{Sources, Token},
    },
    plan::Finding,
    secrets::is_secret_token,
    version::Version,
};

const MAX_REMARKS: usize = 100;

pub struct Resolver {
    pub(super) version: Version,
    pub(super) sources: Sources<'static>,
    pub(super) listeners: Vec<Listener>,
    pub(super) blocks: Vec<Block>,
    /// What may be a further server block: an import or a key that cannot be resolved.
    pub(super) has_unseen_blocks: bool,
    /// The budget sufficed to read it all.
    pub(super) is_whole: bool,
    /// Nothing is known that stops CoreDNS from starting on it.
    pub(super) starts: bool,
    /// The zones of `kubernetes`, other than reverse ones.
    pub(super) cluster_zones: Vec<String>,
    /// Some other line names `cluster.local`.
    pub(super) names_usual_domain: bool,
    pub(super) rules: Rules,
    pub(super) network: Network,
    pub(super) duty: Duty,
    pub(super) is_air_gapped: bool,
    /// `None` for a Corefile by itself.
    pub(crate) pod: Option<PodSetting>,
}

/// What the release does around its plugins.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub empty_blocks_refuse: bool,
    pub aliases_reenter: bool,
    pub failed_aliases_keep_records: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct PodSetting {
    /// Where the DNS Service sends queries, if that can be told.
    pub port: Option<u16>,
    /// Nothing else can listen on the pod's loopback addresses.
    pub is_alone: bool,
    /// Its `/etc/resolv.conf` names the cluster's own DNS Service.
    pub asks_the_cluster: bool,
}

pub(super) struct Listener {
    pub port: u16,
    pub is_plain_dns: bool,
    /// What `bind` names, sorted.
    pub addresses: Vec<String>,
    pub zones: HashMap<String, Vec<usize>>,
}

pub(super) struct Block {
    pub at: Token,
    pub zones: Vec<String>,
    pub view: Option<Box<View>>,
    pub chain: Vec<Stage>,
    /// Some plugin of it sees queries, if only to log them.
    pub has_handlers: bool,
    /// Two blocks with the same one answer alike on the same release.
    pub fingerprint: u64,
}

pub(super) struct Stage {
    pub plugin: Box<str>,
    pub handler: Box<dyn Handler>,
    pub is_last: bool,
}

impl Listener {
    pub(super) fn is_local(&self) -> bool {
        let is_loopback = |host: &String| host == "lo" || host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback());
        !self.addresses.is_empty() && self.addresses.iter().all(is_loopback)
    }
}

impl Block {
    pub(super) fn add_interests<'r>(&'r self, interests: &mut Interests<'r>) {
        interests.zones.extend_from_slice(&self.zones);
        self.view.iter().for_each(|view| view.add_interests(interests));
        self.chain.iter().for_each(|stage| stage.handler.add_interests(interests));
    }

    pub(super) fn has(&self, plugin: &str) -> bool {
        self.chain.iter().any(|stage| *stage.plugin == *plugin)
    }
}

impl Resolver {
    pub fn version(&self) -> Version {
        self.version
    }

    pub fn starts(&self) -> bool {
        self.starts
    }

    /// The port that the cluster's queries come to, as far as is known.
    pub(super) fn port(&self) -> u16 {
        let plain = || self.listeners.iter().filter(|listener| listener.is_plain_dns).map(|listener| listener.port);
        self.pod.and_then(|pod| pod.port).or(plain().min_by_key(|&port| port != 53)).unwrap_or(53)
    }

    /// The error is the outcome of every query. A socket on a named address takes what is sent there.
    pub(super) fn listener(&self, port: u16, client: IpAddr) -> Result<&Listener, Box<Outcome>> {
        let on_port = || self.listeners.iter().filter(|listener| self.starts && listener.port == port);
        let (local, others): (Vec<_>, Vec<_>) = on_port().partition(|listener| listener.is_local());
        let asks_locally = client.is_loopback() && !local.is_empty() || others.is_empty() && self.pod.is_none();
        match (if asks_locally { local } else { others })[..] {
            [only] => Ok(only),
            [] if !self.starts => Err(Outcome::rcode(DROP, "CoreDNS would not start").into()),
            [] => Err(Outcome::rcode(DROP, "no server block listens on that port and address").into()),
            _ => {
                let all = fingerprint(Vec::from_iter(self.blocks.iter().map(|block| block.fingerprint)));
                Err(Outcome::unknown(Source::Unknown, "it depends on the address that is asked", all).into())
            }
        }
    }

    /// The blocks that may get a name, in the order in which they are tried.
    pub(super) fn candidates(&self, listener: &Listener, name: &str) -> Vec<usize> {
        let mut candidates = Vec::new();
        for &index in names::ancestry(name).filter_map(|zone| listener.zones.get(zone)).flatten() {
            let block = &self.blocks[index];
            if block.has_handlers || self.rules.empty_blocks_refuse {
                candidates.push(index);
                if block.view.is_none() {
                    break;
                }
            }
        }
        candidates
    }

    /// "line 7", with the file if that is an imported one.
    pub(super) fn line_of(&self, at: Token) -> String {
        match at.file {
            0 => format!("line {}", at.line),
            _ => format!("line {} of {}", at.line, self.sources.file(at).path),
        }
    }

    /// Why a query comes to this, as a clause.
    pub(super) fn reason(&self, outcome: &Outcome, names_the_line: bool) -> String {
        let place = |at| if names_the_line { format!(" at {}", self.line_of(at)) } else { String::new() };
        match (&outcome.plugin, outcome.at, outcome.at.map(place).unwrap_or_default()) {
            _ if outcome.rejected => {
                format!("`rewrite`{} has no `answer auto`", outcome.rewritten_by.map(place).unwrap_or_default())
            }
            (Some(plugin), _, place) => format!("`{plugin}`{place} {}", outcome.why).trim_end().to_owned(),
            (None, Some(_), place) => format!("the server block{place} {}", outcome.why),
            (None, None, _) => outcome.why.to_owned(),
        }
    }

    pub(super) fn place(&self, mut remarks: Vec<Remark>, meter: Meter) -> Vec<Finding> {
        remarks.sort_by_key(|(at, finding)| (finding.severity, at.file, at.start, finding.code.name));
        // A snippet that is imported many times has each once.
        remarks.dedup_by(|(at, one), (other_at, other)| {
            (at.file, at.start) == (other_at.file, other_at.start) && one == other
        });
        let is_paid = |(index, (at, _)): &(usize, Remark)| *index == 0 || meter.spend(5000 + 4 * at.start as usize);
        let paid = remarks.into_iter().take(MAX_REMARKS).enumerate().take_while(is_paid);
        paid.map(|(_, (at, mut finding))| {
            // The word that a message points to may be part of a credential.
            if is_secret_token(&self.sources.file(at).text, at.span()) {
                finding.message = finding.message.replace(&self.sources.word(at).to_string(), "`<hidden>`");
            }
            finding.at(self.sources.locate(at))
        })
        .collect()
    }
}
