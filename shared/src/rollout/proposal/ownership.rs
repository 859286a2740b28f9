//! What a server-side apply removes from a KCP, by its `managedFields`.

use serde_json::{Map, Value, json};

use crate::{cluster_api::TOPOLOGY_MANAGER, kubernetes::metadata::managers};

/// The field sets of one place in an object.
pub(crate) struct Owners<'a> {
    applier: &'a Value,
    others: Vec<&'a Value>,
}

impl<'a> Owners<'a> {
    /// `None` unless exactly one manager, other than a ClusterClass, applies whole KCPs in this API version.
    pub(crate) fn of_spec(kcp: &'a Value) -> Option<Self> {
        let spec = |entry: &'a Value| &entry["fieldsV1"]["f:spec"];
        let (appliers, others): (Vec<&Value>, Vec<&Value>) = managers(kcp).iter().partition(|entry| {
            entry["operation"] == "Apply"
                && entry["manager"] != TOPOLOGY_MANAGER
                && ["f:version", "f:machineTemplate"].iter().all(|field| spec(entry)[field].is_object())
        });
        let [applier] = appliers[..] else { return None };
        (applier["apiVersion"] == kcp["apiVersion"])
            .then(|| Self { applier: spec(applier), others: others.into_iter().map(spec).collect() })
    }

    fn of_field(&self, name: &str) -> Self {
        let key = format!("f:{name}");
        let others = self.others.iter().map(|fields| &fields[&key]).filter(|fields| fields.is_object());
        Self { applier: &self.applier[&key], others: others.collect() }
    }

    /// Makes a merge patch remove what it does not state of `current`, if only the applier owns that.
    pub(crate) fn remove_unstated(&self, patch: &mut Value, current: &Value) {
        let Some((patch, current)) = patch.as_object_mut().zip(current.as_object()) else { return };
        for (name, current) in current {
            let owners = self.of_field(name);
            let is_stated = patch.contains_key(name);
            if !is_stated && owners.applier.is_null() {
                continue;
            }
            if !is_stated && owners.others.is_empty() {
                patch.insert(name.clone(), Value::Null);
            } else if current.is_object() {
                owners.remove_unstated(patch.entry(name).or_insert(json!({})), current);
            } else if let Some(items) = current.as_array()
                && owners.item_keys().next().is_some()
            {
                owners.keep_items(patch.entry(name).or_insert(json!([])), items);
            }
        }
    }

    /// The keys of the items that other managers own, in a list that is merged item by item.
    fn item_keys(&self) -> impl Iterator<Item = Map<String, Value>> {
        let names = self.others.iter().filter_map(|fields| fields.as_object()).flat_map(Map::keys);
        names.filter_map(|name| serde_json::from_str(name.strip_prefix("k:")?).ok())
    }

    /// A merge patch replaces a list whole, so it must repeat the items of other managers.
    fn keep_items(&self, stated: &mut Value, current: &[Value]) {
        let Some(stated) = stated.as_array_mut() else { return };
        let has = |item: &Value, key: &Map<String, Value>| key.iter().all(|(name, value)| item[name] == *value);
        let keys = Vec::from_iter(self.item_keys());
        for (index, item) in current.iter().enumerate() {
            if keys.iter().any(|key| has(item, key) && !stated.iter().any(|stated| has(stated, key))) {
                stated.insert(index.min(stated.len()), item.clone());
            }
        }
    }
}
