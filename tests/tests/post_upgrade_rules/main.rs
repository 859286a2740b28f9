//! The post-upgrade planner, on a cluster held in memory.

mod interruptions;
mod migrations;

use std::collections::BTreeMap;

use kcp_shared::{
    kubernetes::{Input, ObjectRef, Query, Snapshot},
    plan::{Action, Plan, Step},
    post_upgrade::{self, RepairRequest},
    version::Version,
};
use kcp_tests::post_upgrade::{APPROVAL, CLUSTER_INFO, NODE_TOKENS, binding, config_map, role};
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq)]
struct World {
    version: String,
    objects: BTreeMap<ObjectRef, Value>,
    forbidden: &'static [&'static str],
}

impl World {
    /// With all that kubeadm creates in that version.
    fn fresh(version: &str) -> Self {
        let mut world = Self { version: version.to_owned(), objects: BTreeMap::new(), forbidden: &[] };
        let (tokens, nodes) = (("Group", NODE_TOKENS), ("Group", "system:nodes"));
        let approves = |what: &str| format!("system:certificates.k8s.io:certificatesigningrequests:{what}");
        let reader = |namespace, name, subjects: &[_]| {
            [role(namespace, name, "get", "things"), binding(namespace, name, name, subjects)]
        };
        world.configure("");
        world.put([
            binding(None, "kubeadm:kubelet-bootstrap", "system:node-bootstrapper", &[tokens]),
            binding(None, APPROVAL, &approves("nodeclient"), &[tokens]),
            binding(None, "kubeadm:node-autoapprove-certificate-rotation", &approves("selfnodeclient"), &[nodes]),
        ]);
        world.put(reader(Some("kube-public"), CLUSTER_INFO, &[("User", "system:anonymous")]));
        world.put(reader(Some("kube-system"), "kubeadm:nodes-kubeadm-config", &[tokens, nodes]));
        world.put(reader(None, "kubeadm:get-nodes", &[tokens]));
        let minor = version.parse::<Version>().unwrap().minor;
        if minor >= 24 {
            world.put([config_map("kubelet-config", json!({"kubelet": "maxPods: 110\n"}))]);
            world.put(reader(Some("kube-system"), "kubeadm:kubelet-config", &[tokens, nodes]));
        }
        if minor >= 29 {
            world.put([binding(
                None,
                "kubeadm:cluster-admins",
                "cluster-admin",
                &[("Group", "kubeadm:cluster-admins")],
            )]);
        }
        world
    }

    fn configuration(&self, lines: &str) -> String {
        format!("# Ours.\nkind: ClusterConfiguration\n{lines}kubernetesVersion: v{}\n", self.version)
    }

    fn configure(&mut self, lines: &str) {
        self.put([config_map("kubeadm-config", json!({"ClusterConfiguration": self.configuration(lines)}))]);
    }

    fn put(&mut self, objects: impl IntoIterator<Item = Value>) {
        self.objects.extend(objects.into_iter().map(|object| (ObjectRef::of(&object).unwrap(), object)));
    }

    /// Of any kind.
    fn remove(&mut self, name: &str) {
        self.objects.retain(|reference, _| reference.name != name);
    }

    fn get(&self, kind: &str, name: &str) -> &Value {
        let found = self.objects.iter().find(|(reference, _)| reference.kind.kind == kind && reference.name == name);
        found.map_or(&Value::Null, |(_, object)| object)
    }

    fn plan_with(&self, request: &RepairRequest) -> Plan {
        let (stored, mut snapshot) = (Snapshot::of_files(self.objects.values().cloned()), Snapshot::of_cluster());
        loop {
            let plan = post_upgrade::plan(&snapshot, request);
            let questions = snapshot.take_questions();
            if questions.is_empty() {
                return plan.erased();
            }
            for question in questions {
                let answer = match &question {
                    Query::ServerVersion => Input::Present(json!({"gitVersion": self.version})),
                    Query::Get(ObjectRef { kind, .. }) if self.forbidden.contains(&&*kind.kind) => Input::Forbidden,
                    Query::List(selection) if self.forbidden.contains(&&*selection.kind.kind) => Input::Forbidden,
                    Query::Get(object) => self.objects.get(object).cloned().map_or(Input::Absent, Input::Present),
                    Query::List(selection) => {
                        Input::Present(json!(stored.raw_list(selection).into_present().unwrap_or_default()))
                    }
                };
                snapshot.answer(question, answer);
            }
        }
    }

    /// `target` and `only` may be empty.
    fn plan(&self, target: &str, only: &str) -> Plan {
        let only: Vec<_> = only.split_terminator(',').map(str::to_owned).collect();
        let kubernetes = Version::parse_allowing_minor(target).ok();
        self.plan_with(&RepairRequest { kubernetes, only: &only, lists_workloads: true, ..RepairRequest::default() })
    }

    fn perform(&mut self, step: &Step) {
        match &step.action {
            Action::Create { manifest } => {
                assert!(self.objects.insert(step.object.clone(), manifest.clone()).is_none())
            }
            Action::Delete { .. } => assert!(self.objects.remove(&step.object).is_some()),
            Action::Patch(patch) => {
                let object = self.objects.get_mut(&step.object).unwrap();
                assert!(patch.unmet_conditions(object).is_empty(), "{step:?}");
                json_patch::patch(object, &patch.patch).unwrap();
            }
            other => panic!("unexpected {other:?}"),
        }
    }

    /// Applies the plan, and checks that a second one would write nothing.
    fn apply(&mut self, target: &str, only: &str) -> Plan {
        let plan = self.plan(target, only);
        plan.steps.iter().for_each(|step| self.perform(step));
        assert_eq!(self.plan(target, only).steps, []);
        plan
    }
}

/// Such as `master-label held, get-nodes planned`.
fn standings(plan: &Plan) -> String {
    let facts = json!(plan.facts);
    let entries = facts["migrations"].as_array().into_iter().flatten();
    let words =
        entries.map(|entry| format!("{} {}", entry["name"].as_str().unwrap(), entry["state"].as_str().unwrap()));
    words.collect::<Vec<_>>().join(", ")
}
