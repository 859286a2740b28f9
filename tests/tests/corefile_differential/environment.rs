//! Failures that say nothing about a Corefile, as a pod could have what the test lacks.

use crate::real::STILL_WAITING;

const ELSEWHERE: &[&str] = &[
    // The cloud plugins have read their lines, and cannot reach their service.
    "failed to create plugin: ",
    "failed to create route53 plugin: ",
    "could not find default credentials",
    "plugin/azure: MSI not available",
    // `kubernetes` has no `endpoint`, or an empty one. In a pod, both use its own cluster.
    "plugin/kubernetes: unable to load in-cluster configuration",
    "plugin/kubernetes: invalid configuration: no configuration has been provided",
    // It is the content of a file that does not fit.
    "could not load TLS cert: tls: ",
    "could not read root certs",
    "failed to get shared config profile",
    "plugin/kubernetes: context ",
    "can not sign any of the zones",
];

/// Whether CoreDNS failed for want of something that `written` names: a file, an address, a host name,
/// a service, or the cluster around it.
pub fn is_environmental(log: &str, written: &str) -> bool {
    // Earlier lines are warnings, which may mention a missing file whatever the failure is.
    let last = log.lines().last().unwrap_or_default();
    let between = |before, after| Some(last.rsplit_once(before)?.1.split_once(after)?.0);
    // Any word could be the name of an upstream's file, but only a path is meant as one.
    let upstream = between("not an IP address or file: \"", "\"").filter(|path| path.starts_with('/'));
    let absent = ["open ", "stat "].into_iter().find_map(|call| between(call, ": no such file or directory"));
    // Plugins put a folder before the name, and `.key` after that of a key.
    let file = absent.and_then(|path| path.rsplit('/').next()).map(|name| name.trim_end_matches(".key"));
    let wanted = upstream
        .or(file)
        .or_else(|| {
            between("listen tcp ", ": bind: cannot assign requested address")?.rsplit_once(':').map(|(ip, _)| ip)
        })
        .or_else(|| between(": lookup ", " on "))
        .or_else(|| between("failed to resolve \"", "\""));
    let is_named = |wanted: &str| !wanted.is_empty() && written.contains(wanted.trim_matches(['[', ']']));
    let waits_for_server = written.contains("azure") || written.contains("etcd") && written.contains("credentials");
    // `tsig` reports every fault so, also one of the file that `secrets` names.
    let last_word = last.rsplit('\'').nth(1).unwrap_or_default();
    let lacks_keys = last.starts_with("plugin/tsig: ") && written.contains(&format!("secrets {last_word}\n"));
    wanted.is_some_and(is_named)
        || lacks_keys
        || last == STILL_WAITING && waits_for_server
        || ELSEWHERE.iter().any(|words| log.contains(words))
}
