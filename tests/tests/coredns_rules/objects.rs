//! The Corefile against its pod, RBAC, tolerations, owners, and objects that are missing.

use kcp_shared::{
    coredns::{CorednsRequest, Keep},
    kubeadm::taints::{CONTROL_PLANE, MASTER},
    plan::{Severity, Status},
    version::Version,
};
use serde_json::{Value, json};

use super::world::{COREFILE, World, find, finding, request, to};

fn current() -> World {
    World::new("1.34.3", "registry.k8s.io/coredns/coredns:v1.12.1")
}

fn old() -> World {
    World::new("1.22.4", "registry.k8s.io/coredns:1.6.7")
}

#[test]
fn a_removed_option_goes_from_the_corefile_and_its_imports() {
    let mut world = old();
    world.files()["Corefile"] =
        COREFILE.replace("cluster.local", "cluster.local {\n        import custom/*.options\n    }").into();
    world.mount_custom(json!({"a.options": "# tuning\nupstream\nttl 5\n", "unused": "upstream\n"}));
    let before = world.clone();
    let plan = world.apply(&to("v1.8.4"));
    assert_eq!(
        world.object("ConfigMap", "custom")["data"],
        json!({"a.options": "# tuning\nttl 5\n", "unused": "upstream\n"})
    );
    let edit = finding(&plan, "corefile-migrated");
    assert_eq!(
        (&*edit.object.as_ref().unwrap().name, edit.location.as_ref().map(|at| (&*at.file, at.line))),
        ("custom", Some(("a.options", 2)))
    );

    world.plan_rollback().steps.iter().for_each(|step| world.run(step));
    assert_eq!(world.object("ConfigMap", "custom"), before.clone().object("ConfigMap", "custom"));
}

#[test]
fn each_fault_is_reported_once_at_its_stored_line() {
    let mut world = old();
    let corefile = COREFILE.replace("cluster.local", "cluster.local {\n        upstream\n    }");
    world.files()["Corefile"] = (corefile.replace("forward", "forwrd") + "import custom/*.server\n").into();
    world.mount_custom(json!({"a.server": "corp {\n    lgo\n}\n"}));
    let plan = world.plan(&to("v1.8.4"));
    let errors = plan.findings.iter().filter(|finding| finding.is_error());
    let places: Vec<_> = errors.map(|error| error.location.as_ref().map(|at| (&*at.file, at.line))).collect();
    assert_eq!(places, [Some(("a.server", 2)), Some(("Corefile", 7))]);
}

#[test]
fn a_migration_keeps_stub_domains_mounted_keys_and_labels() {
    let mut world = old();
    let kept = format!("{COREFILE}corp.example {{\n  forward . 192.0.2.53\n}}\n");
    let legacy = kept.replace("cluster.local", "cluster.local {\n        upstream\n        ttl 5\n    }");
    *world.files() = json!({"Corefile": legacy, "extra.hosts": "192.0.2.9 printer\n"});
    world.object("ConfigMap", "coredns")["metadata"]["labels"] = json!({"argocd.argoproj.io/instance": "dns"});
    let items = world.pod()["volumes"][0]["configMap"]["items"].as_array_mut().unwrap();
    items.push(json!({"key": "extra.hosts", "path": "extra.hosts"}));
    world.deployment()["spec"]["replicas"] = 12.into();
    world.pod()["affinity"] = json!({"nodeAffinity": {}});

    let mut expected = world.clone();
    world.apply(&to("v1.8.4"));
    expected.files()["Corefile"] = legacy.replace("        upstream\n", "").into();
    expected.files()["Corefile-backup"] = legacy.into();
    expected.container()["image"] = "registry.k8s.io/coredns/coredns:v1.8.4".into();
    assert_eq!(world.object("ConfigMap", "coredns"), expected.object("ConfigMap", "coredns"));
    assert_eq!(world.deployment(), expected.deployment());
}

#[test]
fn an_owner_of_the_config_map_alone_blocks_only_a_migration() {
    let mut world = old();
    world.object("ConfigMap", "coredns")["metadata"]["labels"] =
        json!({"addonmanager.kubernetes.io/mode": "Reconcile"});
    assert_eq!(world.plan(&CorednsRequest { strict: true, ..to("v1.8.4") }).status, Status::Ready);
    let plan = world.plan(&CorednsRequest { strict: true, new_defaults: true, ..to("v1.8.4") });
    let owned = finding(&plan, "coredns-owned");
    assert!(
        owned.is_error() && owned.message.starts_with("ConfigMap kube-system/coredns belongs to the add-on manager")
    );
    assert!(owned.fix.as_ref().unwrap().to_string().contains("-o manifests"));
}

#[test]
fn nothing_but_the_planned_fields_changes() {
    let mut world = current();
    world.files()["Corefile"] = format!("{COREFILE}corp.example {{\n  grpc . 192.0.2.53:8443 # theirs\n}}\n").into();
    world.files()["extra.hosts"] = "192.0.2.9 printer\n".into();
    let mounted = world.pod()["volumes"][0]["configMap"]["items"].as_array_mut().unwrap();
    mounted.push(json!({"key": "extra.hosts", "path": "extra.hosts"}));
    world.object("ConfigMap", "coredns")["metadata"]["labels"] = json!({"team": "platform"});
    world.container()["resources"] = json!({"limits": {"memory": "1Gi"}});
    world.deployment()["spec"]["replicas"] = 12.into();
    world.pod()["futureField"] = json!({"unknown": true});
    let mut expected = world.clone();
    let plan = world.apply(&to("v1.12.4"));
    expected.container()["image"] = "registry.k8s.io/coredns/coredns:v1.12.4".into();
    expected.set_dns("imageTag: v1.12.4");
    assert_eq!(world.0[..4], expected.0);
    assert!(plan.findings.iter().all(|finding| finding.location.is_none()), "{:#?}", plan.findings);
}

#[test]
fn a_stored_fault_blocks_only_a_plan_that_restarts_pods() {
    type Break = fn(&mut World);
    let faults: [(&str, Break); 12] = [
        ("coredns-argument", |world| world.container()["args"] = json!(["-conf", "/etc/coredns/Corefile", "-v=2"])),
        ("coredns-probe", |world| world.container()["livenessProbe"]["httpGet"]["path"] = "/healthz".into()),
        ("corefile-unknown-plugin", |world| world.files()["Corefile"] = COREFILE.replace("forward", "forwrd").into()),
        ("coredns-probe", |world| world.files()["Corefile"] = COREFILE.replace("    ready\n", "").into()),
        ("coredns-probe", |world| world.files()["Corefile"] = COREFILE.replace("health", "health :9090").into()),
        ("coredns-probe", |world| {
            world.files()["Corefile"] = COREFILE.replace("health", "health localhost:8080").into()
        }),
        ("coredns-not-mounted", |world| world.container()["args"][1] = "/etc/dns/Corefile".into()),
        ("coredns-not-mounted", |world| {
            world.pod()["volumes"][0]["configMap"]["items"]
                .as_array_mut()
                .unwrap()
                .push(json!({"key": "gone", "path": "gone"}));
        }),
        ("coredns-not-mounted", |world| {
            world.files()["Corefile"] = format!("{COREFILE}import custom/*\n").into();
            world.mount_custom(json!({}));
        }),
        ("coredns-image-needs", |world| {
            world.container()["securityContext"] = json!({"capabilities": {"drop": ["all"]}})
        }),
        ("coredns-image-needs", |world| world.pod()["securityContext"] = json!({"runAsNonRoot": true})),
        ("coredns-image-needs", |world| world.pod()["volumes"][0]["configMap"]["defaultMode"] = 0o600.into()),
    ];
    for (code, make) in faults {
        let mut world = current();
        make(&mut world);
        let (standing, restarting) = (world.plan_live(&request()), world.plan_live(&to("v1.12.4")));
        assert_eq!(world.plan(&request()).status, Status::Blocked, "files have no running pods");
        assert_eq!((standing.status, finding(&standing, code).severity), (Status::UpToDate, Severity::Warning));
        assert_eq!((restarting.status, finding(&restarting, code).severity), (Status::Blocked, Severity::Error));
    }
    let plan = World::new("1.20.3", "k8s.gcr.io/coredns:1.7.0").plan(&to("v1.11.1"));
    assert!(finding(&plan, "coredns-image-needs").message.contains("Kubernetes 1.21"));
}

#[test]
fn what_the_pod_does_provide_is_no_fault() {
    let mut world = current();
    world.files()["Corefile"] =
        COREFILE.replace("/etc/resolv.conf", "{$UPSTREAM}").replace("health", "health :{$PORT}").into();
    world.container()["env"] = json!([{"name": "UPSTREAM", "value": "192.0.2.53"}, {"name": "PORT", "value": "8080"}]);
    world.container()["args"] = json!(["--conf=Corefile"]);
    world.container()["workingDir"] = "/config".into();
    world.container()["volumeMounts"][0] =
        json!({"name": "config-volume", "mountPath": "/config/Corefile", "subPath": "Corefile"});
    world.pod()["volumes"][0] =
        json!({"name": "config-volume", "projected": {"sources": [{"configMap": {"name": "coredns"}}]}});
    assert_eq!(world.plan(&request()).findings, []);
    world.container()["env"][0]["name"] = "OTHER".into();
    assert_eq!(world.plan(&to("v1.12.4")).status, Status::Blocked);
}

#[test]
fn an_unknown_plugin_is_an_error_only_on_an_upstream_image() {
    let mut world = current();
    world.files()["Corefile"] =
        COREFILE.replace("    ready\n", "    ready\n    multicluster clusterset.local\n").into();
    assert_eq!(world.plan(&to("v1.12.4")).status, Status::Blocked);
    assert_eq!(
        world.plan(&CorednsRequest { image_repository: Some("own.example".to_owned()), ..to("v1.12.4") }).status,
        Status::Ready
    );
    world.deployment()["metadata"]["annotations"] = json!({"kubectl-kcp/extra-plugins": "other, multicluster"});
    assert_eq!(world.plan(&to("v1.12.4")).status, Status::Ready);
}

#[test]
fn the_endpoint_slice_rule_goes_first_into_the_accounts_own_role() {
    let mut world = World::new("1.21.2", "k8s.gcr.io/coredns/coredns:v1.8.0");
    world.rules()[1]["resourceNames"] = json!(["only-one"]);
    assert!(find(&world.plan(&request()), "coredns-rbac-missing").is_none());
    let custom = world.rules().clone();

    world.pod()["serviceAccountName"] = "dns".into();
    assert!(
        finding(&world.plan(&to("v1.8.4")), "coredns-not-checked").message.contains("ServiceAccount kube-system/dns")
    );
    assert_eq!(world.plan(&CorednsRequest { strict: true, ..to("v1.8.4") }).status, Status::Blocked);
    let rbac = "rbac.authorization.k8s.io/v1";
    world.0.extend([
        json!({"apiVersion": rbac, "kind": "ClusterRole", "metadata": {"name": "dns-reader"}, "rules": custom}),
        json!({"apiVersion": rbac, "kind": "ClusterRoleBinding", "metadata": {"name": "x"}, "roleRef": {"name": "dns-reader"},
               "subjects": [{"kind": "ServiceAccount", "name": "dns", "namespace": "kube-system"}]}),
    ]);
    let mut aggregated = world.clone();
    aggregated.object("ClusterRole", "dns-reader")["aggregationRule"] = json!({});
    assert!(finding(&aggregated.plan(&to("v1.8.4")), "coredns-rbac-missing").is_error());

    let plan = world.apply(&to("v1.8.4"));
    assert_eq!([&plan.steps[1].object.name, &plan.steps[2].object.name], ["dns-reader", "coredns"]);
    assert_eq!(world.object("ClusterRole", "dns-reader")["rules"].as_array().unwrap()[..2], custom);
    assert_eq!(*world.rules(), custom);
}

#[test]
fn repairs_are_due_even_when_the_image_is_current() {
    let toleration = |key: &str| json!({"key": key, "effect": "NoSchedule"});
    let node = |key: &str| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "one"}, "spec": {"taints": [toleration(key)]}});
    let mut world = current();
    world.rules().pop();
    world.pod()["tolerations"] = json!([toleration(MASTER), toleration("gpu")]);
    let after = |node: Option<Value>, request: &CorednsRequest| {
        let mut world = World(world.0.iter().cloned().chain(node).collect());
        assert!(world.apply(request).summary.ends_with("with repairs"));
        assert_eq!(world.rules().len(), 2);
        world.pod()["tolerations"]
            .as_array()
            .unwrap()
            .iter()
            .map(|kept| kept["key"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(after(None, &request()), [MASTER, "gpu", CONTROL_PLANE]);
    assert_eq!(after(Some(node(MASTER)), &request()), [MASTER, "gpu", CONTROL_PLANE]);
    assert_eq!(after(Some(node(CONTROL_PLANE)), &request()), ["gpu", CONTROL_PLANE]);
    assert_eq!(
        after(Some(node(CONTROL_PLANE)), &CorednsRequest { manage_tolerations: false, ..request() }),
        [MASTER, "gpu"]
    );

    // Whatever the target, the writes suit the running version.
    let mut world = World::new("1.25.3", "registry.k8s.io/coredns/coredns:v1.9.3");
    world.pod()["tolerations"] = json!([toleration(MASTER), toleration(CONTROL_PLANE)]);
    world.0.push(node(CONTROL_PLANE));
    world.apply(&CorednsRequest { kubernetes: Some(Version::new(1, 27, 0)), ..request() });
    assert_eq!(world.pod()["tolerations"][0]["key"], MASTER);
}

#[test]
fn another_owner_is_named_and_blocks_an_apply() {
    for (place, key, value, named) in [
        ("labels", "addonmanager.kubernetes.io/mode", "Reconcile", Some("the add-on manager")),
        ("labels", "addonmanager.kubernetes.io/mode", "EnsureExists", None),
        ("annotations", "meta.helm.sh/release-name", "dns", Some("Helm")),
        ("annotations", "argocd.argoproj.io/tracking-id", "dns:apps/Deployment:kube-system/coredns", Some("Argo CD")),
        ("labels", "kustomize.toolkit.fluxcd.io/name", "dns", Some("Flux")),
    ] {
        let mut world = current();
        world.deployment()["metadata"][place][key] = value.into();
        assert_eq!(world.plan(&request()).findings, []);
        let plan = world.plan(&to("v1.12.4"));
        assert_eq!(
            find(&plan, "coredns-owned").map(|owned| owned.message.contains(named.unwrap())),
            named.map(|_| true)
        );
        assert_eq!(plan.status, Status::Ready);
        assert_eq!(
            world.plan(&CorednsRequest { strict: true, ..to("v1.12.4") }).status == Status::Blocked,
            named.is_some()
        );
    }
}

#[test]
fn a_change_that_could_not_take_effect_is_blocked() {
    let mut world = current();
    world.deployment()["spec"]["paused"] = true.into();
    assert!(finding(&world.plan(&to("v1.12.4")), "coredns-frozen").is_error());
    let mut world = old();
    world.object("ConfigMap", "coredns")["immutable"] = true.into();
    assert!(finding(&world.plan(&CorednsRequest { new_defaults: true, ..to("v1.8.4") }), "coredns-frozen").is_error());
    let mut world = current();
    world.deployment()["spec"]["strategy"] = json!({"type": "Recreate"});
    finding(&world.plan(&to("v1.12.4")), "coredns-rollout-gap");
}

#[test]
fn with_only_some_objects_the_rest_is_said_to_be_unchecked() {
    let only = |kind: &str| World(current().0.into_iter().filter(|object| object["kind"] == kind).collect());
    let plan = only("Deployment").plan(&to("v1.12.4"));
    assert_eq!(
        (plan.status, plan.findings.iter().filter(|finding| finding.code.name == "coredns-not-checked").count()),
        (Status::Unknown, 3)
    );
    assert_eq!(
        only("Deployment").plan(&CorednsRequest { accepts_unchecked: true, ..to("v1.12.4") }).status,
        Status::Ready
    );
    assert_eq!(only("Deployment").plan(&CorednsRequest { strict: true, ..to("v1.12.4") }).status, Status::Blocked);

    let plan = only("ConfigMap").plan(&to("1.3.1"));
    assert_eq!((plan.status, finding(&plan, "corefile-too-new").is_error()), (Status::Unknown, true));

    let mut renamed = current();
    renamed.deployment()["metadata"]["name"] = "dns-coredns".into();
    assert_eq!(renamed.apply(&to("v1.12.4")).steps[0].object.name, "kubectl-kcp-dns-coredns-rollback");
}

#[test]
fn an_edit_behind_a_mounted_backup_needs_a_choice_and_is_never_lost() {
    let mut world = current();
    let edited = COREFILE.replace("ready", "ready # do not remove");
    *world.files() = json!({"Corefile": edited, "Corefile-backup": COREFILE});
    world.pod()["volumes"][0]["configMap"]["items"][0]["key"] = "Corefile-backup".into();
    assert_eq!(
        finding(&world.plan(&request()), "coredns-edited-since").details,
        ["-     ready", "+     ready # do not remove"]
    );
    world.apply(&CorednsRequest { keep: Some(Keep::Backup), ..request() });
    assert_eq!(*world.files(), json!({"Corefile": COREFILE, "Corefile-backup": COREFILE, "Corefile-edited": edited}));
}

#[test]
fn an_interrupted_kubeadm_upgrade_is_finished_with_its_original_on_record() {
    let mut world = old();
    let migrated = COREFILE.replace("resolv.conf", "resolv.conf {\n        max_concurrent 1000\n    }");
    *world.files() = json!({"Corefile": migrated, "Corefile-backup": COREFILE});
    world.apply(&request());
    assert_eq!(world.files()["Corefile"], migrated);
    world.plan_rollback().steps.iter().for_each(|step| world.run(step));
    assert_eq!((world.image(), world.files()["Corefile"].take()), (old().image(), COREFILE.into()));
}

#[test]
fn a_record_in_the_documented_form_opens_and_no_other_is_overwritten() {
    let mut world = current();
    let record = json!({
        "formatVersion": 1, "generation": 4,
        "from": {"image": "registry.k8s.io/coredns/coredns:v1.11.3", "version": "1.11.3"},
        "to": {"image": world.image(), "version": "1.12.1"},
        "corefile": {"configMap": "coredns", "key": "Corefile", "original": format!("# before\n{COREFILE}"), "written": "f29ac96ebaf5d0ce9f9d8f8e08b7ba654792f3d7a0f58ba011239f01edb07293"},
        "kubeadmDns": {"original": {"imageTag": "v1.11.3"}, "written": {}},
    });
    let metadata = json!({"name": "kubectl-kcp-coredns-rollback", "namespace": "kube-system"});
    let with = |record: String| {
        let stored =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"record.json": record}});
        World(world.0.iter().cloned().chain([stored]).collect())
    };
    let mut readable = with(record.to_string());
    readable.plan_rollback().steps.iter().for_each(|step| readable.run(step));
    assert_eq!(
        (readable.dns(), readable.files()["Corefile"].take()),
        (json!({"imageTag": "v1.11.3"}), record["corefile"]["original"].clone())
    );

    for unreadable in [with(r#"{"formatVersion": 2}"#.to_owned()), with("{".to_owned())] {
        assert!(finding(&unreadable.plan(&to("v1.12.4")), "coredns-record-unreadable").is_error());
        assert_eq!(unreadable.plan_rollback().status, Status::Blocked);
    }
    let mut moved_on = with(record.to_string());
    moved_on.container()["image"] = "registry.k8s.io/coredns/coredns:v1.13.1".into();
    assert!(finding(&moved_on.plan_rollback(), "coredns-no-rollback").message.contains("has since installed"));
}

#[test]
fn an_edit_that_looks_like_a_downgrade_is_still_an_edit() {
    let mut world = current();
    let backup = COREFILE.replace("ready", "ready\n    cache 30 {\n        disable success\n    }");
    *world.files() = json!({"Corefile": COREFILE.replace("ready", "ready\n    cache 30"), "Corefile-backup": backup});
    world.pod()["volumes"][0]["configMap"]["items"][0]["key"] = "Corefile-backup".into();
    assert!(finding(&world.plan(&request()), "coredns-edited-since").is_error());
}

#[test]
fn a_second_coredns_neither_reads_nor_writes_kubeadms_settings() {
    let mut world = World::new("1.34.3", "coredns/coredns:1.11.1");
    world.set_dns("disabled: true\n  imageRepository: mirror.example");
    world.deployment()["metadata"]["name"] = "edge".into();
    let edge = |request| CorednsRequest { deployment: "edge".to_owned(), ..request };
    assert_eq!(world.plan(&edge(request())).status, Status::UpToDate);
    let plan = world.apply(&edge(to("1.12.4")));
    assert_eq!(json!(plan.facts)["targetImage"], "coredns/coredns:1.12.4");
    assert!(plan.steps.iter().all(|step| step.object.name != "kubeadm-config"));
    let fix = finding(&world.plan(&edge(to("1.11.1"))), "coredns-downgrade").fix.clone();
    assert_eq!(fix.unwrap().to_string(), "kubectl kcp coredns-plan --deployment edge --to 1.11.1 --allow-downgrade");
}

#[test]
fn a_sidecar_is_not_taken_for_coredns() {
    let mut world = current();
    world.container()["name"] = "dns".into();
    world.pod()["containers"]
        .as_array_mut()
        .unwrap()
        .insert(0, json!({"name": "reloader", "image": "own.example/coredns-reloader:v1.2.0"}));
    assert_eq!(json!(world.apply(&to("v1.12.4")).facts)["runningVersion"], "1.12.1");
    assert_eq!(world.image(), "own.example/coredns-reloader:v1.2.0");
}
