//! Numbers and durations, as Go's `strconv` and `time` read them.

pub const SECOND: i64 = 1_000_000_000;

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

/// `time.ParseDuration`, in nanoseconds.
pub fn duration(text: &str) -> Option<i64> {
    fn digits(text: &str) -> (&str, &str) {
        text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
    }
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let mut total: i64 = 0;
    loop {
        let (whole, after) = digits(rest);
        let (fraction, after) = after.strip_prefix('.').map_or(("", after), digits);
        let (unit, after) = after.split_at(after.find(|c: char| c == '.' || c.is_ascii_digit()).unwrap_or(after.len()));
        let unit = match unit {
            _ if whole.is_empty() && fraction.is_empty() => return None,
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => 60 * SECOND,
            "h" => 3600 * SECOND,
            _ => return None,
        };
        let whole = if whole.is_empty() { 0 } else { integer(whole)? };
        let fraction = &fraction[..fraction.len().min(18)];
        let part = i128::from(integer(fraction).unwrap_or(0)) * i128::from(unit) / 10i128.pow(fraction.len() as u32);
        total = total.checked_add(whole.checked_mul(unit)?)?.checked_add(part as i64)?;
        rest = after;
        if rest.is_empty() {
            return Some(if text.starts_with('-') { -total } else { total });
        }
    }
}

/// A duration, or a bare number of seconds.
pub fn seconds(text: &str) -> Option<i64> {
    integer(text).map_or_else(|| duration(text), |seconds| seconds.checked_mul(SECOND))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_go_reads_them() {
        for (text, nanos) in [("0", 0), ("-0", 0), ("1h.5m", 3630 * SECOND), ("+1.s", SECOND), ("-2µs", -2000)] {
            assert_eq!(duration(text), Some(nanos), "{text}");
        }
        for text in ["", "5", "00", "s", ".s", "--1s", "1s0", "1d", "1S", "1 s", "2562048h"] {
            assert_eq!(duration(text), None, "{text}");
        }
    }

    #[test]
    fn a_prefix_chooses_the_base() {
        let values = ["0xFF", "010", "0b1_1", "0", "09", "0x", "+1", "1_"].map(prefixed);
        assert_eq!(values, [Some(255), Some(8), Some(3), Some(0), None, None, None, None]);
    }
}
