//! What the API server made of a proposed KCP.

use crate::{plan::Finding, rollout::codes};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DryRun {
    NotTried,
    Admitted,
    /// With the server's reasons.
    Refused(Vec<String>),
    /// Why it could not be made.
    Unavailable(String),
}

impl DryRun {
    /// Keeps the server's reasons, without the values that they quote.
    pub fn refused(message: &str) -> Self {
        let message = without_values(message);
        // Before an unknown field, the server names no object and blames the whole patch.
        let reasons = message.split_once("strict decoding error: ").map_or(&*message, |(_, reasons)| reasons);
        Self::Refused(reasons.lines().map(str::to_owned).collect())
    }

    pub fn finding(&self) -> Option<Finding> {
        match self {
            Self::NotTried | Self::Admitted => None,
            Self::Refused(reasons) => {
                let message = "the API server refuses the proposed KubeadmControlPlane";
                Some(codes::REFUSED.error(message).with_details(reasons.clone()))
            }
            Self::Unavailable(cause) => {
                let message = format!("the proposal could not go through a dry run ({cause})");
                let detail = "Cluster API's defaults were assumed, and no admission webhook was consulted";
                Some(codes::NOT_CHECKED.warning(message).with_details([detail.to_owned()]))
            }
        }
    }
}

/// Kubernetes quotes what it refuses, as in `Invalid value: {…}: why`, which may be a whole file.
fn without_values(message: &str) -> String {
    const MARK: &str = " value: ";
    let (mut shown, mut rest) = (String::new(), message);
    while let Some((before, value)) = rest.split_once(MARK) {
        let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
        let end = value.bytes().position(|byte| {
            in_string ^= byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            match byte {
                _ if in_string => {}
                b'{' | b'[' | b'(' => depth += 1,
                b'}' | b']' | b')' => depth = depth.saturating_sub(1),
                _ => return byte == b':' && depth == 0,
            }
            false
        });
        shown.extend([before, " value"]);
        rest = end.map_or("", |end| &value[end..]);
    }
    shown + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_keeps_its_reason_and_loses_its_value() {
        for value in
            [r#"v1beta1.File{Path:"/a", Content:"s3cret: \"}\": x"}"#, r#""s3cret: x""#, r#"{"content":"s3cret"}"#]
        {
            let message = format!("spec.files[0]: Invalid value: {value}: only one of content or contentFrom");
            assert_eq!(without_values(&message), "spec.files[0]: Invalid value: only one of content or contentFrom");
        }
        assert_eq!(without_values(r#"Duplicate value: {"passwd":"s3cret"}"#), "Duplicate value");
    }
}
