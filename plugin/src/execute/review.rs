//! Makes sure that what is applied is what a person saw: on the terminal, or in a saved plan.

use std::{io::IsTerminal, path::Path};

use kcp_shared::{
    plan::{Plan, SCHEMA_VERSION},
    yaml,
};
use serde_json::Value;

use super::{Fault, progress::Progress};
use crate::{
    files,
    outcome::{Failure, Result},
    plan_key,
    render::{self, envelope},
    terminal::{self, style},
};

pub(crate) fn confirm(plan: &Plan, progress: &Progress) -> Result<bool> {
    if !std::io::stdin().is_terminal() {
        return Err(Failure::new("there is no terminal to ask on, so nothing was changed")
            .with_fix("pass --yes to apply the plan unasked"));
    }
    if !progress.has_shown_plan() {
        terminal::to_stderr(&render::text::plan(plan));
    }
    terminal::to_stderr(&format!("\nApply this plan to {}? [y/N] ", style::plain(&plan.cluster)));
    let mut answer = String::new();
    let read = std::io::stdin().read_line(&mut answer);
    read.map_err(|error| Failure::new(format!("cannot read the answer: {error}")))?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

fn steps(plan: &Plan, show_secrets: bool) -> Value {
    envelope::of(std::slice::from_ref(plan), show_secrets)["plans"][0]["steps"].take()
}

pub(crate) fn same_steps(one: &Plan, other: &Plan) -> bool {
    steps(one, true) == steps(other, true)
}

pub(crate) struct SavedPlan {
    file: String,
    plans: Vec<Value>,
}

impl SavedPlan {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let file = files::name_of(path);
        let unusable = |cause: String| {
            Failure::new(format!("{file} is not a saved plan: {cause}"))
                .with_fix("save one with the -plan command and -o json")
        };
        let documents = yaml::documents(&files::read_text(path)?).map_err(|error| unusable(error.to_string()))?;
        let envelope = documents.into_iter().next().unwrap_or_default();
        match envelope["plans"].as_array() {
            Some(plans) if envelope["schemaVersion"] == SCHEMA_VERSION => Ok(Self { plans: plans.clone(), file }),
            _ => Err(unusable(format!("expected `schemaVersion: {SCHEMA_VERSION}` and `plans`"))),
        }
    }

    /// How today's plan departs from the saved one, if it does.
    pub(crate) fn difference(&self, plan: &Plan) -> Option<Fault> {
        let file = &self.file;
        let is_for_here = |saved: &&Value| {
            saved["subject"] == plan.subject && (saved["cluster"] == *plan.cluster || saved["cluster"] == "")
        };
        let Some(saved) = self.plans.iter().find(is_for_here) else {
            return Some(Fault::new(format!("{file} holds no {} plan for {}", plan.subject, plan.cluster)));
        };
        let (saved, mut today) = (&saved["steps"], steps(plan, false));
        if *saved == steps(plan, true) {
            return None;
        } else if let Err(cause) = plan_key::bind(&plan.steps, &mut today) {
            return Some(Fault::new(format!("the values that {file} withholds cannot be compared: {cause}")));
        } else if *saved == today {
            return None;
        }
        let index = (0..).find(|&index| saved[index] != today[index] || today[index].is_null())?;
        let step = |steps: &Value| steps[index]["description"].as_str().unwrap_or("no such step").to_owned();
        let (then, now) = (step(saved), step(&today));
        let (old, new) = (&saved[index], &today[index]);
        let withholds_alike = then == now && !old["withheld"].is_null() && old["withheld"] == new["withheld"];
        if withholds_alike && plan_key::id_in(old) != plan_key::id_in(new) {
            let fault = Fault::new(format!(
                "{file} was not saved with this key, so the values that it withholds cannot be compared"
            ));
            let advice =
                format!("give {} the same value when you save a plan and when you apply it", plan_key::VARIABLE);
            return Some(Fault { details: vec![advice], ..fault });
        }
        let detail = if then != now {
            format!("saved: {then}\ntoday: {now}")
        } else if withholds_alike && old[plan_key::FIELD] != new[plan_key::FIELD] {
            format!("{now}: its withheld values are not the same")
        } else {
            format!("{now}: the object or the change is not the same")
        };
        let advice = "pass the same flags, or save and review it again";
        let fault = Fault::new(format!("today's plan differs from {file} at step {}; {advice}", index + 1));
        Some(Fault { details: detail.lines().map(str::to_owned).collect(), ..fault })
    }
}
