//! The CoreDNS commands beside kubectl, and migration in process.

use std::{hint::black_box, time::Duration};

use kcp_shared::{
    corefile::{
        Context, Knowledge, Scope,
        migrate::{Options, migrate},
    },
    kubeadm::Kubeadm,
    version::Version,
    yaml,
};
use kcp_tests::{
    Cluster, Kubernetes, Run,
    cluster_api::{install_small_crds, inventory, usual_config},
    fleet::site,
    paths, repository_path,
    timing::{Samples, side_by_side},
};
use serde_json::{Value, json};

use crate::compare::{kubectl, kubectl_reading, kubectl_writing, plugin, print_heading, print_row, running};

const GET: &str = "get -o json -n kube-system deploy/coredns cm/coredns";
const GET_FOUR: &str =
    "get -o json -n kube-system deploy/coredns cm/coredns cm/kubeadm-config clusterrole/system:coredns";
const STUB_DOMAINS: [usize; 3] = [0, 100, 1000];
/// What upstream's Go library is stated to take for the same migration.
const GO_LIBRARY: Duration = Duration::from_micros(114);

fn corefile(cluster: &Cluster) -> String {
    cluster.get(paths::COREDNS_CONFIG_MAP)["data"]["Corefile"].as_str().expect("a Corefile").to_owned()
}

fn set_corefile(cluster: &Cluster, start: &str, stub_domains: usize) {
    let stubs = (0..stub_domains)
        .map(|number| format!("zone{number}.example:53 {{\n    cache 30\n    forward . 192.0.2.53\n}}\n"));
    let text = start.to_owned() + &stubs.collect::<String>();
    cluster.merge_patch(paths::COREDNS_CONFIG_MAP, &json!({"data": {"Corefile": text, "Corefile-backup": null}}));
}

pub fn live() {
    let (cluster, management) = (Cluster::seeded(Kubernetes::V1_34), Cluster::empty(Kubernetes::V1_34));
    install_small_crds(&management, "v1beta2");
    management.create(&inventory("v1.14.0"));
    let site = site("default", "prod", Kubernetes::V1_34.version(), usual_config());
    site.create_in(&management);
    management.create(&site.kubeconfig_secret(&cluster.kubeconfig_at(cluster.address())));

    let stock = corefile(&cluster);
    let get_four = || running(kubectl(&cluster, GET_FOUR));
    print_heading();
    for stubs in STUB_DOMAINS {
        set_corefile(&cluster, &stock, stubs);
        let row = |command: &str, ours: &mut dyn FnMut(), theirs: &mut dyn FnMut()| {
            print_row(&format!("{command}, {stubs} stub domains"), side_by_side(40, [ours, theirs]));
        };
        row("`coredns-plan`", &mut running(plugin(&cluster, "coredns-plan --to v1.14.2")), &mut get_four());
        let mut calls = (
            running(kubectl(&management, "get -o json kubeadmcontrolplane/prod-cp secret/prod-kubeconfig")),
            get_four(),
        );
        row("`coredns-plan KCP`", &mut running(plugin(&management, "coredns-plan prod-cp --to v1.14.2")), &mut || {
            calls.0();
            calls.1();
        });
        row("`corefile-check`", &mut running(plugin(&cluster, "corefile-check")), &mut running(kubectl(&cluster, GET)));
    }
    set_corefile(&cluster, &stock, 0);
    let [alone, called] = side_by_side(
        40,
        [&mut running(plugin(&cluster, "explain")), &mut || drop(cluster.kcp(&["explain"]).success())],
    );
    println!("\n`explain`: {:.1?} by itself, {:.1?} as `kubectl kcp`", alone.median(), called.median());
}

pub fn from_files() {
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    let example = std::fs::read_to_string(repository_path("tests/examples/cluster.yaml")).expect("the example");
    let deployment = cluster.get(paths::COREDNS_DEPLOYMENT);
    print_heading();
    for others in [0, 100, 1000] {
        let mut objects = yaml::objects(&example).expect("YAML");
        objects.extend((0..others).map(|number| {
            let mut other = deployment.clone();
            other["metadata"]["name"] = format!("other-{number}").into();
            other
        }));
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        for (format, text) in [("YAML", yaml::to_string(&list)), ("JSON", format!("{list:#}"))] {
            let file = cluster.write_file(&format!("dump.{}", format.to_lowercase()), &text);
            let mut ours = plugin(&cluster, "coredns-plan -f");
            ours.arg(&file);
            let work =
                format!("`coredns-plan -f`, {} kB of {format} with {others} other Deployments", text.len() / 1000);
            print_row(&work, side_by_side(7, [&mut running(ours), &mut kubectl_reading(&file)]));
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

/// Both make the same writes. Ours also plans them, checks permissions, tries them and takes the Lease.
/// `prepare` brings the cluster to where the command has them to make.
fn writing(cluster: &Cluster, command: &str, prepare: impl Fn()) -> [Samples; 2] {
    let [mut ours, mut theirs] = <[Samples; 2]>::default();
    for _ in 0..15 {
        prepare();
        ours.time(running(plugin(cluster, &format!("{command} --yes --wait=false"))));
        prepare();
        let planned = plugin(cluster, &format!("{command} --dry-run=server -o json")).run().success().json();
        theirs.time(|| kubectl_writing(cluster, &planned));
    }
    [ours, theirs]
}

pub fn apply() {
    const RECORD: &str = "/api/v1/namespaces/kube-system/configmaps/kubectl-kcp-coredns-rollback";
    let cluster = Cluster::seeded(Kubernetes::V1_21);
    let stock = corefile(&cluster);
    let old_image = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "k8s.gcr.io/coredns:1.6.9"}]);
    cluster.json_patch(paths::COREDNS_DEPLOYMENT, &old_image);
    let before =
        [paths::COREDNS_DEPLOYMENT, paths::COREDNS_ROLE, paths::KUBEADM_CONFIG].map(|path| (path, cluster.get(path)));
    let reset = |corefile: &str, stubs| {
        cluster.request("DELETE", RECORD, "application/json", None);
        set_corefile(&cluster, corefile, stubs);
        for (path, mut object) in before.clone() {
            object["metadata"]["resourceVersion"] = Value::Null;
            cluster.put(path, &object);
        }
    };
    let (upgrade, to_migrate) =
        ("coredns-apply --to v1.8.4", stock.replace("pods insecure", "pods insecure\n       upstream"));
    print_heading();
    for stubs in STUB_DOMAINS {
        print_row(
            &format!("`coredns-apply`, {stubs} stub domains"),
            writing(&cluster, upgrade, || reset(&to_migrate, stubs)),
        );
        // Going back to a Corefile that the new release cannot load would have to wait for pods.
        let upgraded = || {
            reset(&stock, stubs);
            plugin(&cluster, &format!("{upgrade} --yes --wait=false")).run().success();
        };
        print_row(
            &format!("`coredns-rollback`, {stubs} stub domains"),
            writing(&cluster, "coredns-rollback", upgraded),
        );
    }
}
