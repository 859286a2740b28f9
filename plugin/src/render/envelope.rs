//! The JSON form of plans, which scripts read.

use kcp_shared::{
    plan::{Plan, SCHEMA_VERSION, Step},
    secrets::mask_message,
};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{
    invocation, plan_key,
    terminal::{self, style},
};

pub(crate) fn of(plans: &[Plan<impl Serialize>], show_secrets: bool) -> Value {
    let plans = plans.iter().map(|plan| {
        let mut value = json!(plan);
        for field in ["summary", "facts", "findings"] {
            value.get_mut(field).into_iter().for_each(mask_messages);
        }
        if !show_secrets {
            withhold(&plan.steps, &mut value["steps"]);
        }
        for (index, finding) in plan.findings.iter().enumerate() {
            if let Some(fix) = &finding.fix {
                value["findings"][index]["fix"] = mask_message(&invocation::spell(fix)).into();
            }
        }
        if value["facts"].as_object().is_none_or(Map::is_empty) {
            value.as_object_mut().map(|fields| fields.shift_remove("facts"));
        }
        value
    });
    json!({"schemaVersion": SCHEMA_VERSION, "plans": plans.collect::<Vec<_>>()})
}

/// The same for `--plan`, with a digest of each manifest that is withheld.
pub(crate) fn to_save(plans: &[Plan], show_secrets: bool) -> Value {
    let mut envelope = of(plans, show_secrets);
    if show_secrets {
        return envelope;
    }
    for (index, plan) in plans.iter().enumerate() {
        if let Err(cause) = plan_key::bind(&plan.steps, &mut envelope["plans"][index]["steps"]) {
            let (label, cause) = (style::paint(style::WARNING, "warning"), style::plain(&cause));
            let fix = terminal::fix_line("  ", &format!("set {} to a long random text", plan_key::VARIABLE).into());
            terminal::to_stderr(&format!("{label}: --plan will refuse this plan: {cause}\n{fix}"));
        }
    }
    envelope
}

/// A masked patch goes under another name, so that no script sends the mask to a cluster.
fn withhold(steps: &[Step], values: &mut Value) {
    for (step, value) in steps.iter().zip(values.as_array_mut().into_iter().flatten()) {
        if let Some(on_failure) = value.get_mut("onFailure") {
            withhold(&step.on_failure, on_failure);
        }
        if let (Some(withheld), Some(fields)) = (step.withheld(), value.as_object_mut()) {
            fields.retain(|field, _| field != "patch" && field != "manifest");
            fields.insert("withheld".to_owned(), withheld);
        }
        for field in ["description", "details"] {
            value.get_mut(field).into_iter().for_each(mask_messages);
        }
    }
}

pub(crate) fn mask_messages(value: &mut Value) {
    match value {
        Value::String(text) => *text = mask_message(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(mask_messages),
        Value::Object(fields) => fields.values_mut().for_each(mask_messages),
        _ => {}
    }
}
