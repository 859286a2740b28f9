//! Finds the ConfigMap keys that have no effect: no pod sees them, or nothing imports or names them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::codes;
use crate::{
    coredns::{COREFILE_KEY, Pod, Resolution, container},
    corefile::{fragment, glob_matches, lexer, outline},
    kubernetes::{ConfigMap, Kind, ObjectRef},
    plan::{Finding, Location},
};

/// The ConfigMap that AKS and k3s import from, by the endings of its keys.
pub(super) const CUSTOM: &str = "coredns-custom";

/// The last parts of all words in some Corefiles, any of which may name a file.
#[derive(Default)]
pub(super) struct Mentions {
    names: HashSet<String>,
    imports: BTreeSet<String>,
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Mentions {
    pub(super) fn add(&mut self, text: &str) {
        let mut follows_import = false;
        for token in lexer::tokens(text) {
            let name = file_name(&token.text);
            if follows_import {
                self.imports.insert(name.to_owned());
            } else if !self.names.contains(name) {
                self.names.insert(name.to_owned());
            }
            follows_import = token.text == "import";
        }
    }

    /// `dnssec` names a pair of files without their endings, and `auto` reads a whole folder.
    fn has(&self, file: &str) -> bool {
        let stem = file.strip_suffix(".key").or(file.strip_suffix(".private")).unwrap_or(file);
        [file, stem, "auto"].iter().any(|name| self.names.contains(*name))
    }

    fn may_read(&self, file: &str) -> bool {
        self.has(file) || self.imports.iter().any(|pattern| glob_matches(pattern, file))
    }
}

/// Whether the key is not meant to have an effect, or is checked as a Corefile of its own.
fn is_at_rest(key: &str, text: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let mut words = key.split(['.', '-', '_']);
    words.any(|word| ["backup", "bak", "edited", "old", "orig", "readme"].contains(&word)) && !is_importable(&key)
        || key.eq_ignore_ascii_case(COREFILE_KEY)
        || text.trim().is_empty()
}

fn is_importable(key: &str) -> bool {
    fragment::scope_of(key).is_some()
}

fn finding(config_map: &ObjectRef, key: &str, message: String, fix: &str) -> Finding {
    let location = Some(Location { file: key.to_owned(), line: 1, column: 1 });
    Finding { location, ..codes::IDLE_KEY.warning(message).with_fix(fix).on(config_map).blaming(key) }
}

/// What one pod makes of the keys of its ConfigMaps. Each is known by its ConfigMap's name and its own.
#[derive(Default)]
pub(crate) struct KeyUse {
    pub imported: HashSet<(String, String)>,
    pub idle: BTreeMap<(String, String), Finding>,
}

impl KeyUse {
    pub(crate) fn of(pod: &Pod) -> Self {
        Self::find(pod).unwrap_or_default()
    }

    fn find(pod: &Pod) -> Option<Self> {
        let (mounts, path) = pod.files()?;
        let Resolution::Key(corefile) = mounts.resolve(&path?) else { return None };
        let mut keys = keys_of(pod)?;
        keys.remove(&(&*corefile.config_map, &*corefile.key));
        if keys.is_empty() {
            return None;
        }
        let (text, version) = (mounts.text(&corefile)?, pod.release.version.unwrap_or(pod.knowledge.newest()));
        let outline = outline(text, &pod.context(version, &corefile.path, &mounts));
        let (mut found, mut mentions) = (Self::default(), Mentions::default());
        mentions.add(text);
        for import in &outline.imports {
            if let Resolution::Key(mounted) = mounts.resolve(&import.path)
                && found.imported.insert((mounted.config_map, mounted.key))
            {
                mentions.add(&import.text);
            }
        }
        // A variable may hold a file's name.
        let arguments = outline.plugins().flat_map(|it| it.args.iter().chain(it.options.iter().flatten()));
        mentions.names.extend(arguments.map(|word| file_name(word).to_owned()));

        for ((config_map, key), Mounted { text, files, has_other_use }) in keys {
            let id = (config_map.to_owned(), key.to_owned());
            let is_read = found.imported.contains(&id) || files.iter().chain([&key]).any(|file| mentions.has(file));
            if is_read || has_other_use || is_at_rest(key, text) {
                continue;
            }
            let (message, fix) = if files.is_empty() {
                let message = format!("no pod sees the key `{key}`: the volume's `items` leave it out");
                (message, "add it to `items` in the pod's volume, or remove it")
            } else if outline.complete {
                let message = format!("the key `{key}` has no effect: the Corefile neither imports nor names it");
                (message, "give it a name that an `import` matches, or remove it")
            } else {
                continue;
            };
            found.idle.insert(id, finding(&Kind::CONFIG_MAP.within(pod.namespace, config_map), key, message, fix));
        }
        Some(found)
    }
}

#[derive(Default)]
struct Mounted<'a> {
    text: &'a str,
    /// Its names in the container.
    files: Vec<&'a str>,
    /// Another container or a variable may take it.
    has_other_use: bool,
}

/// The keys of the ConfigMaps in the pod's volumes.
fn keys_of<'a>(pod: &Pod<'a>) -> Option<BTreeMap<(&'a str, &'a str), Mounted<'a>>> {
    let (_, own) = container::find(pod.spec)?;
    let takes_variables = !own.env_from.is_empty() || own.env.iter().any(|variable| variable.value_from.is_some());
    let others = pod.spec.containers.iter().filter(|container| container.name != own.name);
    let shared: HashSet<_> = others.flat_map(|container| &container.volume_mounts).map(|mount| &mount.name).collect();
    let mut own_mounts = HashMap::<_, Vec<_>>::new();
    own.volume_mounts.iter().for_each(|mount| own_mounts.entry(&mount.name).or_default().push(mount));

    let mut keys = BTreeMap::<_, Mounted>::new();
    for volume in &pod.spec.volumes {
        let mounts = own_mounts.get(&volume.name).map_or(&[][..], Vec::as_slice);
        // A file that is mounted by itself may be read under any name, as /etc/resolv.conf is.
        let is_shared = shared.contains(&volume.name) || mounts.is_empty();
        let by_itself: HashSet<_> = mounts.iter().map(|mount| mount.sub_path.as_str()).collect();
        for source in volume.config_maps() {
            let Some(config_map) = (pod.config_maps)(&source.name).into_present() else { continue };
            let paths: HashMap<_, _> = source.items.iter().map(|item| (&item.key, &item.path)).collect();
            for (key, text) in &config_map.data {
                let path = if paths.is_empty() { Some(key) } else { paths.get(key).copied() };
                let is_variable =
                    takes_variables && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
                let mounted = keys.entry((source.name.as_str(), key.as_str())).or_default();
                mounted.text = text;
                mounted.files.extend(path.map(|path| file_name(path)));
                mounted.has_other_use |= is_variable || path.is_some_and(|it| is_shared || by_itself.contains(&**it));
            }
        }
    }
    Some(keys)
}

/// For [`CUSTOM`] without its pod. `corefiles` has what the Corefiles that were given mention.
pub(super) fn of_custom(reference: &ObjectRef, config_map: &ConfigMap, corefiles: &Mentions) -> Vec<Finding> {
    let mut own = Mentions::default();
    config_map.data.iter().filter(|(key, _)| is_importable(key)).for_each(|(_, text)| own.add(text));
    let is_idle = |(key, text): &(&String, &String)| {
        !(is_importable(key) || is_at_rest(key, text) || own.may_read(key) || corefiles.may_read(key))
    };
    let idle = config_map.data.iter().filter(is_idle).map(|(key, _)| {
        let message =
            format!("the key `{key}` has no effect: only `*.server` and `*.override` are imported from {CUSTOM}");
        finding(reference, key, message, "rename it, or add the Corefile that reads it to the files")
    });
    idle.collect()
}
