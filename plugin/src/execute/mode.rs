//! Whether a write is real, and what that adds to its request.

use kcp_shared::kubernetes::{FIELD_MANAGER, Kind, ObjectRef};

use crate::cluster::Call;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    DryRun,
    Real,
}

impl Mode {
    /// Adds what every write of ours has.
    pub(crate) fn mark(self, call: Call) -> Call {
        let call = call.with_query("fieldManager", FIELD_MANAGER);
        if self == Self::DryRun { call.with_query("dryRun", "All") } else { call }
    }

    /// The same for a step's last call. Only a wait for a rollout looks at what was stored.
    pub(crate) fn finish(self, call: Call, object: &ObjectRef) -> Call {
        self.mark(if object.kind == Kind::DEPLOYMENT { call } else { call.for_metadata() })
    }
}
