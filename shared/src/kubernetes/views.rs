//! The few fields of Kubernetes objects that rules read.

use std::collections::BTreeMap;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, IgnoredAny},
};
use serde_json::Value;

use super::{Metadata, null_as_default};

/// Declares views in which every field may be missing or null.
macro_rules! views {
    ($($(#[$attribute:meta])* struct $name:ident { $($(#[$field_attribute:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Deserialize)]
        #[serde(default, rename_all = "camelCase", expecting = "a map")]
        $(#[$attribute])*
        pub struct $name {
            $($(#[$field_attribute])* #[serde(deserialize_with = "null_as_default")] pub $field: $type,)*
        }
    )*};
}

views! {
    struct Deployment { metadata: Metadata, spec: DeploymentSpec, status: DeploymentStatus, }
    struct DeploymentSpec { replicas: Option<u32>, paused: bool, template: PodTemplate, }
    struct DeploymentStatus {
        observed_generation: i64,
        replicas: u32,
        updated_replicas: u32,
        available_replicas: u32,
        conditions: Vec<Condition>,
    }
    struct Condition { r#type: String, status: String, reason: String, message: String, }
    struct PodTemplate { metadata: TemplateMetadata, spec: PodSpec, }
    struct TemplateMetadata { annotations: BTreeMap<String, String>, }
    struct PodSpec {
        containers: Vec<Container>,
        init_containers: Vec<IgnoredAny>,
        volumes: Vec<Volume>,
        tolerations: Vec<Toleration>,
        service_account_name: String,
        dns_policy: String,
        host_network: bool,
        security_context: SecurityContext,
    }
    struct Container {
        name: String,
        image: String,
        command: Vec<String>,
        args: Vec<String>,
        working_dir: String,
        env: Vec<EnvVar>,
        env_from: Vec<IgnoredAny>,
        ports: Vec<ContainerPort>,
        volume_mounts: Vec<VolumeMount>,
        liveness_probe: Probe,
        readiness_probe: Probe,
        startup_probe: Probe,
        security_context: SecurityContext,
    }
    struct EnvVar { name: String, value: String, value_from: Option<IgnoredAny>, }
    struct ContainerPort { name: String, container_port: u16, }
    struct VolumeMount { name: String, mount_path: String, sub_path: String, sub_path_expr: String, }
    struct Probe { http_get: Option<HttpGet>, }
    struct HttpGet { path: String, port: Option<Port>, host: String, }
    /// Of a pod or of a container.
    struct SecurityContext {
        run_as_non_root: Option<bool>,
        run_as_user: Option<i64>,
        fs_group: Option<i64>,
        privileged: bool,
        capabilities: Capabilities,
    }
    struct Capabilities { add: Vec<String>, drop: Vec<String>, }
    struct Volume { name: String, config_map: Option<ConfigMapSource>, projected: Option<Projected>, }
    struct Projected { sources: Vec<Projection>, default_mode: Option<u32>, }
    struct Projection { config_map: Option<ConfigMapSource>, }
    struct ConfigMapSource { name: String, items: Vec<KeyToPath>, optional: bool, default_mode: Option<u32>, }
    struct KeyToPath { key: String, path: String, mode: Option<u32>, }
    #[derive(Serialize)]
    struct Toleration {
        key: String,
        #[serde(skip_serializing_if = "String::is_empty")]
        operator: String,
        #[serde(skip_serializing_if = "String::is_empty")]
        value: String,
        effect: String,
    }
    struct ConfigMap {
        metadata: Metadata,
        data: BTreeMap<String, String>,
        binary_data: BTreeMap<String, IgnoredAny>,
        immutable: bool,
    }
    struct Node { spec: NodeSpec, }
    struct NodeSpec { taints: Vec<Taint>, }
    struct Taint { key: String, value: String, effect: String, }
    struct Service { spec: ServiceSpec, }
    struct ServiceSpec {
        #[serde(rename = "clusterIP")]
        cluster_ip: String,
        #[serde(rename = "clusterIPs")]
        cluster_ips: Vec<String>,
        ports: Vec<ServicePort>,
    }

    struct ServicePort {
        port: u16,
        target_port: Option<Port>,
    }
    struct ClusterRole { metadata: Metadata, rules: Vec<PolicyRule>, aggregation_rule: Option<IgnoredAny>, }
    struct PolicyRule { api_groups: Vec<String>, resources: Vec<String>, verbs: Vec<String>, resource_names: Vec<String>, }
    struct ClusterRoleBinding { role_ref: RbacSubject, subjects: Vec<RbacSubject>, }
    struct RbacSubject { kind: String, name: String, namespace: String, }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Port {
    Number(u16),
    Name(String),
}

// An untagged enum would format an error for every named port of every admission review.
impl<'de> Deserialize<'de> for Port {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let port = match Value::deserialize(deserializer)? {
            Value::String(name) => Some(Self::Name(name)),
            other => other.as_u64().and_then(|number| number.try_into().ok()).map(Self::Number),
        };
        port.ok_or_else(|| D::Error::custom("invalid port, expected a port number or name"))
    }
}

impl PodSpec {
    /// The names of the ConfigMaps in its volumes.
    pub(crate) fn config_map_names(&self) -> impl Iterator<Item = &str> {
        self.volumes.iter().flat_map(Volume::config_maps).map(|source| source.name.as_str())
    }
}

impl Volume {
    pub fn config_maps(&self) -> impl Iterator<Item = &ConfigMapSource> {
        let projected = self.projected.iter().flat_map(|projected| &projected.sources);
        self.config_map.iter().chain(projected.filter_map(|source| source.config_map.as_ref()))
    }
}

impl ConfigMap {
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.data.keys().chain(self.binary_data.keys())
    }

    pub(crate) fn has_key(&self, key: &str) -> bool {
        self.data.contains_key(key) || self.binary_data.contains_key(key)
    }
}

impl Service {
    pub fn addresses(&self) -> Vec<std::net::IpAddr> {
        self.spec.cluster_ips.iter().chain([&self.spec.cluster_ip]).filter_map(|address| address.parse().ok()).collect()
    }
}
