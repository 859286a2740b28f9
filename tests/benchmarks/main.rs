//! The benchmarks behind docs/performance.md. Run them with `tests/bench [NAME…]`.

mod checker;
mod compare;
mod coredns;
mod corefile;
mod fleet;
mod large_cluster;
mod management;
mod post_upgrade;
mod resolution;
mod rollout;
mod webhook;
mod worst;

use std::process::ExitCode;

/// Each benchmark's name, and the function that runs it and prints its figures.
const BENCHMARKS: &[(&str, fn())] = &[
    // One a line, in the order of docs/performance.md.
    ("coredns-live", coredns::live),
    ("coredns-files", coredns::from_files),
    ("coredns-apply", coredns::apply),
    ("migration", coredns::migration),
    ("checker", checker::in_process),
    ("corefile-start", corefile::beside_coredns),
    ("corefile-growth", corefile::growth),
    ("corefile-shapes", corefile::shapes),
    ("corefile-diff", resolution::stub_domains),
    ("rollout-live", rollout::live),
    ("rollout-files", rollout::from_files),
    ("post-upgrade", post_upgrade::beside_kubectl),
    ("fleet", fleet::two_hundred_clusters),
    ("large-cluster", large_cluster::reading),
    ("aliases", large_cluster::aliases),
    ("webhook-opa", webhook::beside_opa),
    ("webhook-reviews", webhook::other_reviews),
    ("webhook-delay", webhook::write_delay),
    ("webhook-memory", webhook::million_reviews),
    ("webhook-worst", worst::one_at_a_time),
    ("webhook-burst", worst::in_a_burst),
    ("management", management::real_releases),
    ("management-tenfold", management::ten_times),
];

fn main() -> ExitCode {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    let names: Vec<&str> = BENCHMARKS.iter().map(|(name, _)| *name).collect();
    if wanted == ["--list"] {
        println!("{}", names.join("\n"));
        return ExitCode::SUCCESS;
    }
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("no benchmark is named `{unknown}`; there are: {}", names.join(", "));
        return ExitCode::from(2);
    }
    for (name, run) in BENCHMARKS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("## {name}\n");
            run();
            println!();
        }
    }
    ExitCode::SUCCESS
}
