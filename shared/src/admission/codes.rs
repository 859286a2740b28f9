//! The codes of findings that only the webhook gives.

crate::plan::codes! {
    /// A version rule was waived, because the write goes back to the previous revision's image or
    /// the Deployment is unavailable, and the Corefile suits the new image.
    REPAIR = "coredns-repair";
    /// New pods would not come up, for a reason that this write did not bring. The write is admitted.
    ALREADY_BROKEN = "coredns-already-broken";
    /// The write looks like a step of kubeadm's or KubeadmControlPlane's upgrade, and is admitted
    /// although new pods would not come up until the Deployment follows.
    MID_UPGRADE = "coredns-mid-upgrade";
    /// The write was admitted because it carries the override token of its denial.
    OVERRIDDEN = "coredns-overridden";
    /// The object carries the override token of an earlier change. The webhook takes it off the
    /// Deployment with the next change of the pod template, and asks you to take it off a ConfigMap.
    OVERRIDE_SPENT = "coredns-override-spent";
    /// A dry run was admitted although a ConfigMap that it needs does not exist, since the same set may
    /// create it. The real write is judged again.
    NOT_CREATED_YET = "coredns-not-created-yet";
    /// The commit ends well, but the webhook would deny one of its writes on the way. Commit the override
    /// annotation with it, or make the writes in an order that the webhook admits.
    COMMIT_DENIED = "commit-denied";
    /// The commit brings a fault that is still there when all of it is applied.
    COMMIT_FAULTY = "commit-faulty";
    /// `corefile-check --base` cannot tell what the webhook would make of the commit.
    COMMIT_NOT_PREDICTED = "commit-not-predicted";
    /// The webhook could not understand the review, ran out of its budget of work and memory or of time, or failed while judging it. The write is admitted.
    REVIEW_NOT_CHECKED = "review-not-checked";
}
