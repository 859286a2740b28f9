//! Failures that say nothing about a Corefile, as a pod could have what the test lacks.

use crate::real::STILL_WAITING;

/// What the cloud plugins say once they have read their lines, and cannot reach their service.
const NO_SERVICE: &[&str] = &[
    "failed to create plugin: ",
    "failed to create route53 plugin: ",
    "google: could not find default credentials",
    "credentials: could not find default credentials",
];

/// What `kubernetes` says with no `endpoint`, and with an empty one. In a pod, both use its own cluster.
const OUTSIDE_A_POD: &[&str] = &[
    "plugin/kubernetes: unable to load in-cluster configuration",
    "plugin/kubernetes: invalid configuration: no configuration has been provided",
];

/// Whether CoreDNS failed for want of something that `written` names, and that a pod could have:
/// a file, an address, a host name, or the cluster around it.
pub fn is_environmental(log: &str, written: &str) -> bool {
    // Earlier lines are warnings, which may mention a missing file whatever the failure is.
    let log = log.lines().last().unwrap_or_default();
    let between = |before, after| Some(log.rsplit_once(before)?.1.split_once(after)?.0);
    // Any word could be the name of an upstream's file, but only a path is meant as one.
    let upstream = between("not an IP address or file: \"", "\"").filter(|path| path.starts_with('/'));
    let wanted = upstream
        .or_else(|| between("open ", ": no such file or directory"))
        .or_else(|| {
            between("listen tcp ", ": bind: cannot assign requested address")?.rsplit_once(':').map(|(ip, _)| ip)
        })
        .or_else(|| between(": lookup ", " on "));
    match wanted {
        Some(wanted) => !wanted.is_empty() && written.contains(wanted.trim_matches(['[', ']'])),
        // With `credentials`, `etcd` waits for its server.
        None if log == STILL_WAITING => written.contains("etcd") && written.contains("credentials"),
        None => OUTSIDE_A_POD.iter().chain(NO_SERVICE).any(|words| log.contains(words)),
    }
}
