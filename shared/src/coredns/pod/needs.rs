//! Checks what a release's image needs of its pod and cluster.

use super::{Inspection, Pod};
use crate::{
    coredns::{ImageFeature, codes, node_cache},
    corefile::{Outline, model::Plugin},
    kubernetes::Container,
    plan::{Finding, Severity},
    version::Version,
};

const ENDPOINT_SLICES_V1: Version = Version::new(1, 21, 0);

pub(crate) fn check(pod: &Pod, container: &Container, release: Version, inspection: &Inspection) -> Vec<Finding> {
    let mut findings = Vec::new();
    let plugins = || inspection.outline.iter().flat_map(Outline::plugins);
    let mut need = |severity, culprit: &str, message: &str, fix: &str| {
        findings.push(codes::IMAGE_NEEDS.finding(severity, message).with_fix(fix).blaming(culprit));
    };

    if ImageFeature::EndpointSlicesV1Only.holds(release)
        && pod.kubernetes.is_some_and(|kubernetes| kubernetes < ENDPOINT_SLICES_V1)
        && plugins().any(|plugin| {
            plugin.name == "kubernetes" && !plugin.options.iter().any(|option| reaches_another_cluster(option))
        })
    {
        need(
            Severity::Error,
            "kubernetes",
            "CoreDNS 1.11.0 and later needs Kubernetes 1.21 or later, for EndpointSlice v1: it would never turn ready",
            "upgrade Kubernetes first, or stay on CoreDNS 1.10.1",
        );
    }

    // The rest is how CoreDNS builds its own image. Another image may be built another way.
    if node_cache::is_its_image(&pod.release.image) {
        return findings;
    }
    // A mirror most likely holds that very image. A vendor's build has a user and a folder of its own.
    let is_rebuilt = !pod.release.image.pin.suffix().is_empty();
    let severity = pod.severity_for_own_build();
    let (own, shared) = (&container.security_context, &pod.spec.security_context);
    let user = own.run_as_user.or(shared.run_as_user);
    let lists =
        |list: &[String], name: &str| list.iter().any(|entry| entry.to_uppercase().trim_start_matches("CAP_") == name);
    let grants = |list: &[String]| lists(list, "ALL") || lists(list, "NET_BIND_SERVICE");
    if ImageFeature::FileCapability.holds(release)
        && !own.privileged
        && grants(&own.capabilities.drop)
        && !grants(&own.capabilities.add)
    {
        need(
            severity,
            "capabilities",
            "CoreDNS's image needs NET_BIND_SERVICE from 1.11.0, on any port, and the container drops it: the binary cannot be executed",
            "add NET_BIND_SERVICE to the container's securityContext.capabilities.add",
        );
    }
    if own.run_as_non_root.or(shared.run_as_non_root) == Some(true)
        && user.is_none()
        && !is_rebuilt
        && (ImageFeature::RootUser.holds(release) || ImageFeature::NamedUser.holds(release))
    {
        need(
            severity,
            "runAsUser",
            "`runAsNonRoot` needs a numeric user, which CoreDNS's image has only from 1.14.7: the kubelet would not start it",
            "set `runAsUser: 65532` in the container's securityContext",
        );
    }
    let is_root = user.map_or(ImageFeature::RootUser.holds(release), |user| user == 0);
    if let Some(corefile) = &inspection.corefile
        && !is_root
        && shared.fs_group.is_none()
        && corefile.mode & 0o044 == 0
    {
        need(
            severity,
            "defaultMode",
            &format!(
                "the Corefile is mounted with mode {:04o}, and CoreDNS would not run as root: it could not read the file",
                corefile.mode
            ),
            "set the volume's `defaultMode` to 0644, or give the pod an `fsGroup`",
        );
    }
    let is_relative_file = |plugin: &&Plugin| {
        ["file", "hosts", "tls"].contains(&plugin.name.as_str())
            && plugin.args.first().is_some_and(|path| !path.starts_with('/'))
    };
    if ImageFeature::HomeDirectory.holds(release)
        && !is_rebuilt
        && container.working_dir.is_empty()
        && !plugins().any(|plugin| plugin.name == "root")
        && let Some(plugin) = plugins().find(is_relative_file)
    {
        need(
            Severity::Warning,
            "workingDir",
            &format!(
                "CoreDNS 1.11.0 to 1.11.3 starts in /home/nonroot, so the relative path in `{}` no longer starts at /",
                plugin.name
            ),
            "make the path absolute, or set the container's `workingDir` to /",
        );
    }
    findings
}

fn reaches_another_cluster(option: &[String]) -> bool {
    option.first().is_some_and(|name| name == "kubeconfig" || name == "endpoint")
}
