//! The JSON form of plans, which scripts read.

use kcp_shared::{
    corefile::secrets,
    plan::{Disclosure, Plan, SCHEMA_VERSION, Step},
};
use serde_json::{Value, json};

use super::style;

pub fn of(plans: &[Plan], show_secrets: bool) -> Value {
    let plans = plans.iter().map(|plan| {
        let mut value = json!(plan);
        if !show_secrets {
            withhold(&plan.steps, &mut value["steps"]);
        }
        let fixes = value["findings"].as_array_mut().into_iter().flatten().filter_map(|finding| finding.get_mut("fix"));
        fixes.for_each(|fix| *fix = style::hint(fix.as_str().unwrap_or_default()).into());
        value
    });
    json!({"schemaVersion": SCHEMA_VERSION, "plans": plans.collect::<Vec<_>>()})
}

/// A masked patch goes under another name, so that no script sends the mask to a cluster.
fn withhold(steps: &[Step], values: &mut Value) {
    for (step, value) in steps.iter().zip(values.as_array_mut().into_iter().flatten()) {
        if let Some(on_failure) = value.get_mut("onFailure") {
            withhold(&step.on_failure, on_failure);
        }
        if step.disclosure != Disclosure::Public
            && let Some(fields) = value.as_object_mut()
            && let Some(mut content) = fields.shift_remove("patch").or(fields.shift_remove("manifest"))
        {
            match &step.stand_in {
                Some(stand_in) => content.clone_from(&stand_in.manifest),
                None => mask(&mut content),
            }
            fields.insert(
                "withheld".to_owned(),
                if step.disclosure == Disclosure::Masked { content } else { true.into() },
            );
        }
    }
}

fn mask(value: &mut Value) {
    match value {
        Value::String(text) => *text = secrets::mask(text),
        Value::Array(items) => items.iter_mut().for_each(mask),
        Value::Object(fields) => fields.values_mut().for_each(mask),
        _ => {}
    }
}
