//! One rule's pass over a Corefile: what its action may look at, and how it reports.

use std::{cell::OnceCell, collections::HashSet, fmt::Display};

use super::{codes, editor::Editor, rules::Rule};
use crate::{
    corefile::{
        Knowledge,
        model::written::{Line, Plugin, Server},
    },
    hint::Fix,
    plan::Finding,
    version::Version,
};

/// A finding that is not yet placed, with the offset of the word that it is about.
#[derive(PartialEq)]
pub(crate) struct Remark {
    pub offset: usize,
    pub finding: Finding,
}

pub(crate) struct Pass<'d> {
    pub rule: &'static Rule,
    pub knowledge: &'d Knowledge,
    pub from: Version,
    pub to: Version,
    /// The edits will not be made, only offered.
    pub offering: bool,
    pub servers: &'d [Server<'d>],
    /// The identity of every key of `servers`. Few migrations ask.
    pub served: OnceCell<HashSet<(String, Vec<String>)>>,
    pub editor: Editor<'d>,
    pub remarks: Vec<Remark>,
}

impl<'d> Pass<'d> {
    pub(crate) fn remark(&mut self, line: Line, finding: Finding) {
        self.remarks.push(Remark { offset: self.editor.document.span(line.token(0)).start, finding });
    }

    /// Reports an edit that keeps the meaning, or that was asked for.
    pub(crate) fn edited(&mut self, line: Line, what: impl Display, why: &str) {
        if self.offering {
            let offer = codes::OFFERED.info(format!("optional: {what}: {why}"));
            self.remark(line, offer.with_fix(Fix::of_flags("pass --new-defaults to make this change")));
        } else {
            self.remark(line, codes::EDITED.info(format!("{what}: {why}")));
        }
    }

    /// Reports an edit that loses something.
    pub(crate) fn lost(&mut self, line: Line, what: impl Display, why: &str) {
        self.remark(line, codes::EDITED.warning(format!("{what}: {why}")));
    }

    pub(crate) fn stop(&mut self, line: Line, message: impl Into<String>, fix: &str) {
        self.remark(line, codes::NO_EQUIVALENT.error(message).with_fix(fix));
    }

    /// Reports an edit with the rule's own reason.
    pub(crate) fn explain(&mut self, line: Line, what: impl Display) {
        self.edited(line, what, &self.rule.reason);
    }

    /// Removes an option that made no difference.
    pub(crate) fn drop_option(&mut self, plugin: &Plugin<'d>, option: Line<'d>, why: &str) {
        self.editor.delete_option(plugin.line, option);
        self.edited(option, format!("remove `{}` from `{}`", option.name(), plugin.name), why);
    }

    pub(crate) fn lose_option(&mut self, plugin: &Plugin<'d>, option: Line<'d>, why: &str) {
        self.editor.delete_option(plugin.line, option);
        self.lost(option, format!("remove `{}` from `{}`", option.name(), plugin.name), why);
    }
}
