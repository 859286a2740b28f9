//! The plugins that answer from the cluster's objects: `kubernetes`, `k8s_external` and `autopath`.

use std::{collections::BTreeSet, hash::Hash, net::IpAddr};

use itertools::Itertools;

use crate::corefile::{
    knowledge::Behaviour,
    model::{Token, Word},
    resolution::{
        interests::Interests,
        lines::{Lines, Use},
        names::{self, ROOT, SOME_LABEL, Zones, child, within},
        outcome::{DROP, NXDOMAIN, Outcome, Source, fingerprint},
        visit::{Flow, Handler, Visit},
    },
    zones,
};

/// The Services that every cluster has, by their names and namespaces.
const USUAL_SERVICES: [[&str; 2]; 2] = [["kubernetes", "default"], ["kube-dns", "kube-system"]];
/// That of the Service `kubernetes` in kubeadm's default subnet.
pub(crate) const USUAL_ADDRESS: &str = "1.0.96.10.in-addr.arpa.";
/// These change the answers for some Services.
const FILTERS: [&str; 9] = [
    "labels",
    "namespace_labels",
    "noendpoints",
    "endpoint_pod_names",
    "ignore",
    "multicluster",
    "zonal",
    "endpoint",
    "kubeconfig",
];

pub(super) struct Kubernetes {
    at: Token,
    zones: Zones,
    fallthrough: Zones,
    /// The zone in the answers to reverse queries.
    primary_zone: String,
    pods: Pods,
    /// Empty for all.
    namespaces: BTreeSet<String>,
    has_wildcards: bool,
    /// No TXT query is for a name that it lacks.
    takes_all_text: bool,
    has_longer_names: bool,
    selects_by_labels: bool,
    settings: u64,
}

#[derive(Clone, Copy, PartialEq, Hash)]
enum Pods {
    Disabled,
    Insecure,
    Verified,
}

fn certain(question: impl Hash) -> Outcome {
    Outcome { source: Source::Cluster, question: fingerprint(question), is_specific: true, ..Outcome::default() }
}

fn found(question: impl Hash, when: &str, is_usual: bool) -> Outcome {
    certain(question).only_when(when, is_usual)
}

fn is_usual_namespace(namespace: &str) -> bool {
    USUAL_SERVICES.iter().any(|[_, usual]| *usual == namespace)
}

/// Most Services have no record but of the usual types, so that others get an empty answer.
fn add(at: Token, outcome: Outcome, visit: &mut Visit) {
    if outcome.source != Source::Cluster || ["A", "SRV", "PTR", "TXT", "SOA", "NS"].contains(&visit.record_type) {
        return visit.add(at, outcome);
    }
    let when = Some(format!("it has a record of type {}", visit.record_type));
    let empty = Outcome {
        when: outcome.when.clone(),
        is_usual: outcome.is_usual,
        settings: outcome.settings,
        ..Outcome::records(Vec::new())
    };
    visit.add(at, Outcome { when, is_usual: false, ..outcome });
    visit.add(at, empty);
}

fn miss(at: Token, fallthrough: &Zones, why: &'static str, visit: &mut Visit) -> Flow {
    if fallthrough.hold(&visit.name) { visit.fall_through(at) } else { visit.end(at, Outcome::rcode(NXDOMAIN, why)) }
}

fn pods_of(line: Use) -> Pods {
    match line.value("pods") {
        Some("insecure") => Pods::Insecure,
        Some("verified") => Pods::Verified,
        _ => Pods::Disabled,
    }
}

impl Kubernetes {
    pub(super) fn read(lines: &Lines) -> Option<Self> {
        let line = lines.uses().next()?;
        if line.all("pods").chain(line.all("namespaces")).flatten().any(Word::is_unknown) {
            return None;
        }
        let written = line.arguments.iter().flat_map(|word| zones::normalize(word.text, lines.release()));
        let filters = line.options().filter(|(name, _)| FILTERS.contains(&name.text));
        let filters = filters.map(|(name, words)| (name.text, words.iter().map(|word| word.text).collect_vec()));
        Some(Self {
            at: line.at,
            zones: lines.zones_or_the_blocks(line.arguments)?,
            fallthrough: lines.fallthrough(line.last("fallthrough"))?,
            primary_zone: written.chain(lines.block_zones.to_vec()).find(|zone| !names::is_reverse(zone))?,
            pods: pods_of(line),
            namespaces: line.all("namespaces").flatten().map(|word| word.text.to_owned()).collect(),
            has_wildcards: lines.has(Behaviour::ServiceWildcards),
            takes_all_text: lines.has(Behaviour::TextForAnyName),
            has_longer_names: line.has("zonal"),
            selects_by_labels: line.has("labels") || line.has("namespace_labels"),
            settings: fingerprint(filters.sorted().collect_vec()),
        })
    }

    fn exposes(&self, namespace: &str) -> bool {
        let is_wildcard = self.has_wildcards && ["*", "any"].contains(&namespace);
        self.namespaces.is_empty() || self.namespaces.contains(namespace) || is_wildcard
    }

    /// What it answers if the object exists, or why it never does.
    fn lookup(&self, labels: &[&str], record_type: &str) -> Result<Outcome, &'static str> {
        let is_usual = |is_usual: bool| is_usual && !self.selects_by_labels;
        let question = (labels, record_type);
        match labels {
            ["dns-version"] if record_type == "TXT" => Ok(certain(question)),
            ["ns", "dns", ..] => Ok(found(question, "the DNS Service exists", true)),
            _ if record_type == "TXT" && self.takes_all_text => Ok(Outcome::records(Vec::new())),
            // A name counts as its own only if it has an address.
            _ if record_type == "TXT" => match self.lookup(labels, "A")? {
                Outcome { source: Source::Cluster, when: Some(when), is_usual, .. } => {
                    Ok(Outcome::records(Vec::new()).only_when(when, is_usual))
                }
                _ => Err("has no text of that name"),
            },
            [] if ["SOA", "NS"].contains(&record_type) => Ok(certain(question)),
            _ if record_type == "SOA" => Ok(Outcome::records(Vec::new())),
            [] | ["svc" | "pod"] => Ok(Outcome::records(Vec::new())),
            [.., namespace, "svc" | "pod"] if !self.exposes(namespace) => Err("does not list that namespace"),
            [.., "pod"] if self.pods == Pods::Disabled => Err("has `pods` disabled"),
            [_, _, _, _, _, _, ..] if !self.has_longer_names => Err("has no name of that form"),
            [namespace, "svc" | "pod"] => {
                Ok(Outcome::records(Vec::new())
                    .only_when("the namespace exists", is_usual(is_usual_namespace(namespace))))
            }
            [.., pod, namespace, "pod"] => {
                let separator = if pod.matches('-').count() == 3 && !pod.contains("--") { "." } else { ":" };
                pod.replace('-', separator).parse::<IpAddr>().map_err(|_| "has no name of that form")?;
                Ok(match self.pods {
                    Pods::Verified => found((question, self.pods), "a pod there has that address", false),
                    _ => found(question, "the namespace exists", is_usual(is_usual_namespace(namespace))),
                })
            }
            [service, namespace, "svc"] => {
                Ok(found(question, "the Service exists", is_usual(USUAL_SERVICES.contains(&[service, namespace]))))
            }
            [.., "svc"] => Ok(found(question, "the Service has that endpoint or port", false)),
            _ => Err("has no name of that form"),
        }
    }
}

impl Handler for Kubernetes {
    fn handle(&self, visit: &mut Visit) -> Flow {
        let name = visit.name.clone();
        let Some(base) = self.zones.matching(&name).and_then(|zone| within(&name, zone)) else { return Flow::GoesOn };
        let lookup = if visit.record_type == "PTR" && names::address_of(&name).is_some() {
            let question = (&name, &self.primary_zone, &self.namespaces);
            let when = if self.namespaces.is_empty() {
                "a Service or an endpoint has that address"
            } else {
                "a Service or an endpoint of those namespaces has that address"
            };
            let unsendable = || Outcome::rcode(DROP, "has no zone for its answer").only_when(when, false);
            Ok(if self.primary_zone == ROOT { unsendable() } else { found(question, when, false) })
        } else {
            self.lookup(&base.split_terminator('.').collect_vec(), visit.record_type)
        };
        match lookup {
            Ok(outcome) if outcome.when.is_none() => visit.end(self.at, outcome),
            Ok(outcome) => {
                add(self.at, Outcome { settings: self.settings, ..outcome }, visit);
                miss(self.at, &self.fallthrough, "finds no such object", visit)
            }
            Err(why) => miss(self.at, &self.fallthrough, why, visit),
        }
    }

    fn add_interests<'r>(&'r self, interests: &mut Interests<'r>) {
        interests.claim(self.at, &self.zones, "A");
        interests.add_zones(&self.fallthrough);
        interests.types.insert("A");
        interests.types_of_misses.extend(["SOA", "TXT"]);
        interests.zones.extend(
            [names::REVERSE_V4, names::REVERSE_V6].into_iter().filter(|zone| self.zones.hold(zone)).map(str::to_owned),
        );
        interests.samples.extend((self.primary_zone != ROOT).then(|| USUAL_ADDRESS.to_owned()));
        for zone in self.zones.iter().filter(|zone| !names::is_reverse(zone)) {
            let (services, pods) = (child("svc", zone), child("pod", zone));
            let usual = USUAL_SERVICES.map(|labels| labels.join("."));
            let others = [2, 3].map(|depth| vec![SOME_LABEL; depth].join("."));
            interests.samples.extend(usual.iter().chain(&others).map(|labels| child(labels, &services)));
            interests.samples.extend([child("default", &services), child("default", &pods)]);
            for namespace in self.namespaces.iter().map(String::as_str).chain(["default", "kube-system"]) {
                interests.samples.push(child(&format!("192-0-2-1.{namespace}"), &pods));
            }
            interests.zones.extend(self.namespaces.iter().map(|namespace| child(namespace, &services)));
            interests.zones.extend([services, pods]);
        }
    }
}

pub(super) struct External {
    at: Token,
    zones: Zones,
    fallthrough: Zones,
    /// The label under which it names its own server.
    apex: String,
    is_headless: bool,
}

impl External {
    pub(super) fn read(lines: &Lines) -> Option<Self> {
        let line = lines.uses().last()?;
        Some(Self {
            at: line.at,
            zones: lines.zones_or_the_blocks(line.arguments)?,
            fallthrough: lines.fallthrough(lines.uses().filter_map(|line| line.last("fallthrough")).last())?,
            apex: lines.uses().filter_map(|line| line.value("apex")).last().unwrap_or("dns").to_owned(),
            is_headless: lines.uses().any(|line| line.has("headless")),
        })
    }
}

impl Handler for External {
    fn handle(&self, visit: &mut Visit) -> Flow {
        let name = visit.name.clone();
        let Some(base) = self.zones.matching(&name).and_then(|zone| within(&name, zone)) else { return Flow::GoesOn };
        let labels = base.split_terminator('.').collect_vec();
        let question = ("external", &labels, visit.record_type);
        let outcome = match labels[..] {
            [] if ["SOA", "NS"].contains(&visit.record_type) => return visit.end(self.at, certain(question)),
            [] => return visit.end(self.at, Outcome::records(Vec::new())),
            [apex] if apex == self.apex => return visit.end(self.at, Outcome::records(Vec::new())),
            ["ns1", apex] if apex == self.apex => return visit.end(self.at, certain(question)),
            [.., apex] if apex == self.apex => {
                return visit.end_unknown(self.at, "some releases garble their NXDOMAIN for such a name", 0);
            }
            [namespace] => {
                Outcome::records(Vec::new()).only_when("the namespace exists", is_usual_namespace(namespace))
            }
            _ => found(question, "the Service has an external address", false),
        };
        add(self.at, Outcome { settings: self.is_headless.into(), ..outcome }, visit);
        miss(self.at, &self.fallthrough, "owns that zone, and finds no such Service", visit)
    }

    fn add_interests<'r>(&'r self, interests: &mut Interests<'r>) {
        interests.claim(self.at, &self.zones, "A");
        interests.add_zones(&self.fallthrough);
        interests.samples.extend(self.zones.iter().map(|zone| child(&[SOME_LABEL; 2].join("."), zone)));
    }
}

/// `autopath`, which does a pod's search for it.
pub(crate) struct Search {
    pub at: Token,
    zones: Zones,
    /// The plugin that gives the search path, or else a file.
    pub source: String,
    /// The zones of the block's `kubernetes`, if that knows pods by their addresses.
    pub cluster_zones: Option<Zones>,
}

impl Search {
    pub(crate) fn read(lines: &Lines) -> Option<Self> {
        let line = lines.uses().last()?;
        let (source, zones) = line.arguments.split_last()?;
        let zones = lines.zones_or_the_blocks(zones)?;
        Some(Self { at: line.at, zones, source: source.text.to_owned(), cluster_zones: None })
    }

    /// What a `kubernetes` with these lines gives it.
    pub(crate) fn zones_with_known_pods(lines: &Lines) -> Option<Zones> {
        let line = lines.uses().next().filter(|line| pods_of(*line) == Pods::Verified)?;
        lines.zones_or_the_blocks(line.arguments)
    }
}

impl Handler for Search {
    fn handle(&self, visit: &mut Visit) -> Flow {
        let name = visit.name.clone();
        if !self.zones.hold(&name) {
            return Flow::GoesOn;
        } else if self.source != "@kubernetes" {
            let why = "the search path of `autopath` is out of sight";
            visit.add_unknown(self.at, Source::UnseenList, why, fingerprint(&self.source));
            return Flow::GoesOn;
        }
        let Some(zone) = self.cluster_zones.as_ref().and_then(|zones| zones.matching(&name)) else {
            return Flow::GoesOn;
        };
        let services = child("svc", zone);
        let Some((base, namespace)) = within(&name, &services).and_then(|labels| labels.rsplit_once('.')) else {
            return Flow::GoesOn;
        };
        visit
            .touch(self.at, || format!("searches for {base} if a pod of {namespace} asks and the name does not exist"));
        let names = [&*services, zone, ROOT].map(|domain| child(base, domain));
        Flow::Searches(names.into(), format!("the client is a pod of the namespace {namespace}"))
    }

    fn add_interests<'r>(&'r self, interests: &mut Interests<'r>) {
        interests.add_zones(&self.zones);
    }
}
