//! Checks that each HTTP probe calls a plugin, port and path that the Corefile serves.

use super::Pod;
use crate::{
    coredns::codes,
    corefile::{Outline, model::Plugin},
    kubernetes::{Container, HttpGet, Port},
    plan::{Finding, Severity},
    secrets::mask,
};

/// A plugin that answers HTTP, on this one path.
struct Endpoint {
    plugin: &'static str,
    path: &'static str,
    default_address: &'static str,
}

const ENDPOINTS: [Endpoint; 3] = [
    Endpoint { plugin: "health", path: "health", default_address: ":8080" },
    Endpoint { plugin: "ready", path: "ready", default_address: ":8181" },
    Endpoint { plugin: "prometheus", path: "metrics", default_address: "localhost:9153" },
];

impl Endpoint {
    /// The plugin's lines, each with its address.
    fn listeners<'a>(&self, outline: &'a Outline) -> impl Iterator<Item = (&'a str, &'a Plugin)> {
        let lines = outline.plugins().filter(|line| line.name == self.plugin);
        lines.map(|line| (line.args.first().map_or(self.default_address, String::as_str), line))
    }
}

struct Probe<'a> {
    kind: &'static str,
    get: &'a HttpGet,
    /// What becomes of a pod that fails it.
    consequence: &'static str,
}

pub(crate) fn check(pod: &Pod, container: &Container, outline: &Outline) -> Vec<Finding> {
    if !outline.complete {
        return Vec::new();
    }
    let probes = [
        ("startup", &container.startup_probe, "never start"),
        ("liveness", &container.liveness_probe, "be restarted again and again"),
        ("readiness", &container.readiness_probe, "never turn ready"),
    ];
    let faults = probes.into_iter().filter_map(|(kind, probe, consequence)| {
        Probe { kind, get: probe.http_get.as_ref()?, consequence }.fault(pod, container, outline)
    });
    faults.collect()
}

impl Probe<'_> {
    fn fault(&self, pod: &Pod, container: &Container, outline: &Outline) -> Option<Finding> {
        let port = match self.get.port.as_ref()? {
            Port::Number(port) => *port,
            Port::Name(name) => match container.ports.iter().find(|port| port.name == *name) {
                Some(port) => port.container_port,
                None => return self.undeclared_port(name),
            },
        };
        let mut sidecars = pod.spec.containers.iter().filter(|other| other.name != container.name);
        if sidecars.any(|sidecar| sidecar.ports.iter().any(|served| served.container_port == port)) {
            return None;
        }
        let path = self.get.path.split(['?', '#']).next()?.trim_start_matches('/');
        match ENDPOINTS.iter().find(|endpoint| endpoint.path == path) {
            Some(endpoint) => self.unanswered(endpoint, port, outline),
            None => self.wrong_path(pod, path, port, outline),
        }
    }

    fn finding(&self, severity: Severity, calls: &str) -> Finding {
        let Self { kind, consequence, .. } = self;
        codes::PROBE
            .finding(severity, format!("the {kind} probe calls {calls}: new pods would {consequence}"))
            .blaming(format!("{kind} {}", self.get.path))
    }

    fn undeclared_port(&self, name: &str) -> Option<Finding> {
        let calls = format!("the port `{name}`, which the container does not declare");
        // The kubelet takes a probe that it cannot make as no answer, which only holds readiness back.
        (self.kind != "liveness")
            .then(|| self.finding(Severity::Error, &calls).with_fix("declare that port, or give its number"))
    }

    fn unanswered(&self, endpoint: &Endpoint, port: u16, outline: &Outline) -> Option<Finding> {
        // An address that cannot be read is the Corefile check's to report.
        if endpoint.listeners(outline).any(|(address, _)| self.reaches(address, port) != Some(false)) {
            return None;
        }
        let (Endpoint { plugin, path, .. }, listener) = (endpoint, endpoint.listeners(outline).next());
        let (cause, fix) = match listener {
            Some((address, _)) => {
                (format!("`{plugin}` listens on {}", mask(address)), format!("write `{plugin} :{port}`"))
            }
            None => (format!("the Corefile has no `{plugin}`"), format!("add `{plugin} :{port}` to a server block")),
        };
        let finding = self.finding(Severity::Error, &format!("/{path} on port {port}, but {cause}"));
        let location = listener.map(|(_, line)| line.location.clone());
        Some(Finding { location, ..finding.with_fix(format!("{fix}, or change the probe")) })
    }

    /// A plugin has the port, and answers 404 on every path but its own.
    fn wrong_path(&self, pod: &Pod, path: &str, port: u16, outline: &Outline) -> Option<Finding> {
        // Another host may be anything. Go decodes a path, and redirects to its cleaned form.
        if !self.get.host.is_empty() || path.contains(['.', '%']) {
            return None;
        }
        let Endpoint { plugin, path: served, .. } = ENDPOINTS.iter().find(|endpoint| {
            endpoint.listeners(outline).any(|(address, _)| self.reaches(address, port) == Some(true))
        })?;
        let calls = format!("/{path} on port {port}, where `{plugin}` answers only /{served}");
        Some(self.finding(pod.severity_for_own_build(), &calls).with_fix(format!("set the probe's path to /{served}")))
    }

    /// `None` if the address cannot be read.
    fn reaches(&self, address: &str, port: u16) -> Option<bool> {
        let (host, served) = address.rsplit_once(':')?;
        // The kubelet calls the pod's own address unless the probe names a host.
        let is_loopback = ["localhost", "[::1]"].contains(&host) || host.starts_with("127.");
        Some(served.parse::<u16>().ok()? == port && (!is_loopback || !self.get.host.is_empty()))
    }
}
