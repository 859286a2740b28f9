//! Memory and time as a cluster grows, and as files repeat themselves through aliases.

use kcp_tests::{
    Cluster, Kubernetes, Run, paths,
    post_upgrade::{MASTER, config_map, kubelet_config_of, node},
    timing::{Samples, peak_kib_of},
    tools,
};
use serde_json::{Value, json};

use crate::compare::plugin;

/// The first asks whether any Node has the `master` taint, and the others read every kubelet's version.
const COMMANDS: [&str; 3] =
    ["coredns-plan --to v1.12.4", "post-upgrade-plan", "upgrade-plan --kubernetes-version 1.35"];

/// As large as a busy worker's, whose status lists fifty images.
fn worker(number: usize) -> Value {
    let mut worker = node(&format!("worker-{number}"), "v1.34.3", &["kubernetes.io/hostname"], &[]);
    let image = |index: usize| {
        let name = format!("registry.example/team-{index}/a-service-with-a-long-name");
        json!({"names": [format!("{name}@sha256:{:064x}", number * 50 + index), format!("{name}:v1.2.3")], "sizeBytes": 1 << 28})
    };
    worker["status"]["images"] = (0..50).map(image).collect();
    worker
}

pub fn reading() {
    let cluster = Cluster::whole(Kubernetes::V1_34);
    let tolerations = "/spec/template/spec/tolerations/-";
    let master = json!({"key": MASTER, "effect": "NoSchedule"});
    cluster.json_patch(paths::COREDNS_DEPLOYMENT, &json!([{"op": "add", "path": tolerations, "value": master}]));
    kubelet_config_of(23).iter().for_each(|leftover| drop(cluster.create(leftover)));
    let mut made = 0;
    for nodes in [500, 5000] {
        for number in made..nodes {
            cluster.post("/api/v1/nodes", &worker(number));
            if number % 5 == 0 {
                let bulky = config_map(&format!("dashboard-{number}"), json!({"json": "x".repeat(50_000)}));
                cluster.post(&format!("{}/configmaps", paths::KUBE_SYSTEM), &bulky);
            }
        }
        made = nodes;
        let node_kb = cluster.get("/api/v1/nodes/worker-0").to_string().len() / 1000;
        println!("{nodes} Nodes of {node_kb} kB, {} MB of ConfigMaps", nodes / 100);
        for line in COMMANDS {
            let mut samples = Samples::default();
            (0..5).for_each(|_| drop(samples.time(|| plugin(&cluster, line).run().success())));
            println!("  {line}: {:.2?}, {} MiB", samples.median(), peak_kib_of(&plugin(&cluster, line)) / 1024);
        }
    }
}

pub fn aliases() {
    let folder = tempfile::tempdir().expect("a folder");
    let text = format!("a: &a [{}]\nb: [{}]\n", "x,".repeat(900), "*a,".repeat(1000));
    let mut made = 0;
    for files in [1, 10, 100] {
        (made..files)
            .for_each(|number| std::fs::write(folder.path().join(format!("{number}.yaml")), &text).expect("a file"));
        made = files;
        let mut command = tools::isolated(tools::plugin());
        command.arg("corefile-check").arg(folder.path());
        let mut samples = Samples::default();
        (0..5).for_each(|_| drop(samples.time(|| command.run())));
        println!(
            "{files} files of 900,000 repeated values: {:.2?}, {} MiB",
            samples.median(),
            peak_kib_of(&command) / 1024
        );
    }
}
