//! What a migration's check reads, and what it answers.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::RepairRequest;
use crate::{
    kubeadm::KubeadmConfig,
    kubernetes::{Gap, Input, Kind, Object, ObjectRef, Selection, Snapshot, view_of},
    plan::{Finding, Step},
    version::Version,
};

/// `None` means that nothing is due.
pub(crate) type Checked = Result<Option<Repair>, Gap>;

#[derive(Default)]
pub(crate) struct Repair {
    /// What is wrong, in one line.
    pub message: String,
    pub object: Option<ObjectRef>,
    pub details: Vec<String>,
    pub steps: Vec<Step>,
    pub consent: Consent,
    /// Reported only if the steps are taken.
    pub consequences: Vec<Finding>,
    pub grants_rights: bool,
    /// The upgrade to the target would fail without it.
    pub precedes_upgrade: bool,
    /// No Node can join with a token until it is made.
    pub stops_joining: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Consent {
    #[default]
    Implied,
    /// Applied only when named, for this reason.
    Needed(String),
    /// As `Needed`, for a repair that no version in view calls for.
    Optional(String),
    /// Not applied at all. Holds what to do instead.
    Impossible(String),
    /// The admin's own arrangement, which is only mentioned.
    Customised,
}

impl Repair {
    pub(crate) fn new(
        message: impl Into<String>,
        object: Option<&ObjectRef>,
        steps: impl IntoIterator<Item = Step>,
    ) -> Self {
        Self { message: message.into(), object: object.cloned(), steps: Vec::from_iter(steps), ..Self::default() }
    }

    pub(crate) fn only_when_named(mut self, reason: impl Into<String>) -> Self {
        if self.consent == Consent::Implied {
            self.consent = Consent::Needed(reason.into());
        }
        self
    }
}

/// The cluster as it will be once the steps planned so far are done.
#[derive(Clone, Copy)]
pub(crate) struct State<'a> {
    pub snapshot: &'a Snapshot,
    pub request: &'a RepairRequest<'a>,
    /// `None` is deleted.
    pub planned: &'a BTreeMap<ObjectRef, Option<Value>>,
    pub running: Version,
    /// Never below `running`.
    pub target: Version,
}

/// An object that every API server creates and nobody exports by name. Files that hold it are a
/// whole list of its kind, so what they lack does not exist.
fn witness(kind: &Kind, namespace: Option<&str>) -> ObjectRef {
    let name = match namespace {
        _ if *kind == Kind::CONFIG_MAP => "extension-apiserver-authentication",
        Some(_) => "system:controller:bootstrap-signer",
        None => "system:basic-user",
    };
    ObjectRef { namespace: namespace.map(str::to_owned), ..kind.named(name) }
}

fn known<T>(input: Input<T>, what: impl std::fmt::Display) -> Result<Option<T>, Gap> {
    input.gap(what).map_or(Ok(input.into_present()), Err)
}

fn viewed<'a, View: Deserialize<'a>>(reference: ObjectRef, raw: &'a Value) -> Result<Option<Object<'a, View>>, Gap> {
    let view = known(view_of(raw).map_or_else(Input::Unreadable, Input::Present), &reference)?;
    Ok(view.map(|view| Object { reference, raw, view }))
}

impl<'a> State<'a> {
    fn raw(&self, wanted: &ObjectRef) -> Input<&'a Value> {
        if let Some(planned) = self.planned.get(wanted) {
            return planned.as_ref().map_or(Input::Absent, Input::Present);
        }
        let is_exported = || self.snapshot.raw(&witness(&wanted.kind, wanted.namespace.as_deref())).present().is_some();
        match self.snapshot.raw(wanted) {
            Input::NotSupplied if !self.snapshot.is_live() && is_exported() => Input::Absent,
            stored => stored,
        }
    }

    pub(crate) fn get<View: Deserialize<'a>>(&self, wanted: &ObjectRef) -> Result<Option<Object<'a, View>>, Gap> {
        let Some(raw) = known(self.raw(wanted), wanted)? else { return Ok(None) };
        viewed(wanted.clone(), raw)
    }

    pub(crate) fn exists(&self, wanted: &ObjectRef) -> Result<bool, Gap> {
        Ok(known(self.raw(wanted), wanted)?.is_some())
    }

    /// The stored objects that are selected, each as planned.
    pub(crate) fn list<View: Deserialize<'a>>(&self, selection: &Selection) -> Result<Vec<Object<'a, View>>, Gap> {
        let mut objects = Vec::new();
        for stored in known(self.snapshot.raw_list(selection), selection)?.into_iter().flatten() {
            let Some(ObjectRef { name, namespace, .. }) = ObjectRef::of(stored) else { continue };
            let namespace = selection.namespace.clone().or(namespace);
            let reference = ObjectRef { kind: selection.kind.clone(), namespace, name };
            let Some(raw) = self.planned.get(&reference).map_or(Some(stored), Option::as_ref) else { continue };
            objects.extend(viewed(reference, raw)?);
        }
        Ok(objects)
    }

    pub(crate) fn kubeadm_config(&self) -> Result<Option<KubeadmConfig<'a>>, Gap> {
        let reference = KubeadmConfig::reference();
        known(self.raw(&reference).and_then(KubeadmConfig::of), reference)
    }

    /// Whether a KCP is to reach the target by joining new Machines with tokens.
    pub(crate) fn upgrades_by_token(&self) -> bool {
        let has_file =
            |kcp: &Value| kcp["spec"]["kubeadmConfigSpec"]["joinConfiguration"]["discovery"]["file"].is_object();
        self.target > self.running && self.request.control_plane.is_some_and(|(_, kcp)| !has_file(kcp))
    }

    /// Whether the upgrade goes from below `version` to it or beyond.
    pub(crate) fn crosses(&self, version: Version) -> bool {
        self.running < version && version <= self.target
    }
}
