//! Notices when a variable that is no longer set would reset a value in the cluster. Those that stand
//! for more than a value are left to [`structure`](super::structure).

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use itertools::Itertools;
use serde_json::Value;

use super::{codes, flags};
use crate::{
    clusterctl::{Component, Placeholder, placeholders},
    kubernetes::{compare, metadata},
    plan::Finding,
};

/// Where a scalar stands in an object.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("{}{part}", path.trim_start_matches('.'))]
pub(super) struct Setting {
    path: String,
    pub part: Part,
    pub field: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub(super) enum Part {
    #[display("")]
    Whole,
    #[display(" gate {_0}")]
    Gate(String),
    #[display("[{_0}]")]
    Flag(String),
}

/// Every scalar of an object by a path that survives reordering, down to each flag and feature gate.
pub(super) fn settings(object: &Value) -> BTreeMap<Setting, String> {
    fn visit(path: String, field: &str, value: &Value, all: &mut BTreeMap<Setting, String>) {
        let setting = |part| Setting { path: path.clone(), part, field: field.to_owned() };
        match value {
            Value::Null => {}
            Value::Object(map) => {
                let fields = map.iter().filter(|(name, _)| *name != "managedFields");
                fields.for_each(|(name, value)| visit(format!("{path}.{name}"), name, value, all));
            }
            Value::Array(_) if flags::is_list(field) => {
                for flag in flags::parse(value) {
                    let gates = flag.gates().map(|(gate, value)| (setting(Part::Gate(gate.into())), value.into()));
                    all.extend(gates.chain([(setting(Part::Flag(flag.name.into())), flag.value.into())]));
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    let key = compare::key_of(field, item).and_then(|key| key.get("name")?.as_str().map(str::to_owned));
                    visit(format!("{path}[{}]", key.unwrap_or(index.to_string())), "", item, all);
                }
            }
            Value::String(text) => drop(all.insert(setting(Part::Whole), text.clone())),
            scalar => drop(all.insert(setting(Part::Whole), scalar.to_string())),
        }
    }
    let mut all = BTreeMap::new();
    visit(String::new(), "", object, &mut all);
    all
}

impl Setting {
    /// Whether it has a value, and `new` is another one.
    pub(super) fn is_overwritten(&self, live: &str, new: &str) -> bool {
        !live.is_empty() && compare::whole(&self.field, &new.into(), &live.into()) != compare::Verdict::Same
    }

    pub(super) fn is_list_of_gates(&self) -> bool {
        matches!(&self.part, Part::Flag(name) if name == flags::GATES)
    }
}

/// A live setting that would change only because its variables are not set.
pub(crate) struct Reset<'a> {
    /// The live object that has the setting.
    pub holder: &'a Value,
    pub variables: BTreeSet<String>,
    setting: Setting,
    live: String,
    new: String,
    /// The setting differs only where its variables are, and not in the release's own text too.
    is_certain: bool,
}

/// `deployments` are all that the provider runs. A gate is followed to them by its name, since a
/// release may rename a Deployment or a container.
pub(crate) fn find<'a>(component: &Component, live: Option<&'a Value>, deployments: &[&'a Value]) -> Vec<Reset<'a>> {
    let Some(marked) = component.marked.as_ref().map(settings) else { return Vec::new() };
    let (wanted, own) = (settings(&component.object), live.map(settings).unwrap_or_default());
    let mut resets = Vec::new();
    for (setting, text) in &marked {
        let variables = placeholders::unset(text);
        let is_judged_by_gate = setting.is_list_of_gates() && text.split(',').all(|gate| gate.contains('='));
        if variables.is_empty() || is_judged_by_gate {
            continue;
        }
        let new = wanted.get(setting).map_or("", String::as_str);
        // An empty default is found in any text.
        let has_empty_default = placeholders::all(text).iter().any(|it| it.default.as_deref() == Some(""));
        let mut consider = |holder: &'a Value, setting: &Setting, live: &str| {
            // Where the live value has the defaults too, only variables that are set change it.
            let has_defaults = || !has_empty_default && fits(text, live, holder, |_| false);
            if setting.is_overwritten(live, new) && !has_defaults() {
                let is_certain = fits(text, live, holder, |_| true);
                let (setting, live, new) = (setting.clone(), live.to_owned(), new.to_owned());
                resets.push(Reset { holder, variables: variables.clone(), setting, live, new, is_certain });
            }
        };
        if let Some((holder, value)) = live.zip(own.get(setting)) {
            consider(holder, setting, value);
        } else if let Part::Gate(_) = setting.part {
            for &holder in deployments {
                for (place, value) in settings(holder).iter().filter(|(place, _)| place.part == setting.part) {
                    consider(holder, place, value);
                }
            }
        }
    }
    resets
}

/// [`placeholders::fits`], for a value that a Secret may hold encoded.
fn fits(marked: &str, live: &str, holder: &Value, open: fn(&Placeholder) -> bool) -> bool {
    let bytes = if metadata::kind(holder) == "Secret" { BASE64_STANDARD.decode(live).ok() } else { None };
    let decoded = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
    decoded.as_deref().into_iter().chain([live]).any(|it| placeholders::fits(marked, it, open))
}

impl Reset<'_> {
    /// `previous` is the holder as the installed release gives it with today's variables. Only a
    /// gate's `true` or `false` is printed.
    pub(crate) fn judge(&self, previous: Option<&Value>) -> Option<Finding> {
        let Self { live, new, .. } = self;
        let (title, variable) = (metadata::title(self.holder), listed(&self.variables));
        let is_switch = [live, new].iter().all(|value| value.parse::<bool>().is_ok());
        let change = match &self.setting.part {
            Part::Gate(gate) if is_switch => ValueChange {
                what: format!("feature gate {gate} of {title} would go from {live} to {new}"),
                fix: format!("set {variable}={live} to keep it, or {variable}={new} to change it"),
            },
            _ => ValueChange::of_field(&self.setting.to_string(), &title, &self.variables),
        };
        match previous.and_then(|previous| settings(previous).remove(&self.setting)) {
            Some(default) if default == *live => self.is_certain.then(|| {
                let message = format!("{}, as the release has a new default", change.what);
                codes::DEFAULT_CHANGED.warning(message).with_fix(change.fix)
            }),
            None if !self.is_certain => None,
            _ => Some(change.for_lack_of(&self.variables)),
        }
    }
}

pub(super) fn listed(variables: &BTreeSet<String>) -> String {
    variables.iter().join(" and ")
}

/// A change in words, and how to decide it.
pub(crate) struct ValueChange {
    what: String,
    fix: String,
}

impl ValueChange {
    pub(crate) fn of_field(field: &str, object: impl std::fmt::Display, variables: &BTreeSet<String>) -> Self {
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
