//! The costliest reviews that are known, each on a new webhook that reads a real cluster.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::join_all;
use kcp_tests::{
    Cluster, Kubernetes, Webhook,
    cluster_api::{Site, install_small_crds, inventory, usual_config},
    costly::Scene,
    http::runtime,
    load::{Protocol, Target},
    paths, reviews,
    timing::{Samples, cpu_time, peak_kib},
};
use serde_json::{Value, json};

use crate::webhook::{corefile_edit, mib, watching};

const TIMES: usize = 3;

#[derive(Default)]
struct Worst {
    time: Duration,
    cpu: Duration,
    kib: u64,
}

/// As Go writes it, which spends six bytes on each of these.
fn encoded(review: &Value) -> Bytes {
    review.to_string().replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026").into()
}

fn target(webhook: &Webhook) -> Target {
    Target::new(webhook.port.address(), "localhost", &webhook.ca, Protocol::Http1)
}

fn verdict(answer: &[u8]) -> String {
    let answer: Value = serde_json::from_slice(answer).expect("JSON");
    answer["response"]["auditAnnotations"]["verdict"].as_str().unwrap_or("admitted").to_owned()
}

impl Worst {
    fn measure(&mut self, cluster: &Cluster, name: &str, path: &str, body: Bytes) {
        let webhook = watching(cluster);
        let (pid, mut time, mut answer) = (webhook.process.id(), Duration::ZERO, Bytes::new());
        let cpu_before = cpu_time(pid);
        for _ in 0..TIMES {
            let started = Instant::now();
            answer = target(&webhook).post_once(&format!("{path}?timeout=30s"), body.clone()).expect("an answer");
            time = time.max(started.elapsed());
        }
        let (cpu, kib) = ((cpu_time(pid) - cpu_before) / TIMES as u32, peak_kib(pid));
        println!(
            "| {name} | {} kB | {} | {time:.0?} | {cpu:.0?} | {} |",
            body.len() / 1000,
            verdict(&answer),
            mib(kib)
        );
        *self = Self { time: self.time.max(time), cpu: self.cpu.max(cpu), kib: self.kib.max(kib) };
    }
}

fn store(cluster: &Cluster, objects: [&Value; 3]) {
    for object in objects {
        let path = cluster.path_of(object);
        if cluster.try_get(&path).is_some() {
            cluster.delete(&path);
        }
        cluster.create(object);
    }
}

fn writes_to_coredns(worst: &mut Worst, cluster: &Cluster) {
    for line in include_str!("costly.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (name, notation) = line.split_once(": ").expect("a name");
        let scene = Scene::of(notation, 1).expect(name);
        store(cluster, [&scene.deployment, &scene.config_map, &scene.imported]);
        let review = encoded(&reviews::update(scene.replaced(), &scene.written));
        worst.measure(cluster, name, if scene.is_mutation { "/mutate" } else { "/validate" }, review);
    }
}

/// Objects with more values than the webhook reads, or nested more deeply.
fn shapes_of_json(worst: &mut Worst, cluster: &Cluster) {
    let Scene { deployment, config_map, imported, written, .. } = Scene::of("image v1.11.3", 1).expect("a scene");
    let many =
        |count: usize, item: Value| (0..count).map(|number| (format!("k{number}"), item.clone())).collect::<Value>();
    let with = |object: &Value, pointer: &str, key: &str, value: &Value| {
        let mut object = object.clone();
        object.pointer_mut(pointer).expect("a map")[key] = value.clone();
        object
    };
    let both = |pointer, key, value: &Value| [&deployment, &written].map(|object| with(object, pointer, key, value));

    let [old, new] = both("/spec/template/spec/containers/0", "args", &vec![""; 700_000].into());
    store(cluster, [&old, &config_map, &imported]);
    worst.measure(cluster, "700,000 arguments", "/validate", encoded(&reviews::update(&old, &new)));

    let wide = with(&config_map, "", "data", &many(100_000, "".into()));
    store(cluster, [&deployment, &wide, &imported]);
    worst.measure(cluster, "100,000 keys", "/validate", encoded(&reviews::update(&wide, &config_map)));

    store(cluster, [&deployment, &config_map, &imported]);
    for (name, fields) in [("Wide managedFields", many(4_800, json!({}))), ("Deep managedFields", "DEEP".into())] {
        let [old, mut new] = both("/metadata", "managedFields", &json!([{ "fieldsV1": fields }]));
        new["metadata"]["annotations"] = json!({ "kubectl-kcp/override": "00000000" });
        let deep = format!("{}{{}}{}", r#"{"f:a":"#.repeat(9_000), "}".repeat(9_000));
        worst.measure(
            cluster,
            name,
            "/mutate",
            reviews::update(&old, &new).to_string().replace(r#""DEEP""#, &deep).into(),
        );
    }

    let [old, new] = both("/spec/template/spec/containers/0", "args", &json!(["-pidfile", "<".repeat(1_550_000)]));
    store(cluster, [&old, &config_map, &imported]);
    worst.measure(cluster, "As large as etcd stores, all escaped", "/mutate", encoded(&reviews::update(&old, &new)));
    store(cluster, [&deployment, &config_map, &imported]);
}

fn edits_of_control_planes(worst: &mut Worst, cluster: &Cluster) {
    install_small_crds(cluster, "v1beta2");
    cluster.create(&inventory("v1.14.0"));
    let files = |count: usize, content: &str| -> Value {
        (0..count).map(|number| json!({ "path": format!("/etc/{number}"), "content": content })).collect()
    };
    let commands =
        |count: usize, word: &str| -> Value { (0..count).map(|number| format!("{word} {number}")).collect() };
    for (index, (name, field, old, new)) in [
        ("KCP: 300 files", "files", files(300, "a"), files(300, "b")),
        ("KCP: 3,000 files", "files", files(3_000, "a"), files(3_000, "b")),
        ("KCP: a file that JSON escapes", "files", files(1, &"<".repeat(240_000)), files(1, &">".repeat(1_000_000))),
        ("KCP: a file of 1.4 MB", "files", files(1, &"a".repeat(1_400_000)), files(1, &"b".repeat(1_400_000))),
        ("KCP: 1,000 files", "files", files(1_000, "a"), files(1_000, "b")),
        ("KCP: 3,000 new commands", "preKubeadmCommands", commands(1, "a"), commands(3_000, "b")),
        ("KCP: 9,000 commands", "preKubeadmCommands", commands(9_000, "a"), commands(9_000, "b")),
    ]
    .into_iter()
    .enumerate()
    {
        let mut config = usual_config();
        config[field] = old;
        let site = Site::new("v1.14.0", &format!("site-{index}"), "prod", config);
        site.create_in(cluster);
        let mut edited = site.kcp.clone();
        edited["spec"]["kubeadmConfigSpec"][field] = new;
        worst.measure(cluster, name, "/validate", encoded(&reviews::update(&site.kcp, &edited)));
    }
}

pub fn one_at_a_time() {
    let (cluster, mut worst) = (Cluster::seeded(Kubernetes::V1_34), Worst::default());
    println!("| Review | Size | Verdict | Slowest of {TIMES} | CPU each | Peak memory |\n|---|--:|---|--:|--:|--:|");
    writes_to_coredns(&mut worst, &cluster);
    shapes_of_json(&mut worst, &cluster);
    edits_of_control_planes(&mut worst, &cluster);
    println!("\nThe worst: {:.0?}, {:.0?} of CPU, and {}", worst.time, worst.cpu, mib(worst.kib));
}

/// Sixteen bad writes of 1 MB at once, with the shipped timeout, beside probes and small reviews.
pub fn in_a_burst() {
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    let stock = cluster.get(paths::COREDNS_CONFIG_MAP);
    let full = corefile_edit(&cluster, 17_000)["request"]["oldObject"].take();
    let mut bad = full.clone();
    let corefile = full["data"]["Corefile"].as_str().expect("text");
    bad["data"]["Corefile"] = format!("{corefile}last.example {{\n    forwrd . 192.0.2.53\n}}\n").into();
    let webhook = watching(&cluster);
    println!(
        "| Written over | Denied of 16 | Slowest | CPU for all | Slowest small review | Slowest probe | Peak memory |"
    );
    println!("|---|---|---|---|---|---|---|");
    (0..5).for_each(|_| burst(&webhook, "kubeadm's Corefile", &encoded(&reviews::update(&stock, &bad))));
    cluster.put(paths::COREDNS_CONFIG_MAP, &full);
    (0..5).for_each(|_| burst(&webhook, "One as large", &encoded(&reviews::update(&full, &bad))));
}

fn burst(webhook: &Webhook, name: &str, large: &Bytes) {
    let small = encoded(&reviews::image_change("v1.12.1", "v1.11.1"));
    let (target, pid) = (target(webhook), webhook.process.id());
    let post = async || target.connect().await?.post("/validate?timeout=2s", large.clone()).await;
    let (mut all, mut small_reviews, mut probes) = (Samples::default(), Samples::default(), Samples::default());
    let cpu_before = cpu_time(pid);
    let answers = std::thread::scope(|scope| {
        let burst = scope.spawn(|| all.time(|| runtime().block_on(join_all((0..16).map(|_| post())))));
        while !burst.is_finished() {
            small_reviews.time(|| target.post_once("/validate", small.clone()).expect("an answer"));
            probes.time(|| webhook.admin("/healthz"));
            std::thread::sleep(Duration::from_millis(100));
        }
        burst.join().expect("the burst")
    });
    let denied = answers.iter().flatten().filter(|answer| verdict(answer) == "denied").count();
    let [time, small_review, probe] = [all, small_reviews, probes].map(|samples| samples.percentile(100));
    let (cpu, memory) = (cpu_time(pid) - cpu_before, mib(peak_kib(pid)));
    println!("| {name} | {denied} | {time:.2?} | {cpu:.2?} | {small_review:.0?} | {probe:.0?} | {memory} |");
}
