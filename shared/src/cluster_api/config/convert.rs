//! Converts v1beta1 to v1beta2 as Cluster API does, which is what a controller upgrade compares.

use std::borrow::Cow;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{ARGUMENTS, CLUSTER, Config, INIT, JOIN, put, take};
use crate::{cluster_api::Api, kubernetes::metadata::annotation};

pub(crate) const HEALTH_TIMEOUT: &[&str] = &["timeouts", "controlPlaneComponentHealthCheckSeconds"];

/// What v1beta1 cannot hold, and a conversion restores from the stored object.
const NEW_CLUSTER_FIELDS: [&str; 3] =
    ["certificateValidityPeriodDays", "caCertificateValidityPeriodDays", "encryptionAlgorithm"];

/// A server that stores v1beta2 puts the stored object into an annotation of its v1beta1 answer.
pub(crate) fn stored_object(object: &Value) -> Option<Value> {
    serde_json::from_str(annotation(object, "cluster.x-k8s.io/conversion-data")?).ok()
}

impl Config {
    /// `None` if it is v1beta2 and `api` is older: no release that old can have such an object.
    pub(crate) fn in_version(&self, api: Api) -> Option<Cow<'_, Self>> {
        match (self.api, api) {
            (Api::V1beta1, Api::V1beta2) => Some(Cow::Owned(self.converted(self.stored.as_deref(), true))),
            (Api::V1beta2, Api::V1beta1) => None,
            _ => Some(Cow::Borrowed(self)),
        }
    }

    /// A v1beta1 map has no order. Reading one leaves the `stored` order as it is; writing one sorts.
    pub(super) fn converted(&self, stored: Option<&Self>, keep_order: bool) -> Self {
        let Self { mut cluster, mut init, mut join, mut rest, .. } = self.clone();
        for block in [&mut cluster, &mut init, &mut join] {
            take(block, &["apiVersion"]);
            take(block, &["kind"]);
        }
        for removed in ["networking", "kubernetesVersion", "clusterName"] {
            take(&mut cluster, &[removed]);
        }
        take(&mut rest, &["useExperimentalRetryJoin"]);
        for token in items_mut(&mut init, "/bootstrapTokens") {
            let lifetime = seconds(take(token, &["ttl"]));
            put(token, &["ttlSeconds"], lifetime);
        }
        let partitions = items_mut(&mut rest, "/diskSetup/partitions");
        for partition in partitions.filter(|partition| partition["layout"].is_null()) {
            put(partition, &["layout"], false.into());
        }

        let health = seconds(take(&mut cluster, &["apiServer", "timeoutForControlPlane"]));
        let bootstrap = seconds(take(&mut join, &["discovery", "timeout"]));
        if let Some(stored) = stored {
            put(&mut init, &["timeouts"], stored.init["timeouts"].clone());
            put(&mut join, &["timeouts"], stored.join["timeouts"].clone());
            for name in NEW_CLUSTER_FIELDS {
                put(&mut cluster, &[name], stored.cluster[name].clone());
            }
        }
        put(&mut init, HEALTH_TIMEOUT, health.clone());
        put(&mut join, HEALTH_TIMEOUT, health);
        put(&mut join, &["timeouts", "tlsBootstrapSeconds"], bootstrap);

        let nothing = Value::Null;
        restore(&mut rest, stored.map_or(&nothing, |stored| &stored.rest), keep_order);
        let stored = stored.map_or([&nothing; 3], |stored| [&stored.cluster, &stored.init, &stored.join]);
        for ((name, mut block), stored) in [(CLUSTER, cluster), (INIT, init), (JOIN, join)].into_iter().zip(stored) {
            restore(&mut block, stored, keep_order);
            put(&mut rest, &[name], block);
        }
        Self::new(Api::V1beta2, rest).expect("a valid v1beta1 spec converts to a valid one")
    }
}

fn items_mut<'a>(block: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    block.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}

/// Takes a duration as `normalise` spells it.
fn seconds(duration: Value) -> Value {
    let seconds = duration.as_str().and_then(|text| text.strip_suffix('s')?.parse::<f64>().ok());
    seconds.map_or(Value::Null, |seconds| json!(seconds as i32))
}

/// Turns maps of arguments into lists, and brings back from `stored` what v1beta1 cannot say of a
/// list's items.
fn restore(value: &mut Value, stored: &Value, keep_order: bool) {
    match value {
        Value::Object(fields) => {
            for name in ["append", "readOnly", "strict"].into_iter().filter(|name| stored[name] == false) {
                fields.entry(name).or_insert(false.into());
            }
            for name in ["contentFormat", "diskLayout"].into_iter().filter(|name| !stored[name].is_null()) {
                fields.entry(name).or_insert(stored[name].clone());
            }
            for (name, value) in fields {
                if ARGUMENTS.contains(&name.as_str())
                    && let Some(map) = value.as_object()
                {
                    let list = by_name(map.iter().map(|(name, value)| json!({"name": name, "value": value})));
                    let is_as_stored = stored[name].as_array().is_some_and(|earlier| by_name(earlier.clone()) == list);
                    *value = if keep_order && is_as_stored { stored[name].clone() } else { list.into() };
                } else {
                    restore(value, &stored[name], keep_order);
                }
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let same = ["path", "hostPath", "device"].iter().all(|key| item[key] == stored[index][key]);
                restore(item, if same { &stored[index] } else { &Value::Null }, keep_order);
            }
        }
        _ => {}
    }
}

fn by_name(arguments: impl IntoIterator<Item = Value>) -> Vec<Value> {
    arguments.into_iter().sorted_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str())).collect()
}
