//! Local repositories of cert-manager and providers: the real releases, or small ones of our own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::shared_path;

pub const CERT_MANAGER: [&str; 2] = ["v1.20.3", "v1.21.1"];
pub const CLUSTER_API: [&str; 2] = ["v1.13.5", "v1.14.0"];

pub struct Provider {
    pub label: &'static str,
    pub name: &'static str,
    /// As `clusterctl.yaml` and the inventory spell it.
    pub kind: &'static str,
    pub file: &'static str,
    /// What the names of its objects start with.
    pub prefix: &'static str,
    defines: (&'static str, &'static str),
}

pub const CORE: Provider = Provider {
    label: "cluster-api",
    name: "cluster-api",
    kind: "CoreProvider",
    file: "core-components.yaml",
    prefix: "capi",
    defines: ("Cluster", "cluster.x-k8s.io"),
};
pub const BOOTSTRAP: Provider = Provider {
    label: "bootstrap-kubeadm",
    name: "kubeadm",
    kind: "BootstrapProvider",
    file: "bootstrap-components.yaml",
    prefix: "capi-kubeadm-bootstrap",
    defines: ("KubeadmConfig", "bootstrap.cluster.x-k8s.io"),
};
pub const CONTROL_PLANE: Provider = Provider {
    label: "control-plane-kubeadm",
    name: "kubeadm",
    kind: "ControlPlaneProvider",
    file: "control-plane-components.yaml",
    prefix: "capi-kubeadm-control-plane",
    defines: ("KubeadmControlPlane", "controlplane.cluster.x-k8s.io"),
};
/// Only among the small releases.
pub const INFRASTRUCTURE: Provider = Provider {
    label: "infrastructure-example",
    name: "example",
    kind: "InfrastructureProvider",
    file: "infrastructure-components.yaml",
    prefix: "example",
    defines: ("ExampleMachine", "infrastructure.cluster.x-k8s.io"),
};
pub const DEFAULTS: [&Provider; 3] = [&CORE, &BOOTSTRAP, &CONTROL_PLANE];

impl Provider {
    pub fn namespace(&self) -> String {
        format!("{}-system", self.prefix)
    }

    pub fn deployment_path(&self) -> String {
        format!("/apis/apps/v1/namespaces/{}/deployments/{}-controller-manager", self.namespace(), self.prefix)
    }

    pub fn inventory_path(&self) -> String {
        format!("/apis/clusterctl.cluster.x-k8s.io/v1alpha3/namespaces/{}/providers/{}", self.namespace(), self.label)
    }

    pub fn inventory_entry(&self, version: &str) -> Value {
        let labels = json!({
            "clusterctl.cluster.x-k8s.io": "",
            "clusterctl.cluster.x-k8s.io/core": "inventory",
            "cluster.x-k8s.io/provider": self.label,
        });
        json!({
            "apiVersion": "clusterctl.cluster.x-k8s.io/v1alpha3", "kind": "Provider",
            "metadata": {"namespace": self.namespace(), "name": self.label, "labels": labels},
            "providerName": self.name, "type": self.kind, "version": version,
        })
    }
}

/// A repository, and a `clusterctl.yaml` that leaves no built-in URL in use.
pub struct Releases {
    root: PathBuf,
    scratch: TempDir,
}

impl Releases {
    /// The real ones, if they are at hand.
    pub fn real() -> Self {
        match shared_path("data/cluster-api/repository") {
            Some(root) => Self::at(Some(root)),
            None => Self::small(),
        }
    }

    pub fn small() -> Self {
        let releases = Self::at(None);
        for (index, age) in ["old", "new"].into_iter().enumerate() {
            let version = CERT_MANAGER[index];
            let text = edition(include_str!("../../examples/releases/cert-manager.yaml"), age, version);
            releases.write(&format!("cert-manager/{version}/cert-manager.yaml"), &text);
            for provider in DEFAULTS.into_iter().chain([&INFRASTRUCTURE]) {
                releases.publish(provider, CLUSTER_API[index], age, "v1beta2");
            }
        }
        releases
    }

    fn at(root: Option<PathBuf>) -> Self {
        let scratch = TempDir::with_prefix("kcp-releases-").expect("a folder");
        let root = root.unwrap_or_else(|| scratch.path().to_owned()).canonicalize().expect("a folder");
        let releases = Self { root, scratch };
        releases.configure(&json!({}));
        releases
    }

    /// Writes `clusterctl.yaml` again, with `settings` merged in.
    pub fn configure(&self, settings: &Value) {
        let root = self.root.display();
        let providers = DEFAULTS.into_iter().chain([&INFRASTRUCTURE]).map(|Provider { label, name, kind, file, .. }| {
            json!({"name": name, "type": kind, "url": format!("{root}/{label}/latest/{file}")})
        });
        let mut config = json!({
            "cert-manager": {"url": format!("{root}/cert-manager/latest/cert-manager.yaml"), "version": CERT_MANAGER[1]},
            "providers": Vec::from_iter(providers),
        });
        json_patch::merge(&mut config, settings);
        fs::write(self.config(), serde_saphyr::to_string(&config).expect("YAML")).expect("a scratch file");
    }

    /// Points a command at these releases. The API URL is one that the plugin refuses, so that even a
    /// mistake in a test cannot reach the built-in repositories.
    pub fn aim(&self, command: &mut Command) {
        command.arg("--config").arg(self.config()).env("GITHUB_API_URL", "refused").env("HOME", self.scratch.path());
    }

    pub fn config(&self) -> PathBuf {
        self.scratch.path().join("clusterctl.yaml")
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Adds a small release, of the `old` or the `new` shape. Its metadata keeps the series so far.
    pub fn publish(&self, provider: &Provider, version: &str, age: &str, contract: &str) {
        let (kind, group) = provider.defines;
        let text = edition(include_str!("../../examples/releases/provider.yaml"), age, version);
        let plural = kind.to_lowercase() + "s";
        let words = [
            ("NAME", provider.prefix),
            ("LABEL", provider.label),
            ("KIND", kind),
            ("GROUP", group),
            ("PLURAL", &plural),
        ];
        let text = words.iter().fold(text, |text, (word, value)| text.replace(&format!("@{word}@"), value));
        self.write(&format!("{}/{version}/{}", provider.label, provider.file), &text);

        let history = format!("{}/series", provider.label);
        let mut numbers = version[1..].split('.');
        let (major, minor) = numbers.next().zip(numbers.next()).expect("a version");
        let earlier = fs::read_to_string(self.root.join(&history)).unwrap_or_default();
        let series = format!("- {{major: {major}, minor: {minor}, contract: {contract}}}\n{earlier}");
        let metadata =
            format!("apiVersion: clusterctl.cluster.x-k8s.io/v1alpha3\nkind: Metadata\nreleaseSeries:\n{series}");
        self.write(&format!("{}/{version}/metadata.yaml", provider.label), &metadata);
        self.write(&history, &series);
    }

    /// Writes a file among the small releases.
    pub fn write(&self, relative: &str, text: &str) {
        let path = self.scratch.path().join(relative);
        fs::create_dir_all(path.parent().expect("a folder")).expect("a scratch folder");
        fs::write(path, text).expect("a scratch file");
    }

    pub fn components(&self, provider: &Provider, version: &str) -> String {
        fs::read_to_string(self.root.join(provider.label).join(version).join(provider.file)).expect("a release")
    }

    pub fn edit(&self, provider: &Provider, version: &str, change: impl FnOnce(String) -> String) {
        let text = change(self.components(provider, version));
        self.write(&format!("{}/{version}/{}", provider.label, provider.file), &text);
    }

    /// The objects that clusterctl would write with no variable set, made without the product's code.
    pub fn provider_objects(&self, provider: &Provider, version: &str) -> Vec<Value> {
        let text = self.components(provider, version);
        let mut parts = text.split("${");
        let first = parts.next().unwrap_or_default().to_owned();
        let text =
            parts.fold(first, |text, part| text + &part.split_once(":=").expect("a default").1.replacen('}', "", 1));
        let labels = json!({"clusterctl.cluster.x-k8s.io": "", "cluster.x-k8s.io/provider": provider.label});
        objects(&text.replace("$$", "$"), &json!({"labels": labels}))
    }

    pub fn cert_manager_objects(&self, version: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.root.join("cert-manager").join(version).join("cert-manager.yaml"));
        let marks = json!({
            "labels": {"clusterctl.cluster.x-k8s.io": "", "clusterctl.cluster.x-k8s.io/core": "cert-manager"},
            "annotations": {"cert-manager.clusterctl.cluster.x-k8s.io/version": version},
        });
        objects(&text.expect("a release"), &marks)
    }
}

fn edition(template: &str, age: &str, version: &str) -> String {
    let other = if age == "old" { "# new" } else { "# old" };
    let lines = template.lines().filter(|line| !line.ends_with(other));
    lines.map(|line| line.replace("@VERSION@", version) + "\n").collect()
}

fn objects(text: &str, metadata: &Value) -> Vec<Value> {
    let documents = text.split("\n---\n").map(|document| serde_saphyr::from_str::<Value>(document).expect("YAML"));
    let mut objects: Vec<_> = documents.filter(Value::is_object).collect();
    objects.iter_mut().for_each(|object| json_patch::merge(&mut object["metadata"], metadata));
    objects
}
