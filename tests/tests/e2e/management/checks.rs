//! What `providers-plan` decides before any write, from files.

use kcp_tests::management::releases::{
    BOOTSTRAP, CERT_MANAGER, CLUSTER_API, CORE, DEFAULTS, INFRASTRUCTURE, Provider, Releases,
};
use kcp_tests::{Run, tools};
use serde_json::{Value, json};

use super::{assert_in_order, codes, find, items, offline, plan_of, steps};

const OLD: &str = CLUSTER_API[0];
const NEW: &str = CLUSTER_API[1];

pub fn installed(releases: &Releases, providers: &[(&Provider, &str)]) -> Vec<Value> {
    let mut objects = Vec::new();
    for (provider, version) in providers {
        objects.extend(releases.provider_objects(provider, version));
        objects.push(provider.inventory_entry(version));
    }
    objects.extend(releases.cert_manager_objects(CERT_MANAGER[1]));
    objects
}

pub fn plan(releases: &Releases, flags: &str, objects: &[Value]) -> Value {
    plan_of(&mut offline(releases, &format!("providers-plan {flags}"), objects))
}

pub fn manifest<'a>(plan: &'a Value, kind: &str) -> &'a Value {
    let mut steps = items(&plan["steps"]).iter();
    &steps.find(|step| step["object"]["kind"] == kind && step["action"] != "wait").unwrap()["manifest"]
}

#[test]
fn a_new_cluster_gets_the_defaults_in_type_order() {
    let releases = Releases::small();
    assert_in_order(
        &plan(&releases, "-i example", &[]),
        &[
            "create CustomResourceDefinition providers.clusterctl.cluster.x-k8s.io",
            "create Deployment cert-manager",
            "wait Certificate kubectl-kcp-probe",
            "create Deployment capi-controller-manager",
            "apply Provider bootstrap-kubeadm",
            "apply Provider control-plane-kubeadm",
            "create Deployment example-controller-manager",
            "apply Provider infrastructure-example",
            "apply Provider cluster-api",
            "wait Deployment example-controller-manager",
        ],
    );
    let alone = plan(&releases, "-b - -c -", &[]);
    assert_eq!(Vec::from_iter(items(&alone["facts"]["providers"]).iter().map(|row| &row["name"])), ["cluster-api"]);
    assert_eq!(codes(&plan(&releases, "--core -", &[]), "error"), ["provider-core"]);
    assert_eq!(plan(&releases, "", &[])["status"], "skipped");
}

#[test]
fn every_fault_is_reported_at_once() {
    let releases = Releases::small();
    releases.publish(&CORE, "v1.10.0", "new", "v1beta1");
    releases.edit(&INFRASTRUCTURE, NEW, |text| {
        text.replace("examplemachines", "examples").replace("$$HOME", "${ZONE} ${ACCOUNT}")
    });
    let mut objects = installed(&releases, &[(&CORE, "v1.10.0"), (&BOOTSTRAP, OLD)]);
    let mut twin = BOOTSTRAP.inventory_entry(OLD);
    twin["metadata"]["namespace"] = "elsewhere".into();
    objects.push(twin);

    let blocked = plan(&releases, &format!("-i example:{NEW},vspere -c kubeadm:v9.0.0"), &objects);
    let mut found = codes(&blocked, "error");
    found.sort_unstable();
    found.dedup();
    let expected = "provider-contract provider-crd-name provider-duplicate provider-unknown release-unavailable release-variables-missing";
    assert_eq!(found.join(" "), expected);
    assert!(blocked["findings"].to_string().contains("needs ACCOUNT, ZONE") && steps(&blocked).is_empty());

    let skip = "{name: examples.infrastructure.cluster.x-k8s.io, annotations: {clusterctl.cluster.x-k8s.io/skip-crd-name-preflight-check: ''}}";
    releases.edit(&INFRASTRUCTURE, NEW, |text| text.replace("{name: examples.infrastructure.cluster.x-k8s.io}", skip));
    assert!(!codes(&plan(&releases, "-i example", &[]), "error").contains(&"provider-crd-name"));
}

#[test]
fn contracts_decide_what_is_latest_and_what_may_be_installed() {
    let releases = Releases::small();
    releases.publish(&CORE, "v1.10.0", "new", "v1beta1");
    releases.publish(&CORE, "v1.1.0", "new", "v1alpha4");
    releases.publish(&INFRASTRUCTURE, "v1.1.0", "new", "v1alpha4");
    releases.publish(&INFRASTRUCTURE, "v1.2.0", "new", "v1beta1");
    releases.publish(&INFRASTRUCTURE, "v2.0.0", "new", "v1beta2");
    releases.publish(&INFRASTRUCTURE, "v2.1.0-rc.1", "new", "v1beta2");
    let [older, newer] = ["v1.10.0", NEW].map(|version| installed(&releases, &[(&CORE, version)]));
    assert_eq!(plan(&releases, "-i example", &newer)["facts"]["providers"][0]["next"], "v2.0.0");
    assert_eq!(plan(&releases, "-i example", &older)["facts"]["providers"][0]["next"], "v1.2.0");
    assert_eq!(plan(&releases, "-i example:v1.2.0", &newer)["status"], "ready");
    assert_eq!(codes(&plan(&releases, "-i example:v2.0.0", &older), "error"), ["provider-contract"]);
    assert_eq!(codes(&plan(&releases, "--core cluster-api:v1.1.0 -b - -c -", &[]), "error"), ["provider-contract"]);

    // A provider that stays must suit the new core too.
    let stranded = installed(&releases, &[(&CORE, "v1.1.0"), (&INFRASTRUCTURE, "v1.1.0")]);
    assert_eq!(codes(&plan(&releases, "--core cluster-api:v1.10.0", &stranded), "error"), ["provider-contract"]);
    assert_eq!(plan(&releases, "--core cluster-api:v1.10.0 -i example:v1.2.0", &stranded)["status"], "ready");

    // Without the core's repository, the cluster's own definition tells the contract.
    std::fs::remove_dir_all(releases.root().join("cluster-api")).unwrap();
    assert_eq!(plan(&releases, "-i example:v2.0.0", &newer)["status"], "ready");
}

#[test]
fn upgrades_keep_to_the_skew_rules() {
    let releases = Releases::small();
    for (version, contract) in [("v1.9.0", "v1beta1"), ("v1.10.0", "v1beta1"), ("v1.14.1", "v1beta2")] {
        releases.publish(&CORE, version, "new", contract);
    }
    let errors = |from: &str, to: &str| {
        codes(&plan(&releases, &format!("--core cluster-api:{to}"), &installed(&releases, &[(&CORE, from)])), "error")
            .join(" ")
    };
    assert_eq!(errors("v1.10.0", NEW), "provider-skew");
    assert_eq!(errors("v1.10.0", OLD), "");
    assert_eq!(errors("v1.9.0", NEW), "");
    assert_eq!(errors(NEW, OLD), "provider-downgrade");
    let overview = plan(&releases, "", &installed(&releases, &[(&CORE, "v1.10.0")]));
    assert_eq!(overview["facts"]["providers"][0]["next"], OLD);

    let all = installed(&releases, &DEFAULTS.map(|provider| (provider, OLD)));
    assert!(codes(&plan(&releases, &format!("--core cluster-api:{NEW}"), &all), "warning").contains(&"provider-skew"));
    assert_eq!(plan(&releases, "--core cluster-api", &all)["facts"]["providers"][0]["action"], "keep");
    assert_eq!(
        codes(&plan(&releases, "--core cluster-api --target-namespace other", &all), "error"),
        ["provider-duplicate"]
    );
}

#[test]
fn a_provider_that_is_someone_elses_is_not_touched() {
    let releases = Releases::small();
    let core = installed(&releases, &[(&CORE, NEW)]);
    let with = |change: &dyn Fn(&mut Value)| {
        let mut objects = releases.provider_objects(&INFRASTRUCTURE, NEW);
        change(&mut find(&mut objects, "Deployment")["metadata"]);
        [objects, core.clone()].concat()
    };
    let by_hand = with(&|metadata| {
        metadata["namespace"] = "elsewhere".into();
        metadata["labels"] = json!({"cluster.x-k8s.io/provider": "infrastructure-example"});
    });
    assert_eq!(codes(&plan(&releases, "-i example", &by_hand), "error"), ["provider-not-in-inventory"]);
    assert_eq!(codes(&plan(&releases, "", &by_hand), "warning"), ["provider-not-in-inventory"]);

    let operator = json!([{"apiVersion": "operator.cluster.x-k8s.io/v1alpha2", "kind": "InfrastructureProvider", "name": "example"}]);
    let operated = with(&|metadata| metadata["ownerReferences"] = operator.clone());
    assert_eq!(codes(&plan(&releases, "-i example", &operated), "error"), ["provider-owned"]);

    // What an interrupted install left is finished, but only as the release that it is.
    assert!(
        steps(&plan(&releases, "-i example", &with(&|_| {})))
            .contains(&"create Provider infrastructure-example".to_owned())
    );
    assert_eq!(
        codes(&plan(&releases, &format!("-i example:{OLD}"), &with(&|_| {})), "error"),
        ["provider-not-in-inventory"]
    );
}

#[test]
fn components_move_to_the_target_namespace_with_their_references() {
    let releases = Releases::small();
    let images = json!({"all": {"repository": "mirror.example", "tag": "all"}, "cluster-api/capi": {"name": "core", "tag": "own"}});
    releases.configure(&json!({"images": images}));
    let cert_manager = releases.cert_manager_objects(CERT_MANAGER[1]);
    let plan = plan(&releases, "-c - --target-namespace shared", &cert_manager);
    assert_eq!(steps(&plan).iter().filter(|step| step.starts_with("create Namespace")).count(), 1);
    for (kind, field, value) in [
        ("Namespace", "/metadata/name", "shared"),
        ("Provider", "/metadata/namespace", "shared"),
        ("ClusterRoleBinding", "/subjects/0/namespace", "shared"),
        ("Certificate", "/spec/dnsNames/0", "capi-webhook-service.shared.svc"),
        ("ValidatingWebhookConfiguration", "/webhooks/0/clientConfig/service/namespace", "shared"),
        (
            "ValidatingWebhookConfiguration",
            "/metadata/annotations/cert-manager.io~1inject-ca-from",
            "shared/capi-serving-cert",
        ),
        ("Deployment", "/spec/template/spec/containers/0/image", "mirror.example/core:own"),
    ] {
        assert_eq!(manifest(&plan, kind).pointer(field), Some(&json!(value)), "{kind} {field}");
    }
}

/// Field report "Pinned versions still call GitHub". Every other URL is one that cannot be fetched, so
/// that asking for it would block the plan.
#[test]
fn pinned_local_versions_need_no_other_repository() {
    let releases = Releases::small();
    let objects = installed(&releases, &[(&CORE, NEW)]);
    let local = format!("file://{}/infrastructure-example/{OLD}/{}", releases.root().display(), INFRASTRUCTURE.file);
    releases.configure(&json!({"cert-manager": {"url": "nowhere"}, "providers": [
        {"name": "cluster-api", "type": "CoreProvider", "url": "nowhere"},
        {"name": "example", "type": "InfrastructureProvider", "url": local},
    ]}));
    let plan = plan(&releases, "-i example", &objects);
    assert_eq!((&plan["status"], &plan["facts"]["providers"][0]["next"]), (&json!("ready"), &json!(OLD)));
}

#[test]
fn clusterctls_own_folders_and_overrides_are_used_with_no_cluster() {
    let releases = Releases::small();
    let config = std::fs::read_to_string(releases.config()).unwrap();
    // As PowerShell saves it.
    let utf16 = ["\u{feff}", &config.replace('\n', "\r\n")]
        .concat()
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<_>>();
    let patched = releases.components(&CORE, NEW).replace(&format!("capi:{NEW}"), "capi:patched");
    releases.write(&format!("home/.cluster-api/overrides/cluster-api/{NEW}/{}", CORE.file), &patched);
    let home = releases.root().join("home");
    std::fs::write(home.join(".cluster-api/clusterctl.yaml"), utf16).unwrap();
    // Were the file not found, an API URL that is refused keeps the built-in repositories out of reach.
    let list = |flags: &str| {
        let mut command = tools::isolated(tools::plugin());
        command.env("HOME", &home).env("GITHUB_API_URL", "refused");
        command.arg("providers-plan").args(flags.split(' ')).run()
    };
    let images = list("--list-images -b - -c - -i example").success().stdout;
    let names: Vec<_> = images.lines().map(|image| image.rsplit('/').next().unwrap()).collect();
    assert_eq!(
        names,
        ["capi:patched", "example:v1.14.0", "cert-manager-acmesolver:v1.21.1", "cert-manager-controller:v1.21.1"]
    );

    releases.write("home/.config/cluster-api/clusterctl.toml", "");
    list("--list-images").exits(2).says("only YAML and JSON");
}

#[test]
fn broken_components_are_explained() {
    let releases = Releases::small();
    let core = installed(&releases, &[(&CORE, NEW)]);
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: a}}\n";
    for (text, cause) in [
        (String::new(), "no objects"),
        ("<html>Sign in</html>".to_owned(), "lacks its apiVersion"),
        (format!("{namespace}---\n{}", namespace.replace(": a", ": b")), "more than one Namespace"),
        (namespace.replace("Namespace", "Service"), "--target-namespace"),
        (namespace.replace("}}", ", labels: [a]}}"), "`labels`"),
        (format!("{namespace}---\n\na: ${{B-c}}"), "line 4"),
        (format!("{namespace}---\n\na: b: c"), "line 4"),
    ] {
        releases.edit(&INFRASTRUCTURE, NEW, |_| text.clone());
        offline(&releases, "providers-plan -i example", &core).run().exits(1).says("release-invalid").says(cause);
    }
}

#[test]
fn a_release_that_a_folder_lacks_is_one_error_that_names_the_others() {
    let releases = Releases::small();
    let plan = plan(&releases, "-i example:v1.15.0", &installed(&releases, &[(&CORE, NEW)]));
    assert_eq!(codes(&plan, "error"), ["release-unavailable"]);
    assert_eq!(plan["findings"][0]["fix"], format!("add it there, or name one of {NEW}, {OLD}"));
}
