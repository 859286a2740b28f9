//! The objects that planners read: those of files, or those that were [asked](crate::questions) of a cluster.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use super::{Input, Kind, Object, ObjectRef, items, metadata, view_of};
use crate::{questions::Questions, version::Version};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Query {
    Get(ObjectRef),
    List(Selection),
    ServerVersion,
}

/// The keys that lead to a field.
pub type Keys = &'static [&'static str];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("the list of {}s", kind.kind)]
pub struct Selection {
    pub kind: Kind,
    /// `None` is every namespace.
    pub namespace: Option<String>,
    /// Labels that must be set, each to the given value or to any.
    pub labels: Vec<(String, Option<String>)>,
    /// The `type` of Secrets, so that others are never read.
    pub secret_type: Option<&'static str>,
    /// All that is wanted of each object beside its identity, so that the rest need not be held. `None` is all.
    pub kept: Option<&'static [Keys]>,
}

impl Selection {
    pub fn all(kind: Kind) -> Self {
        Self { kind, namespace: None, labels: Vec::new(), secret_type: None, kept: None }
    }

    pub fn within(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    pub fn labelled(mut self, key: &str, value: Option<&str>) -> Self {
        self.labels.push((key.to_owned(), value.map(str::to_owned)));
        self
    }

    pub fn of_type(self, secret_type: &'static str) -> Self {
        Self { secret_type: Some(secret_type), ..self }
    }

    pub(crate) fn keeping(self, fields: &'static [Keys]) -> Self {
        Self { kept: Some(fields), ..self }
    }

    pub fn names_only(self) -> Self {
        self.keeping(&[])
    }

    pub fn label_selector(&self) -> String {
        let mut terms = self.labels.iter().map(|(key, value)| match value {
            Some(value) => format!("{key}={value}"),
            None => key.clone(),
        });
        terms.join(",")
    }

    fn matches(&self, namespace: Option<&String>, object: &Value) -> bool {
        self.namespace.as_ref().zip(namespace).is_none_or(|(wanted, found)| wanted == found)
            && self.secret_type.is_none_or(|wanted| object["type"] == wanted)
            && self.labels.iter().all(|(key, value)| {
                metadata::label(object, key).is_some_and(|found| value.as_ref().is_none_or(|value| found == value))
            })
    }
}

#[derive(Debug)]
pub enum Snapshot {
    Files(Files),
    /// The answer to a list is an array of whole objects.
    Cluster(Questions<Query, Input<Value>>),
}

/// Manifests by API group and kind, then by name and namespace. The version of the API is not
/// part of an object's identity.
#[derive(Debug, Default)]
pub struct Files(BTreeMap<(String, String), BTreeMap<Identity, Input<Value>>>);

type Identity = (String, Option<String>);

fn ask(answers: &Questions<Query, Input<Value>>, query: Query) -> Input<&Value> {
    answers.ask(&query).map_or(Input::NotSupplied, Input::as_ref)
}

impl Files {
    fn key(kind: &Kind) -> (String, String) {
        (kind.group().to_owned(), kind.kind.to_string())
    }

    fn get(&self, wanted: &ObjectRef) -> Input<&Value> {
        // A manifest with no namespace lands wherever it is applied.
        let found = self.0.get(&Self::key(&wanted.kind)).and_then(|objects| {
            let within = |namespace| objects.get(&(wanted.name.clone(), namespace));
            within(wanted.namespace.clone()).or_else(|| within(None))
        });
        found.map_or(Input::NotSupplied, Input::as_ref)
    }

    fn list(&self, selection: &Selection) -> Input<Vec<&Value>> {
        let Some(objects) = self.0.get(&Self::key(&selection.kind)) else { return Input::NotSupplied };
        let mut selected = Vec::new();
        for ((name, namespace), object) in objects {
            match object {
                Input::Present(object) if selection.matches(namespace.as_ref(), object) => selected.push(object),
                Input::Unreadable(reason) => return Input::Unreadable(format!("{name}: {reason}")),
                _ => {}
            }
        }
        Input::Present(selected)
    }
}

impl Snapshot {
    pub fn of_cluster() -> Self {
        Self::Cluster(Questions::default())
    }

    /// Values with no kind or name, such as a Kustomization or Helm values, are passed over.
    pub fn of_files(manifests: impl IntoIterator<Item = Value>) -> Self {
        let mut files = Files::default();
        for manifest in manifests {
            let Some(ObjectRef { kind, namespace, name }) = ObjectRef::of(&manifest) else { continue };
            // Kustomize and Helm put a namespace on objects that have none, and the server ignores it.
            let namespace = if kind.kind.starts_with("ClusterRole") { None } else { namespace };
            let slot =
                files.0.entry(Files::key(&kind)).or_default().entry((name, namespace)).or_insert(Input::NotSupplied);
            *slot = match slot {
                Input::NotSupplied => Input::Present(manifest),
                Input::Present(earlier) if *earlier == manifest => continue,
                _ => Input::Unreadable("it is given more than once, with different content".to_owned()),
            };
        }
        Self::Files(files)
    }

    pub fn is_live(&self) -> bool {
        matches!(self, Self::Cluster(_))
    }

    pub fn raw(&self, wanted: &ObjectRef) -> Input<&Value> {
        match self {
            Self::Files(files) => files.get(wanted),
            Self::Cluster(answers) => ask(answers, Query::Get(wanted.clone())),
        }
    }

    pub fn get<'a, View: Deserialize<'a>>(&'a self, wanted: &ObjectRef) -> Input<Object<'a, View>> {
        self.raw(wanted).and_then(|raw| match view_of(raw) {
            Ok(view) => Input::Present(Object { reference: wanted.clone(), raw, view }),
            Err(reason) => Input::Unreadable(reason),
        })
    }

    /// `Absent` means that the cluster does not serve the kind.
    pub fn raw_list(&self, selection: &Selection) -> Input<Vec<&Value>> {
        match self {
            Self::Files(files) => files.list(selection),
            Self::Cluster(answers) => {
                ask(answers, Query::List(selection.clone())).map(|list| items(list).iter().collect())
            }
        }
    }

    pub fn list<'a, View: Deserialize<'a>>(&'a self, selection: &Selection) -> Input<Vec<Object<'a, View>>> {
        self.raw_list(selection).and_then(|items| {
            let objects = items.into_iter().filter_map(|raw| {
                let reference = ObjectRef::of(raw)?;
                let view = view_of(raw).map_err(|reason| format!("{reference}: {reason}"));
                Some(view.map(|view| Object { reference, raw, view }))
            });
            objects.collect::<Result<_, _>>().map_or_else(Input::Unreadable, Input::Present)
        })
    }

    pub(crate) fn server_version(&self) -> Option<Version> {
        let Self::Cluster(answers) = self else { return None };
        ask(answers, Query::ServerVersion).into_present()?["gitVersion"].as_str()?.parse().ok()
    }

    /// The questions asked since the last call that have no answer yet.
    pub fn take_questions(&mut self) -> BTreeSet<Query> {
        match self {
            Self::Files(_) => BTreeSet::new(),
            Self::Cluster(answers) => answers.take_open(),
        }
    }

    pub fn answer(&mut self, query: Query, answer: Input<Value>) {
        if let Self::Cluster(answers) = self {
            answers.answer(query, answer);
        }
    }
}
