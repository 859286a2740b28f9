//! Registries, feature gates and credentials: what a plan shows of them, and what it does not let pass.

use kcp_tests::{
    Run,
    management::releases::{CERT_MANAGER, CLUSTER_API, CORE, Releases},
    tools,
};
use serde_json::{Value, json};

use super::{checks::installed, codes, offline, plan_of};

const OLD: &str = CLUSTER_API[0];
const NEW: &str = CLUSTER_API[1];
const UPGRADE: &str = "providers-plan --core cluster-api:v1.14.0";

fn replaced(objects: &[Value], from: &str, to: &str) -> Vec<Value> {
    serde_json::from_str(&json!(objects).to_string().replace(from, to)).unwrap()
}

#[test]
fn a_registry_changes_only_when_asked() {
    let releases = Releases::small();
    let stock = installed(&releases, &[(&CORE, OLD)]);
    let mirrored = replaced(&stock, "registry.example/cluster-api", "mirror.example");
    for words in [UPGRADE, "providers-plan --core cluster-api"] {
        let blocked = offline(&releases, words, &mirrored).run().exits(1).says("error[install-registry-reset]");
        blocked.says("`cluster-api: {repository: mirror.example}` to keep it");
    }
    for repository in ["mirror.example", "registry.example/cluster-api", "third.example"] {
        releases.configure(&json!({"images": {"cluster-api": {"repository": repository}}}));
        let shown = format!("image: mirror.example/capi:{OLD} → {repository}/capi:{NEW}");
        offline(&releases, UPGRADE, &mirrored).run().success().says(&shown);
    }

    // An entry that sets only a tag chooses no registry, and a new name hides none.
    releases.configure(&json!({"images": {"cluster-api": {"tag": NEW}}}));
    releases.edit(&CORE, NEW, |text| text.replace("capi-controller-manager", "capi-main"));
    assert_eq!(codes(&plan_of(&mut offline(&releases, UPGRADE, &mirrored)), "error"), ["install-registry-reset"]);
    releases.edit(&CORE, NEW, |text| text.replace("registry.example", "moved.example"));
    offline(&releases, UPGRADE, &stock).run().success().says("warning[install-registry-moved]");

    let cert_manager =
        replaced(&releases.cert_manager_objects(CERT_MANAGER[0]), "registry.example/jetstack", "mirror.example");
    let errors = || codes(&plan_of(&mut offline(&releases, "cert-manager-plan", &cert_manager)), "error").len();
    assert_eq!(errors(), 2);
    releases.configure(&json!({"images": {"all": {"repository": "mirror.example"}}}));
    assert_eq!(errors(), 1, "the solver is not redirected");
    releases.configure(
        &json!({"images": {"all": {"repository": "mirror.example"}, "cert-manager/cert-manager-acmesolver": {}}}),
    );
    assert_eq!(errors(), 0);
}

#[test]
fn a_gate_is_shown_checked_and_repeated() {
    let releases = Releases::small();
    let objects = installed(&releases, &[(&CORE, OLD)]);
    let run = |form: &str, value: &str| {
        offline(&releases, &format!("{UPGRADE} {form}"), &objects).env("CLUSTER_TOPOLOGY", value).run()
    };
    let plan = run("", "true").success().says("feature gate ClusterTopology: false → true");
    plan.says("feature gate PriorityQueue: false → true").says("  CLUSTER_TOPOLOGY=true kubectl kcp providers-apply");
    run("", "").success().says("  CLUSTER_TOPOLOGY= kubectl kcp");
    run("-o manifests", "true").success().says("ClusterTopology=true");
    for value in ["yes", "on", "horse"] {
        let blocked = run("", value).exits(1).says("error[install-gate-invalid]").says("set CLUSTER_TOPOLOGY=true or");
        assert!(!blocked.stdout.contains("horse"));
    }
}

#[test]
fn other_credentials_are_not_replaced_unannounced() {
    let releases = Releases::small();
    let mut objects = installed(&releases, &[(&CORE, OLD)]);
    let metadata = json!({"namespace": "capi-system", "name": "cloud"});
    objects.push(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"key": "aG9yc2U="}}));
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: cloud}, stringData: {key: '${KEY}'}}\n";
    CLUSTER_API.iter().for_each(|version| releases.edit(&CORE, version, |text| text + secret));
    let run = |key: &str| offline(&releases, UPGRADE, &objects).env("KEY", key).run().success();
    assert!(!run("horse").stdout.contains("install-value-replaced"));
    let warned =
        run("mule").says("warning[install-value-replaced]").says("data.key").says("KEY=\"${KEY:?}\" kubectl kcp");
    assert!(!warned.stdout.contains("mule") && !warned.stdout.contains("horse"));
}

#[test]
fn a_provider_that_flux_owns_gets_its_manifests() {
    let releases = Releases::small();
    let mut objects = installed(&releases, &[(&CORE, OLD)]);
    for object in objects.iter_mut().filter(|it| it["metadata"]["labels"]["cluster.x-k8s.io/provider"].is_string()) {
        object["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"] = "capi".into();
    }
    offline(&releases, UPGRADE, &objects).run().exits(1).says("provider-owned").says("-o manifests");
    let manifests = offline(&releases, &format!("{UPGRADE} -o manifests"), &objects).run().success();
    let manifests = manifests.says(&format!("capi:{NEW}")).says("# Delete ConfigMap capi-system/capi-retired");
    assert!(!manifests.stdout.contains("paused") && !manifests.stdout.contains("image-check"), "{manifests}");
}

#[test]
fn the_real_releases_are_printed_as_manifests_and_their_boolean_flags_are_checked() {
    if tools::shared_path("data/cluster-api/repository").is_none() {
        return;
    }
    let (releases, empty) =
        (Releases::real(), [json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}})]);
    let install = "providers-plan --core cluster-api:v1.14.0";
    let manifests = offline(&releases, &format!("{install} -o manifests"), &empty).run().success();
    manifests.says("cert-manager.io/inject-ca-from-secret").says("name: capi-controller-manager");
    let blocked = offline(&releases, install, &empty).env("CAPI_INSECURE_DIAGNOSTICS", "yes").run().exits(1);
    blocked.says("CAPI_INSECURE_DIAGNOSTICS is neither true nor false, so the flag");
}
