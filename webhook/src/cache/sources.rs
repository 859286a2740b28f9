//! The objects that are read beside the one under review, and the little that is kept of each.

use std::{borrow::Cow, sync::Arc};

use k8s_openapi::api::{apps::v1 as apps, core::v1 as core};
use kcp_shared::{
    admission::{ClusterState, Revision},
    coredns::network,
    kubeadm::taints::{CONTROL_PLANE, MASTER, is_master_taint},
    kubernetes::{ConfigMap, Deployment, Input, Node, Service, view_of},
};
use kube::{
    Api, Client, Resource,
    api::{ApiResource, ObjectMeta},
    core::DynamicResourceScope,
    runtime::watcher,
};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Value, value::RawValue};

use crate::{
    api_server::{every, named},
    json::{MOST_VALUES, has_more_values_than},
    options::Options,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WatchedSet {
    Deployment,
    ConfigMap(String),
    ReplicaSets,
    /// Those with this label. A selector cannot ask for either of two.
    Nodes(&'static str),
    Service(String),
}

pub(crate) struct Source {
    pub subject: WatchedSet,
    pub api: Api<Object>,
    pub selection: watcher::Config,
}

pub(crate) fn all(client: &Client, options: &Options) -> Vec<Source> {
    let source = |subject, kind: ApiResource, selection| {
        let api = match subject {
            WatchedSet::Nodes(_) => Api::all_with(client.clone(), &kind),
            _ => Api::namespaced_with(client.clone(), &options.coredns_namespace, &kind),
        };
        Source { subject, api, selection }
    };
    let service = &options.coredns_service;
    let mut sources = vec![
        source(WatchedSet::Deployment, ApiResource::erase::<apps::Deployment>(&()), named(&options.coredns_deployment)),
        source(WatchedSet::ReplicaSets, ApiResource::erase::<apps::ReplicaSet>(&()), every()),
        source(WatchedSet::Nodes(CONTROL_PLANE), ApiResource::erase::<core::Node>(&()), every().labels(CONTROL_PLANE)),
        source(WatchedSet::Nodes(MASTER), ApiResource::erase::<core::Node>(&()), every().labels(MASTER)),
        source(WatchedSet::Service(service.clone()), ApiResource::erase::<core::Service>(&()), named(service)),
    ];
    for name in &options.coredns_config_maps {
        let kind = ApiResource::erase::<core::ConfigMap>(&());
        sources.push(source(WatchedSet::ConfigMap(name.clone()), kind, named(name)));
    }
    sources
}

/// An object of any kind, left as text until its turn, so that a list of them takes no more than its size.
#[derive(Clone, Debug)]
pub(crate) struct Object {
    /// Only the name and the resource version.
    pub metadata: ObjectMeta,
    /// Without `managedFields`.
    pub text: String,
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head<'a> {
            #[serde(borrow)]
            metadata: Identity<'a>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity<'a> {
            name: Option<String>,
            resource_version: Option<String>,
            #[serde(borrow)]
            managed_fields: Option<&'a RawValue>,
        }
        let whole = <&RawValue>::deserialize(deserializer)?.get();
        let Head { metadata: Identity { name, resource_version, managed_fields } } =
            serde_json::from_str(whole).map_err(D::Error::custom)?;
        let text = match managed_fields.map(RawValue::get) {
            Some(unread) => {
                let start = unread.as_ptr().addr() - whole.as_ptr().addr();
                [&whole[..start], "null", &whole[start + unread.len()..]].concat()
            }
            None => whole.to_owned(),
        };
        Ok(Self { metadata: ObjectMeta { name, resource_version, ..ObjectMeta::default() }, text })
    }
}

impl Resource for Object {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(kind: &ApiResource) -> Cow<'_, str> {
        kind.kind.as_str().into()
    }

    fn group(kind: &ApiResource) -> Cow<'_, str> {
        kind.group.as_str().into()
    }

    fn version(kind: &ApiResource) -> Cow<'_, str> {
        kind.version.as_str().into()
    }

    fn plural(kind: &ApiResource) -> Cow<'_, str> {
        kind.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// What is kept of one object.
#[derive(Clone)]
pub(crate) enum Part {
    Deployment {
        view: Arc<Deployment>,
        /// The labels of its ReplicaSets.
        selector: Option<String>,
    },
    ConfigMap(Arc<ConfigMap>),
    Revision(Revision),
    Node {
        has_master_taint: bool,
    },
    Service(Service),
    Unreadable(String),
}

impl Part {
    /// `None` for the ReplicaSets of other Deployments.
    pub(crate) fn of(subject: &WatchedSet, text: String, deployment: &str) -> Option<Self> {
        let read = || {
            if has_more_values_than(MOST_VALUES, text.as_bytes()) {
                return Err("it is larger than any real object of its kind".to_owned());
            }
            let object: Value = serde_json::from_str(&text).map_err(|_| "it nests too deeply")?;
            drop(text);
            Ok(match subject {
                WatchedSet::Deployment => {
                    Some(Self::Deployment { view: Arc::new(view_of(&object)?), selector: selector_of(&object) })
                }
                WatchedSet::ConfigMap(_) => Some(Self::ConfigMap(Arc::new(view_of(&object)?))),
                WatchedSet::ReplicaSets => Revision::of(&object, deployment).map(Self::Revision),
                WatchedSet::Nodes(_) => Some(Self::Node {
                    has_master_taint: view_of::<Node>(&object)?.spec.taints.iter().any(is_master_taint),
                }),
                WatchedSet::Service(_) => Some(Self::Service(view_of(&object)?)),
            })
        };
        read().unwrap_or_else(|reason| Some(Self::Unreadable(reason)))
    }
}

fn selector_of(deployment: &Value) -> Option<String> {
    let labels = deployment["spec"]["selector"]["matchLabels"].as_object()?.iter();
    let terms: Option<Vec<_>> = labels.map(|(key, value)| Some(format!("{key}={}", value.as_str()?))).collect();
    Some(terms?.join(","))
}

/// What cannot be read is forgotten, except for the revisions: an old list of them can only excuse a write.
pub(crate) fn store(state: &mut ClusterState, subject: &WatchedSet, parts: &[Part]) {
    let unreadable = parts.iter().find_map(|part| match part {
        Part::Unreadable(reason) => Some(reason.clone()),
        _ => None,
    });
    match (subject, parts) {
        (WatchedSet::Deployment, [Part::Deployment { view, .. }]) => state.deployment = Input::Present(view.clone()),
        (WatchedSet::Deployment, _) => state.deployment = unreadable.map_or(Input::Absent, Input::Unreadable),
        (WatchedSet::ConfigMap(name), [Part::ConfigMap(view)]) => {
            state.config_maps.insert(name.clone(), Input::Present(view.clone()));
        }
        (WatchedSet::ConfigMap(name), _) => {
            state.config_maps.insert(name.clone(), unreadable.map_or(Input::Absent, Input::Unreadable));
        }
        (WatchedSet::Service(_), [Part::Service(service)]) => network::note_service(&mut state.network, service),
        (WatchedSet::Service(_), _) => network::note_service(&mut state.network, &Service::default()),
        (WatchedSet::Nodes(label), _) => {
            let is_in_use = parts.iter().any(|part| matches!(part, Part::Node { has_master_taint: true }));
            state.master_taint_in_use[usize::from(*label == MASTER)] = unreadable.is_none().then_some(is_in_use);
        }
        (WatchedSet::ReplicaSets, [Part::Unreadable(_)]) => {}
        (WatchedSet::ReplicaSets, _) => {
            let revision = |part: &Part| match part {
                Part::Revision(revision) => Some(revision.clone()),
                _ => None,
            };
            state.revisions = parts.iter().filter_map(revision).collect();
        }
    }
}
