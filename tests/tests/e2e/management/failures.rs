//! An upgrade that cannot work: it is found out before anything stops, or undone, or told.

use kcp_tests::management::Management;
use kcp_tests::management::releases::{BOOTSTRAP, CERT_MANAGER, CLUSTER_API, CORE, DEFAULTS, Provider, Releases};
use kcp_tests::management::workloads::{CRASHING, FOREIGN, UNPULLABLE};
use kcp_tests::{Daemon, Run, proxy};
use serde_json::{Value, json};

use super::providers::{all_at, assert_at, init_with_clusterctl};
use super::{assert_writes_nothing, codes, items};

const OLD: &str = CLUSTER_API[0];
const NEW: &str = CLUSTER_API[1];
const UPGRADE: &str = "providers-apply --yes --core cluster-api:v1.14.0";
const POD: &str = "/api/v1/namespaces/capi-system/pods/capi-controller-manager-image-check";

fn site_with(providers: &[&Provider]) -> Management {
    let site = Management::start(Releases::small());
    init_with_clusterctl(&site, providers);
    site
}

fn give_tag(site: &Management, provider: &Provider, tag: &str) {
    site.releases.publish(provider, NEW, "new", "v1beta2");
    site.releases.edit(provider, NEW, |text| text.replace(&format!(":{NEW}"), &format!(":{tag}")));
}

#[track_caller]
fn assert_never_stopped(site: &Management, generation: u64) {
    assert_eq!(site.cluster.get(&CORE.deployment_path())["metadata"]["generation"], generation);
    assert!(site.cluster.try_get(POD).is_none());
}

#[test]
fn an_image_that_cannot_start_stops_no_controller() {
    let site = site_with(&[&CORE]);
    let local = json!({
        "imagePullSecrets": [{"name": "mirror"}], "tolerations": [{"key": "mine", "operator": "Exists"}],
        "nodeSelector": {"pool": "system"},
    });
    site.edit(&CORE.deployment_path(), &json!({"spec": {"template": {"spec": local}}}));
    site.settle();
    give_tag(&site, &CORE, FOREIGN);
    site.run(UPGRADE).exits(1).says("capi:foreign cannot start").says("exec format error").says("--no-image-check");
    assert_never_stopped(&site, 2);

    give_tag(&site, &CORE, UNPULLABLE);
    site.with_pods(|| {
        let mut apply = Daemon::start(&mut site.command(UPGRADE));
        apply.wait_until("the pod cannot pull", || {
            site.cluster.try_get(POD).is_some_and(|pod| pod.to_string().contains("BackOff"))
        });
        let pod = site.cluster.get(POD);
        let (spec, container) = (&pod["spec"], &pod["spec"]["containers"][0]);
        assert_eq!(pod["metadata"]["labels"], json!({"kubectl-kcp/image-check": ""}));
        assert_eq!(pod["metadata"]["ownerReferences"][0]["controller"], true);
        assert_eq!(
            (&container["args"], &container["env"], &spec["volumes"]),
            (&json!(["--help"]), &Value::Null, &Value::Null)
        );
        assert_eq!(
            (&spec["imagePullSecrets"], &spec["nodeSelector"]),
            (&local["imagePullSecrets"], &local["nodeSelector"])
        );
        assert_eq!(spec["tolerations"][0], local["tolerations"][0]);
        apply.signal("INT");
        assert_eq!(apply.wait_for_exit().code(), Some(1));
    });
    assert_never_stopped(&site, 2);

    // What a killed run leaves goes with the next, whether or not that checks an image.
    for next in ["providers-apply --yes --core cluster-api", UPGRADE] {
        give_tag(&site, &CORE, UNPULLABLE);
        site.kill_when(site.command(UPGRADE), || site.cluster.try_get(POD).is_some());
        give_tag(&site, &CORE, NEW);
        site.run(next).success();
        assert!(site.cluster.try_get(POD).is_none());
    }
    assert_at(&site, &CORE, NEW);
}

#[test]
fn the_pod_is_admitted_where_the_controller_is() {
    let site = site_with(&[&CORE]);
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    site.edit("/api/v1/namespaces/capi-system", &json!({"metadata": {"labels": labels}}));
    site.run(UPGRADE).exits(1).says("violates PodSecurity").says("Nothing was changed");

    // Its account is new too, so that is created first.
    let pod = "      serviceAccountName: new\n      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}\n      containers:\n";
    let container =
        "        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}\n        args:\n";
    site.releases.edit(&CORE, NEW, |text| {
        text.replace("      containers:\n", pod).replace("        args:\n", container)
            + "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: new}}\n"
    });
    site.run(UPGRADE).success();
}

#[test]
fn a_controller_that_is_scaled_down_or_gone_is_not_up_to_date() {
    let site = site_with(&[&CORE]);
    site.edit(&CORE.deployment_path(), &json!({"spec": {"replicas": 0}}));
    site.command("providers-plan").run().exits(1).says("1 controller down").says("--replicas 1");
    site.cluster.delete(&CORE.deployment_path());
    site.command("providers-plan").run().says("cluster-api has no Deployment");
}

#[test]
fn every_write_that_can_be_is_tried_before_anything_stops() {
    let site = site_with(&[&CORE]);
    // Only the new controller can admit an object of its own kind.
    site.releases.edit(&CORE, NEW, |text| {
        text + "---\n{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: own}}\n"
    });
    site.run(&format!("{UPGRADE} --dry-run=server")).success().says("1 could not be tried");
    // The Certificate can be tried only once cert-manager is upgraded.
    site.releases.edit(&CORE, NEW, |text| text.replace("{name: selfsigned}", "{name: other}"));
    let later = std::fs::read_to_string(
        site.releases.root().join("cert-manager").join(CERT_MANAGER[1]).join("cert-manager.yaml"),
    );
    site.releases.write("cert-manager/v1.21.2/cert-manager.yaml", &later.unwrap());
    let policy = proxy::Proxy::start(&site.cluster, |request| {
        let is_refused = request.method != "GET" && request.path.contains("certificates/capi-serving-cert");
        if is_refused { proxy::refusal(403, "not this issuer") } else { request.forward() }
    });
    for cert_manager in [CERT_MANAGER[1], "v1.21.2"] {
        site.releases.configure(&json!({"cert-manager": {"version": cert_manager}}));
        let output = site.with_pods(|| site.command(UPGRADE).env("KUBECONFIG", &policy.kubeconfig).run());
        output.exits(1).says("fails in a dry run: not this issuer");
        assert_never_stopped(&site, 1);
    }
    site.run(UPGRADE).success().says("writes to come. 1 could not be tried");
}

#[test]
fn the_old_controller_is_put_back() {
    let site = site_with(&DEFAULTS);
    site.edit(&CORE.deployment_path(), &json!({"spec": {"replicas": 2}}));
    site.settle();
    let upgrade = format!("providers-apply --yes {} -o json", all_at(NEW));
    let assert_as_before = || {
        DEFAULTS.iter().for_each(|provider| assert_at(&site, provider, OLD));
        assert_eq!(site.cluster.get(&CORE.deployment_path())["status"]["availableReplicas"], 2);
        assert_writes_nothing(&site, &format!("providers-apply {}", all_at(OLD)));
    };

    give_tag(&site, &CORE, CRASHING);
    let plan = &site.run(&upgrade).exits(1).json()["plans"][0];
    assert_eq!((&plan["result"], items(&plan["restored"]).len()), (&json!("rolled-back"), 3), "{:#}", plan["errors"]);
    assert_as_before();

    // A write that passes its dry run is refused midway.
    give_tag(&site, &CORE, NEW);
    let policy = proxy::Proxy::start(&site.cluster, |request| {
        let is_refused = request.is_write() && request.path.contains("capi-validating");
        if is_refused { proxy::refusal(403, "not now") } else { request.forward() }
    });
    let output = site.with_pods(|| site.command(&upgrade).env("KUBECONFIG", &policy.kubeconfig).run());
    assert_eq!(output.exits(1).json()["plans"][0]["result"], "rolled-back");
    assert_as_before();

    // What came up before the one that fails stays.
    give_tag(&site, DEFAULTS[2], CRASHING);
    site.run(&upgrade).exits(1).says("Running again as before: control-plane-kubeadm v1.13.5.");
    assert_at(&site, &BOOTSTRAP, NEW);
    assert_at(&site, DEFAULTS[2], OLD);
}

#[test]
fn a_controller_that_stays_down_is_told_first_and_may_go_back() {
    let site = site_with(&[&CORE]);
    give_tag(&site, &CORE, CRASHING);
    let failed = site.run(&format!("{UPGRADE} --no-rollback")).exits(1).says("run it with --core cluster-api:v1.13.5");
    assert!(
        failed.stderr.starts_with("error: Cluster API is down") && !failed.stdout.contains("safe to leave"),
        "{failed}"
    );
    for words in ["providers-plan", "providers-plan --core cluster-api"] {
        assert_eq!(codes(&site.plan(words), "error"), ["install-down"]);
    }
    site.run(&format!("providers-apply --yes --core cluster-api:{OLD}")).success().says("warning[provider-downgrade]");
    assert_at(&site, &CORE, OLD);

    // The old controller could not read what the new definition stores.
    let stored = "  - {name: v1beta2, served: true, storage: true,";
    site.releases.edit(&CORE, NEW, |text| {
        let old = text.lines().find(|line| line.starts_with(stored)).unwrap();
        text.replace(
            old,
            &format!("{}\n{}", old.replace("storage: true", "storage: false"), old.replace("v1beta2", "v1")),
        )
    });
    let failed = site.run(UPGRADE).exits(1).says("provider-one-way").says("run the same command again");
    assert!(
        failed.stderr.starts_with("error: Cluster API is down") && !failed.stdout.contains("Going back"),
        "{failed}"
    );
    site.releases.edit(&CORE, NEW, |text| text.replace(CRASHING, NEW));
    site.run(UPGRADE).success();
}
