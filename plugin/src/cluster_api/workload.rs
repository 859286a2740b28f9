//! Connects to a KCP's workload cluster.

use std::{path::Path, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
use kcp_shared::{object::Kind, rollout::ControlPlane};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};

use super::Management;
use crate::{
    arguments::Global,
    cluster::{Cluster, unusable_kubeconfig},
    outcome::{Failure, Result},
};

const OWN_KUBECONFIG: &str = "pass a kubeconfig that you trust with --workload-kubeconfig";

/// What messages call the workload cluster.
fn name_of(control_plane: &ControlPlane) -> String {
    format!("{}/{}", control_plane.namespace(), control_plane.name_of_cluster())
}

/// Through `kubeconfig` if there is one. `None` if the files are to hold the workload cluster's objects too.
pub async fn connect(
    kubeconfig: Option<&Path>,
    global: &Global,
    management: &Management,
    control_plane: &ControlPlane<'_>,
) -> Result<Option<Cluster>> {
    let timeout = global.connection.request_timeout;
    match (kubeconfig, &management.cluster) {
        (Some(path), _) => through_file(path, control_plane, timeout).await.map(Some),
        (None, Some(cluster)) => through_secret(cluster, control_plane, timeout).await.map(Some),
        (None, None) => Ok(None),
    }
}

/// With the user's own kubeconfig, which may do all that kubectl's may.
async fn through_file(path: &Path, control_plane: &ControlPlane<'_>, timeout: Duration) -> Result<Cluster> {
    let unusable = |error| unusable_kubeconfig(&error).with_fix("check the file that --workload-kubeconfig names");
    let kubeconfig = Kubeconfig::read_from(path).map_err(unusable)?;
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.map_err(unusable)?;
    Cluster::from_config(config, name_of(control_plane), timeout)
}

/// With the kubeconfig that Cluster API keeps in a Secret.
pub async fn through_secret(
    management: &Cluster,
    control_plane: &ControlPlane<'_>,
    timeout: Duration,
) -> Result<Cluster> {
    let Some(cluster) = control_plane.cluster_name else {
        return Err(
            Failure::new(format!("{} belongs to no Cluster yet", control_plane.reference)).with_fix(OWN_KUBECONFIG)
        );
    };
    let reference = Kind::SECRET.within(control_plane.namespace(), format!("{cluster}-kubeconfig"));
    let unusable = |cause: &str| Failure::new(format!("cannot use {reference}: {cause}")).with_fix(OWN_KUBECONFIG);
    let secret = management.get(&reference).await.map_err(|error| match error.status() {
        Some(404) => unusable("it does not exist"),
        Some(403) => unusable("reading it is forbidden"),
        _ => management.failure(&error),
    })?;
    let encoded = secret["data"]["value"].as_str().ok_or_else(|| unusable("it has no key `value`"))?;
    let text = BASE64_STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    // No error of the library is shown: they quote the credentials.
    let kubeconfig =
        text.and_then(|text| Kubeconfig::from_yaml(&text).ok()).ok_or_else(|| unusable("it is not a kubeconfig"))?;
    if let Some(field) = local_field(&kubeconfig) {
        return Err(unusable(&format!(
            "it has `{field}`, and a Secret may not run commands or read files on this machine"
        )));
    }
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    let config = config.map_err(|_| unusable("its current context names no usable cluster and user"))?;
    Cluster::from_config(config, name_of(control_plane), timeout)
        .map_err(|_| unusable("its certificates or key are invalid"))
}

/// Whoever may write a tenant's Secrets must not get a shell, or a token file, on the admin's machine.
fn local_field(kubeconfig: &Kubeconfig) -> Option<&'static str> {
    let clusters = kubeconfig.clusters.iter().filter_map(|named| named.cluster.as_ref());
    let users = kubeconfig.auth_infos.iter().filter_map(|named| named.auth_info.as_ref());
    let of_clusters = clusters.map(|cluster| ("certificate-authority", cluster.certificate_authority.is_some()));
    let of_users = users.flat_map(|user| {
        [
            ("exec", user.exec.is_some()),
            ("auth-provider", user.auth_provider.is_some()),
            ("tokenFile", user.token_file.is_some()),
            ("client-certificate", user.client_certificate.is_some()),
            ("client-key", user.client_key.is_some()),
        ]
    });
    of_clusters.chain(of_users).find_map(|(field, is_set)| is_set.then_some(field))
}
