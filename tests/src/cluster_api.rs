//! Cluster API objects as the controllers of a given release leave them. No controller runs in tests.

use kcp_shared::version::Version;
use serde_json::{Value, json};

use crate::{Cluster, shared_path, wait_for};

pub const CONFIGURATION_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/kubeadm-cluster-configuration";
pub const KUBERNETES: &str = "v1.33.4";
pub const CREATED: &str = "2025-03-01T10:00:00Z";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";

/// One cluster's control plane.
#[derive(Clone)]
pub struct Site {
    pub release: Version,
    pub cluster: Value,
    pub kcp: Value,
    pub template: Value,
    /// The first ran `kubeadm init`, and the others joined.
    pub machines: [Value; 3],
    pub configs: [Value; 3],
    pub infrastructure: [Value; 3],
}

/// A KubeadmConfigSpec like those of providers' templates.
pub fn usual_config() -> Value {
    let node = json!({"criSocket": "unix:///run/containerd/containerd.sock", "kubeletExtraArgs": {"cloud-provider": "external"}});
    json!({
        "clusterConfiguration": {
            "apiServer": {"certSANs": ["localhost", "127.0.0.1"], "extraArgs": {"audit-log-maxage": "30", "profiling": "false"}},
            "controllerManager": {"extraArgs": {"cloud-provider": "external"}},
        },
        "initConfiguration": {"nodeRegistration": node},
        "joinConfiguration": {"nodeRegistration": node},
        "files": [{"path": "/etc/motd", "permissions": "0644", "content": "authorised use only\n"}],
        "preKubeadmCommands": ["swapoff -a"],
    })
}

fn merge(object: &mut Value, patch: Value) {
    json_patch::merge(object, &patch);
}

fn list_arguments(value: &mut Value) {
    for (name, value) in value.as_object_mut().into_iter().flatten() {
        match value.as_object().filter(|_| name.ends_with("xtraArgs")) {
            Some(map) => *value = map.iter().map(|(name, value)| json!({"name": name, "value": value})).collect(),
            None => list_arguments(value),
        }
    }
}

impl Site {
    /// `config` is the KCP's `kubeadmConfigSpec`. Its arguments may be maps for any release.
    pub fn new(release: &str, namespace: &str, name: &str, config: Value) -> Self {
        let release: Version = release.parse().expect("a release");
        let (is_new, api) = if release.minor >= 11 { (true, "v1beta2") } else { (false, "v1beta1") };
        let mut config = config;
        if is_new {
            list_arguments(&mut config);
        } else {
            config["format"] = config["format"].as_str().unwrap_or("cloud-config").into();
        }
        let reference = |group: &str, kind: &str, name: &str| match is_new {
            true => json!({"apiGroup": group, "kind": kind, "name": name}),
            false => {
                json!({"apiVersion": format!("{group}/{api}"), "kind": kind, "name": name, "namespace": namespace})
            }
        };
        let object = |group: &str, kind: &str, own_name: &str, spec: Value| {
            let labels = json!({"cluster.x-k8s.io/cluster-name": name});
            let metadata =
                json!({"name": own_name, "namespace": namespace, "creationTimestamp": CREATED, "labels": labels});
            json!({"apiVersion": format!("{group}/{api}"), "kind": kind, "metadata": metadata, "spec": spec})
        };
        let owned_by = |owner: &Value| {
            let (kind, name) = (&owner["kind"], &owner["metadata"]["name"]);
            let uid = "5b1d3c0e-7a44-4f0b-9d53-0c6f1e2a8b77";
            json!([{"apiVersion": owner["apiVersion"], "kind": kind, "name": name, "uid": uid, "controller": true}])
        };

        let (kcp_name, template_name) = (format!("{name}-cp"), format!("{name}-small"));
        let kcp_reference = reference("controlplane.cluster.x-k8s.io", "KubeadmControlPlane", &kcp_name);
        let cluster = object("cluster.x-k8s.io", "Cluster", name, json!({"controlPlaneRef": kcp_reference}));
        let template =
            object(INFRASTRUCTURE, "DockerMachineTemplate", &template_name, json!({"template": {"spec": {}}}));
        let made_from =
            json!({"infrastructureRef": reference(INFRASTRUCTURE, "DockerMachineTemplate", &template_name)});
        let made_from = if is_new { json!({"spec": made_from}) } else { made_from };
        let spec =
            json!({"version": KUBERNETES, "replicas": 3, "machineTemplate": made_from, "kubeadmConfigSpec": config});
        let mut kcp = object("controlplane.cluster.x-k8s.io", "KubeadmControlPlane", &kcp_name, spec);
        kcp["metadata"]["ownerReferences"] = owned_by(&cluster);

        let names = ["a", "b", "c"].map(|suffix| format!("{kcp_name}-{suffix}"));
        let part = |group: &str, kind: &str, index: usize, spec: Value| {
            let mut part = object(group, kind, &names[index], spec);
            part["metadata"]["labels"]["cluster.x-k8s.io/control-plane"] = "".into();
            part["metadata"]["creationTimestamp"] = CREATED.replace(":00:00", &format!(":0{index}:00")).into();
            part
        };
        let machines = std::array::from_fn(|index| {
            let spec = json!({
                "clusterName": name,
                "version": KUBERNETES,
                "bootstrap": {"configRef": reference("bootstrap.cluster.x-k8s.io", "KubeadmConfig", &names[index])},
                "infrastructureRef": reference(INFRASTRUCTURE, "DockerMachine", &names[index]),
            });
            let mut machine = part("cluster.x-k8s.io", "Machine", index, spec);
            machine["metadata"]["ownerReferences"] = owned_by(&kcp);
            let mut recorded = config["clusterConfiguration"].clone();
            if release.minor == 11 {
                merge(&mut recorded, json!({"marshalVersion": "v1beta2"}));
            }
            if release.minor <= 11 {
                machine["metadata"]["annotations"] = json!({CONFIGURATION_ANNOTATION: recorded.to_string()});
            }
            machine
        });
        let configs = std::array::from_fn(|index| {
            part("bootstrap.cluster.x-k8s.io", "KubeadmConfig", index, bootstrapped(release, &config, index == 0))
        });
        let infrastructure = std::array::from_fn(|index| {
            let mut machine = part(
                INFRASTRUCTURE,
                "DockerMachine",
                index,
                json!({"providerID": format!("docker:////{}", names[index])}),
            );
            machine["metadata"]["annotations"] = json!({
                "cluster.x-k8s.io/cloned-from-name": template_name,
                "cluster.x-k8s.io/cloned-from-groupkind": format!("DockerMachineTemplate.{INFRASTRUCTURE}"),
            });
            machine
        });
        Self { release, cluster, kcp, template, machines, configs, infrastructure }
    }

    pub fn usual(release: &str) -> Self {
        Self::new(release, "fleet", "prod", usual_config())
    }

    pub fn is_v1beta2(&self) -> bool {
        self.release.minor >= 11
    }

    /// A merge patch to the KCP's `kubeadmConfigSpec`. In v1beta2 a map of arguments replaces the list.
    pub fn edit_config(&mut self, mut patch: Value) {
        if self.is_v1beta2() {
            list_arguments(&mut patch);
        }
        merge(&mut self.kcp["spec"]["kubeadmConfigSpec"], patch);
    }

    /// The KCP as Git holds it.
    pub fn manifest(&self) -> Value {
        let mut manifest = self.kcp.clone();
        merge(
            &mut manifest,
            json!({"metadata": {"creationTimestamp": null, "ownerReferences": null, "labels": null}, "status": null}),
        );
        merge(&mut manifest["spec"], json!({"kubeadmConfigSpec": {"format": null}}));
        manifest
    }

    /// An object set to `null` is left out.
    pub fn objects(&self) -> Vec<Value> {
        let parts = self.machines.iter().chain(&self.configs).chain(&self.infrastructure);
        [&self.cluster, &self.template, &self.kcp]
            .into_iter()
            .chain(parts)
            .filter(|it| !it.is_null())
            .cloned()
            .collect()
    }

    pub fn create_in(&self, management: &Cluster) {
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.kcp["metadata"]["namespace"]}});
        management.apply(&namespace);
        self.objects().iter().for_each(|object| drop(management.create(object)));
    }

    /// The Secret through which Cluster API reaches the workload cluster.
    pub fn kubeconfig_secret(&self, kubeconfig: &str) -> Value {
        let name = format!("{}-kubeconfig", self.cluster["metadata"]["name"].as_str().expect("a name"));
        let metadata = json!({"name": name, "namespace": self.kcp["metadata"]["namespace"]});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "cluster.x-k8s.io/secret", "stringData": {"value": kubeconfig}})
    }
}

/// What KCP and the bootstrap controller make of KCP's spec for one Machine.
fn bootstrapped(release: Version, config: &Value, is_first: bool) -> Value {
    let mut spec = config.clone();
    if release.minor >= 8 && spec["clusterConfiguration"]["featureGates"]["ControlPlaneKubeletLocalMode"].is_null() {
        merge(&mut spec, json!({"clusterConfiguration": {"featureGates": {"ControlPlaneKubeletLocalMode": true}}}));
    }
    let block = if is_first { "initConfiguration" } else { "joinConfiguration" };
    if is_first {
        merge(
            &mut spec,
            json!({"joinConfiguration": null, "clusterConfiguration": {"controlPlaneEndpoint": "192.0.2.10:6443"}}),
        );
    } else {
        let discovery =
            json!({"bootstrapToken": {"token": "k3x9qa.7f2m1c8d4e6b0z5w", "apiServerEndpoint": "192.0.2.10:6443"}});
        merge(&mut spec, json!({"initConfiguration": null, block: {"controlPlane": {}, "discovery": discovery}}));
    }
    if release.minor <= 10 {
        let policy = spec[block]["nodeRegistration"]["imagePullPolicy"].as_str().unwrap_or("IfNotPresent").to_owned();
        merge(&mut spec, json!({block: {"nodeRegistration": {"imagePullPolicy": policy}}}));
        if is_first {
            let found = json!({"clusterName": "prod", "kubernetesVersion": KUBERNETES, "networking": {"podSubnet": "10.244.0.0/16"}});
            merge(&mut spec, json!({"clusterConfiguration": found}));
        }
    }
    spec
}

/// clusterctl's record of the KCP controller.
pub fn inventory(release: &str) -> Value {
    json!({
        "apiVersion": "clusterctl.cluster.x-k8s.io/v1alpha3", "kind": "Provider",
        "metadata": {"name": "control-plane-kubeadm", "namespace": "default"},
        "type": "ControlPlaneProvider", "providerName": "kubeadm", "version": release,
    })
}

/// The KCP controller's Deployment.
pub fn controller(image_pin: &str, feature_gates: &str) -> Value {
    let labels = json!({"cluster.x-k8s.io/provider": "control-plane-kubeadm"});
    let manager = json!({
        "name": "manager",
        "image": format!("registry.k8s.io/cluster-api/kubeadm-control-plane-controller{image_pin}"),
        "args": ["--leader-elect", format!("--feature-gates={feature_gates}")],
    });
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": "capi-kubeadm-control-plane-controller-manager", "namespace": "default", "labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": [manager]}}},
    })
}

/// Serves the kinds of a [`Site`] in the version `api`, with schemas that accept anything.
pub fn install_small_crds(management: &Cluster, api: &str) {
    let kinds = [
        ("cluster.x-k8s.io", "Cluster", api),
        ("cluster.x-k8s.io", "Machine", api),
        ("controlplane.cluster.x-k8s.io", "KubeadmControlPlane", api),
        ("bootstrap.cluster.x-k8s.io", "KubeadmConfig", api),
        (INFRASTRUCTURE, "DockerMachine", api),
        (INFRASTRUCTURE, "DockerMachineTemplate", api),
        ("clusterctl.cluster.x-k8s.io", "Provider", "v1alpha3"),
    ];
    install(management, kinds.map(|(group, kind, version)| small_crd(group, kind, version)));
}

pub fn small_crd(group: &str, kind: &str, version: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    })
}

/// Cluster API's own CRDs of a minor, such as `v1.14`, if they are at hand.
pub fn real_crds(minor: &str) -> Option<Vec<Value>> {
    let files = std::fs::read_dir(shared_path(&format!("data/cluster-api/crds/{minor}"))?).expect("a folder of CRDs");
    let read = |file: std::io::Result<std::fs::DirEntry>| {
        let text = std::fs::read_to_string(file.expect("an entry").path()).expect("a CRD");
        serde_saphyr::from_str(&text).expect("YAML")
    };
    Some(files.map(read).collect())
}

/// Creates CRDs, and waits until each is served and in discovery.
pub fn install(management: &Cluster, crds: impl IntoIterator<Item = Value>) {
    let crds: Vec<_> = crds.into_iter().map(|crd| management.create(&crd)).collect();
    for crd in crds {
        let spec = &crd["spec"];
        let versions = spec["versions"].as_array().expect("versions");
        let stored = versions.iter().find(|version| version["storage"] == true).expect("a storage version");
        let [group, version] = [&spec["group"], &stored["name"]].map(|text| text.as_str().expect("text"));
        management.path_of(
            &json!({"apiVersion": format!("{group}/{version}"), "kind": spec["names"]["kind"], "name": "any"}),
        );
        wait_for("the group to be listed", || {
            management.get("/apis")["groups"].as_array()?.iter().any(|listed| listed["name"] == group).then_some(())
        });
    }
}

/// How many requests with this verb the API server has served for a resource, its own included.
pub fn requests_for(management: &Cluster, resource: &str, verb: &str) -> u64 {
    let metrics = management.request("GET", "/metrics", "text/plain", None).text;
    let labels = [format!("resource=\"{resource}\""), format!("verb=\"{verb}\"")];
    let samples = metrics
        .lines()
        .filter(|line| line.starts_with("apiserver_request_total{") && labels.iter().all(|label| line.contains(label)));
    samples.filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok()).sum()
}
