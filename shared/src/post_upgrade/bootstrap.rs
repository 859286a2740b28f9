//! The three changes between kubeadm 1.7 and 1.8. Current clusters use the same names, so only an
//! object's content says that it is old.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    codes,
    grants::{ALL_TOKENS, CLUSTER_INFO, CSR_APPROVAL, KUBELET_BOOTSTRAP, NODE_TOKENS, is_group, manifest},
    rebind,
    state::{Checked, Repair, State},
};
use crate::{
    kubeadm::NAMESPACE,
    kubernetes::{
        ClusterRole as Role, ClusterRoleBinding as Binding, Edit, Gap, Kind, Object, ObjectRef, PolicyRule, Selection,
        items, null_as_default, path,
    },
    plan::Step,
};

const OLD_APPROVAL_ROLE: &str = CSR_APPROVAL.name;
const OLD_CLUSTER_INFO_ROLE: &str = "system:bootstrap-signer-clusterinfo";
const USAGE: &str = "usage-bootstrap-authentication";
const GROUPS: &str = "auth-extra-groups";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Token {
    #[serde(deserialize_with = "null_as_default")]
    data: BTreeMap<String, String>,
    #[serde(deserialize_with = "null_as_default")]
    string_data: BTreeMap<String, String>,
}

impl Token {
    fn value(&self, key: &str) -> String {
        let stored = || String::from_utf8(BASE64_STANDARD.decode(self.data.get(key)?).ok()?).ok();
        self.string_data.get(key).cloned().or_else(stored).unwrap_or_default()
    }
}

/// Where the binding names every token, in place of those meant for joining.
fn broad_subject(binding: &Binding) -> Option<usize> {
    let position = |group| binding.subjects.iter().position(|subject| is_group(subject, group));
    if position(NODE_TOKENS).is_some() { None } else { position(ALL_TOKENS) }
}

pub(crate) fn token_groups(state: &State) -> Checked {
    let [bootstrap, approval] = [KUBELET_BOOTSTRAP, CSR_APPROVAL].map(|grant| state.get::<Binding>(&grant.binding()));
    let (bootstrap, approval) = (bootstrap?, approval?);
    let is_old = |binding: &Option<Object<Binding>>, role: &str| {
        binding.as_ref().is_some_and(|it| it.view.role_ref.name == role && broad_subject(&it.view).is_some())
    };
    if !is_old(&bootstrap, &KUBELET_BOOTSTRAP.role().name) && !is_old(&approval, OLD_APPROVAL_ROLE) {
        return Ok(None);
    }

    let message = format!("every bootstrap token may join Nodes: the bindings name {ALL_TOKENS}, as in kubeadm 1.7");
    let mut repair = Repair::new(message, None, []);
    let tokens = Selection::all(Kind::SECRET).within(NAMESPACE).of_type("bootstrap.kubernetes.io/token");
    for token in state.list::<Token>(&tokens)?.iter().filter(|token| token.view.value(USAGE) == "true") {
        let groups = token.view.value(GROUPS);
        if groups.is_empty() {
            repair.steps.extend(add_group(token));
        } else if !groups.split(',').any(|group| group == NODE_TOKENS) {
            let message = format!("{} will no longer join Nodes: its groups are {groups}", token.reference);
            let finding = codes::TOKEN_LOSES_ACCESS.warning(message).naming(&token.reference);
            repair.consequences.push(finding.with_fix(format!("if it should, add {NODE_TOKENS} to its {GROUPS}")));
        }
    }
    // After the tokens, so that none is without access in between.
    for binding in [approval, bootstrap].into_iter().flatten() {
        let mut edit = Edit::of(binding.raw);
        if let Some(index) = broad_subject(&binding.view) {
            edit.require(&path!["subjects"]);
            edit.set(&path!["subjects", index, "name"], NODE_TOKENS);
        }
        repair.steps.extend(Step::patch("Bind only the tokens that are meant for joining", &binding.reference, edit));
    }
    Ok(Some(repair))
}

/// The step is made from a copy without the token's secret, so that no form of output can hold it.
fn add_group(token: &Object<Token>) -> Option<Step> {
    let data = &token.raw["data"];
    let mut edit = Edit::of(&manifest(&token.reference, json!({"data": {USAGE: data[USAGE], GROUPS: data[GROUPS]}})));
    if data[USAGE].is_string() {
        edit.require(&path!["data", USAGE]);
    }
    edit.set(&path!["data", GROUPS], BASE64_STANDARD.encode(NODE_TOKENS));
    let step = Step::patch(format!("Keep the token able to join, in the group {NODE_TOKENS}"), &token.reference, edit)?;
    Some(Step { bookkeeping: true, ..step })
}

fn replacement(binding: &ObjectRef, steps: Vec<Step>) -> Repair {
    let is_deleted = steps.iter().any(|step| step.object == *binding && step.after.is_none());
    let message = if is_deleted {
        format!("{binding} refers to the role of kubeadm 1.7")
    } else {
        format!("the replacement of {binding} was cut short")
    };
    Repair { grants_rights: true, ..Repair::new(message, Some(binding), steps) }
}

pub(crate) fn csr_approval(state: &State) -> Checked {
    match rebind::steps(state, &CSR_APPROVAL, OLD_APPROVAL_ROLE)? {
        steps if steps.is_empty() => CSR_APPROVAL.ensure_when_named(state),
        steps => Ok(Some(replacement(&CSR_APPROVAL.binding(), steps))),
    }
}

/// The rules that someone added to kubeadm 1.7's Role.
fn added_rules<'a>(role: &'a Object<Role>) -> impl Iterator<Item = (&'a PolicyRule, &'a Value)> {
    let is_stock = |rule: &PolicyRule| {
        rule.verbs == ["get"]
            && rule.resources == ["configmaps"]
            && (rule.resource_names.is_empty() || rule.resource_names == ["cluster-info"])
    };
    role.view.rules.iter().zip(items(&role.raw["rules"])).filter(move |(rule, _)| !is_stock(rule))
}

pub(crate) fn cluster_info(state: &State) -> Checked {
    let (binding, role) = (CLUSTER_INFO.binding(), CLUSTER_INFO.role());
    let old_reference = ObjectRef { name: OLD_CLUSTER_INFO_ROLE.to_owned(), ..role.clone() };
    let (old, new) = (state.get::<Role>(&old_reference), state.get::<Role>(&role));
    let rebinding = rebind::steps(state, &CLUSTER_INFO, OLD_CLUSTER_INFO_ROLE)?;
    let (old, new) = (old.or_else(|gap| if rebinding.is_empty() { Ok(None) } else { Err(gap) })?, new?);
    let is_carried = |rule: &PolicyRule| new.as_ref().is_some_and(|new| new.view.rules.contains(rule));
    let to_carry: Vec<_> = old.iter().flat_map(added_rules).filter(|(rule, _)| !is_carried(rule)).collect();

    if rebinding.is_empty() {
        let retire = if to_carry.is_empty() { delete_if_unbound(state, old.as_ref())? } else { None };
        return Ok(match CLUSTER_INFO.ensure_when_named(state)? {
            Some(missing) => Some(Repair { steps: missing.steps.into_iter().chain(retire).collect(), ..missing }),
            None => retire.map(|step| Repair::new(format!("{old_reference} is left from kubeadm 1.7"), None, [step])),
        });
    }

    let rules = to_carry.into_iter().map(|(_, raw)| raw.clone());
    let prepare = match &new {
        Some(new) => {
            let mut edit = Edit::of(new.raw);
            rules.for_each(|rule| edit.append(&path!["rules"], rule));
            Step::patch("Grant through the new Role what was added to the old one", &role, edit)
        }
        None => {
            let content = json!({"rules": CLUSTER_INFO.rule().into_iter().chain(rules).collect::<Value>()});
            let description = "Create the Role that opens cluster-info and no other ConfigMap";
            Some(Step::create(description, &role, manifest(&role, content)))
        }
    };
    let retire = delete_if_unbound(state, old.as_ref())?;
    Ok(Some(replacement(&binding, prepare.into_iter().chain(rebinding).chain(retire).collect())))
}

fn delete_if_unbound(state: &State, role: Option<&Object<Role>>) -> Result<Option<Step>, Gap> {
    let Some(role) = role else { return Ok(None) };
    let namespace = role.reference.namespace.clone();
    let bindings = state.list::<Binding>(&Selection { namespace, ..Selection::all(Kind::ROLE_BINDING) })?;
    let mut others = bindings.iter().filter(|binding| binding.reference.name != CLUSTER_INFO.name);
    let is_used = others.any(|other| other.view.role_ref.name == role.reference.name);
    Ok((!is_used).then(|| Step::delete("Delete the Role of kubeadm 1.7", &role.reference, role.raw)))
}
