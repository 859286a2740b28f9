//! Credentials in the lines of a Corefile, or of a file beside it.

use std::{borrow::Cow, ops::Range};

use super::{
    MASK,
    messages::span_in_word,
    names::{is_certain_name, is_no_credential, is_secret_name, is_secret_setting},
};

/// Options whose arguments are credentials: of `route53`, `etcd`, `azure`, `tsig`, `nomad`, and
/// the names that external plugins commonly use.
const SECRET_OPTIONS: &[&str] = &[
    "aws_access_key",
    "aws_secret_key",
    "credentials",
    "secret",
    "token",
    "password",
    "api_key",
    "apikey",
    "authkey",
    "api_token",
    "client_secret",
    "dsn",
    "datasource",
];
/// Those whose second value is the secret one, and may have been wrapped onto the next line.
const TWO_VALUES: &[&str] = &["aws_access_key", "credentials", "secret"];
/// How far back the line before a token is read.
const LOOK_BACK: usize = 1024;

fn secret_option(word: &str) -> Option<&'static str> {
    let name = word.trim_matches(['#', '"']);
    // One edit leaves the first or the last letter alone, and testing that spares most of the comparisons.
    let ends = |word: &str| {
        [word.bytes().next(), word.bytes().next_back()].map(|end| end.map(|byte| byte.to_ascii_lowercase()))
    };
    let shares_an_end = |option: &str| ends(option).into_iter().zip(ends(name)).any(|(one, other)| one == other);
    // A misspelt option is just what a diagnostic would quote.
    let is_like = |option: &&str| {
        option.len().abs_diff(name.len()) <= 1
            && shares_an_end(option)
            && !["secrets", "taken"].contains(&name)
            && strsim::osa_distance(option, &name.to_ascii_lowercase()) <= 1
    };
    let is_compound = || name.contains('_') && !name.contains(['=', '/', '$']) && is_certain_name(name);
    SECRET_OPTIONS.iter().copied().find(is_like).or_else(|| is_compound().then_some("password"))
}

/// What a line means for the next one.
#[derive(Clone, Copy, Default)]
enum Carry {
    #[default]
    Nothing,
    OpenQuote,
    MissingValue,
    /// YAML's `name:` of a secret, which `value:` follows.
    Name,
    /// Between the lines that begin and end one in PEM.
    PrivateKey,
}

fn has_open_quote(text: &str) -> bool {
    (text.matches('"').count() - text.matches("\\\"").count()) % 2 == 1
}

/// The password of `user:password@host`, in a URL or a database's address.
fn password_in(word: &str) -> Option<Range<usize>> {
    let at = word.rfind('@').filter(|&at| !word[at..].starts_with("@sha") && !word.contains("mailto:"))?;
    let user = word[..at].find("://").map_or(0, |scheme| scheme + 3);
    word[user..at].find(':').map(|colon| user + colon + 1..at)
}

/// The bytes of a line that hold credentials. A line that was commented out counts too.
fn scan(line: &str, carry: Carry) -> (Option<Range<usize>>, Carry) {
    let line = line.trim_end();
    let content = line.trim_start();
    let rest_of_line = |rest: &str| Some(line.len() - rest.len()..line.len());
    match (carry, content.trim_start_matches("- ").split_once(": ")) {
        (Carry::PrivateKey, _) if content.starts_with("-----END") => (None, Carry::Nothing),
        (Carry::PrivateKey, _) => (rest_of_line(content), carry),
        _ if content.ends_with("PRIVATE KEY-----") && content.contains("-----BEGIN") => (None, Carry::PrivateKey),
        (Carry::OpenQuote, _) => (rest_of_line(content), if has_open_quote(content) { Carry::Nothing } else { carry }),
        (Carry::MissingValue, _) if content.len() > 1 && !content.contains(char::is_whitespace) => {
            (rest_of_line(content), Carry::Nothing)
        }
        (Carry::Name, Some(("value", value))) if !is_no_credential(value) => (rest_of_line(value), Carry::Nothing),
        (_, Some(("name", name))) if is_secret_name(name) => (scan_words(line).0, Carry::Name),
        // A flag in a map of them, as kubeadm's v1beta3 has.
        (_, Some((flag, value))) if is_flag(flag) && is_secret_setting(flag, value) => {
            (rest_of_line(value), Carry::Nothing)
        }
        _ => scan_words(line),
    }
}

fn is_flag(word: &str) -> bool {
    word.contains('-') && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// Finds Corefile options that take credentials, and passwords in addresses.
fn scan_words(line: &str) -> (Option<Range<usize>>, Carry) {
    let (mut option_may_follow, mut end, mut passwords) = (true, 0, None::<Range<usize>>);
    let mut is_in_block = false;
    for piece in line.split_inclusive(char::is_whitespace) {
        let (start, word) = (end, piece.trim_end());
        end += piece.len();
        if word.trim_start_matches('#').is_empty() {
            continue;
        }
        // A name with `_` is no ordinary word, so it counts wherever it stands.
        if let Some(option) = (option_may_follow || word.contains('_')).then(|| secret_option(word)).flatten() {
            let values = &line[end..];
            if !values.is_empty() && values.split_whitespace().all(is_no_credential) {
                break;
            }
            let carry = match values.split_whitespace().count() {
                _ if has_open_quote(values) => Carry::OpenQuote,
                0 => Carry::MissingValue,
                1 if TWO_VALUES.contains(&option) && !values.contains('/') => Carry::MissingValue,
                _ => Carry::Nothing,
            };
            let first = passwords.map(|earlier| earlier.start).or((!values.is_empty()).then_some(end));
            return (first.map(|first| first..line.len()), carry);
        }
        for password in password_in(word).into_iter().chain(span_in_word(word.trim_end_matches(['"', '\'']))) {
            let (first, last) = (start + password.start, start + password.end);
            passwords = Some(passwords.map_or(first..last, |earlier| earlier.start.min(first)..earlier.end.max(last)));
        }
        // A block that is written on one line may have an option anywhere.
        is_in_block |= word.ends_with('{');
        option_may_follow = is_in_block;
    }
    (passwords, Carry::Nothing)
}

fn lines(text: &str) -> impl Iterator<Item = (&str, Option<Range<usize>>)> {
    text.split_inclusive('\n').scan(Carry::Nothing, |carry, line| {
        let (span, next) = scan(line, *carry);
        *carry = next;
        Some((line, span))
    })
}

fn hide(line: &str, span: Option<Range<usize>>) -> Cow<'_, str> {
    span.map_or(line.into(), |span| format!("{}{MASK}{}", &line[..span.start], &line[span.end..]).into())
}

pub(super) fn secrets_in(text: &str) -> impl Iterator<Item = &str> {
    lines(text).filter_map(|(line, span)| Some(&line[span?]))
}

/// The text, line for line, with its credentials replaced.
pub(super) fn mask(text: &str) -> String {
    lines(text).map(|(line, span)| hide(line, span)).collect()
}

/// The secret bytes of `source[line]`, which starts a line, counted from its start.
fn span_within(source: &str, line: Range<usize>) -> Option<Range<usize>> {
    let above = &source[source.ceil_char_boundary(line.start.saturating_sub(LOOK_BACK))..line.start];
    scan(&source[line], above.lines().next_back().map_or(Carry::Nothing, |previous| scan(previous, Carry::Nothing).1)).0
}

/// One line of `source`, or its beginning, with its credentials replaced.
pub(crate) fn mask_within(source: &str, line: Range<usize>) -> Cow<'_, str> {
    hide(&source[line.clone()], span_within(source, line))
}

/// Whether the token at `span` is, or holds, part of a credential.
pub(crate) fn is_secret_token(source: &str, span: Range<usize>) -> bool {
    let line_start = source[..span.start].rfind('\n').map_or(0, |newline| newline + 1);
    let is_last =
        source[span.end..].trim_start_matches([' ', '\t', '\r']).bytes().next().is_none_or(|next| next == b'\n');
    // With the next word in view, a line of several is not taken for a wrapped value.
    let end = if is_last { span.end } else { source.ceil_char_boundary(span.end + 2) };
    span_within(source, line_start..end)
        .is_some_and(|secret| line_start + secret.start < span.end && span.start < line_start + secret.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_masked_however_they_are_written() {
        for (text, masked) in [
            ("    aws_access_key AKIA s3cr3t\r\n", "    aws_access_key <hidden>\r\n"),
            ("etcd { credentials root hunter2 }", "etcd { credentials <hidden>"),
            ("  # secert key. c2VjcmV0", "  # secert <hidden>"),
            ("\"credentials\" root hunter2", "\"credentials\" <hidden>"),
            ("route53 z:Z1 AWS_ACCESS_KEY AKIA hunter2", "route53 z:Z1 AWS_ACCESS_KEY <hidden>"),
            ("aws_access_key AKIA\n  hunter2\nfallthrough", "aws_access_key <hidden>\n  <hidden>\nfallthrough"),
            ("credentials root \"hun\nt\ner2\"\npath /x", "credentials <hidden>\n<hidden>\n<hidden>\npath /x"),
            ("endpoint https://root:hunter2@192.0.2.1:2379", "endpoint https://root:<hidden>@192.0.2.1:2379"),
            ("pdsql mysql root:hunter2@tcp(db)/pdns", "pdsql mysql root:<hidden>@tcp(db)/pdns"),
            ("- name: oidc-client-secret\n  value: hunter2\n", "- name: oidc-client-secret\n  value: <hidden>\n"),
            ("- name: SECRET_KEY\n  value: /k7Q/w9x4", "- name: SECRET_KEY\n  value: <hidden>"),
            ("- name: LDAP_BIND_PWD\n  value: hunter2", "- name: LDAP_BIND_PWD\n  value: <hidden>"),
            ("name: https://ops:passw0rd@idp.example", "name: https://ops:<hidden>@idp.example"),
            ("    oidc-client-secret: hunter2", "    oidc-client-secret: <hidden>"),
            ("# redis_password hunter2", "# redis_password <hidden>"),
            ("tailscale x { authkey hunter2 }", "tailscale x { authkey <hidden>"),
            ("netbox { url x token hunter2 }", "netbox { url x token <hidden>"),
            ("cache redis://hunter2@r:6379 sv=1&sig=hunter2", "cache redis://<hidden>"),
        ] {
            assert_eq!(mask(text), masked);
        }
    }

    #[test]
    fn what_only_looks_like_one_is_shown() {
        for text in [
            "forward secret 10.0.0.1",
            "tsig {\n  secrets /etc/keys\n}\n",
            "autopath @kubernetes",
            "# taken from the wiki, ask mailto:dns@example.com",
            "credentials {$ETCD_USER} {$ETCD_PASS}\ncredentials /etc/gcp/sa.json",
            "kubelet-client-key: /data/pki/k.key\nconcurrent-serviceaccount-token-syncs: \"1\"",
            "kubelet-client-key: /etc/kubernetes/pki/k.key\nauthentication-token-webhook-version: v1",
            "- name: GOOGLE_APPLICATION_CREDENTIALS\n  value: /etc/gcp/sa.json\n- name: KEYCLOAK_IP\n  value: 192.0.2.5",
            "m.example:5000/coredns:v1@sha256:00",
            "- name: token-file\n  value: /x",
            "- name: anonymous-auth\n  value: \"false\"",
            "enable-bootstrap-token-auth: 'true'\nauthorization-mode: Node,RBAC\nkey: dedicated",
        ] {
            assert_eq!(mask(text), text);
        }
    }
}
