//! Notices when a variable that is no longer set would reset something in the cluster.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{
    codes, compare, fields, flags, shape,
    slots::{self, Slot},
};
use crate::{clusterctl::components::Component, finding::Finding};

/// Every scalar of an object by a path that survives reordering, down to each flag and feature gate.
fn settings(object: &Value) -> BTreeMap<String, String> {
    fn visit(path: String, field: &str, value: &Value, all: &mut BTreeMap<String, String>) {
        match value {
            Value::Null => {}
            Value::Object(map) => {
                let fields = map.iter().filter(|(name, _)| *name != "managedFields");
                fields.for_each(|(name, value)| visit(format!("{path}.{name}"), name, value, all));
            }
            Value::Array(_) if matches!(field, "args" | "command") => {
                for flag in flags::parse(value) {
                    let gates = flag.gates().map(|(gate, value)| (format!("{path}{GATE}{gate}"), value.to_owned()));
                    all.extend(gates.chain([(format!("{path}[{}]", flag.name), flag.value.to_owned())]));
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    let key = compare::key_of(field, item).and_then(|key| key.get("name")?.as_str().map(str::to_owned));
                    visit(format!("{path}[{}]", key.unwrap_or(index.to_string())), "", item, all);
                }
            }
            Value::String(text) => drop(all.insert(path, text.clone())),
            scalar => drop(all.insert(path, scalar.to_string())),
        }
    }
    let mut all = BTreeMap::new();
    visit(String::new(), "", object, &mut all);
    all
}

const GATE: &str = " gate ";

/// A live setting that would change only because its variables are not set.
pub struct Reset<'a> {
    /// The live object that has the setting.
    pub holder: &'a Value,
    path: String,
    variables: Vec<String>,
    live: String,
    new: String,
    evidence: Evidence,
}

#[derive(Clone, Copy, PartialEq)]
enum Evidence {
    /// The setting differs only where its variables are.
    Certain,
    /// The release's own text differs too.
    Partial,
    /// The setting is in a map or list that a variable adds to.
    Entry,
}

/// `deployments` are all that the provider runs. A gate is followed to them by its name, since a
/// release may rename a Deployment or a container.
pub fn find<'a>(component: &Component, live: Option<&'a Value>, deployments: &[&'a Value]) -> Vec<Reset<'a>> {
    let Some(marked) = component.marked.as_ref().map(settings) else { return Vec::new() };
    let (wanted, own) = (settings(&component.object), live.map(settings).unwrap_or_default());
    let mut resets = Vec::new();
    for (path, text) in &marked {
        let unset = slots::read(text).0.into_iter().filter(|slot| slot.default.is_some());
        let variables = Vec::from_iter(unset.map(|slot| slot.name).collect::<BTreeSet<_>>());
        let is_judged_by_gate = !slots::is_mark(text) && path.ends_with(&format!("[{}]", flags::GATES));
        if variables.is_empty() || is_judged_by_gate {
            continue;
        }
        let new = |path: &str| wanted.get(path).cloned().unwrap_or_default();
        let mut add = |holder: &'a Value, path: &str, live: &str, new: String, evidence: Option<Evidence>| {
            let field = path.rsplit('.').next().unwrap_or_default();
            let same = compare::whole(field, &new.as_str().into(), &live.into()) == compare::Verdict::Same;
            if let Some(evidence) = evidence.filter(|_| !same && !live.is_empty()) {
                let (path, live) = (path.to_owned(), live.to_owned());
                resets.push(Reset { holder, path, variables: variables.clone(), live, new, evidence });
            }
        };
        if let Some((holder, value)) = live.zip(own.get(path)) {
            add(holder, path, value, new(path), weigh(text, value, holder));
        } else if let Some((_, gate)) = path.split_once(GATE) {
            let ending = format!("{GATE}{gate}");
            for &holder in deployments {
                for (place, value) in settings(holder).iter().filter(|(place, _)| place.ends_with(&ending)) {
                    add(holder, place, value, new(path), weigh(text, value, holder));
                }
            }
        } else if let Some(holder) = live.filter(|_| slots::is_mark(text)) {
            let parent = path.strip_suffix(&format!(".{text}")).unwrap_or(path);
            let is_inside = |place: &str| place.strip_prefix(parent).is_some_and(|rest| rest.starts_with(['.', '[']));
            let staying = staying(&component.object, holder);
            for (place, value) in own.iter().filter(|(place, _)| is_inside(place) && !marked.contains_key(*place)) {
                let is_written = wanted.contains_key(place) || !staying.contains_key(place);
                add(holder, place, value, new(place), is_written.then_some(Evidence::Entry));
            }
        }
    }
    resets
}

/// The live settings that a write of `manifest` does not remove, or whose removal loses nothing.
fn staying(manifest: &Value, live: &Value) -> BTreeMap<String, String> {
    let mut rest = live.clone();
    let dropped = fields::dropped(manifest, live);
    dropped.iter().filter(|path| !fields::is_bookkeeping(path)).for_each(|path| path.set(&mut rest, &Value::Null));
    settings(&rest)
}

/// `None` when the live value has the defaults too, so that only variables that are set change it.
fn weigh(marked: &str, live: &str, holder: &Value) -> Option<Evidence> {
    let decoded = BASE64_STANDARD.decode(live).ok().filter(|_| shape::kind(holder) == "Secret");
    let decoded = decoded.and_then(|bytes| String::from_utf8(bytes).ok());
    let fits =
        |open: fn(&Slot) -> bool| decoded.as_deref().into_iter().chain([live]).any(|it| slots::fits(marked, it, open));
    // An empty default is found in any text.
    let has_empty_default = slots::read(marked).0.iter().any(|slot| slot.default.as_deref() == Some(""));
    if !has_empty_default && fits(|_| false) {
        return None;
    }
    Some(if fits(|_| true) { Evidence::Certain } else { Evidence::Partial })
}

impl Reset<'_> {
    /// `previous` is the holder as the installed release gives it with today's variables. Only a
    /// gate's `true` or `false` is printed.
    pub fn judge(&self, previous: Option<&Value>) -> Option<Finding> {
        let (title, variable) = (shape::title(self.holder), self.variables.join(" and "));
        let is_switch = [&self.live, &self.new].iter().all(|value| value.parse::<bool>().is_ok());
        let (change, fix) = match self.path.split_once(GATE) {
            Some((_, gate)) if is_switch => (
                format!("feature gate {gate} of {title} would go from {} to {}", self.live, self.new),
                format!("set {variable}={} to keep it, or {variable}={} to change it", self.live, self.new),
            ),
            _ => (
                format!("`{}` of {title} would change", self.path.trim_start_matches('.')),
                format!("set {variable} in the environment or in clusterctl.yaml; an empty value means its default"),
            ),
        };
        let verb = if self.variables.len() == 1 { "is" } else { "are" };
        match previous.and_then(|previous| settings(previous).remove(&self.path)) {
            Some(default) if default == self.live => (self.evidence == Evidence::Certain).then(|| {
                codes::DEFAULT_CHANGED.warning(format!("{change}, as the release has a new default")).with_fix(fix)
            }),
            None if self.evidence == Evidence::Partial => None,
            _ => {
                Some(codes::VARIABLE_RESET.error(format!("{change}, because {variable} {verb} not set")).with_fix(fix))
            }
        }
    }
}
