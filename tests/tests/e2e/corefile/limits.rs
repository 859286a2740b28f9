//! Input past the limits, under caps on memory and processor time that reading it whole would break.

use std::fs::File;

use kcp_tests::{Output, costly::Scene};

use super::{Folder, UP, config_map};

const MIB: u64 = 1 << 20;

/// Runs both commands. Processor time, unlike a clock, does not depend on the machine's load.
fn refuse(folder: &Folder, source: &str, file: &str, code: i32, reason: &str) {
    for command in [format!("corefile-check {file}"), format!("corefile-migrate {file} {UP}")] {
        let output = folder.shell(&format!("ulimit -d 262144; ulimit -t 20; {source} kcp {command}"));
        output.exits(code).says(reason);
    }
}

fn sparse(folder: &Folder, name: &str, start: &str, size: u64) {
    folder.write(name, start);
    File::options().write(true).open(folder.path(name)).unwrap().set_len(size).unwrap();
}

#[test]
fn oversized_files_and_endless_streams_are_refused() {
    let folder = Folder::with(&[("importer", "import huge*\n")]);
    sparse(&folder, "just-over", "# ", 16 * MIB + 1);
    sparse(&folder, "manifest", "apiVersion: v1\n", 512 * MIB + 1);
    (0..40).for_each(|index| sparse(&folder, &format!("huge{index}"), "# ", 4096 * MIB));
    refuse(&folder, "", "just-over", 2, "16 MiB for a Corefile");
    refuse(&folder, "", "huge0", 2, "16 MiB for a Corefile");
    refuse(&folder, "yes |", "-", 2, "16 MiB for a Corefile");
    refuse(&folder, "", "manifest", 2, "512 MiB for a manifest");
    refuse(&folder, "", "importer", 1, "16 MiB, counting its imports");
    sparse(&folder, "at-the-limit", ". {\n log\n}\n# ", 16 * MIB);
    folder.check("at-the-limit").success();
}

#[test]
fn import_cycles_and_bombs_are_refused() {
    let doubling = |level| format!("(s{}) {{\n import s{level}\n import s{level}\n}}\n", level + 1);
    let levels: String = (0..60).map(doubling).collect();
    let bomb = format!("(s0) {{\n log {}\n}}\n{levels}. {{\n import s60\n}}\n", "a".repeat(200));
    let folder = Folder::with(&[
        ("itself", "import itself\n"),
        ("one", ". {\n import two\n}\n"),
        ("two", "import sub/three\n"),
        ("sub/three", "import ../tw*\n"),
        ("snippet", "(a) {\n import a\n}\n. {\n import a\n}\n"),
        ("bomb", &bomb),
    ]);
    for file in ["itself", "./itself", "one", "snippet"] {
        refuse(&folder, "", file, 1, "leads back to this import");
    }
    refuse(&folder, "", "bomb", 1, "16 MiB");
    (0..200).for_each(|link| folder.write(&format!("chain{link}"), format!("import chain{}\n", link + 1)));
    refuse(&folder, "", "chain0", 1, "128");
}

#[test]
fn deep_nesting_and_yaml_bombs_are_refused() {
    let deep = format!(". {{\n{}", "cache {\n".repeat(100_000));
    let aliases: String = (0..40).map(|level| format!("a{0}: &a{0} [*a{level}, *a{level}]\n", level + 1)).collect();
    let folder = Folder::with(&[
        ("deep", &deep),
        ("inside.yaml", &config_map("coredns", "Corefile", &deep[..8000])),
        ("deep.yaml", &format!("kind: {}", "[".repeat(100_000))),
        ("deep.json", &"{\"a\":".repeat(100_000)),
        ("bomb.yaml", &format!("a0: &a0 x\n{aliases}")),
    ]);
    refuse(&folder, "", "deep", 1, "128");
    refuse(&folder, "", "inside.yaml", 1, "128");
    refuse(&folder, "", "deep.yaml", 2, "limit of 128 levels");
    refuse(&folder, "", "deep.json", 2, "limit of 128 levels");
    refuse(&folder, "", "bomb.yaml", 2, "YAML aliases take the input past the limit");
}

/// Runs a command under a cap on processor time that comparing each thing with each other one would break.
fn within_seconds(folder: &Folder, command: &str) -> Output {
    folder.shell(&format!("ulimit -t 20; kcp {command}")).success()
}

#[test]
fn thousands_of_transfers_in_one_block_are_migrated_both_ways() {
    let zone = |number| format!("    file db z{number}.example {{\n        transfer to 192.0.2.1\n    }}\n");
    let folder = Folder::with(&[("old", &format!(". {{\n{}}}\n", (0..8000).map(zone).collect::<String>()))]);
    let new = within_seconds(&folder, "corefile-migrate old --from 1.7.1 --to 1.8.4").stdout;
    assert!(new.contains("transfer z7999.example {"));
    folder.write("new", new);
    let back = within_seconds(&folder, "corefile-migrate new --from 1.8.4 --to 1.7.1").stdout;
    assert_eq!(back.matches("transfer to 192.0.2.1").count(), 8000);
}

#[test]
fn thousands_of_overlays_that_repeat_a_name_are_checked() {
    let Scene { deployment, config_map, .. } = Scene::of("image v1.12.1", 1).unwrap();
    let folder = Folder::with(&[]);
    for overlay in 0..4000 {
        folder.write(&format!("all/{overlay}/deployment.json"), deployment.to_string());
        folder.write(&format!("all/{overlay}/config-map.json"), config_map.to_string());
    }
    assert_eq!(within_seconds(&folder, "corefile-check all").stdout.matches("(from its image)").count(), 4000);
}

#[test]
fn thousands_of_globs_are_matched_against_thousands_of_files() {
    let imports: String = (0..4000).map(|team| format!("import zones/*-{team}.db\n")).collect();
    let folder = Folder::with(&[("Corefile", &imports)]);
    (0..8000)
        .for_each(|zone| folder.write(&format!("zones/{zone}-{}.db", zone / 2), format!("z{zone} {{\n log\n}}\n")));
    within_seconds(&folder, "corefile-check Corefile").says("loads on");
    folder.write("zones/last-3999.db", "last {\n lgo\n}\n");
    folder.check("Corefile").exits(1).says("last-3999.db");
}
