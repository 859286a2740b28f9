//! `corefile-check` with no file, on a real API server.

use kcp_tests::{Cluster, Kubernetes, Run, paths};
use serde_json::json;

use super::{Folder, errors};

#[test]
fn the_clusters_corefile_is_checked_as_its_pods_would_read_it() {
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    let check = |arguments: &[&str]| cluster.kcp(&[&["corefile-check"], arguments].concat());
    check(&["--strict"]).success().says("kubeadm's stock Corefile, loads on CoreDNS 1.12.1 (from its image)");
    check(&["--coredns-version", "1.9.3"]).exits(1).says("1.9.4");

    let stock = cluster.get(paths::COREDNS_CONFIG_MAP)["data"]["Corefile"].as_str().unwrap().to_owned();
    // The space at the line's end makes kubectl print a quoted string, folded over many lines.
    let data =
        json!({"Corefile": format!("{stock}import *.server \n"), "a.server": "a.example {\n forwrd . 192.0.2.1\n}\n"});
    cluster.merge_patch(paths::COREDNS_CONFIG_MAP, &json!({"data": data}));
    check(&[]).success();
    let every_key = json!([{"op": "remove", "path": "/spec/template/spec/volumes/0/configMap/items"}]);
    cluster.json_patch(paths::COREDNS_DEPLOYMENT, &every_key);
    let output = check(&["-o", "json"]).exits(1);
    assert_eq!(errors(&output), ["corefile-unknown-plugin a.server:2:2"]);
    assert_eq!(output.json()["plans"][0]["findings"][0]["object"]["name"], "coredns");

    let rules = json!([{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get"]}]);
    let blind = cluster.user_kubeconfig("blind", &rules);
    check(&["--kubeconfig", blind.to_str().unwrap()]).exits(1).says("Unknown").says("forbidden");

    for format in ["-oyaml", "-ojson"] {
        cluster.merge_patch(paths::COREDNS_CONFIG_MAP, &json!({"data": data}));
        let exported =
            cluster.kubectl(&["-n=kube-system", "get", "cm/coredns", "deploy/coredns", format]).success().stdout;
        let line = exported.lines().position(|line| line.contains("forwrd")).unwrap() + 1;
        let folder = Folder::with(&[("export", &exported)]);
        folder.check("export").exits(1).says(&format!("export:{line}:"));

        folder.write("export", exported.replace("forwrd", "forward"));
        let migrated = folder.migrate("export --to 1.9.3").success().stdout;
        cluster.kubectl_command().args(["replace", "-f-"]).run_with_input(&migrated).success();
        check(&["--coredns-version", "1.9.3"]).success();
    }
}
