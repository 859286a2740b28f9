//! What the pod around a Corefile means for its answers.

use super::Pod;
use crate::{
    coredns::container,
    corefile::resolution::PodSetting,
    kubernetes::{Container, Port},
};

/// kubeadm's name for the container's DNS port, and the Helm chart's.
const PORT_NAMES: [&str; 3] = ["dns", "udp-53", "dns-udp"];

pub(super) fn setting(pod: &Pod, container: &Container) -> PodSetting {
    let named = |name: &str| container.ports.iter().find(|port| port.name == name).map(|port| port.container_port);
    let declared = || container.ports.iter().map(|port| port.container_port).find(|&port| port == 53);
    let port = match &pod.network.target_port {
        Some(Port::Number(port)) => Some(*port),
        Some(Port::Name(name)) => named(name),
        None => PORT_NAMES.into_iter().find_map(named).or_else(declared),
    };
    let policy = pod.spec.dns_policy.as_str();
    PodSetting {
        port,
        is_alone: !pod.spec.host_network && pod.spec.containers.len() + pod.spec.init_containers.len() == 1,
        asks_the_cluster: policy == "ClusterFirstWithHostNet" || policy == "ClusterFirst" && !pod.spec.host_network,
    }
}

/// A flag can move the keys that name no port.
pub(super) fn has_usual_port(container: &Container) -> bool {
    container::flag(container, "dns.port").or(container::flag(container, "p")).is_none_or(|port| port == "53")
}
