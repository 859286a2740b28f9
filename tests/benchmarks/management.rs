//! cert-manager and the three default providers, beside kubectl on the same rendered objects.

use std::{process::Command, thread, time::Duration};

use kcp_tests::{
    Run,
    management::{
        Management,
        releases::{CERT_MANAGER, CLUSTER_API, DEFAULTS, Releases},
    },
    timing::Samples,
};
use serde_json::Value;

const ROUNDS: usize = 3;
/// For the API server to finish publishing the schemas of the last write.
const REST: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Plan,
    Apply,
}

/// A cluster goes through these in order. The number picks the old or the new release.
const CASES: [(&str, &str, Verb, usize); 8] = [
    ("install", "cert-manager", Verb::Apply, 0),
    ("plan the upgrade", "cert-manager", Verb::Plan, 1),
    ("upgrade", "cert-manager", Verb::Apply, 1),
    ("plan with nothing to do", "cert-manager", Verb::Plan, 1),
    ("install", "providers", Verb::Apply, 0),
    ("plan the upgrade", "providers", Verb::Plan, 1),
    ("upgrade", "providers", Verb::Apply, 1),
    ("plan with nothing to do", "providers", Verb::Plan, 1),
];

fn ours(site: &Management, subject: &str, verb: Verb, release: usize) -> Command {
    let (to, version) = (CERT_MANAGER[release], CLUSTER_API[release]);
    let target = match subject {
        "cert-manager" => format!("--to {to}"),
        _ => format!("--core cluster-api:{version} -b kubeadm:{version} -c kubeadm:{version}"),
    };
    let verb = if verb == Verb::Plan { "plan --exit-code" } else { "apply --yes --wait=false" };
    site.command(&format!("{subject}-{verb} {target}"))
}

fn kubectl(site: &Management, subject: &str, verb: Verb, release: usize) -> Command {
    let objects: Vec<Value> = match subject {
        "cert-manager" => site.releases.cert_manager_objects(CERT_MANAGER[release]),
        _ => DEFAULTS.iter().flat_map(|it| site.releases.provider_objects(it, CLUSTER_API[release])).collect(),
    };
    let text: String = objects.iter().map(|object| format!("---\n{}", kcp_shared::yaml::to_string(object))).collect();
    let mut command = site.cluster.kubectl_command();
    command.args([if verb == Verb::Plan { "diff" } else { "apply" }, "--server-side", "-f"]);
    command.arg(site.cluster.write_file("rendered.yaml", text));
    command
}

pub fn beside_kubectl() {
    let mut samples: [[Samples; 2]; CASES.len()] = Default::default();
    for _ in 0..ROUNDS {
        // Each with the status that says "changes are pending".
        for (contender, (command, pending)) in [(ours as fn(&_, &_, _, _) -> _, 3), (kubectl, 1)].iter().enumerate() {
            let site = Management::start(Releases::real());
            for (&(case, subject, verb, release), samples) in CASES.iter().zip(&mut samples) {
                let mut command = command(&site, subject, verb, release);
                site.settle();
                thread::sleep(REST);
                let output = site.with_pods(|| samples[contender].time(|| command.run()));
                output.exits(if case == "plan the upgrade" { *pending } else { 0 });
            }
        }
    }
    println!("| Median of {ROUNDS} | kubectl kcp | kubectl | Ratio |\n|---|--:|--:|--:|");
    for ((case, subject, ..), samples) in CASES.iter().zip(samples) {
        let [ours, theirs] = samples.map(|samples| samples.median().as_secs_f64());
        println!("| {subject}: {case} | {ours:.2} s | {theirs:.2} s | {:.1}× |", theirs / ours);
    }
}
