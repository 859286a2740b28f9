//! The fields that a KubeadmConfigSpec has, from `data/kubeadm-config-fields.txt`.

use std::{collections::HashSet, sync::LazyLock};

use serde_json::Value;

use super::is_user_map;
use crate::table;

static FIELDS: LazyLock<HashSet<(&str, &str)>> = LazyLock::new(|| {
    let rows = table::rows(include_str!("../../../data/kubeadm-config-fields.txt"));
    rows.flat_map(|row| Vec::from_iter(row[1..].iter().map(|name| (row[0], *name)))).collect()
});

/// Whether the map or the list's items called `parent` can have this field. The spec itself is `""`.
pub(crate) fn has_field(parent: &str, name: &str) -> bool {
    is_user_map(parent) || FIELDS.contains(&(if parent.is_empty() { "." } else { parent }, name))
}

/// Drops what Go would ignore on reading `value`, the field called `parent`.
pub(crate) fn drop_unknown_fields(parent: &str, value: &mut Value) {
    match value {
        _ if is_user_map(parent) => {}
        Value::Array(items) => items.iter_mut().for_each(|item| drop_unknown_fields(parent, item)),
        Value::Object(fields) => fields.retain(|name, value| {
            drop_unknown_fields(name, value);
            has_field(parent, name)
        }),
        _ => {}
    }
}
