use kcp_tests::Run;
use kcp_tests::cluster_api::{self, Site};
use kcp_tests::management::Management;
use kcp_tests::management::releases::{CERT_MANAGER, CLUSTER_API, CORE, DEFAULTS, INFRASTRUCTURE, Provider, Releases};
use serde_json::json;

use super::{assert_in_order, assert_installed, assert_writes_nothing, codes, items};

const OLD: &str = CLUSTER_API[0];
const NEW: &str = CLUSTER_API[1];

pub fn all_at(version: &str) -> String {
    format!("--core cluster-api:{version} --bootstrap kubeadm:{version} --control-plane kubeadm:{version}")
}

#[track_caller]
pub fn assert_at(site: &Management, provider: &Provider, version: &str) {
    assert_installed(site, &site.releases.provider_objects(provider, version));
    let (expected, mut entry) = (provider.inventory_entry(version), site.cluster.get(&provider.inventory_path()));
    entry["metadata"].as_object_mut().unwrap().retain(|key, _| ["namespace", "name", "labels"].contains(&key.as_str()));
    assert_eq!(entry, expected);
    let deployment = site.cluster.get(&provider.deployment_path());
    assert!(
        deployment["spec"]["replicas"] != 0 && !deployment["metadata"]["annotations"].to_string().contains("paused")
    );
}

/// Everything that `clusterctl init` leaves, written the way that it writes.
pub fn init_with_clusterctl(site: &Management, providers: &[&Provider]) {
    init_at(site, providers, OLD);
}

pub fn init_at(site: &Management, providers: &[&Provider], version: &str) {
    site.create_as("clusterctl", &site.releases.cert_manager_objects(CERT_MANAGER[1]));
    let mut definition = cluster_api::small_crd("clusterctl.cluster.x-k8s.io", "Provider", "v1alpha3");
    definition["spec"]["versions"][0]["subresources"] = json!({});
    site.create_as("clusterctl", &[definition]);
    for provider in providers {
        site.create_as("clusterctl", &site.releases.provider_objects(provider, version));
        site.create_as("clusterctl", &[provider.inventory_entry(version)]);
    }
}

#[test]
fn install_and_upgrade_converge_when_killed() {
    let site = Management::start(Releases::real());
    let (install, upgrade) = (format!("providers-apply {}", all_at(OLD)), format!("providers-apply {}", all_at(NEW)));
    let objects = DEFAULTS.iter().flat_map(|provider| site.releases.provider_objects(provider, OLD));
    let third = (objects.count() + site.releases.cert_manager_objects(CERT_MANAGER[1]).len()) / 3;
    for (apply, version, kills) in [(&install, OLD, [third, third]), (&upgrade, NEW, [2, 12])] {
        for writes in kills {
            assert!(
                site.kill_after_writes(&format!("{apply} --yes"), writes),
                "{apply} made fewer than {writes} writes"
            );
        }
        site.run(&format!("{apply} --yes")).success();
        DEFAULTS.iter().for_each(|provider| assert_at(&site, provider, version));
    }
    assert_installed(&site, &site.releases.cert_manager_objects(CERT_MANAGER[1]));
    let definition = site
        .cluster
        .get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/providers.clusterctl.cluster.x-k8s.io");
    assert_eq!(definition["metadata"]["labels"], json!({"clusterctl.cluster.x-k8s.io/core": "inventory"}));
    assert_writes_nothing(&site, &upgrade);
}

#[test]
fn upgrades_what_clusterctl_installed() {
    let site = Management::start(Releases::real());
    init_with_clusterctl(&site, &DEFAULTS);
    assert_writes_nothing(&site, &format!("providers-apply {}", all_at(OLD)));
    let listing = site.command("providers-plan").run().success().says("Skipped");
    let row = listing.stdout.lines().find(|line| line.starts_with("  control-plane-kubeadm")).unwrap();
    assert!(row.contains(&format!("{OLD} → {NEW}")) && row.chars().count() <= 80, "{row}");
    let overview = site.plan("providers-plan");
    assert!(items(&overview["facts"]["providers"]).iter().all(|row| row["version"] == OLD && row["next"] == NEW));
    assert_eq!(
        overview["findings"][0]["fix"],
        format!("kubectl kcp providers-plan {} --config {}", all_at(NEW), site.releases.config().display())
    );

    let plan = &site.run(&format!("providers-apply {} --yes -o json", all_at(NEW))).success().json()["plans"][0];
    let [core, control_plane] =
        ["capi", "capi-kubeadm-control-plane"].map(|name| format!("Deployment {name}-controller-manager"));
    assert_in_order(
        plan,
        &[
            &format!("patch {core}"),
            &format!("patch {control_plane}"),
            &format!("wait {control_plane}"),
            &format!("apply {core}"),
            "patch Provider cluster-api",
            "patch Provider bootstrap-kubeadm",
            &format!("apply {control_plane}"),
            "patch Provider control-plane-kubeadm",
            &format!("wait {core}"),
        ],
    );
    DEFAULTS.iter().for_each(|provider| assert_at(&site, provider, NEW));
    assert_writes_nothing(&site, &format!("providers-apply {}", all_at(NEW)));
}

/// Field report "Retrying fails differently".
#[test]
fn every_write_can_be_the_last() {
    let site = Management::start(Releases::small());
    let cluster = &site.cluster;
    site.releases.configure(&json!({"cert-manager": {"version": CERT_MANAGER[0]}}));
    // The defaults are implied, so a run that resumes has to imply them again.
    let install = format!("providers-apply --yes --core cluster-api:{OLD} -c - -i example:{OLD}");
    let kills = (0..200).take_while(|_| site.kill_after_writes(&install, 3)).count();
    assert!((10..200).contains(&kills), "{kills}");
    site.run(&install).success();
    assert_at(&site, DEFAULTS[1], OLD);

    let service = "/api/v1/namespaces/capi-system/services/capi-webhook-service";
    let address = cluster.get(service)["spec"]["clusterIP"].take();
    site.edit(&CORE.deployment_path(), &json!({"spec": {"replicas": 2}}));
    site.releases.configure(&json!({}));
    let upgrade = format!("providers-apply --yes --core cluster-api:{NEW}");
    let mut was_reported = false;
    let kills = (0..100).take_while(|_| {
        // The inventory names the new release only once the old one's objects are gone.
        if cluster.get(&CORE.inventory_path())["version"] != OLD {
            assert_dropped(&site, &CORE);
        }
        let is_stopped = cluster.get(&CORE.deployment_path())["spec"]["replicas"] == 0;
        was_reported |= is_stopped
            && !was_reported
            && codes(&site.plan("providers-plan"), "error").contains(&"provider-interrupted");
        site.kill_after_writes(&upgrade, 1)
    });
    let kills = kills.count();
    assert!((15..100).contains(&kills) && was_reported, "{kills}");
    site.run(&upgrade).success();
    assert_at(&site, &CORE, NEW);
    assert_at(&site, &INFRASTRUCTURE, OLD);
    assert_installed(&site, &site.releases.cert_manager_objects(CERT_MANAGER[1]));
    assert_eq!(site.plan("cert-manager-plan")["status"], "up-to-date");
    assert_eq!(cluster.get(&CORE.deployment_path())["spec"]["replicas"], 2);
    assert_eq!(cluster.get(service)["spec"]["clusterIP"], address);
    assert_dropped(&site, &CORE);

    // A wait that cannot end names the pod and the reason, and leaves the inventory right.
    let apply = format!("providers-apply --yes -i example:{NEW}");
    site.run(&format!("{apply} --wait=false")).success();
    site.settle();
    let deployment = cluster.get(&INFRASTRUCTURE.deployment_path());
    site.leave_pod_pending(&deployment, "0/1 nodes are available: 1 node(s) were not ready");
    site.command(&format!("{apply} --timeout 2s"))
        .run()
        .exits(1)
        .says("example-controller-manager-new-pod")
        .says("were not ready");
    assert_at(&site, &INFRASTRUCTURE, NEW);
}

/// Of the small releases: what the old one has and the new one lacks is gone.
#[track_caller]
fn assert_dropped(site: &Management, provider: &Provider) {
    let (cluster, name, namespace) = (&site.cluster, provider.prefix, provider.namespace());
    let container = cluster.get(&provider.deployment_path())["spec"]["template"]["spec"]["containers"][0].take();
    assert!(!container.to_string().to_lowercase().contains("retired"), "{container:#}");
    assert_eq!(container["ports"], json!([{"name": "webhook", "containerPort": 9443, "protocol": "TCP"}]));
    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    assert!(
        cluster.get(&format!("{rbac}/clusterroles/{name}-manager-role"))["metadata"]["labels"]["retired"].is_null()
    );
    let binding = cluster.get(&format!("{rbac}/clusterrolebindings/{name}-manager-rolebinding"));
    assert_eq!(binding["roleRef"]["name"], format!("{name}-manager-role"));
    let service = cluster.get(&format!("/api/v1/namespaces/{namespace}/services/{name}-webhook-service"));
    assert_eq!(items(&service["spec"]["ports"]).len(), 1);
    assert!(cluster.try_get(&format!("/api/v1/namespaces/{namespace}/configmaps/{name}-retired")).is_none());
}

#[test]
fn an_upgrade_drops_only_what_the_release_drops_and_prints_no_value() {
    const PASSWORD: &str = "correct-horse-battery";
    let site = Management::start(Releases::small());
    let cluster = &site.cluster;
    init_with_clusterctl(&site, &[&CORE]);
    let own = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {
        "namespace": "capi-system", "name": "mine", "labels": {"cluster.x-k8s.io/provider": "cluster-api"}}});
    cluster.create(&own);
    let container = json!({"name": "manager", "env": [{"name": "HTTPS_PROXY", "value": "http://proxy.example"}]});
    site.edit(&CORE.deployment_path(), &json!({"spec": {"template": {"spec": {"containers": [container]}}}}));

    // The same release, with a gate turned on.
    let run = |words: &str, variables: &[(&str, &str)]| {
        site.with_pods(|| site.command(words).envs(variables.iter().copied()).run())
    };
    run("providers-apply --yes --core cluster-api", &[("CLUSTER_TOPOLOGY", "true")]).success();
    let upgrade = format!("providers-apply --yes --core cluster-api:{NEW}");
    let blocked = run(&upgrade, &[]).exits(1).says("error[install-variable-reset]").says("set CLUSTER_TOPOLOGY=true");
    // The other gate changes too, but because the release has a new default.
    blocked.says("warning[install-default-changed]: feature gate PriorityQueue");
    assert_eq!(cluster.get(&CORE.deployment_path())["spec"]["replicas"], 1);

    run(&format!("{upgrade} --dry-run=server"), &[("CLUSTER_TOPOLOGY", "true")]).success();
    assert_eq!(cluster.get(&CORE.inventory_path())["version"], OLD);
    run(&upgrade, &[("CLUSTER_TOPOLOGY", "true")]).success();
    assert_dropped(&site, &CORE);
    let container = cluster.get(&CORE.deployment_path())["spec"]["template"]["spec"]["containers"][0].to_string();
    assert!(
        ["HTTPS_PROXY", "ClusterTopology=true", "\"$HOME\""].iter().all(|kept| container.contains(kept)),
        "{container}"
    );
    assert!(cluster.try_get(&cluster.path_of(&own)).is_some());

    // A provider with credentials, and an object of its own kind behind its own webhook.
    for version in CLUSTER_API {
        site.releases.edit(&INFRASTRUCTURE, version, |text| {
            text.replace("{name: KEPT,", "{name: TOKEN, value: '${PASSWORD}'}\n        - {name: KEPT,")
                + "---\n{apiVersion: v1, kind: Secret, metadata: {name: credentials}, stringData: {a: '${PASSWORD}', b: '${ROLE:=none}'}}\n"
                + "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: account, labels: {team: '${TEAM:=a}'}}}\n"
                + &format!("---\n{{apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: ExampleMachine, metadata: {{name: own}}, spec: {{of: {version}}}}}\n")
        });
    }
    let variables = [("PASSWORD", PASSWORD), ("ROLE", "administrator")];
    let mut outputs = vec![run(&format!("providers-apply --yes -i example:{OLD}"), &variables).success()];
    let secret = cluster.get("/api/v1/namespaces/example-system/secrets/credentials");
    let encoded = secret["data"]["a"].as_str().unwrap();
    outputs.push(run("providers-apply --yes -i example -o json", &variables).success().says("\"unchanged\""));
    outputs.push(
        run(&format!("providers-plan -i example:{NEW}"), &variables[..1]).exits(1).says("because ROLE is not set"),
    );
    let rotated = [("PASSWORD", "another-horse"), variables[1]];
    for form in ["--diff", "-o json", "-o yaml --diff", "-o manifests"] {
        outputs.push(run(&format!("providers-plan -i example:{NEW} {form}"), &rotated));
    }
    // The server quotes a value that it refuses.
    let invalid = [rotated[0], rotated[1], ("TEAM", "a horse")];
    outputs
        .push(run(&format!("providers-apply --yes -i example:{NEW}"), &invalid).exits(1).says("Nothing was changed"));
    outputs.push(run(&format!("providers-apply --yes -i example:{NEW}"), &rotated).success());
    for output in outputs {
        let text = output.stdout + &output.stderr;
        assert!(["horse", "administrator", encoded].iter().all(|value| !text.contains(value)), "{text}");
    }
    let own =
        cluster.get("/apis/infrastructure.cluster.x-k8s.io/v1beta2/namespaces/example-system/examplemachines/own");
    assert_eq!(own["spec"]["of"], NEW);
}

/// Field report "A controller upgrade rolls every control plane".
#[test]
fn a_new_control_plane_provider_shows_the_machines_that_it_replaces() {
    let site = Management::start(Releases::small());
    for version in ["v1.11.11", "v1.11.12", "v1.12.0"] {
        DEFAULTS.iter().for_each(|provider| site.releases.publish(provider, version, "new", "v1beta2"));
    }
    cluster_api::install_small_crds(&site.cluster, "v1beta2");
    let mut fleet = Site::usual("v1.11.11");
    fleet.configs[1]["spec"]["joinConfiguration"].as_object_mut().unwrap().remove("controlPlane");
    fleet.create_in(&site.cluster);
    for provider in [&CORE, DEFAULTS[2]] {
        site.create_as("clusterctl", &site.releases.provider_objects(provider, "v1.11.11")[..1]);
        site.create_as("clusterctl", &[provider.inventory_entry("v1.11.11")]);
    }

    let plan =
        |version: &str| site.command(&format!("providers-plan --control-plane kubeadm:{version}")).run().success();
    plan("v1.11.12").says("control-plane-kubeadm v1.11.12 will replace no Machine");
    let machine = fleet.machines[1]["metadata"]["name"].as_str().unwrap();
    let replaced = plan("v1.12.0").says(&format!("Machine {machine} will be replaced because of this upgrade"));
    replaced.says("will replace 1 of the Machines").says("kubectl kcp rollout-plan -A --capi-version v1.12.0");
}
