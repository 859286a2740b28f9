//! Will this Corefile load on that release?
//!
//! The check takes CoreDNS's own steps. [`loader`] groups tokens by server block and plugin, with
//! imports and variables resolved. [`plugins`] then walks each plugin's tokens as its set-up code
//! would, guided by the release's data, and [`servers`] looks at the blocks together. Unlike
//! CoreDNS, every step carries on after a fault.

pub mod codes;
mod dispenser;
mod explain;
mod findings;
mod globs;
mod imports;
mod loader;
mod outline;
mod paths;
mod plugins;
mod rules;
mod servers;
mod sources;
mod suggest;
pub(crate) mod values;

use std::net::IpAddr;

use super::knowledge::{Behaviour, Knowledge};
use crate::{budget::Meter, plan::Finding, version::Version};

pub use self::{
    globs::FileNames,
    outline::{Import, Outline, Plugin, Server, outline},
    paths::glob_matches,
};

/// Who built the binary, and so whether it may hold plugins that we do not know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Build {
    #[default]
    Upstream,
    Custom,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Imported {
    /// The path and text of each match, sorted by path. Empty when nothing matches.
    Files(Vec<(String, String)>),
    /// There is no telling what the pattern matches.
    Unknown,
}

/// What CoreDNS would find around the Corefile.
pub trait Environment {
    /// The files that match a pattern, which is already cleaned and joined to the folder of the
    /// importing file. It may hold a glob: see [`glob_matches`].
    fn import(&self, pattern: &str) -> Imported;
    /// An environment variable: empty when it is known to be unset, `None` when that cannot be told.
    fn variable(&self, name: &str) -> Option<String>;
    /// Whether the text may still hold node-local-dns's placeholders, such as `__PILLAR__CLUSTER__DNS__`,
    /// which are filled in before CoreDNS reads it.
    fn has_placeholders(&self) -> bool {
        false
    }
    /// What the check is charged to. When that runs out, the report has only what was found until then.
    fn meter(&self) -> Meter<'_> {
        Meter::UNLIMITED
    }
}

/// Surroundings of which nothing is known.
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

/// The surroundings of `base`, but for what imports find.
pub(crate) struct WithImports<'a> {
    pub base: &'a dyn Environment,
    pub import: &'a dyn Fn(&str) -> Imported,
}

impl Environment for WithImports<'_> {
    fn import(&self, pattern: &str) -> Imported {
        (self.import)(pattern)
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.base.variable(name)
    }

    fn has_placeholders(&self) -> bool {
        self.base.has_placeholders()
    }

    fn meter(&self) -> Meter<'_> {
        self.base.meter()
    }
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
    /// The addresses of the cluster's DNS Service.
    pub cluster_dns: &'a [IpAddr],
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
            cluster_dns: &[],
        }
    }

    fn release(&self) -> Release<'a> {
        Release { knowledge: self.knowledge, version: self.version, meter: self.environment.meter() }
    }
}

/// One release, as the data describes it.
#[derive(Clone, Copy)]
pub(crate) struct Release<'a> {
    knowledge: &'a Knowledge,
    version: Version,
    /// Here because every step of a check has the release at hand.
    meter: Meter<'a>,
}

impl Release<'_> {
    fn has(self, behaviour: Behaviour) -> bool {
        self.knowledge.releases_with(behaviour).contains(self.version)
    }

    fn is_beyond_data(self) -> bool {
        self.version > self.knowledge.newest()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// In the order of the files and their lines.
    pub findings: Vec<Finding>,
}

impl Report {
    /// Whether nothing was found that stops CoreDNS from starting.
    pub fn loads(&self) -> bool {
        !self.findings.iter().any(Finding::is_error)
    }
}

pub fn check(text: &str, context: &Context) -> Report {
    let loader::Loaded { sources, file, findings } = loader::load(text, context);
    check_loaded(&sources, &file, findings, context)
}

/// [`check`] and [`outline`], loading the text only once. The outline has only the `wanted` plugins.
pub fn check_and_outline(text: &str, context: &Context, wanted: fn(&str) -> bool) -> (Report, Outline) {
    let loader::Loaded { sources, file, findings } = loader::load(text, context);
    let is_sound = !findings.has_errors();
    let report = check_loaded(&sources, &file, findings, context);
    (report, outline::of(&sources, file, is_sound, wanted, context.environment.meter()))
}

fn check_loaded<'s>(
    sources: &'s sources::Sources<'s>,
    file: &loader::Parsed,
    mut findings: findings::Findings<'s>,
    context: &'s Context<'s>,
) -> Report {
    let release = context.release();
    release.meter.step(85, || {
        let mut walker = plugins::Walker::new(context, sources);
        let mut listeners = servers::Listeners::new(release);
        for block in file.blocks.iter().take_while(|_| release.meter.spend(300)) {
            let zones = servers::zones(sources, &file.tokens[block.keys.clone()], release, &mut findings);
            let traits = walker.check_block(file, block, &zones, &mut findings);
            listeners.add(zones, traits, &mut findings);
        }
        // What a listener lacks may be in the part that was not read.
        if !file.is_cut_short {
            listeners.finish(&mut findings);
        }
    });
    Report { findings: release.meter.step(100, || findings.place(sources)).value }
}
