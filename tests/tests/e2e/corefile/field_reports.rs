//! What users of other tools reported, each through the commands.

use super::{Folder, OLD, UP, config_map, errors, example_cluster, findings, without_upstream};

#[test]
fn the_usual_mistakes_are_found_offline() {
    for (text, line, says) in [
        (". {\n forwrd . 192.0.2.53\n}\n", 2, "did you mean `forward`"),
        (". {\n forward . dns.corp.example\n}\n", 2, "write an IP address"),
        (". {\n forward . 192.0.2.53\n", 1, "never closed"),
        (". { errors forward . 192.0.2.53 cache 30 }\n", 1, "put the `}` on a line of its own"),
        (". {\n reload\n forwrd . 192.0.2.53\n}\n", 3, "did you mean `forward`"),
        (". {\n reload\n forward .\n}\n", 3, "usage: forward ZONE UPSTREAM"),
    ] {
        let folder = Folder::with(&[("Corefile", text), ("map.yaml", &config_map("coredns", "Corefile", text))]);
        for (input, place) in [
            ("Corefile", format!("Corefile:{line}:")),
            ("- < Corefile", format!("standard input:{line}:")),
            ("map.yaml", format!("map.yaml:{}:", line + 7)),
        ] {
            let script = format!("kcp corefile-check --coredns-version 1.8.4 {input}");
            folder.shell(&script).exits(1).says(&place).says(says);
        }
    }
}

#[test]
fn a_removed_option_is_found_and_only_its_line_goes() {
    let folder = Folder::with(&[("Corefile", OLD), ("main", "import *.server\n"), ("old.server", OLD)]);
    folder.check("Corefile --coredns-version 1.7.0").exits(1).says("1.7.0");
    assert_eq!(errors(&folder.check("main --coredns-version 1.7.0 -o json")), ["corefile-removed old.server:3:9"]);
    assert_eq!(folder.migrate(&format!("Corefile {UP}")).success().stdout, without_upstream(OLD));

    // As reported, with nothing else in the block. Its braces go with it, and 1.7.0 is enough.
    folder.write("old.server", ". {\n kubernetes cluster.local {\n  upstream\n }\n}\n");
    folder.migrate("main --from 1.6.7 --to 1.7.0 --write --write-imports").success();
    assert_eq!(folder.read("old.server"), ". {\n kubernetes cluster.local\n}\n");
}

#[test]
fn quotes_comments_and_stub_domains_survive() {
    let custom = "corp.example {\n\t# Added by hairpin-proxy\n\ttemplate IN A corp.example {\n\t\t\
                  answer \"{{ .Name }} 30 IN A 192.0.2.7\"\n\t}\n\tforward . 192.0.2.53\n}";
    let folder = Folder::with(&[("Corefile", &format!("{OLD}{custom}"))]);
    folder.migrate(&format!("Corefile {UP} --write")).success();
    assert_eq!(folder.read("Corefile"), without_upstream(OLD) + custom);
    folder.check("Corefile --coredns-version 1.8.4").success();
    // Upstream's output lost the quotes, and CoreDNS exited on it.
    folder.write("Corefile", custom.replace('"', ""));
    folder.check("Corefile --coredns-version 1.8.4").exits(1).says("Corefile:4:");
}

#[test]
fn a_valid_plugin_is_never_called_unsupported() {
    let folder = Folder::with(&[
        ("grpc", ". {\n grpc corp.example 192.0.2.53:8443\n}\n"),
        ("custom", ". {\n k8s_gateway a.b\n}\n"),
    ]);
    folder.check("grpc --strict --coredns-version 1.8.4").success();
    assert_eq!(folder.migrate(&format!("grpc {UP}")).success().stdout, folder.read("grpc"));
    folder.check("custom").exits(1).says("--extra-plugins");
    folder.check("custom --extra-plugins fanout,k8s_gateway").success();
    folder.migrate(&format!("custom {UP} --extra-plugins k8s_gateway")).success();
}

#[test]
fn an_unreachable_forward_is_a_warning_and_stays_where_it_is() {
    let folder = Folder::with(&[("Corefile", ". {\n forward . 192.0.2.1\n forward corp.example 192.0.2.53\n}\n")]);
    let output = folder.check("Corefile -o json").success();
    assert!(
        matches!(&findings(&output)[..], [only] if only.starts_with("warning corefile-unreachable-forward Corefile:3:"))
    );
    assert_eq!(folder.migrate("Corefile --from 1.10.1 --to 1.12.1").success().stdout, folder.read("Corefile"));
}

#[test]
fn vendor_tags_count_by_their_numbers_and_a_digest_is_no_version() {
    let folder = Folder::with(&[("Corefile", OLD)]);
    let output = folder.migrate("Corefile --from v1.6.7_vmware.1 --to v1.11.1-eks-1-29-2").success();
    assert_eq!(output.stdout, without_upstream(OLD));
    for suffix in ["-eks-1-28-4", "-eksbuild.2", "_vmware.1", "-hotfix.20240420", "-3", "-build20240305", "-fips"] {
        let migrated = |to| folder.migrate(&format!("Corefile --from v1.6.7{suffix} --to {to}")).success().stdout;
        assert_eq!(migrated(format!("v1.11.1{suffix}")), without_upstream(OLD));
        assert_eq!(migrated("v1.6.7-other.1".to_owned()), OLD);
    }

    let image = |pin: &str| format!("mirror.example:5000/dns/coredns{pin}@sha256:{:064}", 0);
    folder.write("tagged.yaml", example_cluster().replace("k8s.gcr.io/coredns:1.6.7", &image(":v1.6.7")));
    folder.check("tagged.yaml").success().says("CoreDNS 1.6.7");
    folder.write("bare.yaml", example_cluster().replace("k8s.gcr.io/coredns:1.6.7", &image("")));
    folder.check("bare.yaml").exits(1).says("Unknown").says("--coredns-version");
    folder.check("bare.yaml --coredns-version 1.6.7").success();
    folder.migrate("bare.yaml --to 1.8.4").exits(2).says("--from");
}

#[test]
fn a_release_beyond_the_data_is_unverified_and_not_invalid() {
    let folder = Folder::with(&[("Corefile", ". {\n cache {\n  invented_later\n }\n}\n"), ("plain", ". {\n log\n}\n")]);
    folder.check("Corefile --coredns-version 1.99.0").success().says("coredns-unverified").says("corefile-not-checked");
    folder.migrate("plain --from 1.12.0 --to 1.99.0").success().says("coredns-unverified");
    folder.migrate("plain --from 1.12.0 --to 1.12.99").exits(1).says("never released");
    folder.migrate("plain --from 1.12.99 --to 1.12.99").success();
}

#[test]
fn going_back_takes_away_what_the_older_release_lacks() {
    let folder = Folder::with(&[("Corefile", ". {\n cache 30 {\n  disable success\n  prefetch 2\n }\n}\n")]);
    folder.check("Corefile --coredns-version 1.8.4").exits(1).says("1.9.4");
    let output = folder.migrate("Corefile --from 1.12.1 --to 1.8.4").success();
    assert_eq!(output.stdout, ". {\n cache 30 {\n  prefetch 2\n }\n}\n");
}
