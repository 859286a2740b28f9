//! Finds which release of the KubeadmControlPlane controller runs. No field of a KCP says.

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

use super::{Api, Releases};
use crate::{
    kubernetes::{Image, Input, Kind, Selection, Snapshot, items},
    version::Version,
};

const PROVIDER: Kind = Kind::new("clusterctl.cluster.x-k8s.io/", "Provider");
const KCP_CRD: &str = "kubeadmcontrolplanes.controlplane.cluster.x-k8s.io";
/// The release that added `status.v1beta2` to v1beta1.
const NEW_STATUS: Version = Version::new(1, 9, 0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display("Cluster API {releases}")]
pub struct Controller {
    /// The releases that it may be.
    pub releases: Releases,
    pub evidence: Evidence,
    /// Whether the feature gate `InPlaceUpdates` is known to be on.
    pub updates_in_place: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    Flag,
    Deployment,
    Inventory,
    /// The release was not found. The shape of the API bounds it.
    Schema,
}

impl Controller {
    /// `kcp` is any KCP of the management cluster, as it was read.
    pub fn find(snapshot: &Snapshot, kcp: Option<&Value>) -> Self {
        let deployments =
            Selection::all(Kind::DEPLOYMENT).labelled("cluster.x-k8s.io/provider", Some("control-plane-kubeadm"));
        let [deployments, providers] = [deployments, Selection::all(PROVIDER)].map(|list| snapshot.raw_list(&list));
        let is_still_reading = snapshot.is_live() && providers == Input::NotSupplied;
        let containers = (deployments.into_present().into_iter().flatten())
            .map(|deployment| items(&deployment["spec"]["template"]["spec"]["containers"]));
        let managers = containers.filter_map(|all| all.iter().find(|it| it["name"] == "manager")).collect_vec();
        let updates_in_place = managers.iter().flat_map(|manager| items(&manager["args"])).any(|word| {
            let gates = word.as_str().unwrap_or_default().trim_start_matches("--feature-gates=");
            gates.split(',').any(|gate| gate.trim() == "InPlaceUpdates=true")
        });
        let found = |releases, evidence| Self { releases, evidence, updates_in_place };

        let tagged =
            span(managers.iter().filter_map(|manager| manager["image"].as_str()?.parse::<Image>().ok()?.pin.version()));
        let recorded = span(providers.into_present().into_iter().flatten().filter_map(|provider| {
            let is_kcp = provider["type"] == "ControlPlaneProvider" && provider["providerName"] == "kubeadm";
            if is_kcp { provider["version"].as_str()?.parse().ok() } else { None }
        }));
        // A vendor may number its images in its own way, so a release that the objects rule out is passed over.
        let possible = match kcp.map(Api::of) {
            Some(Ok(Api::V1beta2)) => Releases::storing(Api::V1beta2),
            _ => Releases::since(Version::new(1, 0, 0)),
        };
        for (stated, evidence) in [(tagged, Evidence::Deployment), (recorded, Evidence::Inventory)] {
            if let Some(releases) = stated.and_then(|releases| releases.overlap(possible)) {
                return found(releases, evidence);
            }
        }
        // The definition is large, so it is read only as a last resort.
        let definition = if is_still_reading { None } else { snapshot.raw(&Kind::CRD.named(KCP_CRD)).into_present() };
        let bounds = kcp.into_iter().flat_map(|kcp| bounds_by_object(kcp, snapshot.is_live()));
        let bounds = bounds.chain(definition.and_then(bound_by_definition));
        let any = Releases::reading(Api::V1beta1);
        found(bounds.fold(any, |releases, bound| releases.overlap(bound).unwrap_or(releases)), Evidence::Schema)
    }

    /// This controller, were it of another release.
    pub fn assuming(self, releases: Option<Releases>) -> Self {
        releases.map_or(self, |releases| Self { releases, evidence: Evidence::Flag, ..self })
    }
}

fn span(versions: impl Iterator<Item = Version>) -> Option<Releases> {
    versions.filter(|version| version.major == 1).map(Releases::exactly).reduce(Releases::through)
}

fn bounds_by_object(kcp: &Value, is_live: bool) -> impl Iterator<Item = Releases> {
    // A server answers in its newest version, but a file may be in either.
    let stored = Api::of(kcp).ok().filter(|api| is_live || *api == Api::V1beta2).map(Releases::storing);
    stored.into_iter().chain(kcp["status"]["v1beta2"].is_object().then_some(Releases::since(NEW_STATUS)))
}

fn bound_by_definition(definition: &Value) -> Option<Releases> {
    let versions = definition["spec"]["versions"].as_array()?;
    let named = |name: &str| versions.iter().find(|version| version["name"] == name);
    let has = |version: &str, path: &[&str]| {
        let schema = named(version).map(|version| &version["schema"]["openAPIV3Schema"]);
        schema.is_some_and(|schema| path.iter().fold(schema, |schema, name| &schema["properties"][name]).is_object())
    };
    let encryption = has("v1beta2", &["spec", "kubeadmConfigSpec", "clusterConfiguration", "encryptionAlgorithm"]);
    let minor = match () {
        () if encryption && named("v1alpha3").is_none() => 13,
        () if encryption => 12,
        () if named("v1beta2").is_some() => 11,
        () if has("v1beta1", &["spec", "kubeadmConfigSpec", "bootCommands"]) => 10,
        () if has("v1beta1", &["status", "v1beta2"]) => NEW_STATUS.minor,
        () => return None,
    };
    Some(Releases::since(Version::new(1, minor, 0)))
}
