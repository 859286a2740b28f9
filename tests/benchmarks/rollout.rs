//! `rollout-plan` over a fleet, live beside kubectl and from files.

use std::{
    fs,
    io::{self, Read},
    process::{Command, Stdio},
    thread,
};

use kcp_shared::yaml;
use kcp_tests::{
    Cluster, Kubernetes, Run,
    cluster_api::{Site, install, install_small_crds, inventory, real_crds, requests_for, usual_config},
    timing::{peak_kib, side_by_side},
    tools,
};
use serde_json::json;

use crate::compare::{kubectl, plugin, print_heading, print_row, rounded, running};

const RELEASE: &str = "v1.14.0";
const FLEET: usize = 1000;
const KINDS: [&str; 6] =
    ["kubeadmcontrolplanes", "machines", "kubeadmconfigs", "dockermachines", "dockermachinetemplates", "clusters"];

/// Every tenth control plane has an edit pending.
fn sites(count: usize) -> impl Iterator<Item = Site> {
    (0..count).map(|number| {
        let mut site = Site::new(RELEASE, &format!("team-{}", number % 20), &format!("site-{number}"), usual_config());
        if number % 10 == 0 {
            site.edit_config(json!({"clusterConfiguration": {"apiServer": {"extraArgs": {"audit-log-maxage": "60"}}}}));
        }
        site
    })
}

fn expected(count: usize) -> String {
    format!("{} up to date, {} with a rollout", count - count / 10, count / 10)
}

pub fn live() {
    let management = Cluster::empty(Kubernetes::V1_34);
    match real_crds("v1.14") {
        Some(crds) => install(&management, crds),
        None => install_small_crds(&management, "v1beta2"),
    }
    management.create(&inventory(RELEASE));
    let sites: Vec<_> = sites(FLEET).collect();
    let get = format!("get -o json {}", KINDS.join(","));
    let requests =
        || ["GET", "LIST"].map(|verb| KINDS.iter().map(|kind| requests_for(&management, kind, verb)).sum::<u64>());

    print_heading();
    for new in [0..FLEET / 10, FLEET / 10..FLEET] {
        let count = new.end;
        thread::scope(|scope| {
            for share in sites[new].chunks(count / 4) {
                scope.spawn(|| share.iter().for_each(|site| site.create_in(&management)));
            }
        });
        for (ours, theirs) in [("-A", "-A"), ("-A -o json", "-A"), ("site-0-cp -n team-0", "-n team-0")] {
            let (ours, theirs) = (format!("rollout-plan {ours}"), format!("{get} {theirs}"));
            let times = side_by_side(
                5,
                [&mut running(plugin(&management, &ours)), &mut running(kubectl(&management, &theirs))],
            );
            print_row(&format!("`{ours}`, {count} KCPs"), times);
        }
    }

    let before = requests();
    management.kcp(&["rollout-plan", "-A"]).success().says(&expected(FLEET));
    let [gets, lists] = requests();
    println!(
        "\n{FLEET} KCPs, {} Machines: {} gets and {} pages of lists",
        3 * FLEET,
        gets - before[0],
        lists - before[1]
    );
}

/// The command must print more than a pipe holds, so that it is still there once its work is done.
fn peak_kib_of(command: &mut Command) -> u64 {
    let mut process = command.stdout(Stdio::piped()).spawn().expect("the plugin");
    let mut output = process.stdout.take().expect("a pipe");
    output.read_exact(&mut [0]).expect("output");
    let peak = peak_kib(process.id());
    io::copy(&mut output, &mut io::sink()).and_then(|_| process.wait()).expect("an exit");
    peak
}

pub fn from_files() {
    let folder = tempfile::tempdir().expect("a folder");
    println!("| KCPs | File | Time | Peak memory |\n|--:|---|--:|--:|");
    for count in [FLEET / 10, FLEET, 10 * FLEET] {
        let objects: Vec<_> = sites(count).flat_map(|site| site.objects()).chain([inventory(RELEASE)]).collect();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        for (format, text) in [("json", format!("{list:#}")), ("yaml", yaml::to_string(&list))] {
            let file = folder.path().join(format!("fleet.{format}"));
            fs::write(&file, &text).expect("room for the file");
            let command = || {
                let mut command = tools::isolated(tools::plugin());
                command.args(["rollout-plan", "-A", "-f"]).arg(&file);
                command
            };
            let [time] = side_by_side(3, [&mut || drop(command().run().success().says(&expected(count)))]);
            let peak = peak_kib_of(command().args(["-o", "json"])) / 1024;
            println!(
                "| {count} | {:.1} MB of {} | {} | {peak} MiB |",
                text.len() as f64 / 1e6,
                format.to_uppercase(),
                rounded(time.median())
            );
        }
    }
}
