//! The plain faults of an expression in `view` or `template`.

use crate::corefile::{go, model::Word};

/// The names that mean something without being called.
const NAMES: &str = "true false nil incidr metadata type name class proto size client_ip port id opcode do bufsize \
                     server_ip server_port $env";
const WORD_OPERATORS: &str = "and or not in matches contains startsWith endsWith";
/// The language's own, of every release.
const FUNCTIONS: &str = "all none any one filter map find findIndex findLast findLastIndex count sum groupBy sortBy \
                         reduce len abs ceil floor round int float string trim trimPrefix trimSuffix upper lower split \
                         splitAfter replace repeat join indexOf lastIndexOf hasPrefix hasSuffix max min mean median \
                         toJSON fromJSON toBase64 fromBase64 now duration date timezone first last get take keys values \
                         toPairs fromPairs reverse uniq concat flatten sort bitnot bitand bitor bitxor bitnand bitshl \
                         bitshr bitushr";

fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// Whether the word has a meaning of its own, and so cannot name a variable.
pub(crate) fn is_reserved(word: &str) -> bool {
    [NAMES, WORD_OPERATORS, FUNCTIONS, "let if else"].iter().any(|list| listed(list, word))
}

/// The most work that checking a line of these words takes: each name is looked for in every list.
pub(crate) fn work(words: &[Word]) -> usize {
    words.iter().map(|word| 400 * (word.text.len() + 1)).sum()
}

/// `is_defined` tells the names that the plugin adds.
pub(crate) fn check(expression: &str, is_defined: &dyn Fn(&str) -> bool) -> Result<(), &'static str> {
    let is_word_char = |c: char| c.is_alphanumeric() || "_$".contains(c);
    let mut open = Vec::new();
    let (mut after_value, mut previous) = (false, ' ');
    let mut rest = expression.trim();
    while let Some(c) = rest.chars().next() {
        let mut length = c.len_utf8();
        let is_value = match c {
            '/' if rest.starts_with("//") || rest.starts_with("/*") => return Ok(()),
            '\'' | '"' | '`' => {
                length = go::quoted_length(c, &rest[1..], true)?;
                true
            }
            _ if is_word_char(c) => {
                length = rest.find(|c| !is_word_char(c)).unwrap_or(rest.len());
                let (word, after) = rest.split_at(length);
                let is_operator = listed(WORD_OPERATORS, word);
                let needs_no_meaning = c.is_ascii_digit()
                    || matches!(previous, '.' | '#')
                    || after.trim_start().starts_with([':', '\'', '"']) && !after_value;
                if matches!(word, "let" | "if") || word.eq_ignore_ascii_case("b") {
                    return Ok(());
                } else if !needs_no_meaning && !is_reserved(word) && !is_defined(word) {
                    if after.starts_with('(') {
                        return Err("it calls an unknown function");
                    }
                    return Err("it has an unknown name; text goes in single quotes, as CoreDNS removes double ones");
                }
                !is_operator
            }
            '(' | '[' | '{' => {
                open.push(c);
                false
            }
            ')' | ']' | '}' => {
                if !matches!((open.pop(), c), (Some('('), ')') | (Some('['), ']') | (Some('{'), '}')) {
                    return Err("its brackets do not match");
                }
                after_value = false;
                true
            }
            '=' if !rest.starts_with("==") && !"=!<>".contains(previous) => return Err("comparison is written `==`"),
            _ => false,
        };
        if is_value && after_value {
            return Err("an operator is missing between two values");
        }
        (after_value, previous) = (is_value, c);
        rest = rest[length..].trim_start();
    }
    if !open.is_empty() {
        Err("its brackets do not match")
    } else if after_value || matches!(previous, '.' | ';') {
        Ok(())
    } else {
        Err("it ends where a value should follow")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_faults_are_refused() {
        for expression in [
            "incidr(client_ip(), '10.0.0.0/8') && type() not in ['A', 'AAAA']",
            r"name() matches '^a\'\\.' or !do() ? size() >= 1.5e3 : {a: 1}.a == 0x1",
            "any([1], {# > 0}) || let x = 1; x",
        ] {
            assert_eq!(check(expression, &|_| false), Ok(()), "{expression}");
        }
        for expression in
            ["", "type() == A", "type() = 'A'", "incidr(client_ip(), '::1'", "'a", "1 2", "do() &&", "doo()"]
        {
            assert!(check(expression, &|_| false).is_err(), "{expression}");
        }
    }
}
