//! `configMapGenerator`, and the hashes that it adds to names.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{
    Kustomizer,
    resource::{Resource, set_entry},
    settings::{Generator, GeneratorOptions},
};
use crate::coredns::files::Origin;

/// A key's content, and the file that spells it.
type Content = (Vec<u8>, Origin);

impl Kustomizer<'_> {
    pub(super) fn generate(
        &mut self,
        folder: &str,
        file: &str,
        generator: &Generator,
        common: &GeneratorOptions,
        resources: &mut Vec<Resource>,
    ) -> Result<(), String> {
        let Generator { name, namespace, behavior, options, .. } = generator;
        let contents = self.contents(folder, file, generator)?;
        let existing = if ["merge", "replace"].contains(&behavior.as_str()) {
            resources.iter().position(|resource| resource.is_called("ConfigMap", namespace, name))
        } else {
            None
        };
        let index = existing.unwrap_or_else(|| {
            let mut object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
            if !namespace.is_empty() {
                object["metadata"]["namespace"] = namespace.as_str().into();
            }
            resources.push(Resource { needs_hash: true, ..Resource::new(object, BTreeMap::new()) });
            resources.len() - 1
        });
        let resource = &mut resources[index];
        if behavior == "replace" {
            resource.object["data"].take();
            resource.object["binaryData"].take();
            resource.origins.clear();
        }
        for (key, (bytes, origin)) in contents {
            let (field, text) = match String::from_utf8(bytes) {
                Ok(text) => ("data", text),
                Err(error) => ("binaryData", BASE64_STANDARD.encode(error.as_bytes())),
            };
            set_entry(&mut resource.object[field], &key, text.into());
            resource.origins.insert(key, origin);
        }
        for options in [common, options] {
            resource.mark("labels", &options.labels);
            resource.mark("annotations", &options.annotations);
            resource.needs_hash &= !options.disable_name_suffix_hash;
        }
        Ok(())
    }

    fn contents(&mut self, folder: &str, file: &str, generator: &Generator) -> Result<Vec<(String, Content)>, String> {
        let inline = |(key, value): (&str, &str)| (key.to_owned(), (value.into(), Origin::Inline(file.to_owned())));
        let mut contents = Vec::new();
        for path in &generator.envs {
            let (bytes, _) = self.content_of(folder, path)?;
            let text = String::from_utf8_lossy(&bytes);
            let lines = text.lines().map(str::trim_start).filter(|line| !line.starts_with('#'));
            contents.extend(lines.filter_map(|line| line.split_once('=')).map(inline));
        }
        let literals = generator.literals.iter().filter_map(|literal| literal.split_once('='));
        contents.extend(literals.map(|(key, value)| inline((key, unquoted(value)))));
        for source in &generator.files {
            let own_name = source.rsplit('/').next().unwrap_or(source);
            let (key, path) = source.split_once('=').unwrap_or((own_name, source));
            contents.push((key.to_owned(), self.content_of(folder, path)?));
        }
        Ok(contents)
    }

    fn content_of(&mut self, folder: &str, path: &str) -> Result<Content, String> {
        let file = self.file(folder, path)?;
        // Nothing more is read once the limit is reached.
        self.pay(0)?;
        let bytes = self.disk.bytes(&file)?;
        self.pay(bytes.len())?;
        self.generated_from.insert(file.clone());
        Ok((bytes, Origin::File(file)))
    }
}

fn unquoted(value: &str) -> &str {
    ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(value)
}

pub(super) fn add_hashes(resources: &mut [Resource]) {
    for resource in resources.iter_mut().filter(|resource| resource.needs_hash) {
        let name = format!("{}-{}", resource.name(), hash(resource));
        resource.rename("name", name);
    }
}

/// Kustomize hashes the JSON that Go writes, with an empty name.
fn hash(Resource { object, .. }: &Resource) -> String {
    let data = if object["data"].is_object() { object["data"].clone() } else { "".into() };
    let mut hashed = json!({"data": data, "kind": "ConfigMap", "name": ""});
    if object["binaryData"].is_object() {
        hashed["binaryData"] = object["binaryData"].clone();
    }
    hashed.sort_all_objects();
    let escape = |text: String, c: char| text.replace(c, &format!("\\u{:04x}", u32::from(c)));
    let text = ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(hashed.to_string(), escape);
    let without_vowels = |digit| match digit {
        '0' => 'g',
        '1' => 'h',
        '3' => 'k',
        'a' => 'm',
        'e' => 't',
        other => other,
    };
    format!("{:x}", Sha256::digest(text)).chars().take(10).map(without_vowels).collect()
}
