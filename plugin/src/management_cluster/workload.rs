//! Connects to a KCP's workload cluster.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use kcp_shared::{
    cluster_api::ControlPlane,
    hint::Fix,
    kubernetes::{ApiServer, Kind, ServerError},
};

use crate::{
    cluster::Cluster,
    connection::{ConnectionArgs, Destination, Kubeconfig},
    outcome::{Failure, Result},
};

const OWN_KUBECONFIG: &str = "pass a kubeconfig that you trust with --workload-kubeconfig";

/// What messages call the workload cluster.
fn name_of(control_plane: &ControlPlane) -> String {
    format!("{}/{}", control_plane.namespace(), control_plane.name_of_cluster())
}

/// With the user's own kubeconfig, which may do all that kubectl's may.
pub(super) async fn through_file(
    path: &Path,
    control_plane: &ControlPlane<'_>,
    flags: &ConnectionArgs,
) -> Result<Cluster> {
    let choose = |kubeconfig| Destination::of_current_context(&kubeconfig, name_of(control_plane));
    let fix = "check the file that --workload-kubeconfig names";
    Cluster::at(Kubeconfig::read(path).and_then(choose).map_err(|failure| failure.with_fix(fix))?, flags).await
}

/// With the kubeconfig that Cluster API keeps in a Secret.
pub(crate) async fn through_secret(
    management: &Cluster,
    control_plane: &ControlPlane<'_>,
    flags: &ConnectionArgs,
) -> Result<Cluster> {
    let Some(cluster) = control_plane.cluster_name else {
        return Err(Failure::new(format!("{} belongs to no Cluster yet", control_plane.reference))
            .with_fix(Fix::of_flags(OWN_KUBECONFIG)));
    };
    let reference = Kind::SECRET.within(control_plane.namespace(), format!("{cluster}-kubeconfig"));
    let unusable =
        |cause: &str| Failure::new(format!("cannot use {reference}: {cause}")).with_fix(Fix::of_flags(OWN_KUBECONFIG));
    let secret = management.get(&reference).await.map_err(|error| match error.status() {
        Some(404) => unusable("it does not exist"),
        Some(403) => unusable("reading it is forbidden"),
        _ => management.failure(&error),
    })?;
    let encoded = secret["data"]["value"].as_str().ok_or_else(|| unusable("it has no key `value`"))?;
    let text = BASE64_STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let kubeconfig =
        text.and_then(|text| Kubeconfig::parse(&text).ok()).ok_or_else(|| unusable("it is not a kubeconfig"))?;
    // Whoever may write a tenant's Secrets must not get a shell, or a token file, on the admin's machine.
    if let Some(field) = kubeconfig.local_field() {
        let cause = format!("it has `{field}`, and a Secret may not run commands or read files on this machine");
        return Err(unusable(&cause));
    }
    let connecting =
        async { Cluster::at(Destination::of_current_context(&kubeconfig, name_of(control_plane))?, flags).await };
    connecting.await.map_err(|failure| unusable(&failure.message))
}
