//! Holds the source to the map of modules in docs/architecture.md.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use kcp_tests::repository_path;
use proc_macro2::{Delimiter, TokenStream, TokenTree};

type Segments = Vec<String>;

/// Every path with `::` in it, and each item of a `use` list by itself.
fn paths_in(tokens: TokenStream, prefix: &[String], found: &mut Vec<Segments>) {
    let (mut path, mut colons) = (prefix.to_vec(), 2);
    for token in tokens {
        match token {
            TokenTree::Punct(mark) if mark.as_char() == ':' => colons += 1,
            TokenTree::Group(list) if colons == 2 && list.delimiter() == Delimiter::Brace => {
                paths_in(list.stream(), &path, found);
                (path, colons) = (Vec::new(), 0);
            }
            TokenTree::Ident(name) if colons == 2 => (path, colons) = ([path, vec![name.to_string()]].concat(), 0),
            other => {
                found.push(std::mem::take(&mut path));
                colons = 0;
                match other {
                    TokenTree::Ident(name) => path.push(name.to_string()),
                    TokenTree::Group(group) => paths_in(group.stream(), &[], found),
                    TokenTree::Punct(mark) if mark.as_char() == ',' => (path, colons) = (prefix.to_vec(), 2),
                    _ => {}
                }
            }
        }
    }
    found.push(path);
}

/// The paths that each module of a crate names outside its tests, from the crate's root.
struct Modules(BTreeMap<Segments, Vec<Segments>>);

impl Modules {
    fn of(folder: &str) -> Self {
        let mut modules = Self(BTreeMap::new());
        modules.read(&repository_path(folder).join("src"), &[]);
        modules
    }

    fn read(&mut self, folder: &Path, parent: &[String]) {
        for file in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = file.file_stem().unwrap().to_str().unwrap().to_owned();
            let module = match name.as_str() {
                "bin" | "tests" => continue,
                "lib" | "main" | "mod" => parent.to_vec(),
                _ => [parent, &[name]].concat(),
            };
            if file.is_dir() {
                self.read(&file, &module);
            } else {
                self.add(module, &fs::read_to_string(file).unwrap());
            }
        }
    }

    fn add(&mut self, module: Segments, source: &str) {
        let mut paths = Vec::new();
        paths_in(source.split("#[cfg(test)]\nmod tests {").next().unwrap().parse().unwrap(), &[], &mut paths);
        let absolute = paths.into_iter().filter(|path| path.len() > 1).filter_map(|path| {
            let ups = path.iter().take_while(|segment| *segment == "super").count();
            match path[0].as_str() {
                "crate" => Some(path[1..].to_vec()),
                "self" => Some([&module, &path[1..]].concat()),
                "super" => Some([&module[..module.len() - ups], &path[ups..]].concat()),
                "kcp_shared" => Some(path),
                _ => None,
            }
        });
        self.0.insert(module.clone(), absolute.collect());
    }

    /// The module that defines what a path names, also behind its parent's `pub use`.
    fn home_of(&self, path: &[String]) -> Segments {
        let depth = (0..=path.len()).rfind(|&depth| self.0.contains_key(&path[..depth])).unwrap();
        let (module, item) = (&path[..depth], path.get(depth));
        let is_reexport = |own: &&Segments| own.starts_with(module) && own.len() > depth + 1 && own.last() == item;
        self.0[module].iter().find(is_reexport).map_or(module.to_vec(), |own| self.home_of(own))
    }

    /// Each pair of modules with one parent, of which the first uses the second.
    fn imports(&self) -> BTreeSet<(Segments, Segments)> {
        let uses = self.0.iter().flat_map(|(user, paths)| paths.iter().map(move |path| (user, self.home_of(path))));
        let pairs = uses.filter_map(|(user, used)| {
            let shared = user.iter().zip(&used).take_while(|(one, other)| one == other).count();
            Some((user.get(..=shared)?.to_vec(), used.get(..=shared)?.to_vec()))
        });
        pairs.collect()
    }

    /// `rows` go from the top down.
    fn against_the_layers(&self, rows: &BTreeMap<String, usize>) -> Vec<String> {
        let wrong =
            self.imports().into_iter().filter(|(user, used)| user.len() == 1 && rows[&user[0]] >= rows[&used[0]]);
        wrong.map(|(user, used)| format!("{} imports {}", user[0], used[0])).collect()
    }

    fn in_circles(&self) -> Vec<String> {
        let mut imports = self.imports();
        // What remains, when all that only uses or is only used is taken away, goes round.
        loop {
            let (users, used): (BTreeSet<_>, BTreeSet<_>) = imports.iter().cloned().unzip();
            if imports.extract_if(.., |(one, other)| !used.contains(one) || !users.contains(other)).count() == 0 {
                return imports
                    .iter()
                    .map(|(one, other)| format!("{} imports {}", one.join("::"), other.join("::")))
                    .collect();
            }
        }
    }
}

/// The row of each module in the table under this crate's heading.
fn documented_rows(folder: &str) -> BTreeMap<String, usize> {
    let page = fs::read_to_string(repository_path("docs/architecture.md")).unwrap();
    let section = page.split("\n#").find(|section| section.lines().next().unwrap().ends_with(&format!("`{folder}/`")));
    let rows = section.unwrap().lines().filter(|line| line.starts_with("| `")).enumerate();
    let names =
        |line: &str| Vec::from_iter(line.split('|').nth(1).unwrap().split('`').skip(1).step_by(2).map(str::to_owned));
    rows.flat_map(|(row, line)| names(line).into_iter().map(move |name| (name, row))).collect()
}

const CRATES: [&str; 3] = ["shared", "plugin", "webhook"];

#[test]
fn a_module_imports_only_from_the_rows_below_it() {
    for folder in CRATES {
        let (modules, rows) = (Modules::of(folder), documented_rows(folder));
        let present = modules.0.keys().filter(|module| module.len() == 1).map(|module| &module[0]);
        assert_eq!(Vec::from_iter(rows.keys()), Vec::from_iter(present), "the map of {folder}");
        assert_eq!(modules.against_the_layers(&rows), [""; 0], "in {folder}");
    }
}

#[test]
fn no_modules_import_each_other_at_any_depth() {
    assert_eq!(CRATES.map(|folder| Modules::of(folder).in_circles()).concat(), [""; 0]);
}

#[test]
fn the_executor_imports_no_subject() {
    let (plugin, rows) = (Modules::of("plugin"), documented_rows("shared"));
    let of_executor = plugin.0.iter().filter(|(module, _)| module.starts_with(&["execute".to_owned()]));
    let shared = of_executor.flat_map(|(_, paths)| paths).filter(|path| path[0] == "kcp_shared");
    let highest = shared.map(|path| &path[1]).min_by_key(|module| rows[*module]);
    assert_eq!(highest.unwrap(), "plan");
}

#[test]
fn an_import_is_seen_in_a_list_in_a_macro_and_behind_a_reexport() {
    let mut modules = Modules(BTreeMap::new());
    for (module, source) in [
        ("", "mod high; mod low;"),
        ("high", "pub use self::{a::A, b::B}; use crate::{low::{self, L}};"),
        ("high::a", "use super::B;"),
        ("high::b", "fn b(a: super::a::A) {}"),
        ("low", "fn l() { vec![crate::high::A::new()]; }"),
    ] {
        modules.add(module.split_terminator("::").map(str::to_owned).collect(), source);
    }
    let rows = |low| BTreeMap::from([("high".to_owned(), 0), ("low".to_owned(), low)]);
    assert_eq!(modules.against_the_layers(&rows(1)), ["low imports high"]);
    assert_eq!(modules.against_the_layers(&rows(0)), ["high imports low", "low imports high"]);
    let circles = ["high imports low", "high::a imports high::b", "high::b imports high::a", "low imports high"];
    assert_eq!(modules.in_circles(), circles);
}
