//! Finds out whose cert-manager a cluster has, and of which release, without needing the release.

use std::collections::BTreeSet;

use serde_json::Value;

use super::codes;
use crate::{
    clusterctl::{CERT_MANAGER, CERT_MANAGER_VERSION, CORE_LABEL, Halt, Package, Tag},
    install::live,
    kubernetes::{self, Kind, Selection, Snapshot, metadata, owner, workload},
};

/// What clusterctl v0.3 called the version annotation.
const OLD_VERSION: &str = "certmanager.clusterctl.cluster.x-k8s.io/version";

/// The few objects that any installation has, whoever made it and in whichever namespace.
pub(crate) struct Survey<'a> {
    pub objects: Vec<&'a Value>,
    pub serves_api: bool,
}

impl<'a> Survey<'a> {
    pub(crate) fn take(snapshot: &'a Snapshot) -> Result<Self, Halt> {
        let definition = live::get(snapshot, &Kind::CRD.named("certificates.cert-manager.io"));
        let selections = [
            Selection::all(Kind::DEPLOYMENT).labelled("app.kubernetes.io/name", Some(CERT_MANAGER)),
            live::labelled(Kind::DEPLOYMENT, &Package::CertManager),
            live::labelled(Kind::VALIDATING_WEBHOOKS, &Package::CertManager),
        ];
        let lists = live::all(selections.iter().map(|selection| live::list(snapshot, selection)))?;
        let definition = definition?;
        let mut objects: Vec<_> = lists.into_iter().flatten().chain(definition).collect();
        // Add-ons borrow the name label. Beside clusterctl's cert-manager, only a second controller counts.
        if objects.iter().any(|object| workload::is_workload(object) && is_labelled(object)) {
            objects.retain(|object| !workload::is_workload(object) || is_labelled(object) || runs_controller(object));
        }
        Ok(Self { objects: metadata::distinct(objects), serves_api: definition.is_some() })
    }

    pub(crate) fn is_all_labelled(&self) -> bool {
        self.objects.iter().copied().all(is_labelled)
    }

    pub(crate) fn has_other_owner(&self) -> bool {
        self.objects.iter().any(|object| owner::of(object).is_some())
    }

    /// Both clusterctl and this tool write the webhook configurations last.
    pub(crate) fn is_complete(&self) -> bool {
        let has = |kind: Kind| self.objects.iter().any(|object| metadata::kind(object) == kind.kind);
        self.serves_api && has(Kind::VALIDATING_WEBHOOKS) && has(Kind::DEPLOYMENT)
    }
}

fn runs_controller(deployment: &Value) -> bool {
    workload::containers(deployment).any(|container| {
        let name =
            kubernetes::text(&container["image"]).rsplit('/').next().and_then(|last| last.split([':', '@']).next());
        matches!(name, Some("cert-manager-controller" | "cert-manager"))
    })
}

pub(crate) fn is_labelled(object: &Value) -> bool {
    metadata::label(object, CORE_LABEL) == Some(CERT_MANAGER)
}

/// The releases that the objects say they came from, oldest first.
pub(crate) fn versions<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Result<Vec<Tag>, Halt> {
    let annotated = objects.into_iter().filter_map(|object| {
        let text = metadata::annotation(object, CERT_MANAGER_VERSION).or(metadata::annotation(object, OLD_VERSION))?;
        Some(Tag::tolerant(text).map_err(|cause| {
            let finding = codes::VERSION_INVALID.error(format!("on {}, {cause}", metadata::title(object)));
            finding.with_fix(format!("set its annotation {CERT_MANAGER_VERSION} to the release that is installed"))
        }))
    });
    Ok(annotated.collect::<Result<BTreeSet<_>, _>>()?.into_iter().collect())
}
