//! One write or wait of a plan. It carries all that the executor needs, so the executor knows no subject.

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    kubernetes::{ConditionalPatch, Edit, ObjectRef},
    secrets,
    text::without_values,
};

/// Marks the pod of a [`Wait::Starts`].
pub const IMAGE_CHECK_LABEL: &str = "kubectl-kcp/image-check";

/// Steps run in order. The first that fails ends the run, but for those marked `always`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    #[serde(flatten)]
    pub action: Action,
    pub description: String,
    /// The parts of a description that names the object.
    #[serde(skip)]
    pub phrase: Option<Phrase>,
    /// Lines that say what changes, where no diff is shown.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    pub object: ObjectRef,
    /// Set when the step is for another cluster than the one that the command connects to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// The steps without which the server would refuse this one. A step with none goes through a dry run
    /// before the first write.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<StepId>,
    #[serde(skip)]
    pub trial: Trial,
    /// Steps that undo the damage if this one fails.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub on_failure: Vec<Step>,
    #[serde(skip)]
    pub undo: Undo,
    /// It takes something down, so first every later write that can be goes through a dry run, unless it has.
    #[serde(skip)]
    pub stops: bool,
    /// Runs even after an earlier step failed, provided that the steps it depends on were done.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub always: bool,
    /// It need not wait for the step before it to end.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub concurrent: bool,

    /// The part of the object that a patch goes to, such as `status`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subresource: Option<&'static str>,
    #[serde(skip)]
    pub disclosure: Disclosure,

    /// Values to keep out of the server's errors and warnings, which may quote them.
    #[serde(skip)]
    pub hides: Vec<String>,
    /// The object before and after the step, for diffs and `-o manifests`.
    #[serde(skip)]
    pub before: Option<Value>,
    #[serde(skip)]
    pub after: Option<Value>,
    /// The object is our own bookkeeping, which belongs in no diff and no Git repository.
    #[serde(skip)]
    pub bookkeeping: bool,
}

/// How a step of an [`super::Outage`] is taken back.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Undo {
    #[default]
    Needless,
    By(Box<Step>),
    /// After it, what was stopped must not run again.
    Impossible,
}

/// A step's place in its plan, from 1. Only [`Steps`](super::Steps) hands them out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, derive_more::Display)]
pub struct StepId(pub(super) usize);

impl StepId {
    pub fn index(self) -> usize {
        self.0 - 1
    }
}

/// A description in parts, so that steps that do the same to several objects can be shown as one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Phrase {
    /// What comes before the object.
    pub verb: String,
    /// What follows it in like steps too, such as " to stop".
    pub ending: String,
    /// What follows it in this step alone, such as the fields that change.
    pub detail: String,
}

/// How a step goes through the dry run before the first write.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Trial {
    /// If it depends on no other.
    #[default]
    Usual,
    /// It would cost as much as the write and show next to nothing, so only `--dry-run` makes it.
    Needless,
    /// It creates what an earlier step deletes. The server finds that the name is taken only after it has
    /// found the object valid.
    DespiteItsName,
    /// It depends on others, and this is tried in its place.
    As(Box<Step>),
}

/// What a planner knows about a step's patch or manifest that its content does not show.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Disclosure {
    /// Nothing: it is shown, less any credentials that are found in it.
    #[default]
    Public,
    /// It holds the user's own values, and this is printed in its place.
    StandIn(Value),
    Secret,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "action", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Action {
    Create {
        manifest: Value,
    },
    Patch(ConditionalPatch),
    /// Server-side apply.
    Apply {
        manifest: Value,
        /// Applies to the object that was read, and not to a later one of the same name.
        #[serde(skip_serializing_if = "Option::is_none")]
        uid: Option<String>,
        /// Field managers whose fields become ours first, so that those the manifest lacks are removed.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        takes_over: Vec<String>,
    },
    /// Deletes the object that was read, and not a later one of the same name.
    Delete {
        #[serde(skip_serializing_if = "Option::is_none")]
        uid: Option<String>,
        /// Set where a later edit of the object would be lost with it.
        #[serde(rename = "resourceVersion", skip_serializing_if = "Option::is_none")]
        resource_version: Option<String>,
    },
    /// Writes every object of the step's kind back unchanged, to store it in the current version.
    RewriteAll,
    Wait {
        #[serde(flatten)]
        until: Wait,
        /// Later steps are unsafe without it, so `--wait=false` does not skip it.
        required: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "for", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Wait {
    /// Every pod of the Deployment is of its latest template and available. With `steady`, they
    /// must also run on for a while without a restart.
    Rollout { steady: bool },
    /// The Deployment counts no pods.
    Stopped,
    /// The object reports this condition as `True`.
    Condition { condition: String },
    /// The server admits this object in a dry run, which proves that its API and webhooks answer.
    Admitted { manifest: Value },
    /// Each container of this pod starts. The pod exists only during the wait.
    Starts {
        images: Vec<String>,
        /// It may hold the user's own values.
        #[serde(skip)]
        manifest: Value,
        /// The container that must also print its help. Others may not know the flag.
        #[serde(skip)]
        controller: &'static str,
    },
}

impl Step {
    pub fn new(description: impl Into<String>, object: &ObjectRef, action: Action) -> Self {
        Self {
            action,
            description: description.into(),
            phrase: None,
            details: Vec::new(),
            object: object.clone(),
            cluster: None,
            depends_on: Vec::new(),
            trial: Trial::Usual,
            on_failure: Vec::new(),
            undo: Undo::Needless,
            stops: false,
            always: false,
            concurrent: false,

            subresource: None,
            disclosure: Disclosure::Public,

            hides: Vec::new(),
            before: None,
            after: None,
            bookkeeping: false,
        }
    }

    /// Describes the step by its object, with words before and after it.
    pub(crate) fn phrased(self, verb: &str, ending: &str, detail: &str) -> Self {
        let phrase = Phrase { verb: verb.to_owned(), ending: ending.to_owned(), detail: detail.to_owned() };
        Self { description: format!("{verb} {}{ending}{detail}", self.object), phrase: Some(phrase), ..self }
    }

    pub fn create(description: impl Into<String>, object: &ObjectRef, manifest: Value) -> Self {
        Self { after: Some(manifest.clone()), ..Self::new(description, object, Action::Create { manifest }) }
    }

    /// The step that makes `edit`, unless that changes nothing.
    pub fn patch(description: impl Into<String>, object: &ObjectRef, edit: Edit) -> Option<Self> {
        if edit.is_empty() {
            return None;
        }
        let (patch, before, after) = edit.finish();
        Some(Self { before: Some(before), after: Some(after), ..Self::new(description, object, Action::Patch(patch)) })
    }

    /// Deletes `read`, on condition that it has not changed.
    pub fn delete(description: impl Into<String>, object: &ObjectRef, read: &Value) -> Self {
        let [uid, resource_version] =
            ["uid", "resourceVersion"].map(|key| read["metadata"][key].as_str().map(str::to_owned));
        Self { before: Some(read.clone()), ..Self::new(description, object, Action::Delete { uid, resource_version }) }
    }

    pub fn wait(description: impl Into<String>, object: &ObjectRef, until: Wait, required: bool) -> Self {
        Self::new(description, object, Action::Wait { until, required })
    }

    /// A wait that is described as "wait for OBJECT" and `ending`.
    pub(crate) fn wait_for(object: &ObjectRef, ending: &str, until: Wait, required: bool) -> Self {
        Self::wait("", object, until, required).phrased("wait for", ending, "")
    }

    /// The object as the step leaves it, where that is known.
    pub fn result(&self) -> Option<&Value> {
        match &self.action {
            Action::Create { manifest } | Action::Apply { manifest, .. } => self.after.as_ref().or(Some(manifest)),
            _ => self.after.as_ref(),
        }
    }

    /// The pod that the step runs, if it runs one.
    pub fn pod(&self) -> Option<&Value> {
        match &self.action {
            Action::Wait { until: Wait::Starts { manifest, .. }, .. } => Some(manifest),
            _ => None,
        }
    }

    /// What is printed in place of the patch or manifest, if that holds a credential: the same with
    /// masks, or `true` where all of it is secret.
    pub fn withheld(&self) -> Option<Value> {
        match (&self.action, &self.disclosure) {
            (Action::Delete { .. } | Action::RewriteAll | Action::Wait { .. }, _) => None,
            (_, Disclosure::Secret) => Some(true.into()),
            (_, Disclosure::StandIn(shown)) => Some(secrets::masked(shown).into_owned()),
            (Action::Patch(ConditionalPatch { patch, .. }), _) => {
                let patch = json!(patch);
                Some(secrets::masked_patch(&patch)).filter(|masked| *masked != patch)
            }
            (Action::Create { manifest } | Action::Apply { manifest, .. }, _) => {
                let masked = secrets::masked(manifest);
                (*masked != *manifest).then(|| masked.into_owned())
            }
        }
    }

    /// A server's words about this step, which may quote any value of the object.
    pub fn without_secrets(&self, text: &str) -> String {
        let found = self.before.iter().chain(self.result()).flat_map(secrets::values_in);
        without_values(text, &found.chain(self.hides.iter().cloned()).collect::<Vec<_>>())
    }

    pub fn is_wait(&self) -> bool {
        matches!(self.action, Action::Wait { .. })
    }
}
