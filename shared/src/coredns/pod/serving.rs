//! Finds Corefiles that load and pass the probes, and still do not serve the cluster from this pod.

use std::{collections::HashSet, net::IpAddr};

use super::{Pod, paid_by};
use crate::{
    budget::Meter,
    coredns::{Mounts, codes, container},
    corefile::{
        Outline,
        codes::FORWARD_LOOP,
        model::{Plugin, Server},
    },
    kubernetes::Container,
    plan::Finding,
    secrets::mask,
};

fn named<'a>(server: &'a Server, name: &str) -> Option<&'a Plugin> {
    server.plugins.iter().find(|plugin| plugin.name == name)
}

/// The host or zone and the port of a plain DNS address or key.
fn plain_dns(address: &str) -> Option<(&str, u16)> {
    let address = address.trim_start_matches("dns://");
    match address.rsplit_once(':') {
        _ if address.contains("://") => None,
        Some((host, port)) if address.parse::<IpAddr>().is_err() => {
            Some((host.trim_matches(['[', ']']), port.parse().ok()?))
        }
        _ => Some((address, 53)),
    }
}

fn is_loopback(host: &str) -> bool {
    host == "lo" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn at(plugin: &Plugin, finding: Finding) -> Finding {
    Finding { location: Some(plugin.location.clone()), ..finding }
}

pub(crate) fn check(
    pod: &Pod,
    container: &Container,
    outline: &Outline,
    mounts: &Mounts,
    meter: Meter,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for plugin in outline.plugins().filter(|plugin| ["tls", "forward"].contains(&&*plugin.name)) {
        let paths = plugin.args.iter().filter(|path| !meter.is_spent() && mounts.is_missing_from_its_volume(path));
        let faults = paths.map(|path| {
            let (name, shown) = (&plugin.name, mask(path));
            let message =
                format!("`{name}` reads {shown}, which the volume there does not provide: CoreDNS would exit");
            at(plugin, codes::NOT_MOUNTED.error(message).with_fix("add the file to that volume first").blaming(path))
        });
        findings.extend(faults.take_while(paid_by(meter)));
    }
    if !outline.complete || container::flag(container, "dns.port").or(container::flag(container, "p")).is_some() {
        return findings;
    }
    findings
        .extend(outline.servers.iter().filter_map(|server| forwarding_loop(pod, server)).take_while(paid_by(meter)));

    // Another CoreDNS may be there for anything. The one beside the DNS Service is for the cluster.
    let port = container.ports.iter().find(|port| port.name == "dns");
    let (Some(port), [_, ..]) = (port, &pod.network.addresses[..]) else { return findings };
    let port = port.container_port;
    let is_reachable = |server: &Server| {
        server.keys.iter().filter_map(|key| plain_dns(key)).any(|(_, served)| served == port)
            && named(server, "bind").is_none_or(|bind| !bind.args.iter().all(|host| is_loopback(host)))
    };
    if !outline.servers.iter().any(is_reachable) {
        let message =
            format!("no server block listens on the pod's DNS port {port}: the pods would be ready and answer nobody");
        let fix = format!("serve `.:{port}`, with no `bind` to a loopback address");
        findings.push(codes::NOT_SERVING.warning(message).with_fix(fix).blaming("port"));
    } else if outline.plugins().all(|plugin| plugin.name != "kubernetes") {
        findings.push(
            codes::NOT_SERVING.warning("the Corefile has no `kubernetes` plugin, so no Service name would resolve"),
        );
    }
    findings
}

/// A root block that forwards everything to itself. With `loop` and no other upstream, CoreDNS exits.
fn forwarding_loop(pod: &Pod, server: &Server) -> Option<Finding> {
    let forward = named(server, "forward").filter(|forward| forward.args.first().is_some_and(|zone| zone == "."))?;
    let upstreams = &forward.args[1..];
    let roots = server.keys.iter().filter_map(|key| plain_dns(key)).filter(|(zone, _)| *zone == ".");
    let ports: HashSet<_> = roots.map(|(_, port)| port).collect();
    let is_own = |(host, port): (&str, u16)| ports.contains(&port) && is_loopback(host);
    if named(server, "bind").is_none()
        && let Some(own) = upstreams.iter().find(|upstream| plain_dns(upstream).is_some_and(is_own))
    {
        let message = format!("`forward` sends every query back to this server, at {own}");
        // The node's resolver or a sidecar can hold one loopback address beside CoreDNS's wildcard.
        let is_alone = !pod.spec.host_network && pod.spec.containers.len() == 1;
        let finding = if is_alone && upstreams.len() == 1 && named(server, "loop").is_some() {
            codes::NOT_SERVING.error(format!("{message}: `loop` would stop CoreDNS"))
        } else {
            FORWARD_LOOP.warning(message)
        };
        return Some(at(forward, finding.with_fix("forward to a resolver outside the pod").blaming(own)));
    }
    let asks_the_cluster =
        pod.spec.dns_policy == "ClusterFirst" && !pod.spec.host_network && !pod.network.addresses.is_empty();
    (asks_the_cluster
        && named(server, "kubernetes").is_some()
        && upstreams.iter().any(|upstream| upstream == "/etc/resolv.conf"))
    .then(|| {
        let message =
            "with `dnsPolicy: ClusterFirst`, /etc/resolv.conf names the cluster's own DNS Service, so `forward` loops";
        at(forward, FORWARD_LOOP.warning(message).with_fix("set `dnsPolicy: Default` in the pod template"))
    })
}
