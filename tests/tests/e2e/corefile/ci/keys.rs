//! The keys beside a Corefile, and Corefiles with several readers.

use kcp_shared::yaml;
use serde_json::json;

use super::*;

/// The message of each finding about an idle key.
fn idle(output: &Output) -> Vec<String> {
    let all = plans(output).into_iter().flat_map(|plan| plan["findings"].as_array().unwrap().clone());
    all.filter(|it| it["code"] == "corefile-idle-key").map(|it| it["message"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn an_imported_key_is_no_corefile_of_its_own() {
    let Some(folder) = repository() else { return };
    let output = folder.check("manifests/imported-key-named-Corefile.yaml -o json --strict").success();
    assert_eq!((plans(&output).len(), findings(&output)), (1, vec![]));
}

#[test]
fn a_finding_is_given_once_and_names_its_deployments() {
    let Some(folder) = repository() else { return };
    let output = folder.check("manifests/two-deployments.yaml -o json").exits(1);
    assert_eq!(errors(&output), ["corefile-unknown-plugin manifests/two-deployments.yaml:15:9"]);
    let both = "for Deployment kube-system/coredns-a, Deployment kube-system/coredns-b";
    assert_eq!(plans(&output)[0]["findings"][0]["details"], json!([both]));

    let text = example("manifests/two-deployments.yaml").replace("forwrd . 192.0.2.1", "log");
    let (before, after) = text.rsplit_once("[-conf").unwrap();
    folder.write("one.yaml", format!("{before}[-dns.prot=53, -conf{after}"));
    let output = folder.check("one.yaml -o json").exits(1);
    assert_eq!(plans(&output)[0]["findings"][0]["details"], json!(["for Deployment kube-system/coredns-b"]));
}

#[test]
fn a_key_that_nothing_imports_is_named_in_its_file() {
    let Some(folder) = repository() else { return };
    for (file, key) in [("aks", "corp.conf"), ("k3s", "corp.conf"), ("custom-key-never-imported", "log.include")] {
        let output = folder.check(&format!("manifests/{file}.yaml -o json"));
        let found = idle(&output);
        assert!(found.len() == 1 && found[0].contains(key), "{output}");
        let place = format!("warning corefile-idle-key manifests/{file}.yaml:");
        assert!(findings(&output).iter().any(|finding| finding.starts_with(&place)), "{output}");
    }
    let custom = example("manifests/custom-key-never-imported.yaml");
    folder.write("only.yaml", custom.split("  lab.server").next().unwrap());
    folder.check("only.yaml --strict").exits(1).says("`log.include`");
    folder.write("named.yaml", custom.replace("forward . 192.0.2.54", "import *.include"));
    assert_eq!(idle(&folder.check("named.yaml -o json")), [""; 0]);
}

#[test]
fn backups_and_named_files_are_not_idle() {
    let Some(folder) = repository() else { return };
    let mut objects = yaml::objects(&example("commits/base.yaml")).unwrap();
    let corefile = objects[0]["data"]["Corefile"].as_str().unwrap().to_owned();
    let named = format!("{corefile}lab.example {{\n hosts /etc/coredns/lab.hosts\n}}\n");
    objects[0]["data"] = json!({"Corefile": named, "Corefile-backup": corefile, "lab.hosts": "192.0.2.1 a.lab.example", "a.server": "a {\n}\n"});
    let check = |objects: &[Value]| {
        folder.write("dns.json", json!(objects).to_string());
        idle(&folder.check("dns.json -o json"))
    };
    assert_eq!(check(&objects), ["no pod sees the key `a.server`: the volume's `items` leave it out"]);
    objects[1]["spec"]["template"]["spec"]["volumes"][0]["configMap"]["items"].take();
    assert_eq!(check(&objects), ["the key `a.server` has no effect: the Corefile neither imports nor names it"]);
    objects[0]["data"]["Corefile"] = format!("{named}import *.server\n").into();
    assert_eq!(check(&objects), [""; 0]);
}
