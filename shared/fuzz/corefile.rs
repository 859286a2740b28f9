//! Checks, outlines, parses and migrates any text. Two leading bytes choose the releases.

#![no_main]

use kcp_shared::corefile::{
    Context, Document, Environment, Imported, Knowledge, Scope,
    check::check,
    file, glob_matches,
    migrate::{Options, migrate},
    outline,
};

/// What follows a form feed in the input is the file `a`, and the value of the variable `A`.
struct Second<'a>(&'a str);

impl Environment for Second<'_> {
    fn import(&self, pattern: &str) -> Imported {
        if pattern.starts_with('/') {
            return Imported::Unknown;
        }
        Imported::Files(glob_matches(pattern, "a").then(|| ("a".into(), self.0.into())).into_iter().collect())
    }

    fn variable(&self, name: &str) -> Option<String> {
        (name == "A").then(|| self.0.into())
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [from, to, text @ ..] = data else { return };
    let Ok(text) = str::from_utf8(text) else { return };
    let (text, second) = text.split_once('\x0c').unwrap_or((text, ""));
    let knowledge = Knowledge::builtin();
    let release = |byte: &u8| knowledge.releases()[usize::from(*byte) % knowledge.releases().len()];
    let context = Context { environment: &Second(second), ..Context::new(knowledge, release(to)) };

    let report = check(text, &context);
    assert!(report.findings.iter().all(|finding| finding.location.is_some() && !finding.message.contains('\n')));
    outline(text, &context);
    for scope in [Scope::Server, Scope::Plugin("kubernetes".into())] {
        let _ = Document::parse(text, &scope);
    }

    // Only this migrates the imported file too.
    file::migrate(text, &context, release(from), false);
    let migration =
        migrate(text, &context, &Options { from: release(from), new_defaults: *from > 127, scope: Scope::File });
    if migration.stopped() {
        assert_eq!(migration.text, text);
    } else if second.is_empty() && check(text, &Context { version: release(from), ..context }).loads() {
        assert!(check(&migration.text, &context).loads(), "{}", migration.text);
    }
});
