//! Decides what one object needs: nothing, creating, applying, or deleting and creating.

use std::{borrow::Cow, collections::BTreeSet};

use itertools::Itertools;
use serde_json::{Value, json};

use super::{
    authorship, codes, flags,
    resets::{self, ValueChange},
    structure, undo, values,
};
use crate::{
    clusterctl::{Component, Components, Halt, PROVIDER_LABEL, placeholders},
    kubernetes::{
        self, FieldPath, Kind, ObjectRef, apply,
        compare::{self, Verdict},
        managed_fields, metadata, workload,
    },
    plan::{Action, Disclosure, Finding, Step, Trial},
    text::without_values,
};

/// On a Deployment that an upgrade scaled to zero: `REPLICAS VERSION`, what it had and where it goes.
pub(crate) const PAUSED: &str = "kubectl-kcp/paused-for-upgrade";

pub(crate) fn is_paused(live: &Value) -> bool {
    metadata::annotation(live, PAUSED).is_some()
}

/// The replicas that a Deployment runs, or ran before it was paused.
pub(crate) fn replicas(live: &Value) -> u64 {
    let paused = metadata::annotation(live, PAUSED).and_then(|note| note.split(' ').next()?.parse().ok());
    paused.unwrap_or(0).max(live["spec"]["replicas"].as_u64().unwrap_or(1))
}

/// The installed release's own components, if they can be had. Asking may cost a download.
pub(crate) type Previous<'a, 'c> = &'a dyn Fn() -> Result<Option<&'c Components>, Halt>;

pub(crate) struct Context<'a, 'c> {
    /// Doubtful differences count, and fields that the release dropped are looked for.
    pub upgrading: bool,
    pub diff: bool,
    /// The installed release filled in variables, so a live object may hold their values anywhere.
    pub templated: bool,
    pub previous: Previous<'a, 'c>,
    pub components: &'a Components,
    /// The live Deployments of the package, with those that the release drops.
    pub deployments: Vec<&'a Value>,
}

pub(crate) struct Write {
    /// Set when the object has to be deleted first.
    pub delete: Option<Step>,
    pub step: Step,
}

/// `why` follows the object in the description.
pub(crate) fn delete(reference: &ObjectRef, live: &Value, why: &str) -> Step {
    let step = Step::new("", reference, Action::Delete { uid: metadata::uid(live), resource_version: None });
    Step { undo: undo::of_delete(reference, live), ..step.phrased("delete", why, "") }
}

impl<'c> Context<'_, 'c> {
    /// `pause` is the note with which an earlier step scales the object to zero, if one does.
    pub(crate) fn plan(
        &self,
        component: &Component,
        live: Option<&Value>,
        pause: Option<&str>,
        findings: &mut Vec<Finding>,
    ) -> Result<Option<Write>, Halt> {
        let reference = &component.reference;
        let reported = self.check_values(component, live, findings)?;
        findings.extend(values::invalid_switches(component, &self.components.booleans));
        let Some(live) = live else {
            return Ok(Some(Write { delete: None, step: self.create(component) }));
        };
        if metadata::is_deleting(live) {
            let finding = codes::TERMINATING.error(format!("{reference} is being deleted"));
            findings.push(finding.with_fix("wait until it is gone, or see which finalizer holds it").naming(reference));
            return Ok(None);
        }
        let mut additions = flags::additions(&component.object, live);
        if !additions.is_empty()
            && let Some(previous) = self.previous_of(reference)?
        {
            additions.retain(|addition| !addition.is_in(&previous.object));
        }
        let component = keep_local(component, live, &additions);

        let compare::Comparison { mut changed, doubtful } = compare::compare(&component.object, live);
        changed.retain(|path| !path.starts_with(&["metadata", "annotations", flags::ANNOTATION]));
        // A namespace is shared with whatever else people put there.
        let dropped =
            if reference.kind == Kind::NAMESPACE { Vec::new() } else { authorship::dropped(&component.object, live) };
        let stopped = pause.is_some() || is_paused(live);
        if changed.is_empty() && !stopped && (!self.upgrading || doubtful.is_empty() && dropped.is_empty()) {
            return Ok(None);
        }
        let paths: Vec<_> = changed.iter().chain(&dropped).chain(&doubtful).collect();

        self.check_structure(&component, live, &paths, reported, findings)?;
        findings.extend(self.kept_flags(reference, &additions)?);
        if reference.kind == Kind::DEPLOYMENT && replicas(live) == 0 && component.object["spec"]["replicas"] != 0 {
            let finding = codes::RESTARTED.warning(format!("{reference} was scaled to zero, and will run again"));
            findings.push(finding.with_fix("if it must not run yet, apply this plan later").naming(reference));
        }
        findings.extend(self.overwritten_edits(reference, live, &changed));
        findings.extend(self.dropped_additions(&component, live));
        let replacements = values::replacements(&component, live);
        if !replacements.is_empty() {
            findings.extend(values::warn_of(replacements, reference, self.previous_object(reference)?));
        }
        if let Some(field) = immutable_change(&component.object, live, &changed) {
            return Ok(Some(self.recreate(&component, live, field, findings)));
        }
        let takes_over = if stopped || !dropped.is_empty() { authorship::installers(live) } else { Vec::new() };
        Ok(Some(Write { delete: None, step: self.update(&component, live, &paths, takes_over, pause)? }))
    }

    fn previous_of(&self, reference: &ObjectRef) -> Result<Option<&'c Component>, Halt> {
        (self.previous)().map(|release| release?.find(reference))
    }

    fn previous_object(&self, reference: &ObjectRef) -> Result<Option<&'c Value>, Halt> {
        Ok(self.previous_of(reference)?.map(|old| &old.object))
    }

    /// The items of a list go by their names, which may come from variables.
    fn name(&self, path: &FieldPath) -> String {
        without_values(&path.to_string(), &self.components.values)
    }

    /// Reports the values that unset variables would change, and returns those variables.
    fn check_values(
        &self,
        component: &Component,
        live: Option<&Value>,
        findings: &mut Vec<Finding>,
    ) -> Result<BTreeSet<String>, Halt> {
        let mut reported = BTreeSet::new();
        for reset in resets::find(component, live, &self.deployments) {
            let holder = ObjectRef::of(reset.holder).unwrap_or_else(|| component.reference.clone());
            if let Some(finding) = reset.judge(self.previous_object(&holder)?) {
                let finding = finding.naming(&holder);
                findings.extend((!findings.contains(&finding)).then_some(finding));
                reported.extend(reset.variables);
            }
        }
        Ok(reported)
    }

    /// The same for lists and blocks, with one finding for each variable that is not `reported` yet.
    fn check_structure(
        &self,
        component: &Component,
        live: &Value,
        paths: &[&FieldPath],
        mut reported: BTreeSet<String>,
        findings: &mut Vec<Finding>,
    ) -> Result<(), Halt> {
        let reference = &component.reference;
        for suspect in structure::suspects(component, live, paths.iter().copied()) {
            if !suspect.variables.is_subset(&reported) && suspect.is_reset(self.previous_object(reference)?) {
                let change = ValueChange::of_field(&self.name(suspect.path), reference, &suspect.variables);
                findings.push(change.for_lack_of(&suspect.variables).naming(reference));
                reported.extend(suspect.variables);
            }
        }
        Ok(())
    }

    fn kept_flags(&self, reference: &ObjectRef, additions: &[flags::Addition]) -> Result<Option<Finding>, Halt> {
        if additions.is_empty() {
            return Ok(None);
        }
        let message = format!("{reference} keeps what was added to its flags: {}", flags::names(additions));
        let doubt = "the installed release cannot be fetched, so its own flags cannot be told from local ones";
        let fix = "check that the new release accepts each, or put the installed release in the repository";
        let finding = match (self.previous)()? {
            Some(_) => codes::FLAGS_KEPT.info(message),
            None => codes::FLAGS_KEPT.warning(message).with_details([doubt.to_owned()]).with_fix(fix),
        };
        Ok(Some(finding.naming(reference)))
    }

    fn overwritten_edits(&self, reference: &ObjectRef, live: &Value, changed: &[FieldPath]) -> Option<Finding> {
        let edited = changed.iter().filter(|path| !path.find(live).is_null());
        let by_editor = |path| Some(format!("{}, by {}", self.name(path), authorship::editor(live, path)?));
        let edits = edited.filter_map(by_editor).collect_vec();
        let message = format!("{reference} was edited in fields that the release sets, and gets the release's values");
        let fix = "to keep them, edit a copy of the release in clusterctl's overrides folder";
        (!edits.is_empty())
            .then(|| codes::EDIT_OVERWRITTEN.warning(message).with_details(edits).with_fix(fix).naming(reference))
    }

    /// An injected certificate is no loss.
    fn dropped_additions(&self, component: &Component, live: &Value) -> Option<Finding> {
        fn is_injected(fields: &Value) -> bool {
            let is_certificate = |name: &str| matches!(name, "name" | "caBundle");
            managed_fields::children(fields).all(|(segment, inner)| {
                is_certificate(segment.field())
                    || managed_fields::children(inner).next().is_some() && is_injected(inner)
            })
        }
        let removals = apply::removals(&component.object, live, &authorship::installers(live)).into_iter();
        let lost = removals.filter(|removal| !is_injected(&removal.shared)).map(|removal| {
            let editor = authorship::editor(live, &removal.path).unwrap_or("others");
            format!("{}, edited by {editor}", self.name(&removal.path))
        });
        let (lost, reference) = (Vec::from_iter(lost), &component.reference);
        let message = format!("the release drops parts of {reference} that others added to, and they go whole");
        let fix = "add again afterwards what is still needed";
        (!lost.is_empty())
            .then(|| codes::ITEM_DROPPED.warning(message).with_details(lost).with_fix(fix).naming(reference))
    }

    fn recreate(&self, component: &Component, live: &Value, field: &str, findings: &mut Vec<Finding>) -> Write {
        let reference = &component.reference;
        let message = format!("{reference} is deleted and created again, because its `{field}` cannot be changed");
        findings.push(codes::RECREATED.warning(message).naming(reference));
        let foreign = authorship::foreign(&component.object, live);
        if !foreign.is_empty() {
            let lost = foreign.iter().map(|(path, writer)| format!("{}, by {writer}", self.name(path)));
            let finding = codes::FIELDS_LOST.error(format!("{reference} would lose fields that others added"));
            let fix = "save and remove them, apply, and add them again";
            findings.push(finding.with_details(lost).with_fix(fix).naming(reference));
        }
        let delete = delete(reference, live, &format!(", to change its {field}"));
        let details = values::transitions(&component.object, live);
        Write { delete: Some(delete), step: Step { trial: Trial::DespiteItsName, details, ..self.create(component) } }
    }

    fn update(
        &self,
        component: &Component,
        live: &Value,
        paths: &[&FieldPath],
        takes_over: Vec<String>,
        pause: Option<&str>,
    ) -> Result<Step, Halt> {
        let reference = &component.reference;
        let names = || paths.iter().map(|path| self.name(path));
        let only_metadata = !paths.is_empty() && paths.iter().all(|path| path.starts_with(&["metadata"]));
        let summary = summarize(paths.iter().filter_map(|path| telling_part(path)).map(|path| self.name(&path)));
        let verb = if only_metadata && summary.is_empty() { "relabel" } else { "update" };
        let apply = Action::Apply { manifest: component.object.clone(), uid: metadata::uid(live), takes_over };
        let mut step = self.step(component, apply).phrased(verb, "", &summary);
        step.details = values::transitions(&component.object, live);
        if reference.kind == Kind::CRD {
            step.undo = undo::of_definition(&component.object, live);
        } else if self.upgrading {
            let mut before = comparable(live, &component.object, paths);
            if let Some(note) = pause {
                // It is started last, when all that it needs is back.
                let paused = json!({"metadata": {"annotations": {PAUSED: note}}, "spec": {"replicas": 0}});
                json_patch::merge(&mut before, &paused);
            }
            step.undo = undo::of_update(reference, &before, live);
        }
        // The server checks a definition's whole schema on every write, and has admitted this one before.
        if reference.kind == Kind::CRD && only_metadata {
            step.trial = Trial::Needless;
        }
        if self.diff && self.may_hold_values(component, live)? {
            step = step.phrased("update", "", &format!(": {}", names().join(", ")));
        } else if self.diff {
            step.before = Some(comparable(live, &component.object, paths));
        }
        Ok(step)
    }

    /// Whether a diff could show the value of a variable, of this release or of the installed one.
    fn may_hold_values(&self, component: &Component, live: &Value) -> Result<bool, Halt> {
        let reference = &component.reference;
        Ok(component.marked.is_some()
            || self.templated
                && (workload::is_workload(live)
                    || reference.kind == Kind::CONFIG_MAP
                    || (self.previous)()?.is_none()
                    || self.previous_of(reference)?.is_some_and(|old| old.marked.is_some())))
    }

    fn create(&self, component: &Component) -> Step {
        let create = Action::Create { manifest: component.object.clone() };
        let step = self.step(component, create).phrased("create", "", "");
        Step { undo: undo::of_create(&component.reference), ..step }
    }

    fn step(&self, component: &Component, action: Action) -> Step {
        let Component { reference, object, marked } = component;
        let step = Step::new("", reference, action);
        let hides = |shown: &Value| [self.components.values.clone(), placeholders::withheld(object, shown)].concat();
        if reference.kind == Kind::SECRET || marked.as_ref().is_some_and(Value::is_string) {
            Step { disclosure: Disclosure::Secret, hides: hides(&json!([reference, object["metadata"]])), ..step }
        } else if let Some(marked) = marked
            && placeholders::holds_values(marked, &self.components.switches)
        {
            let shown = placeholders::conceal(marked, object);
            Step { hides: hides(&shown), disclosure: Disclosure::StandIn(shown), ..step }
        } else {
            step
        }
    }
}

/// The component with what belongs to this cluster rather than to the release.
fn keep_local<'a>(component: &'a Component, live: &Value, additions: &[flags::Addition]) -> Cow<'a, Component> {
    let mut kept = Cow::Borrowed(component);
    let mut edit = |change: &dyn Fn(&mut Value)| {
        let Component { object, marked, .. } = kept.to_mut();
        marked.iter_mut().filter(|marked| marked.is_object()).chain([object]).for_each(change);
    };
    let manifest = &component.object;
    if component.reference.kind == Kind::DEPLOYMENT && manifest["spec"].is_object() {
        let replicas = replicas(live).max(manifest["spec"]["replicas"].as_u64().unwrap_or(1));
        if manifest["spec"]["replicas"] != replicas {
            edit(&|object| json_patch::merge(object, &json!({"spec": {"replicas": replicas}})));
        }
    }
    // Providers may share a namespace or a definition. Relabelling it would never settle.
    let [ours, theirs] = [manifest, live].map(|object| metadata::label(object, PROVIDER_LABEL));
    if ours.is_some() && theirs.is_some() && ours != theirs {
        edit(&|object| object["metadata"]["labels"][PROVIDER_LABEL] = theirs.into());
    }
    // An empty key of a Secret is a place for a controller to fill.
    if component.reference.kind == Kind::SECRET {
        let has_variable =
            |key: &str| component.marked.as_ref().is_some_and(|it| !kubernetes::text(&it["data"][key]).is_empty());
        let keys = manifest["data"].as_object().into_iter().flatten();
        for (key, _) in keys.filter(|(key, value)| *value == "" && !has_variable(key)) {
            edit(&|object| json_patch::merge(object, &json!({"data": {key: kubernetes::text(&live["data"][key])}})));
        }
    }
    if !additions.is_empty() {
        edit(&|object| object["metadata"]["annotations"][flags::ANNOTATION] = flags::names(additions).into());
        let Component { object, marked, .. } = kept.to_mut();
        if additions.iter().any(flags::Addition::has_value) {
            marked.get_or_insert_with(|| object.clone());
        }
        for addition in additions {
            addition.add_to(object, false);
            marked.iter_mut().for_each(|marked| addition.add_to(marked, true));
        }
        flags::keep_order(object, live);
    }
    kept
}

/// The field, if any, that the server would refuse to change.
fn immutable_change(manifest: &Value, live: &Value, changed: &[FieldPath]) -> Option<&'static str> {
    let is_headless = |service: &Value| service["spec"]["clusterIP"] == "None";
    let fields: &[&str] = match metadata::kind(manifest) {
        "Deployment" | "DaemonSet" | "StatefulSet" => {
            let selector = compare::whole("", &manifest["spec"]["selector"], &live["spec"]["selector"]);
            return (selector != Verdict::Same).then_some("spec.selector");
        }
        "Service" if is_headless(manifest) != is_headless(live) => return Some("spec.clusterIP"),
        "RoleBinding" | "ClusterRoleBinding" => &["roleRef"],
        "Job" => &["spec.template"],
        "Secret" | "ConfigMap" if live["immutable"] == true => &["type", "data", "binaryData", "immutable"],
        "Secret" => &["type"],
        "PriorityClass" => &["value"],
        _ => &[],
    };
    fields.iter().copied().find(|field| changed.iter().any(|path| path.starts_with(&Vec::from_iter(field.split('.')))))
}

/// A field from its pod on, unless it is one of the marks that every upgrade changes.
fn telling_part(path: &FieldPath) -> Option<FieldPath> {
    let above_the_pod = if path.starts_with(&["spec", "template", "spec"]) && path.0.len() > 3 { 3 } else { 0 };
    (!path.field().ends_with("/version") && path.field() != PAUSED).then(|| FieldPath(path.0[above_the_pod..].to_vec()))
}

/// The first few of the fields that differ.
fn summarize(names: impl Iterator<Item = String>) -> String {
    const SHOWN: usize = 3;
    let names = names.unique().collect_vec();
    match names.len() {
        0 => String::new(),
        count if count <= SHOWN => format!(": {}", names.join(", ")),
        count => format!(": {} and {} more", names[..SHOWN].join(", "), count - SHOWN),
    }
}

/// The manifest with the live values of the fields that differ, so that a diff shows only those.
fn comparable(live: &Value, manifest: &Value, paths: &[&FieldPath]) -> Value {
    let mut before = manifest.clone();
    paths.iter().for_each(|path| path.set(&mut before, path.find(live)));
    before
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::*;
    use crate::clusterctl::{Config, Package, Provider};

    /// Values made of the names that the rules look for, in shapes that they do not expect.
    fn any_value() -> impl Strategy<Value = Value> {
        let names = "spec template containers name args image data stringData ports port env webhooks clientConfig \
            service subjects namespace dnsNames selector replicas versions roleRef cpu";
        let names = select(Vec::from_iter(names.split_whitespace()));
        let texts = select(vec![
            "",
            "a",
            "--v=1",
            "--feature-gates=A=${SET},B=${UNSET:=x}",
            "${SET}",
            "${UNSET:=x}",
            "kcpslot_",
            "1Gi",
        ]);
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            (0..3).prop_map(Value::from),
            texts.prop_map(Value::from)
        ];
        leaf.prop_recursive(6, 64, 5, move |inner| {
            prop_oneof![
                1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                3 => prop::collection::vec((names.clone(), inner), 0..6).prop_map(Value::from_iter),
            ]
        })
    }

    fn any_object(kind: &'static str) -> impl Strategy<Value = Value> {
        (any_value(), any_value()).prop_map(move |(body, container)| {
            let mut object = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
            json_patch::merge(&mut object, &body);
            json_patch::merge(&mut object, &json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "n"}}));
            object
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn what_was_written_needs_no_write_and_shows_no_value(
            (manifest, other) in select(vec!["Deployment", "Secret", "Service", "RoleBinding", "Certificate"])
                .prop_flat_map(|kind| (any_object(kind), any_object(kind)))
        ) {
            let config = Config::parse("SET: hunter2", Default::default()).unwrap();
            let package = Package::Provider(Provider::defaults()[0].clone());
            let tag = "v1.0.0".parse().unwrap();
            let components = Components::render(&manifest.to_string(), &package, &tag, Some("a"), &config).unwrap();
            let context = Context {
                upgrading: false,
                diff: true,
                templated: true,
                previous: &|| Ok(None),
                components: &components, deployments: Vec::new(),
            };
            let (component, mut findings) = (&components.objects[1], Vec::new());
            prop_assert!(context.plan(component, Some(&component.object), None, &mut findings).unwrap().is_none());

            let step = context.plan(component, Some(&other), None, &mut findings).unwrap().unwrap().step;
            let shown = match &step.disclosure {
                Disclosure::Secret => &Value::Null,
                Disclosure::StandIn(stand_in) => stand_in,
                Disclosure::Public => step.result().unwrap(),
            };
            let printed = format!("{shown} {} {:?} {:?} {findings:?}", step.description, step.before, step.details);
            prop_assert!(!printed.contains("hunter2"), "{printed}");
        }
    }
}
