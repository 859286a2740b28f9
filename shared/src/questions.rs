//! How planners get their input without doing any I/O.
//!
//! A planner asks, is told "not yet", and is run again once its caller has fetched all that it asked. So only
//! what its path needs is read, and one that asks for all its usual inputs up front needs a single round trip.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Mutex, PoisonError},
};

#[derive(Debug)]
pub struct Questions<Question, Answer> {
    known: BTreeMap<Question, Answer>,
    open: Mutex<BTreeSet<Question>>,
}

impl<Question, Answer> Default for Questions<Question, Answer> {
    fn default() -> Self {
        Self { known: BTreeMap::new(), open: Mutex::default() }
    }
}

impl<Question: Ord + Clone, Answer> Questions<Question, Answer> {
    /// Notes the question if it has no answer yet.
    pub fn ask(&self, question: &Question) -> Option<&Answer> {
        let answer = self.known.get(question);
        if answer.is_none() {
            self.open.lock().unwrap_or_else(PoisonError::into_inner).insert(question.clone());
        }
        answer
    }

    pub fn take_open(&mut self) -> BTreeSet<Question> {
        std::mem::take(self.open.get_mut().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn answer(&mut self, question: Question, answer: Answer) {
        self.known.insert(question, answer);
    }
}

/// Runs `plan` until it has all that it asks of `inputs`. `fetch` says whether anything was open.
pub async fn until_answered<Inputs, Planned, Error>(
    inputs: &mut Inputs,
    mut plan: impl AsyncFnMut(&Inputs) -> Planned,
    mut fetch: impl AsyncFnMut(&mut Inputs) -> Result<bool, Error>,
) -> Result<Planned, Error> {
    loop {
        let planned = plan(inputs).await;
        if !fetch(inputs).await? {
            return Ok(planned);
        }
    }
}
