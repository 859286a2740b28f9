//! Moves a provider's objects into its target namespace, with the references between them.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::kubernetes::metadata;

pub(crate) const INJECT_CA: &str = "cert-manager.io/inject-ca-from";

/// The name of the components' one Namespace, if they have one.
pub(crate) fn declared<'a>(objects: impl Iterator<Item = &'a Value>) -> Result<Option<&'a str>, String> {
    let namespaces = objects.filter(|object| metadata::kind(object) == "Namespace").map(metadata::name);
    namespaces.at_most_one().map_err(|_| "they have more than one Namespace".to_owned())
}

pub(crate) fn object(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// The object has been given its namespace already; `old` is the one that it had.
pub(crate) fn retarget(object: &mut Value, old: &str, target: &str) -> Result<(), String> {
    fn each<'a>(object: &'a mut Value, list: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
        object.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten()
    }
    let set = |holder: Option<&mut Value>| {
        if let Some(Value::Object(holder)) = holder {
            holder.insert("namespace".to_owned(), target.into());
        }
    };
    match metadata::kind(object) {
        "Namespace" => object["metadata"]["name"] = target.into(),
        "RoleBinding" | "ClusterRoleBinding" => each(object, "/subjects")
            .filter(|subject| subject["namespace"].as_str().is_some_and(|namespace| !namespace.is_empty()))
            .for_each(|subject| set(Some(subject))),
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" | "CustomResourceDefinition" => {
            each(object, "/webhooks").for_each(|webhook| set(webhook.pointer_mut("/clientConfig/service")));
            set(object.pointer_mut("/spec/conversion/webhook/clientConfig/service"));
            if let Some(source) = metadata::annotation(object, INJECT_CA) {
                let (_, name) =
                    source.split('/').collect_tuple().ok_or(format!("`{INJECT_CA}` should be NAMESPACE/NAME"))?;
                object["metadata"]["annotations"][INJECT_CA] = format!("{target}/{name}").into();
            }
        }
        "Certificate" => {
            for name in each(object, "/spec/dnsNames") {
                if let Value::String(name) = name {
                    *name = name.replacen(&format!(".{old}."), &format!(".{target}."), 1);
                }
            }
        }
        _ => {}
    }
    Ok(())
}
