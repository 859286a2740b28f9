//! How a command ends: its exit status, or the reason why it could not run.

use std::process::ExitCode;

use kcp_shared::{
    hint::Fix,
    plan::{Plan, Status},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Fine = 0,
    /// Blocked, unknown, invalid or failed.
    Problem = 1,
    CouldNotRun = 2,
    /// Only with `--exit-code`.
    ChangesPending = 3,
}

impl Exit {
    pub fn of<Facts>(plans: &[Plan<Facts>], report_pending: bool) -> Self {
        Self::of_statuses(plans.iter().map(|plan| plan.status), report_pending)
    }

    pub fn of_statuses(found: impl Iterator<Item = Status> + Clone, report_pending: bool) -> Self {
        let any = |statuses: &[Status]| found.clone().any(|status| statuses.contains(&status));
        if any(&[Status::Blocked, Status::Unknown]) {
            Self::Problem
        } else if report_pending && any(&[Status::Ready]) {
            Self::ChangesPending
        } else {
            Self::Fine
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// A fault of usage, input or connection: its cause, and the next step.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub message: String,
    pub fix: Option<Fix>,
}

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

impl Failure {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), fix: None }
    }

    pub(crate) fn with_fix(self, fix: impl Into<Fix>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}

/// An error and its sources in one line, each cause once.
pub(crate) fn causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |error| error.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
