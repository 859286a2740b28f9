//! Go's `path/filepath`, as far as imports need it.

/// The path that `pattern` names when the file `importer` imports it.
pub(crate) fn resolve_path(importer: &str, pattern: &str) -> String {
    let folder =
        if pattern.starts_with('/') { "" } else { importer.rfind('/').map_or("", |slash| &importer[..=slash]) };
    let rooted = folder.starts_with('/') || pattern.starts_with('/');
    let mut parts: Vec<&str> = Vec::new();
    for part in folder.split('/').chain(pattern.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|&last| last != "..") => drop(parts.pop()),
            ".." if rooted => {}
            _ => parts.push(part),
        }
    }
    let path = [if rooted { "/" } else { "" }, &parts.join("/")].concat();
    if path.is_empty() { ".".into() } else { path }
}

/// Go's `filepath.Match`: `*`, `?` and `[a-z]` match within one element of the path. A malformed
/// pattern matches nothing.
pub fn glob_matches(pattern: &str, path: &str) -> bool {
    pattern.split('/').count() == path.split('/').count()
        && pattern.split('/').zip(path.split('/')).all(|(pattern, name)| element_matches(pattern, name))
}

fn element_matches(mut pattern: &str, mut name: &str) -> bool {
    let mut last_star = None;
    loop {
        if let Some(rest) = pattern.strip_prefix('*') {
            pattern = rest;
            last_star = Some((rest, name));
            continue;
        }
        let Some(c) = name.chars().next() else { return pattern.is_empty() };
        if let Some(rest) = after_matching(pattern, c) {
            (pattern, name) = (rest, &name[c.len_utf8()..]);
        } else if let Some((after_star, from)) = last_star {
            (pattern, name) = (after_star, &from[from.ceil_char_boundary(1)..]);
            last_star = Some((pattern, name));
        } else {
            return false;
        }
    }
}

/// The rest of the pattern, if its first item matches `c`.
fn after_matching(pattern: &str, c: char) -> Option<&str> {
    fn class_char(chars: &mut std::str::Chars) -> Option<char> {
        match chars.next()? {
            '\\' => chars.next(),
            '-' | ']' => None,
            other => Some(other),
        }
    }
    let mut chars = pattern.chars();
    let matched = match chars.next()? {
        '?' => true,
        '\\' => chars.next()? == c,
        '[' => {
            let negated = chars.as_str().starts_with('^') && chars.next().is_some();
            let mut inside = false;
            loop {
                let low = class_char(&mut chars)?;
                let is_range = chars.as_str().starts_with('-') && chars.next().is_some();
                let high = if is_range { class_char(&mut chars)? } else { low };
                inside |= (low..=high).contains(&c);
                if chars.as_str().starts_with(']') && chars.next().is_some() {
                    break inside != negated;
                }
            }
        }
        literal => literal == c,
    };
    matched.then_some(chars.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imports_are_relative_to_the_importing_file() {
        assert_eq!(resolve_path("/etc/coredns/Corefile", "custom/*.server"), "/etc/coredns/custom/*.server");
        assert_eq!(resolve_path("/etc/coredns/Corefile", "/x/./y//../z"), "/x/z");
        assert_eq!(resolve_path("/Corefile", "../../a"), "/a");
        assert_eq!(resolve_path("Corefile", "./a"), "a");
        assert_eq!(resolve_path("conf/Corefile", "../../a"), "../a");
    }

    #[test]
    fn globs_stay_within_one_path_element() {
        for (pattern, path) in
            [("a/*.é", "a/.x.é.é"), ("*", ""), ("?[a-c][^x]", "ébé"), (r"\*[\]]", "*]"), ("*a*b", "aab")]
        {
            assert!(glob_matches(pattern, path), "{pattern}");
        }
        for (pattern, path) in [("*", "a/b"), ("a?", "a"), ("[a", "a"), ("[]a]", "a"), ("*.x", "a.xy"), ("[^a]", "a")] {
            assert!(!glob_matches(pattern, path), "{pattern}");
        }
    }
}
