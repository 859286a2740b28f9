//! A cluster's CoreDNS objects, which tests adapt, plan for and carry plans out on.

use kcp_shared::{
    coredns::{CorednsRequest, Operation, Wanted},
    corefile::Knowledge,
    kubernetes::{Input, ObjectRef, Query, Snapshot},
    plan::{Action, Finding, Plan, Step},
    yaml,
};
use serde_json::{Value, json};

pub const COREFILE: &str =
    ".:53 {\n    health\n    ready\n    kubernetes cluster.local\n    forward . /etc/resolv.conf\n}\n";

#[derive(Clone, Debug, PartialEq)]
pub struct World(pub Vec<Value>);

pub fn request() -> CorednsRequest<'static> {
    CorednsRequest::new(Knowledge::builtin())
}

pub fn to(tag: &str) -> CorednsRequest<'static> {
    CorednsRequest { to: Some(Wanted::Tag(tag.parse().unwrap())), ..request() }
}

pub fn find<'a>(plan: &'a Plan, code: &str) -> Option<&'a Finding> {
    plan.findings.iter().find(|finding| finding.code.name == code)
}

#[track_caller]
pub fn finding<'a>(plan: &'a Plan, code: &str) -> &'a Finding {
    find(plan, code).unwrap_or_else(|| panic!("no {code} in {:#?}", plan.findings))
}

impl World {
    /// With nothing to repair, if `image` is the one that kubeadm computes.
    pub fn new(kubernetes: &str, image: &str) -> Self {
        let mut world = Self(yaml::objects(include_str!("../../examples/cluster.yaml")).unwrap());
        world.container()["image"] = image.into();
        world.pod()["tolerations"] = json!([{"operator": "Exists"}]);
        world.files()["Corefile"] = COREFILE.into();
        world.rules().push(
            json!({"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": ["list", "watch"]}),
        );
        world.configure(&format!("dns: {{}}\nimageRepository: registry.k8s.io\nkubernetesVersion: v{kubernetes}\n"));
        world
    }

    pub fn object(&mut self, kind: &str, name: &str) -> &mut Value {
        self.0.iter_mut().find(|object| object["kind"] == kind && object["metadata"]["name"] == name).unwrap()
    }

    pub fn deployment(&mut self) -> &mut Value {
        self.object("Deployment", "coredns")
    }

    pub fn pod(&mut self) -> &mut Value {
        &mut self.deployment()["spec"]["template"]["spec"]
    }

    pub fn container(&mut self) -> &mut Value {
        &mut self.pod()["containers"][0]
    }

    pub fn files(&mut self) -> &mut Value {
        &mut self.object("ConfigMap", "coredns")["data"]
    }

    pub fn rules(&mut self) -> &mut Vec<Value> {
        self.object("ClusterRole", "system:coredns")["rules"].as_array_mut().unwrap()
    }

    fn settings(&mut self) -> &mut Value {
        &mut self.object("ConfigMap", "kubeadm-config")["data"]["ClusterConfiguration"]
    }

    pub fn configure(&mut self, text: &str) {
        *self.settings() = text.into();
    }

    pub fn set_dns(&mut self, fields: &str) {
        let text = self.settings().as_str().unwrap().replace("dns: {}", &format!("dns:\n  {fields}"));
        self.configure(&text);
    }

    pub fn dns(&mut self) -> Value {
        yaml::documents(self.settings().as_str().unwrap()).unwrap()[0]["dns"].take()
    }

    /// Mounts a second ConfigMap, `custom`, at /etc/coredns/custom.
    pub fn mount_custom(&mut self, data: Value) {
        self.0.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "custom", "namespace": "kube-system"}, "data": data}));
        self.pod()["volumes"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "custom", "configMap": {"name": "custom", "optional": true}}));
        self.container()["volumeMounts"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "custom", "mountPath": "/etc/coredns/custom"}));
    }

    pub fn plan(&self, request: &CorednsRequest) -> Plan {
        Operation::Upgrade.plan(&Snapshot::of_files(self.0.clone()), request).erased()
    }

    /// The plan for a cluster that holds these objects.
    pub fn plan_live(&self, request: &CorednsRequest) -> Plan {
        let (objects, mut cluster) = (Snapshot::of_files(self.0.clone()), Snapshot::of_cluster());
        loop {
            let (plan, questions) = (Operation::Upgrade.plan(&cluster, request).erased(), cluster.take_questions());
            if questions.is_empty() {
                return plan;
            }
            for query in questions {
                let found = match &query {
                    Query::Get(object) => objects.raw(object).into_present().cloned(),
                    Query::List(selection) => {
                        Some(json!(objects.raw_list(selection).into_present().unwrap_or_default()))
                    }
                    Query::ServerVersion => None,
                };
                cluster.answer(query, found.map_or(Input::Absent, Input::Present));
            }
        }
    }

    pub fn plan_rollback(&self) -> Plan {
        Operation::Rollback.plan(&Snapshot::of_files(self.0.clone()), &request()).erased()
    }

    pub fn run(&mut self, step: &Step) {
        match &step.action {
            Action::Create { manifest } => self.0.push(manifest.clone()),
            Action::Patch(patch) => {
                let object =
                    self.0.iter_mut().find(|object| ObjectRef::of(object).as_ref() == Some(&step.object)).unwrap();
                assert!(patch.unmet_conditions(object).is_empty(), "{}", step.description);
                json_patch::patch(object, &patch.patch).unwrap();
            }
            _ => {}
        }
    }

    /// Carries out the plan for `request`, after which there must be nothing left to do.
    #[track_caller]
    pub fn apply(&mut self, request: &CorednsRequest) -> Plan {
        let plan = self.plan(request);
        assert!(!plan.findings.iter().any(Finding::is_error), "{:#?}", plan.findings);
        plan.steps.iter().for_each(|step| self.run(step));
        assert_eq!(self.plan(request).steps, []);
        plan
    }

    pub fn image(&mut self) -> String {
        self.container()["image"].as_str().unwrap().to_owned()
    }
}
