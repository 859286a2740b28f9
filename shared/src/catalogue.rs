//! Every code of every subject, for `explain` and the docs page of codes.

use itertools::Itertools;

use crate::{
    admission, cert_manager, clusterctl, coredns, coredns_via_kcp, corefile, install, plan::Code, post_upgrade,
    providers, readiness, rollout,
};

pub struct Section {
    pub title: &'static str,
    lists: &'static [&'static [Code]],
}

pub const SECTIONS: &[Section] = &[
    Section { title: "CoreDNS", lists: &[coredns::codes::ALL, coredns_via_kcp::codes::ALL] },
    Section {
        title: "Corefiles",
        lists: &[coredns::files::codes::ALL, corefile::codes::ALL, corefile::migrate::codes::ALL],
    },
    Section { title: "The webhook", lists: &[admission::codes::ALL] },
    Section { title: "Control-plane rollouts", lists: &[rollout::codes::ALL] },
    Section {
        title: "cert-manager and providers",
        lists: &[cert_manager::codes::ALL, providers::codes::ALL, clusterctl::codes::ALL, install::codes::ALL],
    },
    Section { title: "Post-upgrade repairs", lists: &[post_upgrade::codes::ALL] },
    Section { title: "The fleet report", lists: &[readiness::codes::ALL] },
];

impl Section {
    /// By name.
    pub fn codes(&self) -> Vec<Code> {
        self.lists.concat().into_iter().sorted_by_key(|code| code.name).collect()
    }
}

pub fn all() -> impl Iterator<Item = Code> {
    SECTIONS.iter().flat_map(Section::codes)
}

/// The few codes that someone who typed `name` may have meant, the likeliest first.
pub fn resembling(name: &str) -> Vec<Code> {
    let distance = |code: &Code| if code.name.contains(name) { 0 } else { strsim::levenshtein(name, code.name) };
    all().filter(|code| distance(code) <= 3).sorted_by_key(distance).take(5).collect()
}
