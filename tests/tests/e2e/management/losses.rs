//! What a change of release must not lose or print.

use kcp_tests::Run;
use kcp_tests::management::Management;
use kcp_tests::management::releases::{CERT_MANAGER, CLUSTER_API, CORE, INFRASTRUCTURE, Releases};
use serde_json::{Value, json};

use super::checks::{installed, manifest, plan};
use super::{codes, find, items, offline, plan_of, providers::init_with_clusterctl, steps};

const OLD: &str = CLUSTER_API[0];
const NEW: &str = CLUSTER_API[1];
const UPGRADE: &str = "providers-plan --core cluster-api:v1.14.0";
const ARGS: &str = "/spec/template/spec/containers/0/args";

fn old_core() -> (Releases, Vec<Value>) {
    let releases = Releases::small();
    let objects = installed(&releases, &[(&CORE, OLD)]);
    (releases, objects)
}

fn append(releases: &Releases, versions: &[&str], document: &str) {
    versions.iter().for_each(|version| releases.edit(&CORE, version, |text| format!("{text}---\n{document}\n")));
}

fn withdraw_old(releases: &Releases) {
    // Without the old release, a new default could not be told from a reset.
    releases.configure(&json!({"EXP_PRIORITY_QUEUE": "false"}));
    std::fs::remove_file(releases.root().join(CORE.label).join(OLD).join(CORE.file)).unwrap();
}

/// A live object named `extra`, with the core provider's labels.
fn extra(kind: &str, rest: Value) -> Value {
    let labels = json!({"clusterctl.cluster.x-k8s.io": "", "cluster.x-k8s.io/provider": "cluster-api"});
    let metadata = json!({"namespace": "capi-system", "name": "extra", "labels": labels});
    let mut object = json!({"apiVersion": "v1", "kind": kind, "metadata": metadata});
    json_patch::merge(&mut object, &rest);
    object
}

fn written_by(manager: &str, fields: Value) -> Value {
    json!([{"manager": manager, "operation": "Update", "fieldsV1": fields}])
}

fn deletions(plan: &Value) -> Vec<String> {
    steps(plan).into_iter().filter(|step| step.starts_with("delete") && !step.contains("Binding")).collect()
}

#[test]
fn one_unset_variable_among_several_blocks() {
    let (releases, mut objects) = old_core();
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: extra}, stringData: {a: 'u=${U:=anon} p=${PW:=none}'}}";
    append(&releases, &CLUSTER_API, secret);
    // `u=admin p=x`
    objects.push(extra("Secret", json!({"data": {"a": "dT1ib2IgcD14"}})));
    offline(&releases, UPGRADE, &objects).run().exits(1).says("because PW and U are not set");
    offline(&releases, UPGRADE, &objects).env("U", "admin").run().exits(1).says("because PW is not set");
    offline(&releases, UPGRADE, &objects).env("U", "admin").env("PW", "x").run().success();
    withdraw_old(&releases);
    offline(&releases, UPGRADE, &objects).env("U", "admin").run().exits(1).says("because PW is not set");
    // `u=admin p=none`: only the variable that is set changes it.
    find(&mut objects, "Secret")["data"]["a"] = "dT1ib2IgcD1ub25l".into();
    offline(&releases, UPGRADE, &objects).env("U", "eve").run().success();
}

#[test]
fn an_unset_variable_for_a_whole_entry_blocks() {
    let (releases, mut objects) = old_core();
    let account = "apiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: extra\n  annotations:\n    ${ROLE/#arn/example.com/role: arn}";
    append(&releases, &CLUSTER_API, account);
    let managed = written_by("clusterctl", json!({"f:metadata": {"f:annotations": {"f:example.com/role": {}}}}));
    let annotations = json!({"example.com/role": "arn:horse", "team": "a"});
    objects.push(extra("ServiceAccount", json!({"metadata": {"annotations": annotations, "managedFields": managed}})));
    assert_eq!(codes(&plan_of(&mut offline(&releases, UPGRADE, &objects)), "error"), ["install-variable-reset"]);
    offline(&releases, UPGRADE, &objects).run().says("example.com/role").says("because ROLE is not set");
    for role in ["arn:horse", "arn:other-horse", ""] {
        let plan = plan_of(offline(&releases, UPGRADE, &objects).env("ROLE", role));
        assert!(plan["status"] == "ready" && !plan.to_string().contains("horse"), "{plan:#}");
    }
}

#[test]
fn a_gate_is_followed_through_a_rename() {
    for (name, renamed) in [("- name: manager", "- name: main"), ("capi-controller-manager", "capi-main")] {
        let (releases, mut objects) = old_core();
        releases.edit(&CORE, NEW, |text| text.replace(name, renamed));
        offline(&releases, UPGRADE, &objects).run().success();
        find(&mut objects, "Deployment").pointer_mut(ARGS).unwrap()[2] = "--feature-gates=ClusterTopology=true".into();
        offline(&releases, UPGRADE, &objects).run().exits(1).says("set CLUSTER_TOPOLOGY=true");
        offline(&releases, UPGRADE, &objects).env("CLUSTER_TOPOLOGY", "true").run().success();
    }
}

#[test]
fn a_replacement_is_tried_first_and_drops_no_one_elses_field() {
    let site = Management::start(Releases::small());
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {namespace: capi-system, name: extra}, stringData: {a: horse}";
    append(&site.releases, &[OLD], &format!("{secret}}}"));
    append(&site.releases, &[NEW], &format!("{secret}, type: kubernetes.io/tls}}"));
    site.releases.edit(&CORE, NEW, |text| text.replace("{app: capi}", "{app: core}"));
    init_with_clusterctl(&site, &[&CORE]);
    let (path, apply) = ("/api/v1/namespaces/capi-system/secrets/extra", UPGRADE.replace("plan", "apply --yes"));
    let edit = |key: Value, variable: Value| {
        site.edit(path, &json!({"data": {"mine": key}}));
        let containers = json!([{"name": "manager", "env": [variable]}]);
        site.edit(&CORE.deployment_path(), &json!({"spec": {"template": {"spec": {"containers": containers}}}}));
    };
    edit(json!("eA=="), json!({"name": "PROXY", "value": "x"}));
    site.run(&apply).exits(1).says("install-fields-lost").says("data.mine, by kubectl-edit").says("env[PROXY]");

    edit(Value::Null, json!({"name": "PROXY", "$patch": "delete"}));
    let before = site.cluster.get(path);
    for flags in ["--dry-run=server", ""] {
        let refused = site.run(&format!("{apply} {flags}")).exits(1).says("data[tls.crt], data[tls.key]");
        assert!(!(refused.stdout + &refused.stderr).contains("horse"));
    }
    assert_eq!(site.cluster.get(path), before);
    site.releases.edit(&CORE, NEW, |text| text.replace("kubernetes.io/tls", "example.com/other"));

    // A plan that was saved with its secrets covers them.
    let saved = site.releases.root().join("saved.json");
    std::fs::write(&saved, site.command(&format!("{UPGRADE} -o json --show-secrets")).run().stdout).unwrap();
    site.releases.edit(&CORE, NEW, |text| text.replace("horse", "${ANIMAL:=horse}"));
    site.command(&apply).arg("--plan").arg(&saved).env("ANIMAL", "mule").run().exits(1).says("differs from");
    site.run(&format!("{apply} --plan {}", saved.display())).success();
    assert_eq!(site.cluster.get(path)["type"], "example.com/other");
}

#[test]
fn labels_alone_get_nothing_pruned() {
    let (releases, mut objects) = old_core();
    let managed =
        written_by("kubectl-create", json!({"f:metadata": {"f:labels": {"f:clusterctl.cluster.x-k8s.io": {}}}}));
    objects.push(extra("Secret", json!({"metadata": {"managedFields": managed}})));
    let upgrade = |objects: &[Value]| plan_of(&mut offline(&releases, UPGRADE, objects));
    assert_eq!(deletions(&upgrade(&objects)), ["delete ConfigMap capi-retired"]);
    assert!(codes(&upgrade(&objects), "warning").contains(&"install-not-pruned"));
    withdraw_old(&releases);
    assert_eq!(deletions(&upgrade(&objects)), [""; 0]);
    find(&mut objects, "ConfigMap")["metadata"]["managedFields"] = written_by("clusterctl", json!({}));
    assert_eq!(deletions(&upgrade(&objects)), ["delete ConfigMap capi-retired"]);

    let mut objects = releases.cert_manager_objects(CERT_MANAGER[0]);
    let labels = json!({"clusterctl.cluster.x-k8s.io/core": "cert-manager"});
    objects.push(extra("Secret", json!({"metadata": {"namespace": "cert-manager", "labels": labels}})));
    for _ in ["with the old release", "without it"] {
        let plan = plan_of(&mut offline(&releases, "cert-manager-plan", &objects));
        assert_eq!(deletions(&plan), ["delete Role cert-manager-tokenrequest"]);
        assert!(codes(&plan, "warning").contains(&"install-not-pruned"));
        std::fs::remove_dir_all(releases.root().join("cert-manager").join(CERT_MANAGER[0])).ok();
    }
}

#[test]
fn values_of_the_installed_release_are_not_printed() {
    let (releases, mut objects) = old_core();
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: extra, annotations: {token: 'TOKEN'}}}";
    append(&releases, &[OLD], &account.replace("TOKEN", "${TOKEN}"));
    append(&releases, &[NEW], &account.replace("TOKEN", "none"));
    objects.push(extra("ServiceAccount", json!({"metadata": {"annotations": {"token": "horse"}}})));
    let deployment = find(&mut objects, "Deployment");
    let args = deployment.pointer_mut(ARGS).unwrap().as_array_mut().unwrap();
    args.extend(["--password=horse", "--key", "horse"].map(Value::from));
    let containers = json!({"f:containers": {r#"k:{"name":"manager"}"#: {"f:args": {}}}});
    deployment["metadata"]["managedFields"] =
        written_by("kubectl-edit", json!({"f:spec": {"f:template": {"f:spec": containers}}}));
    let run = |form: &str| offline(&releases, &format!("{UPGRADE} {form}"), &objects).run();
    let assert_hidden = || {
        for form in ["--diff", "-o json", "-o manifests"] {
            let output = run(form);
            assert!(!output.to_string().contains("horse"), "{output}");
        }
    };
    assert_hidden();
    withdraw_old(&releases);
    assert_hidden();
    run("").success().says("warning[install-flags-kept]").says("cannot be told from local ones");
    run("-o json").says("--password=${withheld}");
    run("-o json --show-secrets").says("--password=horse");
}

#[test]
fn an_upgrade_to_less_than_what_runs_is_a_downgrade() {
    let (releases, mut objects) = old_core();
    find(&mut objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]["image"] =
        "registry.example/cluster-api/capi:v1.14.2".into();
    offline(&releases, UPGRADE, &objects).run().exits(1).says("provider-downgrade").says("runs image v1.14.2");
}

#[test]
fn a_filled_key_stays_beside_a_variable() {
    let (releases, mut objects) = old_core();
    append(
        &releases,
        &CLUSTER_API,
        "{apiVersion: v1, kind: Secret, metadata: {name: extra}, data: {a: '${A}', b: ''}}",
    );
    objects.push(extra("Secret", json!({"data": {"a": "eA==", "b": "eQ=="}})));
    let plan = plan_of(offline(&releases, UPGRADE, &objects).arg("--show-secrets").env("A", ""));
    assert_eq!(manifest(&plan, "Secret")["data"], json!({"a": "", "b": "eQ=="}));
}

#[test]
fn a_stopped_controller_is_not_started_unannounced() {
    let (releases, mut objects) = old_core();
    for replicas in [1, 0] {
        find(&mut objects, "Deployment")["spec"]["replicas"] = replicas.into();
        for version in CLUSTER_API {
            let plan = plan(&releases, &format!("--core cluster-api:{version}"), &objects);
            assert_eq!(codes(&plan, "warning").contains(&"install-restarted"), replicas == 0);
        }
    }
}

#[test]
fn only_a_second_controller_makes_cert_manager_someone_elses() {
    let releases = Releases::small();
    for (image, status) in [("example/exporter:1", "up-to-date"), ("example/cert-manager-controller:v1.0.0", "skipped")]
    {
        let mut objects = releases.cert_manager_objects(CERT_MANAGER[1]);
        let metadata = json!({"namespace": "a", "name": "b", "labels": {"app.kubernetes.io/name": "cert-manager"}});
        let spec = json!({"template": {"spec": {"containers": [{"name": "c", "image": image}]}}});
        objects.push(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}));
        assert_eq!(plan_of(&mut offline(&releases, "cert-manager-plan", &objects))["status"], status);
    }
}

#[test]
fn implied_providers_take_the_cores_release_if_they_have_it() {
    let releases = Releases::small();
    releases.publish(&CORE, "v1.14.1", "new", "v1beta2");
    for (core, others) in [(OLD, OLD), ("v1.14.1", NEW)] {
        let plan = plan(&releases, &format!("--core cluster-api:{core}"), &[]);
        let chosen = Vec::from_iter(items(&plan["facts"]["providers"]).iter().map(|row| &row["next"]));
        assert_eq!(chosen, [core, others, others]);
        assert!(!codes(&plan, "warning").contains(&"provider-skew"));
    }
    let objects = installed(&releases, &[(&CORE, NEW), (&INFRASTRUCTURE, NEW)]);
    offline(&releases, "providers-plan -i example -n default", &objects).run().exits(1).says("leave out -n");
}
