//! Writes the answer to an AdmissionReview.

use base64::prelude::{BASE64_STANDARD, Engine};
use kcp_shared::admission::Answer;
use serde::Serialize;

/// What the audit log keeps of a denial, an override or a patch.
#[derive(Serialize)]
pub(crate) struct Audit {
    pub verdict: &'static str,
    pub code: &'static str,
    pub mode: &'static str,
}

pub(crate) fn encode(uid: &str, answer: &Answer, audit: Option<Audit>) -> Vec<u8> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Review<'a> {
        api_version: &'static str,
        kind: &'static str,
        response: Response<'a>,
    }
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Response<'a> {
        uid: &'a str,
        allowed: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<Status<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        patch_type: Option<&'static str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        patch: Option<String>,
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        warnings: &'a [String],
        #[serde(skip_serializing_if = "Option::is_none")]
        audit_annotations: Option<Audit>,
    }
    #[derive(Serialize)]
    struct Status<'a> {
        code: u16,
        message: &'a str,
    }
    let response = Response {
        uid,
        allowed: answer.denial.is_none(),
        status: answer.denial.as_deref().map(|message| Status { code: 403, message }),
        patch_type: answer.patch.as_ref().map(|_| "JSONPatch"),
        patch: answer.patch.as_ref().map(|patch| BASE64_STANDARD.encode(patch.to_string())),
        warnings: &answer.warnings,
        audit_annotations: audit,
    };
    let review = Review { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response };
    serde_json::to_vec(&review).expect("strings and numbers serialise")
}
