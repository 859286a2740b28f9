//! Notices when a variable that is no longer set would reset a value in the cluster. Those that stand
//! for more than a value are left to [`structure`](super::structure).

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{codes, flags};
use crate::{
    clusterctl::{Component, Placeholder, placeholders},
    kubernetes::{compare, metadata},
    plan::Finding,
};

/// Every scalar of an object by a path that survives reordering, down to each flag and feature gate.
pub(super) fn settings(object: &Value) -> BTreeMap<String, String> {
    fn visit(path: String, field: &str, value: &Value, all: &mut BTreeMap<String, String>) {
        match value {
            Value::Null => {}
            Value::Object(map) => {
                let fields = map.iter().filter(|(name, _)| *name != "managedFields");
                fields.for_each(|(name, value)| visit(format!("{path}.{name}"), name, value, all));
            }
            Value::Array(_) if flags::is_list(field) => {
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

pub(super) const GATE: &str = " gate ";

/// A live setting that would change only because its variables are not set.
pub(crate) struct Reset<'a> {
    /// The live object that has the setting.
    pub holder: &'a Value,
    pub variables: BTreeSet<String>,
    path: String,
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
}

/// `deployments` are all that the provider runs. A gate is followed to them by its name, since a
/// release may rename a Deployment or a container.
pub(crate) fn find<'a>(component: &Component, live: Option<&'a Value>, deployments: &[&'a Value]) -> Vec<Reset<'a>> {
    let Some(marked) = component.marked.as_ref().map(settings) else { return Vec::new() };
    let (wanted, own) = (settings(&component.object), live.map(settings).unwrap_or_default());
    let mut resets = Vec::new();
    for (path, text) in &marked {
        let variables = placeholders::unset(text);
        let is_judged_by_gate =
            path.ends_with(&format!("[{}]", flags::GATES)) && text.split(',').all(|gate| gate.contains('='));
        if variables.is_empty() || is_judged_by_gate {
            continue;
        }
        let new = wanted.get(path).map_or("", String::as_str);
        let mut consider = |holder: &'a Value, path: &str, live: &str| {
            let field = path.rsplit('.').next().unwrap_or_default();
            let same = compare::whole(field, &new.into(), &live.into()) == compare::Verdict::Same;
            if !same
                && !live.is_empty()
                && let Some(evidence) = weigh(text, live, holder)
            {
                let [path, live, new] = [path, live, new].map(str::to_owned);
                resets.push(Reset { holder, variables: variables.clone(), path, live, new, evidence });
            }
        };
        if let Some((holder, value)) = live.zip(own.get(path)) {
            consider(holder, path, value);
        } else if let Some((_, gate)) = path.split_once(GATE) {
            let ending = format!("{GATE}{gate}");
            for &holder in deployments {
                for (place, value) in settings(holder).iter().filter(|(place, _)| place.ends_with(&ending)) {
                    consider(holder, place, value);
                }
            }
        }
    }
    resets
}

/// `None` when the live value has the defaults too, so that only variables that are set change it.
fn weigh(marked: &str, live: &str, holder: &Value) -> Option<Evidence> {
    let decoded = BASE64_STANDARD.decode(live).ok().filter(|_| metadata::kind(holder) == "Secret");
    let decoded = decoded.and_then(|bytes| String::from_utf8(bytes).ok());
    let fits = |open: fn(&Placeholder) -> bool| {
        decoded.as_deref().into_iter().chain([live]).any(|it| placeholders::fits(marked, it, open))
    };
    // An empty default is found in any text.
    let has_empty_default =
        placeholders::read(marked).0.iter().any(|placeholder| placeholder.default.as_deref() == Some(""));
    if !has_empty_default && fits(|_| false) {
        return None;
    }
    Some(if fits(|_| true) { Evidence::Certain } else { Evidence::Partial })
}

impl Reset<'_> {
    /// `previous` is the holder as the installed release gives it with today's variables. Only a
    /// gate's `true` or `false` is printed.
    pub(crate) fn judge(&self, previous: Option<&Value>) -> Option<Finding> {
        let Self { live, new, .. } = self;
        let (title, variable) = (metadata::title(self.holder), listed(&self.variables));
        let is_switch = [live, new].iter().all(|value| value.parse::<bool>().is_ok());
        let change = match self.path.split_once(GATE) {
            Some((_, gate)) if is_switch => ValueChange {
                what: format!("feature gate {gate} of {title} would go from {live} to {new}"),
                fix: format!("set {variable}={live} to keep it, or {variable}={new} to change it"),
            },
            _ => ValueChange::of_field(self.path.trim_start_matches('.'), &title, &self.variables),
        };
        match previous.and_then(|previous| settings(previous).remove(&self.path)) {
            Some(default) if default == *live => (self.evidence == Evidence::Certain).then(|| {
                let message = format!("{}, as the release has a new default", change.what);
                codes::DEFAULT_CHANGED.warning(message).with_fix(change.fix)
            }),
            None if self.evidence == Evidence::Partial => None,
            _ => Some(change.for_lack_of(&self.variables)),
        }
    }
}

pub(super) fn listed(variables: &BTreeSet<String>) -> String {
    Vec::from_iter(variables.iter().map(String::as_str)).join(" and ")
}

/// A change in words, and how to decide it.
pub(crate) struct ValueChange {
    what: String,
    fix: String,
}

impl ValueChange {
    pub(crate) fn of_field(field: &str, object: &str, variables: &BTreeSet<String>) -> Self {
        let variables = listed(variables);
        Self {
            what: format!("`{field}` of {object} would change"),
            fix: format!("set {variables} in the environment or in clusterctl.yaml; an empty value means its default"),
        }
    }

    pub(crate) fn for_lack_of(self, variables: &BTreeSet<String>) -> Finding {
        let verb = if variables.len() == 1 { "is" } else { "are" };
        let message = format!("{}, because {} {verb} not set", self.what, listed(variables));
        codes::VARIABLE_RESET.error(message).with_fix(self.fix)
    }
}
