//! Kubernetes label selectors, as far as the `LabelSelector` type can hold them.

const SYMBOLS: &[char] = &['=', '!', '(', ')', ',', '<', '>'];
const MALFORMED: &str = "write terms such as `app=web`, `tier in (a, b)` or `!legacy`, with commas between them";

fn tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let length = match rest.find(|c: char| SYMBOLS.contains(&c) || c.is_ascii_whitespace()) {
            Some(0) if rest.starts_with("==") || rest.starts_with("!=") => 2,
            Some(0) => 1,
            end => end.unwrap_or(rest.len()),
        };
        let token;
        (token, rest) = rest.split_at(length);
        (length > 0).then_some(token)
    })
}

fn is_name(text: &str, max_bytes: usize, inner: &[u8]) -> bool {
    let is_edge = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_alphanumeric);
    let bytes = text.as_bytes();
    bytes.len() <= max_bytes
        && is_edge(bytes.first())
        && is_edge(bytes.last())
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || inner.contains(byte))
}

fn is_key(key: &str) -> bool {
    let is_prefix = |prefix: &str| {
        prefix.len() <= 253
            && !prefix.contains(char::is_uppercase)
            && prefix.split('.').all(|label| is_name(label, usize::MAX, b"-"))
    };
    key.split_once('/')
        .map_or(is_name(key, 63, b"-_."), |(prefix, name)| is_prefix(prefix) && is_name(name, 63, b"-_."))
}

pub(crate) fn check(selector: &str) -> Result<(), &'static str> {
    let is_word = |token: &&str| !token.starts_with(SYMBOLS);
    let value = |value: &str| if is_name(value, 63, b"-_.") { Ok(()) } else { Err("a label's value is not valid") };
    let mut tokens = tokens(selector).peekable();
    if tokens.peek().is_none() {
        return Ok(());
    }
    loop {
        let negated = tokens.next_if_eq(&"!").is_some();
        if !is_key(tokens.next_if(is_word).ok_or(MALFORMED)?) {
            return Err("a label's key is not valid");
        }
        match tokens.next_if(|&token| token != "," && !negated) {
            None => {}
            Some("=" | "==") => tokens.next_if(is_word).map_or(Ok(()), value)?,
            Some("in" | "notin") => {
                tokens.next_if_eq(&"(").ok_or(MALFORMED)?;
                loop {
                    tokens.next_if(is_word).map_or(Ok(()), value)?;
                    match tokens.next() {
                        Some(",") => {}
                        Some(")") => break,
                        _ => return Err(MALFORMED),
                    }
                }
            }
            Some("!=") => return Err("CoreDNS has no `!=`, so write `KEY notin (VALUE)`"),
            Some(_) => return Err(MALFORMED),
        }
        match tokens.next() {
            None => return Ok(()),
            Some(",") => {}
            Some(_) => return Err(MALFORMED),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_are_read_as_kubernetes_reads_them() {
        for selector in ["a", "!a,b=", "example.org/a == b", "a in (b, c),d notin ()", "in in (in)"] {
            assert_eq!(check(selector), Ok(()), "{selector}");
        }
        for selector in ["a,", "a b", "a=b c=d", "a!=b", "a>1", "a in b", "a in (b", "A.b/c", "a=-b", "!a=b"] {
            assert!(check(selector).is_err(), "{selector}");
        }
    }
}
