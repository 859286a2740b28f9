use crate::{inputs::OUTDATED, transcript::Transcript};

const COMMANDS: [&str; 16] = [
    "upgrade-plan",
    "coredns-plan",
    "coredns-apply",
    "coredns-rollback",
    "corefile-check",
    "corefile-trace",
    "corefile-diff",
    "corefile-migrate",
    "rollout-plan",
    "cert-manager-plan",
    "cert-manager-apply",
    "providers-plan",
    "providers-apply",
    "post-upgrade-plan",
    "post-upgrade-apply",
    "explain",
];

#[test]
fn overview() {
    let mut run = Transcript::new();
    run.text("--help");
    run.text("--version");
    run.check("help_overview");
}

#[test]
fn each_command() {
    let mut run = Transcript::new();
    run.filter(r"(?s)Connection:\n.*?URL and status\n", "Connection: [as in the overview]\n");
    for command in COMMANDS {
        run.text(&format!("{command} --help"));
    }
    run.check("help_commands");
}

#[test]
fn explain() {
    let mut run = Transcript::new();
    run.text("explain");
    run.text("explain coredns-downgrade");
    run.piped("explain machine-rollout");
    run.text("explain coredns-downgrad");
    run.check("explain");
}

#[test]
fn usage_errors() {
    let mut run = Transcript::new();
    run.write("cluster.yaml", OUTDATED);
    run.write("broken.yaml", "kind: [ConfigMap\n");
    run.write("empty.yaml", "");
    run.write("data.txt", "nonsense here\n");
    for line in [
        "coredns-pan",
        "coredns-plan -f cluster.yaml --too v1.8.4",
        "coredns-plan -f cluster.yaml -o table",
        "coredns-plan -f cluster.yaml --to banana",
        "coredns-plan -f cluster.yaml --kubernetes-version soon",
        "coredns-plan -f cluster.yaml --keep-skip-annotation",
        "coredns-plan -f cluster.yaml --data data.txt",
        "coredns-plan -f cluster.yaml --data missing.txt",
        "coredns-plan -f empty.yaml",
        "coredns-plan --kubeconfig missing.yaml",
        "coredns-apply -f cluster.yaml",
        "coredns-rollback --kubeconfig missing.yaml --timeout soon",
        "corefile-migrate cluster.yaml",
        "corefile-check cluster.yaml --env NAME",
        "rollout-plan -f cluster.yaml",
        "rollout-plan -f - --proposed -",
        "post-upgrade-plan -f cluster.yaml --only everything",
        "providers-plan -f cluster.yaml --config missing.yaml",
    ] {
        run.text(line);
    }
    run.text_and_json("coredns-plan -f missing.yaml");
    run.text_and_json("coredns-plan -f broken.yaml");
    run.check("usage_errors");
}
