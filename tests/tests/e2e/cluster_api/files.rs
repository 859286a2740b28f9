//! The Cluster API commands on files.

use std::{fs, path::Path};

use kcp_shared::yaml;
use kcp_tests::{
    Run,
    cluster_api::{Site, usual_config},
    tools,
};
use serde_json::json;

use super::*;

fn run(folder: &Path, line: &str) -> Output {
    tools::isolated(tools::plugin()).current_dir(folder).args(line.split_whitespace()).run()
}

/// One file an object, named as `clusterctl move --to-directory` names them.
fn dump(folder: &Path, sites: &[Site]) {
    fs::create_dir(folder.join("dump")).unwrap();
    for object in sites.iter().flat_map(Site::objects) {
        let name = [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]]
            .map(|part| part.as_str().unwrap());
        fs::write(folder.join(format!("dump/{}.yaml", name.join("_"))), object.to_string()).unwrap();
    }
}

#[test]
fn plans_from_a_clusterctl_dump() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let mut site = Site::usual("v1.10.10");
    dump(folder, &[site.clone(), Site::new("v1.10.10", "tenant", "test", usual_config())]);
    run(folder, "rollout-plan -f dump --exit-code").success().says("2 up to date. Machines to replace: 0\n");
    run(folder, "rollout-plan -f dump --capi-version v1.5.0").exits(1).says("Machines to replace: 0, and maybe more");

    site.edit_config(json!({"clusterConfiguration": {"dns": {"imageTag": "v1.12.1"}}}));
    fs::write(folder.join("kcp.yaml"), yaml::to_string(&site.manifest())).unwrap();
    run(folder, "rollout-plan -f dump --proposed kcp.yaml")
        .exits(1)
        .says("v1.6.0 to v1.6.3: 3 of 3")
        .says("v1.6.4 and later: no rollout");
    run(folder, "rollout-plan -f dump --proposed kcp.yaml --capi-version v1.9 --exit-code").success();
    run(folder, "rollout-plan -f dump --proposed kcp.yaml --capi-version 1.6.3 --exit-code").exits(3);
    run(folder, "rollout-plan -f kcp.yaml").exits(1).says("none of its Machines was supplied");

    let stranger = Site::new("v1.10.10", "fleet", "new", usual_config()).manifest();
    fs::write(folder.join("new.yaml"), yaml::to_string(&stranger)).unwrap();
    run(folder, "rollout-plan -f dump --proposed kcp.yaml --proposed new.yaml --capi-version v1.9")
        .exits(1)
        .says("new-cp was not planned");
    for (line, cause) in [
        ("rollout-plan -f dump --proposed new.yaml", "the files hold no KubeadmControlPlane new-cp"),
        ("rollout-plan test-cp -f dump --proposed kcp.yaml -n tenant", "nothing in --proposed is for"),
        ("rollout-plan prod -f dump -n fleet", "use the name of one that is there: prod-cp"),
        ("rollout-plan -f dump -n other", "in the namespace other"),
        ("rollout-plan fleet/prod-cp -f dump", "its namespace goes in -n"),
        ("rollout-plan -f dump --capi-version latest", "is not a version"),
        ("rollout-plan -f - --proposed -", "cannot both read standard input"),
        ("rollout-plan -f dump -o manifests", "has no manifests"),
        ("coredns-plan -f dump --keep-skip-annotation", "<KCP>"),
    ] {
        run(folder, line).exits(2).says(cause);
    }
}

#[test]
fn plans_coredns_for_a_kcp_from_the_files_of_both_clusters() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    dump(folder, &[Site::usual("v1.14.0")]);
    run(folder, "coredns-plan prod-cp -f dump").exits(1).says("--workload-kubeconfig");
    fs::copy(kcp_tests::repository_path("tests/examples/cluster.yaml"), folder.join("dump/workload.yaml")).unwrap();
    let plan = plan_of(&run(folder, "coredns-plan prod-cp -f dump --to v1.12.1 -o json").success());
    let steps = plan["steps"].as_array().unwrap();
    assert!(steps.iter().all(|step| step["cluster"].is_null() == (step["object"]["kind"] == "KubeadmControlPlane")));
    assert!(!plan.to_string().contains("authorised use"));

    let safe = run(folder, "coredns-plan prod-cp -f dump --to v1.12.1 -o manifests").success().stdout;
    assert!(safe.contains("#    spec.kubeadmConfigSpec.clusterConfiguration.dns.imageTag: v1.12.1\n"), "{safe}");
    assert!(!safe.contains("authorised use") && !safe.contains("held-by"), "{safe}");
    let kinds = Vec::from_iter(yaml::objects(&safe).unwrap().into_iter().map(|mut object| object["kind"].take()));
    assert_eq!(kinds, ["ClusterRole", "ConfigMap", "Deployment", "ConfigMap"]);
    let printed = run(folder, "coredns-plan prod-cp -f dump --to v1.12.1 -o manifests --show-secrets").success().stdout;
    let kcp = yaml::objects(&printed).unwrap().pop().unwrap();
    assert_eq!(kcp["spec"]["kubeadmConfigSpec"]["clusterConfiguration"]["dns"], json!({"imageTag": "v1.12.1"}));
    assert!(!kcp.to_string().contains("skip-coredns"));
}
