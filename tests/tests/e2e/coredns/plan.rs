//! `coredns-plan` against what each real kubeadm writes.

use kcp_shared::coredns::stock_corefile::is_stock_corefile;
use kcp_tests::{Cluster, Kubernetes, Port, Run, paths, tools};
use serde_json::{Value, json};

const OBJECTS: [&str; 6] =
    ["-n", "kube-system", "deploy/coredns", "cm/coredns", "cm/kubeadm-config", "clusterrole/system:coredns"];

fn plan(cluster: &Cluster, arguments: &[&str]) -> Value {
    cluster.kcp(&[&["coredns-plan", "-o", "json"], arguments].concat()).json()["plans"][0].take()
}

fn codes(plan: &Value) -> Vec<&str> {
    plan["findings"].as_array().unwrap().iter().map(|finding| finding["code"].as_str().unwrap()).collect()
}

/// Sends each step as a script would, and returns the objects that were patched.
fn carry_out(cluster: &Cluster, plan: &Value) -> Vec<String> {
    let mut patched = Vec::new();
    for step in plan["steps"].as_array().unwrap() {
        match step["action"].as_str().unwrap() {
            "create" => drop(cluster.create(&step["manifest"])),
            "patch" => {
                cluster.json_patch(&cluster.path_of(&step["object"]), &step["patch"]);
                patched.push(format!(
                    "{}/{}",
                    step["object"]["kind"].as_str().unwrap(),
                    step["object"]["name"].as_str().unwrap()
                ));
            }
            action => assert_eq!(action, "wait"),
        }
    }
    patched
}

fn plans_an_upgrade(kubernetes: Kubernetes, to: &str, image: &str, patched: &[&str]) -> Cluster {
    let cluster = Cluster::seeded(kubernetes);
    assert!(is_stock_corefile(cluster.get(paths::COREDNS_CONFIG_MAP)["data"]["Corefile"].as_str().unwrap()));
    let fresh = plan(&cluster, &[]);
    assert_eq!((&fresh["status"], &fresh["cluster"], codes(&fresh)), (&json!("up-to-date"), &json!("test"), vec![]));

    cluster
        .kcp(&["coredns-plan", "--to", to, "--exit-code"])
        .exits(3)
        .says(&format!("kubectl kcp coredns-apply --to {to}\n"));
    let upgrade = plan(&cluster, &["--to", to]);
    assert!(codes(&upgrade).contains(&"coredns-kubeadm-cannot-migrate") && codes(&upgrade).contains(&"coredns-pinned"));
    for format in ["yaml", "json"] {
        let dump = cluster.kubectl(&[&["get", "-o", format], &OBJECTS[..]].concat()).success().stdout;
        let from_files =
            cluster.kcp_command().args(["coredns-plan", "-f", "-", "--to", to, "-o", "json"]).run_with_input(&dump);
        assert_eq!(from_files.success().json()["plans"][0]["steps"], upgrade["steps"]);
    }
    let manifests = cluster.kcp(&["coredns-plan", "--to", to, "-o", "manifests"]).success().stdout;
    assert!(
        manifests.contains(image) && !manifests.contains("resourceVersion") && !manifests.contains("managedFields")
    );
    cluster.kubectl_command().args(["replace", "--dry-run=server", "-f", "-"]).run_with_input(&manifests).success();

    assert_eq!(carry_out(&cluster, &upgrade), patched);
    for again in [&["--to", to][..], &[]] {
        assert_eq!(plan(&cluster, again)["status"], "up-to-date");
    }
    // The real kubeadm computes the image that now runs.
    let settings = cluster.get(paths::KUBEADM_CONFIG)["data"]["ClusterConfiguration"].as_str().unwrap().to_owned();
    let settings = kcp_shared::yaml::documents(&settings).unwrap().remove(0);
    let running =
        || cluster.get(paths::COREDNS_DEPLOYMENT)["spec"]["template"]["spec"]["containers"][0]["image"].take();
    assert_eq!(running(), image);
    cluster.delete(paths::COREDNS_DEPLOYMENT);
    cluster.kubeadm_phase_with(kubernetes, "addon coredns", &json!({"dns": settings["dns"]})).success();
    assert_eq!(running(), image);
    cluster
}

#[test]
fn kubernetes_1_21() {
    let patched = ["ClusterRole/system:coredns", "Deployment/coredns", "ConfigMap/kubeadm-config"];
    plans_an_upgrade(Kubernetes::V1_21, "v1.11.1", "registry.k8s.io/coredns/coredns:v1.11.1", &patched);
}

#[test]
fn kubernetes_1_25() {
    plans_an_upgrade(
        Kubernetes::V1_25,
        "v1.10.1",
        "registry.k8s.io/coredns/coredns:v1.10.1",
        &["Deployment/coredns", "ConfigMap/kubeadm-config"],
    );
}

#[test]
fn kubernetes_1_34() {
    let patched = ["Deployment/coredns", "ConfigMap/kubeadm-config"];
    let cluster = plans_an_upgrade(Kubernetes::V1_34, "v1.14.2", "registry.k8s.io/coredns/coredns:v1.14.2", &patched);

    cluster
        .kcp(&["coredns-plan", "--to", "v1.9.3"])
        .exits(1)
        .says("is a downgrade, and the Corefile would not load on it")
        .says("needs 1.9.4 or later");
    let down = plan(&cluster, &["--to", "v1.9.3", "--allow-downgrade"]);
    assert_eq!(
        carry_out(&cluster, &down)[1..],
        ["ConfigMap/coredns", "Deployment/coredns", "ConfigMap/kubeadm-config"]
    );

    let reader = cluster
        .user_kubeconfig("reader", &json!([{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get"]}]));
    let partial = plan(&cluster, &["--kubeconfig", reader.to_str().unwrap(), "--to", "v1.12.1"]);
    assert_eq!((&partial["status"], codes(&partial)), (&json!("unknown"), vec!["coredns-not-checked"; 4]));
    cluster
        .kcp(&["coredns-plan", "--as", "nobody"])
        .exits(1)
        .says("reading Deployment kube-system/coredns is forbidden");
    cluster.kcp(&["coredns-plan", "--deployment", "cordns"]).exits(1).says("there is no Deployment kube-system/cordns");
    cluster.kcp(&["coredns-plan", "--context", "other"]).exits(2).says("no context `other`");
    let flags_only = ["coredns-plan", "--server", &cluster.url(), "--token", cluster.token(), "--to", "v1.12.1"];
    let planned = tools::isolated(tools::plugin())
        .args(flags_only)
        .arg("--certificate-authority")
        .arg(cluster.ca_file())
        .run()
        .success();
    assert!(!planned.stdout.contains(cluster.token()));

    let asked = cluster.folder().join("asked");
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": cluster.token()}});
    let script = |script: &str| {
        let exec = json!({"apiVersion": credential["apiVersion"], "command": "sh", "args": ["-c", script, credential.to_string(), asked], "interactiveMode": "Never"});
        cluster
            .kcp_command()
            .args(["coredns-plan", "--kubeconfig"])
            .arg(cluster.write_kubeconfig("exec", json!({"exec": exec})))
            .run()
    };
    script(r#"echo once >> "$1"; echo "$0""#).success();
    assert_eq!(std::fs::read_to_string(&asked).unwrap(), "once\n");
    assert!(!script(r#"echo "$0"; exit 1"#).exits(2).stderr.contains(cluster.token()));

    let mut cluster = cluster;
    cluster.start_api_server_with(Kubernetes::V1_34, &["--disable-http2-serving"]);
    cluster.delete(paths::COREDNS_DEPLOYMENT);
    cluster.kcp(&["coredns-plan"]).success().says("Skipped");
}

#[test]
fn a_server_that_is_down_or_silent_is_named() {
    let plan_against = |port: &Port| {
        let server = format!("http://{port}");
        tools::isolated(tools::plugin())
            .args(["coredns-plan", "--request-timeout", "1s", "--server", &server])
            .run()
            .exits(2)
    };
    let port = Port::reserve();
    plan_against(&port).says(&format!("cannot reach the API server at {port}")).says("refused");
    let _silent = std::net::TcpListener::bind(port.address()).unwrap();
    plan_against(&port).says("no reply within 1s");
}

#[test]
fn requests_that_a_closing_connection_turns_away_are_sent_again() {
    let cluster = Cluster::with_flags(Kubernetes::V1_34, vec!["--goaway-chance=0.02".to_owned()]);
    let plugin = |arguments: &[&str]| cluster.aim(tools::isolated(tools::plugin())).args(arguments).run();
    for _ in 0..30 {
        // The server always ends the connection on a bad token, and now and then on a good one.
        plugin(&["coredns-plan", "--token", "wrong"]).exits(2).says("does not accept the credentials");
        plugin(&["post-upgrade-plan"]).success().says("Skipped");
    }
}
