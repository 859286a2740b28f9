//! The objects beside the one under review: watched all the time, and read afresh on demand.

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{TryStreamExt, future::join_all};
use k8s_openapi::api::{apps::v1 as apps, core::v1 as core};
use kcp_shared::{
    coredns::{
        admission::{ClusterState, Guarded, Revision},
        tolerations::{CONTROL_PLANE, MASTER, is_master_taint},
        views::{Node, Service},
    },
    object::{Input, view_of},
    version::Version,
};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, ListParams},
    runtime::watcher::{self, Event, watcher},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{info, warn};

use crate::{
    api_server::{self, named},
    metrics::Metrics,
    options::Options,
};

const VERSION_POLL: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(8);
const PAGE: u32 = 50;
const OUT_OF_REACH: &str = "the API server is out of reach";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Deployment,
    ConfigMap(String),
    ReplicaSets,
    /// Those with this label. A selector cannot ask for either of two.
    Nodes(&'static str),
    Service(String),
}

struct Source {
    subject: Subject,
    api: Api<DynamicObject>,
    selection: watcher::Config,
}

struct Watched {
    state: Arc<ClusterState>,
    never_listed: BTreeSet<Subject>,
    /// Those whose watch is not running, so that what is known of them may be old.
    interrupted: BTreeSet<Subject>,
    /// The labels of the Deployment's ReplicaSets.
    selector: Option<String>,
}

pub struct Cache {
    client: Option<Client>,
    guarded: Guarded,
    sources: Vec<Source>,
    watched: Mutex<Watched>,
    /// The latest fresh reading, and when it began.
    fresh: tokio::sync::Mutex<Option<(Instant, Arc<ClusterState>)>>,
}

impl Cache {
    pub fn start(client: Option<Client>, options: &Options, metrics: Arc<Metrics>) -> Arc<Self> {
        let guarded = options.guarded();
        let sources = client.as_ref().map_or_else(Vec::new, |client| sources(client, options));
        let subjects: BTreeSet<_> = sources.iter().map(|source| source.subject.clone()).collect();
        let reason = if client.is_some() { OUT_OF_REACH } else { "the webhook has no --kubeconfig" };
        let state = Arc::new(ClusterState::unknown(&guarded, reason));
        let watched = Watched { state, never_listed: subjects.clone(), interrupted: subjects, selector: None };
        let cache = Arc::new(Self { client, guarded, sources, watched: watched.into(), fresh: None.into() });
        if cache.client.is_some() {
            let cache = cache.clone();
            tokio::spawn(async move {
                let watches = join_all(cache.sources.iter().map(|source| cache.follow(source)));
                tokio::join!(watches, cache.follow_version(&metrics))
            });
        }
        cache
    }

    fn watched(&self) -> MutexGuard<'_, Watched> {
        self.watched.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_filled(&self) -> bool {
        let watched = self.watched();
        self.client.is_none() || watched.never_listed.is_empty() && watched.state.kubernetes.is_some()
    }

    pub fn is_current(&self) -> bool {
        self.watched().interrupted.is_empty()
    }

    pub fn state(&self) -> Arc<ClusterState> {
        self.watched().state.clone()
    }

    /// The state as read after this call, as far as it can be by `deadline`. Calls that wait
    /// together share one reading, so a flood of denials does not become a flood of requests.
    pub async fn read_afresh(&self, deadline: Instant) -> Arc<ClusterState> {
        let asked = Instant::now();
        let mut state = ClusterState::clone(&self.state());
        let Ok(mut latest) = timeout_at(deadline, self.fresh.lock()).await else {
            self.sources.iter().for_each(|source| self.store(&mut state, &source.subject, Err(OUT_OF_REACH.into())));
            return Arc::new(state);
        };
        if let Some((began, state)) = &*latest
            && *began >= asked
        {
            return state.clone();
        }
        let began = Instant::now();
        let lists = join_all(self.sources.iter().map(|source| timeout_at(deadline, self.list(source))));
        let (lists, version) = tokio::join!(lists, timeout_at(deadline, self.read_version()));
        state.kubernetes = version.ok().flatten().or(state.kubernetes);
        for (source, list) in self.sources.iter().zip(lists) {
            let list = list.unwrap_or_else(|_| Err(OUT_OF_REACH.into()));
            self.store(
                &mut state,
                &source.subject,
                list.as_ref().map(|list| list.iter().collect()).map_err(String::clone),
            );
        }
        let state = Arc::new(state);
        // A reading that ran out of time is no answer for a caller that has some left.
        if Instant::now() < deadline {
            *latest = Some((began, state.clone()));
        }
        state
    }

    async fn list(&self, source: &Source) -> Result<Vec<Value>, String> {
        let mut params = ListParams {
            field_selector: source.selection.field_selector.clone(),
            label_selector: source.selection.label_selector.clone(),
            ..ListParams::default()
        };
        if source.subject == Subject::ReplicaSets {
            params.label_selector = self.watched().selector.clone();
        }
        let list = source.api.list(&params).await.map_err(|cause| api_server::failure(&cause))?;
        Ok(list.items.into_iter().filter_map(|object| self.relevant_part(&source.subject, object)).collect())
    }

    async fn read_version(&self) -> Option<Version> {
        self.client.as_ref()?.apiserver_version().await.ok()?.git_version.parse().ok()
    }

    async fn follow_version(&self, metrics: &Metrics) {
        loop {
            let version = timeout(VERSION_POLL, self.read_version()).await.ok().flatten();
            metrics.api_server_reachable.set(version.is_some().into());
            if let Some(version) = version
                && Arc::make_mut(&mut self.watched().state).kubernetes.replace(version) != Some(version)
            {
                info!(%version, "following Kubernetes");
            }
            sleep(if version.is_some() { VERSION_POLL } else { VERSION_POLL / 10 }).await;
        }
    }

    /// Lists again after every failure, since a resumed watch gives no sign of having caught up.
    async fn follow(&self, source: &Source) {
        let mut retry = FIRST_RETRY;
        loop {
            let began = Instant::now();
            let cause = match self.watch(source).await {
                Err(
                    watcher::Error::InitialListFailed(cause)
                    | watcher::Error::WatchStartFailed(cause)
                    | watcher::Error::WatchFailed(cause),
                ) => api_server::failure(&cause),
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
        let mut objects = BTreeMap::new();
        while let Some(event) = events.try_next().await? {
            let mut is_news = matches!(event, Event::InitDone);
            let listing = matches!(event, Event::InitApply(_));
            match event {
                Event::Init => objects.clear(),
                Event::InitDone => {}
                Event::Delete(object) => is_news = objects.remove(&object.metadata.name).is_some(),
                Event::InitApply(object) | Event::Apply(object) => {
                    let name = object.metadata.name.clone();
                    is_news = objects.remove(&name).is_some();
                    if let Some(part) = self.relevant_part(&source.subject, object) {
                        objects.insert(name, part);
                        is_news = true;
                    }
                }
            }
            if is_news && !listing {
                let mut watched = self.watched();
                self.store(Arc::make_mut(&mut watched.state), &source.subject, Ok(objects.values().collect()));
                watched.never_listed.remove(&source.subject);
                watched.interrupted.remove(&source.subject);
                if source.subject == Subject::Deployment {
                    watched.selector = objects.values().next().and_then(selector_of);
                }
            }
        }
        Ok(())
    }

    /// `None` for the ReplicaSets of other Deployments.
    fn relevant_part(&self, subject: &Subject, mut object: DynamicObject) -> Option<Value> {
        object.metadata.managed_fields = None;
        let mut part = object.data;
        let status = part.as_object_mut()?.remove("status").unwrap_or_default();
        if *subject == Subject::ReplicaSets {
            part["status"] = json!({"availableReplicas": status["availableReplicas"]});
        }
        part["metadata"] = json!(object.metadata);
        (*subject != Subject::ReplicaSets || Revision::of(&part, &self.guarded.deployment).is_some()).then_some(part)
    }

    /// What cannot be read is forgotten, except for the revisions: an old list of them can only
    /// excuse a write.
    fn store(&self, state: &mut ClusterState, subject: &Subject, objects: Result<Vec<&Value>, String>) {
        match subject {
            Subject::Deployment => state.deployment = only(objects).map(Arc::new),
            Subject::ConfigMap(name) => drop(state.config_maps.insert(name.clone(), only(objects).map(Arc::new))),
            Subject::Service(_) => {
                state.cluster_dns = only::<Service>(objects).present().map(Service::addresses).unwrap_or_default();
            }
            Subject::Nodes(label) => {
                let tainted = |node| view_of(node).is_ok_and(|node: Node| node.spec.taints.iter().any(is_master_taint));
                state.master_taint_in_use[usize::from(*label == MASTER)] =
                    objects.ok().map(|nodes| nodes.into_iter().any(tainted));
            }
            Subject::ReplicaSets => {
                if let Ok(sets) = objects {
                    state.revisions =
                        sets.iter().filter_map(|set| Revision::of(set, &self.guarded.deployment)).collect();
                }
            }
        }
    }
}

fn only<View: DeserializeOwned>(objects: Result<Vec<&Value>, String>) -> Input<View> {
    match objects.and_then(|objects| objects.first().map(|object| view_of(object)).transpose()) {
        Ok(view) => view.map_or(Input::Absent, Input::Present),
        Err(reason) => Input::Unreadable(reason),
    }
}

fn selector_of(deployment: &Value) -> Option<String> {
    let labels = deployment["spec"]["selector"]["matchLabels"].as_object()?.iter();
    let terms: Option<Vec<_>> = labels.map(|(key, value)| Some(format!("{key}={}", value.as_str()?))).collect();
    Some(terms?.join(","))
}

fn sources(client: &Client, options: &Options) -> Vec<Source> {
    let source = |subject, kind: ApiResource, selection| {
        let api = match subject {
            Subject::Nodes(_) => Api::all_with(client.clone(), &kind),
            _ => Api::namespaced_with(client.clone(), &options.coredns_namespace, &kind),
        };
        Source { subject, api, selection }
    };
    let (service, all) = (&options.coredns_service, watcher::Config::default());
    let mut sources = vec![
        source(Subject::Deployment, ApiResource::erase::<apps::Deployment>(&()), named(&options.coredns_deployment)),
        source(Subject::ReplicaSets, ApiResource::erase::<apps::ReplicaSet>(&()), all.clone()),
        source(Subject::Nodes(CONTROL_PLANE), ApiResource::erase::<core::Node>(&()), all.clone().labels(CONTROL_PLANE)),
        source(Subject::Nodes(MASTER), ApiResource::erase::<core::Node>(&()), all.labels(MASTER)),
        source(Subject::Service(service.clone()), ApiResource::erase::<core::Service>(&()), named(service)),
    ];
    for name in &options.coredns_config_maps {
        sources.push(source(Subject::ConfigMap(name.clone()), ApiResource::erase::<core::ConfigMap>(&()), named(name)));
    }
    sources
}
