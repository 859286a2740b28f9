//! Numbers steps, and makes each depend on those that create its namespace or its API.

use std::collections::{HashMap, HashSet};

use crate::{
    kubernetes::{Identity, Kind, ObjectRef},
    plan::{Action, Step, Wait},
};

#[derive(Default)]
pub struct Sequence {
    steps: Vec<Step>,
    namespaces: HashMap<String, usize>,
    groups: HashMap<String, usize>,
    /// The last step that deletes or migrates an object, which the next write of it needs.
    prepared: HashMap<Identity, usize>,
    awaited: HashSet<ObjectRef>,
}

impl Sequence {
    /// Returns the step's number.
    pub fn push(&mut self, mut step: Step) -> usize {
        let number = self.steps.len() + 1;
        let object = &step.object;
        let namespace = object.namespace.as_ref().and_then(|namespace| self.namespaces.get(namespace));
        let group = self.groups.get(object.kind.group());
        step.depends_on.extend([namespace, group, self.prepared.get(&Identity::of(object))].into_iter().flatten());
        match step.action {
            Action::Create { .. } if object.kind == Kind::NAMESPACE => {
                self.namespaces.insert(object.name.clone(), number)
            }
            Action::Delete { .. } => self.prepared.insert(Identity::of(object), number),
            _ if step.subresource.is_some() => self.prepared.insert(Identity::of(object), number),
            _ => None,
        };
        self.steps.push(step);
        number
    }

    /// Adds steps that need no order among themselves.
    pub fn together(&mut self, steps: impl IntoIterator<Item = Step>) {
        for (index, step) in steps.into_iter().enumerate() {
            self.push(Step { concurrent: index > 0, ..step });
        }
    }

    /// Objects of the API group can be written only after the steps so far.
    pub fn serves(&mut self, group: &str) {
        self.groups.insert(group.to_owned(), self.steps.len());
    }

    /// Waits for each Deployment that no earlier call waited for.
    pub fn await_rollouts<'a>(&mut self, deployments: impl IntoIterator<Item = &'a ObjectRef>, required: bool) {
        let new: Vec<_> =
            deployments.into_iter().filter(|&deployment| self.awaited.insert(deployment.clone())).collect();
        self.together(new.into_iter().map(|deployment| {
            let description = format!("wait for {deployment} to be available");
            Step::wait(description, deployment, Wait::Rollout { steady: false }, required)
        }));
    }

    pub fn await_established<'a>(&mut self, definitions: impl IntoIterator<Item = &'a ObjectRef>) {
        self.together(definitions.into_iter().map(|crd| {
            let until = Wait::Condition { condition: "Established".to_owned() };
            Step::wait(format!("wait for {crd} to be served"), crd, until, true)
        }));
    }

    /// The numbers of the steps that `add` adds.
    pub fn numbering(&mut self, add: impl FnOnce(&mut Self)) -> Vec<usize> {
        let first = self.steps.len() + 1;
        add(self);
        (first..=self.steps.len()).collect()
    }

    pub fn into_steps(self) -> Vec<Step> {
        self.steps
    }
}
