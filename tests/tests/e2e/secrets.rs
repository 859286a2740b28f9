//! A secret in every place that can hold one, every command in every output form, and no secret in any output.

use std::{cell::RefCell, collections::BTreeSet, fs, path::Path, process::Command};

use base64::prelude::{BASE64_STANDARD, Engine};
use kcp_tests::{
    Cluster, Kubernetes, Output, Port, Run,
    cluster_api::{Site as ControlPlane, install_small_crds, usual_config},
    http::Response,
    kubelet::Fate,
    management::{
        Management,
        releases::{CLUSTER_API, CORE, Releases},
    },
    paths,
    post_upgrade::{bearer, config_map, holds_token_secret, rbac_of_1_7, token},
    proxy::{Proxy, refusal},
    tools,
};
use serde_json::{Value, json};

use crate::coredns::site::{OLD_COREFILE, Site};

/// Every planted secret starts so, and goes on with its place.
const MARK: &str = "hunter2";
const FORMS: [&str; 6] = ["text", "json", "yaml", "manifests", "markdown", "github"];

/// Collects the leaks of the commands that it runs.
#[derive(Default)]
struct Audit {
    leaks: RefCell<Vec<String>>,
    commands: RefCell<BTreeSet<String>>,
}

impl Audit {
    /// Runs a command line in each form that it has, and returns its output as text.
    fn run(&self, line: &str, command: impl Fn() -> Command) -> Output {
        self.commands.borrow_mut().extend(line.split(' ').next().map(str::to_owned));
        let [as_text, ..] = FORMS.map(|form| self.once(&format!("{line} -o {form}"), command()));
        as_text
    }

    fn once(&self, line: &str, mut command: Command) -> Output {
        let output = command.args(line.split_whitespace()).run();
        let printed = format!("{}{}", output.stdout, output.stderr);
        assert!((0..=3).contains(&output.code), "{output}");
        let encoded = BASE64_STANDARD.encode(&MARK[..6]);
        let leaks = printed.lines().filter(|it| it.contains(MARK) || it.contains(&encoded) || holds_token_secret(it));
        self.leaks.borrow_mut().extend(leaks.map(|leak| format!("{line}\n    {}", leak.trim())));
        output
    }
}

fn corefile() -> String {
    let plugins = "\troute53 example.org:Z1 {\n\t\taws_access_key AKIA hunter2-route53\n\t}\n\
                   \tetcd example.net {\n\t\tendpoint https://root:hunter2-url@192.0.2.1:2379\n\
                   \t\tcredentials root hunter2-etcd\n\t\tupstream\n\t}\n\
                   \t# aws_access_key AKIA hunter2-commented\n";
    OLD_COREFILE.replace("\tready\n", &format!("\tready\n{plugins}"))
}

fn plant(object: &mut Value) {
    if object["kind"] == "Deployment" {
        let pod = &mut object["spec"]["template"];
        pod["metadata"]["annotations"] = json!({"example.com/api-token": "hunter2-annotation"});
        pod["spec"]["containers"][0]["env"] = json!([
            {"name": "AWS_SECRET_ACCESS_KEY", "value": "hunter2-env"},
            {"name": "HTTPS_PROXY", "value": "http://me:hunter2-env-url@proxy.example"},
        ]);
        let sidecar = json!({"name": "exporter", "image": "exporter", "args": ["--token", "hunter2-flag"]});
        pod["spec"]["containers"].as_array_mut().unwrap().push(sidecar);
    } else if object["data"]["Corefile"].is_string() {
        object["data"]["Corefile"] = corefile().into();
        object["data"]["db-password"] = "hunter2-key".into();
        object["data"]["tls"] = "-----BEGIN PRIVATE KEY-----\nhunter2-pem\n-----END PRIVATE KEY-----\n".into();
    } else if object["data"]["ClusterConfiguration"].is_string() {
        object["data"]["ClusterConfiguration"] = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n\
            kubernetesVersion: v1.34.3\n\
            apiServer:\n  extraArgs:\n  - {name: oidc-client-secret, value: hunter2-flow}\n\
            \x20 - value: https://admin:hunter2-servers@192.0.2.9\n    name: etcd-servers\n\
            dns: {}\nscheduler: {extraEnvs: [{name: VAULT_TOKEN, value: hunter2-near}]}\n\
            imageRepository: k8s.gcr.io\nfeatureGates:\n  IPv6DualStack: true\n"
            .into();
        object["data"]["ClusterStatus"] = "token: hunter2-status\n".into();
    }
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": object.to_string()});
    object["metadata"]["annotations"] = applied;
}

fn plugin(cluster: &Cluster) -> Command {
    cluster.aim(tools::isolated(tools::plugin()))
}

fn writer(cluster: &Cluster, kubeconfig: &Path) -> Command {
    let mut command = plugin(cluster);
    command.env("KUBECONFIG", kubeconfig);
    command
}

fn in_a_kubeadm_cluster(audit: &Audit, site: &Site) {
    let cluster = &site.cluster;
    site.reset_with(plant);
    rbac_of_1_7().iter().for_each(|object| drop(cluster.create(object)));
    cluster.create(&token("plain1", true, None));
    cluster.create(&config_map("kubelet-config-1.23", json!({"kubelet": "staticPodURLHeader: {a: [hunter2-pods]}\n"})));
    let lists = "get deploy,cm,secrets,roles,rolebindings,clusterroles,clusterrolebindings -A -o yaml";
    let dump = cluster.kubectl(&Vec::from_iter(lists.split(' '))).success().stdout;
    assert!(dump.contains("hunter2-route53") && dump.contains(&bearer("plain1")[7..]));
    let dump = cluster.write_file("dump.yaml", dump);

    let live = || plugin(cluster);
    for source in [String::new(), format!("-f {}", dump.display())] {
        audit.run(&format!("coredns-plan --to v1.8.4 --new-defaults {source}"), live).success().says("<hidden>");
        audit.run(&format!("post-upgrade-plan {source}"), live).says("imageRepository").says("kubelet-config");
        audit.run(&format!("upgrade-plan --kubernetes-version 1.35 {source}"), live);
        audit.run(&format!("corefile-check --coredns-version 1.8.4 {source}"), live).exits(1);
        audit.run(&format!("corefile-trace a.example.net {source}"), live).says("etcd example.net");
    }
    let without = cluster.write_file("without.Corefile", OLD_COREFILE);
    audit.run(&format!("corefile-diff {}", without.display()), live).says("example.net");

    // A policy that quotes the object that it refuses, and pods that log what they were given.
    let objects = [paths::COREDNS_CONFIG_MAP, paths::COREDNS_DEPLOYMENT, paths::KUBEADM_CONFIG];
    let objects = objects.map(|path| (path, cluster.get(path)));
    let quoting = Proxy::start(cluster, move |request| {
        match objects
            .iter()
            .find(|(path, _)| request.method == "PATCH" && request.path.starts_with(&format!("{path}?")))
        {
            Some((_, object)) => refusal(403, &format!("denied by policy: {object}")),
            None => request.forward(),
        }
    });
    let logging = Proxy::start(cluster, |request| {
        if !request.path.contains("/log?") {
            return request.forward();
        }
        let text = "dial https://root:hunter2-log@192.0.2.1 failed\nusing password=hunter2-logged\n".to_owned();
        Some(Response { status: 200, headers: Default::default(), text })
    });
    for line in ["coredns-apply -y --to v1.8.4", "post-upgrade-apply -y --only image-repository"] {
        audit.run(line, || writer(cluster, &quoting.kubeconfig)).exits(1).says("denied by policy");
    }
    *site.new_pods.lock().unwrap() = Fate::CrashLoop;
    // Rollouts take time, and YAML is made from the same envelope as JSON.
    for form in ["text", "json"] {
        let line = format!("coredns-apply -y --to v1.8.4 -o {form}");
        audit.once(&line, writer(cluster, &logging.kubeconfig)).exits(1).says("| dial");
    }
    *site.new_pods.lock().unwrap() = Fate::Ready;
    audit.once("coredns-apply -y --to v1.8.4 --settle 0 -o json", plugin(cluster)).success();
    audit.run("coredns-rollback --dry-run=server", || plugin(cluster)).success();
    audit.once("coredns-rollback -y --settle 0", plugin(cluster)).success();
    audit.run("post-upgrade-apply --dry-run=server", || plugin(cluster));
}

fn under_a_control_plane(audit: &Audit, management: &Cluster, workload: &Site) {
    let config = |secret: &str| {
        let mut config = usual_config();
        let planted = json!({
            "files": [{"path": "/etc/cloud.conf", "content": secret}],
            "preKubeadmCommands": [format!("login {secret}")],
            "users": [{"name": "ops", "passwd": secret}],
            "clusterConfiguration": {"apiServer": {"extraArgs": [{"name": "oidc-client-secret", "value": secret}]}},
            "joinConfiguration": {"discovery": {"bootstrapToken": {"token": secret}}},
        });
        json_patch::merge(&mut config, &planted);
        ControlPlane::new("v1.14.0", "default", "edge", config)
    };
    let site = config("hunter2-old");
    site.create_in(management);
    let proposed = management.write_file("proposed.json", config("hunter2-new").manifest().to_string());
    let admin = fs::read_to_string(workload.cluster.kubeconfig()).unwrap();
    let wrong_token = admin.replace(workload.cluster.token(), "hunter2-secret");
    for kubeconfig in [&admin, &wrong_token, "users: [{user: {token: hunter2-broken"] {
        management.apply(&site.kubeconfig_secret(kubeconfig));
        for line in [
            "coredns-plan edge-cp --to v1.8.4",
            "coredns-apply edge-cp --to v1.8.4 --dry-run=server",
            "post-upgrade-plan edge-cp",
            "upgrade-plan -A --kubernetes-version 1.34.3",
        ] {
            audit.run(line, || plugin(management));
        }
    }
    let line = format!("rollout-plan --proposed {}", proposed.display());
    audit.run(&line, || plugin(management)).says("files");
}

fn in_providers(audit: &Audit) {
    let site = Management::start(Releases::small());
    let secret = "---\napiVersion: v1\nkind: Secret\nmetadata: {name: cloud, namespace: capi-system}\n\
                  stringData: {cloud: '${CLOUD}', built-in: hunter2-literal}\n";
    for version in CLUSTER_API {
        site.releases.edit(&CORE, version, |text| text.replace("\"$$HOME\"", "'${LOGIN}'") + secret);
    }
    fs::create_dir(site.cluster.folder().join("cluster-api")).unwrap();
    std::os::unix::fs::symlink(site.releases.config(), site.cluster.folder().join("cluster-api/clusterctl.yaml"))
        .unwrap();
    let command = || {
        let mut command = plugin(&site.cluster);
        command.env("XDG_CONFIG_HOME", site.cluster.folder());
        command.env("CLOUD", "hunter2-cloud").env("LOGIN", "hunter2-login").env("GITHUB_TOKEN", "hunter2-github");
        command
    };
    site.with_pods(|| {
        audit.run("cert-manager-plan --diff", command);
        audit.run("cert-manager-apply --yes", command).success();
        for version in CLUSTER_API {
            let providers = format!("--core cluster-api:{version} --bootstrap - --control-plane -");
            audit.run(&format!("providers-plan --diff {providers}"), command).success();
            audit.run(&format!("providers-apply --yes {providers}"), command).success();
        }
    });
    let closed = Port::reserve();
    for url in
        [format!("http://{closed}/c.yaml?private_token=hunter2-query"), format!("http://me:hunter2-config@{closed}")]
    {
        for command in ["providers-plan", "cert-manager-plan", "upgrade-plan"] {
            audit.run(&format!("{command} --config {url}"), || plugin(&site.cluster));
        }
    }
    let text = fs::read_to_string(site.releases.config()).unwrap();
    let serving = Proxy::start(&site.cluster, move |_| {
        Some(Response { status: 200, headers: Default::default(), text: text.clone() })
    });
    let served = fs::read_to_string(&serving.kubeconfig).unwrap().parse::<Value>().unwrap();
    let url = served["clusters"][0]["cluster"]["server"].as_str().unwrap();
    site.cluster.delete("/apis/apps/v1/namespaces/cert-manager/deployments/cert-manager");
    let line = format!("cert-manager-plan --config={url}/c.yaml?private_token=hunter2-hint");
    audit.run(&line, || plugin(&site.cluster)).says("$CONFIG_URL");

    let url = format!("https://ci:hunter2-repository@{closed}/api/v4/projects/a/packages/generic/b/v1.0.0/c.yaml");
    site.releases.configure(&json!({"providers": [{"name": "private", "type": "InfrastructureProvider", "url": url}]}));
    audit.run("providers-plan --infrastructure private", command).exits(1);
}

fn in_the_connection(audit: &Audit, cluster: &Cluster) {
    let exec = |script: &str| {
        let api = "client.authentication.k8s.io/v1";
        let env = json!([{"name": "KEY", "value": "hunter2-exec-env"}]);
        json!({"exec": {"apiVersion": api, "command": "sh", "args": ["-c", script], "env": env, "interactiveMode": "Never"}})
    };
    for user in [
        exec("echo hunter2-bare"),
        exec(r#"echo A new version is out; echo '{"status": {"token": "hunter2-after-notice"}}'"#),
        exec(r#"echo '{"status": {"token": "hunter2-x", "expirationTimestamp": "hunter2-time"}}'"#),
        exec("echo hunter2-failed; exit 1"),
        json!({"token": "hunter2-refused"}),
        json!({"token": {"hunter2-misshapen": 1}}),
        json!({"client-certificate-data": "hunter2-not-base64", "client-key-data": "hunter2-nor-this"}),
        json!({"auth-provider": {"name": "oidc", "config": {"id-token": "hunter2-id", "client-secret": "hunter2-oidc"}}}),
    ] {
        let kubeconfig = cluster.write_kubeconfig("planted", user);
        for line in ["coredns-plan", "upgrade-plan --contexts test"] {
            audit.run(&format!("{line} --kubeconfig {}", kubeconfig.display()), || plugin(cluster));
        }
    }
    let closed = Port::reserve();
    for proxy in
        ["me:hunter2-a@HOST", "socks4://me:hunter2-b@HOST", "http://me:hunter2/c@HOST", "socks5://me:hunter2 d@HOST"]
    {
        let with_proxy = || {
            let mut command = plugin(cluster);
            command.env("HTTPS_PROXY", proxy.replace("HOST", &closed.to_string()));
            command
        };
        audit.run(&format!("coredns-plan --server https://0.0.0.0:{}", closed.number()), with_proxy).exits(2);
    }
    let server = cluster.url().replace("://", "://me:hunter2-server@");
    let open = Proxy::start(cluster, |request| request.forward());
    let through = fs::read_to_string(&open.kubeconfig).unwrap().parse::<Value>().unwrap();
    let through = through["clusters"][0]["cluster"]["server"].as_str().unwrap().replace("://", "://me:hunter2-hint@");
    for flags in [
        format!("--server {server} -v=6"),
        format!("-s{through} --token=hunter2-token"),
        format!("--server={through} --username me --password hunter2-password"),
    ] {
        for line in ["coredns-plan --to v1.8.4", "post-upgrade-plan", "upgrade-plan --kubernetes-version 1.35"] {
            audit.run(&format!("{line} {flags}"), || plugin(cluster));
        }
    }
}

fn in_files(audit: &Audit, cluster: &Cluster) {
    let broken = [
        ("Corefile", corefile().replace("credentials root", "credentials root extra")),
        ("Corefile", corefile().replace("aws_access_key AKIA hunter2-route53", "aws_acess_key AKIA hunter2-misspelt")),
        ("Corefile", corefile().replace("root hunter2-etcd", "root \"hunter2-unclosed")),
        ("Corefile", corefile().replace("192.0.2.53", "https://me:hunter2-upstream@dns.example")),
        ("Corefile", corefile().replace("192.0.2.53", "{$DB_PASSWORD}")),
        ("broken.yaml", "kind: Secret\nstringData: {password: [hunter2-yaml}\n".to_owned()),
        ("broken.json", r#"{"kind": "Secret", "password": hunter2-json}"#.to_owned()),
    ];
    for (name, text) in broken {
        let file = cluster.write_file(name, text);
        let (file, plugin) = (file.display(), || plugin(cluster));
        audit.run(&format!("corefile-check {file} --env DB_PASSWORD=hunter2-variable"), plugin);
        audit.run(&format!("coredns-plan -f {file}"), plugin);
        audit.run(&format!("corefile-trace example.com {file} --env DB_PASSWORD=hunter2-variable"), plugin);
        audit.run(&format!("corefile-diff {file} {file} --from 1.6.7 --to 1.8.4"), plugin);
        // Without these flags its output is the migrated file itself.
        let migrate = format!("corefile-migrate {file} --from 1.6.7 --to 1.8.4");
        audit.once(&format!("{migrate} --diff"), plugin());
        audit.run(&format!("{migrate} --write"), plugin);
    }
    // These load, so their lines are quoted in a route and as the cause of a change.
    let plain = ".:53 {\n    kubernetes cluster.local\n    forward . 192.0.2.53\n}\n";
    let before = cluster.write_file("before.Corefile", plain);
    for upstream in [
        "https://me:hunter2-upstream@192.0.2.1",
        "192.0.2.53\n    etcd example.net { credentials root hunter2-inline\n    }",
        "192.0.2.53\n    etcd example.net {\n        endpoint https://root:hunter2-endpoint@192.0.2.1:2379\n    }",
        "192.0.2.53\n    etcd example.net { credentials root {$DB_PASSWORD}\n    }",
    ] {
        let after = cluster.write_file("after.Corefile", plain.replace("192.0.2.53", upstream));
        let (before, after, plugin) = (before.display(), after.display(), || plugin(cluster));
        let variable = "--env DB_PASSWORD=hunter2-variable";
        audit.run(&format!("corefile-trace a.example.net {after} {variable}"), plugin).says("Result");
        audit.run(&format!("corefile-diff {before} {after} {variable}"), plugin).says("→");
        audit.run(&format!("corefile-diff {after} {before} {variable}"), plugin).says("→");
    }
    audit.run("coredns-plan -f https://me:hunter2-file@example.com/dns.yaml", || plugin(cluster));
    audit.run("explain coredns-downgrade --token hunter2-unused", || plugin(cluster));
}

#[test]
fn no_command_prints_a_secret_in_any_form() {
    let audit = Audit::default();
    let site = Site::new(Kubernetes::V1_34);
    let management = Cluster::empty(Kubernetes::V1_34);
    install_small_crds(&management, "v1beta2");
    in_a_kubeadm_cluster(&audit, &site);
    under_a_control_plane(&audit, &management, &site);
    in_the_connection(&audit, &site.cluster);
    in_files(&audit, &site.cluster);
    in_providers(&audit);
    assert!(audit.leaks.borrow().is_empty(), "{}", audit.leaks.borrow().join("\n"));

    let listed = tools::isolated(tools::plugin()).args(["__complete", ""]).run().success().stdout;
    let all = listed.lines().filter_map(|line| Some(line.split_once('\t')?.0.to_owned())).filter(|name| name != "help");
    assert_eq!(*audit.commands.borrow(), all.collect());
}
