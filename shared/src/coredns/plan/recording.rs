//! Works out the rollback record of an upgrade.

use super::{
    corefiles::{Corefiles, Migrated, Source},
    installed::{Installed, Rewrite},
    target::Target,
};
use crate::{
    coredns::{Record, record},
    kubeadm::DnsImage,
};

/// What this upgrade replaces. Where it carries on from an earlier attempt, what that one replaced.
pub(crate) fn record_of(
    installed: &Installed,
    target: &Target,
    corefile: Option<&(&Corefiles, Source, Migrated)>,
    dns: Option<&DnsImage>,
) -> Record {
    let running =
        record::RecordedImage { image: installed.running.image.to_string(), version: installed.running_version };
    let failed_attempt = installed.unfinished_upgrade();
    let attempt = failed_attempt.or(installed.record.present().filter(|record| record.from == running));
    let attempted = || attempt.into_iter().flat_map(|record| record.corefile.iter().chain(&record.imports));
    let file = |config_map: &str, key: &str, stored: &str, written: &str| {
        match attempted().find(|file| file.config_map == config_map && file.key == key) {
            Some(earlier) if earlier.wrote(stored) => record::File::new(config_map, key, &earlier.original, written),
            // Edited since: leaving the fingerprint as it is makes a rollback keep the edit.
            Some(earlier) if failed_attempt.is_some() => earlier.clone(),
            _ => record::File::new(config_map, key, stored, written),
        }
    };

    let migrated_imports = corefile.iter().flat_map(|(.., migrated)| &migrated.imports);
    let import = |Rewrite { config_map, key, text }: &Rewrite| {
        Some(file(config_map, key, installed.stored(config_map, key)?, text))
    };
    let mut imports: Vec<_> = migrated_imports.filter_map(import).collect();
    let is_done =
        |file: &&record::File| installed.stored(&file.config_map, &file.key).is_some_and(|text| file.wrote(text));
    imports.extend(attempt.iter().flat_map(|record| &record.imports).filter(is_done).cloned());
    imports.sort_by(|one, other| (&one.config_map, &one.key).cmp(&(&other.config_map, &other.key)));
    imports.dedup_by(|one, other| one.config_map == other.config_map && one.key == other.key);

    let kubeadm_dns = installed.kubeadm_config.present().zip(dns).map(|(config, written)| {
        dns_change(failed_attempt.and_then(|record| record.kubeadm_dns.as_ref()), &config.settings.dns.image, written)
    });
    let last_upgrade = installed.record.present().filter(|record| record.to == running);
    let last_upgrade = last_upgrade.map(|record| Box::new(Record { previous: None, ..record.clone() }));
    Record {
        format_version: record::FORMAT_VERSION,
        // The builder adds the writes, once it has ordered them.
        generation: installed.deployment.view.metadata.generation,
        from: failed_attempt.map_or(running, |record| record.from.clone()),
        to: record::RecordedImage { image: target.release.image.to_string(), version: target.version },
        corefile: corefile.map(|(files, source, migrated)| {
            // kubeadm writes its migration in place and leaves the original only in the backup.
            let is_migrated_already = files.backup.is_some()
                && !files.is_on_backup()
                && !installed.loads(&installed.running, &[])
                && files.follows_from_backup(installed);
            let original = if is_migrated_already { files.backup.unwrap_or(source.text) } else { source.text };
            file(&files.mounted.config_map, &files.key, original, &migrated.text)
        }),
        imports,
        kubeadm_dns,
        previous: attempt.map_or(last_upgrade, |record| record.previous.clone()),
        control_plane_dns: installed.request.declared.as_ref().map(|declared| {
            let attempted = failed_attempt.and_then(|record| record.control_plane_dns.as_ref());
            dns_change(attempted, &declared.dns, declared.next_dns.as_ref().unwrap_or(&declared.dns))
        }),
    }
}

/// The original is what is `present`, less what a failed attempt wrote.
fn dns_change(attempted: Option<&record::Dns>, present: &DnsImage, written: &DnsImage) -> record::Dns {
    record::Dns {
        original: attempted.map_or_else(|| present.clone(), |dns| dns.undone(present)),
        written: written.clone(),
    }
}
