//! The paths that the two listeners serve.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, StatusCode, header};
use hyper::body::Incoming;
use tokio::time::Instant;

use crate::{
    cache::Cache,
    certificates::Certificates,
    metrics::Metrics,
    request::Stage,
    reviewer::{Patience, Reviewer},
    server::{
        Lifecycle, Reply, Routes,
        body::{BodyError, Memory, Read},
    },
};

pub(crate) struct ReviewRoutes {
    reviewer: Reviewer,
    metrics: Arc<Metrics>,
    memory: Memory,
}

impl ReviewRoutes {
    pub(crate) fn new(reviewer: Reviewer, metrics: Arc<Metrics>) -> Self {
        for reason in BodyError::ALL.map(BodyError::label) {
            metrics.refusals(reason);
        }
        Self { reviewer, metrics, memory: Memory::new() }
    }
}

impl Routes for ReviewRoutes {
    const CONNECTIONS: usize = 512;

    async fn answer(&self, request: Request<Incoming>) -> Reply {
        let started = Instant::now();
        let stage = match request.uri().path() {
            "/validate" => Stage::Validate,
            "/mutate" => Stage::Mutate,
            _ => return text(StatusCode::NOT_FOUND, "this port serves /validate and /mutate"),
        };
        if request.method() != Method::POST {
            let mut refusal = text(StatusCode::METHOD_NOT_ALLOWED, "POST an AdmissionReview");
            refusal.headers_mut().insert(header::ALLOW, HeaderValue::from_static("POST"));
            return refusal;
        }
        let patience = Patience { since: started, length: patience(request.uri().query()) };
        let answer = match self.memory.read(request.into_body(), patience.deadline()).await {
            Ok(Read::Whole(body)) => self.reviewer.review(stage, body, patience).await,
            Ok(Read::Start(start)) => self.reviewer.too_busy(stage, &start.bytes),
            Err(cause) => {
                let status = match cause {
                    BodyError::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
                    BodyError::TooSlow => StatusCode::REQUEST_TIMEOUT,
                    BodyError::Truncated => StatusCode::BAD_REQUEST,
                    BodyError::Busy => StatusCode::SERVICE_UNAVAILABLE,
                };
                self.metrics.refusals(cause.label()).inc();
                return text(status, &cause.to_string());
            }
        };
        self.metrics.observe_latency(stage, started.elapsed());
        reply(StatusCode::OK, "application/json", answer)
    }
}

/// The API server says how long it will wait, as `?timeout=2s`, and never waits over 30 seconds.
fn patience(query: Option<&str>) -> Duration {
    let seconds = query.and_then(|query| query.strip_prefix("timeout=")?.strip_suffix('s')?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(2).clamp(1, 30))
}

pub(crate) struct AdminRoutes {
    pub metrics: Arc<Metrics>,
    pub cache: Arc<Cache>,
    pub certificates: Arc<Certificates>,
    pub lifecycle: Arc<Lifecycle>,
}

impl AdminRoutes {
    /// Losing the API server later is no reason. A ready replica still applies the version rules and says
    /// what it did not check, where no replica would be skipped in silence, or block a repair.
    fn why_not_ready(&self) -> Option<&'static str> {
        if !self.lifecycle.is_serving() {
            Some("shutting down")
        } else if !self.cache.is_filled() {
            Some("waiting for the API server to list CoreDNS's objects")
        } else if !self.certificates.are_valid() {
            Some("waiting for a valid serving certificate")
        } else {
            None
        }
    }
}

impl Routes for AdminRoutes {
    const CONNECTIONS: usize = 64;

    async fn answer(&self, request: Request<Incoming>) -> Reply {
        match request.uri().path() {
            "/healthz" => text(StatusCode::OK, "ok"),
            "/readyz" => match self.why_not_ready() {
                Some(reason) => text(StatusCode::SERVICE_UNAVAILABLE, reason),
                None => text(StatusCode::OK, "ok"),
            },
            "/metrics" => {
                let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
                reply(StatusCode::OK, format, self.metrics.render())
            }
            _ => text(StatusCode::NOT_FOUND, "this port serves /healthz, /readyz and /metrics"),
        }
    }
}

fn text(status: StatusCode, line: &str) -> Reply {
    reply(status, "text/plain; charset=utf-8", format!("{line}\n"))
}

fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Reply::new(body.into().into());
    *reply.status_mut() = status;
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}
