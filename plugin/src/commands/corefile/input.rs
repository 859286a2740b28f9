//! Reads a file as what it is: a Corefile, or a manifest that may hold one.

use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use kcp_shared::{
    coredns::files::{FileFacts, Manifest, codes, is_manifest, verdict::SUBJECT},
    corefile::{self, bytes},
    hint::{Command, Fix},
    kubeadm::NAMESPACE,
    plan::{Finding, Location, Plan},
    yaml,
};

use crate::{
    files,
    manifests::unparsed,
    outcome::{Failure, Result},
};

/// How much of a file tells its kind, leading comments included.
const TELLING_BYTES: usize = 1 << 20;

pub(crate) enum Input {
    Corefile(String),
    Manifest(Manifest),
    /// A Corefile that CoreDNS cannot decode, with the verdict on it.
    Utf16(Box<Plan<FileFacts>>),
}

fn holds_manifest(name: &str, bytes: &[u8]) -> bool {
    is_manifest(name, &UTF_8.decode(&bytes[..bytes.len().min(TELLING_BYTES)]).0)
}

/// Reads no more than the limit for the file's kind.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    let name = files::name_of(path);
    let limit = |start: &[u8]| if holds_manifest(&name, start) { yaml::MAX_BYTES } else { corefile::MAX_BYTES };
    files::read_bytes_by_start(path, TELLING_BYTES, limit, |limit| {
        let kind = if limit == yaml::MAX_BYTES { "manifest" } else { "Corefile" };
        Failure::new(format!("{name} is larger than the limit of {} MiB for a {kind}", limit >> 20))
            .with_fix("check that it is the right file")
    })
}

pub(crate) fn parse(path: &Path, bytes: Vec<u8>, reader: &mut yaml::Reader) -> Result<Input> {
    let name = files::name_of(path);
    if bytes.is_empty() && files::is_stdin(path) {
        let fix = "check that the command before this one succeeded";
        return Err(Failure::new("standard input is empty").with_fix(fix));
    } else if holds_manifest(&name, &bytes) {
        let text = files::text_of(path, &bytes)?;
        drop(bytes);
        return Manifest::parse(name, text, reader).map(Input::Manifest).map_err(|error| unparsed(path, &error));
    } else if Encoding::for_bom(&bytes).is_none_or(|(encoding, _)| encoding == UTF_8) {
        return Ok(Input::Corefile(bytes::to_text(bytes)));
    }
    let finding =
        codes::ENCODING.error("the Corefile is UTF-16, and CoreDNS reads only UTF-8").with_fix("save it as UTF-8");
    let finding = Finding { location: Some(Location { file: name.clone(), line: 1, column: 1 }), ..finding };
    Ok(Input::Utf16(Box::new(Plan::new(SUBJECT, format!("{name} will not run on any CoreDNS"), vec![finding]))))
}

/// A manifest's new text, with the encoding and byte-order mark of its old bytes.
pub(crate) fn encode_like(old: &[u8], text: &str) -> Vec<u8> {
    let (encoding, mark) = Encoding::for_bom(old).unwrap_or((UTF_8, 0));
    let mut bytes = old[..mark].to_vec();
    if encoding == UTF_16LE {
        bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
    } else if encoding == UTF_16BE {
        bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
    } else {
        bytes.extend(text.bytes());
    }
    bytes
}

/// For output that scripts read, in which a missing plan would pass for no fault.
pub(crate) fn unread(name: &str, failure: &Failure) -> Plan<FileFacts> {
    let finding = Finding { fix: failure.fix.clone(), ..codes::UNREADABLE.error(&failure.message) };
    let mut plan: Plan<FileFacts> = Plan::unknown(SUBJECT, format!("{name} was not checked"), vec![finding]);
    plan.facts.file = Some(name.to_owned());
    plan
}

pub(crate) fn no_corefile(manifests: &[Manifest], key: Option<&str>) -> Failure {
    let place = match manifests {
        [only] => &only.name,
        _ => "the files",
    };
    let export = Command::kubectl(["-n", NAMESPACE, "get", "cm/coredns", "-o", "yaml"]);
    Failure::new(format!("found no Corefile in {place}: no ConfigMap has the key `{}`", key.unwrap_or("Corefile")))
        .with_fix(Fix::quoting("name another key with --key, or export it with ", export, ""))
}
