//! Reads an AdmissionReview, and no more of it than the rules need.

use std::borrow::Cow;

use kcp_shared::{
    admission::{Guarded, Write},
    kubernetes::{ConfigMap, Deployment},
};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, error::Category};

use crate::json::{MOST_VALUES, has_more_values_than};

/// The uid is sent back, and an answer must not be as large as its request can be.
const LONGEST_UID: usize = 256;
/// The API server stores no ConfigMap with more data.
const LARGEST_CONFIG_MAP: usize = 1024 * 1024;

/// None of these quotes the review, which may hold a secret.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("it is not JSON")]
    NotJson,
    #[error("it is not an AdmissionReview of the expected shape")]
    Shape,
    #[error("it is larger than any real object of its kind")]
    TooLarge,
}

/// Who wants to do what.
#[derive(Debug, Default)]
pub(crate) struct Header<'a> {
    pub uid: Cow<'a, str>,
    pub kind: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub operation: Cow<'a, str>,
    pub user: Cow<'a, str>,
    pub dry_run: bool,
}

impl Header<'_> {
    /// With no field longer than a log line should have it.
    pub(crate) fn shortened(&self) -> Header<'static> {
        let short = |text: &str| text[..text.floor_char_boundary(LONGEST_UID)].to_owned().into();
        let [uid, kind, name, operation, user] =
            [&self.uid, &self.kind, &self.name, &self.operation, &self.user].map(|text| short(text));
        Header { uid, kind, name, operation, user, dry_run: self.dry_run }
    }
}

pub(crate) enum Reviewed {
    Deployment(Box<Write<Deployment>>),
    ConfigMap(Box<Write<ConfigMap>>),
    ControlPlane(Box<Write<Value>>),
    Other,
}

#[derive(Deserialize)]
struct Envelope<'a, Object> {
    #[serde(borrow)]
    request: ReviewRequest<'a, Object>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReviewRequest<'a, Object> {
    #[serde(borrow)]
    uid: Cow<'a, str>,
    #[serde(borrow)]
    kind: GroupKind<'a>,
    #[serde(borrow, default)]
    name: Cow<'a, str>,
    #[serde(borrow, default)]
    namespace: Cow<'a, str>,
    #[serde(borrow, default)]
    sub_resource: Cow<'a, str>,
    #[serde(borrow)]
    operation: Cow<'a, str>,
    #[serde(borrow, default)]
    user_info: User<'a>,
    dry_run: Option<bool>,
    object: Option<Object>,
    old_object: Option<Object>,
}

#[derive(Deserialize)]
struct GroupKind<'a> {
    #[serde(borrow, default)]
    group: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
}

#[derive(Default, Deserialize)]
struct User<'a> {
    #[serde(borrow, default)]
    username: Cow<'a, str>,
}

#[derive(Clone, Copy, PartialEq)]
enum GuardedKind {
    Deployment,
    ConfigMap,
    ControlPlane,
}

impl<'a, Object: DeserializeOwned> ReviewRequest<'a, Object> {
    fn parse(text: &'a str) -> Result<Self, Unreadable> {
        match serde_json::from_str::<Envelope<Object>>(text) {
            Ok(envelope) if envelope.request.uid.len() > LONGEST_UID => Err(Unreadable::Shape),
            Ok(envelope) => Ok(envelope.request),
            Err(error) if error.classify() == Category::Data => Err(Unreadable::Shape),
            Err(_) => Err(Unreadable::NotJson),
        }
    }

    fn guarded_kind(&self, guarded: &Guarded) -> Option<GuardedKind> {
        let is_write = matches!(&*self.operation, "CREATE" | "UPDATE") && self.sub_resource.is_empty();
        match (&*self.kind.group, &*self.kind.kind) {
            ("controlplane.cluster.x-k8s.io", "KubeadmControlPlane") if is_write => Some(GuardedKind::ControlPlane),
            _ if !is_write || self.namespace != guarded.namespace => None,
            ("apps", "Deployment") if self.name == guarded.deployment => Some(GuardedKind::Deployment),
            ("", "ConfigMap") if guarded.has_config_map(&self.name) => Some(GuardedKind::ConfigMap),
            _ => None,
        }
    }

    fn split(self) -> (Header<'a>, Result<Box<Write<Object>>, Unreadable>) {
        let write = match (self.object, self.old_object, &*self.operation) {
            (Some(new), _, "CREATE") => Ok(Box::new(Write { old: None, new })),
            (Some(new), old @ Some(_), _) => Ok(Box::new(Write { old, new })),
            _ => Err(Unreadable::Shape),
        };
        let Self { uid, name, operation, .. } = self;
        let (kind, user, dry_run) = (self.kind.kind, self.user_info.username, self.dry_run == Some(true));
        (Header { uid, kind, name, operation, user, dry_run }, write)
    }
}

pub(crate) fn decode<'a>(body: &'a [u8], guarded: &Guarded) -> (Header<'a>, Result<Reviewed, Unreadable>) {
    let Ok(text) = str::from_utf8(body) else { return (Header::default(), Err(Unreadable::NotJson)) };
    let is_small = text.len() <= 2 * MOST_VALUES;
    // Reading the text is most of a review's cost. The kind comes first in what an API server
    // sends, so a guess saves a pass. A wrong guess changes nothing.
    if is_small
        && text[..text.floor_char_boundary(256)].contains("\"Deployment\"")
        && let Ok(request) = ReviewRequest::<Deployment>::parse(text)
        && request.guarded_kind(guarded) == Some(GuardedKind::Deployment)
        && let (header, Ok(write)) = request.split()
    {
        return (header, Ok(Reviewed::Deployment(write)));
    }
    let request = match ReviewRequest::<IgnoredAny>::parse(text) {
        Ok(request) => request,
        Err(cause) => return (Header { uid: salvage_uid(text), ..Header::default() }, Err(cause)),
    };
    let subject = match request.guarded_kind(guarded) {
        None => Ok(Reviewed::Other),
        Some(_) if has_more_values_than(MOST_VALUES, body) => Err(Unreadable::TooLarge),
        Some(GuardedKind::Deployment) => write_of(text).map(Reviewed::Deployment),
        Some(GuardedKind::ControlPlane) => write_of(text).map(Reviewed::ControlPlane),
        Some(GuardedKind::ConfigMap) => write_of(text).and_then(|write: Box<Write<ConfigMap>>| {
            let fits = |object: &ConfigMap| object.data.values().map(String::len).sum::<usize>() <= LARGEST_CONFIG_MAP;
            let both_fit = write.old.iter().chain([&write.new]).all(fits);
            if both_fit { Ok(Reviewed::ConfigMap(write)) } else { Err(Unreadable::TooLarge) }
        }),
    };
    (request.split().0, subject)
}

fn write_of<Object: DeserializeOwned>(text: &str) -> Result<Box<Write<Object>>, Unreadable> {
    ReviewRequest::parse(text)?.split().1
}

pub(crate) fn objects(body: &[u8]) -> Option<Write<Value>> {
    write_of(str::from_utf8(body).ok()?).ok().map(|write| *write)
}

/// The whole pod templates of a Deployment's review.
pub(crate) fn templates(body: &[u8]) -> Option<Write<Value>> {
    #[derive(Deserialize)]
    struct Object {
        spec: Spec,
    }
    #[derive(Deserialize)]
    struct Spec {
        template: serde_json::Map<String, Value>,
    }
    let Write { old, new } = *write_of::<Object>(str::from_utf8(body).ok()?).ok()?;
    Some(Write { old: old.map(|old| old.spec.template.into()), new: new.spec.template.into() })
}

/// Without its uid, the API server takes an answer for a failure.
fn salvage_uid(text: &str) -> Cow<'static, str> {
    #[derive(Deserialize)]
    struct Envelope {
        request: Uid,
    }
    #[derive(Deserialize)]
    struct Uid {
        uid: String,
    }
    let uid = serde_json::from_str::<Envelope>(text).map(|envelope| envelope.request.uid);
    uid.ok().filter(|uid| uid.len() <= LONGEST_UID).unwrap_or_default().into()
}

/// The uid of a review that there is no time to read. An API server writes it first.
pub(crate) fn leading_uid(start: &[u8]) -> Option<&str> {
    const MARK: &[u8] = br#""request":{"uid":""#;
    let start = &start[..start.len().min(2 * LONGEST_UID)];
    let uid = &start[memchr::memmem::find(start, MARK)? + MARK.len()..];
    str::from_utf8(&uid[..memchr::memchr(b'"', uid)?]).ok()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Validate,
    Mutate,
}

impl Stage {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Validate => "validate",
            Self::Mutate => "mutate",
        }
    }
}
