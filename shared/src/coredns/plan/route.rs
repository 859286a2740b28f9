//! Chooses how the pods get to a goal, and how they get back if they fail there.

use itertools::Itertools;

use super::{
    goal::{Direction, Goal},
    installed::{Installed, Rewrite},
    pinning,
    writes::{Route, Writes},
};
use crate::{
    coredns::{Record, Release, record::File},
    corefile::migrate::codes::NO_EQUIVALENT,
    plan::{Finding, Step},
};

pub(crate) fn rollout<'a>(
    installed: &'a Installed<'a>,
    goal: &Goal<'a>,
    mut writes: Writes<'a>,
    findings: &mut Vec<Finding>,
) -> Vec<Step> {
    let running = &installed.running;
    let mut route = Route::Direct { backup: None };
    if let Some((files, source, migrated)) = &goal.corefile {
        let loads_now =
            |text: &str| installed.loads(running, &[&migrated.imports[..], &[files.reading(text)]].concat());
        let serving = files.serving();
        if !migrated.imports.is_empty() && !loads_now(serving) && installed.loads(running, &[]) {
            let names = migrated.imports.iter().map(|file| format!("`{}`", file.key)).join(", ");
            let (old, new) = (running.image.label(), goal.release.image.label());
            let message = format!("no form of the imported {names} loads on both {old} and {new}");
            let fix = "move those lines into the Corefile for this upgrade, which has a backup to bridge it";
            findings.push(NO_EQUIVALENT.error(message).with_fix(fix));
        }
        migrated.imports.iter().for_each(|file| writes.rewrite("Migrate the imported file", file));
        if let Some(text) = source.set_aside {
            let key = format!("{}-edited", files.key);
            writes.rewrite("Set the edit aside in", &Rewrite { key, ..files.reading(text) });
        }
        // If the stored Corefile is broken already, pods that moved to a copy of it would not start.
        let needs_bridge = migrated.text != files.text && !loads_now(&migrated.text);
        route = match goal.direction {
            Direction::Back { .. } if needs_bridge => Route::NewOnBackup,
            Direction::Back { .. } => Route::Direct { backup: None },
            Direction::Forward { .. } if needs_bridge && loads_now(serving) => Route::OldOnBackup { old: serving },
            Direction::Forward { .. } => Route::Direct { backup: Some(serving) },
        };
    }
    let started = writes.go_to(&goal.release, goal.corefile.as_ref().map(|(.., migrated)| &*migrated.text), route);
    match &goal.direction {
        Direction::Forward { record } => {
            let record = record.as_deref().or(installed.unfinished_upgrade());
            if started || record.is_some() {
                let way_back = record.map(|record| writes.branch(|undo| go_back(installed, goal, record, undo)));
                writes.wait_for_service(way_back.unwrap_or_default());
            }
        }
        Direction::Back { imports } => {
            if started || installed.deployment.view.is_rolling_out() {
                writes.wait_for_service(Vec::new());
            }
            writes.restore_after_wait(imports);
        }
    }
    writes.steps
}

/// The steps from the goal back to the recorded image and Corefile, for when the new pods fail.
fn go_back(installed: &Installed, goal: &Goal, record: &Record, writes: &mut Writes) {
    let Ok(image) = record.from.image.parse() else { return };
    let earlier = Release { image, version: Some(record.from.version) };
    let mut text = None;
    let mut route = Route::Direct { backup: None };
    if let Some(((files, _, migrated), recorded)) = goal.corefile.as_ref().zip(record.corefile.as_ref()) {
        // An edit made since the upgrade began stays. Going back on it is a decision for an admin.
        let original = if recorded.wrote(&migrated.text) { &recorded.original } else { &migrated.text };
        let rewrites = [&migrated.imports[..], &[files.reading(original)]].concat();
        if !installed.loads(&earlier, &rewrites) {
            return;
        } else if *original != migrated.text && !installed.loads(&goal.release, &rewrites) {
            route = Route::NewOnBackup;
        }
        text = Some(original.as_str());
    }
    writes.go_to(&earlier, text, route);
    writes.wait_for_service(Vec::new());
    let is_as_written = |file: &&File| {
        let mut imports = goal.corefile.iter().flat_map(|(.., migrated)| &migrated.imports);
        let planned = imports.find(|import| import.config_map == file.config_map && import.key == file.key);
        let text = planned.map(|import| &*import.text).or(installed.stored(&file.config_map, &file.key));
        text.is_some_and(|text| file.wrote(text))
    };
    writes.restore_after_wait(&record.imports.iter().filter(is_as_written).map(Rewrite::original_of).collect_vec());
    // An earlier run with `--wait=false` has written the pin already.
    if let Some((config, dns)) = installed.kubeadm_config.present().zip(record.kubeadm_dns.as_ref()) {
        let undone = dns.undone(&config.settings.dns.image);
        writes.steps.extend(pinning::step(pinning::RESTORE, config, &undone, &mut Vec::new()));
    }
}
