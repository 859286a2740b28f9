//! Tells how an apply is going, and how it ended.

use std::{cell::RefCell, io::IsTerminal};

use kcp_shared::plan::{Plan, Step};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Fault, run::Ending};
use crate::{
    arguments::{ApplyArgs, Format},
    outcome::{Exit, Result},
    render::{
        self, envelope,
        style::{self, paint, plain},
        wrap::{self, terminal_width},
    },
};

#[derive(Clone, Copy, Debug)]
pub enum Position {
    /// Numbered from 1.
    Step(usize),
    /// Among the steps that undo step number `of`.
    Recovery { of: usize, index: usize },
    /// Among the `count` steps that end an outage.
    Restoring { index: usize, count: usize },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Done,
    Skipped,
    Failed,
    Interrupted,
    /// The server admitted it in a dry run.
    Admitted,
    NotRun,
}

pub struct Progress<'a> {
    plan: &'a Plan,
    arguments: &'a ApplyArgs,
    /// The line of the running step is rewritten in place.
    is_terminal: bool,
    outcomes: Vec<(Position, Outcome)>,
    current: Option<(String, Instant)>,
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
    let details = fault.details.iter().map(|detail| format!("  {}\n", plain(&style::hint(detail))));
    render::error_line(&fault.message) + &details.collect::<String>()
}

fn untried_words(count: usize) -> String {
    if count == 0 {
        String::new()
    } else {
        format!(" {count} could not be tried before the steps that lead up to them.")
    }
}

impl<'a> Progress<'a> {
    pub fn new(plan: &'a Plan, arguments: &'a ApplyArgs) -> Self {
        let is_text = arguments.output.output == Format::Text;
        if is_text {
            render::to_stdout(&render::text::plan(plan));
        }
        let is_terminal = if is_text { std::io::stdout().is_terminal() } else { std::io::stderr().is_terminal() };
        Self {
            plan,
            arguments,
            is_terminal,
            outcomes: Vec::new(),
            current: None,
            last_status: RefCell::default(),
            warnings: RefCell::default(),
            untried: None,
            restored: Vec::new(),
            alarms: Vec::new(),
        }
    }

    pub fn has_shown_plan(&self) -> bool {
        self.arguments.output.output == Format::Text
    }

    /// Standard output is the envelope's alone when there is one.
    fn say(&self, text: &str) {
        if self.has_shown_plan() { render::to_stdout(text) } else { render::to_stderr(text) }
    }

    /// Writes over the running step's line. Wrapping is off meanwhile, so that it stays one line.
    fn transient(&self, text: &str) {
        use std::io::Write;
        let mut terminal: Box<dyn Write> =
            if self.has_shown_plan() { Box::new(std::io::stdout()) } else { Box::new(std::io::stderr()) };
        let _ = write!(terminal, "\r\x1b[K\x1b[?7l{}\x1b[?7h", plain(text)).and_then(|()| terminal.flush());
    }

    fn line(&self, text: &str) {
        if self.is_terminal {
            self.transient("");
        }
        self.say(&format!("{text}\n"));
    }

    pub fn note(&self, text: &str) {
        self.line(wrap::hanging(text, terminal_width(), "").trim_end());
    }

    pub fn server_warning(&self, text: &str) {
        self.line(&format!("  {}: {}", paint(style::WARNING, "warning"), plain(&style::hint(text))));
        self.warnings.borrow_mut().push(text.to_owned());
    }

    fn label(&self, position: Position, step: &Step) -> String {
        match position {
            Position::Step(number) => format!("[{number}/{}] {}", self.plan.steps.len(), step.description),
            Position::Restoring { index, count } => format!("[back {}/{count}] {}", index + 1, step.description),
            Position::Recovery { of, index } => {
                format!("[back {}/{}] {}", index + 1, self.plan.steps[of - 1].on_failure.len(), step.description)
            }
        }
    }

    pub fn begin(&mut self, position: Position, step: &Step) {
        if self.outcomes.is_empty() && self.current.is_none() {
            self.say("\n");
        }
        let label = self.label(position, step);
        if self.is_terminal {
            self.transient(&format!("{label} …"));
        } else if step.is_wait() {
            self.note(&format!("{label} …"));
        }
        self.last_status.take();
        self.current = Some((label, Instant::now()));
    }

    /// How the running wait stands. Off a terminal, only a change is worth a line.
    pub fn status(&self, status: &str) {
        let Some((label, started)) = &self.current else { return };
        if self.is_terminal {
            // The plan above has the step's description, and nothing else has its state.
            let state = format!("… {status} ({} s)", started.elapsed().as_secs());
            let fits = terminal_width().is_none_or(|width| label.chars().count() + state.chars().count() < width);
            let number = label.split_inclusive(']').next().unwrap_or(label);
            self.transient(&format!("{} {state}", if fits { label } else { number }));
        } else if self.last_status.replace(status.to_owned()) != status {
            self.note(&format!("  {status}"));
        }
    }

    pub fn end(&mut self, position: Position, step: &Step, outcome: Outcome) {
        let (colour, word) = match outcome {
            Outcome::Done => (style::GOOD, "done"),
            Outcome::Failed => (style::ERROR, "failed"),
            Outcome::Interrupted => (style::WARNING, "interrupted"),
            _ => (style::DIM, "skipped"),
        };
        let lines = wrap::hanging(&format!("{}: {word}", self.label(position, step)), terminal_width(), "");
        self.line(&format!("{}{}", &lines[..lines.len() - word.len() - 1], paint(colour, word)));
        self.current = None;
        self.outcomes.push((position, outcome));
    }

    pub fn outcome(&self, number: usize) -> Outcome {
        let found = self.outcomes.iter().find(|(position, _)| matches!(position, Position::Step(it) if *it == number));
        found.map_or(Outcome::NotRun, |(_, outcome)| *outcome)
    }

    pub fn tried_ahead(&mut self, writes: usize, untried: usize) {
        self.untried = Some(untried);
        let admitted = writes - untried;
        self.note(&format!(
            "Dry run: the server admits {admitted} of the {writes} writes to come.{}",
            untried_words(untried)
        ));
    }

    pub fn going_back(&self, fault: &Fault) {
        self.say(&format!("{}Going back.\n", fault_lines(fault)));
    }

    pub fn finish(mut self, ending: Ending) -> Result<Exit> {
        const GO_ON: &str = "Every step that was done is safe to leave. Run the same command again to go on.";
        let is_down = !self.alarms.is_empty();
        let has_skipped = self.outcomes.iter().any(|(_, outcome)| *outcome == Outcome::Skipped);
        let (result, exit, faults, closing) = match &ending {
            Ending::NothingToDo => ("unchanged", Exit::Fine, vec![], "Nothing to do.".to_owned()),
            Ending::Blocked => ("blocked", Exit::Problem, vec![], "Nothing was changed.".to_owned()),
            Ending::Declined => ("declined", Exit::Problem, vec![], "Nothing was changed.".to_owned()),
            Ending::Refused(fault) => ("refused", Exit::Problem, vec![fault], "Nothing was changed.".to_owned()),
            Ending::DryRun(tried) => {
                self.outcomes.extend(tried.iter().map(|&number| (Position::Step(number), Outcome::Admitted)));
                let writes = self.plan.steps.iter().filter(|step| !step.is_wait()).count();
                self.untried = Some(writes - tried.len());
                let rest = untried_words(writes - tried.len());
                let closing = format!(
                    "Dry run: you have the permissions, and the server admits {} of {writes} writes.{rest} Nothing was changed.",
                    tried.len()
                );
                ("dry-run", Exit::Fine, vec![], closing)
            }
            Ending::Applied if has_skipped => {
                ("applied", Exit::Fine, vec![], "Applied, without waiting for the result.".to_owned())
            }
            Ending::Applied => ("applied", Exit::Fine, vec![], "Applied.".to_owned()),
            Ending::Interrupted if is_down => ("interrupted", Exit::Problem, vec![], "Interrupted.".to_owned()),
            Ending::Failed(fault) if is_down => ("failed", Exit::Problem, vec![fault], "Stopped.".to_owned()),
            Ending::RolledBack(fault) if !self.restored.is_empty() => {
                let closing = format!("The change failed. Running again as before: {}.", self.restored.join(", "));
                (if is_down { "failed" } else { "rolled-back" }, Exit::Problem, vec![fault], closing)
            }
            Ending::Interrupted => ("interrupted", Exit::Problem, vec![], format!("Interrupted. {GO_ON}")),
            Ending::Failed(fault) => ("failed", Exit::Problem, vec![fault], format!("Stopped. {GO_ON}")),
            Ending::RolledBack(fault) => {
                ("rolled-back", Exit::Problem, vec![fault], "The change failed, and was undone.".to_owned())
            }
            Ending::RollbackFailed(fault, second) => (
                "rollback-failed",
                Exit::Problem,
                vec![fault, second],
                "The change failed, and going back did not finish. Plan again to see what is left.".to_owned(),
            ),
        };
        // The first fault was shown when going back began.
        let shown = usize::from(matches!(ending, Ending::RolledBack(_) | Ending::RollbackFailed(..)));
        self.say("\n");
        // An alarm refers to the fault, so that is repeated below it.
        let told = self.alarms.iter().chain(faults.iter().copied().skip(if is_down { 0 } else { shown }));
        told.for_each(|fault| render::to_stderr(&fault_lines(fault)));
        let faults: Vec<_> = self.alarms.iter().chain(faults).collect();
        self.say(&format!("{}\n", wrap::lines(&closing, terminal_width(), 0, 0).join("\n")));
        if !self.has_shown_plan() {
            render::print_envelope(&self.envelope(result, &faults), self.arguments.output.output)?;
        }
        Ok(exit)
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
        let not_run = (1..=self.plan.steps.len()).map(|number| (Position::Step(number), Outcome::NotRun));
        for (position, outcome) in not_run.chain(self.outcomes.iter().copied()) {
            let step = match position {
                Position::Step(number) => &mut plan["steps"][number - 1],
                Position::Recovery { of, index } => &mut plan["steps"][of - 1]["onFailure"][index],
                Position::Restoring { .. } => continue,
            };
            step["outcome"] = json!(outcome);
        }
        envelope
    }
}
