//! Prints plans in each output form.

mod diff;
pub(crate) mod envelope;
mod manifests;
pub(crate) mod report;
pub(crate) mod text;

use itertools::Itertools;
use kcp_shared::{
    kubernetes::ObjectRef,
    plan::{Plan, Status},
    yaml,
};
use serde_json::Value;

use crate::{
    arguments::{Format, OutputArgs, PlanArgs},
    invocation,
    outcome::{Exit, Result},
    terminal::{data_to_stdout, style, to_stderr, to_stdout},
};

pub(crate) fn print_envelope(envelope: &Value, format: Format) -> Result<()> {
    let text = if format == Format::Yaml { yaml::to_string(envelope) } else { format!("{envelope:#}\n") };
    data_to_stdout(text.as_bytes())
}

pub(crate) fn print_plans(plans: &[Plan], output: OutputArgs) -> Result<()> {
    match output.output {
        Format::Text => to_stdout(&plans.iter().map(text::plan).join("\n")),
        Format::Json | Format::Yaml => print_envelope(&envelope::to_save(plans, output.show_secrets), output.output)?,
        Format::Manifests => {
            to_stderr(&plans.iter().map(text::verdict_and_findings).collect::<String>());
            data_to_stdout(manifests::of(plans, output.show_secrets)?.as_bytes())?;
        }
    }
    Ok(())
}

/// Ends a `SUBJECT-plan` command: prints its plan, and how to carry that out. Files are searched whole for a
/// KCP, and a cluster only in one namespace, so `kcp` tells which.
pub(crate) fn finish_plan_command(plan: Plan, arguments: &PlanArgs, kcp: Option<&ObjectRef>) -> Result<Exit> {
    let plans = &[plan];
    let [plan] = plans;
    print_plans(plans, arguments.output)?;
    if arguments.output.output == Format::Text && plan.status == Status::Ready {
        let (lead, namespace) = if arguments.files.is_empty() {
            ("To apply it:", None)
        } else {
            let namespace = kcp.and_then(|kcp| kcp.namespace.as_deref());
            ("Add -o manifests for the changed objects. To apply it to a cluster:", namespace)
        };
        let command =
            invocation::again_as(&format!("{}-plan", plan.subject), &format!("{}-apply", plan.subject), namespace);
        let command = [&plan.environment[..], &[command]].concat().join(" ");
        to_stdout(&format!("\n{lead}\n  {}\n", style::paint(style::BOLD, &command)));
    }
    Ok(Exit::of(plans, arguments.exit_code))
}
