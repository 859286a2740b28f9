//! Files that are meant to be imported, judged without the Corefile that imports them.

use super::{Context, Imported, Scope, WithImports, codes};
use crate::plan::{Finding, Location};

/// Names within the made-up Corefile that imports a fragment. No real path holds a NUL.
const IMPORTER: &str = "\0importer";
const FRAGMENT: &str = "\0fragment";
const UNSEEN: &str = "\0unseen";

/// What a file holds, by the endings that AKS, k3s and Gardener give to imported ones.
pub(crate) fn scope_of(name: &str) -> Option<Scope> {
    match name.rsplit_once('.')?.1 {
        "server" => Some(Scope::File),
        "override" => Some(Scope::Server),
        _ => None,
    }
}

/// Hands `judge` a whole Corefile: `text`, or for a fragment one that imports it among unseen lines.
pub(crate) fn as_whole(
    text: &str,
    context: &Context,
    judge: impl FnOnce(&str, &Context) -> Vec<Finding>,
) -> Vec<Finding> {
    let importer = match scope_of(context.path) {
        None => return judge(text, context),
        Some(Scope::File) => format!("import {UNSEEN}\nimport {FRAGMENT}\n"),
        Some(_) => format!("import {UNSEEN}\n. {{\nimport {UNSEEN}\nimport {FRAGMENT}\n}}\n"),
    };
    let import = &|pattern: &str| match pattern {
        UNSEEN => Imported::Unknown,
        FRAGMENT => Imported::Files(vec![(context.path.to_owned(), text.to_owned())]),
        _ => context.environment.import(pattern),
    };
    let environment = &WithImports { base: context.environment, import };
    let mut findings = judge(&importer, &Context { path: IMPORTER, environment, ..*context });
    findings.retain_mut(|finding| {
        let Some(location) = finding.location.as_mut().filter(|location| location.file == IMPORTER) else {
            return true;
        };
        // A brace that the fragment leaves open, for one, is missed only at the importer's end.
        *location = Location { file: context.path.to_owned(), line: 1, column: 1 };
        finding.excerpt = None;
        finding.code != codes::NOT_CHECKED
    });
    findings
}
