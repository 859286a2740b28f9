//! What a new user meets first: the archive, help, completion, `--version` and `explain`.

use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use kcp_shared::{catalogue, corefile::Knowledge, yaml};
use kcp_tests::{Output, Run, repository_path, tools};
use tempfile::TempDir;

fn kcp(arguments: &[&str]) -> Output {
    tools::isolated(tools::plugin()).args(arguments).run()
}

/// The real kubectl, which finds plugins in `folder` alone.
fn kubectl_in(folder: &Path, arguments: &[&str]) -> Output {
    tools::isolated(tools::kubectl()).env("PATH", folder).current_dir(folder).args(arguments).run()
}

fn candidates(output: Output) -> Vec<String> {
    output.success().stdout.lines().map(|line| line.split('\t').next().unwrap().to_owned()).collect()
}

fn completed(words: &[&str]) -> Vec<String> {
    candidates(tools::kubectl_with_plugin().args(["__complete", "kcp"]).args(words).run())
}

#[test]
fn the_page_of_codes_is_current() {
    let page = fs::read_to_string(repository_path("docs/codes.md")).unwrap();
    let is_current = page == kcp(&["explain", "-o", "markdown"]).success().stdout;
    assert!(is_current, "run: cargo run -q --bin kubectl-kcp -- explain -o markdown > docs/codes.md");
}

fn declared_codes(folder: &Path, found: &mut Vec<String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            declared_codes(&path, found);
        } else if let Some((_, list)) = fs::read_to_string(&path).unwrap().split_once("codes! {\n") {
            let lines = list.lines().take_while(|line| *line != "}").filter(|line| !line.trim().starts_with("//"));
            found.extend(lines.filter_map(|line| line.split('"').nth(1)).map(str::to_owned));
        }
    }
}

#[test]
fn every_declared_code_is_in_the_catalogue_once() {
    let mut declared = Vec::new();
    ["shared/src", "plugin/src", "webhook/src"]
        .iter()
        .for_each(|folder| declared_codes(&repository_path(folder), &mut declared));
    let listed: Vec<_> = catalogue::all().map(|code| code.name).collect();
    for name in &declared {
        assert_eq!(listed.iter().filter(|listed| *listed == name).count(), 1, "{name}: see shared/src/catalogue.rs");
    }
    assert_eq!(declared.len(), listed.len());
}

#[test]
fn explain_takes_a_pasted_code_and_suggests_for_a_mistyped_one() {
    kcp(&["explain", "error[coredns-downgrade]:"]).success().says("older than the running one");
    kcp(&["explain", "coredns-downgade"]).exits(2).says("did you mean coredns-downgrade");
    kcp(&["explain", "master-taint"]).exits(2).says("post-upgrade-master-taint");
    kcp(&["explain"]).success().says("  machine-rollout\n");
}

#[test]
fn the_version_names_the_newest_releases_in_the_data() {
    kcp(&["--version"]).success().says(&format!("CoreDNS {}", Knowledge::builtin().newest())).says("Cluster API v1.");
}

#[test]
fn every_help_has_examples_that_fit_a_terminal() {
    let commands = candidates(kcp(&["__complete", ""]));
    let commands =
        commands.iter().filter(|word| !["help", ":4"].contains(&word.as_str())).map(|command| vec![command.as_str()]);
    for command in commands.chain([vec![]]) {
        let help = tools::isolated(tools::plugin()).env("COLUMNS", "80").args(&command).arg("--help").run().success();
        let (_, examples) = help.stdout.split_once("Examples:\n").unwrap_or_else(|| panic!("{help}"));
        // A line that was wrapped cannot be pasted.
        let mut is_continued = false;
        for line in examples.lines().take_while(|line| !line.is_empty()) {
            assert!(is_continued || line.contains("kubectl ") || line.trim().starts_with('#'), "{command:?}: {line}");
            is_continued = line.ends_with(['\\', '|', '&']);
        }
    }
}

#[test]
fn kubectl_completes_commands_flags_and_values() {
    assert_eq!(completed(&["post"]), ["post-upgrade-plan", "post-upgrade-apply", ":4"]);
    assert_eq!(completed(&["-n", "explain", "coredns-plan", "--allow"]), ["--allow-downgrade", ":4"]);
    assert_eq!(completed(&["coredns-plan", "-o", "j"]), ["json", ":4"]);
    assert_eq!(completed(&["coredns-apply", "--dry-run=s"]), ["server", ":4"]);
    assert_eq!(completed(&["coredns-plan", "--to", "v1.9.4"]), ["v1.9.4", ":4"]);
    assert_eq!(completed(&["post-upgrade-plan", "--only", "get-nodes,master-t"]), ["get-nodes,master-taint", ":4"]);
    assert_eq!(completed(&["explain", "coredns-down"]), ["coredns-downgrade", ":4"]);
    assert_eq!(completed(&["coredns-plan", "-f", ""]), [":0"]);
    assert_eq!(completed(&["corefile-check", ""]), [":0"]);

    let folder = TempDir::new().unwrap();
    let kubeconfig = folder.path().join("config");
    fs::write(&kubeconfig, "contexts: [{name: prod}, {name: 'p $(x)'}, {name: test}]").unwrap();
    assert_eq!(
        completed(&["coredns-plan", "--kubeconfig", kubeconfig.to_str().unwrap(), "--context", "p"]),
        ["prod", ":4"]
    );
}

#[test]
fn the_archive_works_outside_the_checkout_and_under_another_name() {
    let (dist, home) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let (dist, home) = (dist.path(), home.path());
    let mut release = Command::new(repository_path("plugin/release"));
    // Compressing a debug build is the slow part.
    release.env("PREBUILT", tools::plugin().parent().unwrap()).env("DIST", dist).env("GZIP", "-1");
    let archive = release.env("RELEASE_URL", "https://downloads.example/v1?a&b/").run().success().stdout;
    Command::new("tar").args(["-xzf", archive.trim_end()]).current_dir(home).run().success();

    let manifest = fs::read_to_string(dist.join("kcp.yaml")).unwrap();
    let platform = &yaml::documents(&manifest).unwrap()[0]["spec"]["platforms"][0];
    let field = |name: &str| platform[name].as_str().unwrap();
    assert!(!manifest.contains('@') && field("uri").starts_with("https://downloads.example/v1?a&b/kubectl-kcp_v"));
    Command::new("sha256sum").arg(archive.trim_end()).run().says(field("sha256"));
    assert!(home.join(field("bin")).exists() && home.join("LICENSE").exists());

    fs::copy(repository_path("tests/examples/cluster.yaml"), home.join("cluster.yaml")).unwrap();
    kubectl_in(home, &["kcp", "coredns-plan", "-f", "cluster.yaml"]).success().says("kubectl kcp coredns-apply");
    for prefix in ["kubectl-", "kubectl_complete-"] {
        fs::rename(home.join(format!("{prefix}kcp")), home.join(format!("{prefix}up_keep"))).unwrap();
    }
    symlink(home.join("kubectl-up_keep"), home.join("kubectl-linked")).unwrap();
    kubectl_in(home, &["linked", "coredns-plan", "-f", "cluster.yaml"]).says("kubectl linked coredns-apply");
    for arguments in [
        &["coredns-plan", "-f", "cluster.yaml"][..],
        &["--help"],
        &["coredns-apply", "--help"],
        &["explain", "zzzzzzzz"],
    ] {
        let output = kubectl_in(home, &[&["up-keep"], arguments].concat()).says("kubectl up-keep");
        assert!(!output.stdout.contains("kubectl kcp") && !output.stderr.contains("kubectl kcp"), "{output}");
    }
    assert_eq!(candidates(kubectl_in(home, &["__complete", "up-keep", "expl"])), ["explain", ":4"]);
}
