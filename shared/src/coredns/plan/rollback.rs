//! The plan that undoes the last recorded upgrade.

use super::{
    SUBJECT,
    build::build,
    corefiles::{Corefiles, Migrated},
    facts::{CorednsFacts, ImageChange},
    goal::{Direction, Goal},
    installed::{Installed, Rewrite},
    pinning,
};
use crate::{
    coredns::{Record, Release, codes, record::File},
    corefile::migrate,
    hint::{Command, Fix, Subcommand},
    kubernetes::Input,
    plan::{Finding, Plan},
};

pub(crate) fn plan(installed: &Installed) -> Plan<CorednsFacts> {
    let (record, earlier) = match usable_record(installed) {
        Ok(usable) => usable,
        Err(finding) => return Plan::new(SUBJECT, "Nothing to roll back to", vec![*finding]),
    };

    let mut findings = Vec::new();
    let files = Corefiles::find(installed);
    let corefile = files.as_ref().map(|files| {
        let source = files.source(installed, &mut findings);
        let recorded = record.corefile.as_ref();
        let migrate = |text| files.migrate(installed, text, &earlier, record.from.version, false);
        let migrated = match recorded.filter(|file| file.wrote(source.text) || file.original == source.text) {
            // Only the imports, which may have been edited, need migrating.
            Some(file) => {
                let Migrated { imports, mut findings, .. } = migrate(&file.original);
                findings.retain(|finding| finding.location.as_ref().is_some_and(|at| at.file != files.mounted.key));
                Migrated { text: file.original.clone(), imports, findings }
            }
            None => {
                let message =
                    format!("`{}` was edited since the upgrade, so it is migrated back instead of restored", files.key);
                findings
                    .extend((earlier.image != installed.running.image).then(|| migrate::codes::EDITED.info(message)));
                migrate(source.text)
            }
        };
        (files, source, migrated)
    });
    let is_unedited = |file: &&File| installed.stored(&file.config_map, &file.key).is_some_and(|text| file.wrote(text));
    let imports = record.imports.iter().filter(is_unedited).map(Rewrite::original_of).collect();

    let recorded_dns = installed.kubeadm_config.present().zip(record.kubeadm_dns.as_ref());
    let kubeadm_dns = recorded_dns.map(|(config, dns)| dns.undone(&config.settings.dns.image));
    if installed.request.declared.is_none() {
        findings.extend(kubeadm_dns.as_ref().and_then(|dns| pinning::stale_pin(dns, &earlier.image)));
    }

    let running = &installed.running.image;
    let summary = if *running == earlier.image {
        format!("CoreDNS is back at {}", running.label())
    } else {
        format!("CoreDNS {} → {} (from the rollback record)", running.label(), earlier.image.label())
    };
    let direction = Direction::Back { imports };
    let goal = Goal { release: earlier.clone(), version: record.from.version, corefile, kubeadm_dns, direction };
    let mut plan = build(installed, &goal, summary, findings);
    let (from, to) = (installed.running_version, record.from.version);
    plan.facts.change = Some(ImageChange { running: running.clone(), from, target: earlier.image, to });
    plan
}

fn usable_record<'a>(installed: &'a Installed) -> Result<(&'a Record, Release), Box<Finding>> {
    let reference = installed.record_reference();
    let by_version = |tag: &str| {
        let command = Command::plugin(Subcommand::CorednsApply).with(["--to", tag, "--allow-downgrade"]);
        Fix::run("go back by version instead: ", command)
    };
    let record = match &installed.record {
        Input::Present(record) => record,
        Input::Absent => {
            let message = format!("there is no {reference}: coredns-apply has upgraded nothing here");
            return Err(codes::NO_ROLLBACK.error(message).with_fix(by_version("TAG")).naming(&reference).into());
        }
        unread => {
            let gap = unread.gap(&reference).map(|gap| gap.reason).unwrap_or_default();
            return Err(codes::RECORD_UNREADABLE.error(gap).with_fix(by_version("TAG")).naming(&reference).into());
        }
    };
    let image = record.from.image.parse().map_err(|error| {
        codes::RECORD_UNREADABLE.error(format!("{reference} cannot be read: {error}")).naming(&reference)
    })?;
    let earlier = Release { image, version: Some(record.from.version) };
    let running = installed.running.image.to_string();
    if running != record.to.image && running != record.from.image {
        let message = format!(
            "the record is of the upgrade to {}, but something else has since installed {running}",
            record.to.image
        );
        let fix = by_version(&earlier.image.pin.to_string());
        return Err(codes::NO_ROLLBACK.error(message).with_fix(fix).on(&reference).into());
    }
    Ok((record, earlier))
}
