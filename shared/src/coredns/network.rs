//! Reads the cluster's DNS settings from the objects that hold them.

use serde_json::Value;

use super::NAME;
use crate::{
    corefile::{Duty, Network},
    kubeadm::NAMESPACE,
    kubernetes::{Deployment, Service, text},
    yaml,
};

/// The ConfigMaps of `kube-system` that hold the cluster domain. The kubelet's has the last word.
pub const SETTINGS: [&str; 2] = ["kubeadm-config", "kubelet-config"];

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
    match workload.metadata.labels.get("k8s-app") {
        Some(label) if label == "kube-dns" || label == NAME => Duty::ClusterDns,
        _ if namespace == NAMESPACE && name == NAME => Duty::ClusterDns,
        _ => Duty::Other,
    }
}
