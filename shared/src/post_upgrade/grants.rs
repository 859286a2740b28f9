//! The roles and bindings that kubeadm creates, and the repair of one that is missing.

use serde_json::{Value, json};

use super::state::{Checked, Consent, Repair, State};
use crate::{
    kubeadm::{KubeadmConfig, NAMESPACE},
    kubernetes::{ClusterRoleBinding as Binding, Edit, Kind, ObjectRef, RbacSubject, path},
    plan::Step,
    version::Version,
};

pub(crate) const RBAC: &str = "rbac.authorization.k8s.io";
/// Every bootstrap token is in this group.
pub(crate) const ALL_TOKENS: &str = "system:bootstrappers";
/// The tokens that may join Nodes.
pub(crate) const NODE_TOKENS: &str = "system:bootstrappers:kubeadm:default-node-token";
const JOINING: &[(&str, &str)] = &[("Group", NODE_TOKENS)];
const JOINING_AND_JOINED: &[(&str, &str)] = &[("Group", "system:nodes"), ("Group", NODE_TOKENS)];
const HARDENING: &str = "it may have been removed on purpose";

/// A binding, and its role.
pub(crate) struct Grant {
    pub name: &'static str,
    pub namespace: Option<&'static str>,
    pub role: Role,
    /// Kinds and names.
    pub subjects: &'static [(&'static str, &'static str)],
    /// To follow "Grant".
    pub rights: &'static str,
    /// To follow "so".
    pub without: &'static str,
    /// Joining with a token fails without it, and does not merely wait for a person.
    pub is_for_joining: bool,
}

pub(crate) enum Role {
    /// One that the API server creates.
    BuiltIn(&'static str),
    /// Named like the binding, with `get` on a resource, or on the one object of it that is named.
    Get(&'static str, Option<&'static str>),
}

pub(crate) const KUBELET_BOOTSTRAP: Grant = Grant {
    name: "kubeadm:kubelet-bootstrap",
    namespace: None,
    role: Role::BuiltIn("system:node-bootstrapper"),
    subjects: JOINING,
    rights: "join tokens the right to request a Node's certificate",
    without: "no Node can join with a token",
    is_for_joining: true,
};

pub(crate) const CSR_APPROVAL: Grant = Grant {
    name: "kubeadm:node-autoapprove-bootstrap",
    namespace: None,
    role: Role::BuiltIn("system:certificates.k8s.io:certificatesigningrequests:nodeclient"),
    subjects: JOINING,
    rights: "join tokens automatic approval of a Node's certificate",
    without: "each new Node waits for someone to approve its certificate",
    is_for_joining: false,
};

pub(crate) const CERTIFICATE_ROTATION: Grant = Grant {
    name: "kubeadm:node-autoapprove-certificate-rotation",
    namespace: None,
    role: Role::BuiltIn("system:certificates.k8s.io:certificatesigningrequests:selfnodeclient"),
    subjects: &[("Group", "system:nodes")],
    rights: "Nodes automatic renewal of their own certificates",
    without: "kubelets' certificates expire unless someone approves each renewal",
    is_for_joining: false,
};

pub(crate) const CLUSTER_INFO: Grant = Grant {
    name: "kubeadm:bootstrap-signer-clusterinfo",
    namespace: Some("kube-public"),
    role: Role::Get("configmaps", Some("cluster-info")),
    subjects: &[("User", "system:anonymous")],
    rights: "anonymous users the right to read cluster-info",
    without: "`kubeadm join` needs a discovery file",
    is_for_joining: true,
};

const CONFIG_ACCESS: Grant = Grant {
    name: "kubeadm:nodes-kubeadm-config",
    namespace: Some(NAMESPACE),
    role: Role::Get("configmaps", Some("kubeadm-config")),
    subjects: &[("Group", NODE_TOKENS), ("Group", "system:nodes")],
    rights: "Nodes and join tokens the right to read kubeadm-config",
    without: "`kubeadm join` cannot read the cluster's configuration",
    is_for_joining: true,
};

const GET_NODES: Grant = Grant {
    name: "kubeadm:get-nodes",
    namespace: None,
    role: Role::Get("nodes", None),
    subjects: JOINING,
    rights: "join tokens the right to get Nodes",
    without: "`kubeadm join` fails from 1.18",
    is_for_joining: true,
};

pub(crate) const KUBELET_CONFIG: Grant = Grant {
    name: "kubeadm:kubelet-config",
    namespace: Some(NAMESPACE),
    role: Role::Get("configmaps", Some("kubelet-config")),
    subjects: JOINING_AND_JOINED,
    rights: "Nodes and join tokens the right to read kubelet-config",
    without: "`kubeadm join` cannot read the kubelet's settings",
    is_for_joining: true,
};

const CLUSTER_ADMINS: Grant = Grant {
    name: "kubeadm:cluster-admins",
    namespace: None,
    role: Role::BuiltIn("cluster-admin"),
    subjects: &[("Group", "kubeadm:cluster-admins")],
    rights: "the group kubeadm:cluster-admins every right in the cluster (cluster-admin)",
    without: "admin.conf has no rights from 1.29",
    is_for_joining: false,
};

const KUBELET_CLIENT: Grant = Grant {
    name: "kubeadm:apiserver-kubelet-client",
    namespace: None,
    role: Role::BuiltIn("system:kubelet-api-admin"),
    subjects: &[("User", "kube-apiserver-kubelet-client")],
    rights: "the user kube-apiserver-kubelet-client full access to every kubelet",
    without: "`kubectl logs` and `exec` are forbidden",
    is_for_joining: false,
};

/// In each line, the first release whose API server has no other access to kubelets. Later lines
/// never had any.
const KUBELET_CLIENT_SINCE: [Version; 4] =
    [Version::new(1, 33, 12), Version::new(1, 34, 8), Version::new(1, 35, 5), Version::new(1, 36, 1)];

pub(crate) fn manifest(reference: &ObjectRef, content: Value) -> Value {
    let metadata = json!({"name": reference.name, "namespace": reference.namespace});
    let identity = json!({"apiVersion": reference.kind.api_version, "kind": reference.kind.kind, "metadata": metadata});
    // Merging into nothing drops the nulls.
    let mut whole = json!({});
    json_patch::merge(&mut whole, &identity);
    json_patch::merge(&mut whole, &content);
    whole
}

pub(crate) fn is_group(subject: &RbacSubject, name: &str) -> bool {
    subject.kind == "Group" && subject.name == name
}

impl Grant {
    fn object(&self, in_cluster: Kind, in_namespace: Kind, name: &str) -> ObjectRef {
        self.namespace.map_or_else(|| in_cluster.named(name), |namespace| in_namespace.within(namespace, name))
    }

    pub(crate) fn binding(&self) -> ObjectRef {
        self.object(Kind::CLUSTER_ROLE_BINDING, Kind::ROLE_BINDING, self.name)
    }

    pub(crate) fn role(&self) -> ObjectRef {
        let name = if let Role::BuiltIn(name) = self.role { name } else { self.name };
        self.object(Kind::CLUSTER_ROLE, Kind::ROLE, name)
    }

    pub(crate) fn role_ref(&self) -> Value {
        let role = self.role();
        json!({"apiGroup": RBAC, "kind": role.kind.kind, "name": role.name})
    }

    /// `None` for a role that is not kubeadm's to create.
    pub(crate) fn rule(&self) -> Option<Value> {
        let Role::Get(resource, name) = self.role else { return None };
        let mut rule = json!({"apiGroups": [""], "resources": [resource], "verbs": ["get"]});
        if let Some(name) = name {
            rule["resourceNames"] = json!([name]);
        }
        Some(rule)
    }

    /// Creates what is missing. A role that exists is someone's choice, and stays as it is.
    pub(crate) fn ensure(&self, state: &State) -> Checked {
        let (reference, role) = (self.binding(), self.role());
        let has_role = self.rule().map_or(Ok(true), |_| state.exists(&role));
        let binding = state.get::<Binding>(&reference)?;
        let present = binding.as_ref().map_or(&[][..], |binding| &binding.view.subjects);
        let is_bound = |&(kind, name): &(&str, &str)| {
            let covers = |subject: &RbacSubject| {
                subject.kind == kind && subject.name == name || name == NODE_TOKENS && is_group(subject, ALL_TOKENS)
            };
            present.iter().any(covers)
        };
        let lacking: Vec<_> = self.subjects.iter().filter(|subject| !is_bound(subject)).collect();
        let bound = binding.as_ref().map(|binding| &binding.view.role_ref);
        if let Some(other) = bound.filter(|bound| bound.name != role.name || bound.kind != role.kind.kind) {
            let message =
                format!("{reference} refers to {} {}, not to kubeadm's {}", other.kind, other.name, role.name);
            let repair = Repair::new(message, Some(&reference), []);
            return Ok(Some(match lacking.first() {
                None => Repair { consent: Consent::Customised, ..repair },
                Some((_, name)) => Repair {
                    message: format!("{}, and does not name {name}, so {}", repair.message, self.without),
                    consent: Consent::Impossible("give that binding another name, and plan again".to_owned()),
                    stops_joining: self.is_for_joining,
                    ..repair
                },
            }));
        }
        let subjects = lacking.iter().map(|(kind, name)| json!({"apiGroup": RBAC, "kind": kind, "name": name}));
        let description = format!("Grant {}", self.rights);
        let mut steps = Vec::new();
        if !has_role? {
            let purpose = if binding.is_some() { description.clone() } else { "Create kubeadm's role".to_owned() };
            steps.push(Step::create(purpose, &role, manifest(&role, json!({"rules": [self.rule()]}))));
        }
        let (fault, object) = match &binding {
            None => {
                let content = json!({"roleRef": self.role_ref(), "subjects": subjects.collect::<Value>()});
                steps.push(Step::create(description, &reference, manifest(&reference, content)));
                ("is missing".to_owned(), &reference)
            }
            Some(binding) if !lacking.is_empty() => {
                let mut edit = Edit::of(binding.raw);
                subjects.for_each(|subject| edit.append(&path!["subjects"], subject));
                steps.extend(Step::patch(description, &reference, edit));
                (format!("does not name {}", lacking[0].1), &reference)
            }
            Some(_) if steps.is_empty() => return Ok(None),
            Some(_) => ("is missing".to_owned(), &role),
        };
        let message = format!("{object} {fault}, so {}", self.without);
        let repair = Repair::new(message, Some(object), steps);
        let repair = Repair { grants_rights: true, stops_joining: self.is_for_joining, ..repair };
        // No kubeadm ever wrote half of a grant.
        Ok(Some(if binding.is_some() { repair.only_when_named(HARDENING) } else { repair }))
    }

    /// For one that kubeadm has always created, so that only a person can have removed it.
    pub(crate) fn ensure_when_named(&self, state: &State) -> Checked {
        Ok(self.ensure(state)?.map(|repair| repair.only_when_named(HARDENING)))
    }

    /// For one that gives join tokens more, which is unwelcome where joining by token was turned off.
    pub(crate) fn ensure_for_tokens(&self, state: &State) -> Checked {
        let Some(repair) = self.ensure(state)? else { return Ok(None) };
        let joins_by_token = state.exists(&KUBELET_BOOTSTRAP.binding())?;
        Ok(Some(if joins_by_token {
            repair
        } else {
            repair.only_when_named("joining by token seems to be turned off")
        }))
    }
}

pub(crate) fn config_access(state: &State) -> Checked {
    let repair = CONFIG_ACCESS.ensure_for_tokens(state);
    if state.exists(&KubeadmConfig::reference())? { repair } else { Ok(None) }
}

pub(crate) fn get_nodes(state: &State) -> Checked {
    let precedes_upgrade = state.crosses(Version::new(1, 18, 0));
    Ok(GET_NODES.ensure_for_tokens(state)?.map(|repair| Repair { precedes_upgrade, ..repair }))
}

pub(crate) fn cluster_admins(state: &State) -> Checked {
    if state.crosses(Version::new(1, 29, 0)) {
        return Ok(CLUSTER_ADMINS.ensure(state)?.map(|repair| Repair { precedes_upgrade: true, ..repair }));
    }
    // Deleting it is how a leaked admin.conf is revoked.
    CLUSTER_ADMINS.ensure_when_named(state)
}

pub(crate) fn kubelet_client(state: &State) -> Checked {
    let Some(mut repair) = KUBELET_CLIENT.ensure(state)? else { return Ok(None) };
    let State { running, target, .. } = *state;
    let since = KUBELET_CLIENT_SINCE.into_iter().find(|since| since.minor_release() == target.minor_release());
    // Whoever plans for 1.35 will install its latest patch, and not 1.35.0.
    let names_a_line = target.patch == 0 && target > running;
    if repair.consent != Consent::Customised {
        repair.message += &format!(" from {}", since.unwrap_or(target.minor_release()));
        match since.filter(|since| target < *since && !names_a_line) {
            Some(_) if repair.steps.is_empty() => {}
            Some(_) => repair.consent = Consent::Optional(format!("{target} does not need it yet")),
            None => repair.precedes_upgrade = target > running,
        }
    }
    Ok(Some(repair))
}
