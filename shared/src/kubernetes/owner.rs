//! Recognises the tools that keep an object as their own source has it, and so undo direct changes.

use serde_json::Value;

use super::{metadata, text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub tool: &'static str,
    /// Where a lasting change is made, such as "the Helm release `coredns`".
    pub source: String,
}

pub(crate) const ARGO_CD: &str = "Argo CD";

/// A label or annotation, the value that it must have if any, its tool, and what its value names.
const MARKERS: &[(&str, Option<&str>, &str, &str)] = &[
    // Flux and Argo CD come first, since what they render often carries Helm's label too.
    ("helm.toolkit.fluxcd.io/name", None, "Flux", "the HelmRelease"),
    ("kustomize.toolkit.fluxcd.io/name", None, "Flux", "the source of the Kustomization"),
    ("argocd.argoproj.io/tracking-id", None, ARGO_CD, "the source of the Application"),
    ("argocd.argoproj.io/instance", None, ARGO_CD, "the source of the Application"),
    ("meta.helm.sh/release-name", None, "Helm", "the values of the release"),
    ("app.kubernetes.io/managed-by", Some("Helm"), "Helm", "the values of its chart"),
    (
        "addonmanager.kubernetes.io/mode",
        Some("Reconcile"),
        "the add-on manager",
        "its add-on manifest, or your provider's DNS settings",
    ),
    ("objectset.rio.cattle.io/owner-name", None, "k3s or Rancher", "the manifest of the add-on"),
    ("addon.kops.k8s.io/name", None, "kops", "the `kubeDNS` settings of the cluster, for the add-on"),
];

/// A field manager and its tool, for those that may leave no marker.
const MANAGERS: &[(&str, &str)] = &[
    ("argocd-controller", ARGO_CD),
    ("argocd-application-controller", ARGO_CD),
    ("talos", "Talos"),
    ("eks", "the EKS add-on manager"),
];

const OPERATOR_API: &str = "operator.cluster.x-k8s.io/";

pub(crate) fn of(object: &Value) -> Option<Owner> {
    let marker = |key: &str| ["labels", "annotations"].iter().find_map(|map| object["metadata"][map][key].as_str());
    let marked = MARKERS.iter().find_map(|&(key, required, tool, source)| match (marker(key)?, required) {
        (value, None) => {
            Some(Owner { tool, source: format!("{source} `{}`", value.split(':').next().unwrap_or(value)) })
        }
        (value, Some(required)) => (value == required).then(|| Owner { tool, source: source.to_owned() }),
    });
    let operated = || {
        let parent = metadata::owners(object).find(|it| text(&it["apiVersion"]).starts_with(OPERATOR_API))?;
        let source = format!("the {} `{}`", parent["kind"].as_str()?, parent["name"].as_str()?);
        Some(Owner { tool: "the Cluster API Operator", source })
    };
    marked.or_else(operated).or_else(|| {
        let manages = |name: &str| metadata::managers(object).iter().any(|entry| entry["manager"] == name);
        let &(_, tool) = MANAGERS.iter().find(|(name, _)| manages(name))?;
        Some(Owner { tool, source: format!("the configuration of {tool}") })
    })
}
