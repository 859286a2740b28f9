use std::fs;

use kcp_tests::{
    cluster_api::small_crd,
    management::releases::{CERT_MANAGER, CLUSTER_API, DEFAULTS, INFRASTRUCTURE, Releases},
};
use serde_json::{Value, json};

use crate::transcript::Transcript;

/// Makes `--config mirror.yaml` point at these releases.
pub fn use_releases(run: &mut Transcript, releases: &Releases) {
    fs::copy(releases.config(), run.path("mirror.yaml")).unwrap();
    run.filter(r#"/[^\s"`]*kcp-releases-\w+"#, "[RELEASES]");
}

/// What `clusterctl init` leaves.
pub fn installed(releases: &Releases, version: &str) -> Vec<Value> {
    let mut objects = releases.cert_manager_objects(CERT_MANAGER[1]);
    objects.push(small_crd("clusterctl.cluster.x-k8s.io", "Provider", "v1alpha3"));
    for provider in DEFAULTS {
        objects.extend(releases.provider_objects(provider, version));
        objects.push(provider.inventory_entry(version));
    }
    objects
}

fn with_empty_cluster(releases: &Releases) -> Transcript {
    let mut run = Transcript::new();
    use_releases(&mut run, releases);
    run.write_objects(
        "empty.yaml",
        &[json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}})],
    );
    run
}

#[test]
fn cert_manager() {
    let releases = Releases::small();
    let mut run = with_empty_cluster(&releases);
    run.write_objects("old.yaml", &releases.cert_manager_objects(CERT_MANAGER[0]));
    let mut objects = releases.cert_manager_objects(CERT_MANAGER[1]);
    run.write_objects("new.yaml", &objects);
    for object in &mut objects {
        object["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "Helm"});
        object["metadata"]["annotations"] = json!({"meta.helm.sh/release-name": "cert-manager"});
    }
    run.write_objects("helm.yaml", &objects);
    let plan = "cert-manager-plan --config mirror.yaml";
    run.text_and_json(&format!("{plan} -f new.yaml"));
    run.text(&format!("{plan} -f empty.yaml --exit-code"));
    run.piped(&format!("{plan} -f empty.yaml -o manifests"));
    run.piped(&format!("{plan} -f empty.yaml -o manifests --show-secrets"));
    run.piped(&format!("{plan} -f empty.yaml --list-images"));
    run.text_and_json(&format!("{plan} -f old.yaml"));
    run.text(&format!("{plan} -f old.yaml --diff"));
    run.text_and_json(&format!("{plan} -f new.yaml --to v1.20.3"));
    run.text(&format!("{plan} -f helm.yaml"));
    // On a terminal, the length of the folder's name would decide where the line breaks.
    run.piped(&format!("{plan} -f old.yaml --to v1.20.9"));
    run.check("cert_manager_plans");
}

#[test]
fn installing_providers() {
    let releases = Releases::small();
    let mut run = with_empty_cluster(&releases);
    run.write_objects("new.yaml", &installed(&releases, CLUSTER_API[1]));
    let plan = "providers-plan --config mirror.yaml";
    run.text(&format!("{plan} -f empty.yaml"));
    run.text(&format!("{plan} -f empty.yaml -i example --exit-code"));
    run.piped(&format!("{plan} -f empty.yaml -i example --list-images"));
    run.json(&format!("{plan} -f new.yaml -i example"));
    run.piped(&format!("{plan} -f new.yaml -i example -n machines -o manifests"));
    run.text(&format!("{plan} -f new.yaml -i exampel"));
    releases.edit(&INFRASTRUCTURE, CLUSTER_API[1], |text| text.replace("image: ", "image: ${REGISTRY}/"));
    run.text_and_json(&format!("{plan} -f new.yaml -i example"));
    run.check("providers_install");
}

#[test]
fn upgrading_providers() {
    let releases = Releases::small();
    let mut run = with_empty_cluster(&releases);
    run.write_objects("old.yaml", &installed(&releases, CLUSTER_API[0]));
    run.write_objects("new.yaml", &installed(&releases, CLUSTER_API[1]));
    let plan = "providers-plan --config mirror.yaml";
    run.text(&format!("{plan} -f new.yaml"));
    run.text(&format!("{plan} -f new.yaml --core cluster-api:v1.14.0"));
    run.text_and_json(&format!("{plan} -f old.yaml"));
    run.text(&format!("{plan} -f old.yaml --core cluster-api:v1.14.0 -b kubeadm:v1.14.0 -c kubeadm:v1.14.0"));
    run.text(&format!("{plan} -f old.yaml --core cluster-api:v1.14.0 --diff"));
    run.json(&format!("{plan} -f old.yaml --core cluster-api:v1.14.0"));
    run.text_and_json(&format!("{plan} -f new.yaml --core cluster-api:v1.13.5"));
    run.check("providers_upgrade");
}
