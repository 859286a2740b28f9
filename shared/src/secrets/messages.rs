//! Credentials in prose and in commands: those that a URL carries, and those written as `name=value`.

use std::{borrow::Cow, ops::Range};

use super::{
    MASK,
    names::{is_certainly_secret, is_secret_setting},
};

/// What ends a URL or a value that stands in a sentence or in quotes.
fn ends_word(c: char) -> bool {
    c.is_whitespace() || matches!(c, '"' | '\'' | '`')
}

/// The password of a URL, or its user if there is none, which is then a token.
fn login_in(word: &str) -> Option<Range<usize>> {
    let start = word.find("://")? + 3;
    let end = start + word[start..].rfind('@').filter(|&at| !word[start + at..].starts_with("@sha"))?;
    match word[start..end].find(':') {
        Some(colon) => Some(start + colon + 1..end),
        None if !word[..start].ends_with("ssh://") && !word[start..end].contains('/') => Some(start..end),
        None => None,
    }
}

/// The values of the `name=value` pairs in a word, such as a flag or the query of a URL.
fn settings_in(word: &str) -> impl Iterator<Item = Range<usize>> {
    let query = word.find('?').filter(|&mark| word[..mark].contains("://"));
    let mut end = 0;
    word.split_inclusive(['?', '&', ',', ';']).filter_map(move |piece| {
        let start = end;
        end += piece.len();
        let (name, value) = piece.trim_end_matches(['?', '&', ',', ';']).split_once('=')?;
        // A command to paste leaves a place for the value.
        let is_placeholder = value.is_empty() || value.starts_with(['$', '<', '…']) || value.starts_with("...");
        let is_in_query = query.map_or(word.contains('&'), |mark| mark < start);
        let is_secret = if is_in_query { is_secret_setting(name, value) } else { is_certainly_secret(name, value) };
        let first = start + name.len() + 1;
        (is_secret && !is_placeholder).then_some(first..first + value.len())
    })
}

/// From the start of the first credential in a word to the end of its last.
pub(super) fn span_in_word(word: &str) -> Option<Range<usize>> {
    let spans = login_in(word).into_iter().chain(settings_in(word));
    spans.reduce(|one, other| one.start.min(other.start)..one.end.max(other.end))
}

/// A message with its credentials replaced. It is cheap enough to run on all that is printed.
pub fn mask_message(text: &str) -> Cow<'_, str> {
    if !text.contains(['=', '@']) {
        return text.into();
    }
    let mut masked = String::with_capacity(text.len());
    for piece in text.split_inclusive(ends_word) {
        match span_in_word(piece.trim_end_matches(ends_word)) {
            Some(span) => masked.extend([&piece[..span.start], MASK, &piece[span.end..]]),
            None => masked.push_str(piece),
        }
    }
    masked.into()
}

/// The shell variable that stands for the value of one of our flags in a command to paste, if that value
/// is a credential or may carry one.
pub fn variable_for(flag: &str, value: &str) -> Option<&'static str> {
    match flag {
        "--token" => Some("\"$TOKEN\""),
        "--password" => Some("\"$PASSWORD\""),
        "--server" | "-s" if value.contains(['@', '?']) => Some("\"$SERVER_URL\""),
        "--config" if value.contains("://") => Some("\"$CONFIG_URL\""),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_in_a_message_are_masked() {
        for (text, masked) in [
            ("cannot read https://me:hun/ter@2@host/x: gone", "cannot read https://me:<hidden>@host/x: gone"),
            ("`https://ghp_abc@git.example/a`", "`https://<hidden>@git.example/a`"),
            ("'https://h/c.yaml?ref=main&private_token=abc'", "'https://h/c.yaml?ref=main&private_token=<hidden>'"),
            ("https://h/x?sv=1&sig=abc&se=2", "https://h/x?sv=1&sig=<hidden>&se=2"),
            ("Invalid value: \"--vault-token=abc\"", "Invalid value: \"--vault-token=<hidden>\""),
        ] {
            assert_eq!(mask_message(text), masked);
        }
    }

    #[test]
    fn a_command_to_paste_stays_whole() {
        for text in [
            "kubectl --as oidc:alice@example.com --context=admin@prod --client-key=my.key get pods",
            "kubectl kcp corefile-check --key=Corefile --token \"$TOKEN\"",
            "export DB_PASSWORD=... EXP_TOKEN=true",
            "oci://mirror.example:5000/coredns@sha256:00 and ssh://git@host/repo",
        ] {
            assert_eq!(mask_message(text), text);
        }
    }
}
