use std::sync::{Arc, Mutex};

use kcp_tests::management::Management;
use kcp_tests::management::releases::{CERT_MANAGER, Releases};
use kcp_tests::{Run, proxy::Proxy};
use serde_json::{Value, json};

use super::{assert_in_order, assert_installed, assert_writes_nothing, codes, find, items, offline, plan_of, steps};

const OLD: &str = CERT_MANAGER[0];
const NEW: &str = CERT_MANAGER[1];
const VERSION: &str = "cert-manager.clusterctl.cluster.x-k8s.io/version";
const CONTROLLER: &str = "/apis/apps/v1/namespaces/cert-manager/deployments/cert-manager";
const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/cert-manager-webhook";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces";
const ISSUERS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/issuers.cert-manager.io";

fn user_object(api: &str, kind: &str, name: &str, spec: Value) -> Value {
    // Labelled like cert-manager's own objects, which must not get it pruned.
    let labels = json!({"clusterctl.cluster.x-k8s.io/core": "cert-manager"});
    let metadata = json!({"namespace": "cert-manager", "name": name, "labels": labels});
    json!({"apiVersion": format!("cert-manager.io/{api}"), "kind": kind, "metadata": metadata, "spec": spec})
}

#[test]
fn installs_upgrades_and_prunes_and_leaves_helms_alone() {
    let site = Management::start(Releases::real());
    let cluster = &site.cluster;
    let (old, new) = (site.releases.cert_manager_objects(OLD), site.releases.cert_manager_objects(NEW));

    let text = site
        .command(&format!("cert-manager-plan --to {OLD} --exit-code"))
        .run()
        .exits(3)
        .says("CustomResourceDefinitions");
    assert!(text.stdout.lines().count() < 120, "{text}");
    assert!(cluster.try_get("/api/v1/namespaces/cert-manager").is_none());
    site.run(&format!("cert-manager-apply --to {OLD} --yes")).success();
    assert_installed(&site, &old);
    assert_eq!(site.plan(&format!("cert-manager-plan --to {OLD}"))["facts"]["state"], "up-to-date");

    let spec = json!({"secretName": "shop", "dnsNames": ["shop.example"], "issuerRef": {"name": "ca"}});
    let certificate = cluster.create(&user_object("v1", "Certificate", "shop", spec));
    site.edit(WEBHOOKS, &json!({"metadata": {"labels": {"team": "platform"}}}));
    let (controller, webhooks) = (cluster.get(CONTROLLER), cluster.get(WEBHOOKS));

    // What the lists for pruning hold is not read a second time.
    let requests = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&requests);
    let proxy = Proxy::start(cluster, move |request| {
        log.lock().unwrap().push(request.path.clone());
        request.forward()
    });
    let text = site.command("cert-manager-plan").env("KUBECONFIG", &proxy.kubeconfig).run().success();
    text.says("relabel Namespace cert-manager").says("containers[cert-manager-controller].image");
    let by_name = |path: &String| ["roles/", "/deployments/"].iter().any(|part| path.contains(part));
    assert_eq!(requests.lock().unwrap().iter().find(|path| by_name(path)), None);

    let plan = &site.run("cert-manager-apply --yes -o json").success().json()["plans"][0];
    assert_eq!(plan["facts"], json!({"state": "upgrade", "from": OLD, "to": NEW, "owner": null}));
    assert_in_order(
        plan,
        &["apply Deployment cert-manager", "wait Deployment cert-manager", "delete Role cert-manager-tokenrequest"],
    );
    assert_eq!(steps(plan).iter().filter(|step| step.starts_with("delete")).count(), 2);
    assert_installed(&site, &new);
    for retired in ["roles", "rolebindings"] {
        assert!(cluster.try_get(&format!("{RBAC}/cert-manager/{retired}/cert-manager-tokenrequest")).is_none());
    }
    assert_eq!(cluster.get(&cluster.path_of(&certificate)), certificate);
    assert_eq!(cluster.get(CONTROLLER)["metadata"]["uid"], controller["metadata"]["uid"]);
    let after = cluster.get(WEBHOOKS);
    assert_eq!(after["metadata"]["labels"]["team"], "platform");
    assert_eq!(after["webhooks"][0]["clientConfig"], webhooks["webhooks"][0]["clientConfig"]);
    assert_eq!(items(&cluster.get("/apis/cert-manager.io/v1/issuers")["items"]).len(), 0, "the probe was stored");
    assert_writes_nothing(&site, "cert-manager-apply");

    assert_eq!(site.plan(&format!("cert-manager-plan --to {OLD}"))["facts"]["state"], "newer");
    assert_writes_nothing(&site, &format!("cert-manager-apply --to {OLD}"));

    let helm = json!({
        "labels": {"clusterctl.cluster.x-k8s.io": null, "clusterctl.cluster.x-k8s.io/core": null, "app.kubernetes.io/managed-by": "Helm"},
        "annotations": {VERSION: null, "meta.helm.sh/release-name": "cert-manager"},
    });
    for object in &new {
        cluster.merge_patch(&cluster.path_of(object), &json!({"metadata": helm}));
    }
    // Even when its API fails, which clusterctl takes for absence.
    site.set_healthy(false);
    let plan = site.plan("cert-manager-plan");
    assert_eq!((&plan["status"], &plan["facts"]["owner"]), (&json!("skipped"), &json!("Helm")));
    assert_writes_nothing(&site, "cert-manager-apply");
    let plan = site.plan("providers-plan --core cluster-api:v1.14.0 -b - -c -");
    assert_eq!(plan["status"], "ready");
    assert!(steps(&plan).iter().all(|step| !step.contains("cert-manager")), "{:#?}", steps(&plan));
}

#[test]
fn takes_over_from_clusterctl_and_loses_nothing() {
    let site = Management::start(Releases::small());
    let cluster = &site.cluster;
    let mut objects = site.releases.cert_manager_objects(OLD);
    let issuers = objects.iter_mut().find(|object| object["metadata"]["name"] == "issuers.cert-manager.io").unwrap();
    let store_as = |index: usize| {
        Value::from_iter(
            (0..2).map(|at| json!({"op": "add", "path": format!("/spec/versions/{at}/storage"), "value": at == index})),
        )
    };
    json_patch::patch(issuers, &serde_json::from_value::<json_patch::Patch>(store_as(1)).unwrap()).unwrap();
    // More than a page of them, made before the webhook is registered.
    let (rest, webhooks) = objects.split_at(objects.len() - 1);
    site.create_as("clusterctl", rest);
    cluster.create(&user_object("v1alpha2", "Issuer", "first", json!({})));
    for index in 0..510 {
        let issuer = user_object("v1alpha2", "Issuer", &format!("issuer-{index}"), json!({}));
        cluster.post("/apis/cert-manager.io/v1alpha2/namespaces/cert-manager/issuers", &issuer);
    }
    site.create_as("clusterctl", webhooks);

    // Field report "Deleted first, failed second": nothing is written while the objects would be stranded.
    site.run("cert-manager-apply --yes").exits(1).says("install-crd-incompatible");
    assert_eq!(cluster.get(CONTROLLER)["metadata"]["annotations"][VERSION], OLD);
    cluster.json_patch(&format!("{ISSUERS}?fieldManager=clusterctl"), &store_as(0));
    assert_eq!(cluster.get(ISSUERS)["status"]["storedVersions"], json!(["v1alpha2", "v1"]));
    assert_writes_nothing(&site, &format!("cert-manager-apply --to {OLD}"));

    let mut args = cluster.get(CONTROLLER)["spec"]["template"]["spec"]["containers"][0]["args"].take();
    args.as_array_mut().unwrap().insert(0, "--dns01-recursive-nameservers=192.0.2.53:53".into());
    let pod =
        json!({"nodeSelector": {"pool": "system"}, "containers": [{"name": "cert-manager-controller", "args": args}]});
    site.edit(CONTROLLER, &json!({"spec": {"replicas": 3, "template": {"spec": pod}}}));
    site.settle();
    assert_writes_nothing(&site, &format!("cert-manager-apply --to {OLD}"));

    let versions = || {
        Vec::from_iter(
            items(&cluster.get("/apis/cert-manager.io/v1/issuers")["items"])
                .iter()
                .map(|it| it["metadata"]["resourceVersion"].clone()),
        )
    };
    let before = versions();
    let definition = "CustomResourceDefinition issuers.cert-manager.io";
    let (migrated, applied) = (format!("patch {definition}"), format!("apply {definition}"));
    let order = ["rewrite-all Issuer ", &migrated, &applied, "delete Role cert-manager-tokenrequest"];
    assert_in_order(&site.plan("cert-manager-plan"), &order);
    // With no pods to finish the rollout, what the old ones need stays, even with --wait=false.
    let stalled = site.command("cert-manager-apply --yes --wait=false --timeout 10m -o json");
    site.kill_when(stalled, || cluster.get(WEBHOOKS)["metadata"]["annotations"][VERSION] == NEW);
    assert!(cluster.try_get(&format!("{RBAC}/cert-manager/roles/cert-manager-tokenrequest")).is_some());
    assert_eq!(cluster.get(ISSUERS)["status"]["storedVersions"], json!(["v1"]));
    assert_eq!(before.iter().zip(versions()).filter(|(before, after)| *before != after).count(), 511);

    site.run("cert-manager-apply --yes").success();
    assert!(cluster.try_get(&format!("{RBAC}/cert-manager/roles/cert-manager-tokenrequest")).is_none());
    let spec = cluster.get(CONTROLLER)["spec"].take();
    assert_eq!((&spec["replicas"], &spec["template"]["spec"]["nodeSelector"]["pool"]), (&json!(3), &json!("system")));
    let solver = format!("--acme-http01-solver-image=registry.example/jetstack/cert-manager-acmesolver:{NEW}");
    assert_eq!(
        spec["template"]["spec"]["containers"][0]["args"],
        json!(["--v=2", solver, "--dns01-recursive-nameservers=192.0.2.53:53"])
    );
    assert_writes_nothing(&site, "cert-manager-apply");

    // Field report "Reinstalled on every run": the count is right, and the objects are not.
    cluster.delete(&format!("{RBAC}/kube-system/roles/cert-manager:leaderelection"));
    let metadata = json!({"namespace": "kube-system", "name": "other", "labels": objects[0]["metadata"]["labels"]});
    site.create_as(
        "clusterctl",
        &[json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": metadata})],
    );
    let plan = site.plan("cert-manager-plan");
    assert_eq!(plan["facts"]["state"], "repair");
    let writes: Vec<_> = steps(&plan).into_iter().filter(|step| !step.starts_with("wait")).collect();
    assert_eq!(writes, ["create Role cert-manager:leaderelection", "delete Role other"]);

    // The run succeeds only once the API answers.
    site.set_healthy(false);
    site.run("cert-manager-apply --yes --timeout 3s").exits(1).says("timed out");
    site.set_healthy(true);
    site.run("cert-manager-apply --yes").success();
    assert_writes_nothing(&site, "cert-manager-apply");

    let reader =
        cluster.user_kubeconfig("reader", &json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]));
    let plan = plan_of(site.command("cert-manager-plan").arg("--kubeconfig").arg(reader));
    assert_eq!((&plan["status"], codes(&plan, "error")), (&json!("unknown"), vec!["install-not-checked"]));
}

#[test]
fn decides_by_every_objects_annotation() {
    let releases = Releases::small();
    let decide = |change: &dyn Fn(&mut Vec<Value>)| {
        let mut objects = releases.cert_manager_objects(NEW);
        change(&mut objects);
        let plan = plan_of(&mut offline(&releases, "cert-manager-plan", &objects));
        format!("{} {} {}", plan["status"], plan["facts"]["state"], plan["facts"]["from"]).replace('"', "")
    };
    let annotate = |annotations: Value| {
        move |objects: &mut Vec<Value>| {
            objects.iter_mut().for_each(|it| it["metadata"]["annotations"] = annotations.clone())
        }
    };
    assert_eq!(decide(&|_| {}), "up-to-date up-to-date v1.21.1");
    assert_eq!(decide(&Vec::clear), "ready absent null");
    assert_eq!(decide(&annotate(json!({}))), "ready upgrade v0.11.0");
    assert_eq!(
        decide(&annotate(json!({"certmanager.clusterctl.cluster.x-k8s.io/version": "v0.16.1"}))),
        "ready upgrade v0.16.1"
    );
    assert_eq!(decide(&annotate(json!({VERSION: "v1.21.1-rc.1"}))), "ready upgrade v1.21.1-rc.1");
    assert_eq!(decide(&annotate(json!({VERSION: "v1.21.1+build.2"}))), "up-to-date newer v1.21.1+build.2");
    assert_eq!(decide(&annotate(json!({VERSION: "stable"}))), "blocked null null");
    // One object without the annotation is no reason to downgrade the rest.
    let newer_but_one = |objects: &mut Vec<Value>| {
        annotate(json!({VERSION: "v1.22.0"}))(objects);
        find(objects, "Service")["metadata"]["annotations"].take();
    };
    assert_eq!(decide(&newer_but_one), "up-to-date newer v1.22.0");
    let image = |tag: &'static str| {
        move |objects: &mut Vec<Value>| {
            find(objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]["image"] =
                format!("registry.example/jetstack/cert-manager-controller:{tag}").into();
        }
    };
    assert_eq!(decide(&image("v1.22.3")), "up-to-date newer v1.22.3");
    assert_eq!(decide(&image("v1.20.0")), "ready repair v1.21.1");
    // Neither a retired definition nor what inherits a Service's labels counts.
    let leftovers = |objects: &mut Vec<Value>| {
        for (api, kind) in [("apiextensions.k8s.io/v1", "CustomResourceDefinition"), ("v1", "Endpoints")] {
            let metadata =
                json!({"name": "old", "labels": objects[0]["metadata"]["labels"], "annotations": {VERSION: "v1.0.0"}});
            objects.push(json!({"apiVersion": api, "kind": kind, "metadata": metadata}));
        }
    };
    assert_eq!(decide(&leftovers), "up-to-date up-to-date v1.21.1");

    for (key, value) in [("argocd.argoproj.io/tracking-id", "platform:x"), ("meta.helm.sh/release-name", "cm")] {
        let owned = |objects: &mut Vec<Value>| find(objects, "Service")["metadata"]["annotations"][key] = value.into();
        assert_eq!(decide(&owned), "skipped external v1.21.1");
    }
    assert_eq!(decide(&|objects| drop(find(objects, "Role")["metadata"]["labels"].take())), "skipped external v1.21.1");
    let only_a_namespace = |objects: &mut Vec<Value>| {
        objects.truncate(1);
        objects[0]["metadata"]["labels"] = json!({"kustomize.toolkit.fluxcd.io/name": "namespaces"});
    };
    assert_eq!(decide(&only_a_namespace), "ready absent null");
    releases.configure(&json!({"cert-manager": {"externallyProvisioned": "true"}}));
    assert_eq!(decide(&Vec::clear), "skipped external null");
}

#[test]
fn lists_the_images_that_will_be_pulled() {
    let releases = Releases::small();
    let list = || offline(&releases, "cert-manager-plan --list-images", &[]).run().success().stdout;
    let images = |solver: &str, controller: &str| {
        let mut images = [
            format!("{solver}/cert-manager-acmesolver:{NEW}\n"),
            format!("{controller}/cert-manager-controller:{NEW}\n"),
        ];
        images.sort();
        images.concat()
    };
    assert_eq!(list(), images("registry.example/jetstack", "registry.example/jetstack"));
    releases.configure(&json!({"images": {"all": {"repository": "mirror.example/"}}}));
    assert_eq!(list(), images("registry.example/jetstack", "mirror.example"));
    assert_eq!(
        codes(&plan_of(&mut offline(&releases, "cert-manager-plan", &[])), "warning"),
        ["release-image-override"]
    );
    releases.configure(
        &json!({"images": {"all": {"repository": "mirror.example"}, "cert-manager/cert-manager-acmesolver": {}}}),
    );
    assert_eq!(list(), images("mirror.example", "mirror.example"));
}

#[test]
fn shows_a_diff_only_when_asked() {
    let releases = Releases::small();
    let old = releases.cert_manager_objects(OLD);
    assert!(!offline(&releases, "cert-manager-plan", &old).run().success().stdout.contains("v1alpha2"));
    offline(&releases, "cert-manager-plan --diff", &old).run().success().says("v1alpha2").says("- --retired-flag=1");
}
