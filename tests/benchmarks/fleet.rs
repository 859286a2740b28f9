//! `upgrade-plan` over a fleet, beside a loop of `kubectl get`.

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use kcp_tests::{
    Cluster, Kubernetes, Port, Run,
    cluster_api::{install_small_crds, inventory, usual_config},
    fleet::{Distance, silent_server, site},
    timing::{Samples, peak_kib_of},
};

use crate::{
    compare::{kubectl, plugin},
    post_upgrade::kubectl_calls,
};

const ROUND_TRIP: Duration = Duration::from_millis(50);
const LIVING: usize = 195;
/// kubectl's loop is serial, so it is timed on every so many clusters and multiplied.
const STRIDE: usize = 5;

pub fn two_hundred_clusters() {
    let management = Cluster::empty(Kubernetes::V1_34);
    install_small_crds(&management, "v1beta2");
    management.create(&inventory("v1.14.0"));
    let servers = Kubernetes::ALL.map(Cluster::whole);
    let distances = [&servers[0], &servers[1], &servers[2], &management].map(|server| Distance::to(server, ROUND_TRIP));
    let kubeconfig = management.write_file("distant.kubeconfig", management.kubeconfig_at(&distances[3].address));
    let add = |number: usize, address: &str| {
        let server = &servers[number % 3];
        let site = site(
            &format!("team-{}", number % 10),
            &format!("c{number}"),
            server.kubernetes().version(),
            usual_config(),
        );
        site.create_in(&management);
        management.create(&site.kubeconfig_secret(&server.kubeconfig_at(address)));
    };
    let measure = |what: &str, rounds: usize, verdicts: &str| {
        let mut samples = Samples::default();
        for _ in 0..rounds {
            let output = samples.time(|| plugin(&management, "upgrade-plan -A").env("KUBECONFIG", &kubeconfig).run());
            let totals =
                output.stdout.lines().find(|line| line.contains(" clusters: ")).unwrap_or_else(|| panic!("{output}"));
            assert!(totals.starts_with(verdicts), "{totals}");
        }
        let kib = peak_kib_of(plugin(&management, "upgrade-plan -A -o json").env("KUBECONFIG", &kubeconfig));
        println!("{what}: {:.2?}, {} MiB", samples.median(), kib / 1024);
        samples.median()
    };

    (0..20).for_each(|number| add(number, &distances[number % 3].address));
    measure("20 clusters", 5, "20 clusters: 20 up to date");
    (20..LIVING).for_each(|number| add(number, &distances[number % 3].address));
    let ours = measure("195 clusters", 5, "195 clusters: 195 up to date");

    let kubectl = |kubeconfig: &std::path::Path, words: &str| {
        kubectl(&management, words).env("KUBECONFIG", kubeconfig).run().success().stdout
    };
    let read_cluster = |number: usize| {
        let line = format!("get secret c{number}-kubeconfig -n team-{} -o jsonpath={{.data.value}}", number % 10);
        let encoded = kubectl(&kubeconfig, &line);
        let own = management.write_file("workload.kubeconfig", BASE64_STANDARD.decode(encoded).expect("base64"));
        kubectl_calls(true).iter().for_each(|call| drop(kubectl(&own, call)));
    };
    // This fills kubectl's discovery cache, in its favour.
    (0..3).for_each(read_cluster);
    let started = Instant::now();
    (0..LIVING).step_by(STRIDE).for_each(read_cluster);
    let theirs = started.elapsed() * STRIDE as u32;
    println!(
        "kubectl get loop, from every {STRIDE}th cluster: {theirs:.1?}; {:.0} times as long",
        theirs.div_duration_f64(ours)
    );

    let (closed, silent) = (Port::reserve(), silent_server());
    let dead = [closed.to_string(), silent.local_addr().expect("an address").to_string()];
    (LIVING..200).for_each(|number| add(number, &dead[number % 2]));
    measure("200 clusters, 2 refusing and 3 silent", 1, "200 clusters: 5 unknown, 195 up to date");
}
