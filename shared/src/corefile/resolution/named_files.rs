//! Compares the files that a Corefile names with those that its pod has.

use super::lines::{Lines, Use};
use crate::corefile::{Contents, check::values::address::is_path, codes, model::Word};

#[derive(Clone, Copy, PartialEq)]
enum Without {
    Exits,
    /// CoreDNS starts, and waits for the file.
    Waits,
}

/// The words of a plugin that name files, and what happens if one is missing.
fn named<'b, 's>(plugin: &str, line: Use<'b, 's>) -> Vec<(&'b Word<'s>, Without)> {
    let option = |name| line.all(name).flatten().filter(|word| !word.text.is_empty());
    let first_of = |name| line.all(name).filter_map(<[_]>::first);
    let files: Vec<_> = match plugin {
        "forward" | "grpc" | "proxy" => {
            let upstreams =
                line.arguments.iter().skip(1).filter(|word| is_path(word.text) && !word.text.contains("://"));
            upstreams.chain(option("tls")).collect()
        }
        "kubernetes" => first_of("kubeconfig").chain(option("tls")).collect(),
        "etcd" => option("tls").collect(),
        "tls" | "geoip" => line.arguments.iter().collect(),
        "tsig" => first_of("secrets").collect(),
        "autopath" => line.arguments.last().filter(|word| !word.text.starts_with('@')).into_iter().collect(),
        "file" | "hosts" => return Vec::from_iter(line.arguments.first().map(|path| (path, Without::Waits))),
        _ => Vec::new(),
    };
    files.into_iter().map(|path| (path, Without::Exits)).collect()
}

pub(super) fn check(lines: &Lines) {
    let (plugin, context) = (lines.plugin, lines.context);
    for (path, without) in lines.uses().flat_map(|line| named(plugin, line)) {
        // Releases differ in which relative paths they take from `root`.
        let is_certain = !path.is_unknown() && (path.text.starts_with('/') || lines.root.is_none());
        if !is_certain || context.environment.file(path.text, context.path) != Contents::Missing {
            continue;
        }
        let fault = format!("`{plugin}` reads {path}, which no volume of the pod provides");
        let finding = match (without, plugin) {
            (Without::Exits, _) => codes::FILE_MISSING.error(format!("{fault}: CoreDNS would exit")),
            (Without::Waits, "file") => codes::FILE_MISSING.warning(format!("{fault}: its zones would fail")),
            (Without::Waits, _) => codes::FILE_MISSING.warning(format!("{fault}: its entries would be missing")),
        };
        lines.remark(path.token, finding.with_fix("correct the path, or mount the file first"));
    }
}
