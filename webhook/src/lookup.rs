//! Answers a rule's questions about Cluster API's objects, on demand.
//!
//! Edits that can roll Machines are rare and a fleet's objects are many, so nothing is watched.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::{AtomicUsize, Ordering},
};

use futures::{AsyncBufReadExt, future::join_all};
use kcp_shared::kubernetes::{Input, Kind, Query};
use kube::{
    Client, Resource,
    api::{ApiResource, DynamicObject, GetParams, GroupVersionKind, ListParams},
    core::Request,
    discovery,
};
use serde_json::Value;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout_at},
};

use crate::{api_server, json, lanes::Size};

/// These bound the memory that reviews of KCPs take, and their load on the API server.
const REVIEWS_AT_ONCE: usize = 2;
const LONGEST_LIST: u32 = 200;
/// For all the answers to one review, once they are parsed.
const ANSWER_BYTES: usize = 6 << 20;
const VALUE_BYTES: usize = 150;

pub struct Lookup {
    client: Option<Client>,
    turns: Semaphore,
}

/// The questions of one review.
pub struct Inquiry<'a> {
    lookup: &'a Lookup,
    /// What is not read by then is unreadable.
    deadline: Instant,
    turn: Option<SemaphorePermit<'a>>,
    resources: BTreeMap<Kind, Input<ApiResource>>,
    held: Held,
}

/// The bytes that the answers take so far.
#[derive(Default)]
struct Held(AtomicUsize);

impl Held {
    fn add(&self, bytes: usize) -> bool {
        self.0.fetch_add(bytes, Ordering::Relaxed) + bytes <= ANSWER_BYTES
    }
}

impl Lookup {
    pub fn new(client: Option<Client>) -> Self {
        Self { client, turns: Semaphore::new(REVIEWS_AT_ONCE) }
    }

    pub fn inquiry(&self, deadline: Instant) -> Inquiry<'_> {
        Inquiry { lookup: self, deadline, turn: None, resources: BTreeMap::new(), held: Held::default() }
    }
}

impl Inquiry<'_> {
    pub async fn answer(&mut self, questions: BTreeSet<Query>) -> Vec<(Query, Input<Value>)> {
        let answers = timeout_at(self.deadline, async {
            if self.turn.is_none() {
                self.turn = self.lookup.turns.acquire().await.ok();
            }
            Some(answer_all(self.lookup.client.as_ref()?, &questions, &mut self.resources, &self.held).await)
        });
        let silence = |reason: &str| vec![Input::Unreadable(reason.to_owned()); questions.len()];
        let answers = match answers.await {
            Ok(Some(answers)) => answers,
            Ok(None) => silence("the webhook has no --kubeconfig"),
            Err(_) => silence("the API server did not answer in time"),
        };
        questions.into_iter().zip(answers).collect()
    }

    /// Of the answers so far.
    pub fn size(&self) -> Size {
        if self.held.0.load(Ordering::Relaxed) <= Size::MIDDLING_BYTES { Size::Small } else { Size::Large }
    }
}

fn place(query: &Query) -> Option<(&Kind, Option<&str>)> {
    match query {
        Query::Get(object) => Some((&object.kind, object.namespace.as_deref())),
        Query::List(selection) => Some((&selection.kind, selection.namespace.as_deref())),
        Query::ServerVersion => None,
    }
}

async fn answer_all(
    client: &Client,
    questions: &BTreeSet<Query>,
    resources: &mut BTreeMap<Kind, Input<ApiResource>>,
    held: &Held,
) -> Vec<Input<Value>> {
    let kinds = questions.iter().filter_map(place).map(|(kind, _)| kind);
    let new: BTreeSet<_> = kinds.filter(|kind| !resources.contains_key(kind)).collect();
    resources.extend(join_all(new.into_iter().map(async |kind| (kind.clone(), discover(client, kind).await))).await);
    let resources = &*resources;
    join_all(questions.iter().map(async |query| {
        let Some((kind, namespace)) = place(query) else { return Input::Absent };
        let Some(resource) = resources[kind].present() else { return resources[kind].as_ref().map(|_| Value::Null) };
        let request = Request::new(DynamicObject::url_path(resource, namespace));
        match query {
            Query::List(selection) => {
                let parameters = ListParams::default().labels(&selection.label_selector()).limit(LONGEST_LIST);
                read(client, request.list(&parameters), held).await.and_then(|mut list| {
                    match list["metadata"]["continue"].as_str() {
                        None | Some("") => Input::Present(list.get_mut("items").map(Value::take).unwrap_or_default()),
                        Some(_) => Input::Unreadable(format!("there are more than {LONGEST_LIST} to look through")),
                    }
                })
            }
            Query::Get(object) => read(client, request.get(&object.name, &GetParams::default()), held).await,
            Query::ServerVersion => Input::Absent,
        }
    }))
    .await
}

async fn read(
    client: &Client,
    request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    held: &Held,
) -> Input<Value> {
    let too_large = || Input::Unreadable("the control plane's objects are too large to read in a review".to_owned());
    let read = async {
        let mut stream = std::pin::pin!(client.request_stream(request.map_err(kube::Error::BuildRequest)?).await?);
        let mut text = Vec::new();
        while let chunk @ [_, ..] = stream.fill_buf().await.map_err(kube::Error::ReadEvents)? {
            if !held.add(chunk.len()) {
                return Ok(too_large());
            }
            text.extend_from_slice(chunk);
            let length = chunk.len();
            stream.consume_unpin(length);
        }
        if !held.add(VALUE_BYTES * json::values_up_to(ANSWER_BYTES, &text)) {
            return Ok(too_large());
        }
        serde_json::from_slice(&text).map(Input::Present).map_err(kube::Error::SerdeError)
    };
    input(read.await).and_then(|answer| answer)
}

async fn discover(client: &Client, kind: &Kind) -> Input<ApiResource> {
    match kind.group_and_version() {
        (group, "") => input(discovery::group(client, group).await).and_then(|group| {
            let served = group.resources_by_stability().into_iter().find(|(resource, _)| resource.kind == kind.kind);
            served.map_or(Input::Absent, |(resource, _)| Input::Present(resource))
        }),
        (group, version) => Input::Present(ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &kind.kind))),
    }
}

fn input<T>(result: kube::Result<T>) -> Input<T> {
    match result {
        Ok(value) => Input::Present(value),
        Err(kube::Error::Api(status)) if status.code == 404 => Input::Absent,
        Err(kube::Error::Api(status)) if status.code == 403 => Input::Forbidden,
        Err(kube::Error::Discovery(_)) => Input::Absent,
        Err(error) => Input::Unreadable(api_server::failure(&error)),
    }
}
