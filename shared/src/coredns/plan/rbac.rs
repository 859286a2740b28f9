//! Gives CoreDNS's ServiceAccount the EndpointSlice rule, in the role that it already has.

use serde_json::json;

use crate::{
    coredns::{KUBEADM_ROLE, NAME},
    kubernetes::{
        ClusterRole, ClusterRoleBinding, Edit, Gap, Input, Kind, Object, RbacSubject, Selection, Snapshot, path,
    },
    plan::Step,
};

const GROUP: &str = "discovery.k8s.io";
const RESOURCE: &str = "endpointslices";
const VERBS: [&str; 2] = ["list", "watch"];

pub(crate) enum Access {
    Granted,
    /// This step adds the rule.
    Repairable(Box<Step>),
    /// No role of the account can take the rule.
    Missing,
    Unknown(Gap),
}

pub(crate) fn ask_early(snapshot: &Snapshot) {
    snapshot.raw(&Kind::CLUSTER_ROLE.named(KUBEADM_ROLE));
    snapshot.raw(&Kind::CLUSTER_ROLE_BINDING.named(KUBEADM_ROLE));
}

fn allows(role: &ClusterRole, group: &str, resource: &str, verb: &str) -> bool {
    let has = |list: &[String], wanted: &str| list.iter().any(|entry| entry == wanted || entry == "*");
    role.rules.iter().any(|rule| {
        rule.resource_names.is_empty()
            && has(&rule.api_groups, group)
            && has(&rule.resources, resource)
            && has(&rule.verbs, verb)
    })
}

pub(crate) struct Account<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
}

impl Account<'_> {
    fn is(&self, subject: &RbacSubject) -> bool {
        match subject.kind.as_str() {
            "ServiceAccount" => subject.name == self.name && [self.namespace, ""].contains(&subject.namespace.as_str()),
            kind => kind == "User" && subject.name == format!("system:serviceaccount:{}:{}", self.namespace, self.name),
        }
    }

    fn belongs_to(&self, subject: &RbacSubject) -> bool {
        subject.kind == "Group"
            && (["system:authenticated", "system:serviceaccounts"].contains(&subject.name.as_str())
                || subject.name.strip_prefix("system:serviceaccounts:") == Some(self.namespace))
    }

    /// The roles that a binding gives it, each with whether it is bound by name.
    fn roles(&self, bindings: &[Object<ClusterRoleBinding>]) -> Vec<(String, bool)> {
        let bound = bindings.iter().filter_map(|Object { view, .. }| {
            let by_name = view.subjects.iter().any(|subject| self.is(subject));
            (by_name || view.subjects.iter().any(|subject| self.belongs_to(subject)))
                .then(|| (view.role_ref.name.clone(), by_name))
        });
        bound.collect()
    }

    pub(crate) fn endpoint_slice_access(&self, snapshot: &Snapshot) -> Access {
        // Nearly always kubeadm's own binding settles it, and the cluster's bindings need no listing.
        let usual = snapshot.get(&Kind::CLUSTER_ROLE_BINDING.named(KUBEADM_ROLE));
        let mut roles = self.roles(usual.present().cloned().as_slice());
        if let Access::Granted = judge(snapshot, &roles) {
            return Access::Granted;
        }
        let selection = Selection::all(Kind::CLUSTER_ROLE_BINDING).keeping(&[&["roleRef"], &["subjects"]]);
        let bindings = snapshot.list(&selection);
        if let Some(bindings) = bindings.present() {
            roles = self.roles(bindings);
        }
        let sees_all = snapshot.is_live() && bindings.present().is_some();
        if roles.is_empty() && !sees_all {
            if self.name != NAME || usual.present().is_some() {
                let Self { namespace, name } = self;
                let reason = format!("no ClusterRoleBinding of ServiceAccount {namespace}/{name} was supplied");
                let unsupplied = Gap::new(reason, "add it and its ClusterRole with -f");
                return Access::Unknown(bindings.gap(&selection).unwrap_or(unsupplied));
            }
            roles.push((KUBEADM_ROLE.to_owned(), true));
        }
        judge(snapshot, &roles)
    }
}

fn judge(snapshot: &Snapshot, bound: &[(String, bool)]) -> Access {
    let (mut roles, mut gap) = (Vec::new(), None);
    for (name, by_name) in bound {
        let reference = Kind::CLUSTER_ROLE.named(name);
        match snapshot.get::<ClusterRole>(&reference) {
            Input::Present(role) => roles.push((role, *by_name)),
            unread => gap = gap.or(unread.gap(&reference)),
        }
    }
    if VERBS.iter().all(|verb| roles.iter().any(|(role, _)| allows(&role.view, GROUP, RESOURCE, verb))) {
        return Access::Granted;
    }
    // A controller would overwrite an aggregated role, and a group's role would give the rule to others.
    let editable =
        roles.iter().filter(|(role, by_name)| *by_name && role.view.aggregation_rule.is_none()).map(|(role, _)| role);
    let step = editable
        .rev()
        .max_by_key(|role| (role.reference.name == KUBEADM_ROLE, allows(&role.view, "", "services", "watch")))
        .and_then(|role| {
            let mut edit = Edit::of(role.raw);
            edit.append(&path!["rules"], json!({"apiGroups": [GROUP], "resources": [RESOURCE], "verbs": VERBS}));
            Step::patch("Let CoreDNS list and watch EndpointSlices", &role.reference, edit)
        });
    step.map(Box::new).map(Access::Repairable).or(gap.map(Access::Unknown)).unwrap_or(Access::Missing)
}
