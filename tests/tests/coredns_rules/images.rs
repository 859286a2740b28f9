//! The target image, the version rules and `kubeadm-config`.

use kcp_shared::{
    coredns::{CorednsRequest, Wanted},
    plan::{Severity, Status},
    version::Version,
};
use serde_json::json;

use super::world::{COREFILE, World, find, finding, request, to};

const UPSTREAM: &str = "registry.k8s.io/coredns/coredns";

fn upstream(kubernetes: &str, tag: &str) -> World {
    World::new(kubernetes, &format!("{UPSTREAM}:{tag}"))
}

#[test]
fn the_repository_follows_the_configuration_and_the_registrys_moves() {
    for (kubernetes, running, general, dns, tag, expected) in [
        ("1.20.3", "k8s.gcr.io/coredns:1.6.7", "k8s.gcr.io", "", "1.7.0", "k8s.gcr.io/coredns:1.7.0"),
        ("1.21.2", "k8s.gcr.io/coredns:1.7.0", "k8s.gcr.io", "", "v1.8.0", "k8s.gcr.io/coredns/coredns:v1.8.0"),
        (
            "1.24.8",
            "k8s.gcr.io/coredns/coredns:v1.8.4",
            "k8s.gcr.io",
            "",
            "v1.8.6",
            "k8s.gcr.io/coredns/coredns:v1.8.6",
        ),
        (
            "1.24.9",
            "k8s.gcr.io/coredns/coredns:v1.8.6",
            "k8s.gcr.io",
            "",
            "v1.8.6",
            "registry.k8s.io/coredns/coredns:v1.8.6",
        ),
        ("1.25.3", "k8s.gcr.io/coredns:1.7.0", "", "", "v1.9.3", "registry.k8s.io/coredns/coredns:v1.9.3"),
        (
            "1.23.5",
            "mirror.example/dns/coredns:v1.8.4",
            "k8s.gcr.io",
            "",
            "v1.8.6",
            "mirror.example/dns/coredns:v1.8.6",
        ),
        ("1.25.3", "k8s.gcr.io.example/coredns:v1.8.4", "", "", "v1.9.3", "k8s.gcr.io.example/coredns:v1.9.3"),
        ("1.29.4", "old.example/coredns:v1.10.1", "new.example/k8s/", "", "v1.11.1", "new.example/k8s/coredns:v1.11.1"),
        (
            "1.29.4",
            "old.example/coredns:v1.10.1",
            "new.example",
            "dns.example:5000",
            "v1.11.1",
            "dns.example:5000/coredns:v1.11.1",
        ),
        ("1.22.4", "m.example/coredns/coredns:v1.8.0", "m.example", "", "v1.8.4", "m.example/coredns/coredns:v1.8.4"),
        ("1.29.4", "coredns/coredns:1.10.1", "registry.k8s.io", "", "1.11.1", "coredns/coredns:1.11.1"),
    ] {
        let mut world = World::new(kubernetes, running);
        world.configure(&format!(
            "dns:\n  imageRepository: '{dns}'\nimageRepository: '{general}'\nkubernetesVersion: v{kubernetes}\n"
        ));
        world.apply(&to(tag));
        assert_eq!(world.image(), expected);
        assert_eq!(world.plan(&request()).status, Status::UpToDate, "{expected}");
    }
}

#[test]
fn a_vendor_suffix_is_written_as_given_and_never_invented() {
    for suffix in ["-eks-1-28-4", "-eksbuild.4", "_vmware.1", "-hotfix.20240101", "-1", "-build20240305", "-fips"] {
        let mut world = World::new("1.29.4", &format!("mirror.example/coredns:v1.10.1{suffix}"));
        assert_eq!(json!(world.plan(&request()).facts)["targetSource"], "the running image");
        let latest = world.plan(&CorednsRequest { to: Some(Wanted::Latest), ..request() });
        assert_eq!(json!(latest.facts)["targetImage"], "mirror.example/coredns:v1.15.0");
        finding(&latest, "coredns-tag-suffix");
        for tag in [format!("v1.10.1{suffix}9"), format!("v1.11.1{suffix}")] {
            world.apply(&to(&tag));
            assert_eq!(
                (world.image(), world.files()),
                (format!("mirror.example/coredns:{tag}"), &mut json!({"Corefile": COREFILE}))
            );
        }
    }
}

#[test]
fn a_vendors_tag_is_migrated_by_its_numeric_core() {
    let mut world = World::new("1.29.4", "mirror.example/coredns:v1.10.1-eks-1-28-4");
    world.files()["Corefile"] = COREFILE.replace("ready", "ready\n    bufsize").into();
    world.apply(&to("v1.11.1-eks-1-29-2"));
    assert_eq!(world.image(), "mirror.example/coredns:v1.11.1-eks-1-29-2");
    assert_eq!(world.files()["Corefile"], COREFILE.replace("ready", "ready\n    bufsize 512"));
}

#[test]
fn a_digest_is_kept_with_its_tag_and_never_dropped_silently() {
    let (old, new) = (format!("sha256:{}", "0".repeat(64)), format!("sha256:{}", "1".repeat(64)));
    let mut world = World::new("1.27.1", &format!("mirror.example:5000/dns/coredns:v1.10.1@{old}"));
    assert_eq!(json!(world.plan(&to("v1.10.1")).facts)["targetImage"], world.image());
    let unpinned = world.plan(&to("v1.11.1"));
    assert_eq!(json!(unpinned.facts)["targetImage"], "mirror.example:5000/dns/coredns:v1.11.1");
    finding(&unpinned, "coredns-digest-dropped");
    assert!(find(&world.apply(&to(&format!("v1.11.1@{new}"))), "coredns-digest-dropped").is_none());
    assert_eq!(world.plan(&request()).status, Status::UpToDate);

    let mut world = World::new("1.27.1", &format!("mirror.example:5000/dns/coredns@{old}"));
    let unknown = world.plan(&to("v1.11.1"));
    assert_eq!((unknown.status, finding(&unknown, "coredns-version-unknown").is_error()), (Status::Unknown, true));
    world.apply(&CorednsRequest { from: Some(Version::new(1, 10, 1)), ..to("v1.11.1") });
    world.plan_rollback().steps.iter().for_each(|step| world.run(step));
    assert_eq!(world.image(), format!("mirror.example:5000/dns/coredns@{old}"));
}

#[test]
fn a_tag_spelled_for_another_registry_is_pointed_out() {
    let plan = upstream("1.29.4", "v1.11.1").plan(&to("1.11.3"));
    assert_eq!(finding(&plan, "coredns-tag-prefix").fix, Some("use the tag v1.11.3".into()));
    let plan = World::new("1.29.4", "docker.io/coredns/coredns:1.11.1").plan(&to("v1.11.3"));
    assert_eq!(finding(&plan, "coredns-tag-prefix").fix, Some("use the tag 1.11.3".into()));
}

#[test]
fn version_rules() {
    for (running, target, code, severity) in [
        ("v1.11.1", "v1.10.1", "coredns-downgrade", Severity::Error),
        ("v1.11.1", "v1.11.2", "coredns-unreleased", Severity::Error),
        ("v1.11.2", "v1.11.3", "coredns-unreleased", Severity::Error),
        ("v1.0.6", "v1.11.3", "coredns-unreleased", Severity::Error),
        ("v1.11.1", "v1.99.0", "coredns-unverified", Severity::Warning),
    ] {
        let plan = upstream("1.29.4", running).plan(&to(target));
        assert_eq!((finding(&plan, code).severity, plan.steps.is_empty()), (severity, severity == Severity::Error));
    }
    for unchanged in ["v1.11.2", "v1.99.0"] {
        assert_ne!(upstream("1.29.4", unchanged).plan_live(&request()).status, Status::Blocked);
    }
}

#[test]
fn the_target_is_resolved_once_and_its_source_is_shown() {
    let mut world = upstream("1.33.4", "v1.9.3");
    assert_eq!(world.plan(&request()).summary, "CoreDNS v1.9.3 → v1.12.0 (from what kubeadm 1.33.4 ships)");
    let next = CorednsRequest { kubernetes: Some(Version::new(1, 34, 0)), ..request() };
    assert_eq!(json!(world.plan(&next).facts)["targetVersion"], "1.12.1");

    world.set_dns("imageTag: v1.10.1");
    world.files()["Corefile"] = COREFILE.replace("    ready\n", "    ready\n    bufsize\n").into();
    let plan = world.apply(&request());
    assert_eq!(plan.summary, "CoreDNS v1.9.3 → v1.10.1 (from dns.imageTag of kubeadm-config)");
    assert!(!world.files()["Corefile"].as_str().unwrap().contains("512"), "migrated past the target");

    world.container()["image"] = format!("{UPSTREAM}:v1.11.1").into();
    assert!(
        finding(&world.plan(&request()), "coredns-downgrade")
            .fix
            .as_ref()
            .unwrap()
            .to_string()
            .contains("--to v1.11.1 to keep")
    );
}

#[test]
fn only_a_tag_that_kubeadm_would_not_choose_is_pinned() {
    let mut world = upstream("1.34.3", "v1.11.3");
    world.apply(&request());
    assert_eq!(world.dns(), json!({}));

    let plan = world.apply(&to("v1.13.1"));
    assert_eq!(
        (world.dns(), &*plan.steps.last().unwrap().object.name),
        (json!({"imageTag": "v1.13.1"}), "kubeadm-config")
    );
    assert!(finding(&plan, "coredns-pinned").fix.as_ref().unwrap().to_string().contains("--unpin"));
    assert!(finding(&plan, "coredns-kubeadm-cannot-migrate").message.contains("up to 1.12.1"));

    let plan = world.apply(&CorednsRequest { unpin: true, ..request() });
    assert_eq!((world.dns(), world.image()), (json!({}), format!("{UPSTREAM}:v1.13.1")));
    assert!(
        finding(&plan, "coredns-kubeadm-drift").message.contains("would replace v1.13.1 with v1.12.1, which it ships")
    );
    finding(&world.apply(&request()), "coredns-kubeadm-drift");

    world.apply(&CorednsRequest { allow_downgrade: true, ..to("v1.12.1") });
    assert_eq!(world.dns(), json!({}));

    world.apply(&CorednsRequest { kubernetes: Some(Version::new(1, 35, 0)), ..request() });
    assert_eq!((world.dns(), world.image()), (json!({}), format!("{UPSTREAM}:v1.13.1")));

    // A mirror that is merely behind is not held there.
    let mut world = World::new("1.34.3", "mirror.example/coredns:v1.11.3");
    world.configure("dns: {}\nimageRepository: mirror.example\nkubernetesVersion: v1.34.3\n");
    let plan = world.plan(&request());
    assert_eq!((plan.status, finding(&plan, "coredns-behind").severity), (Status::UpToDate, Severity::Info));
}

#[test]
fn a_disabled_add_on_is_skipped() {
    for setting in ["disabled: true", "type: kube-dns"] {
        let mut world = upstream("1.34.3", "v1.11.3");
        world.set_dns(setting);
        assert_eq!(world.plan(&request()).status, Status::Skipped);
    }
}

#[test]
fn a_name_or_tag_that_we_choose_is_spelled_as_its_registry_has_it() {
    let plan = upstream("1.22.4", "v1.8.4").plan(&CorednsRequest { allow_downgrade: true, ..to("1.7.0") });
    assert_eq!(
        (&json!(plan.facts)["targetImage"], find(&plan, "coredns-tag-prefix")),
        (&json!("registry.k8s.io/coredns:1.7.0"), None)
    );
    let moved = CorednsRequest { image_repository: Some("registry.k8s.io".to_owned()), ..request() };
    assert_eq!(
        json!(World::new("1.34.3", "coredns/coredns:1.12.1").plan(&moved).facts)["targetImage"],
        format!("{UPSTREAM}:v1.12.1")
    );
}
