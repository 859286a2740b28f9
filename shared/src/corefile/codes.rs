//! The kinds of finding that a Corefile can have.

crate::plan::codes! {
    /// The braces, quotes or commas of the Corefile do not form server blocks and plugins.
    SYNTAX = "corefile-syntax";
    /// No release of CoreDNS has a built-in plugin of this name. If your build adds it, declare it with `--extra-plugins` or the annotation `kubectl-kcp/extra-plugins` on the Deployment.
    UNKNOWN_PLUGIN = "corefile-unknown-plugin";
    /// No release of the plugin has an option of this name.
    UNKNOWN_OPTION = "corefile-unknown-option";
    /// The plugin, option or value came with a later release than the one checked.
    TOO_NEW = "corefile-too-new";
    /// An earlier release accepted the plugin, option or value, and the one checked does not.
    REMOVED = "corefile-removed";
    /// An argument is missing, surplus, or not of the kind that the plugin expects.
    BAD_ARGUMENT = "corefile-bad-argument";
    /// A plugin, option, argument or snippet that may appear only once appears again.
    REPEATED = "corefile-repeated";
    /// A plugin, option or transport needs another plugin or option, which is absent.
    INCOMPLETE = "corefile-incomplete";
    /// Two settings of a plugin cannot be used together.
    CONFLICT = "corefile-conflict";
    /// The key of a server block is not a zone with an optional scheme and port.
    BAD_KEY = "corefile-bad-key";
    /// Two server blocks serve the same zone on the same transport, address and port.
    DUPLICATE_ZONE = "corefile-duplicate-zone";
    /// An `import` names no snippet or file, leads back to itself, or is malformed.
    IMPORT = "corefile-import";
    /// The Corefile is larger than 16 MiB with its imports, nests deeper than 128, or has more findings than can be listed.
    LIMIT = "corefile-limit";
    /// Part of the Corefile could not be judged: it depends on a file or variable that is out of sight, on a custom build, or on a release that is newer than the data.
    NOT_CHECKED = "corefile-not-checked";
    /// The option still works, but CoreDNS means to remove it.
    DEPRECATED = "corefile-deprecated";
    /// CoreDNS loads these words and does nothing with them.
    IGNORED = "corefile-ignored";
    /// An earlier `forward` takes every query that this one would get.
    UNREACHABLE = "corefile-unreachable-forward";
    /// Queries are forwarded to the cluster's own DNS Service, and so come back to CoreDNS.
    FORWARD_LOOP = "corefile-forward-loop";
    /// CoreDNS loads this, but almost certainly reads it differently from what was meant.
    SUSPICIOUS = "corefile-suspicious";
    /// The Corefile loads, and the pods would be ready, but no name of a Service or no outside name would resolve. Where outside names are not meant to, pass `--air-gapped`; the webhook then needs its override token once.
    NOT_SERVING = "coredns-not-serving";
    /// The line loads, and never does what it says: another plugin or server block takes its queries, or it needs another option.
    NO_EFFECT = "corefile-no-effect";
    /// The Corefile names a file that no volume of the pod provides. It is an error where CoreDNS would exit.
    FILE_MISSING = "corefile-file-missing";
    /// Some names resolve differently afterwards. It is an error where names that were answered no longer are.
    ANSWERS_CHANGE = "corefile-answers-change";
}
