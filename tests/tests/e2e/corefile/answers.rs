//! What a Corefile answers: `corefile-trace`, `corefile-diff`, and the checks that rest on them.

use std::{fs, path::Path};

use kcp_tests::{Cluster, Kubernetes, Output, Run, paths, tools};
use serde_json::{Value, json};

use super::{Folder, config_map, errors, findings};

const SERVICE: &str = "web.prod.svc.cluster.local";
const OUTSIDE: &str = "example.org";
const PLAIN: &str = ".:53 {\n    health\n    ready\n    kubernetes cluster.local\n    forward . 192.0.2.53\n}\n";

fn with_lines(lines: &str) -> String {
    PLAIN.replace("    ready\n", &format!("    ready\n{lines}\n"))
}

fn without_forward() -> String {
    PLAIN.replace("    forward . 192.0.2.53\n", "")
}

fn run_in(folder: &Path, line: &str) -> Output {
    tools::isolated(tools::plugin()).args(line.split_whitespace()).current_dir(folder).run()
}

fn plan(output: &Output) -> Value {
    output.json()["plans"][0].clone()
}

/// The first outcome of a trace: its rcode, or else the plugin that answers.
#[track_caller]
fn answer(output: &Output) -> String {
    let first = &plan(output)["facts"]["outcomes"][0];
    first["rcode"].as_str().or(first["plugin"].as_str()).unwrap_or_else(|| panic!("{output}")).to_owned()
}

#[test]
fn a_trace_of_each_broken_corefile_gives_what_coredns_does() {
    let Some(data) = tools::shared_path("data/dns") else { return };
    let trace =
        |name, file: &str| run_in(&data, &format!("corefile-trace {name} broken/{file}.Corefile --port 53 -o json"));
    // A Service's name that is forwarded gets its NXDOMAIN from the upstream.
    for (file, expected) in [
        ("hosts-no-fallthrough", ["SERVFAIL"; 2]),
        ("root-zone-narrowed", ["REFUSED"; 2]),
        ("acl-block-all", ["REFUSED"; 2]),
        ("template-nxdomain-all", ["NXDOMAIN"; 2]),
        ("no-kubernetes", ["forward"; 2]),
        ("wrong-domain", ["forward"; 2]),
        ("stub-shadows-cluster", ["forward"; 2]),
        ("no-forward", ["kubernetes", "SERVFAIL"]),
        ("forward-zone-only", ["kubernetes", "SERVFAIL"]),
        ("port-5353", ["DROP"; 2]),
    ] {
        assert_eq!([SERVICE, OUTSIDE].map(|name| answer(&trace(name, file))), expected, "{file}");
    }

    // Only the pod and its Service tell which port is asked, and which files and addresses there are.
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    let trace = |file: &str| {
        let text = fs::read_to_string(data.join(format!("broken/{file}.Corefile"))).unwrap();
        cluster.merge_patch(paths::COREDNS_CONFIG_MAP, &json!({ "data": { "Corefile": text } }));
        [SERVICE, OUTSIDE].map(|name| cluster.kcp(&["corefile-trace", name, "-o", "json"]))
    };
    assert_eq!(trace("port-5353").each_ref().map(answer), ["DROP"; 2]);
    for file in ["forward-missing-file", "k8s-endpoint"] {
        for output in trace(file) {
            output.exits(1).says("corefile-file-missing").says("CoreDNS would exit");
        }
    }
    let [_, outside] = trace("forward-self-svc");
    assert_eq!(plan(&outside)["facts"]["outcomes"][0]["upstreams"], json!(["10.96.0.10:53"]));
    cluster.kcp(&["corefile-check"]).exits(1).says("loop");
}

#[test]
fn an_acl_sees_the_rewritten_name_from_1_14_2() {
    let Some(data) = tools::shared_path("data/dns") else { return };
    let file = "rewrite-then-acl.Corefile";
    let trace = |release| {
        let line =
            format!("corefile-trace db.corp.example {file} --client 192.0.2.7 --coredns-version {release} -o json");
        answer(&run_in(&data, &line))
    };
    assert_eq!(["1.14.1", "1.14.2"].map(trace), ["REFUSED", "kubernetes"]);

    let diff = |releases| plan(&run_in(&data, &format!("corefile-diff {file} {file} {releases} -o json")).success());
    let changed = diff("--from 1.14.1 --to 1.14.2");
    let [change] = &changed["facts"]["changes"].as_array().unwrap()[..] else { panic!("{changed}") };
    assert_eq!([&change["names"], &change["only"][0]], ["db.corp.example", "from 192.0.2.0/24"]);
    assert_eq!([&change["before"][0]["rcode"], &change["after"][0]["plugin"]], ["REFUSED", "kubernetes"]);
    assert_eq!(diff("--from 1.14.0 --to 1.14.1")["status"], "up-to-date");
}

#[test]
fn manifests_that_load_and_lose_names_are_reported() {
    let Some(data) = tools::shared_path("data/dns") else { return };
    let run = |line: &str| run_in(&data.join("manifests"), &format!("{line} -o json"));
    let output = run("corefile-check no-cluster-domain.yaml").exits(1).says("no Service name would resolve");
    assert_eq!(findings(&output), ["error coredns-not-serving no-cluster-domain.yaml:15:9"]);
    let output = run("corefile-check aaaa-nxdomain.yaml").success().says("drop its A record");
    assert_eq!(findings(&output), ["warning corefile-suspicious aaaa-nxdomain.yaml:15:9"]);
    let output = run("corefile-check tls-file-not-mounted.yaml").exits(1).says("/etc/coredns/tls/ca.pem");
    assert_eq!(findings(&output), ["error corefile-file-missing tls-file-not-mounted.yaml:16:17"]);

    let upgrade = |to| run(&format!("coredns-plan -f rewrite-on-1.8.4.yaml --to {to}"));
    let output = upgrade("v1.8.4").exits(1).says("old.example.com").says("`answer auto`").says("skip this release");
    assert_eq!(errors(&output), ["corefile-answers-change"]);
    upgrade("v1.8.6").success();
}

#[test]
fn helm_values_that_leave_only_a_stub_zone_are_not_green() {
    let Some(data) = tools::shared_path("data/dns") else { return };
    run_in(&data, "corefile-check repositories/values-stub.yaml").exits(2).says("found no Corefile");

    let values = fs::read_to_string(data.join("repositories/values-stub.yaml")).unwrap();
    let server = &serde_saphyr::from_str::<Value>(&values).unwrap()["servers"][0];
    let word = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let line = |plugin: &Value| format!("    {} {}\n", word(&plugin["name"]), word(&plugin["parameters"]));
    let lines: String = server["plugins"].as_array().unwrap().iter().map(line).collect();
    let rendered = format!("{}:{} {{\n{lines}}}\n", word(&server["zones"][0]["zone"]), server["port"]);
    let folder = Folder::with(&[("chart.yaml", &config_map("coredns", "Corefile", &rendered))]);
    folder.check("chart.yaml").exits(1).says("no Service name would resolve").says("no outside name would resolve");
}

#[test]
fn a_diff_tells_no_change_from_a_change_and_from_a_loss() {
    let moved = without_forward().replace("    health\n", "    forward . 192.0.2.53 # ours\n\n    health\n");
    let stub = format!("{PLAIN}corp.example {{\n    forward . 192.0.2.54\n}}\n");
    for (new, status, exits) in [
        (moved, "up-to-date", [0, 0]),
        (with_lines("    log\n    errors"), "up-to-date", [0, 0]),
        (stub, "ready", [0, 3]),
        (PLAIN.replace("192.0.2.53", "192.0.2.54"), "ready", [0, 3]),
        (without_forward(), "blocked", [1, 1]),
        (with_lines("    hosts {\n        192.0.2.50 a.example\n    }"), "blocked", [1, 1]),
        (PLAIN.replace("forward", "forwrd"), "blocked", [1, 1]),
    ] {
        let folder = Folder::with(&[("old", PLAIN), ("new", &new)]);
        let diff = |flags| folder.command(&format!("corefile-diff old new {flags}")).run();
        let plan = plan(&diff("-o json"));
        assert_eq!(plan["status"], status, "{new}");
        assert_eq!(["", "--exit-code"].map(|flags| diff(flags).code), exits, "{new}");
        if status != "blocked" {
            assert_eq!(plan["facts"]["changes"][0].is_null(), status == "up-to-date", "{plan}");
        }
    }
    let folder = Folder::with(&[("old", PLAIN), ("new", &without_forward())]);
    folder.command("corefile-diff old new --air-gapped").run().success().says("SERVFAIL");
    folder.command("corefile-diff old missing").run().exits(2).says("missing");
}

#[test]
fn a_users_text_stays_inside_its_cell() {
    let new = with_lines("    rewrite name regex ^(a|b`c)[.]example[.]$ d.example");
    let folder = Folder::with(&[("old", PLAIN), ("new", &new)]);
    let page = folder.command("corefile-diff old new -o markdown").run().success().says("(a\\|b`c)").stdout;
    let rows = Vec::from_iter(page.lines().filter(|line| line.starts_with('|')).skip(2));
    assert!(!rows.is_empty(), "{page}");
    for row in rows {
        let row = row.replace("\\|", "");
        let cells = Vec::from_iter(row.trim_matches('|').split('|').map(str::trim));
        assert_eq!(cells.len(), 6, "{page}");
        let is_one_span = |cell: &&str| {
            let fence = &cell[..cell.len() - cell.trim_start_matches('`').len()];
            !fence.is_empty() && cell.ends_with(fence) && cell.matches(fence).count() == 2
        };
        assert!(cells[1..].iter().all(is_one_span), "{page}");
    }
}

#[test]
fn without_a_second_file_the_clusters_corefile_is_asked() {
    let cluster = Cluster::seeded(Kubernetes::V1_34);
    let trace = |name| cluster.kcp(&["corefile-trace", name, "-o", "json"]).success();
    assert_eq!(
        [SERVICE, OUTSIDE, "10.96.0.1"].map(|name| answer(&trace(name))),
        ["kubernetes", "forward", "kubernetes"]
    );
    assert_eq!(plan(&trace(OUTSIDE))["facts"]["version"], "1.12.1");
    cluster.kcp(&["corefile-trace", OUTSIDE]).success().says("Result forward /etc/resolv.conf");

    let stock = cluster.get(paths::COREDNS_CONFIG_MAP)["data"]["Corefile"].as_str().unwrap().to_owned();
    let diff = |text: &str| {
        let file = cluster.write_file("Corefile", text);
        cluster.kcp(&["corefile-diff", file.to_str().unwrap(), "--exit-code"])
    };
    diff(&stock).success();
    diff(&stock.replace("/etc/resolv.conf", "192.0.2.53")).exits(3).says("forward 192.0.2.53");
    // The file is read by the cluster's pod, behind its Service.
    diff(&stock.replace(".:53", ".:5353")).exits(1).says("coredns-not-serving");
    diff(&stock.replace("/etc/resolv.conf", "/etc/resolv.cnf")).exits(1).says("corefile-file-missing");
}

#[test]
fn a_query_that_cannot_be_asked_is_a_usage_error() {
    let folder = Folder::with(&[("Corefile", PLAIN)]);
    for (query, said) in [
        ("a..example", "1 to 63 between its dots"),
        (&format!("{}.example", "a".repeat(64)), "1 to 63 between its dots"),
        ("https://a.example/", "a name has letters, digits"),
        ("bücher.example", "`xn--` form"),
        ("a.example --type ADDRESS", "such as A, AAAA"),
        ("a.example --client pod", "--client"),
    ] {
        folder.command(&format!("corefile-trace {query} Corefile")).run().exits(2).says(said);
    }
}

#[test]
fn a_view_whose_expression_would_not_compile_is_an_error() {
    let check = |expression: &str| {
        let viewed = format!(
            ".:53 {{\n    view some {{\n        expr {expression}\n    }}\n    forward . 192.0.2.54\n    kubernetes cluster.local\n}}\n"
        );
        Folder::with(&[("Corefile", &(viewed + PLAIN))]).check("Corefile -o json")
    };
    for expression in ["incir(client_ip(), '10.0.0.0/8')", "TYPE() == 'A'"] {
        assert_eq!(errors(&check(expression).exits(1)), ["corefile-bad-argument Corefile:3:14"], "{expression}");
    }
    for expression in [
        "incidr(client_ip(), '10.0.0.0/8')",
        "type() in ['A', 'AAAA']",
        "name() matches '^a[.]' && not (proto() == 'tcp')",
        "metadata('kubernetes/client-namespace') == 'prod'",
        "len(name()) > 20 || name() endsWith 'incir(x)'",
    ] {
        check(expression).success();
    }
}

#[test]
fn flags_say_which_names_are_meant_to_resolve() {
    let in_both_forms =
        |text: &str| Folder::with(&[("Corefile", text), ("dns.yaml", &config_map("coredns", "Corefile", text))]);
    for file in ["Corefile", "dns.yaml"] {
        let check = |text: &str, flags: &str| in_both_forms(text).check(&format!("{file} {flags}"));
        check(&without_forward(), "").exits(1).says("no outside name").says("would leave names unresolved");
        check(&without_forward(), "--air-gapped --strict").success();
        check(
            &PLAIN.replace("cluster.local", "cluster.local {\n    }\n    acl {\n        block\n    }"),
            "--air-gapped",
        )
        .exits(1)
        .says("no Service name");

        check(PLAIN, "--strict").success();
        check(PLAIN, "--cluster-domain corp.internal").exits(1).says("kubernetes.default.svc.corp.internal");
        let own = PLAIN.replace("cluster.local", "corp.internal");
        check(&own, "--cluster-domain corp.internal --strict").success();
        check(&own, "--cluster-domain cluster.local").exits(1).says("no Service name");
    }
}
