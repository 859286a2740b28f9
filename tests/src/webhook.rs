//! A running `kcp-webhook`, alone or registered with a [`Cluster`].

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::http::{Client, Response};
use crate::pki::Authority;
use crate::{Cluster, Daemon, Port, repository_path, tools, wait_until};

/// The paths of the shipped registrations.
pub const REGISTRATIONS: [&str; 2] = [
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/kcp-webhook",
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/kcp-webhook",
];

/// Killed on drop.
pub struct Webhook {
    pub process: Daemon,
    pub port: Port,
    pub admin_port: Port,
    /// The CA of the generated certificate, or nothing.
    pub ca: String,
    client: Client,
    _files: Option<TempDir>,
}

impl Webhook {
    /// Starts it with a generated certificate, and waits until the API server consults it.
    ///
    /// The registrations are the shipped ones, except that they are patient and fail closed, so
    /// that no test passes because the webhook was skipped.
    pub fn register(cluster: &Cluster, flags: &[&str]) -> Self {
        let kubeconfig = format!("--kubeconfig={}", cluster.kubeconfig().display());
        let webhook = Self::start(&[flags, &[&kubeconfig]].concat());
        let shipped = fs::read_to_string(repository_path("manifests/base/registration.yaml")).expect("the manifest");
        for mut registration in serde_saphyr::from_multiple::<Value>(&shipped).expect("YAML") {
            let hook = &mut registration["webhooks"][0];
            let url = webhook.url(hook["clientConfig"]["service"]["path"].as_str().expect("a path"));
            hook["clientConfig"] = json!({ "url": url, "caBundle": BASE64_STANDARD.encode(&webhook.ca) });
            hook["failurePolicy"] = "Fail".into();
            hook["timeoutSeconds"] = 30.into();
            cluster.apply(&registration);
        }
        wait_until("the API server to consult the webhook", || {
            propose_unrelated_deployment(cluster);
            ["validate", "mutate"].iter().all(|stage| webhook.metric(&["reviews_total", stage]) > 0.0)
        });
        webhook
    }

    /// Removes the registrations, so that the cluster can be used without the webhook.
    pub fn unregister(self, cluster: &Cluster) {
        for path in REGISTRATIONS {
            cluster.delete(path);
        }
        drop(self);
        wait_until("the API server to forget the webhook", || propose_unrelated_deployment(cluster).is_success());
    }

    /// Starts it with a generated certificate, and waits until it is ready.
    pub fn start(flags: &[&str]) -> Self {
        let authority = Authority::new("webhook");
        let identity = authority.loopback_server();
        let files = TempDir::with_prefix("kcp-webhook-").expect("a folder");
        let [certificate, key] =
            [("tls-cert-file", identity.certificate), ("tls-private-key-file", identity.key)].map(|(flag, pem)| {
                let path = files.path().join(flag);
                fs::write(&path, pem).expect("a file");
                format!("--{flag}={}", path.display())
            });
        let ca = authority.pem();
        let spawned = Self::spawn(&[flags, &[&certificate, &key]].concat());
        let mut webhook = Self { client: Client::trusting(&ca), ca, _files: Some(files), ..spawned };
        webhook.wait_until_ready();
        webhook
    }

    /// Starts it on free loopback ports with just these flags.
    pub fn spawn(flags: &[&str]) -> Self {
        let (port, admin_port) = (Port::reserve(), Port::reserve());
        let mut command = tools::isolated(tools::webhook());
        command.arg(format!("--listen={port}")).arg(format!("--admin-listen={admin_port}")).args(flags);
        let process = Daemon::start(&mut command);
        Self { process, port, admin_port, ca: String::new(), client: Client::trusting(""), _files: None }
    }

    pub fn wait_until_ready(&mut self) {
        let url = format!("http://{}/readyz", self.admin_port);
        self.process.wait_until("it is ready", || self.client.get(&url).is_ok_and(|answer| answer.is_success()));
    }

    pub fn url(&self, path: &str) -> String {
        format!("https://{}{path}", self.port)
    }

    /// Posts a body to `/validate` or `/mutate`.
    #[track_caller]
    pub fn post(&self, path: &str, body: impl Into<Bytes>) -> Response {
        let request = http::Request::post(self.url(path) + "?timeout=30s").body(body.into());
        self.client.send(request.expect("a request")).expect("an answer")
    }

    /// Gets `/healthz`, `/readyz` or `/metrics`.
    #[track_caller]
    pub fn admin(&self, path: &str) -> Response {
        self.client.get(&format!("http://{}{path}", self.admin_port)).expect("an answer")
    }

    /// The sum of the series whose name and labels hold all of `words`.
    pub fn metric(&self, words: &[&str]) -> f64 {
        let metrics = self.admin("/metrics").text;
        let samples = metrics.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' '));
        let chosen = samples.filter(|(series, _)| words.iter().all(|word| series.contains(word)));
        chosen.map(|(_, value)| value.parse::<f64>().expect("a number")).sum()
    }

    /// The log so far, asserting that each line is JSON.
    pub fn log(&self) -> Vec<Value> {
        let log = self.process.log();
        let complete = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        complete.map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
    }
}

/// A dry run that the registrations match, whether or not CoreDNS exists.
fn propose_unrelated_deployment(cluster: &Cluster) -> Response {
    let labels = json!({ "app": "unrelated" });
    let pod = json!({ "metadata": { "labels": labels }, "spec": { "containers": [{ "name": "a", "image": "a" }] } });
    let deployment = json!({
        "metadata": { "name": "unrelated" },
        "spec": { "selector": { "matchLabels": labels }, "template": pod },
    });
    let path = "/apis/apps/v1/namespaces/kube-system/deployments?dryRun=All";
    cluster.request("POST", path, "application/json", Some(&deployment))
}
