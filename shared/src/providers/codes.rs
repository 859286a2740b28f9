//! The codes of findings about Cluster API providers.

crate::plan::codes! {
    /// The provider is neither built in nor listed in `clusterctl.yaml`, or its URL cannot be used.
    UNKNOWN = "provider-unknown";
    /// A provider would run twice: it is named twice, is installed in another namespace, or is in the
    /// inventory more than once.
    DUPLICATE = "provider-duplicate";
    /// A management cluster has exactly one core provider.
    CORE = "provider-core";
    /// A provider implements a contract that the core provider does not accept. A v1beta2 core accepts
    /// v1beta2 and v1beta1; a v1beta1 core accepts only v1beta1.
    CONTRACT = "provider-contract";
    /// Cluster API finds a kind's definition by the name `PLURAL.GROUP`, and this one has another. The
    /// annotation `clusterctl.cluster.x-k8s.io/skip-crd-name-preflight-check` on it waives the check.
    CRD_NAME = "provider-crd-name";
    /// A provider's controller runs without an inventory entry. Unless an interrupted install left it,
    /// it was installed by other means, and is neither overwritten nor installed a second time.
    NOT_IN_INVENTORY = "provider-not-in-inventory";
    /// An inventory entry has no valid name, type or version.
    INVENTORY_INVALID = "provider-inventory-invalid";
    /// Helm, a GitOps tool or the Cluster API Operator owns the provider's objects and would undo a
    /// change. Make the change there, from `-o manifests`.
    OWNED = "provider-owned";
    /// The named release is older than the installed one. Providers do not support downgrades, so only one
    /// whose controller is down may go back.
    DOWNGRADE = "provider-downgrade";
    /// From v1.10, the core and kubeadm providers move by at most three minor releases at once, and are
    /// meant to be of the same minor release.
    SKEW = "provider-skew";
    /// An upgrade stopped after it scaled the controller to zero. Running it again finishes it.
    INTERRUPTED = "provider-interrupted";
    /// The new release serves, stores or converts other API versions than the installed one. Once its
    /// definitions are written, a run that fails cannot put the old controller back.
    ONE_WAY = "provider-one-way";
    /// The provider's repository has a newer stable release with a compatible contract.
    UPGRADE_AVAILABLE = "provider-upgrade-available";
    /// The provider is installed, and is left as it is.
    INSTALLED = "provider-installed";
    /// How many control-plane Machines the new release of the kubeadm control-plane provider will replace,
    /// or why that cannot be told. Each such Machine has a finding of its own.
    MACHINES = "provider-machines";
    /// The management cluster's Kubernetes is older than Cluster API supports.
    KUBERNETES = "provider-kubernetes";
}
