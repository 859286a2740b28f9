//! Answers a rule's questions about Cluster API's objects, on demand.
//!
//! Edits that can roll Machines are rare and a fleet's objects are many, so nothing is watched.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use kcp_shared::{
    object::{Input, Kind},
    snapshot::{Query, Snapshot},
};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
    discovery,
};
use serde_json::{Value, json};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};

use crate::api_server;

/// These two bound the memory that reviews of KCPs take, and their load on the API server.
const REVIEWS_AT_ONCE: usize = 4;
const LONGEST_LIST: u32 = 200;

pub struct Lookup {
    client: Option<Client>,
    turns: Semaphore,
}

impl Lookup {
    pub fn new(client: Option<Client>) -> Self {
        Self { client, turns: Semaphore::new(REVIEWS_AT_ONCE) }
    }

    /// Runs `judge` until it has nothing left to ask. What is not read by `deadline` is unreadable.
    pub async fn settle<T>(&self, deadline: Instant, judge: impl Fn(&Snapshot) -> T) -> T {
        let (mut snapshot, mut turn) = (Snapshot::of_cluster(), None);
        let mut resources = BTreeMap::new();
        loop {
            let judged = judge(&snapshot);
            let questions = snapshot.take_questions();
            if questions.is_empty() {
                return judged;
            }
            let answers = timeout_at(deadline, async {
                if turn.is_none() {
                    turn = self.turns.acquire().await.ok();
                }
                Some(answer_all(self.client.as_ref()?, &questions, &mut resources).await)
            });
            let silence = |reason: &str| vec![Input::Unreadable(reason.to_owned()); questions.len()];
            let answers = match answers.await {
                Ok(Some(answers)) => answers,
                Ok(None) => silence("the webhook has no --kubeconfig"),
                Err(_) => silence("the API server did not answer in time"),
            };
            questions.into_iter().zip(answers).for_each(|(query, answer)| snapshot.answer(query, answer));
        }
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
) -> Vec<Input<Value>> {
    let kinds = questions.iter().filter_map(place).map(|(kind, _)| kind);
    let new: BTreeSet<_> = kinds.filter(|kind| !resources.contains_key(kind)).collect();
    resources.extend(join_all(new.into_iter().map(async |kind| (kind.clone(), discover(client, kind).await))).await);
    let resources = &*resources;
    join_all(questions.iter().map(async |query| {
        let Some((kind, namespace)) = place(query) else { return Input::Absent };
        let Some(resource) = resources[kind].present() else { return resources[kind].as_ref().map(|_| Value::Null) };
        let api: Api<DynamicObject> = match namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
            None => Api::all_with(client.clone(), resource),
        };
        match query {
            Query::List(selection) => {
                let parameters = ListParams::default().labels(&selection.label_selector()).limit(LONGEST_LIST);
                input(api.list(&parameters).await).and_then(|list| match list.metadata.continue_.as_deref() {
                    None | Some("") => Input::Present(json!(list.items)),
                    Some(_) => Input::Unreadable(format!("there are more than {LONGEST_LIST} to look through")),
                })
            }
            Query::Get(object) => input(api.get(&object.name).await).map(|object| json!(object)),
            Query::ServerVersion => Input::Absent,
        }
    }))
    .await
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
