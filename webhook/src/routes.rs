//! The paths that the two listeners serve.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, StatusCode, header};
use hyper::body::Incoming;

use crate::{
    cache::Cache,
    certificates::Certificates,
    metrics::Metrics,
    reviewer::{Reviewer, Stage},
    server::{
        Lifecycle, Reply, Routes,
        body::{BodyError, Budget},
    },
};

pub struct ReviewRoutes {
    reviewer: Reviewer,
    metrics: Arc<Metrics>,
    budget: Budget,
}

impl ReviewRoutes {
    pub fn new(reviewer: Reviewer, metrics: Arc<Metrics>) -> Self {
        Self { reviewer, metrics, budget: Budget::new() }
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
        let patience = patience(request.uri().query());
        match self.budget.read(request.into_body()).await {
            Ok(body) => {
                let answer = self.reviewer.review(stage, &body.bytes, patience).await;
                self.metrics.observe_latency(stage, started.elapsed());
                reply(StatusCode::OK, "application/json", answer)
            }
            Err(cause) => {
                let (status, reason) = match cause {
                    BodyError::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "too-large"),
                    BodyError::TooSlow => (StatusCode::REQUEST_TIMEOUT, "too-slow"),
                    BodyError::Truncated => (StatusCode::BAD_REQUEST, "truncated"),
                    BodyError::Busy => (StatusCode::SERVICE_UNAVAILABLE, "busy"),
                };
                self.metrics.count_refusal(reason);
                text(status, &cause.to_string())
            }
        }
    }
}

/// The API server says how long it will wait, as `?timeout=2s`, and never waits over 30 seconds.
fn patience(query: Option<&str>) -> Duration {
    let seconds = query.and_then(|query| query.strip_prefix("timeout=")?.strip_suffix('s')?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(2).clamp(1, 30))
}

pub struct AdminRoutes {
    pub metrics: Arc<Metrics>,
    pub cache: Arc<Cache>,
    pub certificates: Arc<Certificates>,
    pub lifecycle: Arc<Lifecycle>,
}

impl AdminRoutes {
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
