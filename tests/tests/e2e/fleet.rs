//! `upgrade-plan`, over real API servers.

use std::{
    process::Command,
    sync::{Arc, Mutex},
};

use kcp_tests::{
    Cluster, Kubernetes, Output, Port, Run,
    cluster_api::{install_small_crds, inventory, usual_config},
    fleet::{silent_server, site},
    management::releases::Releases,
    paths,
    post_upgrade::{binding, node},
    proxy::Proxy,
    repository_path, tools,
};
use serde_json::{Value, json};

const JOINING: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/kubeadm:kubelet-bootstrap";
const KUBELET_CLIENT: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/kubeadm:apiserver-kubelet-client";

/// Even by mistake, no repository on the internet can be reached.
fn report(cluster: &Cluster, line: &str) -> Output {
    let mut command = cluster.kcp_command();
    command.env("HTTPS_PROXY", format!("http://{}", Port::reserve())).env("NO_PROXY", "127.0.0.1");
    command.arg("upgrade-plan").args(line.split_whitespace()).run()
}

fn verdict(output: &Output, cluster: &str) -> Value {
    let plans = output.json()["plans"].take();
    let is_wanted = |plan: &&Value| {
        plan["subject"] == "upgrade" && plan["cluster"] == cluster && plan["facts"].get("kubernetes").is_some()
    };
    plans.as_array().unwrap().iter().find(is_wanted).unwrap_or_else(|| panic!("no row for {cluster}: {output}")).clone()
}

fn row(output: &Output, cluster: &str) -> String {
    let line = output.stdout.lines().find(|line| line.starts_with(&format!("{cluster} ")));
    line.unwrap_or_else(|| panic!("no row for {cluster}: {output}")).split_whitespace().collect::<Vec<_>>().join(" ")
}

fn run_coredns(cluster: &Cluster, tag: &str) {
    let image = format!("registry.k8s.io/coredns/coredns:{tag}");
    let patch = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}]);
    cluster.json_patch(paths::COREDNS_DEPLOYMENT, &patch);
}

fn write_corefile(cluster: &Cluster, text: &str) {
    cluster.merge_patch(paths::COREDNS_CONFIG_MAP, &json!({"data": {"Corefile": text}}));
}

/// One API server is both the management cluster and every living workload cluster.
#[test]
fn a_fleet_on_real_servers() {
    let cluster = Cluster::whole(Kubernetes::V1_34);
    cluster.create(&binding(None, "kubeadm:cluster-admins", "cluster-admin", &[("Group", "kubeadm:cluster-admins")]));
    let old_corefile = kcp_shared::kubeadm::Kubeadm::of("1.24.3".parse().unwrap()).unwrap();
    let old_corefile = old_corefile.stock_corefile("1.24.3".parse().unwrap(), "cluster.local");
    write_corefile(&cluster, &old_corefile);
    a_kubeadm_cluster_gets_its_commands_in_order(&cluster);
    a_pinned_coredns_that_cannot_load_the_stock_corefile_blocks(&cluster, &old_corefile);
    a_kubeadm_upgrade_that_would_downgrade_coredns_is_pinned_first(&cluster);
    every_context_is_a_row_and_its_name_stays_text(&cluster);
    a_cluster_that_kubeadm_did_not_make_is_skipped(&cluster);

    install_small_crds(&cluster, "v1beta2");
    cluster.create(&inventory("v1.14.0"));
    cluster.create(&json!({
        "apiVersion": "clusterctl.cluster.x-k8s.io/v1alpha3", "kind": "Provider", "type": "CoreProvider",
        "metadata": {"name": "cluster-api", "namespace": "default"}, "providerName": "cluster-api", "version": "v1.14.0",
    }));
    run_coredns(&cluster, "v1.8.6");
    add(&cluster, "fleet", "prod", json!({}), Some(cluster.address()));
    coredns_is_not_silently_left_behind(&cluster);
    the_commands_make_the_binding_that_kcp_never_created(&cluster);
    what_stalls_a_rollout_blocks_even_once_it_has_begun(&cluster);
    what_is_not_checked_is_unknown(&cluster);
    what_a_kcp_declares_can_block(&cluster);
    dead_clusters_are_one_unknown_row_each(&cluster);
    it_only_reads(&cluster);
}

fn add(management: &Cluster, namespace: &str, name: &str, settings: Value, address: Option<String>) {
    let mut config = usual_config();
    json_patch::merge(&mut config["clusterConfiguration"], &settings);
    let site = site(namespace, name, Kubernetes::V1_34.version(), config);
    site.create_in(management);
    if let Some(address) = address {
        management.create(&site.kubeconfig_secret(&management.kubeconfig_at(address)));
    }
}

fn a_kubeadm_cluster_gets_its_commands_in_order(cluster: &Cluster) {
    assert_eq!(row(&report(cluster, "--exit-code").success(), "test"), "test 1.34.3 v1.12.1 - v1.12.1 - up to date");
    let next = report(cluster, "--kubernetes-version 1.35.5 --exit-code -o json").exits(3);
    let commands = [
        "kubectl kcp post-upgrade-apply --kubernetes-version 1.35.5",
        "kubectl kcp coredns-apply --kubernetes-version 1.35.5",
        "# On a control-plane Node: kubeadm upgrade apply v1.35.5",
    ];
    assert_eq!(verdict(&next, "test")["facts"]["commands"], json!(commands));
    let far = report(cluster, "--kubernetes-version 1.36").exits(1).says("error[upgrade-skips-minor]");
    assert!(!far.stdout.contains("kubeadm upgrade apply"), "{far}");
    report(cluster, "--kubernetes-version 1.33").success().says("upgrade-past-target");
    report(cluster, "nobody").exits(2).says("no KubeadmControlPlane nobody");
}

fn a_pinned_coredns_that_cannot_load_the_stock_corefile_blocks(cluster: &Cluster, stock: &str) {
    let configure =
        |settings| cluster.kubeadm_phase_with(Kubernetes::V1_34, "upload-config kubeadm", &settings).success();
    run_coredns(cluster, "v1.8.6");
    configure(json!({"dns": {"imageTag": "v1.8.6"}}));
    let upgrade = || report(cluster, "--kubernetes-version 1.35.5");
    let blocked = upgrade().exits(1).says("error[upgrade-stock-corefile]").says("`disable`");
    assert_eq!(row(&blocked, "test"), "test 1.34.3 → 1.35.5 v1.8.6 v1.8.6 v1.8.6 - blocked");
    report(cluster, "--kubernetes-version 1.35.99").success().says("warning[upgrade-stock-corefile]");
    // kubeadm does not replace an edited file.
    write_corefile(cluster, &stock.replace("ttl 30", "ttl 5"));
    upgrade().success();
    write_corefile(cluster, &stock.replace("forward", "forwrd"));
    upgrade().exits(1).says("error[upgrade-broken-corefile]");
    write_corefile(cluster, stock);
    configure(json!({}));
}

fn a_kubeadm_upgrade_that_would_downgrade_coredns_is_pinned_first(cluster: &Cluster) {
    run_coredns(cluster, "v1.14.2");
    let output = report(cluster, "--kubernetes-version 1.35.5")
        .success()
        .says("coredns-kubeadm-drift")
        .says("kcp coredns-apply");
    assert_eq!(row(&output, "test"), "test 1.34.3 → 1.35.5 v1.14.2 - v1.14.2 - ready");
    run_coredns(cluster, "v1.12.1");
}

fn every_context_is_a_row_and_its_name_stays_text(cluster: &Cluster) {
    let odd = "a|b`$(x)```<img>[c](d)\u{1b}[2J\n#e";
    let (closed, mut config) =
        (Port::reserve(), serde_json::from_str::<Value>(&cluster.kubeconfig_at(cluster.address())).unwrap());
    let context = |name: &str, cluster: &str| json!({"name": name, "context": {"cluster": cluster, "user": "admin"}});
    config["contexts"] = json!([context("test", "test"), context(odd, "test"), context("gone", "gone")]);
    config["clusters"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "gone", "cluster": {"server": format!("https://{closed}")}}));
    let kubeconfig = cluster.write_file("several.kubeconfig", config.to_string());
    let run = |contexts: &str, format: &str| {
        let words = ["upgrade-plan", "--kubernetes-version", "1.35.5", "--contexts", contexts, "-o", format];
        cluster.kcp_command().env("KUBECONFIG", &kubeconfig).args(words).run()
    };
    let all = format!("test,gone,{odd},test");
    let text =
        run(&all, "text").exits(1).says("3 clusters: 1 unknown, 2 ready").says("post-upgrade-apply --context test ");
    assert_eq!(row(&text, "gone"), "gone ? ? - ? - unknown");
    assert!(
        !text.stdout.contains('\u{1b}') && !text.stdout.contains("\n#e") && text.stdout.contains("--context 'a|b`$(x)")
    );
    let markdown = run(&all, "markdown").exits(1).says("\n````sh\n").stdout;
    let table: Vec<_> = markdown.lines().filter(|line| line.starts_with('|')).collect();
    assert!(
        table.len() == 5 && table.iter().all(|line| line.matches('|').count() == 8 && !line.contains('<')),
        "{markdown}"
    );
    run("test,tset", "text").exits(2).says("no context `tset`");
}

fn coredns_is_not_silently_left_behind(cluster: &Cluster) {
    report(cluster, "").says("1 KubeadmControlPlane outside the namespace default");
    let output = report(cluster, "-A").success().says("warning[coredns-behind]").says("dns.imageTag: v1.12.1");
    assert_eq!(row(&output, "prod"), "prod 1.34.3 v1.8.6 - v1.8.6 0 of 3 up to date");
    let fix = "coredns-plan prod-cp -n fleet --to v1.12.1";
    let output = output.says(fix).says("were not looked up").says("kubectl kcp cert-manager-apply");
    assert!(!output.stdout.contains("release-unavailable"), "{output}");
    cluster.kcp(&Vec::from_iter(fix.split(' '))).success().says("v1.8.6 → v1.12.1");

    let (releases, mut command) = (Releases::small(), cluster.kcp_command());
    releases.aim(command.args(["upgrade-plan", "-A"]));
    let local = command.run().says("2 providers are installed");
    assert!(!local.stdout.contains("were not looked up"), "{local}");
}

fn the_commands_make_the_binding_that_kcp_never_created(cluster: &Cluster) {
    let line = "prod-cp -n fleet --kubernetes-version 1.35.5 -o json";
    let before = verdict(&report(cluster, line).success().says("post-upgrade-kubelet-client"), "prod");
    assert_eq!((&before["status"], &before["facts"]["machinesToReplace"]), (&json!("ready"), &json!(3)));
    let commands = before["facts"]["commands"].as_array().unwrap();
    assert_eq!(commands.len(), 2, "{commands:?}");
    let path = cluster.kcp_command().get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap().to_owned();
    let run = |script: &str| cluster.aim(Command::new("sh")).env("PATH", &path).args(["-c", script]).run();
    // With no terminal to ask on, the repair is not made, and so the upgrade must not start.
    let page = report(cluster, &line.replace("json", "markdown")).success().stdout;
    let script = page.split("```sh\n").nth(1).unwrap().trim_end().trim_end_matches('`');
    let script = &script[script.find("# prod\n").unwrap()..];
    let declared =
        || cluster.kubectl(&["get", "kubeadmcontrolplane/prod-cp", "-n=fleet", "-o=jsonpath={.spec.version}"]).stdout;
    run(script).exits(2);
    assert_eq!(declared(), "v1.34.3");
    run(&script.replace(" &&", " --yes &&")).success();
    assert_eq!(declared(), "v1.35.5");
    assert_eq!(cluster.get(KUBELET_CLIENT)["roleRef"]["name"], "system:kubelet-api-admin");
    let after = verdict(&report(cluster, line).success(), "prod");
    assert_eq!((&after["facts"]["commands"], &after["facts"]["machinesToReplace"]), (&json!([]), &json!(3)));
}

/// Runs `work` without the objects at these paths.
fn without(cluster: &Cluster, paths: &[&str], work: impl FnOnce()) {
    let objects: Vec<_> = paths.iter().map(|path| cluster.get(path)).collect();
    paths.iter().for_each(|path| drop(cluster.delete(path)));
    work();
    for mut object in objects {
        object["metadata"]["resourceVersion"] = Value::Null;
        cluster.create(&object);
    }
}

fn a_cluster_that_kubeadm_did_not_make_is_skipped(cluster: &Cluster) {
    run_coredns(cluster, "v1.11.1");
    without(cluster, &[paths::KUBEADM_CONFIG, JOINING, &JOINING.replace("kubelet", "node-autoapprove")], || {
        let output = report(cluster, "--kubernetes-version 1.37.1").success();
        assert_eq!(row(&output, "test"), "test 1.34.3 v1.11.1 - - - skipped");
        assert!(!output.stdout.contains("Run, in this order"), "{output}");
    });
}

fn what_stalls_a_rollout_blocks_even_once_it_has_begun(cluster: &Cluster) {
    let blocked =
        |cause: &str| drop(report(cluster, "prod-cp -n fleet --context test").exits(1).says("1 blocked").says(cause));
    without(cluster, &[JOINING], || blocked("--context test --only kubelet-bootstrap"));
    without(cluster, &[KUBELET_CLIENT], || {
        cluster.create(&binding(None, "kubeadm:apiserver-kubelet-client", "view", &[("User", "someone")]));
        blocked("needs the migration kubelet-client");
        cluster.delete(KUBELET_CLIENT);
    });
    let worker = cluster.create(&node("worker", "v1.31.2", &[], &[]));
    blocked("does not support the kubelets of worker (1.31.2)");
    cluster.delete(&cluster.path_of(&worker));
}

fn what_is_not_checked_is_unknown(cluster: &Cluster) {
    let readable = ["configmaps", "nodes", "services", "deployments", "kubeadmcontrolplanes"];
    let rules = json!([{"apiGroups": ["*"], "resources": readable, "verbs": ["get", "list"]}]);
    let line = format!("--kubeconfig {}", cluster.user_kubeconfig("limited", &rules).display());
    // One migration that is due says nothing of those that were not checked.
    cluster.merge_patch(paths::KUBEADM_CONFIG, &json!({"data": {"ClusterStatus": "{}"}}));
    let output = report(cluster, &line).exits(1).says("1 unknown").says("post-upgrade-apply");
    assert!(!output.stdout.contains("coredns-apply"), "{output}");
    cluster.merge_patch(paths::KUBEADM_CONFIG, &json!({"data": {"ClusterStatus": null}}));
}

fn what_a_kcp_declares_can_block(cluster: &Cluster) {
    run_coredns(cluster, "v1.10.1_vmware.1");
    add(cluster, "other", "prod", json!({"dns": {"imageTag": "v1.9.3_vmware.2"}}), Some(cluster.address()));
    add(
        cluster,
        "other",
        "gated",
        json!({"featureGates": {"WaitForAllControlPlaneComponents": true}}),
        Some(cluster.address()),
    );
    let output = report(cluster, "-n other --kubernetes-version 1.35.5 --context test").exits(1).says("2 blocked");
    let output = output
        .says("error[coredns-downgrade]")
        .says("v1.10.1_vmware.1 to keep the running tag")
        .says("error[post-upgrade-feature-gates]")
        .says("kubectl --context test -n other patch");
    assert!(!output.stdout.contains(r#"{"spec":{"version""#), "{output}");
}

fn dead_clusters_are_one_unknown_row_each(cluster: &Cluster) {
    let (closed, silent) = (Port::reserve(), silent_server());
    add(cluster, "edge", "refusing", json!({}), Some(closed.to_string()));
    add(cluster, "edge", "keyless", json!({}), None);
    let output = report(cluster, "-A --timeout 5m -o json").exits(1);
    let statuses =
        ["fleet/prod", "other/prod", "refusing", "keyless"].map(|name| verdict(&output, name)["status"].take());
    assert_eq!(statuses, ["ready", "blocked", "unknown", "unknown"]);
    assert!(!output.stdout.contains(cluster.token()));

    add(cluster, "quiet", "silent", json!({}), Some(silent.local_addr().unwrap().to_string()));
    let output = report(cluster, "-n quiet --timeout 1s").exits(1).says("silent: no full answer within 1s");
    assert_eq!(row(&output, "silent"), "silent 1.34.3 ? - ? 0 of 3 unknown");
    report(cluster, &format!("--server {} --timeout 1s", silent.local_addr().unwrap())).exits(2).says("within 1s");
}

fn it_only_reads(cluster: &Cluster) {
    let methods = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&methods);
    let proxy = Proxy::start(cluster, move |request| {
        seen.lock().unwrap().push(request.method.clone());
        request.forward()
    });
    let kubeconfig = std::fs::read_to_string(&proxy.kubeconfig).unwrap();
    let watched = site("watched", "only", Kubernetes::V1_34.version(), usual_config());
    watched.create_in(cluster);
    cluster.create(&watched.kubeconfig_secret(&kubeconfig));
    let line = format!("-n watched --kubernetes-version 1.35.5 --kubeconfig {}", proxy.kubeconfig.display());
    report(cluster, &line).success().says("1 ready");
    let methods = methods.lock().unwrap();
    assert!(methods.len() > 20 && methods.iter().all(|method| method == "GET"), "{methods:?}");
}

#[test]
fn files_give_a_row_too() {
    let run = |input: String| {
        let mut command = tools::isolated(tools::plugin());
        command.args(["upgrade-plan", "--kubernetes-version", "1.23.6", "-f", "-"]).run_with_input(input)
    };
    let example = std::fs::read_to_string(repository_path("tests/examples/cluster.yaml")).unwrap();
    let output = run(example).exits(1).says("post-upgrade-not-checked");
    assert_eq!(row(&output, "files"), "files 1.22.4 → 1.23.6 1.6.7 - v1.8.6 - unknown");
    let sites = ["a", "b"].map(|name| site("fleet", name, "1.22.4", usual_config()).objects());
    assert_eq!(row(&run(json!(sites.concat()).to_string()).exits(1), "b"), "b 1.22.4 → 1.23.6 ? - ? 3 of 3 unknown");
}
