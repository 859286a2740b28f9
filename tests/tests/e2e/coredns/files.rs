//! `coredns-plan -f`, on files as people save them and on files that are wrong.

use std::fs;

use kcp_shared::yaml;
use kcp_tests::{Output, Run, repository_path, tools};
use serde_json::json;

fn example() -> String {
    fs::read_to_string(repository_path("tests/examples/cluster.yaml")).unwrap()
}

fn plan(contents: impl AsRef<[u8]>, arguments: &[&str]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("dns.yaml"), contents).unwrap();
    tools::isolated(tools::plugin()).current_dir(&folder).args(["coredns-plan", "-f", "dns.yaml"]).args(arguments).run()
}

#[test]
fn every_way_of_saving_gives_the_same_plan() {
    let (text, expected) = (example(), plan(example(), &[]).success().says("-         upstream\n").stdout);
    let objects = yaml::objects(&text).unwrap();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    let unrelated =
        "replicas: 3\n---\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: coredns, namespace: other}\n---\n";
    let forms = [
        format!("{list:#}").into_bytes(),
        yaml::to_string(&list).into_bytes(),
        objects.iter().map(|object| format!("{object}\n")).collect::<String>().into_bytes(),
        format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        text.replace("  namespace: kube-system\n", "").into_bytes(),
        format!("{unrelated}{text}---\n{text}").into_bytes(),
    ];
    for (index, form) in forms.iter().enumerate() {
        assert_eq!(plan(form, &[]).success().stdout, expected, "form {index}");
    }

    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("base")).unwrap();
    fs::write(folder.path().join("README.md"), "not: [yaml").unwrap();
    for (index, object) in objects.iter().enumerate() {
        fs::write(folder.path().join(format!("base/{index}.yml")), yaml::to_string(object)).unwrap();
    }
    assert_eq!(
        tools::isolated(tools::plugin()).args(["coredns-plan", "-f"]).arg(folder.path()).run().success().stdout,
        expected
    );
}

#[test]
fn json_and_yaml_hold_the_same_envelope() {
    let envelope = plan(example(), &["-o", "json"]).success().json();
    assert_eq!((&envelope["schemaVersion"], &envelope["plans"][0]["subject"]), (&json!(1), &json!("coredns")));
    assert_eq!(yaml::documents(&plan(example(), &["-o", "yaml"]).stdout).unwrap(), [envelope]);
    let manifests = plan(example(), &["--to", "v1.8.6", "-o", "manifests"]).success().stdout;
    plan(manifests, &[]).success().says("Up to date");
}

#[test]
fn bad_input_gets_one_message_with_the_cause() {
    let no_file = tools::isolated(tools::plugin()).args(["coredns-plan", "-f", "missing.yaml"]).run();
    no_file.exits(2).says("cannot read missing.yaml: No such file");
    tools::isolated(tools::plugin()).arg("coredns-plan").run().exits(2).says("no cluster is configured");
    let malformed = plan("kind: Secret\ndata:\n  password: hunter2\n oops: [\n", &[])
        .exits(2)
        .says("dns.yaml: invalid YAML")
        .says("line 4");
    assert!(!malformed.stderr.contains("hunter2"));
    plan("{\"kind\": ", &[]).exits(2).says("invalid JSON");
    plan([0xc3, 0x28], &[]).exits(2).says("not UTF-8");
    plan("", &[]).exits(2).says("found no Kubernetes object in dns.yaml");
    plan(".:53 {\n  whoami\n}\n", &[]).exits(2).says("corefile-check");
    plan("apiVersion: v1\nkind: Pod\nmetadata: {name: coredns}\n", &[])
        .exits(2)
        .says("neither Deployment kube-system/coredns");
    plan(format!("a: {}{}", "[".repeat(200), "]".repeat(200)), &[]).exits(2).says("nested deeper");
    let aliases: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    plan(format!("a0: &a0 x\n{aliases}"), &[]).exits(2).says("YAML aliases");
    plan(example(), &["--to", "v1.11"]).exits(2).says("`v1.11` is not a version");
    plan(example().replace("replicas: 2", "replicas: two"), &[]).exits(1).says("`spec.replicas` should be");
    plan(example().replace(":1.6.7", ":latest"), &[]).exits(1).says("--from");

    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(yaml::MAX_BYTES as u64 + 1).unwrap();
    tools::isolated(tools::plugin())
        .args(["coredns-plan", "-f"])
        .arg(huge.path())
        .run()
        .exits(2)
        .says("limit of 512 MiB");
}

#[test]
fn no_form_prints_a_credential_or_a_control_character() {
    let secret = "        etcd {\n            credentials root hunter2\n        }\n        kubernetes cluster.local in-addr.arpa ip6.arpa { # \u{202e}\n            upstream\n";
    let text = example().replace(
        "        kubernetes cluster.local in-addr.arpa ip6.arpa {\n            pods insecure\n            upstream\n",
        secret,
    );
    for format in ["text", "json", "yaml", "manifests"] {
        let output = plan(&text, &["-o", format]).exits(if format == "manifests" { 2 } else { 0 });
        assert!(!output.to_string().contains("hunter2"), "{output}");
    }
    let proxied = example().replace("    dns: {}", "    proxy: http://user:hunter2@192.0.2.1\n    dns: {}");
    for format in ["text", "json"] {
        assert!(!plan(&proxied, &["--to", "v1.8.6", "-o", format]).success().stdout.contains("hunter2"));
    }
    let variable = example()
        .replace("          args:", "          env: [{name: AWS_SECRET_ACCESS_KEY, value: hunter2}]\n          args:");
    plan(variable, &["-o", "manifests"]).exits(2).says("holds credentials");
    plan(&text, &[]).says("# \\u{202e}");
    plan(&text, &["-o", "manifests", "--show-secrets"]).success().says("credentials root hunter2");
}
