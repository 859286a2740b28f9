//! Whether a Corefile answers its cluster: the names of Services, and those outside.

use std::net::{IpAddr, SocketAddr};

use itertools::Itertools;

use super::{
    interests::{Interests, SOME_V6_POD, after},
    lines::Remark,
    names::{self, USUAL_DOMAIN, child, shown},
    outcome::{NXDOMAIN, Outcome, Query, Source},
    server::Resolver,
};
use crate::{
    budget::Meter,
    corefile::{Duty, codes, model::Token, zones::normal_name},
    hint::Fix,
};

/// No rule that is meant for some names takes all of these.
const OUTSIDE: [&str; 4] = ["example.org.", "www.example.com.", "kubernetes.io.", "iana.net."];
const SERVICES: [&str; 2] = ["kubernetes.default.svc", "web.prod.svc"];
const MAX_HOPS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Names {
    OfServices,
    Outside,
}

/// A kind of name of which none resolves.
pub(super) struct Loss {
    pub names: Names,
    example: Query,
    outcome: Outcome,
    fate: Fate,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    /// Or may well be.
    Answered,
    Fails,
    /// A Service's name is left to a resolver outside.
    LeavesTheCluster,
    NobodyListens,
    Loops,
}

impl Resolver {
    /// The cluster domain: the cluster's own word for it, or else those that the Corefile may mean.
    pub(crate) fn domains(&self) -> Vec<String> {
        if let Some(domain) = &self.network.domain {
            return vec![normal_name(domain)];
        }
        let is_usual =
            |zone: &String| zone == USUAL_DOMAIN || self.names_usual_domain && names::is_slip(zone, USUAL_DOMAIN);
        if self.cluster_zones.is_empty() || self.cluster_zones.iter().any(is_usual) {
            return vec![USUAL_DOMAIN.to_owned()];
        }
        self.cluster_zones.iter().unique().take(8).cloned().collect()
    }

    fn is_single_stack_v6(&self) -> bool {
        !self.network.addresses.is_empty() && self.network.addresses.iter().all(IpAddr::is_ipv6)
    }

    /// One address of each class that a pod may be in.
    fn pod_clients(&self, interests: &Interests) -> Vec<IpAddr> {
        let (subnets, is_v6) = (&self.network.pod_subnets, self.is_single_stack_v6());
        let own =
            subnets.iter().map(|subnet| after(subnet.network())).chain(is_v6.then_some(SOME_V6_POD)).collect_vec();
        let is_pod = |address: &IpAddr| match subnets[..] {
            [] => !address.is_loopback() && address.is_ipv6() == is_v6,
            _ => subnets.iter().any(|subnet| subnet.contains(address)),
        };
        let classes = interests.clients(&own).into_iter().map(|client| client.address);
        classes.chain([super::interests::SOME_POD]).filter(is_pod).unique().collect()
    }

    fn fate(&self, names: Names, query: &Query, outcome: &Outcome, hops: usize, meter: Meter) -> Fate {
        match outcome.source {
            Source::Unknown => Fate::Answered,
            _ if !outcome.is_answer() => Fate::Fails,
            Source::Cluster if outcome.plugin.as_deref() == Some("autopath") => Fate::Fails,
            Source::Cluster if names == Names::OfServices => Fate::Answered,
            Source::Corefile if names == Names::Outside => Fate::Answered,
            Source::Upstream => {
                let fates =
                    outcome.upstreams.iter().map(|upstream| self.fate_at(upstream, names, query, outcome, hops, meter));
                fates.min().unwrap_or(Fate::Fails)
            }
            _ => Fate::Fails,
        }
    }

    fn fate_at(
        &self,
        upstream: &str,
        names: Names,
        query: &Query,
        outcome: &Outcome,
        hops: usize,
        meter: Meter,
    ) -> Fate {
        let socket = upstream.parse::<SocketAddr>().ok();
        let is_the_service = socket.is_some_and(|it| it.port() == 53 && self.network.addresses.contains(&it.ip()))
            || upstream == "/etc/resolv.conf" && self.pod.is_some_and(|pod| pod.asks_the_cluster);
        let (client, port) = match socket.filter(|socket| socket.ip().is_loopback()) {
            _ if is_the_service && self.duty == Duty::ClusterDns => (query.client, None),
            Some(socket) if self.pod.is_some_and(|pod| pod.is_alone) => (Some(socket.ip()), Some(socket.port())),
            // A sidecar, or the node's own resolver, may listen there.
            Some(_) => return Fate::Answered,
            // A cache in front of the cluster's DNS has a line for its zone, and no `kubernetes` to shadow.
            None if names == Names::Outside || outcome.is_specific && self.cluster_zones.is_empty() => {
                return Fate::Answered;
            }
            None => return Fate::LeavesTheCluster,
        };
        let again = Query { name: outcome.name.clone(), record_type: outcome.record_type.clone(), client, port };
        let run = self.run(&again, meter);
        if self.listener(run.port, run.client).is_err_and(|outcome| outcome.unknown.is_none()) {
            return Fate::NobodyListens;
        } else if hops == MAX_HOPS {
            return Fate::Loops;
        }
        self.best(names, &again, hops + 1, meter).0
    }

    /// The best of a query's fates, and the outcome that it has if all else fails.
    fn best(&self, names: Names, query: &Query, hops: usize, meter: Meter) -> (Fate, Outcome) {
        let mut outcomes = self.outcomes(query, meter);
        let fates = outcomes.iter().map(|outcome| self.fate(names, query, outcome, hops, meter)).collect_vec();
        let last = *fates.last().expect("every query has an outcome");
        (if fates.contains(&Fate::Answered) { Fate::Answered } else { last }, outcomes.pop().unwrap_or_default())
    }

    /// `port` is `None` for this Corefile's own.
    pub(super) fn loss(&self, names: Names, domains: &[String], port: Option<u16>, meter: Meter) -> Option<Loss> {
        let record_type = if self.is_single_stack_v6() { "AAAA" } else { "A" };
        let query = |name: &str, client| Query { client, port, ..Query::new(name, record_type) };
        let mut examples = match names {
            Names::OfServices => {
                domains.iter().flat_map(|domain| SERVICES.map(|service| child(service, domain))).collect()
            }
            Names::Outside => OUTSIDE.map(str::to_owned).to_vec(),
        };
        let mut interests = Interests::default();
        // Nearly always the first two settle it, at no cost for the size of the file.
        let is_answered = |name: &String, client| self.best(names, &query(name, client), 0, meter).0 == Fate::Answered;
        let usual_client = self.pod_clients(&interests).first().copied();
        if examples[..2].iter().all(|name| is_answered(name, usual_client)) {
            return None;
        }
        self.blocks.iter().for_each(|block| block.add_interests(&mut interests));
        meter.charge(300 * interests.zones.len(), 64 * interests.zones.len());
        // A name that the file singles out says nothing of the others.
        let is_singled_out = |name: &String| {
            let is_narrow = |zone: &&String| {
                *zone != names::ROOT
                    && domains.iter().all(|domain| names::within(&child("svc", domain), zone).is_none())
            };
            interests.zones.iter().filter(is_narrow).any(|zone| names::within(name, zone).is_some())
        };
        let (singled_out, general): (Vec<_>, Vec<_>) = examples.drain(..).partition(is_singled_out);
        examples = if general.is_empty() { singled_out } else { general };
        if names == Names::OfServices {
            // Serving only the namespaces that it lists is a choice.
            let is_namespace =
                |zone: &&String| domains.iter().any(|domain| names::parent(zone) == Some(&child("svc", domain)));
            examples
                .extend(interests.zones.iter().filter(is_namespace).take(16).map(|namespace| child("web", namespace)));
        }
        let clients = self.pod_clients(&interests);
        if examples.iter().cartesian_product(&clients).any(|(name, &client)| is_answered(name, Some(client))) {
            return None;
        }
        let example = query(&examples[0], clients.first().copied());
        let (fate, outcome) = self.best(names, &example, 0, meter);
        Some(Loss { names, example, outcome, fate })
    }
}

impl Loss {
    pub(super) fn remark(&self, resolver: &Resolver) -> Remark {
        let Self { names, example, outcome, fate } = self;
        let (name, reason) = (shown(&example.name), resolver.reason(outcome, false));
        let upstream = outcome.upstreams.first().map_or("", |upstream| upstream.trim_end_matches(":53"));
        let port = example.port.unwrap_or_else(|| resolver.port());
        let domain = example.name.split_once(".svc.").map_or("", |(_, domain)| shown(domain));
        let add_kubernetes = || format!("have `kubernetes {domain}` in the server block that gets these names").into();
        let (what, fix): (_, Fix) = match (fate, outcome.plugin.as_deref()) {
            (Fate::Loops, _) => (
                format!("goes round in a loop, as {reason} sends it back to this server at {upstream}"),
                "forward to a resolver outside the cluster; /etc/resolv.conf needs `dnsPolicy: Default`".into(),
            ),
            (Fate::NobodyListens, _) => (
                format!("is sent to {upstream}, where nothing in the pod listens"),
                "add the container that listens there first, or forward to another resolver".into(),
            ),
            (Fate::LeavesTheCluster, _) => {
                (format!("is sent to {upstream}, and not to `kubernetes`"), add_kubernetes())
            }
            (_, None) if outcome.at.is_none() && resolver.listener(port, super::interests::SOME_POD).is_err() => (
                format!("gets no reply, as no server block listens on port {port} of the pod's address"),
                format!("serve `.:{port}`; to move to another port, serve both until the pod and Service have moved")
                    .into(),
            ),
            _ if outcome.is_answer() => {
                (format!("is answered by {reason}, and not by `kubernetes`"), "narrow that line".into())
            }
            (_, plugin) => {
                let fix = match (plugin, names) {
                    _ if outcome.lacks_fallthrough => "add `fallthrough` as the last line of its block".into(),
                    (Some(plugin), _) => format!("limit `{plugin}` to the zones that it is meant for").into(),
                    (None, Names::OfServices) => add_kubernetes(),
                    (None, Names::Outside) => Fix::of_flags(
                        "have `forward . /etc/resolv.conf` in a block for `.`; if outside names are not meant to resolve, the plugin takes --air-gapped",
                    ),
                };
                (format!("gets {}, as {reason}", outcome.brief()), fix)
            }
        };
        let (kind, culprit) = match names {
            Names::OfServices => ("no Service name", "services"),
            Names::Outside => ("no outside name", "outside"),
        };
        let finding = codes::NOT_SERVING.error(format!("{kind} would resolve: {name} {what}"));
        let first_block = resolver.blocks.first().map_or(Token::START, |block| block.at);
        let at = if outcome.rejected { outcome.rewritten_by } else { outcome.at };
        (at.unwrap_or(first_block), finding.with_fix(fix).blaming(culprit))
    }
}

pub(super) fn check(resolver: &Resolver, meter: Meter) -> Vec<Remark> {
    let seems_to_be_for_a_cluster = !resolver.cluster_zones.is_empty() || resolver.names_usual_domain;
    match resolver.duty {
        Duty::ClusterDns => {}
        Duty::Untold if seems_to_be_for_a_cluster || resolver.network.domain.is_some() => {}
        Duty::Untold | Duty::Other => return Vec::new(),
    }
    let domains = resolver.domains();
    let mut losses = [Names::OfServices, Names::Outside].map(|names| resolver.loss(names, &domains, None, meter));
    losses[1].take_if(|loss| resolver.is_air_gapped && loss.fate != Fate::Loops);
    if meter.is_spent() {
        return Vec::new();
    }
    let mut remarks = losses.iter().flatten().map(|loss| loss.remark(resolver)).collect_vec();
    if let Some(block) = resolver.blocks.first()
        && resolver.pod.is_none()
        && resolver.port() != 53
    {
        let message =
            format!("no server block listens on port 53, so the pod and its Service must use {}", resolver.port());
        remarks.push((block.at, codes::NOT_SERVING.warning(message)));
    }
    if remarks.is_empty() {
        let mut asked = [child(SERVICES[0], &domains[0]), OUTSIDE[0].to_owned()].into_iter();
        let denial = asked.find_map(|name| {
            let outcome = resolver.outcomes(&Query::new(&name, "AAAA"), meter).pop()?;
            (outcome.plugin.as_deref() == Some("template") && outcome.has_rcode(NXDOMAIN) && !outcome.is_specific)
                .then_some(outcome.at?)
        });
        let message = "AAAA queries are told that the name does not exist, so some resolvers drop its A record too";
        remarks.extend(denial.map(|at| (at, codes::SUSPICIOUS.warning(message).with_fix("write `rcode NOERROR`"))));
    }
    remarks
}
