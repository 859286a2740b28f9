//! Certificates that the replicas issue, share through a Secret, and renew without a gap.
//!
//! There is no leader. Every write is conditional on what was read, so of two replicas that renew
//! at once, one wins and the other takes its result. Each then works through the same steps:
//!
//! 1. Add the Secret's CA to `caBundle`, beside the earlier one.
//! 2. Once every API server has had time to see that, serve the Secret's certificate.
//! 3. Once every replica has had time to do so, drop the earlier CA.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Client,
    api::PostParams,
    runtime::{WatchStreamExt, watcher},
};
use tokio::time::{Instant, sleep, timeout};
use tracing::info;

use super::{
    Certificates,
    generation::{Ca, Generation, Trust},
};
use crate::{
    api_server::{self, named},
    cache::Cache,
    options::Options,
    registration::Registrations,
};

const LONGEST_SETTLING: Duration = Duration::from_secs(30);
const LONGEST_OVERLAP: Duration = Duration::from_hours(1);
const ROUND_TIME: Duration = Duration::from_secs(20);
/// Bounds the rate of writes if something else keeps undoing ours.
const PAUSE: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
enum RoundError {
    #[error("{}", api_server::failure(.0))]
    Api(#[from] kube::Error),
    #[error("cannot issue a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("the Secret does not hold the certificate that was just written to it")]
    Altered,
    #[error("the API server did not answer in time")]
    Timeout,
}

pub(crate) struct Manager {
    secrets: Api<Secret>,
    secret_name: String,
    registrations: Registrations,
    host: String,
    lifetime: Duration,
    certificates: Arc<Certificates>,
    cache: Arc<Cache>,
    served: Option<Ca>,
    /// The Secret's CA, and since when this replica has known the registrations to trust it.
    published: Option<(Ca, Instant)>,
}

impl Manager {
    pub(crate) fn new(client: Client, options: &Options, certificates: Arc<Certificates>, cache: Arc<Cache>) -> Self {
        Self {
            secrets: Api::namespaced(client.clone(), &options.service_namespace),
            secret_name: format!("{}-tls", options.service_name),
            registrations: Registrations::new(client, &options.service_name, &options.guarded()),
            host: format!("{}.{}.svc", options.service_name, options.service_namespace),
            lifetime: options.certificate_lifetime,
            certificates,
            cache,
            served: None,
            published: None,
        }
    }

    fn settling(&self) -> Duration {
        LONGEST_SETTLING.min(self.lifetime / 12)
    }

    fn overlap(&self) -> Duration {
        LONGEST_OVERLAP.min(self.lifetime / 3)
    }

    pub(crate) async fn run(mut self) {
        let secret = watcher(self.secrets.clone(), named(&self.secret_name)).default_backoff().map(drop).boxed();
        let mut changes = stream::select(secret, self.registrations.changes());
        loop {
            let wait = match timeout(ROUND_TIME, self.round()).await.unwrap_or(Err(RoundError::Timeout)) {
                Ok(()) => self.settling() / 2,
                // Another replica wrote first.
                Err(RoundError::Api(kube::Error::Api(status))) if status.code == 409 => Duration::ZERO,
                Err(cause) => {
                    self.certificates.report(cause);
                    self.settling() / 6
                }
            };
            sleep(PAUSE).await;
            let _ = timeout(wait, changes.next()).await;
            while let Some(Some(())) = changes.next().now_or_never() {}
        }
    }

    async fn round(&mut self) -> Result<(), RoundError> {
        // In this order, a CA in a bundle is never newer than the Secret, so it is never dropped
        // by a replica that has yet to learn of it.
        let registrations = self.registrations.read().await?;
        let latest = self.current_generation().await?;

        let published_since = self.published.as_ref().filter(|(ca, _)| *ca == latest.ca).map(|(_, since)| *since);
        let published_for = published_since.map_or(Duration::ZERO, |since| since.elapsed());
        let trust = Trust {
            required: self.served.iter().chain([&latest.ca]).collect(),
            keep_others: published_for < self.overlap(),
            now: Timestamp::now(),
        };
        let kubernetes = self.cache.state().kubernetes;
        for registration in registrations {
            registration.correct(|bundle| trust.corrected_bundle(bundle), kubernetes).await?;
        }
        self.published = Some((latest.ca.clone(), published_since.unwrap_or_else(Instant::now)));

        let may_switch = published_for >= self.settling() || !self.certificates.are_valid();
        if may_switch && self.served.as_ref() != Some(&latest.ca) {
            self.certificates.serve(latest.pair);
            self.served = Some(latest.ca);
        }
        Ok(())
    }

    /// What the Secret holds, after renewing it if it is missing, damaged or due.
    async fn current_generation(&self) -> Result<Generation, RoundError> {
        let now = Timestamp::now();
        let read = |secret: &Secret| Generation::read(secret.data.as_ref()?, &self.host, now);
        let stored = self.secrets.get_opt(&self.secret_name).await?;
        if let Some(generation) = stored.as_ref().and_then(read)
            && generation.pair.expires > now + self.lifetime / 3
        {
            return Ok(generation);
        }
        let issued = Generation::issue(&self.host, now, self.lifetime)?;
        let written = if let Some(mut secret) = stored {
            secret.data.get_or_insert_default().extend(issued);
            self.secrets.replace(&self.secret_name, &PostParams::default(), &secret).await?
        } else {
            let mut secret =
                Secret { data: Some(issued), type_: Some("kubernetes.io/tls".into()), ..Secret::default() };
            secret.metadata.name = Some(self.secret_name.clone());
            self.secrets.create(&PostParams::default(), &secret).await?
        };
        info!(secret = self.secret_name, "issued a CA and a serving certificate");
        read(&written).ok_or(RoundError::Altered)
    }
}
