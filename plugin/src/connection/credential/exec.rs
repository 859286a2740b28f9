//! Runs a kubeconfig's credential plugin. Its arguments and its standard output are never shown.

use std::{
    io::{self, IsTerminal},
    process::Stdio,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use kcp_shared::yaml;
use serde_json::{Value, json};
use tokio::process::Command;

use super::Credential;
use crate::{
    connection::{Destination, kubeconfig::Exec, tls::ClientCertificate},
    outcome::{Failure, Result},
};

const API_VERSIONS: [&str; 2] = ["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"];
/// The cluster's extension that is meant for the plugin.
const EXTENSION: &str = "client.authentication.k8s.io/exec";

fn failure(plugin: &Exec, what_it_did: &str) -> Failure {
    // Arguments that were put here by mistake may hold a credential.
    let program = plugin.command.split_once(" -").map_or(plugin.command.clone(), |(program, _)| format!("{program} …"));
    Failure::new(format!("the credential plugin `{program}` {what_it_did}"))
        .with_fix("check the user's `exec` in the kubeconfig")
}

pub(crate) async fn run(plugin: &Exec, destination: &Destination) -> Result<Credential> {
    if !API_VERSIONS.contains(&plugin.api_version.as_str()) {
        return Err(failure(plugin, &format!("needs the `apiVersion` {}", API_VERSIONS.join(" or "))));
    }
    let is_interactive = match (plugin.interactive_mode.as_str(), io::stdin().is_terminal()) {
        ("Never", _) => false,
        ("Always", false) => return Err(failure(plugin, "needs a terminal on standard input")),
        ("Always" | "IfAvailable" | "", has_terminal) => has_terminal,
        _ => return Err(failure(plugin, "needs the `interactiveMode` Never, IfAvailable or Always")),
    };
    let mut request = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential"});
    request["spec"]["interactive"] = is_interactive.into();
    if plugin.provide_cluster_info {
        request["spec"]["cluster"] = cluster_info(destination);
    }
    let child = Command::new(&plugin.command)
        .args(&plugin.args)
        .envs(plugin.env.iter().map(|variable| (&variable.name, &variable.value)))
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() })
        .stdout(Stdio::piped())
        // It may have a code to type into a browser, or the reason why it fails.
        .stderr(Stdio::inherit())
        .kill_on_drop(true)
        .spawn();
    let hint = plugin.install_hint.split_whitespace().join(" ");
    let output = async { child?.wait_with_output().await }.await.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound if hint.is_empty() => failure(plugin, "is not installed"),
        io::ErrorKind::NotFound => failure(plugin, "is not installed").with_fix(hint),
        _ => failure(plugin, &format!("cannot be run: {error}")),
    })?;
    if !output.status.success() {
        return Err(failure(plugin, &format!("failed ({})", output.status)).with_fix("log in again, as it asks"));
    }
    credential_in(&String::from_utf8_lossy(&output.stdout), plugin)
}

fn cluster_info(destination: &Destination) -> Value {
    let cluster = &destination.cluster;
    let extension = cluster.extensions.iter().find(|extension| extension["name"] == EXTENSION);
    let mut info = json!({
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": BASE64_STANDARD.encode(&destination.trust.authorities),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
        "config": extension.map(|extension| &extension["extension"]),
    });
    if let Some(fields) = info.as_object_mut() {
        fields.retain(|_, value| *value != "" && *value != false);
    }
    info
}

fn credential_in(output: &str, plugin: &Exec) -> Result<Credential> {
    let reply = yaml::documents(output).unwrap_or_default().into_iter().next().unwrap_or_default();
    if !reply["status"].is_object() {
        return Err(failure(plugin, "printed something other than an ExecCredential, which is not shown"));
    }
    if reply["apiVersion"].as_str().is_some_and(|version| version != plugin.api_version) {
        return Err(failure(plugin, &format!("answered in another version than {}", plugin.api_version)));
    }
    let field = |name: &str| reply["status"][name].as_str().filter(|text| !text.is_empty());
    let expires = field("expirationTimestamp").map(str::parse).transpose();
    let expires = expires.map_err(|_| failure(plugin, "gave an `expirationTimestamp` that is not a time"))?;
    let certificate = match (field("clientCertificateData"), field("clientKeyData")) {
        (Some(chain), Some(key)) => Some(ClientCertificate { chain: chain.into(), key: key.into() }),
        (None, None) if field("token").is_some() => None,
        _ => return Err(failure(plugin, "gave neither a token nor a certificate with its key")),
    };
    let origin = format!("the token of the credential plugin `{}`", plugin.command);
    let token = field("token").map(|token| Credential::bearer(token, &origin, None)).transpose()?;
    Ok(Credential { certificate, expires, ..token.unwrap_or_default() })
}
