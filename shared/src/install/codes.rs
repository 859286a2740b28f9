//! The codes of findings about writing a release's objects, for cert-manager and providers alike.

crate::plan::codes! {
    /// An object was forbidden, unreadable or not among the files given. The message says which check
    /// that prevents.
    NOT_CHECKED = "install-not-checked";
    /// An object is being deleted, so it can be neither changed nor created until it is gone.
    TERMINATING = "install-terminating";
    /// The new CustomResourceDefinition lacks the version that objects are stored in, or changes its
    /// scope. Upgrade to a release in between first.
    CRD_INCOMPATIBLE = "install-crd-incompatible";
    /// A field that cannot be changed differs, so the object is deleted and created again.
    RECREATED = "install-recreated";
    /// An object has to be deleted and created again, which would lose fields that others added.
    /// Save and remove them, apply, and add them again.
    FIELDS_LOST = "install-fields-lost";
    /// An object carries the labels of cert-manager or a provider, but nothing shows that a release
    /// brought it, so it stays.
    NOT_PRUNED = "install-not-pruned";
    /// Someone scaled a Deployment to zero, and the plan starts it again.
    RESTARTED = "install-restarted";
    /// Someone changed a field that the release also sets, and the release's value replaces theirs.
    /// Fields that the release does not set are kept.
    EDIT_OVERWRITTEN = "install-edit-overwritten";
    /// Someone added flags or feature gates to a container. They are carried into the new release,
    /// which must still accept them.
    FLAGS_KEPT = "install-flags-kept";
    /// A feature gate or another setting came from a variable that is not set now, and would fall back
    /// to its default. Set the variable, to the live value or to the default.
    VARIABLE_RESET = "install-variable-reset";
    /// The new release changes the default of a feature gate or another setting.
    DEFAULT_CHANGED = "install-default-changed";
    /// A variable gives a feature gate or a Boolean flag a value other than `true` or `false`, on which the controller exits.
    GATE_INVALID = "install-gate-invalid";
    /// A variable has another value than the cluster holds, such as another account's credentials, and
    /// replaces it.
    VALUE_REPLACED = "install-value-replaced";
    /// An image comes from another registry than the release's, such as a mirror, and `images` in
    /// `clusterctl.yaml` no longer redirects it. Add an entry, for the live registry or for the release's.
    REGISTRY_RESET = "install-registry-reset";
    /// The new release has its images in another registry than the installed one.
    REGISTRY_MOVED = "install-registry-moved";
    /// The release drops an item of a list, and what others added to that item goes with it.
    ITEM_DROPPED = "install-item-dropped";
    /// A Deployment has no pod that serves, so its webhooks refuse writes and nothing is reconciled.
    DOWN = "install-down";
    /// The objects are as they should be, but a Deployment's pods are not all available, or a provider
    /// has no Deployment.
    NOT_READY = "install-not-ready";
}
