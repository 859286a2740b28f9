//! The webhook's cost: beside OPA, on other kinds of review, on a real write, and over time.

use std::{fs, time::Duration};

use bytes::Bytes;
use kcp_tests::{
    Cluster, Daemon, Kubernetes, Port, Webhook,
    cluster_api::{Site, install_small_crds, inventory, usual_config},
    load::{Protocol, Target},
    paths,
    pki::Authority,
    reviews, shared_path,
    timing::{Samples, cpu_time, peak_kib, resident_kib},
    tools,
};
use serde_json::{Value, json};

const CONNECTIONS: usize = 16;
const ROUNDS: usize = 5;
const ADMITTED: &str = r#""allowed":true"#;
/// No warning follows, so every check was made.
const ADMITTED_SILENTLY: &str = r#""allowed":true}"#;
const DENIED: &str = r#""allowed":false"#;
const PATCHED: &str = r#""patchType":"JSONPatch""#;

struct Server {
    target: Target,
    pid: u32,
}

struct Case {
    path: &'static str,
    body: Bytes,
    expected: &'static str,
}

#[derive(Default)]
struct Cost {
    cpu: Duration,
    latencies: Samples,
}

impl Server {
    fn of(webhook: &Webhook) -> Self {
        let target = Target::new(webhook.port.address(), "localhost", &webhook.ca, Protocol::Http1);
        Self { target, pid: webhook.process.id() }
    }

    fn measure(&self, case: &Case, connections: usize, count: usize, cost: &mut Cost) {
        let before = cpu_time(self.pid);
        cost.latencies.0.extend(self.target.load(connections, count, case.path, &case.body, case.expected).0);
        cost.cpu += cpu_time(self.pid) - before;
    }
}

impl Cost {
    fn each(&self) -> Duration {
        self.cpu.div_f64(self.latencies.0.len() as f64)
    }

    fn print(&self, name: &str) {
        let (each, median, p99) = (self.each(), self.latencies.median(), self.latencies.percentile(99));
        println!("| {name} | {each:.1?} | {:.0} | {median:.1?} | {p99:.1?} |", 1.0 / each.as_secs_f64());
    }
}

fn print_heading() {
    println!("| Review | CPU each | Per CPU-second | Median | p99 |\n|---|---|---|---|---|");
}

pub fn mib(kib: u64) -> String {
    format!("{:.1} MiB", kib as f64 / 1024.0)
}

/// A webhook that reads a real cluster, so that the Corefile and the pod are checked.
pub fn watching(cluster: &Cluster) -> Webhook {
    Webhook::start(&[&format!("--kubeconfig={}", cluster.kubeconfig().display())])
}

fn captured(name: &str) -> Option<Bytes> {
    Some(fs::read(shared_path(&format!("data/admission/{name}.json"))?).expect("a review").into())
}

fn case(path: &'static str, review: &Value, expected: &'static str) -> Case {
    Case { path, body: review.to_string().into(), expected }
}

/// An edit that adds a comment to the stock Corefile and `zones` server blocks after it.
pub fn corefile_edit(cluster: &Cluster, zones: usize) -> Value {
    let mut old = cluster.get(paths::COREDNS_CONFIG_MAP);
    let mut text = old["data"]["Corefile"].as_str().expect("a Corefile").to_owned();
    text.extend(
        (0..zones).map(|zone| format!("z{zone:05}.example:53 {{\n    cache 30\n    forward . 192.0.2.53\n}}\n")),
    );
    old["data"]["Corefile"] = text.clone().into();
    let mut new = old.clone();
    new["data"]["Corefile"] = (text + "# edited\n").into();
    reviews::update(&old, &new)
}

fn without_tolerations(review: &[u8]) -> Value {
    let mut review: Value = serde_json::from_slice(review).expect("JSON");
    review["request"]["object"]["spec"]["template"]["spec"]["tolerations"] = json!([]);
    review
}

pub fn beside_opa() {
    let (Some(policy), Some(upgrade)) = (shared_path("peers/coredns.rego"), captured("deployment-upgrade")) else {
        return;
    };
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    let webhook = watching(&cluster);
    let (authority, port) = (Authority::new("opa"), Port::reserve());
    let identity = authority.loopback_server();
    let mut opa = Daemon::start(
        tools::isolated(tools::opa())
            .args(["run", "--server", "--skip-version-check", "--log-level=error", &format!("--addr=https://{port}")])
            .arg("--tls-cert-file")
            .arg(cluster.write_file("opa.crt", identity.certificate))
            .arg("--tls-private-key-file")
            .arg(cluster.write_file("opa.key", identity.key))
            .arg(policy),
    );
    let target = Target::new(port.address(), "localhost", &authority.pem(), Protocol::Http1);
    opa.wait_until("it answers", || target.post_once("/", upgrade.clone()).is_ok());

    let (peer, ours) = (Server { target, pid: opa.id() }, Server::of(&webhook));
    let upgrade_to = |path, expected| Case { path, body: upgrade.clone(), expected };
    let contenders = [
        ("OPA", &peer, upgrade_to("/", ADMITTED), 2_000),
        ("kcp-webhook, /validate", &ours, upgrade_to("/validate", ADMITTED_SILENTLY), 30_000),
        ("kcp-webhook, /mutate", &ours, upgrade_to("/mutate", ADMITTED_SILENTLY), 30_000),
    ];
    let mut costs: [Cost; 3] = Default::default();
    for (_, server, case, count) in &contenders {
        server.measure(case, CONNECTIONS, count / 4, &mut Cost::default());
    }
    for _ in 0..ROUNDS {
        for ((_, server, case, count), cost) in contenders.iter().zip(&mut costs) {
            server.measure(case, CONNECTIONS, *count, cost);
        }
    }
    print_heading();
    contenders.iter().zip(&costs).for_each(|((name, ..), cost)| cost.print(name));
    let [opa_each, validate, mutate] = costs.each_ref().map(Cost::each);
    println!("\nReviews per CPU-second: {:.1} times OPA's", opa_each.div_duration_f64(validate));
    println!("Counting both calls of a write: {:.1} times", opa_each.div_duration_f64(validate + mutate));
    let (theirs, own) = (peak_kib(peer.pid), peak_kib(ours.pid));
    println!("Peak memory: {} against {}, or {:.0}%", mib(own), mib(theirs), 100.0 * own as f64 / theirs as f64);
}

/// The same review, made about ten times as large by variables in the pod template.
fn tenfold(review: &Value) -> Value {
    let (mut review, size) = (review.clone(), review.to_string().len());
    let variables: Value = (0..9 * size / 100)
        .map(|number| json!({"name": format!("VARIABLE_{number:05}"), "value": "of the pod's"}))
        .collect();
    for side in ["object", "oldObject"] {
        review["request"][side]["spec"]["template"]["spec"]["containers"][0]["env"] = variables.clone();
    }
    review
}

/// An edit that replaces every Machine of a KCP whose configuration has this many files.
fn control_plane_edit(cluster: &Cluster, files: usize) -> Value {
    let mut config = usual_config();
    config["files"] = (0..files)
        .map(|number| json!({"path": format!("/etc/{number}.conf"), "content": "key: value\n".repeat(100)}))
        .collect();
    let site = Site::new("v1.14.0", "default", &format!("files-{files}"), config);
    site.create_in(cluster);
    let old = cluster.get(&cluster.path_of(&site.kcp));
    let mut new = old.clone();
    new["spec"]["kubeadmConfigSpec"]["verbosity"] = 5.into();
    reviews::update(&old, &new)
}

pub fn other_reviews() {
    let (Some(upgrade), Some(downgrade)) = (captured("deployment-upgrade"), captured("deployment-downgrade")) else {
        return;
    };
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    install_small_crds(&cluster, "v1beta2");
    cluster.create(&inventory("v1.14.0"));
    let webhook = watching(&cluster);
    let server = Server::of(&webhook);

    let untolerating = without_tolerations(&upgrade);
    let [upgrade, downgrade] =
        [upgrade, downgrade].map(|review| serde_json::from_slice::<Value>(&review).expect("JSON"));
    let mut unrelated = upgrade.clone();
    for name in ["/request/name", "/request/object/metadata/name", "/request/oldObject/metadata/name"] {
        *unrelated.pointer_mut(name).expect("a name") = "metrics-server".into();
    }
    let both_sizes = |review: Value| vec![review.clone(), tenfold(&review)];
    let corefile_edits = [0, 1_700, 17_000].map(|zones| corefile_edit(&cluster, zones)).into();
    let control_plane_edits = [3, 30].map(|files| control_plane_edit(&cluster, files)).into();
    print_heading();
    // One at a time, as real ones come, so that each denial and patch pays for its own fresh reading.
    for (name, path, reviews, expected) in [
        ("Upgrade", "/validate", both_sizes(upgrade.clone()), ADMITTED_SILENTLY),
        ("Denial", "/validate", both_sizes(downgrade), DENIED),
        ("Nothing to patch", "/mutate", both_sizes(upgrade), ADMITTED_SILENTLY),
        ("Toleration patch", "/mutate", both_sizes(untolerating), PATCHED),
        ("Another Deployment", "/validate", both_sizes(unrelated), ADMITTED_SILENTLY),
        ("Corefile edit", "/validate", corefile_edits, ADMITTED_SILENTLY),
        ("KCP edit", "/validate", control_plane_edits, "replaces 3 of 3 Machines"),
    ] {
        for review in reviews {
            let (case, mut cost) = (case(path, &review, expected), Cost::default());
            // CPU time is counted in steps of 10 ms.
            while cost.cpu < Duration::from_millis(500) {
                server.measure(&case, 1, 100, &mut cost);
            }
            cost.print(&format!("{name}, {} kB", case.body.len() / 1000));
        }
    }
    println!("\nPeak memory: {}", mib(peak_kib(server.pid)));
}

pub fn write_delay() {
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    let (mut with, mut without) = (Samples::default(), Samples::default());
    let restart_often = |samples: &mut Samples| {
        for _ in 0..200 {
            let stamp = json!({ "annotations": { "restartedAt": samples.0.len().to_string() } });
            let patch = json!({ "spec": { "template": { "metadata": stamp } } });
            samples.time(|| cluster.merge_patch(paths::COREDNS_DEPLOYMENT, &patch));
        }
    };
    for _ in 0..ROUNDS {
        restart_often(&mut without);
        let webhook = Webhook::register(&cluster, &[]);
        restart_often(&mut with);
        webhook.unregister(&cluster);
    }
    println!("| Write of the pod template | Median | p99 |\n|---|---|---|");
    for (name, samples) in [("No webhook", &without), ("Both webhooks", &with)] {
        println!("| {name} | {:.2?} | {:.2?} |", samples.median(), samples.percentile(99));
    }
    println!("\nAdded to the median: {:.2?}", with.median().saturating_sub(without.median()));
}

pub fn million_reviews() {
    let (Some(upgrade), Some(downgrade)) = (captured("deployment-upgrade"), captured("deployment-downgrade")) else {
        return;
    };
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    let webhook = watching(&cluster);
    let server = Server::of(&webhook);
    let mix = [
        (case("/mutate", &without_tolerations(&upgrade), PATCHED), 400),
        (Case { path: "/validate", body: downgrade, expected: DENIED }, 400),
        (Case { path: "/validate", body: upgrade.slice(..5_000), expected: ADMITTED }, 800),
        (case("/validate", &corefile_edit(&cluster, 0), ADMITTED_SILENTLY), 48_000),
        (Case { path: "/validate", body: upgrade, expected: ADMITTED_SILENTLY }, 50_400),
    ];
    println!("| Reviews | Resident memory |\n|---|---|");
    for _ in 0..10 {
        for (case, count) in &mix {
            server.measure(case, CONNECTIONS, *count, &mut Cost::default());
        }
        println!("| {} | {} |", webhook.metric(&["reviews_total"]), mib(resident_kib(server.pid)));
    }
}
