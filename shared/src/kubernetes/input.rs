//! What is known about something that a rule wants to read.

use std::fmt;

use crate::hint::Fix;

/// Something that a rule wants to read. Only `Absent` says that it does not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Input<T> {
    Present(T),
    Absent,
    Forbidden,
    /// It is not among the files given, or has not been read yet.
    NotSupplied,
    /// It exists, but is not of the expected shape. Holds the reason.
    Unreadable(String),
}

impl<T> Input<T> {
    pub fn present(&self) -> Option<&T> {
        if let Self::Present(value) = self { Some(value) } else { None }
    }

    pub fn into_present(self) -> Option<T> {
        if let Self::Present(value) = self { Some(value) } else { None }
    }

    pub fn as_ref(&self) -> Input<&T> {
        match self {
            Self::Present(value) => Input::Present(value),
            Self::Absent => Input::Absent,
            Self::Forbidden => Input::Forbidden,
            Self::NotSupplied => Input::NotSupplied,
            Self::Unreadable(reason) => Input::Unreadable(reason.clone()),
        }
    }

    pub fn and_then<U>(self, next: impl FnOnce(T) -> Input<U>) -> Input<U> {
        match self {
            Self::Present(value) => next(value),
            Self::Absent => Input::Absent,
            Self::Forbidden => Input::Forbidden,
            Self::NotSupplied => Input::NotSupplied,
            Self::Unreadable(reason) => Input::Unreadable(reason),
        }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Input<U> {
        self.and_then(|value| Input::Present(convert(value)))
    }

    /// Why `what` could not be read and how to change that, unless it is present or absent.
    pub fn gap(&self, what: impl fmt::Display) -> Option<Gap> {
        let (reason, remedy) = match self {
            Self::Present(_) | Self::Absent => return None,
            Self::Forbidden => (
                format!("reading {what} is forbidden"),
                format!("get permission to read {what}, or use another --context"),
            ),
            Self::NotSupplied => (format!("{what} was not supplied"), format!("add {what} with -f")),
            Self::Unreadable(cause) => (format!("{what} cannot be read ({cause})"), format!("correct {what}")),
        };
        Some(Gap::new(reason, remedy))
    }
}

/// Why an input is unknown, in words for a finding's message and fix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    pub reason: String,
    pub remedy: Fix,
}

impl Gap {
    pub fn new(reason: impl Into<String>, remedy: impl Into<Fix>) -> Self {
        Self { reason: reason.into(), remedy: remedy.into() }
    }
}
