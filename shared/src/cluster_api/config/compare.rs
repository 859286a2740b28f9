//! Each release's comparison of a Machine's bootstrap configuration with its KCP's.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

use super::{
    CLUSTER, Config, FEATURE_GATES, INIT, JOIN,
    convert::HEALTH_TIMEOUT,
    diff::{Difference, FieldChange, differences},
    is_blank, put,
    schema::drop_unknown_fields,
    take,
};
use crate::{
    cluster_api::{Api, Rules, releases::Comparison},
    kubernetes::metadata::annotation,
    version::Version,
};

const ANNOTATION: &str = "controlplane.cluster.x-k8s.io/kubeadm-cluster-configuration";
const LOCAL_MODE: &str = "ControlPlaneKubeletLocalMode";
const CONTROL_PLANE: &str = "controlPlane";

/// A KCP's configuration, as one release compares Machines with it.
pub struct Desired<'a> {
    rules: Rules,
    config: Cow<'a, Config>,
}

impl<'a> Desired<'a> {
    /// `None` if the release is too old to have such a KCP.
    pub fn new(config: &'a Config, kubernetes: Version, rules: Rules) -> Option<Self> {
        let mut config = config.in_version(rules.api())?;
        if rules.expects_local_mode(kubernetes) && config.cluster[FEATURE_GATES][LOCAL_MODE].is_null() {
            put(&mut config.to_mut().cluster, &[FEATURE_GATES, LOCAL_MODE], true.into());
        }
        Some(Self { rules, config })
    }

    /// Up to v1.11, a Machine's annotation records the ClusterConfiguration that it was made with.
    pub fn against_annotation(&self, machine: &Value) -> Vec<Difference> {
        if self.rules.comparison == Comparison::KubeadmConfig {
            return Vec::new();
        }
        let Some(text) = annotation(machine, ANNOTATION) else { return Vec::new() };
        match self.recorded(text) {
            Some(recorded) => self.cluster_differences(&recorded),
            None => vec![Difference::new(CLUSTER, FieldChange::Unparsable)],
        }
    }

    /// `None` if KCP cannot parse it.
    fn recorded(&self, text: &str) -> Option<Value> {
        let mut cluster = Value::from(serde_json::from_str::<Option<Map<_, _>>>(text).ok()?.unwrap_or_default());
        drop_unknown_fields(CLUSTER, &mut cluster);
        let is_versioned = self.rules.api() == Api::V1beta2 && text.contains(r#""marshalVersion":"v1beta2""#);
        let api = if is_versioned { Api::V1beta2 } else { Api::V1beta1 };
        let config = Config::new(api, json!({CLUSTER: cluster})).ok()?;
        Some(config.in_version(self.rules.api())?.into_owned().cluster)
    }

    fn cluster_differences(&self, current: &Value) -> Vec<Difference> {
        let [current, desired] = [current, &self.config.cluster].map(|cluster| {
            let mut cluster = or_empty(cluster.clone());
            if !self.rules.compares_dns {
                take(&mut cluster, &["dns"]);
            }
            if self.rules.comparison == Comparison::KubeadmConfig {
                take(&mut cluster, &["controlPlaneEndpoint"]);
            }
            cluster
        });
        differences(CLUSTER, &current, &desired)
    }

    /// `None` if the release is too old to have such a KubeadmConfig.
    pub fn against_config(&self, current: &Config) -> Option<Vec<Difference>> {
        let current = current.in_version(self.rules.api())?;
        let mut found = match self.rules.comparison {
            Comparison::AnnotationV1beta1 => self.blocks_by_presence(&current),
            Comparison::AnnotationV1beta2 => self.blocks_by_content(&current),
            Comparison::KubeadmConfig => {
                [self.cluster_differences(&current.cluster), self.blocks_by_role(&current)].concat()
            }
        };
        found.extend(differences("", &current.rest, &self.config.rest));
        Some(found)
    }

    /// v1.6 to v1.10 compare the blocks that the Machine has.
    fn blocks_by_presence(&self, current: &Config) -> Vec<Difference> {
        let mut found = Vec::new();
        if !current.init.is_null() {
            found = self.block_differences(INIT, current.init.clone(), self.config.init.clone());
        }
        if !current.join.is_null() && !self.config.join.is_null() {
            found.extend(self.join_differences(current.join.clone(), self.config.join.clone()));
        }
        found
    }

    /// v1.11 takes a Machine with anything in its join block for one that joined.
    fn blocks_by_content(&self, current: &Config) -> Vec<Difference> {
        let mut join = current.join.clone();
        if !self.rules.compares_health_timeout {
            take(&mut join, HEALTH_TIMEOUT);
        }
        let desired_init = if is_blank(&join) { self.config.init.clone() } else { Value::Null };
        let desired_join = if is_blank(&join) { Value::Null } else { self.config.join.clone() };
        let mut found = self.block_differences(INIT, current.init.clone(), desired_init);
        found.extend(self.join_differences(join, desired_join));
        found
    }

    /// From v1.12 the first Machine is kept if it matches either the join block or the init block.
    fn blocks_by_role(&self, current: &Config) -> Vec<Difference> {
        let desired_join = marked_as_joined(&self.config.join);
        let against_join = |join: Value| self.block_differences(JOIN, join, desired_join.clone());
        let marked = marked_as_joined(&current.join);
        let has_kubelet_arguments = !current.join["nodeRegistration"]["kubeletExtraArgs"][0].is_null();
        if !current.join[CONTROL_PLANE].is_null() || self.rules.kubelet_arguments_mark_join && has_kubelet_arguments {
            let mut found = self.block_differences(INIT, current.init.clone(), Value::Null);
            found.extend(against_join(marked));
            return found;
        }

        let mut recast = current.join.clone();
        let moved = ["timeouts", "patches", "skipPhases", "nodeRegistration"].map(|name| (name, &current.init[name]));
        for (name, value) in moved.into_iter().chain([("caCertPath", &desired_join["caCertPath"])]) {
            take(&mut recast, &[name]);
            put(&mut recast, &[name], value.clone());
        }
        put(&mut recast, &[CONTROL_PLANE], json!({}));
        put(&mut recast, &[CONTROL_PLANE, "localAPIEndpoint"], current.init["localAPIEndpoint"].clone());
        if against_join(recast).is_empty() {
            return Vec::new();
        }

        let mut found = self.block_differences(INIT, current.init.clone(), self.config.init.clone());
        found.extend(self.block_differences(JOIN, current.join.clone(), Value::Null));
        let has_joined = is_blank(&self.relevant(current.init.clone())) && !current.join["discovery"].is_null();
        if !found.is_empty() && has_joined && against_join(marked).is_empty() {
            let advice = "this Machine joined, but its KubeadmConfig does not say so, and it is compared as the first \
                          Machine: set spec.joinConfiguration.controlPlane to {} in that KubeadmConfig";
            let change = FieldChange::Value { old: Value::Null, new: json!({}) };
            return vec![Difference::new(format!("{JOIN}.{CONTROL_PLANE}"), change).avoidable_by(advice)];
        }
        found
    }

    /// The bootstrap controller adds `controlPlane` to a Machine's join block where KCP has none.
    fn join_differences(&self, mut current: Value, desired: Value) -> Vec<Difference> {
        if desired[CONTROL_PLANE].is_null() {
            take(&mut current, &[CONTROL_PLANE]);
        }
        self.block_differences(JOIN, current, desired)
    }

    fn block_differences(&self, name: &str, current: Value, desired: Value) -> Vec<Difference> {
        differences(name, &self.relevant(current), &self.relevant(desired))
    }

    /// An init or join block without defaults, and without what no rollout follows from.
    fn relevant(&self, mut block: Value) -> Value {
        for ignored in ["apiVersion", "kind", "discovery"] {
            take(&mut block, &[ignored]);
        }
        if block["nodeRegistration"]["imagePullPolicy"] == "IfNotPresent" {
            take(&mut block, &["nodeRegistration", "imagePullPolicy"]);
        }
        if !self.rules.compares_health_timeout {
            take(&mut block, HEALTH_TIMEOUT);
        }
        if self.rules.api() == Api::V1beta2 { or_empty(block) } else { block }
    }
}

fn marked_as_joined(join: &Value) -> Value {
    let mut join = join.clone();
    if join[CONTROL_PLANE].is_null() {
        put(&mut join, &[CONTROL_PLANE], json!({}));
    }
    join
}

fn or_empty(block: Value) -> Value {
    if block.is_null() { json!({}) } else { block }
}
