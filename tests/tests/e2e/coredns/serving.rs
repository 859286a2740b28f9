//! A customised kubeadm 1.21 cluster is upgraded, and the real CoreDNS then serves from it.

use std::{net::UdpSocket, process::Command, time::Duration};

use kcp_tests::{Daemon, Kubernetes, Run, http::Client, paths, tools, wait_for, wait_until};
use serde_json::{Value, json};

use super::site::Site;

const INSIDE: &str = "KCP_INSIDE_NETWORK_NAMESPACE";

/// The Corefile names port 53 and the machine's resolver, so all of this runs in a network of its own.
#[test]
fn the_upgraded_objects_serve_with_the_real_coredns() {
    if std::env::var_os(INSIDE).is_some() {
        return upgrade_and_serve();
    }
    // Python is there already for installing the tools, which `ip` may not be.
    let loopback_up =
        "import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 0x41))";
    let mut again = Command::new("unshare");
    again
        .args(["-Urn", "sh", "-c", r#"python3 -c "$0" && exec "$@""#, loopback_up])
        .arg(std::env::current_exe().unwrap());
    again.args(["--exact", std::thread::current().name().unwrap()]).env(INSIDE, "1").run().success().says("1 passed");
}

fn differences(path: String, before: &Value, after: &Value, found: &mut Vec<String>) {
    match (before, after) {
        _ if before == after => {}
        (Value::Object(old), Value::Object(new)) => {
            let keys = old.keys().chain(new.keys().filter(|key| !old.contains_key(*key)));
            let is_the_servers = |key: &&String| {
                ["status", "managedFields", "resourceVersion", "generation", "deployment.kubernetes.io/revision"]
                    .contains(&key.as_str())
            };
            keys.filter(|key| !is_the_servers(key))
                .for_each(|key| differences(format!("{path}/{key}"), &before[key], &after[key], found));
        }
        (Value::Array(old), Value::Array(new)) => {
            (0..old.len().max(new.len()))
                .for_each(|index| differences(format!("{path}/{index}"), &before[index], &after[index], found));
        }
        _ => found.push(path),
    }
}

fn address_of(name: &str) -> Option<[u8; 4]> {
    let mut query = vec![0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0];
    query.extend(name.split('.').flat_map(|label| [label.len() as u8].into_iter().chain(label.bytes())));
    query.extend([0, 0, 1, 0, 1]);
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(2))).unwrap();
    socket.send_to(&query, "127.0.0.1:53").unwrap();
    let mut reply = [0; 512];
    let length = socket.recv(&mut reply).ok()?;
    (reply[7] == 1).then(|| reply[length - 4..length].try_into().unwrap())
}

fn upgrade_and_serve() {
    let site = Site::new(Kubernetes::V1_21);
    let cluster = &site.cluster;
    let corefile = format!(
        "# Owned by the platform team.\n{}corp.example:53 {{\n  forward . 192.0.2.53 # the office\n}}\n",
        site.key("Corefile")
    );
    let labels = json!({"labels": {"team": "platform"}});
    cluster.merge_patch(
        paths::COREDNS_CONFIG_MAP,
        &json!({"metadata": labels, "data": {"Corefile": corefile, "extra.hosts": "192.0.2.9 printer\n"}}),
    );
    let custom_rule =
        json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["zones"], "verbs": ["get"]});
    cluster.json_patch(paths::COREDNS_ROLE, &json!([{"op": "add", "path": "/rules/-", "value": custom_rule}]));
    cluster.merge_patch(paths::COREDNS_DEPLOYMENT, &json!({"metadata": labels}));
    let memory = "/spec/template/spec/containers/0/resources/limits/memory";
    cluster.json_patch(paths::COREDNS_DEPLOYMENT, &json!([{"op": "replace", "path": memory, "value": "1Gi"}]));
    site.wait_for_rollout();

    let objects = || {
        let [deployment, files, role, config] =
            [paths::COREDNS_DEPLOYMENT, paths::COREDNS_CONFIG_MAP, paths::COREDNS_ROLE, paths::KUBEADM_CONFIG]
                .map(|path| cluster.get(path));
        json!({"deployment": deployment, "files": files, "role": role, "kubeadm": config})
    };
    let before = objects();
    cluster.kcp(&["coredns-apply", "--to", "v1.8.4", "--yes", "--settle", "1s"]).success().says("Applied.");
    let mut changed = Vec::new();
    differences(String::new(), &before, &objects(), &mut changed);
    assert_eq!(
        changed,
        ["/deployment/spec/template/spec/containers/0/image", "/role/rules/3", "/kubeadm/data/ClusterConfiguration"]
    );
    let settings = |objects: &Value| objects["kubeadm"]["data"]["ClusterConfiguration"].as_str().unwrap().to_owned();
    assert_eq!(
        settings(&objects()),
        settings(&before).replace("  type: CoreDNS\n", "  type: CoreDNS\n  imageTag: v1.8.4\n")
    );
    assert_eq!(site.image(), "k8s.gcr.io/coredns/coredns:v1.8.4");

    let kubeconfig = cluster.service_account_kubeconfig("kube-system", "coredns");
    let local = site
        .key("Corefile")
        .replace("pods insecure", &format!("pods insecure\nkubeconfig {} test", kubeconfig.display()));
    let mut coredns =
        Daemon::start(tools::isolated(tools::coredns()).arg("-conf").arg(cluster.write_file("Corefile", local)));
    let http = Client::trusting("");
    coredns.wait_until("it is ready", || {
        http.get("http://127.0.0.1:8181/ready").is_ok_and(|response| response.is_success())
    });
    // What the rule about a probe's path rests on.
    for (path, status) in [("8080/health?x", 200), ("8080/healthz", 404), ("8080/health/", 404), ("8181/", 404)] {
        assert_eq!(http.get(&format!("http://127.0.0.1:{path}")).unwrap().status, status, "{path}");
    }
    assert_eq!(wait_for("an answer", || address_of("kube-dns.kube-system.svc.cluster.local")), [10, 96, 0, 10]);

    cluster.kcp(&["coredns-rollback", "--yes", "--settle", "0"]).success();
    wait_until("the earlier image", || site.image() == "k8s.gcr.io/coredns/coredns:v1.8.0");
    assert_eq!((site.key("Corefile"), settings(&objects())), (corefile, settings(&before)));
}
