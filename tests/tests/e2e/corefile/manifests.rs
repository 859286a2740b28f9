//! Corefiles inside manifests, however those spell them.

use std::{collections::BTreeMap, fs};

use kcp_shared::{
    coredns::files::{FileRequest, Inventory, Manifest},
    corefile::{Knowledge, Unknown},
    version::Version,
    yaml,
};
use kcp_tests::Run;
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{Folder, OLD, UP, config_map, errors, example_cluster, without_upstream};

const HEAD: &str =
    "# é\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: coredns}\ndata:\n  decoy: \"a\\n upstream\"\n";
const TAIL: &str = "\n\n  # stays\n  other: 'x'   # too\n";

/// Where the last `word` of `text` starts.
fn place_of(text: &str, word: &str) -> (usize, usize) {
    let before = &text[..text.rfind(word).unwrap()];
    (before.matches('\n').count() + 1, before.rsplit('\n').next().unwrap().chars().count() + 1)
}

/// Each way to spell a manifest around `corefile`, whose lines all have words.
fn spellings(corefile: &str) -> Vec<String> {
    let block = |separator: &str| format!("    {}", corefile.trim_end().replace('\n', &format!("{separator}    ")));
    let quoted = Value::from(corefile).to_string();
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"Corefile": corefile}, "metadata": {"name": "coredns"}});
    let other = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "é"}});
    let scalars = [
        format!("|\n{}", block("\n")),
        format!("|- # note\n\n{}", block("\n")),
        format!("&anchor !!str |2+\n{}", block("\n")),
        format!(">\n{}", block("\n")),
        format!("{quoted} # note"),
        quoted.replace("\\n ", "\\n\\\n    \\ ").replace('#', "\\x23"),
    ];
    let mut texts = Vec::from_iter(scalars.iter().map(|scalar| format!("{HEAD}  Corefile: {scalar}{TAIL}")));
    let plain = config_map("coredns", "Corefile", corefile);
    texts.extend([
        format!("---\n---\n{other}\n---\n{plain}---\n"),
        format!("apiVersion: v1\nkind: List\nitems:\n- {}", plain.trim_end().replace('\n', "\n  ")),
        plain.replace('\n', "\r\n"),
        format!("{object:#}\n").replace("  \"", "\t\""),
        format!("{other}{object}\n{other}"),
        json!({"apiVersion": "v1", "kind": "List", "items": [other, object]})
            .to_string()
            .replace('é', "\\ud83d\\ude00"),
    ]);
    texts
}

#[test]
fn lines_are_the_files_and_only_the_edited_line_changes() {
    let folder = Folder::with(&[]);
    for (before, after) in spellings(OLD).into_iter().zip(spellings(&without_upstream(OLD))) {
        folder.write("dns", &before);
        let (line, column) = place_of(&before, "upstream");
        assert_eq!(errors(&folder.check("dns -o json")), [format!("corefile-removed dns:{line}:{column}")], "{before}");
        assert_eq!(folder.migrate(&format!("dns {UP}")).success().stdout, after);
        folder.migrate(&format!("dns {UP} --write")).success();
        assert_eq!(folder.read("dns"), after);
    }
}

#[test]
fn a_style_that_cannot_take_an_edit_gives_way_to_one_that_can() {
    let folder = Folder::with(&[]);
    for (before, after) in [
        ("'. {\n\n    proxy . 192.0.2.1 # it''s\n\n    }' # note", "\". {\\nforward . 192.0.2.1 # it's\\n}\" # note"),
        (
            ">- # note\n    . {\n\n    proxy .\n    192.0.2.1\n\n    }",
            "|- # note\n    . {\n    forward . 192.0.2.1\n    }",
        ),
        (". {\n\n    proxy . 192.0.2.1\n\n    }", "\". {\\nforward . 192.0.2.1\\n}\""),
    ] {
        let [before, after] = [before, after].map(|scalar| format!("{HEAD}  Corefile: {scalar}{TAIL}"));
        folder.write("dns.yaml", &before);
        let (line, column) = place_of(&before, "proxy");
        assert_eq!(errors(&folder.check("dns.yaml -o json")), [format!("corefile-removed dns.yaml:{line}:{column}")]);
        assert_eq!(folder.migrate("dns.yaml --from 1.4.0 --to 1.8.4").success().stdout, after);
    }
}

#[test]
fn a_manifest_keeps_its_encoding() {
    let encodings: [fn(String) -> Vec<u8>; 3] = [
        String::into_bytes,
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    let (folder, text) = (Folder::with(&[]), format!("\u{feff}{}# é\n", example_cluster()).replace('\n', "\r\n"));
    for encode in encodings {
        let output =
            folder.command("corefile-check - --coredns-version 1.8.4 -o json").run_with_input(encode(text.clone()));
        assert_eq!(errors(&output), ["corefile-removed standard input:16:13"]);
        folder.write("dns.yaml", encode(text.clone()));
        folder.migrate("dns.yaml --to 1.8.4 --write").success().says("still has the image");
        assert_eq!(fs::read(folder.path("dns.yaml")).unwrap(), encode(without_upstream(&text)));
    }
}

#[test]
fn the_deployment_gives_the_release_the_imports_and_the_probes() {
    let cluster = example_cluster()
        .replace("    corp.example:53 {", "    import custom/*.server\n    corp.example:53 {")
        .replace("volumeMounts:\n", "volumeMounts:\n            - {name: custom, mountPath: /etc/coredns/custom}\n")
        .replace("volumes:\n", "volumes:\n        - {name: custom, configMap: {name: extra, optional: true}}\n");
    let extra = config_map("extra", "old.server", &OLD.replace(".:53", "old.example"));
    let folder = Folder::with(&[("dns/cluster.yaml", &cluster), ("dns/extra.yaml", &extra)]);
    folder.check("dns/cluster.yaml").success().says("CoreDNS 1.6.7 (from its image)").says("corefile-not-checked");
    let output = folder.check("dns --coredns-version 1.8.4 -o json");
    assert_eq!(errors(&output), ["corefile-removed dns/cluster.yaml:16:13", "corefile-removed dns/extra.yaml:10:13"]);
    assert_eq!(output.json()["plans"][0]["findings"][1]["object"]["name"], "extra");

    let both = format!("{cluster}---\n{extra}");
    folder.write("both.yaml", &both);
    folder.migrate("both.yaml --to 1.8.4 --diff").success().says("@@ -13,7 +13,6 @@").says("old.server of ConfigMap");
    assert_eq!(folder.migrate("both.yaml --to 1.8.4").success().stdout, without_upstream(&both));

    folder.write("deaf.yaml", example_cluster().replace("        ready\n", ""));
    folder.check("deaf.yaml").exits(1).says("coredns-probe");
    folder.write("lost.yaml", cluster.replace("-conf, /etc/coredns/Corefile", "-conf, /etc/Corefile"));
    folder.check("lost.yaml -o github").exits(1).says("::error file=lost.yaml,title=coredns-not-mounted::");
}

#[test]
fn overlays_with_the_same_names_are_judged_apart() {
    let newer = example_cluster().replace("coredns:1.6.7", "coredns:1.7.0");
    let (config_map, deployment) = newer.split_once("---\n").unwrap();
    let folder =
        Folder::with(&[("a/all.yaml", &example_cluster()), ("b/map.yaml", config_map), ("b/pod.yaml", deployment)]);
    let output = folder.check("a b -o json");
    assert_eq!(errors(&output), ["corefile-removed b/map.yaml:16:13"]);
    assert_eq!(output.json()["plans"].as_array().unwrap().len(), 2);
}

#[test]
fn other_keys_are_checked_by_their_ending_or_on_request() {
    let override_ = "kubernetes {\n  upstream\n  ttl 5\n}\n";
    let folder = Folder::with(&[
        ("custom.yaml", &config_map("coredns-custom", "a.override", override_)),
        ("other.yaml", &config_map("dns", "main.conf", OLD)),
    ]);
    assert_eq!(errors(&folder.check("custom.yaml -o json")), ["corefile-removed custom.yaml:9:7"]);
    assert_eq!(
        folder.migrate(&format!("custom.yaml {UP}")).success().stdout,
        without_upstream(&folder.read("custom.yaml"))
    );
    folder.write("nameless.yaml", config_map("", "Corefile", OLD));
    folder.check("nameless.yaml other.yaml").exits(2).says("`metadata.name`");
    folder.check("other.yaml").exits(2).says("found no Corefile in other.yaml").says("--key");
    assert_eq!(errors(&folder.check("other.yaml --key main.conf -o json")), ["corefile-removed other.yaml:10:13"]);
}

#[test]
fn an_edit_that_would_reach_another_value_is_refused() {
    let text = config_map("coredns", "Corefile", OLD).replace(": |", ": &shared |") + "  Corefile-backup: *shared\n";
    let folder = Folder::with(&[("dns.yaml", &text)]);
    folder.migrate(&format!("dns.yaml {UP} --write")).exits(2).says("anchor");
    assert_eq!(folder.read("dns.yaml"), text);
}

#[test]
fn nothing_beside_the_corefile_is_ever_quoted() {
    let corefile = format!("a {{\n etcd {{\n  credentials root hunter2\n }}\n}}\n{OLD}");
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"key": "hunter3", "Corefile": corefile}});
    let folder =
        Folder::with(&[("dns.json", &object.to_string()), ("broken.yaml", "kind: Secret\ndata: hunter4: [\n")]);
    let diff = folder.migrate(&format!("dns.json {UP} --diff")).success().says("-        upstream");
    for output in [folder.check("dns.json").exits(1), diff, folder.check("broken.yaml").exits(2).says("line 2")] {
        assert!(!output.to_string().contains("hunter"), "{output}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_edit_reads_back_and_leaves_the_rest(comments in prop::collection::vec("[a-z\"'\\\\:é😀{}|>\t ]{0,8}x", 3)) {
        let corefile = format!(". {{ #{}\n  proxy . 192.0.2.1 #{}\n  health #{}\n}}\n", comments[0], comments[1], comments[2]);
        let request = FileRequest { knowledge: Knowledge::builtin(), version: None, kubernetes: None, extra_plugins: &[], is_air_gapped: false, cluster_domain: None };
        for text in spellings(&corefile) {
            let manifests = [Manifest::parse("dns".into(), text.clone(), &mut Default::default()).unwrap()];
            let inventory = Inventory::of(&manifests, request).unwrap();
            let subject = &inventory.subjects(None)[0];
            let location = subject.check(&Unknown).findings[0].location.clone().unwrap();
            prop_assert_eq!((location.line as usize, location.column as usize), place_of(&text, "proxy"));

            let (_, values) = subject.migrate((Version::new(1, 4, 0), Version::new(1, 8, 4)), true, &Unknown);
            let rewritten = manifests[0].rewrite(&BTreeMap::from_iter(values.clone())).unwrap();
            let objects = yaml::objects(&rewritten).unwrap();
            let stored = objects.iter().find_map(|object| object["data"]["Corefile"].as_str()).unwrap();
            prop_assert!(stored.contains("lameduck") && stored == values[0].1, "{}", rewritten);
            prop_assert_eq!(rewritten.split("Corefile").next(), text.split("Corefile").next());
            prop_assert_eq!(rewritten.ends_with(TAIL), text.ends_with(TAIL));
        }
    }
}

#[test]
fn node_local_dns_may_have_placeholders_and_forward_to_the_cluster() {
    let corefile =
        "cluster.local:53 {\n forward . 10.96.0.10\n}\n.:53 {\n forward . __PILLAR__UPSTREAM__SERVERS__\n}\n";
    let service = "apiVersion: v1\nkind: Service\nmetadata: {name: kube-dns}\nspec: {clusterIP: 10.96.0.10}\n";
    let manifest = |name| format!("{}---\n{service}", config_map(name, "Corefile", corefile));
    let folder = Folder::with(&[("cache.yaml", &manifest("node-local-dns")), ("dns.yaml", &manifest("coredns"))]);
    let output = folder.check("cache.yaml --coredns-version 1.11.3 -o json").success();
    assert_eq!(super::findings(&output), ["warning corefile-not-checked cache.yaml:12:16"]);
    folder.check("dns.yaml").exits(1).says("goes round in a loop");
}
