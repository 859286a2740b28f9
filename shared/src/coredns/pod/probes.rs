//! Checks that each HTTP probe calls a plugin and port that the Corefile has.

use crate::{
    coredns::{
        codes,
        views::{Container, PodSpec, Port},
    },
    corefile::check::Outline,
    finding::Finding,
};

/// A probe's path, the plugin that serves it, and that plugin's default address.
const ENDPOINTS: [(&str, &str, &str); 3] =
    [("/health", "health", ":8080"), ("/ready", "ready", ":8181"), ("/metrics", "prometheus", "localhost:9153")];

pub fn check(pod: &PodSpec, container: &Container, outline: &Outline) -> Vec<Finding> {
    if !outline.complete {
        return Vec::new();
    }
    let probes = [
        ("startup", &container.startup_probe, "never start"),
        ("liveness", &container.liveness_probe, "be restarted again and again"),
        ("readiness", &container.readiness_probe, "never turn ready"),
    ];
    let faults = probes.into_iter().filter_map(|(kind, probe, consequence)| {
        let get = probe.http_get.as_ref()?;
        let &(path, plugin, default) =
            ENDPOINTS.iter().find(|(path, ..)| path[1..] == *get.path.trim_start_matches('/'))?;
        let port = match get.port.as_ref()? {
            Port::Number(port) => *port,
            Port::Name(name) => match container.ports.iter().find(|port| port.name == *name) {
                Some(port) => port.container_port,
                None => {
                    let message = format!("the {kind} probe calls the port `{name}`, which the container does not declare: new pods would {consequence}");
                    // The kubelet takes a probe that it cannot make as no answer, which only holds readiness back.
                    return (kind != "liveness").then(|| codes::PROBE.error(message).with_fix("declare that port, or give its number"));
                }
            },
        };
        let mut sidecars = pod.containers.iter().filter(|other| other.name != container.name);
        if sidecars.any(|sidecar| sidecar.ports.iter().any(|served| served.container_port == port)) {
            return None;
        }

        let lines = outline.servers.iter().flat_map(|server| &server.plugins).filter(|line| line.name == plugin);
        let listeners: Vec<_> = lines.map(|line| (line.args.first().map_or(default, String::as_str), line)).collect();
        if listeners.iter().any(|(address, _)| is_reachable(address, port, &get.host)) {
            return None;
        }
        let (cause, fix) = match listeners.first() {
            Some((address, _)) => {
                (format!("`{plugin}` listens on {address}"), format!("write `{plugin} :{port}`, or change the probe"))
            }
            None => (
                format!("the Corefile has no `{plugin}`"),
                format!("add `{plugin} :{port}` to a server block, or change the probe"),
            ),
        };
        let message =
            format!("the {kind} probe calls {path} on port {port}, but {cause}: new pods would {consequence}");
        let location = listeners.first().map(|(_, line)| line.location.clone());
        Some(Finding { location, ..codes::PROBE.error(message).with_fix(fix) })
    });
    faults.collect()
}

/// An address that cannot be read is the Corefile check's to report, so it counts as reachable.
fn is_reachable(address: &str, port: u16, probe_host: &str) -> bool {
    let Some((host, Ok(served))) = address.rsplit_once(':').map(|(host, port)| (host, port.parse::<u16>())) else {
        return true;
    };
    // The kubelet calls the pod's own address unless the probe names a host.
    let loopback = ["localhost", "[::1]"].contains(&host) || host.starts_with("127.");
    served == port && (!loopback || !probe_host.is_empty())
}
