//! The codes of findings about CoreDNS's image, pod and objects.

crate::plan::codes! {
    /// The target release is older than the running one. Older releases may lack options that the
    /// Corefile uses. `coredns-plan --allow-downgrade` migrates the Corefile down first.
    DOWNGRADE = "coredns-downgrade";
    /// The change is from or to a version that CoreDNS never released, or one older than the oldest
    /// that is known. It is most likely a typing mistake, and the image will not be found.
    UNRELEASED = "coredns-unreleased";
    /// The release is newer than this build's data, or the tag names no version. The change goes
    /// ahead, checked as far as it can be.
    UNVERIFIED = "coredns-unverified";
    /// Kubernetes is a pre-release, or newer than this build's data, if only by a patch. Its kubeadm may
    /// ship, and migrate from, another CoreDNS than the nearest known one does.
    KUBEADM_UNVERIFIED = "coredns-kubeadm-unverified";
    /// The running image has no tag that names a release, so the Corefile cannot be migrated.
    /// `--from` states the release.
    VERSION_UNKNOWN = "coredns-version-unknown";
    /// The image reference or the target tag cannot be read.
    IMAGE_INVALID = "coredns-image-invalid";
    /// Kubernetes' registry has releases from 1.8.0 under `coredns/coredns` and with a `v`, and those after
    /// 1.10.1 only on registry.k8s.io. Docker Hub has no `v`. Another spelling cannot be pulled.
    TAG_PREFIX = "coredns-tag-prefix";
    /// The running tag has a vendor's suffix and the target has none. The vendor's registry may not
    /// have that tag.
    TAG_SUFFIX = "coredns-tag-suffix";
    /// The running image is pinned by digest, and the target is not. A digest is never carried to
    /// another tag.
    DIGEST_DROPPED = "coredns-digest-dropped";
    /// The image moves to another repository, for the reason given.
    REPOSITORY = "coredns-repository";
    /// The cluster runs an older CoreDNS than kubeadm ships for its Kubernetes version.
    BEHIND = "coredns-behind";
    /// There is no CoreDNS Deployment, or `kubeadm-config` disables the add-on.
    ABSENT = "coredns-absent";
    /// An object was not supplied, could not be read or is forbidden, so a check was not made.
    NOT_CHECKED = "coredns-not-checked";
    /// No volume provides the file that `-conf` names, or a volume names a ConfigMap or key that does
    /// not exist. New pods cannot start.
    NOT_MOUNTED = "coredns-not-mounted";
    /// CoreDNS does not accept one of the container's arguments, and exits at once. It is a warning on
    /// an image that may be a custom build, unless CoreDNS has that flag in other releases.
    ARGUMENT = "coredns-argument";
    /// A probe calls a plugin, port or path that the Corefile does not serve. New pods never turn ready,
    /// or are restarted again and again.
    PROBE = "coredns-probe";
    /// The pod or the cluster lacks something that this release's image needs: a capability, a
    /// numeric user, a readable file or an API.
    IMAGE_NEEDS = "coredns-image-needs";
    /// CoreDNS's ServiceAccount lacks a permission that the release needs. Without `list` and `watch`
    /// on EndpointSlices, CoreDNS 1.8.1 and later never turns ready.
    RBAC_MISSING = "coredns-rbac-missing";
    /// The pods do not tolerate a control-plane taint, so they cannot run on control-plane Nodes.
    TOLERATION = "coredns-toleration";
    /// Helm, Argo CD, Flux or an add-on manager owns the object and would undo a direct change.
    /// Make the change at its source; `coredns-apply` refuses unless given `--force`.
    OWNED = "coredns-owned";
    /// An upgrade stopped midway and left the pods on the Corefile's backup, where edits to the
    /// Corefile have no effect.
    INTERRUPTED = "coredns-interrupted";
    /// The pods run on the Corefile's backup, and the Corefile was edited since. `--keep` chooses
    /// which of the two to go on with.
    EDITED_SINCE = "coredns-edited-since";
    /// `kubeadm-config` names a CoreDNS tag. Later `kubeadm upgrade` runs then keep that tag instead
    /// of moving to their own. `--unpin` removes it.
    PINNED = "coredns-pinned";
    /// From `kubeadm-config`, kubeadm computes another image than the one that runs, and would put it
    /// in place at the next upgrade.
    KUBEADM_DRIFT = "coredns-kubeadm-drift";
    /// This kubeadm's migration library does not know the target release, so the preflight checks of
    /// `kubeadm upgrade` will fail.
    KUBEADM_CANNOT_MIGRATE = "coredns-kubeadm-cannot-migrate";
    /// The Deployment is paused, or its ConfigMap is immutable, so the change could not take effect.
    FROZEN = "coredns-frozen";
    /// The Deployment's strategy lets every pod stop before a new one is ready, so DNS would be down
    /// for a moment.
    ROLLOUT_GAP = "coredns-rollout-gap";
    /// There is no record of an upgrade to undo, or the cluster has moved on since it was made.
    NO_ROLLBACK = "coredns-no-rollback";
    /// The rollback record is damaged, or was written by a newer release. It is never overwritten.
    RECORD_UNREADABLE = "coredns-record-unreadable";
    /// The migration library of this Cluster API release does not know one of the two CoreDNS
    /// releases. Its webhook then refuses the tag, or its controller fails on every reconcile.
    KCP_CANNOT_MIGRATE = "coredns-kcp-cannot-migrate";
    /// Cluster API is a pre-release, or newer than this build's data, if only by a patch. What its
    /// KubeadmControlPlane does about CoreDNS was judged by the nearest known release.
    KCP_UNVERIFIED = "coredns-kcp-unverified";
    /// The cluster's Nodes belong to a KubeadmControlPlane, which enforces its own CoreDNS image. Name
    /// it, and run the command against the management cluster.
    KCP_MANAGED = "coredns-kcp-managed";
    /// The Nodes behind the workload kubeconfig belong to another KubeadmControlPlane than the one named.
    KCP_WRONG_CLUSTER = "coredns-kcp-wrong-cluster";
}
