//! CoreDNS as installers other than kubeadm leave it, from files and on a real API server.

mod node_cache;

use std::fs;

use kcp_shared::yaml;
use kcp_tests::{Cluster, Kubernetes, Output, Run, paths, tools};
use serde_json::{Value, json};

/// Whether the outside set with the distributions' manifests is there.
fn has_manifests() -> bool {
    tools::shared_path("data/dns/manifests").is_some()
}

fn objects(name: &str) -> Vec<Value> {
    let path = tools::shared_path(&format!("data/dns/manifests/{name}.yaml")).unwrap();
    yaml::objects(&fs::read_to_string(path).unwrap()).unwrap()
}

/// Runs a command line that reads these objects from standard input.
fn run(line: &str, objects: &[Value]) -> Output {
    let list = json!({ "apiVersion": "v1", "kind": "List", "items": objects });
    tools::isolated(tools::plugin()).args(line.split(' ')).args(["-o", "json"]).run_with_input(list.to_string())
}

fn plan_of(output: &Output) -> Value {
    output.json()["plans"][0].take()
}

/// Each error and warning, as `severity code: message`.
fn complaints(output: &Output) -> Vec<String> {
    let plan = plan_of(output);
    let findings = plan["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] != "info");
    let words =
        |finding: &Value| ["severity", "code", "message"].map(|field| finding[field].as_str().unwrap().to_owned());
    findings.map(words).map(|[severity, code, message]| format!("{severity} {code}: {message}")).collect()
}

#[track_caller]
fn assert_complains(output: &Output, words: &str) {
    assert!(complaints(output).iter().any(|complaint| complaint.contains(words)), "expected {words:?}: {output}");
}

#[track_caller]
fn assert_no_advice(output: &Output) {
    let plan = plan_of(output);
    let said = format!("{} {}", plan["summary"], plan["findings"]);
    for words in ["kubeadm", "coredns-behind", "coredns-toleration", "coredns-rollout-gap"] {
        assert!(!said.contains(words), "{words}: {output}");
    }
    assert_eq!(plan["facts"]["kubeadmVersion"], Value::Null, "{output}");
}

#[test]
fn other_installers_get_no_advice_meant_for_kubeadm() {
    if !has_manifests() {
        return;
    }
    for name in ["not-kubeadm", "aks", "eks", "k3s", "rke2", "kubespray", "k3s-NodeHosts"] {
        let output = run("coredns-plan -f - --kubernetes-version 1.35", &objects(name)).success();
        assert_no_advice(&output);
        assert_eq!(plan_of(&output)["status"], "up-to-date", "{name}: {output}");
        assert_no_advice(&run("coredns-plan -f - --kubernetes-version 1.35 --to v1.14.2", &objects(name)).success());
    }
}

#[test]
fn a_likely_sign_yields_to_kubeadm_config_and_a_sure_one_does_not() {
    if !has_manifests() {
        return;
    }
    let labelled = |key: &str, value: &str| {
        let mut objects = objects("kubespray");
        objects[1]["metadata"]["labels"] = json!({ "k8s-app": "kube-dns", key: value });
        objects
    };
    let settings = json!({ "ClusterConfiguration": "kubernetesVersion: v1.34.3\n" });
    let metadata = json!({ "name": "kubeadm-config", "namespace": "kube-system" });
    let kubeadm_config = [json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": settings })];
    let plan = |objects: &[Value]| run("coredns-plan -f -", objects).success();

    let talos = labelled("kubernetes.io/name", "CoreDNS");
    assert_no_advice(&plan(&talos));
    plan(&[&talos[..], &kubeadm_config].concat()).says("what kubeadm 1.34.3 ships").says("coredns-toleration");
    for (key, value) in [("addon.kops.k8s.io/name", "coredns.addons.k8s.io"), ("app.kubernetes.io/managed-by", "Helm")]
    {
        assert_no_advice(&plan(&[&labelled(key, value)[..], &kubeadm_config].concat()));
    }

    let mut invited = objects("eks");
    invited[1]["metadata"]["annotations"] = json!({ "kubectl-kcp/manage-tolerations": "true" });
    plan(&invited).says("coredns-toleration");
}

#[test]
fn one_replica_is_a_gap_only_where_it_is_stated() {
    if !has_manifests() {
        return;
    }
    let mut objects = objects("not-kubeadm");
    objects[1]["spec"]["replicas"] = 1.into();
    assert_complains(&run("coredns-plan -f - --to v1.11.4-eksbuild.1", &objects), "coredns-rollout-gap");
}

#[test]
fn what_only_a_vendor_provides_is_no_fault() {
    if !has_manifests() {
        return;
    }
    for (name, fault) in [("k3s-NodeHosts", "the key `NodeHosts`"), ("vendor-image-user", "runAsNonRoot")] {
        let mut objects = objects(name);
        assert_eq!(complaints(&run("corefile-check -", &objects).success()), [""; 0], "{name}");
        objects[1]["spec"]["template"]["spec"]["containers"][0]["image"] = "mirror.example/coredns:v1.12.1".into();
        assert_complains(&run("corefile-check -", &objects), fault);
    }
}

fn as_daemon_set(mut deployment: Value) -> Value {
    let spec = deployment["spec"].take();
    deployment["kind"] = "DaemonSet".into();
    deployment["spec"] = json!({ "selector": spec["selector"], "template": spec["template"] });
    deployment
}

#[test]
fn a_daemon_set_is_checked_and_never_planned() {
    if !has_manifests() {
        return;
    }
    let mut objects = objects("rke2");
    objects[1] = as_daemon_set(objects[1].take());
    let output = run("coredns-plan -f - --to v1.12.4", &objects).exits(1);
    assert_eq!(plan_of(&output)["status"], "unknown");
    assert_complains(
        &output,
        "DaemonSet kube-system/rke2-coredns-rke2-coredns is not a Deployment, so no change is planned",
    );
    let output = run("coredns-plan -f - --to v1.9.3", &objects).exits(1);
    assert_eq!(plan_of(&output)["status"], "blocked");
    assert_complains(&output, "needs 1.9.4");
}

#[test]
fn a_cluster_that_kubeadm_did_not_make_is_judged_as_it_is() {
    if !has_manifests() {
        return;
    }
    let cluster = Cluster::empty(Kubernetes::V1_34);
    let kcp = |line: &str| cluster.kcp_command().args(line.split(' ')).args(["-o", "json"]).run();

    // Nothing but the lack of kubeadm-config tells that this one is not kubeadm's.
    let mut unmarked = objects("kubespray");
    for object in &mut unmarked {
        object["metadata"]["labels"] = json!({ "k8s-app": "kube-dns" });
        cluster.create(object);
    }
    assert_no_advice(&kcp("coredns-plan").success());

    // What kubeadm is told to leave alone still has a Corefile, and may have another installer.
    let settings = json!({ "ClusterConfiguration": "dns: {disabled: true}\n" });
    let kubeadm_config = json!({ "metadata": { "name": "kubeadm-config" }, "data": settings });
    cluster.post("/api/v1/namespaces/kube-system/configmaps", &kubeadm_config);
    kcp("corefile-check").success().says("loads on CoreDNS 1.11.3");
    assert_eq!(plan_of(&kcp("coredns-plan"))["status"], "skipped");
    let of_helm = json!({ "metadata": { "labels": { "app.kubernetes.io/managed-by": "Helm" } } });
    cluster.merge_patch(paths::COREDNS_DEPLOYMENT, &of_helm);
    assert_eq!(plan_of(&kcp("coredns-plan --to v1.12.1"))["status"], "ready");
    cluster.delete(paths::KUBEADM_CONFIG);

    cluster.delete(paths::COREDNS_DEPLOYMENT);
    let rules = json!([{ "apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "list"] }]);
    let narrow = cluster.user_kubeconfig("narrow", &rules);
    let blind = kcp(&format!("corefile-check --kubeconfig {}", narrow.display())).exits(1);
    assert_complains(&blind, "reading DaemonSet kube-system/coredns is forbidden");

    let [mut config_map, deployment] = <[Value; 2]>::try_from(objects("rke2")).unwrap();
    cluster.create(&config_map);
    cluster.create(&as_daemon_set(deployment));
    kcp("corefile-check --strict").success().says("loads on CoreDNS 1.12.1");
    assert_eq!(plan_of(&kcp("coredns-plan").exits(1))["status"], "unknown");
    kcp("coredns-apply --yes --force --to v1.12.4").exits(1).says("no change is planned");

    // A forward to the DNS Service shows that it was found, among others that have its label.
    let corefile = config_map["data"]["Corefile"].as_str().unwrap().replace("/etc/resolv.conf", "10.96.0.10");
    config_map["data"]["Corefile"] = corefile.into();
    cluster.put(&cluster.path_of(&config_map), &config_map);
    let service = |name: &str, address: &str, port: u16| {
        let metadata = json!({ "name": name, "namespace": "kube-system", "labels": { "k8s-app": "kube-dns" } });
        let spec = json!({ "clusterIP": address, "ports": [{ "port": port }] });
        let service = json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec });
        cluster.path_of(&cluster.create(&service))
    };
    service("kube-dns-upstream", "10.96.0.11", 53);
    service("coredns-metrics", "10.96.0.12", 9153);
    assert_eq!(complaints(&kcp("corefile-check")), [""; 0]);
    for name in ["rke2-coredns-rke2-coredns", "any-name"] {
        let path = service(name, "10.96.0.10", 53);
        assert_complains(&kcp("corefile-check"), "10.96.0.10");
        cluster.delete(&path);
    }

    objects("node-local-dns").iter().for_each(|object| drop(cluster.create(object)));
    assert_complains(&kcp("corefile-check --deployment node-local-dns").exits(1), "built without the plugin `acl`");
}
