//! Which values of a bootstrap configuration may be printed.

use serde_json::Value;

use super::{ARGUMENTS, Place, schema::has_field};
use crate::secrets::{has_secrets, is_secret_setting};

/// Fields that hold whole files, or the value of an environment variable.
const OPAQUE: &[&str] = &["content", "additionalConfig", "value"];
const LONGEST: usize = 200;

/// The value as it may be shown, if at all.
pub(crate) fn shown(place: Place, value: &Value) -> Option<Value> {
    let text = match value {
        Value::Null | Value::Bool(_) => return Some(value.clone()),
        Value::Number(_) => "",
        Value::String(text) => text,
        Value::Array(_) | Value::Object(_) => return None,
    };
    if place.name.ends_with("Commands") {
        return program(text).map(Value::from);
    }
    // `key` by itself is a taint's, or names an entry of a Secret.
    let is_reference = place.name == "key" && !ARGUMENTS.contains(&place.within);
    let hidden = OPAQUE.contains(&place.name) && place.within != "taints"
        || is_secret_setting(place.name, text) && !is_reference
        || text.len() > LONGEST
        || text.contains('\n')
        || carries_a_secret(text);
    (!hidden).then(|| value.clone())
}

/// Whether printing this KCP whole would show what a difference would not.
pub fn holds_secrets(kcp: &Value) -> bool {
    fn any_hidden(place: Place, value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().any(|item| any_hidden(place, item)),
            Value::Object(item) if ARGUMENTS.contains(&place.name) && item.len() == 2 && item.contains_key("value") => {
                let name = value["name"].as_str().unwrap_or("value");
                any_hidden(Place { name, within: place.name, ..place }, &item["value"])
            }
            Value::Object(fields) => fields.iter().any(|(name, value)| {
                !has_field(place.name, name) || any_hidden(Place { name, within: place.name, ..place }, value)
            }),
            scalar => shown(place, scalar).as_ref() != Some(scalar),
        }
    }
    any_hidden(Place { field: "", name: "", within: "" }, &kcp["spec"]["kubeadmConfigSpec"])
}

/// Whether text holds an address with a user or a query, a setting such as `password=…`, an HTTP
/// credential or a bootstrap token.
fn carries_a_secret(text: &str) -> bool {
    let is_token = |word: &str| {
        let plain = |part: &str| part.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
        word.split_once('.')
            .is_some_and(|(id, secret)| (id.len(), secret.len()) == (6, 16) && plain(id) && plain(secret))
    };
    let lowercase = text.to_ascii_lowercase();
    has_secrets(text)
        || ["bearer ", "basic ", "authorization:"].iter().any(|scheme| lowercase.contains(scheme))
        || text.split_once("://").is_some_and(|(_, rest)| rest.contains('?'))
        || text.split([',', ' ', '&', '?', ';']).any(|word| {
            // CIFS takes `user=name%password`.
            word.starts_with("user") && word.contains('%')
                || word.split_once("://").is_some_and(|(_, rest)| rest.contains('@'))
                || word.split_once('=').is_some_and(|(name, value)| is_secret_setting(name, value))
                || word.split('=').any(is_token)
        })
}

/// Any argument of a command may be a credential, so only the program is named.
fn program(command: &str) -> Option<String> {
    let mut words = command.split_whitespace();
    let program = words.next().filter(|word| word.len() <= LONGEST && !carries_a_secret(word))?;
    let is_plain = program.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte));
    is_plain.then(|| format!("{program}{}", if words.next().is_some() { " …" } else { "" }))
}
