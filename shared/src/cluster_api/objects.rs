//! Cluster API's objects, each read into one form from v1beta1 or v1beta2.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Value, json};

use super::{api::Api, config::Config};
use crate::{
    hint::{Command, ControlPlaneName, Subcommand, Target},
    kubernetes::{
        Kind, ObjectRef,
        metadata::{annotation, label, managers},
        null_as_default, view_of_field,
    },
    version::{Version, VersionError},
};

pub const KCP: Kind = Kind::new("controlplane.cluster.x-k8s.io/", "KubeadmControlPlane");
pub const CLUSTER: Kind = Kind::new("cluster.x-k8s.io/", "Cluster");
pub(crate) const MACHINE: Kind = Kind::new("cluster.x-k8s.io/", "Machine");
pub(crate) const KUBEADM_CONFIG: Kind = Kind::new("bootstrap.cluster.x-k8s.io/", "KubeadmConfig");

pub(crate) const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";
pub(crate) const CONTROL_PLANE_LABEL: &str = "cluster.x-k8s.io/control-plane";
pub const PAUSED: &str = "cluster.x-k8s.io/paused";
/// The field manager through which a ClusterClass writes.
pub(crate) const TOPOLOGY_MANAGER: &str = "capi-topology";
pub(crate) const REMEDIATE_MACHINE: &str = "cluster.x-k8s.io/remediate-machine";
pub(crate) const DELETE_MACHINE: &str = "cluster.x-k8s.io/delete-machine";

fn is_edited_since(object: &Value, observed_generation: Option<i64>) -> bool {
    observed_generation.is_some() && observed_generation < object["metadata"]["generation"].as_i64()
}

/// How our commands name a KCP.
pub(crate) fn command_name(kcp: &ObjectRef) -> ControlPlaneName {
    ControlPlaneName { name: kcp.name.clone(), namespace: kcp.namespace.clone() }
}

/// One of our commands, for the cluster of this KCP if there is one.
pub(crate) fn command_for(subcommand: Subcommand, kcp: Option<&ObjectRef>) -> Command {
    Command::plugin(subcommand).against(kcp.map_or(Target::Own, |kcp| Target::Workload(command_name(kcp))))
}

/// The kubectl command that merges `spec` into an object of Cluster API.
pub(crate) fn patch_command(namespace: &str, kind: &str, name: &str, spec: Value) -> Command {
    Command::kubectl(["-n", namespace, "patch", kind, name, "--type", "merge", "-p"]).with([json!({"spec": spec})])
}

/// Cluster API's webhooks put a `v` before a Kubernetes version.
pub fn with_prefix(version: &str) -> String {
    if version.is_empty() || version.starts_with('v') { version.to_owned() } else { format!("v{version}") }
}

/// The field at `pointer`, or its default. An error names the field.
fn field<'a, T: Deserialize<'a> + Default>(object: &'a Value, pointer: &str) -> Result<T, String> {
    match object.pointer(pointer) {
        None | Some(Value::Null) => Ok(T::default()),
        Some(value) => view_of_field(value, &pointer[1..].replace('/', ".")),
    }
}

struct Time(Timestamp);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let time = <&str>::deserialize(deserializer)?.parse();
        time.map(Self).map_err(|_| Error::custom("not a time, expected a time in RFC 3339 form"))
    }
}

pub(crate) fn time_at(object: &Value, pointer: &str) -> Result<Option<Timestamp>, String> {
    Ok(field::<Option<Time>>(object, pointer)?.map(|time| time.0))
}

/// A reference to an object of the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference<'a> {
    api_version: &'a str,
    api_group: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
}

impl<'a> Reference<'a> {
    pub fn group(&self) -> &'a str {
        self.api_version.split_once('/').map_or(self.api_group, |(group, _)| group)
    }

    /// In whichever version the server prefers, since only its metadata is read.
    pub fn any_version(&self) -> Kind {
        Kind { api_version: format!("{}/", self.group()).into(), kind: self.kind.to_owned().into() }
    }

    fn at(object: &'a Value, pointer: &str) -> Result<Option<Self>, String> {
        field(object, pointer).map(|reference: Self| (!reference.name.is_empty()).then_some(reference))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition<'a> {
    #[serde(rename = "type")]
    name: &'a str,
    status: &'a str,
    #[serde(deserialize_with = "null_as_default")]
    pub reason: &'a str,
    /// Only conditions of the v1beta2 kind have it.
    observed_generation: Option<i64>,
}

impl Condition<'_> {
    pub(crate) fn is_true(&self) -> bool {
        self.status == "True"
    }

    pub(crate) fn is_false(&self) -> bool {
        self.status == "False"
    }

    /// Whether `object`, which has this condition, was edited after it was set.
    pub(crate) fn is_stale(&self, object: &Value) -> bool {
        is_edited_since(object, self.observed_generation)
    }
}

/// Conditions of both generations, which v1beta1 keeps in two lists.
#[derive(Clone, Debug)]
pub struct Conditions<'a>(Vec<Condition<'a>>);

impl<'a> Conditions<'a> {
    pub fn of(object: &'a Value) -> Result<Self, String> {
        let mut conditions: Vec<_> = field(object, "/status/v1beta2/conditions")?;
        conditions.extend(field::<Vec<_>>(object, "/status/conditions")?);
        Ok(Self(conditions))
    }

    pub fn get(&self, name: &str) -> Option<&Condition<'a>> {
        self.0.iter().find(|condition| condition.name == name)
    }

    pub(crate) fn is_false(&self, name: &str) -> bool {
        self.get(name).is_some_and(Condition::is_false)
    }
}

#[derive(Clone, Debug)]
pub struct Kcp<'a> {
    pub raw: &'a Value,
    pub reference: ObjectRef,
    pub api: Api,
    pub version: String,
    pub kubernetes: Version,
    pub replicas: usize,
    pub template: Reference<'a>,
    pub rollout_after: Option<Timestamp>,
    pub certificate_days: Option<i32>,
    pub surges: bool,
    pub config: Config,
    pub conditions: Conditions<'a>,
}

impl<'a> Kcp<'a> {
    pub fn read(raw: &'a Value) -> Result<Self, String> {
        let api = Api::of(raw)?;
        let version = with_prefix(field(raw, "/spec/version")?);
        let strategy = api.pick("/spec/rolloutStrategy", "/spec/rollout/strategy");
        let surge = raw.pointer(&format!("{strategy}/rollingUpdate/maxSurge"));
        let certificate_days =
            api.pick("/spec/rolloutBefore/certificatesExpiryDays", "/spec/rollout/before/certificatesExpiryDays");
        Ok(Self {
            raw,
            reference: ObjectRef::of(raw).ok_or("it has no name")?,
            api,
            kubernetes: version.parse().map_err(|_| "`spec.version` should be a version, such as v1.34.1")?,
            version,
            replicas: field::<Option<_>>(raw, "/spec/replicas")?.unwrap_or(1),
            template: Self::template_of(raw)?,
            rollout_after: time_at(raw, api.pick("/spec/rolloutAfter", "/spec/rollout/after"))?,
            certificate_days: field(raw, certificate_days)?,
            surges: surge.is_none_or(|surge| surge != 0 && surge != "0"),
            config: Config::of(raw, "/spec/kubeadmConfigSpec")?,
            conditions: Conditions::of(raw)?,
        })
    }

    pub(crate) fn template_of(raw: &'a Value) -> Result<Reference<'a>, String> {
        let api = Api::of(raw)?;
        let pointer =
            api.pick("/spec/machineTemplate/infrastructureRef", "/spec/machineTemplate/spec/infrastructureRef");
        Reference::at(raw, pointer)?.ok_or_else(|| format!("`{}` is missing", pointer[1..].replace('/', ".")))
    }

    /// The KCP as it would be stored after a write of `raw` over it.
    pub(crate) fn edited_to(&self, raw: &'a Value) -> Result<Self, String> {
        Self::read(raw).map(|edited| Self { config: edited.config.written_over(&self.config), ..edited })
    }

    /// Proposes a Kubernetes version. A bare minor names no release, so the KCP's own minor changes nothing.
    pub(crate) fn move_to(&mut self, version: &str) -> Result<(), VersionError> {
        let kubernetes = Version::parse_allowing_minor(version)?;
        if version.parse::<Version>().is_ok() {
            (self.version, self.kubernetes) = (with_prefix(version), kubernetes);
        } else if kubernetes != self.kubernetes.minor_release() {
            (self.version, self.kubernetes) = (format!("v{kubernetes}"), kubernetes);
        }
        Ok(())
    }

    pub(crate) fn has_unseen_edit(&self) -> bool {
        is_edited_since(self.raw, self.raw["status"]["observedGeneration"].as_i64())
    }

    /// The last write by any manager of its `kubeadmConfigSpec`, if that is on record.
    pub(crate) fn last_configured(&self) -> Option<Timestamp> {
        let writers =
            managers(self.raw).iter().filter(|entry| entry["fieldsV1"]["f:spec"]["f:kubeadmConfigSpec"].is_object());
        writers.filter_map(|entry| time_at(entry, "/time").ok()?).max()
    }

    /// How many Machines the controller last counted.
    pub(crate) fn reported_replicas(&self) -> Option<usize> {
        self.raw["status"]["replicas"].as_u64()?.try_into().ok()
    }

    pub(crate) fn deadline_field(&self) -> &'static str {
        self.api.pick("spec.rolloutAfter", "spec.rollout.after")
    }

    pub(crate) fn certificate_field(&self) -> &'static str {
        self.api.pick("spec.rolloutBefore", "spec.rollout.before")
    }

    pub(crate) fn template_field(&self) -> &'static str {
        self.api.pick("spec.machineTemplate.infrastructureRef", "spec.machineTemplate.spec.infrastructureRef")
    }

    /// Whether a ClusterClass made it.
    pub(crate) fn is_topology_owned(raw: &Value) -> bool {
        label(raw, "topology.cluster.x-k8s.io/owned").is_some()
    }
}

#[derive(Clone, Debug)]
pub struct Machine<'a> {
    pub raw: &'a Value,
    pub version: String,
    pub created: Option<Timestamp>,
    pub certificates_expire: Option<Timestamp>,
    pub failure_domain: &'a str,
    pub config: Option<Reference<'a>>,
    pub infrastructure: Option<Reference<'a>>,
    pub conditions: Conditions<'a>,
}

impl<'a> Machine<'a> {
    pub fn read(raw: &'a Value) -> Result<Self, String> {
        Api::of(raw)?;
        Ok(Self {
            raw,
            version: with_prefix(field(raw, "/spec/version")?),
            created: time_at(raw, "/metadata/creationTimestamp")?,
            certificates_expire: time_at(raw, "/status/certificatesExpiryDate")?,
            failure_domain: field(raw, "/spec/failureDomain")?,
            config: Reference::at(raw, "/spec/bootstrap/configRef")?,
            infrastructure: Reference::at(raw, "/spec/infrastructureRef")?,
            conditions: Conditions::of(raw)?,
        })
    }

    pub(crate) fn is_marked_for_deletion(&self) -> bool {
        annotation(self.raw, DELETE_MACHINE).is_some()
    }

    /// A MachineHealthCheck has handed it to KCP for replacement.
    pub(crate) fn awaits_remediation(&self) -> bool {
        self.conditions.is_false("HealthCheckSucceeded") && self.conditions.is_false("OwnerRemediated")
    }

    pub(crate) fn is_marked_for_remediation(&self) -> bool {
        annotation(self.raw, REMEDIATE_MACHINE).is_some()
    }

    pub(crate) fn is_updating_in_place(&self) -> bool {
        annotation(self.raw, "in-place-updates.internal.cluster.x-k8s.io/update-in-progress").is_some()
    }

    pub(crate) fn has_unhealthy_component(&self) -> bool {
        let components = ["APIServerPod", "ControllerManagerPod", "SchedulerPod", "EtcdPod", "EtcdMember"];
        components.iter().any(|component| self.conditions.is_false(&format!("{component}Healthy")))
    }

    /// The controller's own verdict, which Machines carry from v1.9.
    pub(crate) fn reported_up_to_date(&self) -> Option<bool> {
        // `Updating` is an update in place, and no verdict on a rollout.
        let condition = self.conditions.get("UpToDate").filter(|condition| condition.reason != "Updating")?;
        (condition.is_true() || condition.is_false()).then(|| condition.is_true())
    }
}
