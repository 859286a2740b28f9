//! A plan's facts, once all that is left to do with them is to print them.

use std::{fmt, sync::Arc};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

/// The facts of any subject. They cannot be read: a rule that needs them takes the planner's own type.
#[derive(Clone)]
pub struct AnyFacts(Arc<dyn Fn() -> Value + Send + Sync>);

impl AnyFacts {
    pub(super) fn of(facts: impl Serialize + Send + Sync + 'static) -> Self {
        Self(Arc::new(move || json!(facts)))
    }
}

impl Serialize for AnyFacts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0().serialize(serializer)
    }
}

impl fmt::Debug for AnyFacts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0().fmt(f)
    }
}
