//! Which names of flags, fields and variables say that their value is a credential.

/// A setting whose name has one of these in it holds a credential.
const SECRET_WORDS: &[&str] =
    &["pass", "pwd", "token", "secret", "credential", "key", "bearer", "url-header", "urlheader"];
/// Names that end so say where a credential is, or how it is handled, and do not hold one.
const HARMLESS_ENDINGS: &[&str] =
    &["file", "dir", "path", "ttl", "expiration", "size", "version", "name", "namespace", "dns-names"];
/// Words that merely contain one of those that mark a credential.
const HARMLESS_WORDS: &[&str] = &["keycloak", "bypass", "passthrough"];
/// A value that starts so is the path of a file. A key in base64 may start with a slash too.
const FOLDERS: &[&str] =
    &["/etc/", "/var/", "/run/", "/opt/", "/usr/", "/srv/", "/mnt/", "/home/", "/root/", "/secrets/"];
/// Words that name a credential only at the end of a name, unlike in `authorization-mode`.
const SECRET_ENDINGS: &[&str] = &["auth", "authorization", "sig", "signature"];
/// The endings that leave no doubt.
const CERTAIN_ENDINGS: &[&str] =
    &["password", "passwd", "pwd", "token", "secret", "credentials", "api-key", "apikey", "access-key", "secret-key"];

fn normalised(name: &str) -> String {
    name.to_ascii_lowercase().replace('_', "-")
}

pub(super) fn is_secret_name(name: &str) -> bool {
    let name = HARMLESS_WORDS.iter().fold(normalised(name), |name, word| name.replace(word, ""));
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    SECRET_WORDS.iter().any(|word| name.contains(word)) && !ends_in(HARMLESS_ENDINGS) || ends_in(SECRET_ENDINGS)
}

/// A switch, the path of a file, or a reference to a variable.
pub(super) fn is_no_credential(value: &str) -> bool {
    let value = value.trim_matches(['"', '\'']);
    let variable = value.strip_prefix("$(").and_then(|rest| rest.strip_suffix(')'));
    let placeholder = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    matches!(value, "true" | "false")
        || placeholder.is_some_and(|name| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'))
        || FOLDERS.iter().any(|folder| value.starts_with(folder)) && !value.contains([' ', ',', '='])
        || variable.is_some_and(|name| name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_'))
}

/// Whether a flag, a field or an environment variable may hold a credential, going by its name.
pub fn is_secret_setting(name: &str, value: &str) -> bool {
    is_secret_name(name) && !is_no_credential(value)
}

/// The same for places where many innocent names mention keys and secrets, such as prose and annotations.
pub(super) fn is_certainly_secret(name: &str, value: &str) -> bool {
    let name = normalised(name);
    CERTAIN_ENDINGS.iter().any(|ending| name.ends_with(ending)) && !value.is_empty() && !is_no_credential(value)
}
