//! cert-manager and the three default providers, beside kubectl on the same rendered objects.

use std::{path::PathBuf, process::Command, thread, time::Duration};

use kcp_tests::{
    Run,
    management::{
        Management,
        releases::{CERT_MANAGER, CLUSTER_API, DEFAULTS, Releases},
    },
    timing::{Samples, side_by_side},
};
use serde_json::Value;

use crate::compare::{kubectl_reading, print_heading, print_row};

/// For the API server to finish publishing the schemas of the last write.
const REST: Duration = Duration::from_secs(2);
const SUBJECTS: [&str; 2] = ["cert-manager", "providers"];

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Plan,
    Apply,
}

/// Each subject goes through these in order. The number picks the old or the new release.
const CASES: [(&str, Verb, usize); 4] = [
    ("install", Verb::Apply, 0),
    ("plan the upgrade", Verb::Plan, 1),
    ("upgrade", Verb::Apply, 1),
    ("plan with nothing to do", Verb::Plan, 1),
];

fn ours(site: &Management, subject: &str, verb: Verb, release: usize) -> Command {
    let (to, version) = (CERT_MANAGER[release], CLUSTER_API[release]);
    let target = match subject {
        "cert-manager" => format!("--to {to}"),
        _ => format!("--core cluster-api:{version} -b kubeadm:{version} -c kubeadm:{version}"),
    };
    let verb = if verb == Verb::Plan { "plan --exit-code" } else { "apply --yes --wait=false" };
    let mut command = crate::compare::plugin(&site.cluster, &format!("{subject}-{verb} {target}"));
    site.releases.aim(&mut command);
    command
}

fn rendered(releases: &Releases, subject: &str, release: usize) -> Vec<Value> {
    match subject {
        "cert-manager" => releases.cert_manager_objects(CERT_MANAGER[release]),
        _ => DEFAULTS.iter().flat_map(|it| releases.provider_objects(it, CLUSTER_API[release])).collect(),
    }
}

fn stream(objects: &[Value]) -> String {
    objects.iter().map(kcp_shared::yaml::to_string).collect::<Vec<_>>().join("---\n")
}

fn kubectl(site: &Management, subject: &str, verb: Verb, release: usize) -> Command {
    let mut command = site.cluster.kubectl_command();
    command.args([if verb == Verb::Plan { "diff" } else { "apply" }, "--server-side", "-f"]);
    command.arg(site.cluster.write_file("rendered.yaml", stream(&rendered(&site.releases, subject, release))));
    command
}

/// The same objects, and nine renamed copies of those that make up the bulk: the CRDs and the roles.
fn tenfold(mut objects: Vec<Value>) -> String {
    let bulk = objects.iter().filter(|object| {
        ["CustomResourceDefinition", "ClusterRole", "Role"].iter().any(|kind| object["kind"] == *kind)
    });
    let copies = bulk.flat_map(|object| {
        (1..10).map(move |number| {
            let mut copy = object.clone();
            let renamed = |name: &Value| format!("{}.copy{number}.example", name.as_str().expect("a name"));
            copy["metadata"]["name"] = renamed(&object["metadata"]["name"]).into();
            if let Some(spec) = copy.get_mut("spec").and_then(Value::as_object_mut) {
                spec["group"] = renamed(&spec["group"]).into();
                spec.remove("conversion");
            }
            copy
        })
    });
    objects.extend(copies.collect::<Vec<_>>());
    stream(&objects)
}

fn tenfold_releases() -> Releases {
    let (real, large) = (Releases::real(), Releases::small());
    for (cert_manager, cluster_api) in CERT_MANAGER.into_iter().zip(CLUSTER_API) {
        let text = tenfold(real.cert_manager_objects(cert_manager));
        large.write(&format!("cert-manager/{cert_manager}/cert-manager.yaml"), &text);
        for provider in DEFAULTS {
            large.edit(provider, cluster_api, |_| tenfold(real.provider_objects(provider, cluster_api)));
        }
    }
    large
}

/// Plans the upgrade from an export of the old releases. kubectl reads the export and the new release.
fn from_files(site: &Management, subject: &str) -> [Samples; 2] {
    let mut export = rendered(&site.releases, "cert-manager", if subject == "providers" { 1 } else { 0 });
    if subject == "providers" {
        export.extend(rendered(&site.releases, subject, 0));
        export.extend(DEFAULTS.map(|provider| provider.inventory_entry(CLUSTER_API[0])));
    }
    let write = |name: &str, objects: &[Value]| -> PathBuf { site.cluster.write_file(name, stream(objects)) };
    let mut command = ours(site, subject, Verb::Plan, 1);
    command.arg("-f").arg(write("export.yaml", &export));
    let both = write("both.yaml", &[export, rendered(&site.releases, subject, 1)].concat());
    side_by_side(3, [&mut || drop(command.run().exits(3)), &mut kubectl_reading(&both)])
}

fn compare(releases: fn() -> Releases, rounds: usize) {
    let mut samples: [[[Samples; 2]; CASES.len()]; SUBJECTS.len()] = Default::default();
    for _ in 0..rounds {
        // Each with the status that says "changes are pending".
        for (contender, (command, pending)) in [(ours as fn(&_, &_, _, _) -> _, 3), (kubectl, 1)].iter().enumerate() {
            let site = Management::start(releases());
            for (subject, samples) in SUBJECTS.into_iter().zip(&mut samples) {
                for (&(case, verb, release), samples) in CASES.iter().zip(samples) {
                    let mut command = command(&site, subject, verb, release);
                    site.settle();
                    thread::sleep(REST);
                    let output = site.with_pods(|| samples[contender].time(|| command.run()));
                    output.exits(if case == "plan the upgrade" { *pending } else { 0 });
                }
            }
        }
    }
    let site = Management::start(releases());
    print_heading();
    for (subject, samples) in SUBJECTS.into_iter().zip(samples) {
        CASES.iter().zip(samples).for_each(|((case, ..), samples)| print_row(&format!("{subject}: {case}"), samples));
        print_row(&format!("{subject}: plan the upgrade from files"), from_files(&site, subject));
    }
}

pub fn real_releases() {
    compare(Releases::real, 5);
}

pub fn ten_times() {
    compare(tenfold_releases, 1);
}
