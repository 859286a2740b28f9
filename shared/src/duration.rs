//! Durations as Go writes them, in Corefiles, in objects and in flags.

pub(crate) const SECOND: i64 = 1_000_000_000;

/// `time.ParseDuration`, in nanoseconds.
pub(crate) fn nanoseconds(text: &str) -> Option<i64> {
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
        let whole = if whole.is_empty() { 0 } else { whole.parse::<i64>().ok()? };
        let fraction = &fraction[..fraction.len().min(18)];
        let part =
            i128::from(fraction.parse::<i64>().unwrap_or(0)) * i128::from(unit) / 10i128.pow(fraction.len() as u32);
        total = total.checked_add(whole.checked_mul(unit)?)?.checked_add(part as i64)?;
        rest = after;
        if rest.is_empty() {
            return Some(if text.starts_with('-') { -total } else { total });
        }
    }
}

/// A duration, or a bare number of seconds.
pub(crate) fn nanoseconds_or_seconds(text: &str) -> Option<i64> {
    text.parse::<i64>().map_or_else(|_| nanoseconds(text), |seconds| seconds.checked_mul(SECOND))
}

/// The value of a flag, as kubectl takes it.
pub fn of_flag(text: &str) -> Result<std::time::Duration, &'static str> {
    let length = nanoseconds_or_seconds(text).and_then(|length| u64::try_from(length).ok());
    length.map(std::time::Duration::from_nanos).ok_or("expected a duration such as 30s, 5m or 1h30m")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_go_reads_them() {
        for (text, nanos) in [("0", 0), ("-0", 0), ("1h.5m", 3630 * SECOND), ("+1.s", SECOND), ("-2µs", -2000)] {
            assert_eq!(nanoseconds(text), Some(nanos), "{text}");
        }
        for text in ["", "5", "00", "s", ".s", "--1s", "1s0", "1d", "1S", "1 s", "2562048h"] {
            assert_eq!(nanoseconds(text), None, "{text}");
        }
    }
}
