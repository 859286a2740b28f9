//! Credentials in objects, and in the files that objects hold.

use std::{borrow::Cow, cmp::Reverse};

use serde_json::{Value, json};

use super::{
    MASK, lines,
    names::{is_certainly_secret, is_secret_name, is_secret_setting},
};
use crate::yaml;

const SHORT: usize = 3;

/// What the names of a map's keys say about their values.
#[derive(Clone, Copy, PartialEq)]
enum Names {
    /// The API's own fields, in which `key` and `secretName` only refer to things.
    Fields,
    /// Chosen by users, like those of flags and of a ConfigMap's keys.
    Settings,
    /// Those of a configuration file, at any depth.
    Configuration,
    Annotations,
    /// A Secret's, and those below a secret setting.
    AllSecret,
}

impl Names {
    fn within(self, parent: &Value, key: &str) -> Self {
        match (self, key) {
            (Self::AllSecret, _) => self,
            (_, "data" | "stringData") if parent["kind"] == "Secret" => Self::AllSecret,
            (_, "annotations") => Self::Annotations,
            (Self::Configuration, _) if key.to_ascii_lowercase().ends_with("header") && is_secret_name(key) => {
                Self::AllSecret
            }
            (Self::Configuration, _) => self,
            (_, "data" | "binaryData" | "extraArgs" | "kubeletExtraArgs") => Self::Settings,
            _ => Self::Fields,
        }
    }

    fn hide(self, name: &str, value: &str) -> bool {
        match self {
            Self::AllSecret => true,
            // A file under any name is judged by its lines.
            _ if value.trim_end().contains('\n') => false,
            Self::Fields => false,
            // By itself it is a taint's key, or names an entry of a Secret.
            Self::Configuration if name == "key" => false,
            Self::Settings | Self::Configuration => is_secret_setting(name, value),
            Self::Annotations => is_certainly_secret(name, value) && !name.starts_with("checksum"),
        }
    }
}

/// A text in an object, with what its surroundings say about it.
struct Text<'a> {
    value: &'a mut String,
    /// Its key, or the name of the variable or flag whose value it is.
    name: &'a str,
    is_secret: bool,
}

/// Calls `visit` for each text in `value`, which stands under `name` in a map of `names`.
fn for_each_text(value: &mut Value, name: &str, names: Names, visit: &mut impl FnMut(Text)) {
    match value {
        Value::String(value) => {
            let is_secret = !value.is_empty() && names.hide(name, value);
            visit(Text { value, name, is_secret });
        }
        Value::Array(items) => {
            // In a container's arguments, a flag's value may follow it.
            let mut flag = None::<String>;
            for item in items {
                let own = item.as_str().filter(|word| word.starts_with('-')).map(str::to_owned);
                match (item, flag.take().or(own.clone())) {
                    (Value::String(value), Some(flag)) if !flag.contains('=') && own.is_none() => {
                        visit(Text { is_secret: is_secret_setting(&flag, value), value, name: &flag });
                    }
                    (Value::String(value), _) if own.is_some() => {
                        let setting = own.as_deref().and_then(|own| own.split_once('='));
                        let is_secret = setting.is_some_and(|(name, value)| is_secret_setting(name, value));
                        visit(Text { value, name: setting.map_or(name, |(name, _)| name), is_secret });
                    }
                    (item, _) => for_each_text(item, name, names, visit),
                }
                flag = own;
            }
        }
        Value::Object(fields) => {
            let parent = json!({"kind": fields.get("kind")});
            // An environment variable, or a flag in kubeadm's list of them.
            let setting = fields.get("name").and_then(Value::as_str).map(str::to_owned);
            for (key, field) in fields {
                match &setting {
                    Some(setting) if key == "value" => for_each_text(field, setting, Names::Settings, visit),
                    _ if field.is_object() => for_each_text(field, key, names.within(&parent, key), visit),
                    _ => for_each_text(field, key, names, visit),
                }
            }
        }
        _ => {}
    }
}

/// The schemas of a CustomResourceDefinition are prose, and speak of tokens and passwords without holding any.
fn is_prose(object: &Value) -> bool {
    object["kind"] == "CustomResourceDefinition"
}

/// What is to be hidden of a text that is a secret as a whole. Of `--flag=value`, that is the value.
fn secret_part<'a>(text: &'a Text) -> &'a str {
    text.value.strip_prefix(text.name).and_then(|rest| rest.strip_prefix('=')).unwrap_or(text.value)
}

/// The credentials that only the structure of a file shows, if it is YAML or JSON. The longest come first.
fn values_in_file(file: &str) -> Vec<String> {
    let mut found = Vec::new();
    if [": ", ":\n", ":\r", "\":"].iter().any(|colon| file.contains(colon)) && is_secret_somewhere(file) {
        for mut document in yaml::documents(file).unwrap_or_default().into_iter().filter(Value::is_object) {
            // What `kubectl apply` keeps in an annotation is an object, and no configuration.
            let names = if document["metadata"].is_object() { Names::Fields } else { Names::Configuration };
            collect(&mut document, names, &mut found);
        }
    }
    found.sort_by_key(|value| Reverse(value.len()));
    found
}

/// Spares parsing a file in which no name could mark a credential.
fn is_secret_somewhere(file: &str) -> bool {
    file.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_').any(is_secret_name)
}

fn collect(value: &mut Value, names: Names, found: &mut Vec<String>) {
    for_each_text(value, "", names, &mut |text| {
        if text.is_secret {
            found.push(secret_part(&text).to_owned());
        } else {
            found.extend(lines::secrets_in(text.value).map(str::to_owned));
            found.extend(values_in_file(text.value));
        }
    });
}

/// The credentials in an object, so that they can be kept out of what a server says about it.
pub(crate) fn values_in(object: &Value) -> Vec<String> {
    let mut found = Vec::new();
    if !is_prose(object) {
        collect(&mut object.clone(), Names::Fields, &mut found);
    }
    found
}

/// A file, line for line, with its credentials replaced.
pub fn mask(file: &str) -> String {
    let mut masked = lines::mask(file);
    for value in values_in_file(file) {
        let quoted = json!(value).to_string();
        let spellings = [quoted.trim_matches('"').to_owned(), value.replace('\'', "''")];
        // A value that is folded over lines is found piece by piece.
        let pieces = value.split_whitespace().filter(|piece| *piece == value || piece.len() > 3);
        for spelling in spellings.iter().map(String::as_str).chain(pieces) {
            if !spelling.is_empty() && !spelling.contains('\n') && !MASK.contains(spelling) {
                masked = without_word(&masked, spelling);
            }
        }
    }
    masked
}

/// A short value is also a part of other words, and masking it there would garble them and give it away.
fn without_word(text: &str, value: &str) -> String {
    if value.len() > SHORT {
        return text.replace(value, MASK);
    }
    let is_gap = |c: char| c.is_whitespace() || "\"':,=[]{}".contains(c) && !value.contains(c);
    let word = |piece: &str| {
        if piece.trim_end_matches(is_gap) == value { piece.replacen(value, MASK, 1) } else { piece.to_owned() }
    };
    text.split_inclusive(is_gap).map(word).collect()
}

pub(crate) fn has_secrets(file: &str) -> bool {
    lines::secrets_in(file).next().is_some() || !values_in_file(file).is_empty()
}

/// An object with its credentials replaced. Every field and item keeps its place.
pub fn masked(object: &Value) -> Cow<'_, Value> {
    if is_prose(object) {
        return Cow::Borrowed(object);
    }
    let mut copy = object.clone();
    for_each_text(&mut copy, "", Names::Fields, &mut |text| {
        *text.value = if text.is_secret {
            format!("{}{MASK}", &text.value[..text.value.len() - secret_part(&text).len()])
        } else {
            mask(text.value)
        };
    });
    Cow::Owned(copy)
}

/// The operations of a JSON Patch, each value masked as it would be at its path.
pub(crate) fn masked_patch(operations: &Value) -> Value {
    let mut operations = operations.clone();
    for operation in operations.as_array_mut().into_iter().flatten() {
        let path = operation["path"].as_str().unwrap_or_default().to_owned();
        let Some(value) = operation.get_mut("value") else { continue };
        let keys = path.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~"));

        let placed = keys.collect::<Vec<_>>().iter().rev().fold(value.take(), |inner, key| json!({key: inner}));
        *value = masked(&placed).pointer(&path).cloned().unwrap_or_default();
    }
    operations
}

/// The key, variable or flag of the first credential in an object.
pub fn place_of_secret(object: &Value) -> Option<String> {
    let mut place = None;
    if !is_prose(object) {
        for_each_text(&mut object.clone(), "", Names::Fields, &mut |text| {
            if place.is_none() && (text.is_secret || has_secrets(text.value)) {
                place = Some(text.name.to_owned());
            }
        });
    }
    place
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "hunter2";

    fn holding(file: &str) -> Value {
        json!({"kind": "ConfigMap", "data": {"ClusterConfiguration": file}})
    }

    #[test]
    fn a_credential_is_found_wherever_its_name_or_shape_shows_it() {
        let container = |container| json!({"spec": {"containers": [container]}});
        let applied = holding("aws_access_key id hunter2\n").to_string();
        for object in [
            json!({"kind": "Secret", "data": {"anything": SECRET}}),
            json!({"data": {"db-password": SECRET}}),
            json!({"data": {"tls": "-----BEGIN EC PRIVATE KEY-----\nAAAA\nhunter2\n-----END EC PRIVATE KEY-----\n"}}),
            json!({"data": {"Kexample.private": "Algorithm: 13\nPrivateKey: hunter2\n"}}),
            json!({"metadata": {"annotations": {"example.com/api-token": SECRET}}}),
            json!({"metadata": {"annotations": {"source": "https://ci:hunter2@git.example/dns"}}}),
            container(json!({"env": [{"value": SECRET, "name": "AWS_SECRET_ACCESS_KEY"}]})),
            container(json!({"args": ["-conf", "Corefile", "--signing-key=hunter2"]})),
            container(json!({"args": ["--token", SECRET]})),
            container(json!({"command": ["sh", "-c", "exporter --password=hunter2"]})),
            container(json!({"httpHeaders": [{"name": "Authorization", "value": "Bearer hunter2"}]})),
            holding("apiServer:\n  extraArgs: {oidc-client-secret: hunter2}\n"),
            holding("apiServer:\n  extraEnvs:\n  - value: hunter2\n    name: VAULT_TOKEN\n"),
            holding(r#"{"apiServer":{"extraArgs":[{"name":"token","value":"hunter2\"x"}]}}"#),
            holding("staticPodURLHeader:\n  X-Auth:\n  - hunter2\n"),
            holding("bindPassword: >-\n  hunter2\n"),
            json!({"metadata": {"annotations": {"copy": applied}}}),
        ] {
            assert!(!masked(&object).to_string().contains(SECRET), "{}", masked(&object));
            assert!(values_in(&object).iter().any(|value| value.contains(SECRET)), "{object}");
            assert!(place_of_secret(&object).is_some(), "{object}");
        }
    }

    #[test]
    fn references_to_credentials_are_shown() {
        let object = json!({
            "metadata": {"annotations": {"checksum/secret": "0a1b", "secret.reloader.example/reload": "dns", "cert-manager.io/inject-ca-from-secret": "a/b"}},
            "spec": {
                "tolerations": [{"key": "dedicated", "value": "dns"}],
                "volumes": [{"name": "keys", "secret": {"secretName": "dnssec", "items": [{"key": "k"}]}}],
                "args": ["--ca-secret-name=ca", "--token", "$(TOKEN)", "--key-file", "tls.key", "--enable-token", "-v"],
            },
            "data": {"keys.server": "import zones", "monkey.server": "a {\n}\n", "config": "taints:\n- key: dedicated\ntlsPrivateKeyFile: k.pem\n"},
        });
        assert_eq!(*masked(&object), object);
    }

    #[test]
    fn a_short_credential_garbles_no_other_word() {
        assert_eq!(mask("version: v1.8.1\npassword: \"1\"\n"), "version: v1.8.1\npassword: <hidden>\n");
    }

    #[test]
    fn a_patch_is_masked_by_its_paths() {
        let patch = json!([
            {"op": "add", "path": "/data/db-password", "value": SECRET},
            {"op": "add", "path": "/data/a~1b", "value": "shown"},
        ]);
        assert_eq!(masked_patch(&patch).to_string(), patch.to_string().replace(SECRET, MASK));
    }
}
