//! What a Corefile is read against: a release, and the files and variables around it.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Knowledge, knowledge::Behaviour};
use crate::{budget::Meter, kubernetes::Port, version::Version};

/// Who built the binary, and so whether it may hold plugins that we do not know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Build {
    #[default]
    Upstream,
    Custom,
    /// node-local-dns's, which has only these of CoreDNS's plugins. Another builder's may have more.
    NodeCache {
        plugins: &'static [&'static str],
        is_upstream: bool,
    },
}

impl Build {
    pub(crate) fn may_be_custom(self) -> bool {
        matches!(self, Self::Custom | Self::NodeCache { is_upstream: false, .. })
    }

    pub(crate) fn leaves_out(self, plugin: &str) -> bool {
        matches!(self, Self::NodeCache { plugins, .. } if !plugins.contains(&plugin))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Imported {
    /// The path and text of each match, sorted by path. Empty when nothing matches.
    Files(Vec<(String, String)>),
    /// There is no telling what the pattern matches.
    Unknown,
}

/// A file that a plugin names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Contents {
    Text(String),
    /// CoreDNS would certainly not find it.
    Missing,
    Unknown,
}

/// What CoreDNS would find around the Corefile.
pub trait Environment {
    /// The files that match a pattern, which is already cleaned and joined to the folder of the
    /// importing file. It may hold a glob: see [`super::model::glob_matches`].
    fn import(&self, pattern: &str) -> Imported;
    /// A file that the Corefile at `_corefile` names.
    fn file(&self, _path: &str, _corefile: &str) -> Contents {
        Contents::Unknown
    }

    /// The name and text of each file in a folder and those below it, if they can be seen.
    fn files_under(&self, _folder: &str, _corefile: &str) -> Option<Vec<(String, String)>> {
        None
    }

    /// An environment variable: empty when it is known to be unset, `None` when that cannot be told.
    fn variable(&self, name: &str) -> Option<String>;
    /// Whether the text may still hold node-local-dns's placeholders, such as `__PILLAR__CLUSTER__DNS__`,
    /// which are filled in before CoreDNS reads it.
    fn has_placeholders(&self) -> bool {
        false
    }

    /// Whether the program around CoreDNS is known to replace this placeholder.
    fn fills_in(&self, _placeholder: &str) -> bool {
        false
    }

    /// What the check is charged to. When that runs out, the report has only what was found until then.
    fn meter(&self) -> Meter<'_> {
        Meter::UNLIMITED
    }
}

/// An environment of which nothing is known.
#[derive(Clone, Copy, Debug)]
pub struct Unknown;

impl Environment for Unknown {
    fn import(&self, _pattern: &str) -> Imported {
        Imported::Unknown
    }

    fn variable(&self, _name: &str) -> Option<String> {
        None
    }
}

/// The environment `base`, but for what imports find.
pub(crate) struct WithImports<'a> {
    pub base: &'a dyn Environment,
    pub import: &'a dyn Fn(&str) -> Imported,
}

impl Environment for WithImports<'_> {
    fn import(&self, pattern: &str) -> Imported {
        (self.import)(pattern)
    }

    fn file(&self, path: &str, corefile: &str) -> Contents {
        self.base.file(path, corefile)
    }

    fn files_under(&self, folder: &str, corefile: &str) -> Option<Vec<(String, String)>> {
        self.base.files_under(folder, corefile)
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.base.variable(name)
    }

    fn has_placeholders(&self) -> bool {
        self.base.has_placeholders()
    }

    fn fills_in(&self, placeholder: &str) -> bool {
        self.base.fills_in(placeholder)
    }

    fn meter(&self) -> Meter<'_> {
        self.base.meter()
    }
}

/// What is known of the cluster in which a Corefile runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Network {
    /// Those of the DNS Service.
    pub addresses: Vec<IpAddr>,
    /// The Service's `targetPort` for port 53.
    pub target_port: Option<Port>,
    /// The cluster domain.
    pub domain: Option<String>,
    pub pod_subnets: Vec<IpNet>,
}

impl Network {
    pub const UNKNOWN: &Self =
        &Self { addresses: Vec::new(), target_port: None, domain: None, pod_subnets: Vec::new() };
}

/// What a CoreDNS is there for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// Pods ask it for every name.
    ClusterDns,
    /// Only the Corefile itself can tell.
    Untold,
    /// Such as a cache on each node, or a name server for the outside.
    Other,
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub knowledge: &'a Knowledge,
    /// The release to check for. On one that is newer than the data, unknown syntax is "not checked".
    pub version: Version,
    /// The Corefile's path, which names it in findings and anchors relative imports.
    pub path: &'a str,
    pub build: Build,
    /// Plugins that the build is declared to have beside the built-in ones.
    pub extra_plugins: &'a [String],
    pub environment: &'a dyn Environment,
    pub network: &'a Network,
    pub duty: Duty,
    /// Outside names are not meant to resolve.
    pub is_air_gapped: bool,
    /// The user's word for the cluster domain, where there is no cluster to fill in `network`.
    pub cluster_domain: Option<&'a str>,
}

impl<'a> Context<'a> {
    /// An upstream build, a file called `Corefile`, and nothing known around it.
    pub fn new(knowledge: &'a Knowledge, version: Version) -> Self {
        Self {
            knowledge,
            version,
            path: "Corefile",
            build: Build::Upstream,
            extra_plugins: &[],
            environment: &Unknown,
            network: Network::UNKNOWN,
            duty: Duty::Untold,
            is_air_gapped: false,
            cluster_domain: None,
        }
    }

    pub(crate) fn release(&self) -> Release<'a> {
        Release { knowledge: self.knowledge, version: self.version, meter: self.environment.meter() }
    }
}

/// One release, as the data describes it.
#[derive(Clone, Copy)]
pub(crate) struct Release<'a> {
    pub knowledge: &'a Knowledge,
    pub version: Version,
    /// Here because every step of a check has the release at hand.
    pub meter: Meter<'a>,
}

impl Release<'_> {
    pub(crate) fn has(self, behaviour: Behaviour) -> bool {
        self.knowledge.releases_with(behaviour).contains(self.version)
    }

    pub(crate) fn is_beyond_data(self) -> bool {
        self.version > self.knowledge.newest()
    }
}
