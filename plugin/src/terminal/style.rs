//! Colours. The output stream drops them in a pipe and under `NO_COLOR`.

use std::borrow::Cow;

use anstyle::{AnsiColor, Style};
use kcp_shared::{
    plan::{Severity, Status},
    secrets::mask_message,
    text::printable,
};

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const ERROR: Style = AnsiColor::Red.on_default().bold();
pub(crate) const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const INFO: Style = AnsiColor::Cyan.on_default().bold();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(crate) const ADDED: Style = AnsiColor::Green.on_default();
pub(crate) const REMOVED: Style = AnsiColor::Red.on_default();

pub(crate) fn of_severity(severity: Severity) -> Style {
    match severity {
        Severity::Error => ERROR,
        Severity::Warning => WARNING,
        Severity::Info => INFO,
    }
}

pub(crate) fn of_status(status: Status) -> Style {
    match status {
        Status::UpToDate | Status::Ready => GOOD,
        Status::Blocked => ERROR,
        Status::Skipped => INFO,
        Status::Unknown => WARNING,
    }
}

/// Text that may come from a cluster or a file, made safe for a terminal and for whoever reads it.
pub(crate) fn plain(text: &str) -> Cow<'_, str> {
    match mask_message(text) {
        Cow::Borrowed(text) => printable(text),
        Cow::Owned(masked) => printable(&masked).into_owned().into(),
    }
}

pub(crate) fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", plain(text))
}
