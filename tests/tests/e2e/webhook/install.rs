//! The shipped manifests on real API servers, with processes standing in for the two pods.

use std::{
    collections::BTreeSet,
    fs,
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, UNIX_EPOCH},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use kcp_tests::{
    Cluster, Kubernetes, Port, REGISTRATIONS, Run, Webhook,
    http::{Response, runtime},
    load::{Protocol, Target},
    paths, repository_path, reviews, wait_for, wait_until,
};
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};

use super::*;

const HOST: &str = "kcp-webhook.kcp-system.svc";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/kcp-system/deployments/kcp-webhook";
const SECRET: &str = "/api/v1/namespaces/kcp-system/secrets/kcp-webhook-tls";

/// Stands in for kube-proxy: hands each new connection to the next endpoint.
pub struct Service {
    port: Port,
    endpoints: Arc<Mutex<Vec<SocketAddr>>>,
    proxy: JoinHandle<()>,
}

impl Service {
    /// Makes the shipped Service lead here.
    pub fn behind(cluster: &Cluster) -> Self {
        let port = Port::reserve();
        let listener = runtime().block_on(TcpListener::bind(port.address())).unwrap();
        let endpoints = Arc::<Mutex<Vec<SocketAddr>>>::default();
        let rotation = endpoints.clone();
        let proxy = runtime().spawn(async move {
            for turn in 0_usize.. {
                let (mut client, _) = listener.accept().await.unwrap();
                let endpoints = rotation.lock().unwrap().clone();
                tokio::spawn(async move {
                    let mut replica = TcpStream::connect(endpoints[turn.checked_rem(endpoints.len())?]).await.ok()?;
                    tokio::io::copy_bidirectional(&mut client, &mut replica).await.ok()
                });
            }
        });
        let external =
            json!({ "type": "ExternalName", "externalName": "127.0.0.1", "clusterIP": null, "clusterIPs": null });
        cluster.merge_patch("/api/v1/namespaces/kcp-system/services/kcp-webhook", &json!({ "spec": external }));
        // Only root may listen on 443.
        set_on_registrations(cluster, "clientConfig/service/port", port.number().into());
        Self { port, endpoints, proxy }
    }

    pub fn route_to(&self, replicas: &[Webhook]) {
        *self.endpoints.lock().unwrap() = replicas.iter().map(|replica| replica.port.address()).collect();
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.proxy.abort();
    }
}

pub fn set_on_registrations(cluster: &Cluster, field: &str, value: Value) {
    for path in REGISTRATIONS {
        let webhooks = 0..cluster.get(path)["webhooks"].as_array().unwrap().len();
        let set = |index| json!({ "op": "add", "path": format!("/webhooks/{index}/{field}"), "value": value });
        cluster.json_patch(path, &webhooks.map(set).collect());
    }
}

pub fn apply(cluster: &Cluster, folder: &str) -> Output {
    cluster.kubectl(&["apply", "-k", repository_path(folder).to_str().unwrap()]).success()
}

/// Starts two processes at once, with the installed container's arguments and ServiceAccount.
pub fn start_replicas(cluster: &Cluster, extra: &[&str]) -> Vec<Webhook> {
    let deployment = cluster.get(DEPLOYMENT);
    let (pod, container) = (pod_of(&deployment), &pod_of(&deployment)["containers"][0]);
    assert_eq!(container["resources"]["requests"]["cpu"], "500m", "a smaller share times out in a burst");
    let expand = |argument: &str| {
        container["env"].as_array().unwrap().iter().fold(argument.to_owned(), |argument, variable| {
            let reference = format!("$({})", variable["name"].as_str().unwrap());
            argument.replace(&reference, variable["value"].as_str().unwrap_or("kcp-system"))
        })
    };
    let shipped = container["args"].as_array().unwrap().iter().map(|argument| expand(argument.as_str().unwrap()));
    let mut flags: Vec<_> = shipped.filter(|flag| !flag.contains("listen=")).collect();
    let kubeconfig = cluster.service_account_kubeconfig("kcp-system", pod["serviceAccountName"].as_str().unwrap());
    flags.push(format!("--kubeconfig={}", kubeconfig.display()));
    let flags: Vec<_> = flags.iter().map(String::as_str).chain(extra.iter().copied()).collect();
    let mut replicas = vec![Webhook::spawn(&flags), Webhook::spawn(&flags)];
    replicas.iter_mut().for_each(Webhook::wait_until_ready);
    replicas
}

fn decoded(field: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(field.as_str().unwrap_or_default()).unwrap()).unwrap()
}

fn ca_bundles(cluster: &Cluster) -> [String; 2] {
    REGISTRATIONS.map(|path| decoded(&cluster.get(path)["webhooks"][0]["clientConfig"]["caBundle"]))
}

fn current_ca(cluster: &Cluster) -> String {
    decoded(&cluster.get(SECRET)["data"]["ca.crt"])
}

fn propose(cluster: &Cluster, pod: Value) -> Response {
    cluster.try_patch(&format!("{}?dryRun=All", paths::COREDNS_DEPLOYMENT), "strategic-merge", &pod_patch(pod))
}

fn propose_downgrade(cluster: &Cluster) -> Response {
    propose(cluster, json!({ "containers": [{ "name": "coredns", "image": image("v1.8.6") }] }))
}

/// The registrations fail open after two seconds, so on a loaded machine one try proves nothing.
fn wait_for_a_denial_and_a_patch(cluster: &Cluster) {
    let denied = wait_for("a denial", || Some(propose_downgrade(cluster)).filter(|answer| answer.status == 403));
    assert!(denial(&denied).contains("[coredns-downgrade]"));
    wait_until("a patch", || {
        tolerated_keys(&propose(cluster, json!({ "tolerations": null })).json()).contains(&CONTROL_PLANE)
    });
}

fn assert_the_pod_is_restricted(cluster: &Cluster) {
    let mut pod = json!({ "metadata": { "name": "replica" }, "spec": pod_of(&cluster.get(DEPLOYMENT)) });
    let create = |pod: &Value| {
        cluster.request("POST", "/api/v1/namespaces/kcp-system/pods?dryRun=All", "application/json", Some(pod))
    };
    let accepted = create(&pod);
    assert!(accepted.is_success() && accepted.warnings().is_empty(), "{accepted:?}");
    pod["spec"]["containers"][0]["securityContext"] = Value::Null;
    assert!(denial(&create(&pod)).contains("violates PodSecurity \"restricted"));
}

/// Matching pods would keep DNS from recovering, and a long timeout would stall every matched write.
fn assert_the_registrations_are_narrow(cluster: &Cluster) {
    for registration in REGISTRATIONS.map(|path| cluster.get(path)) {
        for webhook in registration["webhooks"].as_array().unwrap() {
            assert_eq!([&webhook["timeoutSeconds"], &webhook["sideEffects"]], [&json!(2), &json!("None")]);
            let rules = webhook["rules"].as_array().unwrap();
            let mut resources = rules.iter().flat_map(|rule| rule["resources"].as_array().unwrap());
            assert!(resources.all(|resource| resource == "deployments" || resource == "configmaps"), "{webhook}");
        }
    }
    assert_eq!(pod_of(&cluster.get(DEPLOYMENT))["dnsPolicy"], "Default");
}

fn installs_works_and_fails_open(kubernetes: Kubernetes) -> Cluster {
    let cluster = Cluster::seeded(kubernetes);
    assert_eq!(apply(&cluster, "manifests").stderr, "");
    assert_the_pod_is_restricted(&cluster);
    assert_the_registrations_are_narrow(&cluster);
    let service = Service::behind(&cluster);
    let replicas = start_replicas(&cluster, &[]);
    service.route_to(&replicas);

    let ca = current_ca(&cluster);
    assert_eq!(ca_bundles(&cluster), [ca.as_str(), ca.as_str()]);
    for replica in &replicas {
        let review = reviews::image_change("v1.12.1", "v1.12.1").to_string();
        Target::new(replica.port.address(), HOST, &ca, Protocol::Http2).post_once("/validate", review).unwrap();
    }
    wait_for_a_denial_and_a_patch(&cluster);
    wait_until("a denial that needs the Deployment", || {
        propose_corefile(&cluster, &corefile(&cluster).replace("forward", "forwrd")).status == 403
    });

    let ignored = || replicas.iter().map(|replica| replica.metric(&["reviews_total", "ignored"])).sum::<f64>();
    let narrowed = kubernetes == Kubernetes::V1_34;
    wait_until("other ConfigMaps to be left alone", || {
        let before = ignored();
        let other = json!({ "metadata": { "generateName": "other-" }, "data": { "Corefile": "forwrd" } });
        cluster.post("/api/v1/namespaces/kube-system/configmaps", &other);
        cluster.merge_patch(paths::KUBEADM_CONFIG, &json!({ "data": { "Corefile": "forwrd" } }));
        (ignored() == before) == narrowed
    });
    wait_for_a_denial_and_a_patch(&cluster);

    apply(&cluster, "manifests");
    assert_eq!(ca_bundles(&cluster), [ca.as_str(), ca.as_str()]);
    // As `kubectl replace` leaves it.
    set_on_registrations(&cluster, "clientConfig/caBundle", "".into());
    wait_until("caBundle to be restored", || ca_bundles(&cluster) == [ca.as_str(), ca.as_str()]);
    assert_eq!(current_ca(&cluster), ca);

    let mut replicas = replicas;
    replicas.iter_mut().for_each(|replica| replica.process.signal("STOP"));
    set_image(&cluster, "v1.8.7").success();
    drop(replicas);
    set_image(&cluster, "v1.8.6").success();
    write_corefile(&cluster, ". {\n    whoami\n}\n").success();
    cluster
}

#[test]
fn the_manifests_work_on_1_25() {
    let cluster = installs_works_and_fails_open(Kubernetes::V1_25);

    // Here failing closed would lock every ConfigMap of the namespace.
    let overlay = repository_path("manifests/overlays/fail-closed");
    cluster.kubectl(&["apply", "-k", overlay.to_str().unwrap()]).exits(1).says("matchConditions");
    assert_eq!(cluster.get(REGISTRATIONS[0])["webhooks"][0]["failurePolicy"], "Ignore");

    cluster.kubectl(&["delete", "--wait=false", "-k", repository_path("manifests").to_str().unwrap()]).success();
    assert!(REGISTRATIONS.iter().all(|path| cluster.try_get(path).is_none()));
}

#[test]
fn the_manifests_and_their_overlays_work_on_1_34() {
    let cluster = installs_works_and_fails_open(Kubernetes::V1_34);

    apply(&cluster, "manifests/overlays/warn");
    let env = pod_of(&cluster.get(DEPLOYMENT))["containers"][0]["env"].clone();
    assert!(env.as_array().unwrap().contains(&json!({ "name": "KCP_MODE", "value": "warn" })));

    apply(&cluster, "manifests/overlays/fail-closed");
    wait_until("CoreDNS's objects to be locked", || propose_downgrade(&cluster).status == 500);
    // CoreDNS can still come back from nothing, with no replica of the webhook.
    for replicas in [0, 2] {
        kubectl(&cluster, &format!("scale deploy/coredns --replicas={replicas}")).success();
    }
    let pod = json!({ "metadata": { "name": "coredns" }, "spec": pod_of(&cluster.get(paths::COREDNS_DEPLOYMENT)) });
    cluster.post("/api/v1/namespaces/kube-system/pods?dryRun=All", &pod);
    cluster.merge_patch(paths::KUBEADM_CONFIG, &json!({ "data": { "still": "writable" } }));
    cluster.post("/api/v1/namespaces/kube-system/configmaps", &json!({ "metadata": { "generateName": "other-" } }));
    kubectl(&cluster, "delete validatingwebhookconfiguration,mutatingwebhookconfiguration kcp-webhook").success();
    wait_until("the emergency exit to open", || propose_downgrade(&cluster).is_success());

    // cert-manager cannot run here, but its real CRDs can judge the overlay.
    let Some(release) = kcp_tests::shared_path("data/cluster-api/repository/cert-manager/v1.21.1/cert-manager.yaml")
    else {
        return;
    };
    let crds = fs::read_to_string(release).unwrap();
    for document in crds.split("\n---\n").filter(|document| document.contains("\nkind: CustomResourceDefinition")) {
        cluster.create(&serde_saphyr::from_str(document).unwrap());
    }
    kubectl(&cluster, "wait --for=condition=Established --timeout=120s crd --all").success();
    cluster.path_of(&json!({ "apiVersion": "cert-manager.io/v1", "kind": "Issuer", "name": "any" }));
    let applied = apply(&cluster, "manifests/overlays/cert-manager");
    assert!(applied.stdout.contains("kcp-webhook-serving created"), "{applied}");
    assert!(!applied.stdout.contains("kcp-webhook-certificates"), "{applied}");
    assert_the_pod_is_restricted(&cluster);
}

#[test]
fn the_names_are_set_in_one_place() {
    let copy = tempfile::tempdir().unwrap();
    let mut cp = std::process::Command::new("cp");
    cp.arg("-R").arg(repository_path("manifests/.")).arg(copy.path()).run().success();
    let settings = copy.path().join("base/kustomization.yaml");
    let renamed =
        fs::read_to_string(&settings).unwrap().replace("=kube-system", "=dns").replace("=coredns", "=resolver");
    fs::write(settings, renamed).unwrap();
    let mut kubectl = kcp_tests::tools::isolated(kcp_tests::tools::kubectl());
    let built = kubectl.arg("kustomize").arg(copy.path().join("overlays/fail-closed")).run().success();
    // kubeadm's settings are in kube-system wherever CoreDNS is.
    let guarding = built.stdout.split("\n---\n").filter(|object| !object.contains("kcp-webhook-cluster-domain"));
    let words: BTreeSet<_> =
        guarding.flat_map(|object| object.split(|c: char| !c.is_alphanumeric() && c != '-' && c != '.')).collect();
    assert!(["dns", "resolver", "resolver-custom"].iter().all(|name| words.contains(name)), "{built}");
    assert!(!["kube-system", "coredns", "coredns-custom"].iter().any(|name| words.contains(name)), "{built}");
}

/// Runs `work` over and over until `stop`. Its failure fails the test.
fn repeat_until(stop: &AtomicBool, count: &AtomicUsize, work: impl Fn()) {
    while !stop.load(Relaxed) {
        work();
        count.fetch_add(1, Relaxed);
        thread::sleep(Duration::from_millis(10));
    }
}

struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn no_review_fails_across_a_rotation_or_a_shutdown() {
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    apply(&cluster, "manifests");
    let service = Service::behind(&cluster);
    set_on_registrations(&cluster, "timeoutSeconds", 30.into());
    set_on_registrations(&cluster, "failurePolicy", "Fail".into());
    let started = UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let mut replicas = start_replicas(&cluster, &["--certificate-lifetime=30s", "--shutdown-delay=3s"]);
    service.route_to(&replicas);
    wait_for_a_denial_and_a_patch(&cluster);

    let first_ca = current_ca(&cluster);
    let (stop, answered) = (AtomicBool::new(false), AtomicUsize::new(0));
    thread::scope(|scope| {
        let _stop = StopOnDrop(&stop);
        scope.spawn(|| {
            repeat_until(&stop, &answered, || assert!(denial(&propose_downgrade(&cluster)).contains("downgrade")));
        });
        // The API server keeps its connections, so this is what meets every certificate as it is served.
        scope.spawn(|| {
            repeat_until(&stop, &answered, || {
                let [bundle, _] = ca_bundles(&cluster);
                let target = Target::new(service.port.address(), HOST, &bundle, Protocol::Http1);
                target.post_once("/validate", reviews::image_change("v1.12.1", "v1.12.1").to_string()).unwrap();
            });
        });
        wait_until("the first CA to be retired", || {
            ca_bundles(&cluster).iter().all(|bundle| !bundle.contains(&first_ca))
        });
        for replica in &replicas {
            let served = replica.log().iter().filter(|line| line["message"] == "serving a certificate").count();
            assert!(served >= 2, "{}", replica.process.log());
            let expiry = replica.metric(&["certificate_expiry_timestamp_seconds"]);
            assert!(expiry > started + 30.0 && expiry < started + 3600.0, "{expiry}");
        }

        let mut leaving = replicas.pop().unwrap();
        leaving.process.signal("TERM");
        // Endpoints follow readiness with a lag.
        thread::sleep(Duration::from_millis(300));
        service.route_to(&replicas);
        assert!(leaving.process.wait_for_exit().success());
    });
    assert!(answered.into_inner() > 20);
}
