//! Makes each step depend on those that create its namespace or its API.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::{
    kubernetes::{Identity, Kind, ObjectRef},
    plan::{Action, Step, StepId, Steps, Wait},
};

#[derive(Default)]
pub struct Sequence {
    steps: Steps,
    namespaces: HashMap<String, StepId>,
    groups: HashMap<String, StepId>,
    /// The last step that deletes or migrates an object, which the next write of it needs.
    prepared: HashMap<Identity, StepId>,
    awaited: HashSet<ObjectRef>,
}

impl Sequence {
    pub fn push(&mut self, step: Step) {
        let (object, identity) = (step.object.clone(), Identity::of(&step.object));
        let namespace = object.namespace.as_ref().and_then(|namespace| self.namespaces.get(namespace));
        let earlier = [namespace, self.groups.get(object.kind.group()), self.prepared.get(&identity)];
        let creates_namespace = matches!(step.action, Action::Create { .. }) && object.kind == Kind::NAMESPACE;
        let prepares = matches!(step.action, Action::Delete { .. }) || step.subresource.is_some();
        let id = self.steps.push_after(earlier.into_iter().flatten().copied(), step);
        if creates_namespace {
            self.namespaces.insert(object.name, id);
        } else if prepares {
            self.prepared.insert(identity, id);
        }
    }

    /// Adds steps that need no order among themselves.
    pub fn together(&mut self, steps: impl IntoIterator<Item = Step>) {
        for (index, step) in steps.into_iter().enumerate() {
            self.push(Step { concurrent: index > 0, ..step });
        }
    }

    /// Objects of the API group can be written only after the steps so far.
    pub fn serves(&mut self, group: &str) {
        self.groups.extend(self.steps.with_ids().last().map(|(id, _)| (group.to_owned(), id)));
    }

    /// Waits for each Deployment that no earlier call waited for.
    pub(crate) fn await_rollouts<'a>(&mut self, deployments: impl IntoIterator<Item = &'a ObjectRef>, required: bool) {
        let new = deployments.into_iter().filter(|&deployment| self.awaited.insert(deployment.clone()));
        let until = Wait::Rollout { steady: false };
        let waits = new.map(|it| Step::wait_for(it, " to be available", until.clone(), required)).collect_vec();
        self.together(waits);
    }

    pub(crate) fn await_established<'a>(&mut self, definitions: impl IntoIterator<Item = &'a ObjectRef>) {
        let until = Wait::Condition { condition: "Established".to_owned() };
        self.together(definitions.into_iter().map(|crd| Step::wait_for(crd, " to be served", until.clone(), true)));
    }

    /// The ids of the steps that `add` adds.
    pub(crate) fn ids_of(&mut self, add: impl FnOnce(&mut Self)) -> Vec<StepId> {
        let before = self.steps.len();
        add(self);
        self.steps.with_ids().skip(before).map(|(id, _)| id).collect()
    }

    pub(crate) fn into_steps(self) -> Steps {
        self.steps
    }
}
