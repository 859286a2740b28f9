//! Limits on JSON, which takes far more memory once it is read than the `{}` that it can be read from.

/// Real reviews of CoreDNS's objects have about 500 values.
pub(crate) const MOST_VALUES: usize = 20_000;

pub(crate) fn has_more_values_than(limit: usize, json: &[u8]) -> bool {
    // A value and its comma take two bytes.
    json.len() > 2 * limit && values_up_to(limit + 1, json) > limit
}

/// Counts the commas and opening brackets outside strings.
pub(crate) fn values_up_to(most: usize, json: &[u8]) -> usize {
    let (mut in_string, mut escaped) = (false, false);
    let separators = json.iter().filter(|&&byte| {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        !in_string && matches!(byte, b',' | b'[' | b'{')
    });
    separators.take(most).count()
}
