//! Finds the credentials that some plugins take in a Corefile, so that no output shows them.

use std::{borrow::Cow, ops::Range};

/// Options whose arguments are credentials: of `route53`, `etcd`, `azure`, `tsig`, `nomad`, and
/// the names that external plugins commonly use.
const SECRET_OPTIONS: &[&str] = &[
    "aws_access_key",
    "credentials",
    "secret",
    "token",
    "password",
    "api_key",
    "apikey",
    "api_token",
    "client_secret",
    "dsn",
    "datasource",
];
const MASK: &str = "<hidden>";

pub fn is_secret_option(name: &str) -> bool {
    // A misspelt option is just what a diagnostic would quote.
    SECRET_OPTIONS.iter().any(|&option| {
        option == name
            || option.len().abs_diff(name.len()) <= 1 && name != "secrets" && strsim::osa_distance(option, name) <= 1
    })
}

/// The bytes of a line that hold credentials. A line that was commented out counts too.
fn secret_span(line: &str) -> Option<Range<usize>> {
    let line = line.trim_end();
    let mut option_may_follow = true;
    let mut offset = 0;
    for piece in line.split_inclusive(char::is_whitespace) {
        offset += piece.len();
        let word = piece.trim_end().trim_start_matches('#');
        if word.is_empty() {
            continue;
        }
        if option_may_follow && offset < line.len() && is_secret_option(word) {
            return Some(offset..line.len());
        }
        option_may_follow = word.ends_with('{');
    }
    None
}

pub fn has_secrets(text: &str) -> bool {
    text.lines().any(|line| secret_span(line).is_some())
}

/// One line of a Corefile, with its credentials replaced.
pub fn mask_line(line: &str) -> Cow<'_, str> {
    match secret_span(line) {
        Some(span) => format!("{}{MASK}{}", &line[..span.start], &line[span.end..]).into(),
        None => line.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_masked_however_the_line_is_broken() {
        assert_eq!(mask_line("    aws_access_key AKIA s3cr3t\r\n"), "    aws_access_key <hidden>\r\n");
        assert_eq!(mask_line("etcd { credentials root hunter2 }"), "etcd { credentials <hidden>");
        assert_eq!(mask_line("  # secert key. c2VjcmV0"), "  # secert <hidden>");
        assert_eq!(mask_line("forward secret 10.0.0.1"), "forward secret 10.0.0.1");
        assert!(!has_secrets("tsig {\n  secrets /etc/keys\n}\n"));
    }
}
