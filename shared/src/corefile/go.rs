//! Numbers, addresses and strings, as Go reads them.

use std::net::{IpAddr, Ipv4Addr};

use super::{Release, knowledge::Behaviour};

/// `strconv.Atoi`
pub(crate) fn integer(text: &str) -> Option<i64> {
    text.parse().ok()
}

/// `strconv.ParseUint` in base 10, which takes no sign.
pub(crate) fn unsigned(text: &str) -> Option<u64> {
    if text.starts_with('+') { None } else { text.parse().ok() }
}

/// `strconv.ParseUint` in base 0, where a prefix chooses the base.
pub(crate) fn prefixed(text: &str) -> Option<u64> {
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
pub(crate) fn float(text: &str) -> Option<f64> {
    let lower = text.trim_start_matches(['+', '-']).to_ascii_lowercase();
    if lower.starts_with("0x") && lower.contains('p') {
        return Some(f64::NAN);
    }
    text.parse().ok().filter(|value: &f64| value.is_finite() || lower.starts_with(['i', 'n']))
}

/// `net.ParseIP`
pub(crate) fn ip(text: &str, release: Release) -> Option<IpAddr> {
    text.parse().ok().or_else(|| {
        let mut octets = text.split('.').map(|octet| u8::try_from(unsigned(octet)?).ok());
        let ip = Ipv4Addr::new(octets.next()??, octets.next()??, octets.next()??, octets.next()??);
        (octets.next().is_none() && release.has(Behaviour::PaddedOctets)).then_some(ip.into())
    })
}

/// An address that may end in `%zone`.
pub(crate) fn scoped_ip(text: &str, release: Release) -> Option<IpAddr> {
    ip(text.rsplit_once('%').map_or(text, |(address, _)| address), release)
}

/// `net.ParseCIDR`: the address as written, and the length of the prefix.
pub(crate) fn cidr(text: &str, release: Release) -> Option<(IpAddr, u32)> {
    let (address, bits) = text.split_once('/')?;
    let (address, bits) = (ip(address, release)?, unsigned(bits)?);
    (bits <= if address.is_ipv4() { 32 } else { 128 }).then_some((address, bits as u32))
}

/// `net.SplitHostPort`, which judges neither part.
pub(crate) fn split_host_port(text: &str) -> Option<(&str, &str)> {
    let (host, port) = text.rsplit_once(':')?;
    let host = match host.strip_prefix('[') {
        Some(bracketed) => bracketed.strip_suffix(']')?,
        None if host.contains(':') => return None,
        None => host,
    };
    (!host.contains(['[', ']']) && !port.contains(['[', ']'])).then_some((host, port))
}

/// The length of a string or character constant, given what follows its opening quote.
pub(crate) fn quoted_length(quote: char, after: &str, may_span_lines: bool) -> Result<usize, &'static str> {
    let mut chars = after.char_indices();
    while let Some((index, c)) = chars.next() {
        match c {
            _ if c == quote => return Ok(index + 2),
            '\\' if quote != '`' => drop(chars.next()),
            '\n' if !may_span_lines => break,
            _ => {}
        }
    }
    Err("a string is not closed")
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
