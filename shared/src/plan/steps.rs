//! Builds the steps of a plan, and hands out the ids by which they refer to each other.

use std::{collections::HashMap, ops::Deref};

use super::step::{Step, StepId};

#[derive(Clone, Debug, Default)]
pub struct Steps(Vec<Step>);

impl Steps {
    pub fn push(&mut self, step: Step) -> StepId {
        self.0.push(step);
        StepId(self.0.len())
    }

    pub(crate) fn push_after(&mut self, earlier: impl IntoIterator<Item = StepId>, mut step: Step) -> StepId {
        step.depends_on.extend(earlier);
        self.push(step)
    }

    /// Adds steps that each depend on the write before them, and the first on `earlier`.
    pub(crate) fn push_in_turn(&mut self, mut earlier: Option<StepId>, steps: impl IntoIterator<Item = Step>) {
        for step in steps {
            let is_write = !step.is_wait();
            let id = self.push_after(earlier, step);
            if is_write {
                earlier = Some(id);
            }
        }
    }

    /// Adds the steps of another plan, which go on depending on each other.
    pub fn append(&mut self, steps: Vec<Step>) {
        let offset = self.0.len();
        for mut step in steps {
            step.depends_on.iter_mut().for_each(|id| id.0 += offset);
            self.push(step);
        }
    }

    /// Makes each step depend on the last earlier one that writes the same object.
    pub(crate) fn chain_by_object(&mut self) {
        let mut last_write = HashMap::new();
        for (step, id) in self.0.iter_mut().zip(ids()) {
            let key = (step.cluster.clone(), step.object.clone());
            let earlier = if step.is_wait() { last_write.get(&key).copied() } else { last_write.insert(key, id) };
            step.depends_on.extend(earlier.filter(|earlier| !step.depends_on.contains(earlier)));
        }
    }

    pub(crate) fn with_ids(&self) -> impl Iterator<Item = (StepId, &Step)> {
        ids().zip(&self.0)
    }

    pub(super) fn finish(self) -> Vec<Step> {
        self.0
    }
}

pub(super) fn ids() -> impl Iterator<Item = StepId> + Clone {
    (1..).map(StepId)
}

impl Deref for Steps {
    type Target = [Step];

    fn deref(&self) -> &[Step] {
        &self.0
    }
}
