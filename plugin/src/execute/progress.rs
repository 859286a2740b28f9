//! Tells how an apply is going, and how it ended.

use std::cell::RefCell;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use kcp_shared::plan::{Plan, Step, StepId};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Ending, Fault};
use crate::{
    arguments::{ApplyArgs, Format},
    outcome::{Exit, Result},
    render::{self, envelope},
    terminal::{
        self,
        style::{self, paint, plain},
        wrap::{self, terminal_width},
    },
};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Position {
    Step(StepId),
    /// Among the steps that undo the step `of`.
    Recovery {
        of: StepId,
        index: usize,
    },
    /// Among the `count` steps that end an outage.
    Restoring {
        index: usize,
        count: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Outcome {
    Done,
    Skipped,
    Failed,
    Interrupted,
    /// The server admitted it in a dry run.
    Admitted,
    NotRun,
}

pub(crate) struct Progress<'a> {
    plan: &'a Plan,
    arguments: &'a ApplyArgs,
    /// The line of the running step, on a terminal.
    line: ProgressBar,
    outcomes: Vec<(Position, Outcome)>,
    current: Option<(Position, String)>,
    last_status: RefCell<String>,
    warnings: RefCell<Vec<String>>,
    /// How many writes could not go through a dry run.
    untried: Option<usize>,
    /// What runs again in its old form.
    pub restored: Vec<String>,
    /// What is down at the end.
    pub alarms: Vec<Fault>,
}

fn fault_lines(fault: &Fault) -> String {
    let details = fault.details.iter().map(|detail| format!("  {}\n", plain(detail)));
    terminal::error_line(&fault.message) + &details.collect::<String>()
}

fn untried_words(count: usize) -> String {
    if count == 0 {
        String::new()
    } else {
        format!(" {count} could not be tried before the steps that lead up to them.")
    }
}

impl<'a> Progress<'a> {
    pub(crate) fn new(plan: &'a Plan, arguments: &'a ApplyArgs) -> Self {
        if arguments.output.output == Format::Text {
            terminal::to_stdout(&render::text::plan(plan));
        }

        Self {
            plan,
            arguments,
            line: ProgressBar::hidden(),
            outcomes: Vec::new(),
            current: None,
            last_status: RefCell::default(),
            warnings: RefCell::default(),
            untried: None,
            restored: Vec::new(),
            alarms: Vec::new(),
        }
    }

    pub(crate) fn has_shown_plan(&self) -> bool {
        self.arguments.output.output == Format::Text
    }

    /// Standard output is the envelope's alone when there is one.
    fn say(&self, text: &str) {
        if self.has_shown_plan() { terminal::to_stdout(text) } else { terminal::to_stderr(text) }
    }

    fn line(&self, text: &str) {
        self.line.suspend(|| self.say(&format!("{text}\n")));
    }

    pub(crate) fn note(&self, text: &str) {
        self.line(wrap::hanging(text, "").trim_end());
    }

    pub(crate) fn server_warning(&self, text: &str) {
        self.line(&format!("  {}: {}", paint(style::WARNING, "warning"), plain(text)));
        self.warnings.borrow_mut().push(text.to_owned());
    }

    fn counter(&self, position: Position) -> String {
        let steps = &self.plan.steps;
        match position {
            Position::Step(id) => format!("[{id}/{}]", steps.len()),
            Position::Restoring { index, count } => format!("[back {}/{count}]", index + 1),
            Position::Recovery { of, index } => format!("[back {}/{}]", index + 1, steps[of.index()].on_failure.len()),
        }
    }

    pub(crate) fn begin(&mut self, position: Position, step: &Step) {
        if self.outcomes.is_empty() && self.current.is_none() {
            self.say("\n");
        }
        let label = format!("{} {}", self.counter(position), step.description);
        let target = if self.has_shown_plan() { ProgressDrawTarget::stdout() } else { ProgressDrawTarget::stderr() };
        let one_line = ProgressStyle::with_template("{wide_msg}").expect("a valid template");
        self.line = ProgressBar::with_draw_target(None, target).with_style(one_line);
        self.line.set_message(format!("{} …", plain(&label)));
        if self.line.is_hidden() && step.is_wait() {
            self.note(&format!("{label} …"));
        }
        self.last_status.take();
        self.current = Some((position, label));
    }

    /// How the running wait stands. Off a terminal, only a change is worth a line.
    pub(crate) fn status(&self, status: &str) {
        let Some((position, label)) = &self.current else { return };
        if !self.line.is_hidden() {
            // The plan above has the step's description, and nothing else has its state.
            let state = format!("… {status} ({} s)", self.line.elapsed().as_secs());
            let fits = terminal_width().is_none_or(|width| label.chars().count() + state.chars().count() < width);
            let label = if fits { label } else { &self.counter(*position) };
            self.line.set_message(plain(&format!("{label} {state}")).into_owned());
        } else if self.last_status.replace(status.to_owned()) != status {
            self.note(&format!("  {status}"));
        }
    }

    pub(crate) fn end(&mut self, position: Position, step: &Step, outcome: Outcome) {
        let (colour, word) = match outcome {
            Outcome::Done => (style::GOOD, "done"),
            Outcome::Failed => (style::ERROR, "failed"),
            Outcome::Interrupted => (style::WARNING, "interrupted"),
            _ => (style::DIM, "skipped"),
        };
        self.line.finish_and_clear();
        let lines = wrap::hanging(&format!("{} {}: {word}", self.counter(position), step.description), "");
        self.line(&format!("{}{}", &lines[..lines.len() - word.len() - 1], paint(colour, word)));
        self.current = None;
        self.outcomes.push((position, outcome));
    }

    pub(crate) fn outcome(&self, id: StepId) -> Outcome {
        let found = self.outcomes.iter().find(|(position, _)| matches!(position, Position::Step(it) if *it == id));
        found.map_or(Outcome::NotRun, |(_, outcome)| *outcome)
    }

    pub(crate) fn tried_ahead(&mut self, writes: usize, untried: usize) {
        self.untried = Some(untried);
        let (admitted, rest) = (writes - untried, untried_words(untried));
        self.note(&format!("Dry run: the server admits {admitted} of the {writes} writes to come.{rest}"));
    }

    pub(crate) fn going_back(&self, fault: &Fault) {
        self.say(&format!("{}Going back.\n", fault_lines(fault)));
    }

    /// The last line of the run.
    fn closing(&self, ending: &Ending) -> String {
        const GO_ON: &str = "Every step that was done is safe to leave. Run the same command again to go on.";
        let is_down = !self.alarms.is_empty();
        let has_skipped = self.outcomes.iter().any(|(_, outcome)| *outcome == Outcome::Skipped);
        match ending {
            Ending::NothingToDo => "Nothing to do.".to_owned(),
            Ending::Blocked | Ending::Declined | Ending::Refused(_) => "Nothing was changed.".to_owned(),
            Ending::DryRun(tried) => {
                let (admitted, writes) = (tried.len(), self.writes());
                let rest = untried_words(writes - admitted);
                format!(
                    "Dry run: you have the permissions, and the server admits {admitted} of {writes} writes.{rest} Nothing was changed."
                )
            }
            Ending::Applied if has_skipped => "Applied, without waiting for the result.".to_owned(),
            Ending::Applied => "Applied.".to_owned(),
            Ending::Interrupted if is_down => "Interrupted.".to_owned(),
            Ending::Interrupted => format!("Interrupted. {GO_ON}"),
            Ending::Failed(_) if is_down => "Stopped.".to_owned(),
            Ending::Failed(_) => format!("Stopped. {GO_ON}"),
            Ending::RolledBack(_) if self.restored.is_empty() => "The change failed, and was undone.".to_owned(),
            Ending::RolledBack(_) => {
                format!("The change failed. Running again as before: {}.", self.restored.join(", "))
            }
            Ending::RollbackFailed(..) => {
                "The change failed, and going back did not finish. Plan again to see what is left.".to_owned()
            }
        }
    }

    fn writes(&self) -> usize {
        self.plan.steps.iter().filter(|step| !step.is_wait()).count()
    }

    pub(crate) fn finish(mut self, ending: Ending) -> Result<Exit> {
        if let Ending::DryRun(tried) = &ending {
            self.outcomes.extend(tried.iter().map(|&id| (Position::Step(id), Outcome::Admitted)));
            self.untried = Some(self.writes() - tried.len());
        }
        let is_down = !self.alarms.is_empty();
        let (result, faults) = match &ending {
            Ending::NothingToDo => ("unchanged", vec![]),
            Ending::Blocked => ("blocked", vec![]),
            Ending::Declined => ("declined", vec![]),
            Ending::Refused(fault) => ("refused", vec![fault]),
            Ending::DryRun(_) => ("dry-run", vec![]),
            Ending::Applied => ("applied", vec![]),
            Ending::Interrupted => ("interrupted", vec![]),
            Ending::Failed(fault) => ("failed", vec![fault]),
            Ending::RolledBack(fault) if is_down && !self.restored.is_empty() => ("failed", vec![fault]),
            Ending::RolledBack(fault) => ("rolled-back", vec![fault]),
            Ending::RollbackFailed(fault, second) => ("rollback-failed", vec![fault, second]),
        };
        // The first fault was shown when going back began. An alarm refers to it, so it is repeated below one.
        let shown = usize::from(!is_down && matches!(ending, Ending::RolledBack(_) | Ending::RollbackFailed(..)));
        let faults: Vec<_> = self.alarms.iter().chain(faults).collect();
        self.say("\n");
        faults[shown..].iter().for_each(|fault| terminal::to_stderr(&fault_lines(fault)));
        self.say(&format!("{}\n", wrap::lines(&self.closing(&ending), terminal_width(), 0, 0).join("\n")));
        if !self.has_shown_plan() {
            render::print_envelope(&self.envelope(result, &faults), self.arguments.output.output)?;
        }
        let is_fine = matches!(ending, Ending::NothingToDo | Ending::DryRun(_) | Ending::Applied);
        Ok(if is_fine { Exit::Fine } else { Exit::Problem })
    }

    fn envelope(&self, result: &str, faults: &[&Fault]) -> Value {
        let mut envelope = envelope::of(std::slice::from_ref(self.plan), self.arguments.output.show_secrets);
        let plan = &mut envelope["plans"][0];
        plan["result"] = result.into();
        plan["errors"] =
            faults.iter().map(|fault| json!({"message": fault.message, "details": fault.details})).collect();
        plan["warnings"] = json!(*self.warnings.borrow());
        if let Some(count) = self.untried {
            plan["untried"] = count.into();
        }
        if !self.restored.is_empty() {
            plan["restored"] = json!(self.restored);
        }
        for field in ["errors", "warnings"] {
            envelope::mask_messages(&mut plan[field]);
        }
        let not_run = self.plan.steps_with_ids().map(|(id, _)| (Position::Step(id), Outcome::NotRun));
        for (position, outcome) in not_run.chain(self.outcomes.iter().copied()) {
            let step = match position {
                Position::Step(id) => &mut plan["steps"][id.index()],
                Position::Recovery { of, index } => &mut plan["steps"][of.index()]["onFailure"][index],
                Position::Restoring { .. } => continue,
            };
            step["outcome"] = json!(outcome);
        }
        envelope
    }
}
