//! The ClusterConfiguration in `kubeadm-config`: reading it, and editing it in place.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::NAMESPACE;
use crate::{
    object::{Input, Kind, ObjectRef, null_as_default, view_of},
    snapshot::Snapshot,
    version::Version,
    yaml,
};

pub const KEY: &str = "ClusterConfiguration";

pub fn reference() -> ObjectRef {
    Kind::CONFIG_MAP.within(NAMESPACE, "kubeadm-config")
}

/// The two keys that choose CoreDNS's image. Empty means unset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DnsImage {
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "String::is_empty")]
    pub image_repository: String,
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "String::is_empty")]
    pub image_tag: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Dns {
    #[serde(flatten)]
    pub image: DnsImage,
    pub disabled: bool,
    /// `kube-dns` or `CoreDNS`, before v1beta3.
    pub r#type: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a ClusterConfiguration")]
pub struct Settings {
    pub kubernetes_version: String,
    pub image_repository: String,
    #[serde(deserialize_with = "null_as_default")]
    pub dns: Dns,
}

pub struct KubeadmConfig<'a> {
    /// The ConfigMap.
    pub raw: &'a Value,
    pub text: &'a str,
    pub document: Value,
    pub settings: Settings,
}

fn parse(text: &str) -> Result<Value, String> {
    let documents = yaml::documents(text).map_err(|error| format!("{KEY}: {error}"))?;
    documents.into_iter().next().ok_or_else(|| format!("{KEY} is empty"))
}

impl<'a> KubeadmConfig<'a> {
    pub fn read(snapshot: &'a Snapshot) -> Input<Self> {
        snapshot.raw(&reference()).and_then(Self::of)
    }

    pub fn of(raw: &'a Value) -> Input<Self> {
        let read = || {
            let text = raw["data"][KEY].as_str().ok_or_else(|| format!("it has no key {KEY}"))?;
            let document = parse(text)?;
            Ok(Self { raw, text, settings: view_of(&document)?, document })
        };
        read().map_or_else(Input::Unreadable, Input::Present)
    }

    pub fn kubernetes(&self) -> Option<Version> {
        self.settings.kubernetes_version.parse().ok()
    }

    pub fn with_dns_image(&self, wanted: &DnsImage) -> Option<String> {
        let present = &self.settings.dns.image;
        let keys = [
            ("imageRepository", &present.image_repository, &wanted.image_repository),
            ("imageTag", &present.image_tag, &wanted.image_tag),
        ];
        self.with_fields("dns", keys.into_iter().filter(|(_, old, new)| old != new).map(|(key, _, new)| (key, &**new)))
    }

    /// The text with only these fields of a top-level map changed, and the empty ones removed. `None`
    /// if it is written in a way that prevents that.
    pub fn with_fields<'k>(&self, map: &str, changes: impl IntoIterator<Item = (&'k str, &'k str)>) -> Option<String> {
        let mut fields = self.document.get(map).and_then(Value::as_object).cloned().unwrap_or_default();
        let mut section = Section::of(self.text, map, &fields);
        for (key, value) in changes {
            section.set(key, value);
            if value.is_empty() {
                fields.shift_remove(key)
            } else {
                fields.insert(key.to_owned(), value.into())
            };
        }
        self.verified(section.print(fields.is_empty()), map, fields.into())
    }

    /// The text with another value for a top-level key that it has.
    pub fn with_value(&self, key: &str, value: &str) -> Option<String> {
        let edit = |line: &str| match line.starts_with(&format!("{key}:")) {
            true => field_line("", key, &value) + &line[split_comment(line).0.len()..],
            false => line.to_owned(),
        };
        self.verified(self.text.split_inclusive('\n').map(edit).collect(), key, value.into())
    }

    fn verified(&self, text: String, key: &str, value: Value) -> Option<String> {
        let mut expected = self.document.clone();
        expected.as_object_mut()?.insert(key.to_owned(), value);
        (parse(&text).ok()? == expected).then_some(text)
    }
}

/// A top-level map, which is written back in the block form that kubeadm itself writes.
struct Section<'a> {
    /// Its name and the colon.
    label: String,
    before: &'a str,
    /// What follows the value on its first line.
    comment: &'a str,
    lines: Vec<String>,
    after: &'a str,
    newline: &'static str,
}

/// A line without its line break, and the comment at its end with the space before it.
fn split_comment(line: &str) -> (&str, &str) {
    let line = line.trim_end();
    line.split_at(line.find(" #").map_or(line.len(), |hash| line[..hash].trim_end().len()))
}

fn field_line(indent: &str, key: &str, value: &impl Serialize) -> String {
    format!("{indent}{key}: {}", yaml::to_string(&serde_json::json!(value)).trim_end())
}

impl<'a> Section<'a> {
    fn of(text: &'a str, name: &str, fields: &Map<String, Value>) -> Self {
        let label = format!("{name}:");
        let start: usize = text.split_inclusive('\n').take_while(|line| !line.starts_with(&label)).map(str::len).sum();
        let mut rest = text[start..].split_inclusive('\n');
        let heading = rest.next().unwrap_or("");
        let mut body: Vec<_> = rest.take_while(|line| line.starts_with([' ', '#', '\r', '\n'])).collect();
        body.truncate(body.iter().rposition(|line| line.starts_with(' ')).map_or(0, |last| last + 1));
        let end = start + heading.len() + body.iter().map(|line| line.len()).sum::<usize>();

        let (value, comment) = split_comment(heading);
        let inline = fields.iter().filter(|_| value != label).map(|(key, value)| field_line("  ", key, value));
        let lines = inline.chain(body.iter().map(|line| line.trim_end_matches(['\r', '\n']).to_owned())).collect();
        Self {
            label,
            before: &text[..start],
            comment,
            lines,
            after: &text[end..],
            newline: if text.contains("\r\n") { "\r\n" } else { "\n" },
        }
    }

    /// An empty value removes the key, and keeps a comment beside it.
    fn set(&mut self, key: &str, value: &str) {
        let is_field = |line: &&String| line.trim_start().starts_with(|c| c != '#');
        let indent = self
            .lines
            .iter()
            .find(is_field)
            .map_or("  ", |line| &line[..line.len() - line.trim_start().len()])
            .to_owned();
        let Some(index) = self.lines.iter().position(|line| line.starts_with(&format!("{indent}{key}:"))) else {
            return self.lines.push(field_line(&indent, key, &value));
        };
        match (value, split_comment(&self.lines[index]).1) {
            ("", "") => drop(self.lines.remove(index)),
            ("", comment) => self.lines[index] = format!("{indent}{}", comment.trim_start()),
            (_, comment) => self.lines[index] = field_line(&indent, key, &value) + comment,
        }
    }

    fn print(&self, is_empty: bool) -> String {
        let Self { label, before, comment, after, newline, .. } = self;
        let gap = if before.is_empty() || before.ends_with('\n') { "" } else { newline };
        let lines: String = self.lines.iter().flat_map(|line| [line, *newline]).collect();
        format!("{before}{gap}{label}{}{comment}{newline}{lines}{after}", if is_empty { " {}" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn edited(text: &str, image_repository: &str, image_tag: &str) -> Option<String> {
        let snapshot = Snapshot::of_files([
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "kubeadm-config"}, "data": {KEY: text}}),
        ]);
        let wanted = DnsImage { image_repository: image_repository.to_owned(), image_tag: image_tag.to_owned() };
        KubeadmConfig::read(&snapshot).into_present().unwrap().with_dns_image(&wanted)
    }

    #[test]
    fn only_the_two_keys_change() {
        for (before, repository, tag, after) in [
            ("a: 1\ndns: {}\netcd: {}\n", "", "v1.9.3", "a: 1\ndns:\n  imageTag: v1.9.3\netcd: {}\n"),
            ("a: 1\ndns:\n  imageTag: v1.9.3\netcd: {}\n", "", "", "a: 1\ndns: {}\netcd: {}\n"),
            ("a: 1", "m.example:5000/x", "", "a: 1\ndns:\n  imageRepository: m.example:5000/x\n"),
            (
                "dns: {type: CoreDNS} # ours\r\nb: 2\r\n",
                "",
                "1.7.0",
                "dns: # ours\r\n  type: CoreDNS\r\n  imageTag: \"1.7.0\"\r\nb: 2\r\n",
            ),
            (
                "dns:\n    # held\n    imageTag: \"v1\"  # why\n    future: [x]\n\n# next\nb:\n  imageTag: v0\n",
                "",
                "v2.0.0",
                "dns:\n    # held\n    imageTag: v2.0.0  # why\n    future: [x]\n\n# next\nb:\n  imageTag: v0\n",
            ),
            ("dns:\n  imageTag: v1 # why\n", "", "", "dns: {}\n  # why\n"),
        ] {
            assert_eq!(edited(before, repository, tag).as_deref(), Some(after));
        }
    }

    #[test]
    fn a_form_that_cannot_be_edited_is_left_alone() {
        assert_eq!(edited("{\"dns\": {}}", "", "v1.9.3"), None);
        assert_eq!(edited("dns: &shared\n  imageTag: v1\netcd: *shared\n", "", "v1.9.3"), None);
    }
}
