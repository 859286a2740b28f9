//! Credentials that run out.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::PathBuf,
};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kcp_tests::{Cluster, Daemon, Kubernetes, Run, kubelet::Fate, tools, wait_until};
use serde_json::{Value, json};

use crate::coredns::site::{OLD_IMAGE, ONE_ROLLOUT, Site};

const API: &str = "client.authentication.k8s.io/v1";

/// A credential plugin that prints the status which was last issued, and counts its runs.
struct Issuer<'a>(&'a Cluster);

impl Issuer<'_> {
    fn issue(&self, status: Value) {
        let credential = json!({"apiVersion": API, "kind": "ExecCredential", "status": status});
        self.0.write_file("issued.json", credential.to_string());
    }

    fn kubeconfig(&self) -> PathBuf {
        let arguments = json!(["-c", r#"echo >>"$0/runs"; cat "$0/issued.json""#, self.0.folder()]);
        let exec = json!({"apiVersion": API, "command": "sh", "args": arguments, "interactiveMode": "Never"});
        self.0.write_kubeconfig("exec", json!({"exec": exec}))
    }

    fn runs(&self) -> usize {
        fs::read(self.0.folder().join("runs")).unwrap_or_default().len()
    }
}

#[test]
fn after_a_401_an_apply_gets_a_new_credential_and_can_still_go_back() {
    let site = Site::new(Kubernetes::V1_34);
    let (cluster, issuer) = (&site.cluster, Issuer(&site.cluster));
    site.reset();
    cluster.kubectl(&["create", "serviceaccount", "brief"]).success();
    let binding = ["create", "clusterrolebinding", "brief", "--clusterrole=cluster-admin"];
    cluster.kubectl(&[&binding[..], &["--serviceaccount=default:brief"]].concat()).success();
    issuer.issue(json!({"token": cluster.kubectl(&["create", "token", "brief"]).success().stdout.trim()}));

    *site.new_pods.lock().unwrap() = Fate::Unready;
    let mut apply = Daemon::start(&mut site.command(ONE_ROLLOUT, &issuer.kubeconfig()));
    wait_until("the wait", || apply.log().contains(": not ready") || apply.exit_status().is_some());
    assert_eq!(issuer.runs(), 1, "{}", apply.log());

    // At first the plugin has only the revoked token to give.
    cluster.kubectl(&["delete", "serviceaccount", "brief"]).success();
    apply.wait_until("the plugin runs again", || issuer.runs() > 1);
    issuer.issue(json!({"token": cluster.token()}));
    *site.new_pods.lock().unwrap() = Fate::CrashLoop;
    assert_eq!(apply.wait_for_exit().code(), Some(1));
    assert!(apply.log().contains("was undone"), "{}", apply.log());
    assert_eq!(site.image(), OLD_IMAGE);
}

#[test]
fn a_plugin_runs_no_more_often_than_it_must() {
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    let issuer = Issuer(&cluster);
    let plan = || cluster.kcp_command().args(["coredns-plan", "--kubeconfig"]).arg(issuer.kubeconfig()).run();
    let in_half_a_minute = tools::isolated("date").args(["-u", "-d", "+30 seconds", "+%FT%TZ"]).run().success().stdout;
    for (runs, expires) in [(1, in_half_a_minute.trim()), (2, "2020-01-01T00:00:00Z")] {
        issuer.issue(json!({"token": cluster.token(), "expirationTimestamp": expires}));
        plan().success();
        assert_eq!(issuer.runs(), runs);
    }
    // All the refused requests of a plan share one more run.
    issuer.issue(json!({"token": "revoked"}));
    plan().exits(2).says("does not accept the credentials");
    assert!((4..=5).contains(&issuer.runs()), "{}", issuer.runs());
}

/// Answers one discovery and one refresh with the same document, and returns its URL.
fn identity_provider(mut reply: Value) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    reply["token_endpoint"] = url.as_str().into();
    std::thread::spawn(move || {
        for client in listener.incoming().take(2) {
            let mut client = BufReader::new(client.unwrap());
            (&mut client).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(client.get_mut(), "HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n{reply}").unwrap();
        }
    });
    url
}

#[test]
fn an_expired_oidc_token_is_refreshed_by_kubectl_and_read_back() {
    let mut cluster = Cluster::seeded(Kubernetes::V1_34);
    let token = |expires: u64| format!("e30.{}.x", BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expires}).to_string()));
    let (expired, fresh) = (token(1), token(4_000_000_000));
    let admin = fs::read_to_string(cluster.folder().join("tokens.csv")).unwrap();
    cluster.write_file("tokens.csv", format!("{admin}{fresh},olga,2,system:masters\n"));
    cluster.start_api_server(Kubernetes::V1_34);

    let provider = identity_provider(json!({
        "access_token": "unused", "id_token": fresh, "refresh_token": "the-second",
    }));
    let config =
        json!({"id-token": expired, "refresh-token": "the-first", "client-id": "a", "idp-issuer-url": provider});
    let kubeconfig = cluster.write_kubeconfig("oidc", json!({"auth-provider": {"name": "oidc", "config": config}}));
    let plan = ["coredns-plan", "--kubeconfig", kubeconfig.to_str().unwrap()];

    let mut without_kubectl = tools::isolated(tools::plugin());
    without_kubectl.env("PATH", "/nowhere").args(plan).run().exits(2).says("OIDC token has expired");
    cluster.kcp(&plan).success();
    assert!(fs::read_to_string(&kubeconfig).unwrap().contains("the-second"));
}
