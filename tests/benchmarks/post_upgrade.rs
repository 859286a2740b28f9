//! The post-upgrade commands, and `upgrade-plan` for one cluster, beside kubectl.

use kcp_tests::{
    Cluster, Kubernetes, Run,
    post_upgrade::{APPROVAL, CLUSTER_INFO, CONTROL_PLANE, MASTER, node},
    timing::{Samples, side_by_side},
};

use crate::compare::{kubectl, kubectl_reading, plugin, print_heading, print_row, running};

const EXPORT: &str =
    "get clusterroles,clusterrolebindings,roles,rolebindings,configmaps,nodes,deployments,services -A -o yaml";

/// The fewest `kubectl get` calls that read what the planners do, with CoreDNS's objects or without.
pub fn kubectl_calls(with_coredns: bool) -> [String; 3] {
    let bindings = [
        "kubelet-bootstrap",
        "node-autoapprove-bootstrap",
        "node-autoapprove-certificate-rotation",
        "get-nodes",
        "cluster-admins",
        "apiserver-kubelet-client",
    ];
    let bindings = bindings.map(|name| format!("clusterrolebinding/kubeadm:{name}")).join(" ");
    let coredns = "deploy/coredns svc/kube-dns clusterrole/system:coredns clusterrolebinding/system:coredns";
    let calls = [
        format!(
            "-n kube-system clusterrole/kubeadm:get-nodes clusterrolebinding/kubectl-kcp:{APPROVAL} {bindings} {}",
            if with_coredns { coredns } else { "" }
        ),
        format!("-n kube-public role/{CLUSTER_INFO} rolebinding/{CLUSTER_INFO}"),
        "-n kube-system configmaps,roles,rolebindings,nodes".to_owned(),
    ];
    calls.map(|call| format!("get -o json --ignore-not-found {call}"))
}

pub fn beside_kubectl() {
    let cluster = Cluster::whole(Kubernetes::V1_34);
    let mut created = 0;
    print_heading();
    for nodes in [10, 100, 1000] {
        for number in std::mem::replace(&mut created, nodes)..nodes {
            cluster.create(&node(&format!("old-{number}"), "v1.34.3", &[MASTER, CONTROL_PLANE, "old"], &[MASTER]));
        }
        let export = cluster.write_file("export.yaml", kubectl(&cluster, EXPORT).run().success().stdout);
        for (command, with_coredns) in [("post-upgrade-plan", false), ("upgrade-plan", true)] {
            let mut calls = kubectl_calls(with_coredns).map(|call| running(kubectl(&cluster, &call)));
            let live = side_by_side(
                7,
                [&mut running(plugin(&cluster, command)), &mut || calls.iter_mut().for_each(|call| call())],
            );
            print_row(&format!("`{command}`, {nodes} Nodes"), live);
            let mut from_files = plugin(&cluster, command);
            from_files.arg("-f").arg(&export);
            print_row(
                &format!("`{command} -f`, {nodes} Nodes"),
                side_by_side(7, [&mut running(from_files), &mut kubectl_reading(&export)]),
            );
        }
        // kubectl would spend the time in its own rate limit.
        if nodes <= 100 {
            print_row(&format!("`post-upgrade-apply`, {nodes} Nodes"), relabelling(&cluster));
        }
    }
}

/// kubectl takes one call for all the Nodes, and checks nothing.
fn relabelling(cluster: &Cluster) -> [Samples; 2] {
    let mut samples = <[Samples; 2]>::default();
    let mut contenders = [
        running(plugin(cluster, "post-upgrade-apply --only master-label --yes")),
        running(kubectl(cluster, &format!("label nodes -l {MASTER} {MASTER}-"))),
    ];
    for _ in 0..7 {
        for (work, samples) in contenders.iter_mut().zip(&mut samples) {
            samples.time(work);
            kubectl(cluster, &format!("label nodes -l old {MASTER}=")).run().success().says("labeled");
        }
    }
    samples
}
