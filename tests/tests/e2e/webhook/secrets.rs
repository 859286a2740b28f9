//! Plants a credential wherever a review can hold one, and looks for it in all that the webhook puts out.

use kcp_tests::{
    Kubernetes, Webhook,
    cluster_api::{Site, install_small_crds, inventory, usual_config},
    reviews,
};

use super::*;

const SECRET: &str = "hunter2";

fn changed(object: &Value, patch: Value) -> Value {
    let mut object = object.clone();
    json_patch::merge(&mut object, &patch);
    object
}

fn with_container(deployment: &Value, patch: Value) -> Value {
    let container = changed(&pod_of(deployment)["containers"][0], patch);
    changed(deployment, pod_patch(json!({ "containers": [container] })))
}

/// Each has a fault or a warning on or beside a credential.
const BLOCKS: &[&str] = &[
    "route53 example.:Z1 {\n aws_access_key AKIA hunter2 surplus-hunter2\n}",
    "route53 example.:Z1 {\n aws_acess_key AKIA\n hunter2\n}",
    "etcd {\n credentials root hunter2 hunter2\n nonesuch\n}",
    "etcd {\n credentials root \"hunter2\n}",
    "tsig {\n secret key. hunter2\n secret key. hunter2\n}",
    "aws_access_key AKIA hunter2",
    "forward . https://admin:hunter2@192.0.2.1",
    "import https://admin:hunter2@git.example/zones",
    "health admin:hunter2@192.0.2.1:8080x",
    "tls /etc/coredns/admin:hunter2@host /etc/coredns/key",
    "cache {\n success {$API_TOKEN}\n}",
    "cache {\n {$PLAIN_NAME}\n}",
    "{$API_TOKEN}",
    "import {$API_TOKEN}",
    "import /etc/coredns/[.{$API_TOKEN}*",
    "tls /etc/coredns/{$API_TOKEN} /etc/coredns/key",
];

fn of_coredns(cluster: &Cluster) -> Vec<Value> {
    let annotations = json!({ "metadata": { "annotations": {
        "note": SECRET,
        "kubectl-kcp/override": SECRET,
        "kubectl.kubernetes.io/last-applied-configuration": json!({ "password": SECRET }).to_string(),
    } } });
    let env = json!([{ "name": "API_TOKEN", "value": SECRET }, { "name": "PLAIN_NAME", "value": "also-hunter2" }]);
    let deployment =
        with_container(&changed(&cluster.get(paths::COREDNS_DEPLOYMENT), annotations.clone()), json!({ "env": env }));
    let deployment = cluster.put(paths::COREDNS_DEPLOYMENT, &deployment);
    let (config_map, stock) = (changed(&cluster.get(paths::COREDNS_CONFIG_MAP), annotations), corefile(cluster));

    let mut corefiles = Vec::from_iter(BLOCKS.iter().map(|lines| format!("{stock}secret.example {{\n{lines}\n}}\n")));
    corefiles.push(stock.replace("    ready\n", "    ready {$API_TOKEN}:9999\n"));
    corefiles.push(stock.replace("    ready\n", "    ready admin:hunter2@host:9999\n"));
    let mut all = Vec::new();
    for text in corefiles {
        let faulty = changed(&config_map, json!({ "data": { "Corefile": text } }));
        let still_faulty = changed(&faulty, json!({ "data": { "password": SECRET } }));
        all.extend([reviews::update(&config_map, &faulty), reviews::update(&faulty, &still_faulty)]);
    }
    let args = |more: &[&str]| json!({ "args": ([&["-conf", "/etc/coredns/Corefile"], more].concat()) });
    let untolerating = changed(&deployment, pod_patch(json!({ "tolerations": null })));
    let containers = [
        json!({ "image": image("v1.9.3") }),
        json!({ "image": "admin:hunter2@registry.example/coredns:v1.12.1" }),
        json!({ "image": "https://admin:hunter2@registry.example/coredns@sha256:0" }),
        json!({ "readinessProbe": { "httpGet": { "path": "/redy?token=hunter2" } } }),
        args(&["-token=hunter2"]),
        args(&["-password", SECRET]),
        args(&["-password hunter2"]),
        args(&["--", "-password", SECRET]),
        args(&["password=hunter2"]),
    ];
    all.extend(containers.map(|patch| reviews::update(&deployment, &with_container(&untolerating, patch))));
    all
}

fn of_a_control_plane(cluster: &Cluster) -> Vec<Value> {
    install_small_crds(cluster, "v1beta2");
    cluster.create(&inventory("v1.14.0"));
    let mut config = usual_config();
    config["clusterConfiguration"]["dns"] = json!({ "imageTag": "v1.11.3" });
    config["files"][0]["content"] = "old-hunter2".into();
    let site = Site::new("v1.14.0", "fleet", "prod", config);
    site.create_in(cluster);
    let arguments = |value: Value| json!({ "clusterConfiguration": { "apiServer": { "extraArgs": value } } });
    let edits = [
        json!({ "files": [{ "path": "/etc/motd", "content": SECRET }], "clusterConfiguration": { "dns": { "imageTag": "v1.9.3" } } }),
        json!({ "users": [{ "name": "admin", "passwd": SECRET }], "preKubeadmCommands": ["login -p hunter2"] }),
        json!({ "verbosity": 2, "joinConfiguration": { "discovery": { "bootstrapToken": { "token": SECRET } } } }),
        arguments(json!([{ "name": "oidc-client-secret", "value": SECRET }])),
        arguments(json!(SECRET)),
    ];
    let specs = edits.map(|edit| json!({ "kubeadmConfigSpec": edit })).into_iter();
    let specs = specs.chain(["version", "replicas", "machineTemplate"].map(|field| json!({ field: SECRET })));
    specs.map(|spec| reviews::update(&site.kcp, &changed(&site.kcp, json!({ "spec": spec })))).collect()
}

fn malformed(review: &Value) -> [String; 4] {
    let (text, request) = (review.to_string(), |patch| changed(review, json!({ "request": patch })).to_string());
    [
        text[..text.len() - 3].to_owned(),
        format!("{SECRET}{text}"),
        request(json!({ "dryRun": SECRET })),
        request(json!({ "object": { "spec": SECRET, "data": SECRET } })),
    ]
}

#[test]
fn no_credential_reaches_an_answer_the_log_or_the_metrics() {
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    let reviews = [of_coredns(&cluster), of_a_control_plane(&cluster)].concat();
    let kubeconfig = format!("--kubeconfig={}", cluster.kubeconfig().display());
    for mode in ["--mode=enforce", "--mode=warn"] {
        let webhook = Webhook::start(&[&kubeconfig, mode]);
        let mut said = Vec::new();
        for review in &reviews {
            let review = changed(review, json!({ "request": { "userInfo": { "extra": { "token": [SECRET] } } } }));
            let answer = webhook.post("/validate", review.to_string()).text;
            assert!(answer.contains("auditAnnotations"), "nothing was said of {}", review["request"]["object"]);
            said.extend([answer, webhook.post("/mutate", review.to_string()).text]);
            said.extend(malformed(&review).map(|body| webhook.post("/validate", body).text));
        }
        for verdict in ["denied", "warned", "patched", "unchecked"] {
            assert!(webhook.metric(&["reviews_total", verdict]) > 0.0, "{verdict}");
        }
        said.extend([webhook.process.log(), webhook.admin("/metrics").text]);
        let lines = said.iter().flat_map(|text| text.lines());
        let leaks: Vec<_> = lines.filter(|line| line.contains(SECRET) || line.contains(cluster.token())).collect();
        assert!(leaks.is_empty(), "{}", leaks.join("\n"));
    }
}
