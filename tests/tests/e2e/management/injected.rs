//! Upgrades beside cert-manager's injector and other writers, who own parts of what a release drops.

use kcp_tests::{
    management::{
        Management,
        releases::{CLUSTER_API, CORE, DEFAULTS, Releases},
    },
    shared_path,
};
use serde_json::{Value, json};

use super::{
    assert_writes_nothing, codes, items,
    providers::{all_at, assert_at, init_at, init_with_clusterctl},
};

const OLD: &str = CLUSTER_API[0];
const NEW: &str = CLUSTER_API[1];

/// Real or small, the first upgrade drops a webhook.
fn route() -> &'static [&'static str] {
    if shared_path("data/cluster-api/repository").is_some() { &["v1.10.10", OLD, NEW] } else { &CLUSTER_API }
}

fn is_webhooks(object: &Value) -> bool {
    object["webhooks"].is_array()
}

/// Each provider runs the release, with just its webhooks, and each of those has its certificate.
#[track_caller]
fn assert_upgraded(site: &Management, version: &str) {
    site.settle();
    for provider in DEFAULTS {
        assert_at(site, provider, version);
        for wanted in site.releases.provider_objects(provider, version).iter().filter(|it| is_webhooks(it)) {
            let live = site.cluster.get(&site.cluster.path_of(wanted));
            let names = |object: &Value| Vec::from_iter(items(&object["webhooks"]).iter().map(|it| it["name"].clone()));
            assert_eq!(names(&live), names(wanted));
            assert!(items(&live["webhooks"]).iter().all(|webhook| webhook["clientConfig"]["caBundle"].is_string()));
        }
    }
}

#[test]
fn upgrades_go_through_with_injected_certificates() {
    let site = Management::start(Releases::real());
    init_at(&site, &DEFAULTS, route()[0]);
    for version in &route()[1..] {
        let apply = format!("providers-apply {}", all_at(version));
        let plan = &site.run(&format!("{apply} --yes -o json")).success().json()["plans"][0];
        assert!(!codes(plan, "warning").contains(&"install-item-dropped"), "{:#}", plan["findings"]);
        assert_eq!(plan["untried"], 0);
        assert_upgraded(&site, version);
        assert_writes_nothing(&site, &apply);
    }
}

/// kubectl-kcp 0.1.0 stopped every controller, took over the core's objects and applied them, and got no further.
fn leave_stopped(site: &Management, version: &str) {
    let cluster = &site.cluster;
    for provider in DEFAULTS {
        let annotations = json!({"kubectl-kcp/paused-for-upgrade": format!("1 {version}")});
        let path = format!("{}?fieldManager=kubectl-kcp", provider.deployment_path());
        cluster.merge_patch(&path, &json!({"metadata": {"annotations": annotations}, "spec": {"replicas": 0}}));
    }
    site.settle();
    let mut refused = 0;
    for mut object in site.releases.provider_objects(&CORE, version) {
        let path = cluster.path_of(&object);
        if object["kind"] == "Deployment" {
            object["spec"]["replicas"] = 1.into();
        }
        if let Some(live) = cluster.try_get(&path) {
            if live["roleRef"] != object["roleRef"] {
                cluster.delete(&path);
            } else if is_webhooks(&object) || object["kind"] == "Deployment" || object["kind"] == "Service" {
                let entries = kcp_shared::kubernetes::managed_fields::take_over(
                    &live,
                    &["clusterctl".into(), "kubectl-kcp".into()],
                );
                cluster.merge_patch(&path, &json!({"metadata": {"managedFields": entries}}));
            }
        }
        object.as_object_mut().unwrap().remove("status");
        let path = format!("{path}?fieldManager=kubectl-kcp&force=true");
        let reply = cluster.request("PATCH", &path, "application/apply-patch+yaml", Some(&object));
        assert!(reply.is_success() || reply.status == 422 && is_webhooks(&object), "{path}: {}", reply.text);
        refused += usize::from(!reply.is_success());
    }
    assert!(refused > 0, "an apply alone should leave a stub of the dropped webhook");
    site.settle();
}

#[test]
fn a_rerun_finishes_an_upgrade_that_stopped_at_a_dropped_webhook() {
    let site = Management::start(Releases::real());
    let (from, to) = (route()[0], route()[1]);
    init_at(&site, &DEFAULTS, from);
    leave_stopped(&site, to);
    let overview = site.plan("providers-plan");
    assert_eq!(codes(&overview, "error"), ["provider-interrupted"; 2]);
    assert!(overview["findings"][0]["fix"].as_str().unwrap().contains(&all_at(to)), "{overview:#}");

    site.run(&format!("providers-apply --yes {}", all_at(to))).success().says("an unfinished upgrade stopped it");
    assert_upgraded(&site, to);
    assert_writes_nothing(&site, &format!("providers-apply {}", all_at(to)));
}

#[test]
fn what_a_release_drops_goes_whole_from_any_list() {
    for injects_by_update in [false, true] {
        let site = Management::start(Releases::small());
        if injects_by_update {
            site.inject_by_update();
        }
        let conversion = "  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], \
            clientConfig: {service: {namespace: capi-system, name: capi-webhook-service}}}}\n  scope:";
        let name = "{name: clusters.cluster.x-k8s.io";
        site.releases.edit(&CORE, OLD, |text| {
            let annotated = format!("{name}, annotations: {{cert-manager.io/inject-ca-from: capi-system/capi-serving-cert}}");
            text.replace("  scope:", conversion).replace(name, &annotated).replace(
                "      containers:\n",
                "      hostAliases: [{ip: 192.0.2.1}]\n      containers:\n      - {name: proxy, image: registry.example/proxy:1}\n",
            )
        });
        init_with_clusterctl(&site, &[&CORE]);
        let definition = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/clusters.cluster.x-k8s.io";
        kcp_tests::wait_for("the injector", || {
            site.settle();
            site.cluster.get(definition).pointer("/spec/conversion/webhook/clientConfig/caBundle").cloned()
        });
        let added = json!({
            "hostAliases": [{"ip": "192.0.2.1", "hostnames": ["a"]}, {"ip": "192.0.2.2", "hostnames": ["b"]}],
            "containers": [{"name": "proxy", "workingDir": "/"}, {"name": "manager", "env": [{"name": "MINE", "value": "1"}]}],
        });
        let metadata = json!({"namespace": "capi-system", "name": "capi-controller-manager"});
        site.cluster.apply(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"template": {"spec": added}}}));
        site.settle();

        let apply = format!("providers-apply --yes --core cluster-api:{NEW}");
        site.run(&apply).success().says("warning[install-item-dropped]").says("containers[proxy], edited by");
        let pod = site.cluster.get(&CORE.deployment_path())["spec"]["template"]["spec"].take();
        assert_eq!(pod["hostAliases"], json!([{"ip": "192.0.2.2", "hostnames": ["b"]}]));
        assert!(items(&pod["containers"]).len() == 1 && pod["containers"][0].to_string().contains("MINE"), "{pod:#}");
        assert_eq!(site.cluster.get(definition)["spec"]["conversion"], json!({"strategy": "None"}));
        let webhooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/capi-validating-webhook-configuration";
        assert_eq!(items(&site.cluster.get(webhooks)["webhooks"]).len(), 1);
        assert_writes_nothing(&site, &apply.replace(" --yes", ""));
    }
}
