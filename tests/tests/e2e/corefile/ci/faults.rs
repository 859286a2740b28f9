//! From files, a fault fails every command that sees it.

use super::*;

#[test]
fn a_fault_in_a_file_fails_every_command() {
    let Some(folder) = repository() else { return };
    for (file, code) in [
        ("typo.yaml", "corefile-unknown-plugin"),
        ("no-v.yaml", "coredns-tag-prefix"),
        ("unreleased.yaml", "coredns-unreleased"),
    ] {
        for command in ["corefile-check", "coredns-plan --air-gapped -f", "upgrade-plan --air-gapped -f"] {
            let output = folder.command(&format!("{command} {file}")).run().exits(1).says(&format!("error[{code}]"));
            assert_eq!(output.stdout.matches(&format!("[{code}]")).count(), 1, "{output}");
        }
    }
    folder.check("commits/base.yaml --strict").success();
    folder.command("coredns-plan -f commits/base.yaml").run().success();
}

#[test]
fn a_plan_that_repairs_the_fault_is_not_blocked_by_it() {
    let Some(folder) = repository() else { return };
    let plan = |arguments: &str| folder.command(&format!("coredns-plan -f {arguments} --exit-code")).run();
    plan("no-v.yaml --to v1.12.4").exits(3).says("warning[coredns-tag-prefix]");
    plan("unreleased.yaml --from 1.12.4 --to v1.12.4").exits(3);
    folder.write("old.yaml", example("commits/base.yaml").replace("pods insecure", "upstream"));
    plan("old.yaml").exits(1).says("error[corefile-removed]");
    plan("commits/base.yaml --to 1.12.4").exits(1).says("error[coredns-tag-prefix]");
}

#[test]
fn only_an_image_that_is_sure_to_be_missing_is_an_error() {
    let Some(folder) = repository() else { return };
    let digest = format!("registry.k8s.io/coredns/coredns:1.12.4@sha256:{}", "0".repeat(64));
    for (image, expected) in [
        ("mirror.example/coredns:v1.12.9", None),
        ("mirror.example/coredns:1.12.4", None),
        ("registry.k8s.io/coredns/coredns:v1.99.0", None),
        ("registry.k8s.io/coredns/coredns:${TAG}", None),
        (&digest, None),
        ("coredns/coredns:v1.12.4", Some("coredns-tag-prefix")),
        ("registry.k8s.io/coredns:v1.12.4", Some("coredns-tag-prefix")),
        ("https://user:hunter2@mirror.example/coredns:v1.12.4", Some("coredns-image-invalid")),
    ] {
        folder
            .write("dns.yaml", example("commits/base.yaml").replace("registry.k8s.io/coredns/coredns:v1.12.1", image));
        let output = folder.check("dns.yaml -o json");
        assert_eq!(errors(&output), Vec::from_iter(expected), "{image}");
        assert!(!output.stdout.contains("hunter2"));
    }
    folder.write("pod.yaml", example("no-v.yaml").split_once("---\n").unwrap().1);
    folder.check("pod.yaml").exits(1).says("use the tag v1.12.4");
}

#[test]
fn an_assumed_release_is_said_to_be_one() {
    let Some(folder) = repository() else { return };
    folder.write("Corefile", example("kustomize/prod/Corefile"));
    for form in ["text", "github"] {
        folder.check(&format!("Corefile -o {form}")).success().says("assumed, as no image names its release");
    }
}
