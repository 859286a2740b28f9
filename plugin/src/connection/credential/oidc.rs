//! The token of a kubeconfig's `auth-provider: oidc`.
//!
//! A refresh may spend the refresh token, and its successor must then be saved in the kubeconfig, or
//! the user is logged out. So kubectl, which owns that file, does the refreshing.

use std::{path::Path, process::Stdio};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use kcp_shared::hint::{self, Fix};
use serde_json::Value;
use tokio::process::Command;

use super::Credential;
use crate::{
    connection::{Destination, Kubeconfig, kubeconfig::AuthProvider},
    outcome::{Failure, Result},
};

/// kubectl refreshes a token that has less than this to live.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);

pub(crate) async fn id_token(provider: &AuthProvider, destination: &Destination) -> Result<Credential> {
    if provider.name != "oidc" {
        return Err(Failure::new(format!("the auth-provider `{}` is not supported, nor by kubectl", provider.name))
            .with_fix("use your cloud's credential plugin, under `exec` in the kubeconfig"));
    }
    if let Some(credential) = unexpired(provider) {
        return credential;
    }
    let expired = || Failure::new("the kubeconfig's OIDC token has expired, and kubectl could not refresh it");
    let (file, user) = destination.user.origin.as_ref().ok_or_else(expired)?;
    let kubectl_run = refresh(file, user, destination).await;
    kubectl_run.map_err(|error| expired().with_fix(format!("put it on the PATH ({error})")))?;
    let saved = Kubeconfig::read(file)?;
    let refreshed = saved.user(user).and_then(|user| unexpired(user.auth_provider.as_ref()?));
    let fix = Fix::quoting("", hint::Command::kubectl(["version"]), " gives the reason");
    refreshed.unwrap_or_else(|| Err(expired().with_fix(fix)))
}

fn unexpired(provider: &AuthProvider) -> Option<Result<Credential>> {
    let token = provider.config.get("id-token")?;
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let seconds = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?;
    let expires = Timestamp::from_second(seconds as i64).ok()?.checked_sub(MARGIN).ok()?;
    (Timestamp::now() < expires).then(|| Credential::bearer(token, "the OIDC token", Some(expires)))
}

/// kubectl refreshes and saves the token before it contacts the server, so its own outcome does not matter.
async fn refresh(file: &Path, user: &str, destination: &Destination) -> std::io::Result<()> {
    let mut kubectl = Command::new("kubectl");
    kubectl.arg("--kubeconfig").arg(file).arg(format!("--user={user}")).arg(format!("--server={}", destination.server));
    kubectl.args(["--request-timeout=30s", "get", "--raw=/version"]);
    kubectl.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status().await.map(drop)
}
