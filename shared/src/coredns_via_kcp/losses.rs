//! What KCP's own upgrade would take from this cluster.

use itertools::Itertools;
use serde_json::Value;

use super::planner::KcpPlanner;
use crate::{
    coredns::{BACKUP_SUFFIX, COREFILE_KEY, ImageChange, ImageFeature, KUBEADM_ROLE, NAME},
    corefile::lexer,
    kubeadm::{KubeadmConfig, NAMESPACE},
    kubernetes::{Kind, items},
    version::Version,
};

/// The resources of the ClusterRole that the older releases write.
const STOCK_RESOURCES: [&str; 6] = ["endpoints", "services", "pods", "namespaces", "nodes", "endpointslices"];

fn keys(map: &Value) -> impl Iterator<Item = &str> {
    map.as_object().into_iter().flat_map(|map| map.keys()).map(String::as_str)
}

fn listed<'a>(what: &str, mut names: impl Iterator<Item = &'a str>) -> Option<String> {
    let names = names.join(", ");
    (!names.is_empty()).then(|| format!("{what}: {names}"))
}

impl KcpPlanner<'_> {
    pub(crate) fn losses(&self, change: &ImageChange) -> Vec<String> {
        let mut losses = Vec::new();
        if let Some(config_map) = self.workload.raw(&Kind::CONFIG_MAP.within(NAMESPACE, NAME)).into_present() {
            let is_its_own =
                |key: &str| key.strip_prefix(COREFILE_KEY).is_some_and(|rest| ["", BACKUP_SUFFIX].contains(&rest));
            let files = keys(&config_map["data"]).chain(keys(&config_map["binaryData"])).filter(|key| !is_its_own(key));
            let lost_files = "the ConfigMap's other keys, without which a pod that mounts one cannot start";
            losses.extend(listed(lost_files, files));
            let metadata = ["labels", "annotations"].into_iter().flat_map(|part| keys(&config_map["metadata"][part]));
            losses.extend(listed("the ConfigMap's labels and annotations", metadata));
            if change.from != change.to && config_map["data"][COREFILE_KEY].as_str().is_some_and(has_comments) {
                losses.push("the Corefile's comments and layout".to_owned());
            }
        }
        losses.extend(change.running.pin.digest.as_ref().map(|_| "the image's digest".to_owned()));
        if let Some(config) = KubeadmConfig::read(self.workload).present() {
            let disabled = ["dns", "proxy"].into_iter().filter(|add_on| config.document[add_on]["disabled"] == true);
            losses.extend(listed("`disabled: true` in kubeadm-config, for", disabled));
        }
        losses.extend(self.role_rules(change));
        losses
    }

    fn role_rules(&self, change: &ImageChange) -> Option<String> {
        let is_due = self.kcp.kubernetes >= Version::new(1, 22, 0)
            && ImageFeature::EndpointSlices.holds(change.to)
            && (self.kcp.kubernetes < Version::new(1, 23, 0) || !ImageFeature::EndpointSlices.holds(change.from));
        if !is_due || !self.side.releases.coredns_rules().any(|(_, rules)| rules.is_legacy) {
            return None;
        }
        let role = self.workload.raw(&Kind::CLUSTER_ROLE.named(KUBEADM_ROLE)).into_present()?;
        let resources = items(&role["rules"]).iter().flat_map(|rule| items(&rule["resources"]));
        let added = resources.filter_map(Value::as_str).filter(|name| !STOCK_RESOURCES.contains(name));
        listed("the ClusterRole's rules for", added)
    }
}

/// Whatever stands between the tokens, and is not space, is a comment.
fn has_comments(corefile: &str) -> bool {
    let mut end = 0;
    let mut gaps = lexer::tokens(corefile).map(|token| std::mem::replace(&mut end, token.span.end)..token.span.start);
    gaps.any(|gap| corefile[gap].contains('#')) || corefile[end..].contains('#')
}
