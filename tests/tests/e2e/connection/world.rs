//! One real API server with many doors, users and certificates, which says who reached it and how.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::PermissionsExt,
    process::Command,
    time::{SystemTime, UNIX_EPOCH},
};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use kcp_tests::{
    Cluster, Kubernetes, Output, Run,
    relay::{Door, Relays},
    tools, wait_for,
};
use serde_json::{Value, json};

/// Those that rcgen cannot make. `openssl` is the real one.
const CERTIFICATES: &str = r#"
printf '[req]\ndistinguished_name=none\n[none]\n' >empty.cnf; export OPENSSL_CONF=empty.cnf
key() { case $2 in rsa*) openssl genrsa -out $1.key ${2#rsa};; *) openssl ecparam -genkey -name $2 -out $1.key;; esac; }
authority() { key $1 $2; openssl req -x509 -key $1.key -subj /CN=$1 -addext basicConstraints=critical,CA:TRUE -addext subjectAltName=DNS:$1.test $3 -out $1.crt; }
leaf() { key $1 $2; openssl req -x509 -key $1.key -subj /CN=$1/O=system:masters -CA $3.crt -CAkey $3.key $4 -out $1.crt; }
server() { leaf $1 $2 $3 "-addext subjectAltName=DNS:$1.test $4"; }
authority other prime256v1
authority selfsigned rsa2048
authority expired prime256v1 '-not_before 20200101000000Z -not_after 20200102000000Z'
authority ca521 secp521r1
server pinned prime256v1 other
leaf api prime256v1 other '-addext subjectAltName=DNS:api.test,DNS:deep.api.test'
server p521 secp521r1 ca521 -sha512
server sha256 prime256v1 ca521 -sha256
server marked prime256v1 other '-addext basicConstraints=CA:TRUE'
leaf carol rsa2048 other '-addext extendedKeyUsage=clientAuth'
leaf dave secp521r1 other '-addext extendedKeyUsage=clientAuth'
leaf weak rsa1024 other '-addext extendedKeyUsage=clientAuth'
leaf version1 rsa2048 other -x509v1
openssl x509 -in version1.crt -noout -text | grep 'Version: 1'
cat other.crt >>ca.crt
"#;
const SERVERS: [&str; 7] = ["selfsigned", "expired", "pinned", "api", "p521", "sha256", "marked"];

/// Runs its arguments where `api.test` is this machine, and where a pod's files are if it is one.
const IN_NAMESPACE: &str = r#"
mount --bind hosts /etc/hosts
mount -t tmpfs none /var/run
if [ -n "$KUBERNETES_SERVICE_HOST" ]; then
    account=/var/run/secrets/kubernetes.io/serviceaccount
    mkdir -p $account; cp ca.crt $account; printf token-of-pod >$account/token; printf of-pod >$account/namespace
fi
exec "$@"
"#;

pub struct World {
    relays: Relays,
    pub cluster: Cluster,
    /// What `$NAME` stands for in a case.
    words: Vec<(String, String)>,
}

/// An ID token as far as a client looks at it.
fn id_token() -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    format!("e30.{}.x", BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": now + 3600}).to_string()))
}

impl World {
    pub fn new() -> Self {
        let mut cluster = Cluster::empty(Kubernetes::V1_34);
        let script = format!("openssl() {{ \"$0\" \"$@\"; }}; {CERTIFICATES}");
        tools::isolated("sh")
            .current_dir(cluster.folder())
            .args(["-ec", &script])
            .arg(tools::openssl())
            .run()
            .success();
        let read = |name: &str| fs::read_to_string(cluster.folder().join(name)).unwrap();

        let id_token = id_token();
        let users = ["alice", "bob", "pod"].map(|user| (format!("token-of-{user}"), user));
        let rows = users.into_iter().chain([(id_token.clone(), "olga")]);
        let rows: String = rows.map(|(token, user)| format!("{token},{user},{user},system:masters\n")).collect();
        cluster.write_file("tokens.csv", read("tokens.csv") + &rows);
        cluster.write_file("audit.yaml", "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]");
        cluster.write_file("hosts", "127.0.0.1 localhost api.test deep.api.test\n");
        cluster.write_file("bob.token", "token-of-bob\n");
        let mut words = vec![("ID_TOKEN".to_owned(), id_token)];
        let wrapped =
            BASE64_STANDARD.encode(read("ca.crt")).as_bytes().chunks(64).collect::<Vec<_>>().join(&b"\\n"[..]);
        words.push(("WRAPPED_CA".to_owned(), String::from_utf8(wrapped).unwrap()));

        let status = |status: Value| json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
        cluster.write_file("bob.json", status(json!({"token": "token-of-bob"})).to_string());
        let certificate = json!({"clientCertificateData": read("carol.crt"), "clientKeyData": read("carol.key")});
        cluster.write_file("carol.json", status(certificate).to_string());
        fs::create_dir(cluster.folder().join("sub")).unwrap();
        let plugin = cluster.write_file("sub/plugin", "#!/bin/sh\ncat bob.json\n");
        fs::set_permissions(plugin, fs::Permissions::from_mode(0o755)).unwrap();

        let mut flags = vec!["--audit-policy-file=audit.yaml".to_owned(), "--audit-log-path=audit.log".to_owned()];
        flags.extend(SERVERS.map(|name| format!("--tls-sni-cert-key={name}.crt,{name}.key")));
        cluster.start_api_server_with(Kubernetes::V1_34, &Vec::from_iter(flags.iter().map(String::as_str)));

        let mut relays = Relays::to(&cluster);
        for (name, door) in [
            ("main", Door::Direct),
            ("second", Door::Direct),
            ("pod", Door::Direct),
            ("proxy", Door::HttpProxy),
            ("tlsproxy", Door::HttpsProxy),
            ("socks", Door::SocksProxy),
        ] {
            words.push((name.to_uppercase(), relays.open(name, door).to_string()));
        }
        Self { relays, cluster, words }
    }

    pub fn fill(&self, text: &str) -> String {
        self.words.iter().fold(text.to_owned(), |text, (name, value)| text.replace(&format!("${name}"), value))
    }

    pub fn command(&self) -> Command {
        let mut command = tools::isolated("unshare");
        command.args(["-Urm", "sh", "-ec", IN_NAMESPACE, "sh"]).current_dir(self.cluster.folder());
        command.env("HOME", self.cluster.folder()).env("KUBECONFIG", "config");
        command
    }

    fn events(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.cluster.folder().join("audit.log")).unwrap();
        let ours = log.lines().filter(|line| line.contains(r#""userAgent":"kubectl"#));
        ours.filter_map(|line| line.parse().ok()).collect()
    }

    /// Runs the command, and tells through which doors it came and as whom the server took it.
    pub fn observe(&self, command: &mut Command) -> (Output, String) {
        let earlier = self.events().len();
        let output = command.run();
        let answered = wait_for("the audit log", || {
            let events = self.events().split_off(earlier);
            let (begun, answered): (Vec<_>, _) = events.into_iter().partition(|it| it["stage"] == "RequestReceived");
            (answered.len() >= begun.len()).then_some(answered)
        });
        let users: BTreeSet<_> = answered.iter().map(user_of).collect();
        let words: Vec<_> = self.relays.take_visits().into_iter().chain(users).collect();
        (output, if words.is_empty() { "nothing".to_owned() } else { words.join(" ") })
    }
}

fn user_of(event: &Value) -> String {
    let mut text = format!("as {}", event["user"]["username"].as_str().unwrap_or("nobody"));
    if let Some(other) = event.get("impersonatedUser") {
        text += &format!(" for {}", other.to_string().replace(",\"system:authenticated\"", "").replace('"', ""));
    }
    if event["requestURI"].as_str().unwrap().starts_with("/k8s/") {
        text += " under /k8s";
    }
    text
}
