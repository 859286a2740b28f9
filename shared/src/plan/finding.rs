//! What a rule has to say: one fault or fact, where it is, and what to do about it.

use serde::Serialize;

use crate::{
    hint::{Command, Fix},
    kubernetes::ObjectRef,
};

/// The stable name of a kind of finding, with the explanation that the docs give for it.
#[derive(Clone, Copy, Debug, Eq, Serialize, derive_more::Display)]
#[display("{name}")]
#[serde(transparent)]
pub struct Code {
    pub name: &'static str,
    #[serde(skip)]
    pub explanation: &'static str,
}

/// Declares a subject's codes and `ALL`, the list of them. Each doc comment is the explanation
/// that users read.
macro_rules! codes {
    ($($(#[doc = $line:literal])+ $constant:ident = $name:literal;)+) => {
        $(
            $(#[doc = $line])+
            #[allow(unreachable_pub)]
            pub const $constant: $crate::plan::Code =
                $crate::plan::Code { name: $name, explanation: concat!($($line),+).trim_ascii() };
        )+
        pub(crate) const ALL: &[$crate::plan::Code] = &[$($constant),+];
    };
}
pub(crate) use codes;

impl PartialEq for Code {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Code {
    pub fn error(self, message: impl Into<String>) -> Finding {
        self.finding(Severity::Error, message)
    }

    pub fn warning(self, message: impl Into<String>) -> Finding {
        self.finding(Severity::Warning, message)
    }

    pub fn info(self, message: impl Into<String>) -> Finding {
        self.finding(Severity::Info, message)
    }

    pub fn finding(self, severity: Severity, message: impl Into<String>) -> Finding {
        Finding {
            code: self,
            severity,
            message: message.into(),
            details: Vec::new(),
            fix: None,
            object: None,
            location: None,
            excerpt: None,
            names_object: false,
            culprit: String::new(),
        }
    }
}

/// Ordered from most to least serious. An error blocks a plan and denies a review.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, derive_more::Display)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Info,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    /// One line, which stands on its own.
    pub message: String,
    /// Lines that back the message up, such as differing fields.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<Fix>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    #[serde(skip)]
    pub excerpt: Option<Excerpt>,
    /// The message says which object it is about.
    #[serde(skip)]
    pub names_object: bool,
    /// The flag, path or field at fault, where it is not the word that the excerpt points to.
    #[serde(skip)]
    pub culprit: String,
}

/// A place in a file. Lines and columns count from 1, columns in characters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Location {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

/// The offending line, with credentials masked, and the characters of it to underline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excerpt {
    pub text: String,
    pub underline: std::ops::Range<usize>,
}

impl Finding {
    pub fn with_fix(self, fix: impl Into<Fix>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    pub(crate) fn with_details(mut self, details: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(details);
        self
    }

    pub fn on(self, object: &ObjectRef) -> Self {
        Self { object: Some(object.clone()), ..self }
    }

    /// As [`Self::on`], for a message that names the object.
    pub(crate) fn naming(self, object: &ObjectRef) -> Self {
        Self { names_object: true, ..self.on(object) }
    }

    pub(crate) fn blaming(self, culprit: impl Into<String>) -> Self {
        Self { culprit: culprit.into(), ..self }
    }

    /// The word at fault. With the code, it tells one fault from another wherever its line is, and on any release.
    pub(crate) fn culprit(&self) -> &str {
        let ("", Some(Excerpt { text, underline })) = (&*self.culprit, &self.excerpt) else { return &self.culprit };
        let offset = |column| text.char_indices().nth(column).map_or(text.len(), |(offset, _)| offset);
        &text[offset(underline.start)..offset(underline.end)]
    }

    pub fn at(self, (location, excerpt): (Location, Excerpt)) -> Self {
        Self { location: Some(location), excerpt: Some(excerpt), ..self }
    }

    /// The commands in its fix.
    pub fn commands(&mut self) -> impl Iterator<Item = &mut Command> {
        self.fix.iter_mut().flat_map(Fix::commands)
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}
