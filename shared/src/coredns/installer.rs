//! Tells kubeadm's CoreDNS from that of another distribution, by `data/coredns-installers.txt`.

use std::sync::LazyLock;

use serde::Deserialize;

use super::container;
use crate::{
    kubernetes::{Deployment, Input, PodSpec},
    table,
};

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Weight {
    Sure,
    Likely,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Place {
    Mark,
    Image,
}

struct Sign {
    weight: Weight,
    place: Place,
    text: &'static str,
}

static SIGNS: LazyLock<Vec<Sign>> = LazyLock::new(|| {
    table::rows(include_str!("../../data/coredns-installers.txt"))
        .map(|row| Sign { weight: table::keyword(row[0]), place: table::keyword(row[1]), text: row[2] })
        .collect()
});

impl Sign {
    fn is_on(&self, workload: &Deployment) -> bool {
        match self.place {
            Place::Image => image_of(workload.pod()).contains(self.text),
            Place::Mark => {
                let (key, wanted) = self.text.split_once('=').unwrap_or((self.text, ""));
                let marks = [&workload.metadata.labels, &workload.metadata.annotations];
                marks.iter().filter_map(|marks| marks.get(key)).any(|value| wanted.is_empty() || value == wanted)
            }
        }
    }
}

fn image_of(pod: &PodSpec) -> &str {
    container::find(pod).map_or("", |(_, container)| &container.image)
}

/// Whether kubeadm made the cluster, which its `kubeadm-config` shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Maker {
    Kubeadm,
    Other,
    #[default]
    Unknown,
}

impl Maker {
    pub fn by<T>(kubeadm_config: &Input<T>) -> Self {
        match kubeadm_config {
            Input::Present(_) | Input::Unreadable(_) => Self::Kubeadm,
            Input::Absent => Self::Other,
            Input::Forbidden | Input::NotSupplied => Self::Unknown,
        }
    }

    /// Whether something other than kubeadm installed this workload, so that kubeadm's ways do not apply.
    pub(crate) fn rules_out_kubeadm(self, workload: &Deployment) -> bool {
        match self {
            Self::Other => true,
            Self::Kubeadm => SIGNS.iter().any(|sign| sign.weight == Weight::Sure && sign.is_on(workload)),
            Self::Unknown => SIGNS.iter().any(|sign| sign.is_on(workload)),
        }
    }
}

/// k3s's server adds this key to the ConfigMap as it runs, so no manifest has it.
pub(super) fn adds_key(pod: &PodSpec, key: &str) -> bool {
    key == "NodeHosts" && image_of(pod).contains("rancher/")
}
