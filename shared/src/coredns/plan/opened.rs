//! Opens the Corefile that a cluster's CoreDNS mounts, or another in its place, so that it can be asked.

use super::{
    CorednsRequest,
    check::{as_for_files, read},
    corefiles::Corefiles,
    installed::Rewrite,
};
use crate::{
    coredns::{
        Release,
        files::{
            answers::{Answering, Opened, Proposed},
            verdict::SUBJECT,
        },
    },
    kubernetes::{Kind, Snapshot},
    plan::Plan,
};

/// `request.from` is the release that reads it, in place of the running one.
pub fn open(snapshot: &Snapshot, request: &CorednsRequest, proposed: Option<&Proposed>) -> Opened {
    let installed = read(snapshot, request)?;
    let version = request.from.unwrap_or(installed.running_version);
    let release = Release { version: Some(version), ..installed.running.clone() };
    let unread = || {
        let findings = installed.with_pod(&release, &[], |pod| pod.inspect().findings);
        let summary = format!("the Corefile of {} cannot be read", installed.deployment.reference);
        Box::new(Plan::unknown(SUBJECT, summary, findings))
    };
    let mounted = Corefiles::find(&installed).ok_or_else(unread)?.mounted;
    let siblings = proposed.iter().flat_map(|proposed| proposed.siblings.clone());
    let rewrites: Vec<_> =
        siblings.map(|(key, text)| Rewrite { config_map: mounted.config_map.clone(), key, text }).collect();
    let text = proposed.map(|proposed| proposed.text.as_str());
    let loaded = installed.with_pod(&release, &rewrites, |pod| pod.load(version, text)).ok_or_else(unread)?;
    let name = match proposed {
        Some(proposed) => proposed.name.clone(),
        None => format!("{} of {}", mounted.key, Kind::CONFIG_MAP.within(&request.namespace, &mounted.config_map)),
    };
    Ok(Answering::new(name, loaded, &as_for_files(request)))
}
