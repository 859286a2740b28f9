//! How a planner's questions become requests to an API server, and its replies become answers.
//!
//! The plugin and the webhook each bring only the transport, so they cannot differ on what a selection, a
//! kind or a refusal means.

mod page;

use std::{
    collections::HashMap,
    fmt,
    sync::{Mutex, PoisonError},
};

use futures::{StreamExt, TryStreamExt, stream};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use self::page::Page;
use super::{Input, Kind, ObjectRef, Query, Selection, Snapshot, items};

pub const JSON: &str = "application/json";
const METADATA_OF_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, application/json";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');
const CONCURRENT_READS: usize = 16;
const PAGE_SIZE: usize = 500;
/// Fields are picked from the lists that can be huge, and a page is then most of what is held.
const PICKED_PAGE_SIZE: usize = 200;
/// Kubernetes' own groups, whose plurals are fixed and regular. Asking would cost every command a round trip.
const BUILT_IN: [&str; 6] = [
    "",
    "apps",
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "coordination.k8s.io",
    "rbac.authorization.k8s.io",
];

pub fn escaped(part: &str) -> impl fmt::Display {
    utf8_percent_encode(part, RESERVED)
}

/// How the server serves a kind.
#[derive(Clone)]
pub struct Resource {
    /// The path of the API group's version.
    root: String,
    pub plural: String,
}

/// Those that were discovered so far.
pub type Resources = Mutex<HashMap<Kind, Resource>>;

/// It displays as the server's own message, where there is one.
pub trait ServerError: fmt::Display {
    fn status(&self) -> Option<u16>;
    fn not_found(message: String) -> Self;
    fn not_json() -> Self;
}

#[expect(async_fn_in_trait, reason = "it is never a bound, so each future is as `Send` as its transport")]
pub trait ApiServer {
    type Error: ServerError;

    /// The body of a successful GET.
    async fn fetch(&self, path: &str, accept: &'static str) -> Result<impl AsRef<[u8]> + Send, Self::Error>;

    fn resources(&self) -> &Resources;

    /// What becomes of a question that fails for another reason than its object. By default, all reading ends.
    fn unanswered(&self, error: Self::Error) -> Result<Input<Value>, Self::Error> {
        Err(error)
    }

    async fn fetch_json(&self, path: &str) -> Result<Value, Self::Error> {
        serde_json::from_slice(self.fetch(path, JSON).await?.as_ref()).map_err(|_| Self::Error::not_json())
    }

    /// A kind that is not served gives a 404. That is not remembered, since a later step may define the kind.
    async fn resource(&self, kind: &Kind) -> Result<Resource, Self::Error> {
        let (group, version) = kind.group_and_version();
        if BUILT_IN.contains(&group) && !version.is_empty() {
            let apis = if group.is_empty() { "api" } else { "apis" };
            return Ok(Resource { root: format!("/{apis}/{}", kind.api_version), plural: kind.plural() });
        }
        let known = || self.resources().lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(resource) = known().get(kind) {
            return Ok(resource.clone());
        }
        match discover(self, kind).await {
            Ok(Some(resource)) => Ok(known().entry(kind.clone()).or_insert(resource).clone()),
            Err(error) if error.status() != Some(404) => Err(error),
            _ => {
                Err(Self::Error::not_found(format!("the server does not serve {} in {}", kind.kind, kind.api_version)))
            }
        }
    }

    /// The path of a kind's objects, in a namespace or in all.
    async fn collection_path(&self, kind: &Kind, namespace: Option<&str>) -> Result<String, Self::Error> {
        let Resource { root, plural } = self.resource(kind).await?;
        let scope = namespace.map(|namespace| format!("/namespaces/{}", escaped(namespace)));
        Ok(format!("{root}{}/{}", scope.unwrap_or_default(), escaped(&plural)))
    }

    async fn path(&self, object: &ObjectRef) -> Result<String, Self::Error> {
        let collection = self.collection_path(&object.kind, object.namespace.as_deref()).await?;
        Ok(format!("{collection}/{}", escaped(&object.name)))
    }

    async fn get(&self, object: &ObjectRef) -> Result<Value, Self::Error> {
        self.fetch_json(&self.path(object).await?).await
    }

    /// Every page of a list, with each item's type filled in.
    async fn list(&self, selection: &Selection) -> Result<Vec<Value>, Self::Error> {
        let path = self.collection_path(&selection.kind, selection.namespace.as_deref()).await?;
        let mut first_page =
            format!("{path}?limit={}", if selection.kept.is_some() { PICKED_PAGE_SIZE } else { PAGE_SIZE });
        if !selection.labels.is_empty() {
            first_page += &format!("&labelSelector={}", escaped(&selection.label_selector()));
        }
        if let Some(secret_type) = selection.secret_type {
            first_page += &format!("&fieldSelector={}", escaped(&format!("type={secret_type}")));
        }
        let only_metadata = selection.kept.is_some_and(|fields| fields.iter().all(|field| field[0] == "metadata"));
        let (mut objects, mut next) = (Vec::new(), Some(first_page.clone()));
        while let Some(path) = next {
            let body = self.fetch(&path, if only_metadata { METADATA_OF_LIST } else { JSON }).await?;
            let page = Page::of(body.as_ref(), selection).map_err(|_| Self::Error::not_json())?;
            objects.extend(page.objects);
            next = page.next.map(|token| format!("{first_page}&continue={}", escaped(&token)));
        }
        Ok(objects)
    }

    /// Reads all that planners have asked of the snapshot, and says whether there was anything.
    async fn answer_questions(&self, snapshot: &mut Snapshot) -> Result<bool, Self::Error> {
        let reads = stream::iter(snapshot.take_questions()).map(|query| answer(self, query));
        let answers: Vec<_> = reads.buffer_unordered(CONCURRENT_READS).try_collect().await?;
        let any = !answers.is_empty();
        answers.into_iter().for_each(|(query, answer)| snapshot.answer(query, answer));
        Ok(any)
    }
}

async fn answer<Server: ApiServer + ?Sized>(
    server: &Server,
    query: Query,
) -> Result<(Query, Input<Value>), Server::Error> {
    let read = match &query {
        Query::Get(object) => server.get(object).await,
        Query::List(selection) => server.list(selection).await.map(Value::Array),
        Query::ServerVersion => server.fetch_json("/version").await,
    };
    let answer = match read {
        Ok(value) => Input::Present(value),
        Err(error) if error.status() == Some(404) => Input::Absent,
        // A refused impersonation is a fault of the command line, not of one object.
        Err(error) if error.status() == Some(403) && !error.to_string().contains("cannot impersonate") => {
            Input::Forbidden
        }
        // The server is fine, and only this kind's controller is away.
        Err(error) if error.to_string().contains("conversion webhook for") => {
            Input::Unreadable("its conversion webhook does not answer".to_owned())
        }
        Err(error) => server.unanswered(error)?,
    };
    Ok((query, answer))
}

/// Providers share a group without sharing its versions, so the group's own preference may lack the kind.
async fn discover<Server: ApiServer + ?Sized>(server: &Server, kind: &Kind) -> Result<Option<Resource>, Server::Error> {
    let (group, version) = kind.group_and_version();
    let versions = if version.is_empty() {
        // The server lists them from most to least preferred.
        let listed = server.fetch_json(&format!("/apis/{}", escaped(group))).await?;
        items(&listed["versions"]).iter().filter_map(|it| it["version"].as_str().map(str::to_owned)).collect()
    } else {
        vec![version.to_owned()]
    };
    for version in versions {
        let root = format!("/apis/{}/{}", escaped(group), escaped(&version));
        let served = server.fetch_json(&root).await?;
        let of_kind = items(&served["resources"]).iter().filter(|resource| resource["kind"] == *kind.kind);
        // The others are its subresources.
        if let Some(plural) = of_kind.filter_map(|it| it["name"].as_str()).find(|name| !name.contains('/')) {
            return Ok(Some(Resource { root, plural: plural.to_owned() }));
        }
    }
    Ok(None)
}
