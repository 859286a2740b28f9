//! Which names of flags, fields and variables say that their value is a credential.

/// A setting whose name has one of these in it holds a credential.
const SECRET_WORDS: &[&str] =
    &["pass", "pwd", "token", "secret", "credential", "key", "bearer", "url-header", "urlheader"];
/// Names that end so say where a credential is, or how it is handled, and do not hold one.
const HARMLESS_ENDINGS: &[&str] = &[
    "file",
    "dir",
    "path",
    "ttl",
    "expiration",
    "size",
    "version",
    "name",
    "namespace",
    "dns-names",
    ".server",
    ".override",
];
/// Annotations that end so name a Secret.
const SECRET_REFERENCES: &[&str] =
    &["from-secret", "tls-secret", "ca-secret", "ssl-secret", "auth-secret", "pull-secret"];
/// Words that merely contain one of those that mark a credential.
const HARMLESS_WORDS: &[&str] = &["keycloak", "bypass", "passthrough"];
/// A value that starts so is the path of a file. A key in base64 may start with a slash too.
const FOLDERS: &[&str] =
    &["/etc/", "/var/", "/run/", "/opt/", "/usr/", "/srv/", "/mnt/", "/home/", "/root/", "/secrets/"];
/// So is one that starts with a slash and ends so.
const FILE_ENDINGS: &[&str] = &[".key", ".pem", ".crt", ".json", ".yaml", ".conf"];
/// Words that name a credential only at the end of a name, unlike in `authorization-mode`.
const SECRET_ENDINGS: &[&str] = &["auth", "authorization", "sig", "signature"];
/// The endings that leave no doubt.
const CERTAIN_ENDINGS: &[&str] = &[
    "password",
    "passwd",
    "pwd",
    "token",
    "secret",
    "credentials",
    "api-key",
    "apikey",
    "authkey",
    "access-key",
    "secret-key",
];

fn normalised(name: &str) -> String {
    name.to_ascii_lowercase().replace('_', "-")
}

fn ends_in(text: &str, endings: &[&str]) -> bool {
    endings.iter().any(|ending| text.ends_with(ending))
}

pub(super) fn is_secret_name(name: &str) -> bool {
    let name = HARMLESS_WORDS.iter().fold(normalised(name), |name, word| name.replace(word, ""));

    SECRET_WORDS.iter().any(|word| name.contains(word)) && !ends_in(&name, HARMLESS_ENDINGS)
        || ends_in(&name, SECRET_ENDINGS)
}

/// A switch, the path of a file, or a reference to a variable.
pub(super) fn is_no_credential(value: &str) -> bool {
    let value = value.trim_matches(['"', '\'']);
    let names_a_variable = |(open, close): (&str, char)| {
        let name = value.strip_prefix(open).and_then(|rest| rest.strip_suffix(close));
        name.is_some_and(|name| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'))
    };
    let is_path = FOLDERS.iter().any(|folder| value.starts_with(folder))
        || value.starts_with('/') && ends_in(value, FILE_ENDINGS);
    matches!(value, "true" | "false")
        || is_path && !value.contains([' ', ',', '='])
        || [("$(", ')'), ("${", '}'), ("{$", '}')].into_iter().any(names_a_variable)
}

/// Whether a flag, a field or an environment variable may hold a credential, going by its name.
pub(crate) fn is_secret_setting(name: &str, value: &str) -> bool {
    // Such as the count in `concurrent-serviceaccount-token-syncs`.
    let is_count = value.trim_matches(['"', '\'']).parse::<u16>().is_ok() && !is_certain_name(name);
    is_secret_name(name) && !is_no_credential(value) && !is_count
}

pub(super) fn is_certain_name(name: &str) -> bool {
    let name = normalised(name);

    ends_in(&name, CERTAIN_ENDINGS) && !ends_in(&name, SECRET_REFERENCES)
}

/// The same for places where many innocent names mention keys and secrets, such as prose and annotations.
pub(super) fn is_certainly_secret(name: &str, value: &str) -> bool {
    is_certain_name(name) && !value.is_empty() && !is_no_credential(value)
}
