//! The codes of findings about a KubeadmControlPlane's Machines.

crate::plan::codes! {
    /// The KubeadmControlPlane will replace this Machine, for the reasons given.
    MACHINE_ROLLOUT = "machine-rollout";
    /// These Machines match the KubeadmControlPlane, and stay.
    MACHINE_KEPT = "machine-kept";
    /// It cannot be told whether this Machine stays. Plan as if it will be replaced.
    MACHINE_UNKNOWN = "machine-unknown";
    /// The Machine is being deleted already, so no rollout rule applies to it.
    MACHINE_DELETING = "machine-deleting";
    /// A control-plane Machine of this cluster belongs to something else. The KubeadmControlPlane
    /// does nothing until that is put right.
    MACHINE_FOREIGN = "machine-foreign";
    /// A difference that changes nothing on a Machine, such as the order of `extraArgs`, counts as a
    /// reason to replace it. Writing the field as the Machines have it avoids that.
    NEEDLESS = "rollout-needless";
    /// The answer depends on the release of the KubeadmControlPlane controller, which was not found
    /// or is older than v1.6. `--capi-version` states it.
    RELEASE_UNKNOWN = "rollout-release-unknown";
    /// The controller is a pre-release, or newer than this build's data, if only by a patch. The rules of
    /// the nearest known release were used.
    RELEASE_UNVERIFIED = "rollout-release-unverified";
    /// What the installed controller does, beside what the one named by `--capi-version` would do.
    CONTROLLER_UPGRADE = "rollout-controller-upgrade";
    /// How many Machines exist at once during the rollout, and which go first.
    ORDER = "rollout-order";
    /// The Cluster or the KubeadmControlPlane is paused. Nothing is replaced until it is resumed.
    PAUSED = "rollout-paused";
    /// In-place updates are on, so a runtime extension may update a Machine instead of replacing it.
    /// Only the extension knows which it will do.
    IN_PLACE = "rollout-in-place";
    /// A ClusterClass sets the KubeadmControlPlane's fields and reverts direct edits to them. What its
    /// patches make of a change to the Cluster or the class cannot be computed from outside. A class that
    /// chains upgrades replaces every Machine once for each minor.
    CLUSTER_CLASS = "rollout-cluster-class";
    /// The controller's own verdict on a Machine differs from this plan's. Either it has not yet seen
    /// the latest edit, or it follows other rules than those of the release that was assumed.
    DISAGREEMENT = "rollout-disagreement";
    /// Even the newest Machine's KubeadmConfig differs from the KubeadmControlPlane. If something
    /// alters each new KubeadmConfig, such as a mutating webhook, Machines are replaced for ever.
    ENDLESS = "rollout-endless";
    /// A MachineHealthCheck has failed the Machine. The KubeadmControlPlane replaces it whether or not it
    /// is up to date, as far as etcd's quorum allows, and before any rollout.
    REMEDIATION = "machine-remediation";
    /// A rollout deadline is set, and has not passed yet.
    SCHEDULED = "rollout-scheduled";
    /// There are more Machines than `spec.replicas`, so some are removed and not replaced.
    SCALE_DOWN = "rollout-scale-down";
    /// The Kubernetes version moves by more than one minor, which neither KubeadmControlPlane nor
    /// kubeadm supports.
    VERSION_SKIP = "rollout-version-skip";
    /// The Kubernetes version goes down. Neither kubeadm nor etcd supports a lower minor.
    VERSION_DOWNGRADE = "rollout-version-downgrade";
    /// `--kubernetes-version` names another version than the proposal does, or than a pending rollout.
    VERSION_CONFLICT = "rollout-version-conflict";
    /// `maxSurge` is 0 with fewer than 3 replicas, which Cluster API refuses.
    SURGE_INVALID = "rollout-surge-invalid";
    /// The infrastructure template does not exist, so no new Machine can be made.
    TEMPLATE_MISSING = "rollout-template-missing";
    /// The API server refused the proposed KubeadmControlPlane in a dry run.
    REFUSED = "rollout-refused";
    /// An object was not supplied, could not be read or is forbidden, so a check was not made.
    NOT_CHECKED = "rollout-not-checked";
}
