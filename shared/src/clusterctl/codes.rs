//! The codes of findings about releases and repositories, for cert-manager and providers alike.

crate::plan::codes! {
    /// A repository could not be read, or does not have the release or file. The message has the
    /// server's answer.
    UNAVAILABLE = "release-unavailable";
    /// A release's components or `metadata.yaml` are not in the form that clusterctl requires.
    INVALID = "release-invalid";
    /// The components use variables that have no default and are set neither in the environment nor
    /// in `clusterctl.yaml`.
    VARIABLES_MISSING = "release-variables-missing";
    /// An entry under `images` in `clusterctl.yaml` does not have the effect that it seems to have.
    IMAGE_OVERRIDE = "release-image-override";
}
