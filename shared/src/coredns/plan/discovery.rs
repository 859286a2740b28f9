//! Finds CoreDNS's workload and its Service, under whatever name and kind a distribution gives them.

use serde_json::Value;

use super::CorednsRequest;
use crate::{
    coredns::{NAME, network},
    corefile::Network,
    kubeadm::NAMESPACE,
    kubernetes::{Deployment, Gap, Input, Kind, Object, Selection, Snapshot, view_of},
};

/// A DaemonSet is read through the view of a Deployment, as their pod templates are alike.
pub(super) type Workload<'a> = Object<'a, Deployment>;

/// Whether looking elsewhere is right. In a cluster, what is not supplied has only not been read yet.
fn is_missing<T>(snapshot: &Snapshot, input: &Input<T>) -> bool {
    if snapshot.is_live() { matches!(input, Input::Absent) } else { matches!(input, Input::NotSupplied) }
}

/// `None` if the cluster is known to have none.
pub(super) fn workload<'a>(snapshot: &'a Snapshot, request: &CorednsRequest) -> Result<Option<Workload<'a>>, Gap> {
    let wanted = |kind: &Kind| kind.within(&request.namespace, &request.deployment);
    let deployment = of_kind(snapshot, request, &Kind::DEPLOYMENT);
    if is_missing(snapshot, &deployment) {
        let daemon_set = of_kind(snapshot, request, &Kind::DAEMON_SET);
        if !is_missing(snapshot, &daemon_set) {
            return daemon_set.gap(wanted(&Kind::DAEMON_SET)).map_or(Ok(daemon_set.into_present()), Err);
        }
    }
    deployment.gap(wanted(&Kind::DEPLOYMENT)).map_or(Ok(deployment.into_present()), Err)
}

fn of_kind<'a>(snapshot: &'a Snapshot, request: &CorednsRequest, kind: &Kind) -> Input<Workload<'a>> {
    let named = snapshot.get(&kind.within(&request.namespace, &request.deployment));
    if !is_missing(snapshot, &named) || request.deployment != NAME {
        return named;
    }
    // Charts and distributions choose other names, but keep a label for the DNS Service to select.
    let labelled = Selection::all(kind.clone()).within(&request.namespace).labelled(network::LABEL, None);
    let mut candidates = snapshot.list::<Deployment>(&labelled).into_present().unwrap_or_default();
    candidates.retain(|Object { view, .. }| {
        network::is_dns_label(&view.metadata.labels[network::LABEL])
            && view.pod().containers.iter().any(|container| container.image.contains(NAME))
    });
    match <[_; 1]>::try_from(candidates) {
        Ok([found]) => {
            Input::Present(Object { reference: kind.within(&request.namespace, &found.reference.name), ..found })
        }
        Err(several) if several.is_empty() => named,
        Err(_) => Input::Unreadable(format!(
            "several {}s run CoreDNS under other names; choose one with --deployment",
            kind.kind
        )),
    }
}

/// What the cluster says of its DNS, for the workload of this name.
pub(super) fn network(snapshot: &Snapshot, namespace: &str, workload: &str) -> Network {
    let mut network = Network::default();
    if let Some(service) = service(snapshot, namespace, workload).and_then(|service| view_of(service).ok()) {
        network::note_service(&mut network, &service);
    }
    for name in network::SETTINGS {
        if let Input::Present(config_map) = snapshot.raw(&Kind::CONFIG_MAP.within(NAMESPACE, name)) {
            network::note_settings(&mut network, config_map);
        }
    }
    network
}

/// The Helm chart, RKE2 and kubespray name the Service as they name the workload.
fn service<'a>(snapshot: &'a Snapshot, namespace: &str, workload: &str) -> Option<&'a Value> {
    let names = if workload == NAME { [network::SERVICE, workload] } else { [workload, network::SERVICE] };
    for name in names {
        match snapshot.raw(&Kind::SERVICE.within(namespace, name)) {
            Input::Present(service) if network::is_dns_service(service) => return Some(service),
            Input::Present(_) => {}
            unread if is_missing(snapshot, &unread) => {}
            _ => return None,
        }
    }
    let labelled = Selection::all(Kind::SERVICE).within(namespace).labelled(network::LABEL, None);
    let mut candidates = snapshot.raw_list(&labelled).into_present()?;
    candidates.retain(|service| network::is_dns_service(service));
    <[_; 1]>::try_from(candidates).ok().map(|[only]| only)
}
