//! What the Corefiles have around them: a real API server, files, and marked upstreams.

use std::{fs, net::SocketAddr};

use hickory_proto::op::ResponseCode;
use kcp_shared::corefile::{Contents, Environment, Imported, resolution::Outcome};
use kcp_tests::{
    Cluster, Daemon, Kubernetes, Port,
    tools::{self, Coredns},
};
use serde_json::json;

use crate::{
    generate::{Corefile, FILES},
    wire::start_upstream,
};

const NAMESPACES: [&str; 3] = ["default", "kube-system", "prod"];
const SERVICES: [&str; 3] = ["kubernetes.default.", "kube-dns.kube-system.", "web.prod."];

pub struct World {
    _cluster: Cluster,
    pub files: Files,
}

pub struct Files {
    folder: String,
    kubeconfig: String,
    /// The last one knows no name.
    upstreams: [SocketAddr; 4],
}

impl World {
    pub fn start() -> Self {
        let cluster = Cluster::seeded(Kubernetes::V1_34);
        cluster.create(&json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": "prod" } }));
        let spec = json!({ "clusterIP": "10.96.0.80", "externalIPs": ["198.51.100.80"], "ports": [{ "port": 80 }] });
        let metadata = json!({ "name": "web", "namespace": "prod" });
        cluster.create(&json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec }));
        fs::create_dir(cluster.folder().join("zones")).unwrap();
        FILES.iter().for_each(|(name, text)| drop(cluster.write_file(name, text)));
        let [good, bad] = [ResponseCode::NoError, ResponseCode::NXDomain];
        let files = Files {
            folder: cluster.folder().display().to_string(),
            kubeconfig: cluster.kubeconfig().display().to_string(),
            upstreams: [good, good, good, bad].map(start_upstream),
        };
        Self { _cluster: cluster, files }
    }
}

impl Files {
    fn fill(&self, corefile: &Corefile, port: u16, bind: &str) -> String {
        let text = corefile.text().replace("{PORT}", &port.to_string()).replace("{BIND}", bind);
        let text = text.replace("{DIR}", &self.folder).replace("{KUBECONFIG}", &self.kubeconfig);
        self.upstreams
            .iter()
            .zip(0..)
            .fold(text, |text, (it, index)| text.replace(&format!("{{UP{index}}}"), &it.to_string()))
    }

    /// As a cluster would have it.
    pub fn for_the_model(&self, corefile: &Corefile) -> String {
        self.fill(corefile, 53, "")
    }

    /// One process serves them all, each on its own port of loopback.
    pub fn serve<'a>(
        &self,
        coredns: &Coredns,
        corefiles: impl Iterator<Item = &'a Corefile>,
        ports: &[Port],
    ) -> Daemon {
        let texts = corefiles.zip(ports).map(|(corefile, port)| self.fill(corefile, port.number(), "bind 127.0.0.1"));
        let path = format!("{}/Corefile-{}", self.folder, ports[0].number());
        fs::write(&path, texts.collect::<String>()).unwrap();
        let mut server = Daemon::start(tools::isolated(&coredns.program).args(["-conf", &path]));
        let greeting = format!("CoreDNS-{}", coredns.version);
        while !server.log().contains(&greeting) {
            assert!(server.exit_status().is_none(), "CoreDNS refuses what the checker passed: {}", server.log());
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        server
    }

    /// Whether an outcome's condition holds here, where that can be told.
    pub fn holds(&self, outcome: &Outcome) -> Option<bool> {
        let name = outcome.target.as_ref().unwrap_or(&outcome.name);
        let Some(condition) = outcome.when.as_deref() else { return Some(true) };
        match condition {
            "the Service exists" => Some(SERVICES.iter().any(|service| name.starts_with(service))),
            "the Service has an external address" => Some(name.starts_with("web.prod.")),
            "the namespace exists" => Some(name.split('.').take(2).any(|label| NAMESPACES.contains(&label))),
            "a Service or an endpoint has that address" => Some(name.starts_with("1.0.96.10.")),
            "a pod there has that address" => Some(false),
            "the reply is not NXDOMAIN" => Some(outcome.upstreams != [self.upstreams[3].to_string()]),
            _ => condition.starts_with("the client is a pod").then_some(false),
        }
    }

    fn read(&self, path: &str) -> Option<String> {
        FILES.iter().find(|(name, _)| path == format!("{}/{name}", self.folder)).map(|(_, text)| (*text).to_owned())
    }
}

impl Environment for Files {
    fn import(&self, pattern: &str) -> Imported {
        Imported::Files(Vec::from_iter(self.read(pattern).map(|text| (pattern.to_owned(), text))))
    }

    fn file(&self, path: &str, _: &str) -> Contents {
        let absent = if path == self.kubeconfig { Contents::Unknown } else { Contents::Missing };
        self.read(path).map(Contents::Text).unwrap_or(if path == "/dev/null" {
            Contents::Text(String::new())
        } else {
            absent
        })
    }

    fn files_under(&self, _: &str, _: &str) -> Option<Vec<(String, String)>> {
        Some(
            FILES
                .iter()
                .filter_map(|(name, text)| Some((name.strip_prefix("zones/")?.into(), (*text).into())))
                .collect(),
        )
    }

    fn variable(&self, _: &str) -> Option<String> {
        Some(String::new())
    }
}
