//! The objects beside the one under review: watched all the time, and read afresh on demand.
//!
//! A watch whose connection has gone silent looks just like one with no news. So what is watched is
//! trusted only for a moment after a fresh reading has agreed with it.

mod settings;
mod sources;

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, future::join_all};
use kcp_shared::{
    admission::{ClusterState, Guarded},
    corefile::Network,
    version::Version,
};
use kube::{
    Client,
    api::ListParams,
    runtime::watcher::{self, Event, watcher},
};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{info, warn};

use self::{
    settings::Settings,
    sources::{Object, Part, Source, WatchedSet, store},
};
use crate::{api_server, metrics::Metrics, options::Options};

const TRUST: Duration = Duration::from_secs(1);
const VERSION_POLL: Duration = Duration::from_secs(10);
const VERSION_WAIT: Duration = Duration::from_secs(3);
const LISTING_WAIT: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(8);
const WORTH_ASKING_FIRST: usize = 128 * 1024;
const PAGE: u32 = 50;
const OUT_OF_REACH: &str = "the API server is out of reach";

/// One object, as its watch last saw it.
#[derive(Clone)]
struct Kept {
    resource_version: Option<String>,
    /// Of its JSON.
    bytes: usize,
    part: Part,
}

struct Watched {
    state: Arc<ClusterState>,
    /// What `state` was made from. By name. A subject is missing until it has been listed.
    objects: BTreeMap<WatchedSet, BTreeMap<Option<String>, Kept>>,
    /// Those whose watch is not running, so that what is known of them may be old.
    interrupted: BTreeSet<WatchedSet>,
    /// When the latest fresh reading began, if it agreed with `state`.
    confirmed: Option<Instant>,
}

pub(crate) struct Cache {
    client: Option<Client>,
    guarded: Guarded,
    sources: Vec<Source>,
    watched: Mutex<Watched>,
    /// The latest fresh reading, and when it began.
    fresh: tokio::sync::Mutex<Option<(Instant, Arc<ClusterState>)>>,
}

impl Cache {
    pub(crate) fn start(client: Option<Client>, options: &Options, metrics: Arc<Metrics>) -> Arc<Self> {
        let guarded = options.guarded();
        let sources = client.as_ref().map_or_else(Vec::new, |client| sources::all(client, options));
        let interrupted = sources.iter().map(|source| source.subject.clone()).collect();
        let reason = if client.is_some() { OUT_OF_REACH } else { "the webhook has no --kubeconfig" };
        let state = Arc::new(ClusterState::unknown(&guarded, reason));
        let watched = Watched { state, objects: BTreeMap::new(), interrupted, confirmed: None };
        let cache = Arc::new(Self { client, guarded, sources, watched: watched.into(), fresh: None.into() });
        if let Some(client) = cache.client.clone() {
            let cache = cache.clone();
            tokio::spawn(async move {
                let watches = join_all(cache.sources.iter().map(|source| cache.follow(source)));
                tokio::join!(watches, cache.follow_version(&metrics), cache.follow_settings(&client))
            });
        }
        cache
    }

    fn watched(&self) -> MutexGuard<'_, Watched> {
        self.watched.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn is_filled(&self) -> bool {
        let watched = self.watched();
        let is_listed = |source: &Source| watched.objects.contains_key(&source.subject);
        self.client.is_none() || self.sources.iter().all(is_listed) && watched.state.kubernetes.is_some()
    }

    pub(crate) fn state(&self) -> Arc<ClusterState> {
        self.watched().state.clone()
    }

    /// Whether this is still the watched state, and the watches were seen to be right a moment ago.
    pub(crate) fn vouches_for(&self, state: &Arc<ClusterState>) -> bool {
        let watched = self.watched();
        let is_confirmed = watched.confirmed.is_some_and(|confirmed| confirmed.elapsed() < TRUST);
        self.client.is_none() || is_confirmed && watched.interrupted.is_empty() && Arc::ptr_eq(state, &watched.state)
    }

    /// The state as read after this call, as far as it can be by `deadline`. Calls that wait
    /// together share one reading, so a flood of denials does not become a flood of requests.
    pub(crate) async fn read_afresh(&self, deadline: Instant) -> Arc<ClusterState> {
        let asked = Instant::now();
        let mut state = ClusterState::clone(&self.state());
        let out_of_reach = || vec![Part::Unreadable(OUT_OF_REACH.into())];
        let Ok(mut latest) = timeout_at(deadline, self.fresh.lock()).await else {
            self.sources.iter().for_each(|source| store(&mut state, &source.subject, &out_of_reach()));
            return Arc::new(state);
        };
        if let Some((began, state)) = &*latest
            && *began >= asked
        {
            return state.clone();
        }
        *latest = None;
        let began = Instant::now();
        let lists = join_all(self.sources.iter().map(|source| insisting(deadline, || self.list(source))));
        let (lists, version) = tokio::join!(lists, insisting(deadline, || self.read_version()));
        state.kubernetes = version.flatten().or(state.kubernetes);
        for (source, parts) in self.sources.iter().zip(lists) {
            store(&mut state, &source.subject, &parts.unwrap_or_else(out_of_reach));
        }
        let mut watched = self.watched();
        let agrees = *watched.state == state;
        watched.confirmed = agrees.then_some(began);
        let state = if agrees { watched.state.clone() } else { Arc::new(state) };
        // A reading that ran out of time is no answer for a caller that has some left.
        if Instant::now() < deadline {
            *latest = Some((began, state.clone()));
        }
        state
    }

    async fn list(&self, source: &Source) -> Vec<Part> {
        let mut params = ListParams {
            field_selector: source.selection.field_selector.clone(),
            label_selector: source.selection.label_selector.clone(),
            ..ListParams::default()
        };
        let watched = |subject| self.watched().objects.get(subject).cloned().unwrap_or_default();
        if source.subject == WatchedSet::ReplicaSets
            && let Some(Part::Deployment { selector, .. }) =
                watched(&WatchedSet::Deployment).into_values().next().map(|kept| kept.part)
        {
            params.label_selector = selector;
        }
        // Large objects are not worth reading again if their versions show that none has changed.
        let known = watched(&source.subject);
        if known.values().map(|kept| kept.bytes).sum::<usize>() > WORTH_ASKING_FIRST
            && let Ok(list) = source.api.list_metadata(&params).await
            && let stored = list.iter().map(|object| (&object.metadata.name, &object.metadata.resource_version))
            && stored.eq(known.iter().map(|(name, kept)| (name, &kept.resource_version)))
        {
            return known.into_values().map(|kept| kept.part).collect();
        }
        match source.api.list(&params).await {
            Ok(list) => list.items.into_iter().filter_map(|object| Some(self.keep(source, object)?.part)).collect(),
            Err(cause) => vec![Part::Unreadable(api_server::failure(&cause))],
        }
    }

    fn keep(&self, source: &Source, Object { metadata, text }: Object) -> Option<Kept> {
        let bytes = text.len();
        let part = Part::of(&source.subject, text, &self.guarded.deployment)?;
        Some(Kept { resource_version: metadata.resource_version, bytes, part })
    }

    async fn read_version(&self) -> Option<Version> {
        self.client.as_ref()?.apiserver_version().await.ok()?.git_version.parse().ok()
    }

    async fn follow_version(&self, metrics: &Metrics) {
        loop {
            let version = timeout(VERSION_WAIT, self.read_version()).await.ok().flatten();
            metrics.api_server_reachable.set(version.is_some().into());
            if let Some(version) = version
                && self.state().kubernetes != Some(version)
            {
                Arc::make_mut(&mut self.watched().state).kubernetes = Some(version);
                info!(%version, "following Kubernetes");
            }
            sleep(if version.is_some() { VERSION_POLL } else { VERSION_POLL / 10 }).await;
        }
    }

    async fn follow_settings(&self, client: &Client) {
        let mut changes = pin!(settings::changes(client));
        while let Some(Settings { network: Network { domain, pod_subnets, .. }, maker }) = changes.next().await {
            let mut watched = self.watched();
            let known = &watched.state;
            if known.network.domain != domain {
                info!(domain, "following the cluster domain");
            }
            if known.network.domain != domain || known.network.pod_subnets != pod_subnets || known.maker != maker {
                let state = Arc::make_mut(&mut watched.state);
                (state.network.domain, state.network.pod_subnets, state.maker) = (domain, pod_subnets, maker);
            }
        }
    }

    /// Lists again after every failure, since a resumed watch gives no sign of having caught up.
    async fn follow(&self, source: &Source) {
        use watcher::Error::{InitialListFailed, WatchFailed, WatchStartFailed};
        let mut retry = FIRST_RETRY;
        loop {
            let began = Instant::now();
            let cause = match self.watch(source).await {
                Err(InitialListFailed(cause) | WatchStartFailed(cause) | WatchFailed(cause)) => {
                    api_server::failure(&cause)
                }
                _ => "the watch expired".to_owned(),
            };
            self.watched().interrupted.insert(source.subject.clone());
            retry = if began.elapsed() > LONGEST_RETRY { FIRST_RETRY } else { LONGEST_RETRY.min(retry * 2) };
            warn!(subject = ?source.subject, cause, "cannot watch; trying again");
            sleep(retry).await;
        }
    }

    async fn watch(&self, source: &Source) -> watcher::Result<()> {
        let mut events = pin!(watcher(source.api.clone(), source.selection.clone().page_size(PAGE)));
        let (mut objects, mut is_listing) = (BTreeMap::<_, Kept>::new(), true);
        loop {
            // The watcher gives up on a silent watch, but not on a silent list.
            let wait = if is_listing { LISTING_WAIT } else { Duration::MAX };
            let Some(event) = timeout(wait, events.try_next()).await.unwrap_or(Ok(None))? else { return Ok(()) };
            is_listing = matches!(event, Event::Init | Event::InitApply(_));
            let mut is_news = matches!(event, Event::InitDone);
            match event {
                Event::Init => objects.clear(),
                Event::InitDone => {}
                Event::Delete(object) => is_news = objects.remove(&object.metadata.name).is_some(),
                Event::InitApply(object) | Event::Apply(object) => {
                    let name = object.metadata.name.clone();
                    is_news = objects.remove(&name).is_some();
                    if let Some(kept) = self.keep(source, object) {
                        objects.insert(name, kept);
                        is_news = true;
                    }
                }
            }
            if is_news && !is_listing {
                let parts = Vec::from_iter(objects.values().map(|kept| kept.part.clone()));
                let mut watched = self.watched();
                store(Arc::make_mut(&mut watched.state), &source.subject, &parts);
                watched.objects.insert(source.subject.clone(), objects.clone());
                watched.interrupted.remove(&source.subject);
            }
        }
    }
}

/// Asks again once a third of the time is gone, and takes the first answer. A connection that was kept
/// open may have gone silent, and the second request then gets another.
async fn insisting<F: Future>(deadline: Instant, ask: impl Fn() -> F) -> Option<F::Output> {
    let again = async {
        sleep(deadline.saturating_duration_since(Instant::now()) / 3).await;
        ask().await
    };
    let first = async {
        tokio::select! { answer = ask() => answer, answer = again => answer }
    };
    timeout_at(deadline, first).await.ok()
}
