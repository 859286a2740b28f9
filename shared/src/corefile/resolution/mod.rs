//! What a Corefile answers: who gets a query, and what becomes of it.
//!
//! A [`Resolver`] is built while the check reads the file, so both read it alike. It has the listeners,
//! the server blocks and each block's plugins in the order of the release. Whatever it cannot compute is
//! an unknown outcome.

mod build;
mod dead_lines;
mod diff;
mod interests;
mod lines;
mod named_files;
mod names;
mod outcome;
mod pattern;
mod plugins;
mod run;
mod server;
mod serving;
mod trace;
mod view;
mod visit;

pub(crate) use self::server::PodSetting;
pub use self::{
    diff::{Change, Comparison, Mark, compare},
    outcome::{Outcome, Query, query_name, record_type},
    server::Resolver,
    trace::{Route, Touch},
};
use super::{Context, Outline, check, codes, model};
use crate::plan::Finding;

/// A Corefile as a release reads it.
pub struct Loaded {
    /// What the check of its syntax found, and then what is wrong with the files that it names.
    pub findings: Vec<Finding>,
    pub resolver: Resolver,
    pub(crate) outline: Outline,
}

pub fn load(text: &str, context: &Context) -> Loaded {
    load_outlining(text, context, |_| false)
}

/// The outline has only the `wanted` plugins.
pub(crate) fn load_outlining(text: &str, context: &Context, wanted: fn(&str) -> bool) -> Loaded {
    let meter = context.environment.meter();
    let (file, findings) = model::load(text, context);
    let mut builder = build::Builder::new(&file, context);
    let checked = meter.step(100, || check::check_loaded(&file, findings, context, &mut builder));
    let (mut resolver, remarks) = builder.finish();
    let mut findings = checked.value.findings;
    let (outline, sources) = file.into_outline(wanted, meter);
    resolver.sources = sources.into_owned();
    resolver.is_whole &= !checked.fell_short;
    if !findings.iter().any(Finding::is_error) {
        findings.extend(resolver.place(remarks, meter));
    }
    resolver.starts = !findings.iter().any(Finding::is_error);
    Loaded { findings, resolver, outline }
}

impl Loaded {
    /// Adds the names that it would leave without an answer, or else the lines that never take effect.
    pub fn judge_answers(&mut self, context: &Context) {
        let (resolver, meter) = (&self.resolver, context.environment.meter());
        if !resolver.starts || !resolver.is_whole {
            return;
        }
        let mut remarks = serving::check(resolver, meter);
        if remarks.iter().any(|(_, finding)| finding.is_error()) {
            self.findings.retain(|finding| finding.code != codes::FORWARD_LOOP);
        } else {
            remarks.extend(dead_lines::check(resolver, meter));
        }
        self.findings.extend(resolver.place(remarks, meter));
    }
}
