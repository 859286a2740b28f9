//! Checks the Corefile that a cluster's CoreDNS mounts, with its imports and against its pod.

use super::{CorednsRequest, corefiles::Corefiles, installed::Installed};
use crate::{
    coredns::{
        Release, codes,
        files::{
            FileFacts, FileRequest,
            idle_keys::KeyUse,
            verdict::{self, SUBJECT},
        },
    },
    kubernetes::{Kind, Snapshot},
    plan::{Finding, Plan},
};

/// `request.from` is the release to check for, in place of the running one.
pub fn check(snapshot: &Snapshot, request: &CorednsRequest) -> Plan<FileFacts> {
    let installed = match read(snapshot, request) {
        Ok(installed) => installed,
        Err(plan) => return *plan,
    };
    let release = Release { version: request.from.or(installed.running.version), ..installed.running.clone() };
    let inspection = installed.with_pod(&release, &[], |pod| pod.inspect());
    let asked = as_for_files(request);
    let Some(corefiles) = Corefiles::find(&installed) else {
        let name = installed.deployment.reference.to_string();
        if inspection.findings.iter().any(Finding::is_error) {
            return asked.verdict(&name, "", installed.running.version, inspection.findings);
        }
        return Plan::unknown(SUBJECT, format!("the Corefile of {name} cannot be read"), inspection.findings);
    };
    let (config_map, key) =
        (Kind::CONFIG_MAP.within(&request.namespace, &corefiles.mounted.config_map), &corefiles.mounted.key);
    let mut findings = inspection.findings;
    findings.extend(corefiles.interruption(&installed));
    findings.extend(installed.with_pod(&release, &[], |pod| KeyUse::of(&pod)).idle.into_values());
    let mut plan =
        asked.verdict(&format!("{key} of {config_map}"), corefiles.serving(), installed.running.version, findings);
    (plan.facts.config_map, plan.facts.key) = (Some(config_map), Some(key.clone()));
    plan
}

pub(super) fn read<'a>(
    snapshot: &'a Snapshot,
    request: &'a CorednsRequest,
) -> Result<Installed<'a>, Box<Plan<FileFacts>>> {
    Installed::read(snapshot, request).map_err(|mut plan| {
        for finding in plan.findings.iter_mut().filter(|finding| finding.code == codes::VERSION_UNKNOWN) {
            finding.fix = Some(verdict::NAME_THE_RELEASE.into());
        }
        Box::new(Plan { subject: SUBJECT, ..plan.map_facts(|_| FileFacts::default()) })
    })
}

pub(super) fn as_for_files<'a>(request: &'a CorednsRequest) -> FileRequest<'a> {
    FileRequest {
        knowledge: request.knowledge,
        version: request.from,
        kubernetes: request.kubernetes,
        extra_plugins: &request.extra_plugins,
        is_air_gapped: request.is_air_gapped,
        cluster_domain: request.cluster_domain.as_deref(),
    }
}
