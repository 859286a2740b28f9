//! Migrates a Corefile together with the files that it imports.

use std::collections::HashSet;

use super::{Migration, Options, codes, forwarders, migrate};
use crate::{
    corefile::{Context, Imported, Outline, Scope, WithImports, model::Import, outline},
    plan::Finding,
    version::Version,
};

/// A file that a migration changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileEdit {
    pub path: String,
    pub before: String,
    pub after: String,
}

impl FileEdit {
    /// Hands `look` the context as it will be after `edits`, which are sorted by path.
    pub fn suppose<T>(edits: &[Self], context: &Context, look: impl FnOnce(&Context) -> T) -> T {
        let import = &|pattern: &str| {
            let mut imported = context.environment.import(pattern);
            if let Imported::Files(files) = &mut imported {
                for (path, text) in files {
                    if let Ok(index) = edits.binary_search_by(|edit| edit.path.cmp(path)) {
                        text.clone_from(&edits[index].after);
                    }
                }
            }
            imported
        };
        look(&Context { environment: &WithImports { base: context.environment, import }, ..*context })
    }
}

/// The Corefile's own migration, which also has the findings of the imported files, and the edits to
/// those, sorted by path.
pub fn migrate_with_imports(
    text: &str,
    target: &Context,
    from: Version,
    new_defaults: bool,
) -> (Migration, Vec<FileEdit>) {
    let options = |scope| Options { from, new_defaults, scope };
    let Outline { servers, mut imports, .. } =
        if text.contains("import") { outline(text, &Context { version: from, ..*target }) } else { Outline::default() };
    imports.sort_by(|one, other| one.path.cmp(&other.path));
    imports.dedup_by(|one, other| one.path == other.path);

    let (mut edits, mut findings) = (Vec::new(), Vec::new());
    for Import { path, text, scope } in imports {
        let file = migrate(&text, &Context { path: &path, ..*target }, &options(scope));
        findings.extend(file.findings);
        if file.text != text {
            edits.push(FileEdit { path, before: text, after: file.text });
        }
    }
    if target.knowledge.has_plugin("proxy", from) && !target.knowledge.has_plugin("proxy", target.version) {
        findings.extend(servers.iter().filter_map(forwarders::misplaced_across_files));
    }

    let mut main = FileEdit::suppose(&edits, target, |target| migrate(text, target, &options(Scope::File)));
    main.findings.extend(findings);
    if main.stopped() {
        main.findings.retain(Finding::is_error);
        main.text = text.to_owned();
        edits.clear();
    }
    // A change of behaviour is told once, whichever files have the plugin.
    let mut told = HashSet::new();
    main.findings.retain(|finding| finding.code != codes::BEHAVIOUR || told.insert(finding.message.clone()));
    (main, edits)
}
