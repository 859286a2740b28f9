//! Runs what the README and the docs tell people to run, and checks what they say it prints.

use std::fs;

use kcp_shared::yaml;
use kcp_tests::{
    Cluster, Kubernetes, Run, Webhook,
    kubelet::{Fate, Kubelet},
    paths, repository_path, tools,
};
use serde_json::json;

/// The content of each fenced block in this language.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(repository_path(page)).unwrap();
    let found: Vec<_> = text
        .split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .map(str::to_owned)
        .collect();
    assert!(!found.is_empty(), "{page} has no {language} block");
    found
}

/// `…` stands for what was left out.
#[track_caller]
fn assert_shows(printed: &str, shown: &str) {
    let mut rest = printed;
    for line in shown.lines().map(|line| line.trim_start_matches('…')) {
        rest = rest.split_once(line).unwrap_or_else(|| panic!("`{line}` is not in:\n{printed}")).1;
    }
}

#[test]
fn the_readmes_first_command_prints_the_plan_that_it_shows() {
    let commands = blocks("README.md", "sh").remove(0);
    let arguments = commands.lines().next().unwrap().strip_prefix("cargo run -q --bin kubectl-kcp -- ").unwrap();
    let plan =
        tools::isolated(tools::plugin()).current_dir(repository_path("")).args(arguments.split(' ')).run().success();
    assert_shows(&plan.stdout, &blocks("README.md", "text")[0]);
}

#[test]
fn the_readmes_commands_work_on_a_cluster() {
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    let _webhook = Webhook::register(&cluster, &[]);
    for example in blocks("README.md", "console").concat().split("$ kubectl ").skip(1) {
        let (command, shown) = example.split_once('\n').unwrap();
        let output = cluster.aim(tools::kubectl_with_plugin()).args(command.split(' ')).run();
        assert_shows(&output.exits(i32::from(!shown.is_empty())).stderr, shown);
    }
}

#[test]
fn the_documented_permissions_are_enough_for_coredns() {
    let cluster = Cluster::seeded(Kubernetes::V1_21);
    let (_controllers, _kubelet) =
        (cluster.start_controllers("deployment,replicaset"), Kubelet::start(&cluster, |_| Fate::Ready));
    let rules = blocks("docs/permissions.md", "yaml");
    let as_user = |name: &str, rules: &str| {
        let kubeconfig = cluster.user_kubeconfig(name, &yaml::documents(rules).unwrap()[0]);
        let cluster = &cluster;
        move |arguments: &[&str]| {
            cluster.kcp_command().args(arguments).arg("--kubeconfig").arg(&kubeconfig).run().success()
        }
    };
    // The controller's first annotation must not come between the two plans.
    cluster.kubectl(&["-n", "kube-system", "rollout", "status", "deploy/coredns"]).success();
    let plan = ["coredns-plan", "--to", "v1.8.4", "-o", "json"];
    assert_eq!(as_user("planner", &rules[0])(&plan).json(), cluster.kcp(&plan).json());
    let operator = as_user("operator", &rules.concat());
    operator(&["coredns-apply", "--to", "v1.8.4", "--yes", "--settle", "0"]);
    assert_eq!(cluster.get(paths::COREDNS_ROLE)["rules"][2]["resources"], json!(["endpointslices"]));
    operator(&["coredns-rollback", "--yes", "--settle", "0"]).says("Applied.");
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    let pages = fs::read_dir(repository_path("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in pages.chain(["README.md", "CHANGELOG.md"].map(repository_path)) {
        let text = fs::read_to_string(&page).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| Some(rest.split_once(')')?.0))
            .filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name("").join(file) };
            let linked = fs::read_to_string(&target).unwrap_or_else(|_| panic!("{}: {link}", page.display()));
            let mut headings =
                linked.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches(['#', ' ']));
            let slug = |heading: &str| {
                heading
                    .to_lowercase()
                    .replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "")
                    .replace(' ', "-")
            };
            assert!(anchor.is_empty() || headings.any(|heading| slug(heading) == anchor), "{}: {link}", page.display());
        }
    }
}
