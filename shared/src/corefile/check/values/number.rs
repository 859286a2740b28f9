//! Numbers and durations, as Go's `strconv` and `time` read them.

/// `strconv.Atoi`
pub fn integer(text: &str) -> Option<i64> {
    text.parse().ok()
}

/// `strconv.ParseUint` in base 10, which takes no sign.
pub fn unsigned(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

/// `strconv.ParseUint` in base 0, where a prefix chooses the base.
pub fn prefixed(text: &str) -> Option<u64> {
    if text.starts_with('_') || text.ends_with('_') || text.contains("__") || text.contains('+') {
        return None;
    }
    let text = text.replace('_', "").to_ascii_lowercase();
    let (digits, radix) = [("0x", 16), ("0o", 8), ("0b", 2)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((text.strip_prefix(prefix)?, radix)))
        .unwrap_or((&text, if text.starts_with('0') { 8 } else { 10 }));
    u64::from_str_radix(digits, radix).ok()
}

/// `strconv.ParseFloat`. A hexadecimal one passes as not-a-number, which no bound refuses.
pub fn float(text: &str) -> Option<f64> {
    let lower = text.trim_start_matches(['+', '-']).to_ascii_lowercase();
    if lower.starts_with("0x") && lower.contains('p') {
        return Some(f64::NAN);
    }
    text.parse().ok().filter(|value: &f64| value.is_finite() || lower.starts_with(['i', 'n']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_chooses_the_base() {
        let values = ["0xFF", "010", "0b1_1", "0", "09", "0x", "+1", "1_"].map(prefixed);
        assert_eq!(values, [Some(255), Some(8), Some(3), Some(0), None, None, None, None]);
    }
}
