//! The codes of findings about the files that hold a Corefile.

crate::plan::codes! {
    /// The Corefile is saved as UTF-16, which CoreDNS cannot read. Only a manifest may be UTF-16,
    /// because kubectl converts it.
    ENCODING = "corefile-encoding";
    /// A file that was given could not be read or parsed, so any Corefile in it was not checked.
    UNREADABLE = "corefile-unreadable";
    /// Something installs or changes CoreDNS and has to be rendered first: a Helm chart that Flux, Argo CD
    /// or k3s installs, or a part of a Kustomize folder such as a remote base. It was not checked.
    NOT_RENDERED = "corefile-not-rendered";
    /// A key of CoreDNS's ConfigMap has no effect: the volume's `items` leave it out, or the Corefile
    /// neither imports nor names it.
    IDLE_KEY = "corefile-idle-key";
    /// An imported file needs edits too, and `corefile-migrate` writes only the file that it is given.
    /// `--diff` shows them, and `--write --write-imports` makes them.
    IMPORT_NOT_MIGRATED = "corefile-import-not-migrated";
    /// `corefile-migrate` edits only the Corefile, and the workload beside it names another release
    /// than the target. `coredns-plan -f` changes both together.
    IMAGE_UNCHANGED = "corefile-image-unchanged";
}
