//! One request to the API server: its address, its reply, and what its failure means.

use std::time::Duration;

use derive_more::Display;
use http::{Method, header};
use hyper::body::Bytes;
use kcp_shared::{
    hint::{Command, Fix},
    kubernetes::{
        ServerError, items,
        reading::{JSON, escaped},
    },
};
use serde_json::Value;

use super::Cluster;
use crate::{connection::SendError, outcome::Failure};

pub(crate) const MERGE_PATCH: &str = "application/merge-patch+json";
pub(crate) const JSON_PATCH: &str = "application/json-patch+json";
/// How long a new credential is waited for. Each try runs the credential plugin.
const LOGIN_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Display)]
pub(crate) enum ApiError {
    /// The server answered, and refused. `fields` are the paths that it found invalid.
    #[display("{message}")]
    Refused { status: u16, message: String, fields: Vec<String>, retry_after: Option<Duration> },
    /// No answer came, so a write may or may not have been made.
    Unanswered(String),
    /// There is no credential, or the server is not trusted.
    #[display("{}", _0.message)]
    NotSent(Failure),
}

impl ServerError for ApiError {
    fn status(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            Self::Unanswered(_) | Self::NotSent(_) => None,
        }
    }

    fn not_found(message: String) -> Self {
        Self::refused(404, message)
    }

    fn not_json() -> Self {
        Self::Unanswered("the reply is not JSON: is this a Kubernetes API server?".to_owned())
    }
}

impl ApiError {
    pub(crate) fn refused(status: u16, message: impl ToString) -> Self {
        Self::Refused { status, message: message.to_string(), fields: Vec::new(), retry_after: None }
    }

    /// Whether the same request may succeed later.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Refused { retry_after: Some(_), .. })
            || self.status().is_none_or(|status| status == 429 || status >= 500)
    }

    /// How long to pause before attempt number `attempt + 1`.
    pub(crate) fn pause(&self, attempt: u32) -> Duration {
        match self {
            Self::Refused { retry_after: Some(asked), .. } => (*asked).min(Duration::from_secs(10)),
            Self::NotSent(_) => LOGIN_PAUSE,
            _ => Duration::from_millis(100 << attempt.min(4)),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Call {
    method: Method,
    path: String,
    content_type: &'static str,
    accept: &'static str,
    body: Bytes,
}

pub(crate) struct Reply {
    pub body: Bytes,
    pub warnings: Vec<String>,
}

impl Reply {
    pub(crate) fn json(&self) -> Result<Value, ApiError> {
        serde_json::from_slice(&self.body).map_err(|_| ApiError::not_json())
    }
}

impl Call {
    pub(crate) fn new(method: Method, path: impl Into<String>) -> Self {
        Self { method, path: path.into(), content_type: JSON, accept: JSON, body: Bytes::new() }
    }

    pub(crate) fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path)
    }

    pub(crate) fn with_json(self, body: &impl serde::Serialize) -> Self {
        Self { body: serde_json::to_vec(body).expect("plain data has a JSON form").into(), ..self }
    }

    pub(crate) fn patch(path: impl Into<String>, content_type: &'static str, body: &impl serde::Serialize) -> Self {
        Self { content_type, ..Self::new(Method::PATCH, path).with_json(body) }
    }

    /// Spares the server encoding, and us reading, an object of which only the metadata matters.
    pub(crate) fn for_metadata(self) -> Self {
        Self { accept: "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1, application/json", ..self }
    }

    pub(crate) fn accepting(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    pub(crate) fn with_query(mut self, name: &str, value: &str) -> Self {
        let separator = if self.path.contains('?') { '&' } else { '?' };
        self.path = format!("{}{separator}{name}={}", self.path, escaped(value));
        self
    }
}

impl Cluster {
    /// One attempt.
    pub(crate) async fn send(&self, call: &Call) -> Result<Reply, ApiError> {
        let request = http::Request::builder()
            .method(&call.method)
            .uri(&call.path)
            .header(header::ACCEPT, call.accept)
            .header(header::CONTENT_TYPE, call.content_type)
            .header(header::USER_AGENT, concat!("kubectl-kcp/", env!("CARGO_PKG_VERSION")))
            .body(call.body.clone())
            .map_err(|error| ApiError::refused(400, error))?;
        let connection = &self.connection;
        let (head, body) = match connection.send(&request).await {
            Ok(response) => response.into_parts(),
            Err(SendError::Network(cause)) => return Err(ApiError::Unanswered(cause)),
            Err(SendError::Setup(failure)) => return Err(ApiError::NotSent(failure)),
        };
        if head.status.is_success() {
            let warning =
                |value: &http::HeaderValue| serde_json::from_slice(value.as_bytes().strip_prefix(b"299 - ")?).ok();
            let warnings = head.headers.get_all(header::WARNING).iter().filter_map(warning).collect();
            return Ok(Reply { body, warnings });
        }
        let status = serde_json::from_slice::<Value>(&body).unwrap_or_default();
        let asked_pause = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let causes = items(&status["details"]["causes"]).iter();
        Err(ApiError::Refused {
            fields: causes.filter_map(|cause| cause["field"].as_str().map(str::to_owned)).collect(),
            status: head.status.as_u16(),
            message: status["message"].as_str().map_or_else(|| head.status.to_string(), str::to_owned),
            retry_after: match head.status.as_u16() {
                // A run that has begun outlasts the moment between one credential and the next.
                401 => connection.may_be_accepted_again().then_some(LOGIN_PAUSE),
                _ => asked_pause.map(Duration::from_secs),
            },
        })
    }

    /// Why a command cannot go on after this error.
    pub(crate) fn failure(&self, error: &ApiError) -> Failure {
        let server = &self.connection.destination;
        if let ApiError::NotSent(failure) = error {
            return failure.clone();
        }
        let Some(status) = error.status() else {
            let version = Command::kubectl(["version"]);
            let fix = Fix::quoting("check --context and the network with ", version, ", or pass -f to plan from files");
            return Failure::new(format!("cannot reach the API server at {server}: {error}"))
                .with_fix(Fix::of_flags(fix));
        };
        let failure = Failure::new(match status {
            401 => format!("the API server at {server} does not accept the credentials"),
            _ => format!("the API server at {server} answered {status}: {error}"),
        });
        let readyz = Command::kubectl(["get", "--raw", "/readyz"]);
        failure.with_fix(match (status, server.plain_http_advice()) {
            (300..400, _) => "redirects are not followed: give the server's final address".into(),
            (400 | 401, Some(advice)) => advice.into(),
            (401, None) => Fix::of_flags("log in again, or choose another --context"),
            _ => Fix::quoting("check its health with ", readyz, ", and try again"),
        })
    }
}
