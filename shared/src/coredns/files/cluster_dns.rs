//! The Deployments in a set of files that the webhook would guard, with the objects around each.

use super::{FileRequest, Inventory, inventory::Found, pairing::Seat};
use crate::{
    coredns::network,
    corefile::{Duty, Network},
    kubeadm::NAMESPACE,
    kubernetes::{ConfigMap, Deployment},
};

pub(crate) struct ClusterDns<'a> {
    inventory: &'a Inventory<'a>,
    found: &'a Found<Deployment>,
}

impl Inventory<'_> {
    pub(crate) fn cluster_dns(&self) -> Vec<ClusterDns<'_>> {
        let all = self.workloads.iter().map(|(found, _)| ClusterDns { inventory: self, found });
        all.filter(|it| {
            it.found.reference.kind.kind == "Deployment"
                && !self.manifests[it.found.manifest].is_base()
                && network::duty_of(it.deployment(), it.namespace(), it.name()) == Duty::ClusterDns
        })
        .collect()
    }

    /// The one ConfigMap of that name that a Deployment of other files could mount.
    pub(crate) fn only_config_map(&self, user: &ClusterDns, name: &str) -> Option<&ConfigMap> {
        self.config_map_near(None, &user.found.reference.namespace, name).map(|found| &found.view)
    }
}

impl<'a> ClusterDns<'a> {
    pub(crate) fn deployment(&self) -> &'a Deployment {
        &self.found.view
    }

    pub(crate) fn name(&self) -> &'a str {
        &self.found.reference.name
    }

    pub(crate) fn namespace(&self) -> &'a str {
        self.found.reference.namespace.as_deref().unwrap_or(NAMESPACE)
    }

    pub(crate) fn file(&self) -> &'a str {
        &self.inventory.manifests[self.found.manifest].name
    }

    pub(crate) fn title(&self) -> String {
        format!("{} in {}", self.found.reference, self.file())
    }

    pub(crate) fn seat(&self) -> Seat {
        Seat { name: format!("{}/{}", self.namespace(), self.name()), file: self.file().to_owned() }
    }

    pub(crate) fn config_map(&self, name: &str) -> Option<&'a ConfigMap> {
        self.inventory.config_map_for(self.found, name).map(|found| &found.view)
    }

    pub(crate) fn network(&self) -> &'a Network {
        self.inventory.network_of(self.found.manifest)
    }

    pub(crate) fn request(&self) -> FileRequest<'a> {
        self.inventory.request
    }
}
