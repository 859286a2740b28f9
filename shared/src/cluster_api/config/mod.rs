//! A KubeadmConfigSpec as KCP's Go types hold it, so that equal JSON means equal to KCP.

mod compare;
mod convert;
mod diff;
mod disclosure;
mod schema;

use serde_json::{Map, Value};

use super::Api;
use crate::duration;

pub use self::{compare::Desired, diff::Difference, disclosure::holds_secrets};

const CLUSTER: &str = "clusterConfiguration";
const INIT: &str = "initConfiguration";
const JOIN: &str = "joinConfiguration";

/// Maps of flags in v1beta1, and lists of `name` and `value` in v1beta2.
const ARGUMENTS: [&str; 2] = ["extraArgs", "kubeletExtraArgs"];
const FEATURE_GATES: &str = "featureGates";

/// v1beta1's structs that are no pointers, so that an empty one equals none.
const PLAIN_STRUCTS: &[&str] = &[
    "etcd",
    "networking",
    "apiServer",
    "controllerManager",
    "scheduler",
    "dns",
    "nodeRegistration",
    "localAPIEndpoint",
    "discovery",
];

/// v1beta1's scalars that are pointers, so that a zero value differs from none.
const OPTIONAL_SCALARS: &[&str] = &[
    "verbosity",
    "enabled",
    "imagePullSerial",
    "optional",
    "gecos",
    "groups",
    "homeDir",
    "inactive",
    "shell",
    "passwd",
    "primaryGroup",
    "lockPassword",
    "sudo",
    "overwrite",
    "tableType",
    "partition",
    "replaceFS",
];

/// The three blocks are `Null` when absent. Releases differ only in how they treat those.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    api: Api,
    cluster: Value,
    init: Value,
    join: Value,
    /// Files, commands, users and the like.
    rest: Value,
    /// For a v1beta1 view of an object that is stored as v1beta2, the stored form.
    stored: Option<Box<Config>>,
}

impl Config {
    /// The spec at `pointer` in a KCP or a KubeadmConfig.
    pub fn of(object: &Value, pointer: &str) -> Result<Self, String> {
        let mut config = Self::new(Api::of(object)?, object.pointer(pointer).cloned().unwrap_or_default())?;
        if config.api == Api::V1beta1
            && let Some(mut stored) = convert::stored_object(object)
            && let Some(spec) = stored.pointer_mut(pointer)
        {
            config.stored = Self::new(Api::V1beta2, spec.take()).ok().map(Box::new);
        }
        Ok(config)
    }

    fn new(api: Api, spec: Value) -> Result<Self, String> {
        let mut rest = match spec {
            Value::Null => Map::new(),
            Value::Object(fields) => fields,
            _ => return Err("its kubeadm configuration should be a map".to_owned()),
        };
        normalise(&mut rest, api)?;
        if rest.get("format").is_some_and(|format| format == "cloud-config") {
            rest.shift_remove("format");
        }
        let [cluster, init, join] = [CLUSTER, INIT, JOIN].map(|block| match rest.shift_remove(block) {
            Some(block @ Value::Object(_)) => Ok(block),
            None => Ok(Value::Null),
            Some(_) => Err(format!("`{block}` should be a map")),
        });
        Ok(Self { api, cluster: cluster?, init: init?, join: join?, rest: rest.into(), stored: None })
    }

    /// The spec as it would be stored after a write of this one over `earlier`.
    pub(crate) fn written_over(mut self, earlier: &Self) -> Self {
        if self.api == Api::V1beta1 {
            let stored = if earlier.api == Api::V1beta2 { Some(earlier) } else { earlier.stored.as_deref() };
            self.stored = stored.map(|stored| Box::new(self.converted(Some(stored), false)));
        }
        self
    }
}

/// Whether the keys of this field are the user's own, so that a zero value is still an entry.
fn is_user_map(name: &str) -> bool {
    name == FEATURE_GATES || ARGUMENTS.contains(&name)
}

/// Drops what Go would read as unset, and spells equal values alike.
fn normalise(fields: &mut Map<String, Value>, api: Api) -> Result<(), String> {
    for (name, value) in fields.iter_mut() {
        match (name.as_str(), &mut *value) {
            (_, Value::Null) | (FEATURE_GATES, _) => {}
            (name, arguments) if ARGUMENTS.contains(&name) => normalise_arguments(name, arguments, api)?,
            ("timeoutForControlPlane" | "timeout" | "ttl", Value::String(text)) => {
                if let Some(nanoseconds) = duration::nanoseconds(text) {
                    *text = format!("{}s", nanoseconds as f64 / 1e9);
                }
            }
            ("expires", Value::String(text)) => {
                if let Ok(time) = text.parse::<jiff::Timestamp>() {
                    *text = time.to_string();
                }
            }
            (_, Value::Object(inner)) => normalise(inner, api)?,
            (_, Value::Array(items)) => {
                items.iter_mut().filter_map(Value::as_object_mut).try_for_each(|item| normalise(item, api))?;
            }
            _ => {}
        }
    }
    fields.retain(|name, value| !is_unset(name, value, api));
    Ok(())
}

fn normalise_arguments(name: &str, arguments: &mut Value, api: Api) -> Result<(), String> {
    let is_argument = |item: &Value| item["name"].is_string() && item["value"].is_string();
    match (api, arguments) {
        (Api::V1beta1, Value::Object(map)) if map.values().all(|value| value.is_string() || value.is_null()) => {
            map.retain(|_, value| !value.is_null());
            Ok(())
        }
        (Api::V1beta2, Value::Array(list)) if list.iter().all(is_argument) => Ok(()),
        (Api::V1beta1, _) => Err(format!("in v1beta1, `{name}` should be a map of strings")),
        (Api::V1beta2, _) => Err(format!("in v1beta2, `{name}` should be a list of `name` and `value`, both strings")),
    }
}

fn is_unset(name: &str, value: &Value, api: Api) -> bool {
    match (api, value) {
        (_, Value::Null) => true,
        // Go writes a zero quantity out.
        (_, Value::String(text)) if name == "divisor" => text == "0",
        (Api::V1beta1, Value::Object(fields)) => fields.is_empty() && PLAIN_STRUCTS.contains(&name),
        (Api::V1beta1, Value::Array(_)) => false,
        (Api::V1beta1, scalar) => (scalar == "" || scalar == 0 || scalar == false) && !OPTIONAL_SCALARS.contains(&name),
        (Api::V1beta2, Value::Object(fields)) => fields.is_empty() && name != "controlPlane",
        (Api::V1beta2, Value::Array(items)) => items.is_empty() && name != "taints",
        (Api::V1beta2, scalar) => scalar == "" || scalar == 0 && name != "verbosity" && !name.ends_with("Seconds"),
    }
}

/// Drops the empty lists and maps that Cluster API's webhooks strip from v1beta1 before it is stored.
pub(crate) fn strip_empty_collections(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(strip_empty_collections),
        Value::Object(fields) => fields.retain(|name, value| {
            strip_empty_collections(value);
            match value {
                Value::Array(items) => !items.is_empty() || name == "taints",
                Value::Object(map) => !map.is_empty() || !is_user_map(name),
                _ => true,
            }
        }),
        _ => {}
    }
}

/// Removes the field at `path`, and the maps within `block` that this leaves empty.
fn take(block: &mut Value, path: &[&str]) -> Value {
    let (Some(fields), [first, deeper @ ..]) = (block.as_object_mut(), path) else { return Value::Null };
    if deeper.is_empty() {
        return fields.shift_remove(*first).unwrap_or_default();
    }
    let Some(inner) = fields.get_mut(*first) else { return Value::Null };
    let taken = take(inner, deeper);
    if !taken.is_null() && inner.as_object().is_some_and(Map::is_empty) {
        fields.shift_remove(*first);
    }
    taken
}

/// Sets the field at `path`, unless `value` is `Null`.
fn put(block: &mut Value, path: &[&str], value: Value) {
    if value.is_null() {
        return;
    }
    let place = path.iter().fold(block, |place, name| {
        if !place.is_object() {
            *place = Map::new().into();
        }
        &mut place[name]
    });
    *place = value;
}

fn is_blank(block: &Value) -> bool {
    block.as_object().is_none_or(Map::is_empty)
}

/// Where a value is: its whole path, its own name, and the name of the map or list that holds it.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub field: &'a str,
    pub name: &'a str,
    pub within: &'a str,
}
