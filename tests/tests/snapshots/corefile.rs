use crate::{
    inputs::{NEWER_RELEASE, OUTDATED, healthy},
    transcript::Transcript,
};

const GOOD: &str = ".:53 {\n    errors\n    health\n    ready\n    kubernetes cluster.local in-addr.arpa ip6.arpa\n    forward . 192.0.2.53\n    cache 30\n    loop\n    reload\n}\n";
const OLD: &str = "# ours\n.:53 {\n    health\n    kubernetes cluster.local {\n        upstream # legacy\n        resyncperiod 30s\n    }\n    proxy . 192.0.2.53\n}\n";
const BAD: &str = ".:53 {\n    cach 30\n    forward . 192.0.2.53 {\n        policy fastest\n    }\n}\n";

fn with_files() -> Transcript {
    let run = Transcript::new();
    run.write("dns/good/Corefile", GOOD);
    run.write("dns/bad/Corefile", BAD);
    run.write("old.Corefile", OLD);
    run.write("outdated.yaml", OUTDATED);
    run.write("healthy.yaml", &healthy());
    run.write("data.txt", NEWER_RELEASE);
    run
}

#[test]
fn check() {
    let mut run = with_files();
    run.write("open.Corefile", ".:53 {\n    errors\n");
    run.write("partial.Corefile", ".:53 {\n    forward . {$UPSTREAM}\n    import custom/*.server\n}\n");
    run.text_and_json("corefile-check dns/good/Corefile");
    run.text_and_json("corefile-check dns/bad/Corefile");
    run.text_and_json("corefile-check outdated.yaml --coredns-version 1.12.1");
    for arguments in [
        "healthy.yaml",
        "outdated.yaml",
        "open.Corefile",
        "dns",
        "dns --exclude bad",
        "old.Corefile --coredns-version 1.8.4",
        "partial.Corefile --strict",
        "partial.Corefile --env UPSTREAM=192.0.2.53",
        "dns/bad/Corefile --extra-plugins cach",
        "healthy.yaml --key Other",
        "dns/good/Corefile --coredns-version 1.99.0",
        "old.Corefile --coredns-version 1.99.0 --data data.txt",
        "missing.Corefile",
    ] {
        run.text(&format!("corefile-check {arguments}"));
    }
    run.piped("corefile-check dns outdated.yaml --coredns-version 1.12.1 -o github");
    run.piped("corefile-check --list-versions");
    run.check("corefile_check");
}

#[test]
fn migrate() {
    let mut run = with_files();
    run.text_and_json("corefile-migrate dns/good/Corefile --from 1.11.1 --to 1.12.1 --exit-code");
    run.text_and_json("corefile-migrate old.Corefile --from 1.3.1 --to 1.12.1 --exit-code");
    run.text("corefile-migrate old.Corefile --from 1.3.1 --to 1.12.1 --diff --new-defaults");
    run.piped("corefile-migrate old.Corefile --from 1.3.1 --to 1.12.1 -o github");
    run.text("corefile-migrate dns/good/Corefile --from 1.12.1 --to 1.3.1");
    run.text_and_json("corefile-migrate dns/bad/Corefile --from 1.11.1 --to 1.12.1");
    run.text("corefile-migrate old.Corefile --to 1.12.1");
    run.text("corefile-migrate old.Corefile --from 1.3.1 --to 1.99.0 --data data.txt --diff");
    run.text_and_json("corefile-migrate outdated.yaml --to 1.12.1");
    run.text("corefile-migrate outdated.yaml --to 1.12.1 --diff");
    run.text("corefile-migrate old.Corefile --from 1.3.1 --to 1.12.1 --write");
    run.show("old.Corefile");
    run.check("corefile_migrate");
}
