//! What /metrics reports. No label holds text from a request, so the series are bounded.

use std::time::Duration;

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::request::Stage;

type Labels<const N: usize> = [(&'static str, &'static str); N];

#[derive(Debug)]
pub(crate) struct Metrics {
    registry: Registry,
    reviews: Family<Labels<3>, Counter>,
    latency: Family<Labels<1>, Histogram>,
    refusals: Family<Labels<1>, Counter>,
    pub certificate_expiry: Gauge,
    pub certificate_errors: Counter,
    pub api_server_reachable: Gauge,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("kcp_webhook"),
            reviews: Family::default(),
            // From 25 µs to past the registration's timeout.
            latency: Family::new_with_constructor(|| Histogram::new(exponential_buckets(25e-6, 2.0, 18))),
            refusals: Family::default(),
            certificate_expiry: Gauge::default(),
            certificate_errors: Counter::default(),
            api_server_reachable: Gauge::default(),
        };
        let registry = &mut metrics.registry;
        registry.register("reviews", "Reviews by verdict, before --mode is applied", metrics.reviews.clone());
        registry.register("review_duration_seconds", "From a review's headers to its answer", metrics.latency.clone());
        registry.register("refused_requests", "Requests whose body was not read", metrics.refusals.clone());
        let expiry = metrics.certificate_expiry.clone();
        registry.register("certificate_expiry_timestamp_seconds", "When the served certificate expires", expiry);
        let errors = metrics.certificate_errors.clone();
        registry.register("certificate_errors", "Failures to load, renew or publish a certificate", errors);
        let reachable = metrics.api_server_reachable.clone();
        registry.register("api_server_reachable", "Whether the API server answered the latest poll", reachable);
        metrics
    }

    pub(crate) fn reviews(&self, stage: Stage, verdict: &'static str, code: &'static str) -> Counter {
        self.reviews.get_or_create_owned(&[("stage", stage.name()), ("verdict", verdict), ("code", code)])
    }

    pub(crate) fn observe_latency(&self, stage: Stage, latency: Duration) {
        self.latency.get_or_create(&[("stage", stage.name())]).observe(latency.as_secs_f64());
    }

    pub(crate) fn refusals(&self, reason: &'static str) -> Counter {
        self.refusals.get_or_create_owned(&[("reason", reason)])
    }

    pub(crate) fn render(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("writing to a String succeeds");
        text
    }
}
