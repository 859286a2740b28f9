//! Checking Corefiles that are files of their own.

use kcp_shared::{kubeadm::Kubeadm, version::Version};
use kcp_tests::{Run, tools};

use super::{Folder, OLD, errors, findings};

const FAULTY: &str =
    ".:53 {\n    forwrd . 192.0.2.1\n    cache 30 {\n        disable success\n    }\n    proxy . 192.0.2.1\n}\n";

#[test]
fn every_fault_is_shown_at_once_with_its_line_and_release() {
    let folder = Folder::with(&[("Corefile", FAULTY)]);
    let output = folder.check("Corefile --coredns-version v1.8.4-eksbuild.1").exits(1);
    let output = output.says("--> Corefile:2:5\n   2 |     forwrd . 192.0.2.1\n     |     ^^^^^^\n");
    let output = output.says("did you mean `forward`").says("1.9.4").says("1.5.0");
    assert!(output.stdout.ends_with("Failed: Corefile will not run on CoreDNS 1.8.4: 3 errors\n"), "{output}");

    let output = folder.check("Corefile --coredns-version 1.8.4 -o json").exits(1);
    let expected =
        ["corefile-unknown-plugin Corefile:2:5", "corefile-too-new Corefile:4:9", "corefile-removed Corefile:6:5"];
    assert_eq!(errors(&output), expected);
    let envelope = output.json();
    assert_eq!(envelope["schemaVersion"], 1);
    assert_eq!([&envelope["plans"][0]["subject"], &envelope["plans"][0]["status"]], ["corefile", "blocked"]);
    folder.check("Corefile -o yaml").exits(1).says("status: blocked");
}

#[test]
fn kubectl_runs_it_on_standard_input() {
    let run = |version| {
        tools::kubectl_with_plugin()
            .args(["kcp", "corefile-check", "-", "--coredns-version", version])
            .run_with_input(OLD)
    };
    run("1.6.7").success();
    run("latest").exits(1).says("standard input:3:9");
}

#[test]
fn a_file_that_cannot_be_read_does_not_hide_the_others() {
    let folder = Folder::with(&[("a/Corefile", FAULTY), ("b/Corefile", ". {\n whoami\n}\n"), ("b/notes.txt", "}")]);
    folder.check("missing a/Corefile").exits(2).says("cannot read missing").says("a/Corefile:2:5");
    let plans = folder.check(". -o json").exits(1).json()["plans"].take();
    assert_eq!(Vec::from_iter(plans.as_array().unwrap().iter().map(|plan| &plan["status"])), ["blocked", "up-to-date"]);
    folder.check("-f b").success().says("loads on CoreDNS");
    folder.check("-").exits(2).says("standard input is empty");
    folder.check("").exits(2).says("or name a file");
}

#[test]
fn a_corefile_is_judged_as_the_bytes_that_coredns_reads() {
    let folder = Folder::with(&[("windows", &format!("\u{feff}{}", OLD.replace('\n', "\r\n")))]);
    assert_eq!(errors(&folder.check("windows -o json")), ["corefile-removed windows:3:9"]);
    folder.write("latin1", b"# caf\xe9\n. {\n whoami # \xa0\xff\n}\n");
    folder.check("latin1").success();
    folder.write("utf16", Vec::from_iter("\u{feff}. {\n}\n".encode_utf16().flat_map(u16::to_le_bytes)));
    folder.check("utf16").exits(1).says("corefile-encoding").says("save it as UTF-8");
    for start in ["{$ZONE}:53", "[::1]:53", "\"example:53\"", "dns://.:53", "localhost:53", "# kind: ConfigMap\n."] {
        folder.write("dns.yaml", format!("{start} {{\n forwrd\n}}\n"));
        folder.check("dns.yaml").exits(1).says("`forwrd`");
    }
}

#[test]
fn imports_are_read_beside_the_importing_file() {
    let folder = Folder::with(&[
        ("dns[1]/Corefile", ". {\n import plugins/*.conf\n import none/*.conf\n}\nimport /no/such/folder/*.server\n"),
        ("dns[1]/plugins/a.conf", "log\nimport ../more\n"),
        ("dns[1]/plugins/b.txt", "nonsense\n"),
        ("dns[1]/more", "\ncahce\n"),
        ("lost", ". {\n import nowhere\n}\n"),
        ("wide", ". {\n import tree/*\n}\n"),
        ("tree/branch/leaf", "log\n"),
        ("piped", ". {\n import pipe\n}\n"),
    ]);
    let expected =
        ["error corefile-unknown-plugin dns[1]/more:2:1", "warning corefile-not-checked dns[1]/Corefile:5:8"];
    assert_eq!(findings(&folder.check("dns[1]/Corefile -o json")), expected);
    assert_eq!(errors(&folder.check("lost -o json")), ["corefile-import lost:2:9"]);
    folder.write("rooted", "import /etc/only-on-the-server.conf\n");
    assert_eq!(findings(&folder.check("rooted -o json")), ["warning corefile-not-checked rooted:1:8"]);
    let missing = folder.path("tree/missing");
    folder.write("rooted", format!("import {}\n", missing.display()));
    assert_eq!(errors(&folder.check("rooted -o json")), ["corefile-import rooted:1:8"]);
    folder.check("wide").exits(1).says("matches the folder tree/branch");
    folder.shell("mkfifo pipe; kcp corefile-check piped").success().says("corefile-not-checked");
}

#[test]
fn a_file_for_importing_is_checked_as_part_of_an_unseen_corefile() {
    let folder = Folder::with(&[
        ("good.override", "log\nk8s_external example.org\nimport common\n"),
        ("bad.override", "log\nforward .\n"),
        ("open.override", "cache {\n"),
        ("good.server", "example.org {\n import common\n}\n"),
    ]);
    folder.check("good.override good.server").success();
    assert_eq!(errors(&folder.check("bad.override -o json")), ["corefile-bad-argument bad.override:2:9"]);
    folder.check("open.override --strict").exits(1).says("open.override:1:");
}

#[test]
fn variables_come_only_from_the_command_line() {
    let folder = Folder::with(&[("Corefile", ". {\n cache {$TTL}\n}\n")]);
    folder.command("corefile-check Corefile").env("TTL", "-1").run().success().says("has no known fault");
    folder.check("Corefile --strict").exits(1);
    folder.check("Corefile --strict --env TTL=30").success();
    folder.check("Corefile --env TTL=-1").exits(1);
}

#[test]
fn annotations_cannot_be_forged_by_a_name_or_a_word() {
    let name = "a,b:c%\n::warning::d";
    let folder = Folder::with(&[(name, ". {\n 100%0A::error::x\n}\n")]);
    let output = folder.command("corefile-check -o github").arg(name).run().exits(1);
    let [line] = Vec::from_iter(output.stdout.lines())[..] else { panic!("{output}") };
    let start = "::error file=a%2Cb%3Ac%25%0A%3A%3Awarning%3A%3Ad,line=2,col=2,title=corefile-unknown-plugin::";
    assert!(line.starts_with(start) && line.contains("`100%250A::error::x`"), "{line}");
}

#[test]
fn no_form_of_output_shows_a_credential() {
    let text = ". {\n etcd {\n  credentials root hunter2 hunter3\n  credentails root hunter2\n }\n}\n";
    let folder = Folder::with(&[("Corefile", text)]);
    for format in ["text", "json", "yaml", "github"] {
        let output = folder.check(&format!("Corefile -o {format}")).exits(1);
        assert!(!output.to_string().contains("hunter"), "{output}");
    }
}

#[test]
fn releases_are_listed_and_named_by_tag_image_or_digest() {
    let folder = Folder::with(&[("Corefile", OLD), ("newer.txt", "release 1.99.0\n")]);
    let listed = folder.check("--list-versions").success().stdout;
    let digest = listed.lines().find_map(|line| line.strip_prefix("1.6.7\t")).unwrap();
    let image = format!("mirror.example:5000/coredns@{digest}");
    for name in [digest, &digest[7..], &image, "coredns/coredns:1.6.7", &format!("v1.6.7@sha256:{:064}", 0)] {
        folder.check(&format!("Corefile --coredns-version {name}")).success().says("CoreDNS 1.6.7");
    }
    folder.check(&format!("Corefile --coredns-version sha256:{:064}", 0)).exits(2).says("names no CoreDNS release");
    folder.check("Corefile --coredns-version 1.8.99").exits(2).says("never released");
    assert_eq!(folder.check("--list-versions -o json").json().as_array().unwrap().len(), listed.lines().count());
    folder.check("Corefile --data newer.txt").exits(1).says("CoreDNS 1.99.0");
}

#[test]
fn kubeadms_stock_corefile_is_recognised() {
    let kubernetes = Version::new(1, 25, 0);
    let stock = Kubeadm::of(kubernetes).unwrap().stock_corefile(kubernetes, "corp.local");
    let folder = Folder::with(&[("stock", &stock), ("edited", &stock.replace("ttl 30", "ttl 5"))]);
    for (arguments, expected) in [
        ("stock", true),
        ("stock --kubernetes-version 1.26", true),
        ("stock --kubernetes-version 1.34", false),
        ("edited", false),
    ] {
        assert_eq!(folder.check(&format!("{arguments} -o json")).json()["plans"][0]["facts"]["stock"], expected);
    }
}

#[test]
fn help_has_examples() {
    let folder = Folder::with(&[]);
    folder.command("--help").run().success().says("Tell whether a Corefile loads");
    folder.check("--help").success().says("\n  kubectl kcp corefile-check");
    folder.migrate("--help").success().says("\n  kubectl kcp corefile-migrate");
}
