//! The codes of findings about migrating a Corefile.

crate::plan::codes! {
    /// The migration edited this line so that the Corefile loads on the target and means the same.
    /// It is a warning where the target has no exact equivalent.
    EDITED = "corefile-migrated";
    /// The target release has no equivalent of this line, so the migration stopped and changed
    /// nothing. Rewrite or remove the line, then migrate again.
    NO_EQUIVALENT = "corefile-no-equivalent";
    /// Upstream's migration would make this change too, but loading does not need it, and an addition
    /// changes behaviour. `--new-defaults` makes it.
    OFFERED = "corefile-new-default";
    /// The line still loads, but the target release behaves differently.
    BEHAVIOUR = "corefile-behaviour-change";
}
