//! Reads the cluster's DNS settings from the objects that hold them.

use serde_json::Value;

use super::{NAME, container, node_cache};
use crate::{
    corefile::{Duty, Network},
    kubeadm::NAMESPACE,
    kubernetes::{Deployment, Service, items, metadata, text},
    yaml,
};

/// The ConfigMaps of `kube-system` that hold the cluster domain. The kubelet's has the last word.
pub const SETTINGS: [&str; 2] = ["kubeadm-config", "kubelet-config"];

/// kubeadm's name for the DNS Service, which most distributions keep.
pub(crate) const SERVICE: &str = "kube-dns";
/// The label by which the DNS Service and its workload are found.
pub(crate) const LABEL: &str = "k8s-app";

pub(crate) fn is_dns_label(value: &str) -> bool {
    value == SERVICE || value == NAME
}

/// Whether pods send their queries to this Service. The Helm chart, RKE2 and kubespray give it other names.
pub fn is_dns_service(service: &Value) -> bool {
    let (name, spec) = (metadata::name(service), &service["spec"]);
    // The Service for metrics has the label too, and so has the one through which node-local-dns reaches CoreDNS.
    name == SERVICE
        || metadata::label(service, LABEL).is_some_and(is_dns_label)
            && items(&spec["ports"]).iter().any(|port| port["port"] == 53)
            && spec["clusterIP"] != "None"
            && !name.ends_with("-upstream")
}

/// Takes what the DNS Service says.
pub fn note_service(network: &mut Network, service: &Service) {
    network.addresses = service.addresses();
    network.target_port =
        service.spec.ports.iter().find(|port| port.port == 53).and_then(|port| port.target_port.clone());
}

/// Takes what one of [`SETTINGS`] says. Call it for each in that order.
pub fn note_settings(network: &mut Network, config_map: &Value) {
    let document = |key: &str| yaml::documents(config_map["data"][key].as_str()?).ok()?.into_iter().next();
    let stated = |domain: &Value| Some(text(domain).to_owned()).filter(|domain| !domain.is_empty());
    if let Some(kubeadm) = document("ClusterConfiguration") {
        let networking = &kubeadm["networking"];
        network.domain = stated(&networking["dnsDomain"]);
        network.pod_subnets =
            text(&networking["podSubnet"]).split(',').flat_map(|subnet| subnet.trim().parse()).collect();
    }
    if let Some(domain) = document("kubelet").and_then(|kubelet| stated(&kubelet["clusterDomain"])) {
        network.domain = Some(domain);
    }
}

/// Every distribution labels its DNS for the Service to select, or keeps kubeadm's name.
pub fn duty_of(workload: &Deployment, namespace: &str, name: &str) -> Duty {
    match workload.metadata.labels.get(LABEL) {
        _ if is_node_cache(workload) => Duty::Other,
        Some(label) if is_dns_label(label) => Duty::ClusterDns,
        _ if namespace == NAMESPACE && name == NAME => Duty::ClusterDns,
        _ => Duty::Other,
    }
}

/// What of `network` bears on this workload. A cache on each node forwards to the DNS Service on purpose.
pub(crate) fn served_by<'a>(workload: &Deployment, network: &'a Network) -> &'a Network {
    if is_node_cache(workload) { Network::UNKNOWN } else { network }
}

pub(crate) fn is_node_cache(workload: &Deployment) -> bool {
    container::find(workload.pod()).is_some_and(|(_, container)| node_cache::runs_in(container))
}
