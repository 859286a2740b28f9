//! clusterctl's record of the installed providers, and the controllers that actually run.

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::codes;
use crate::{
    clusterctl::{CORE_LABEL, Halt, PROVIDER_LABEL, Package, Provider, Tag, Type},
    hint::{Command, Subcommand},
    install::{
        self, Sequence, live,
        write::{self, PAUSED},
    },
    kubernetes::{self, Edit, Kind, ObjectRef, Selection, Snapshot, metadata, path, view_of, workload},
    plan::{Action, Finding, Step, Undo},
};

pub(crate) const KIND: Kind = Kind::new("clusterctl.cluster.x-k8s.io/v1alpha3", "Provider");
const DEFINITION: &str = "providers.clusterctl.cluster.x-k8s.io";

pub(crate) struct Entry<'a> {
    pub provider: Provider,
    pub namespace: &'a str,
    pub version: Tag,
    raw: &'a Value,
}

pub(crate) struct Inventory<'a> {
    /// In the order of installation.
    pub entries: Vec<Entry<'a>>,
    /// Every Deployment with a provider's label.
    pub controllers: Vec<&'a Value>,
    is_defined: bool,
}

impl<'a> Entry<'a> {
    fn read(raw: &'a Value) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct View {
            provider_name: String,
            #[serde(rename = "type")]
            kind: Type,
            version: String,
        }
        let view: View = view_of(raw)?;
        let provider = Provider::new(view.kind, &view.provider_name)?;
        let namespace = metadata::namespace(raw).unwrap_or_default();
        Ok(Self { provider, namespace, version: view.version.parse()?, raw })
    }
}

impl<'a> Inventory<'a> {
    pub(crate) fn read(snapshot: &'a Snapshot) -> Result<Self, Halt> {
        let definition = live::get(snapshot, &Kind::CRD.named(DEFINITION));
        let controllers = live::list(snapshot, &Selection::all(Kind::DEPLOYMENT).labelled(PROVIDER_LABEL, None));
        let entries = live::list(snapshot, &Selection::all(KIND))?.into_iter().map(|raw| {
            Entry::read(raw).map_err(|cause| {
                let message = format!("the inventory entry {} cannot be read: {cause}", metadata::title(raw));
                let fix = "correct its `providerName`, `type` and `version`";
                Halt::from(codes::INVENTORY_INVALID.error(message).with_fix(fix))
            })
        });
        let mut entries = entries.collect::<Result<Vec<_>, _>>()?;
        entries.sort_by(|a, b| (&a.provider, a.namespace).cmp(&(&b.provider, b.namespace)));
        Ok(Self { is_defined: definition?.is_some() || !entries.is_empty(), entries, controllers: controllers? })
    }

    pub(crate) fn entry(&self, provider: &Provider) -> Option<&Entry<'a>> {
        self.entries.iter().find(|entry| entry.provider == *provider)
    }

    pub(crate) fn core(&self) -> Option<&Entry<'a>> {
        self.entries.iter().find(|entry| entry.provider.kind == Type::Core)
    }

    pub(crate) fn controllers_of(&self, provider: &Provider) -> impl Iterator<Item = &'a Value> {
        let label = provider.to_string();
        self.controllers.iter().copied().filter(move |live| metadata::label(live, PROVIDER_LABEL) == Some(&label))
    }

    /// Whether a controller of the provider should serve and does not, as after an upgrade that failed.
    pub(crate) fn has_failed(&self, provider: &Provider) -> bool {
        self.controllers_of(provider).any(|live| workload::is_down(live) && write::replicas(live) > 0)
    }

    /// The provider's controllers that do not serve in full. One that an upgrade paused is left to [`Self::check`].
    pub(crate) fn health(&self, provider: &Provider) -> Vec<Finding> {
        let unpaused = self.controllers_of(provider).filter(|live| !write::is_paused(live));
        let mut findings = install::not_ready(unpaused);
        if self.has_failed(provider) {
            let way_back =
                format!("if an upgrade did this, go back with {}", provider.arguments("EARLIER-RELEASE").join(" "));
            findings.iter_mut().filter(|it| it.is_error()).for_each(|it| it.details.push(way_back.clone()));
        }
        findings
    }

    /// The arguments for the providers that an upgrade to `target` stopped or has not recorded. One alone
    /// may not suit the others' contracts.
    fn unfinished(&self, target: &Tag) -> Vec<String> {
        let suffix = format!(":{target}");
        let is_underway = |entry: &&Entry| {
            self.controllers_of(&entry.provider).any(|live| {
                let is_written = workload::containers(live).any(|it| kubernetes::text(&it["image"]).ends_with(&suffix));
                paused_for(live).as_ref() == Some(target) || is_written && target.is_after(&entry.version)
            })
        };
        self.entries.iter().filter(is_underway).flat_map(|entry| entry.provider.arguments(target)).collect()
    }

    /// What is wrong with the providers that are installed. Those in `handled` are the caller's to judge.
    pub(crate) fn check(&self, handled: &[&Provider]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for instances in self.entries.chunk_by(|a, b| a.provider == b.provider).filter(|all| all.len() > 1) {
            let provider = &instances[0].provider;
            let namespaces = instances.iter().map(|entry| entry.namespace).join(" and ");
            let code = if provider.kind == Type::Core { codes::CORE } else { codes::DUPLICATE };
            let message = format!("{provider} is installed more than once, in {namespaces}");
            findings.push(code.error(message).with_fix("delete all of them but one"));
        }
        for &live in &self.controllers {
            let Some(object) = ObjectRef::of(live) else { continue };
            let label = metadata::label(live, PROVIDER_LABEL).unwrap_or_default();
            let entry = self.entries.iter().find(|entry| entry.provider.to_string() == label);
            let finding = match (entry, paused_for(live)) {
                _ if handled.iter().any(|provider| provider.to_string() == label) => continue,
                (Some(_), Some(target)) => codes::INTERRUPTED
                    .warning(format!("{object} is stopped, by an unfinished upgrade of {label} to {target}"))
                    .with_fix(Command::plugin(Subcommand::ProvidersApply).with(self.unfinished(&target))),
                (Some(entry), None) if object.namespace.as_deref().is_none_or(|own| own == entry.namespace) => continue,
                _ => codes::NOT_IN_INVENTORY.warning(format!("{object} runs {label} without an inventory entry")),
            };
            findings.push(finding.naming(&object));
        }
        findings
    }

    pub(crate) fn ensure_definition(&self, sequence: &mut Sequence) {
        if !self.is_defined {
            let object = Kind::CRD.named(DEFINITION);
            sequence.push(Step::create("", &object, definition()).phrased("create", "", ", clusterctl's inventory"));
            sequence.await_established([&object]);
            sequence.serves(KIND.group());
        }
    }

    /// The step that makes the inventory name this release, unless it does.
    pub(crate) fn record(&self, provider: &Provider, namespace: &str, version: &Tag) -> Option<Step> {
        let description = format!("record {provider} {version} in the inventory");
        if let Some(entry) = self.entry(provider) {
            let mut edit = Edit::of(entry.raw);
            edit.set(&path!["version"], version.to_string());
            let (object, mut back) = (KIND.within(namespace, metadata::name(entry.raw)), Edit::of(edit.result()));
            back.set(&path!["version"], entry.raw["version"].clone());
            let undo = Step::patch(format!("record {provider} {} in the inventory", entry.version), &object, back)?;
            return Some(Step { undo: Undo::By(Box::new(undo)), ..Step::patch(description, &object, edit)? });
        }
        let object = KIND.within(namespace, provider.to_string());
        let labels = Package::Provider(provider.clone()).labels().into_iter().chain([(CORE_LABEL, "inventory".into())]);
        let manifest = json!({
            "apiVersion": KIND.api_version,
            "kind": KIND.kind,
            "metadata": {"namespace": namespace, "name": object.name, "labels": Value::from_iter(labels)},
            "providerName": provider.name,
            "type": provider.kind,
            "version": version,
        });
        // The server holds a create back for two seconds if its kind is brand new, but not an apply.
        let action = if self.is_defined {
            Action::Create { manifest }
        } else {
            Action::Apply { manifest, uid: None, takes_over: Vec::new() }
        };
        Some(Step::new(description, &object, action))
    }
}

/// The release for which an upgrade stopped the Deployment.
fn paused_for(live: &Value) -> Option<Tag> {
    metadata::annotation(live, PAUSED)?.split(' ').nth(1)?.parse().ok()
}

fn definition() -> Value {
    let strings = ["apiVersion", "kind", "providerName", "type", "version", "watchedNamespace"];
    let mut properties = Value::from_iter(strings.map(|field| (field, json!({"type": "string"}))));
    properties["metadata"] = json!({"type": "object"});
    let columns = [
        ("Age", "date", ".metadata.creationTimestamp"),
        ("Type", "string", ".type"),
        ("Provider", "string", ".providerName"),
        ("Version", "string", ".version"),
    ];
    let kind = KIND;
    let (group, version) = kind.group_and_version();
    json!({
        "apiVersion": Kind::CRD.api_version,
        "kind": Kind::CRD.kind,
        "metadata": {"name": DEFINITION, "labels": {CORE_LABEL: "inventory"}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {
                "kind": KIND.kind, "listKind": "ProviderList", "plural": "providers", "singular": "provider",
                "categories": ["cluster-api"],
            },
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "additionalPrinterColumns":
                    columns.map(|(name, kind, path)| json!({"name": name, "type": kind, "jsonPath": path})),
                "schema": {"openAPIV3Schema": {"type": "object", "properties": properties}},
            }],
        },
    })
}
