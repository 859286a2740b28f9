//! What stands between a cluster and a Kubernetes version: every subject's plan, and one verdict.

mod checks;
pub mod codes;
mod management_cluster;
mod report;
mod script;
mod survey;

use jiff::Timestamp;

use crate::{corefile::Knowledge, version::Version};

pub use self::{
    management_cluster::of_management_cluster,
    report::{Report, Row, ScriptLine},
    survey::{Managed, Survey},
};

pub const SUBJECT: &str = "upgrade";

#[derive(Clone, Copy)]
pub struct ReadinessRequest<'a> {
    pub knowledge: &'a Knowledge,
    pub now: Timestamp,
    /// The target, and its text as a KCP is to have it.
    pub kubernetes: Option<(Version, &'a str)>,
    /// Outside names are not meant to resolve.
    pub is_air_gapped: bool,
}
