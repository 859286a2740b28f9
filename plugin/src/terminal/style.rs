//! Colours. The output stream drops them in a pipe and under `NO_COLOR`.

use std::borrow::Cow;

use anstyle::{AnsiColor, Style};
use kcp_shared::{
    plan::{Severity, Status},
    secrets::mask_message,
    text::printable,
};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const ERROR: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const INFO: Style = AnsiColor::Cyan.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const ADDED: Style = AnsiColor::Green.on_default();
pub const REMOVED: Style = AnsiColor::Red.on_default();

pub fn of_severity(severity: Severity) -> Style {
    match severity {
        Severity::Error => ERROR,
        Severity::Warning => WARNING,
        Severity::Info => INFO,
    }
}

pub fn of_status(status: Status) -> Style {
    match status {
        Status::UpToDate | Status::Ready => GOOD,
        Status::Blocked => ERROR,
        Status::Skipped => INFO,
        Status::Unknown => WARNING,
    }
}

/// Text that may come from a cluster or a file, made safe for a terminal and for whoever reads it.
pub fn plain(text: &str) -> Cow<'_, str> {
    match mask_message(text) {
        Cow::Borrowed(text) => printable(text),
        Cow::Owned(masked) => printable(&masked).into_owned().into(),
    }
}

pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", plain(text))
}
