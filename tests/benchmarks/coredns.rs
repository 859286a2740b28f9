//! The CoreDNS commands beside kubectl, and migration in process.

use std::{hint::black_box, process::Command, time::Duration};

use kcp_shared::{
    coredns::kubeadm::Kubeadm,
    corefile::{
        Scope,
        check::Context,
        knowledge::Knowledge,
        migrate::{Options, migrate},
    },
    version::Version,
    yaml,
};
use kcp_tests::{
    Cluster, Kubernetes, Run, paths, repository_path,
    timing::{Samples, side_by_side},
    tools,
};
use serde_json::{Value, json};

const OBJECTS: [&str; 6] =
    ["-n", "kube-system", "deploy/coredns", "cm/coredns", "cm/kubeadm-config", "clusterrole/system:coredns"];
/// What upstream's Go library is stated to take for the same migration.
const GO_LIBRARY: Duration = Duration::from_micros(114);

fn plugin(cluster: &Cluster) -> Command {
    cluster.aim(tools::isolated(tools::plugin()))
}

fn compare(what: &str, ours: &Samples, peer: &str, theirs: &Samples) {
    let (ours, theirs) = (ours.median(), theirs.median());
    println!("{what}: {ours:.1?}; {peer}: {theirs:.1?}; {:.1} times as fast", theirs.div_duration_f64(ours));
}

fn stub_domains(count: usize) -> String {
    (0..count)
        .map(|number| format!("zone{number}.example:53 {{\n    cache 30\n    forward . 192.0.2.53\n}}\n"))
        .collect()
}

pub fn plan() {
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    let stock = cluster.get(paths::COREDNS_CONFIG_MAP)["data"]["Corefile"].as_str().expect("a Corefile").to_owned();
    for stubs in [0, 1000] {
        cluster.merge_patch(
            paths::COREDNS_CONFIG_MAP,
            &json!({"data": {"Corefile": stock.clone() + &stub_domains(stubs)}}),
        );
        let [ours, through_kubectl, theirs] = side_by_side(
            40,
            [
                &mut || drop(plugin(&cluster).args(["coredns-plan", "--to", "v1.14.2"]).run().success()),
                &mut || drop(cluster.kcp(&["coredns-plan", "--to", "v1.14.2"]).success()),
                &mut || drop(cluster.kubectl(&[&["get", "-o", "json"], &OBJECTS[..]].concat()).success()),
            ],
        );
        compare(&format!("{stubs} stub domains, kubectl-kcp coredns-plan"), &ours, "kubectl get", &theirs);
        println!("  started through kubectl: {:.1?}", through_kubectl.median());
    }

    let example = std::fs::read_to_string(repository_path("tests/examples/cluster.yaml")).expect("the example");
    let deployment = cluster.get(paths::COREDNS_DEPLOYMENT);
    for others in [0, 1000, 10_000] {
        let mut objects = yaml::objects(&example).expect("YAML");
        objects.extend((0..others).map(|number| {
            let mut other = deployment.clone();
            other["metadata"]["name"] = format!("other-{number}").into();
            other
        }));
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        for (format, text) in [("yaml", yaml::to_string(&list)), ("json", format!("{list:#}"))] {
            let file = cluster.write_file(&format!("dump.{format}"), &text);
            let [ours] = side_by_side(
                if others > 0 { 3 } else { 40 },
                [&mut || drop(plugin(&cluster).args(["coredns-plan", "-f"]).arg(&file).run().success())],
            );
            println!("-f, {} kB of {format} with {others} other Deployments: {:.1?}", text.len() / 1000, ours.median());
        }
    }
}

pub fn migration() {
    let kubernetes = Version::new(1, 18, 0);
    let stock = Kubeadm::of(kubernetes).expect("a known kubeadm").stock_corefile(kubernetes, "cluster.local");
    let target = Context::new(Knowledge::builtin(), Version::new(1, 14, 2));
    let options = Options { from: Version::new(1, 6, 7), new_defaults: true, scope: Scope::File };
    assert!(migrate(&stock, &target, &options).text.contains("max_concurrent 1000"));
    const BATCH: u32 = 1000;
    let [batches] = side_by_side(
        50,
        [&mut || (0..BATCH).for_each(|_| drop(black_box(migrate(black_box(&stock), &target, &options))))],
    );
    let each = batches.median() / BATCH;
    println!("stock Corefile, 1.6.7 to 1.14.2, checked on the target: {each:.1?}");
    println!("{:.1} times as fast as the Go library's stated {GO_LIBRARY:?}", GO_LIBRARY.div_duration_f64(each));
}

/// Both make the same five writes. Ours also plans them, checks permissions, tries them and takes the Lease.
pub fn apply() {
    let cluster = Cluster::seeded(Kubernetes::V1_21);
    let old_corefile = cluster.get(paths::COREDNS_CONFIG_MAP)["data"]["Corefile"]
        .as_str()
        .expect("a Corefile")
        .replace("pods insecure", "pods insecure\n       upstream");
    cluster.merge_patch(paths::COREDNS_CONFIG_MAP, &json!({"data": {"Corefile": old_corefile}}));
    let old_image = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "k8s.gcr.io/coredns:1.6.7"}]);
    cluster.json_patch(paths::COREDNS_DEPLOYMENT, &old_image);
    let before = [paths::COREDNS_DEPLOYMENT, paths::COREDNS_CONFIG_MAP, paths::COREDNS_ROLE, paths::KUBEADM_CONFIG]
        .map(|path| (path, cluster.get(path)));
    let plan = cluster.kcp(&["coredns-plan", "--to", "v1.8.4", "-o", "json"]).success().json();
    let steps = plan["plans"][0]["steps"].as_array().expect("steps");

    let reset = || {
        cluster.delete(&cluster.path_of(&steps[0]["object"]));
        for (path, mut object) in before.clone() {
            object["metadata"]["resourceVersion"] = Value::Null;
            cluster.put(path, &object);
        }
    };
    let by_kubectl = |step: &Value| {
        let field = |name: &str| step["object"][name].as_str().unwrap_or("default");
        match step["action"].as_str() {
            Some("create") => drop(
                cluster
                    .kubectl_command()
                    .args(["create", "--validate=false", "-f", "-"])
                    .run_with_input(step["manifest"].to_string())
                    .success(),
            ),
            Some("patch") => drop(
                cluster
                    .kubectl(&[
                        "patch",
                        "-n",
                        field("namespace"),
                        field("kind"),
                        field("name"),
                        "--type=json",
                        "-p",
                        &step["patch"].to_string(),
                    ])
                    .success(),
            ),
            _ => {}
        }
    };
    let (mut ours, mut theirs) = (Samples(Vec::new()), Samples(Vec::new()));
    for _ in 0..20 {
        ours.time(|| {
            plugin(&cluster).args(["coredns-apply", "--to", "v1.8.4", "--yes", "--wait=false"]).run().success()
        });
        reset();
        theirs.time(|| steps.iter().for_each(by_kubectl));
        reset();
    }
    compare("coredns-apply --wait=false", &ours, "the same writes by kubectl", &theirs);
}
