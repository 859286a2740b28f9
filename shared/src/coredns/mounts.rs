//! The files and environment that the CoreDNS container sees, as far as its pod spec tells.

use std::cell::RefCell;

use super::{
    traits::Trait,
    views::{ConfigMap, ConfigMapSource, Container, PodSpec, VolumeMount},
};
use crate::{
    corefile::check::{Imported, Surroundings, glob_matches},
    object::Input,
    version::Version,
};

/// Looks up a ConfigMap of the pod's namespace by name.
pub type ConfigMaps<'a> = &'a dyn Fn(&str) -> Input<&'a ConfigMap>;

/// A ConfigMap key as the container sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MountedKey {
    pub path: String,
    pub config_map: String,
    pub key: String,
    pub mode: u32,
    pub place: Place,
}

/// Where the pod spec says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub volume: usize,
    /// The index among the sources of a projected volume.
    pub projection: Option<usize>,
    /// The index in `items`; `None` when the volume has none, and so mounts every key.
    pub item: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resolution {
    Key(MountedKey),
    /// Nothing is mounted there.
    Missing,
    /// It would come from this ConfigMap, which is absent or could not be read.
    Unread(String),
    /// It comes from a Secret, the host or another kind of volume that cannot be seen from here.
    Opaque,
}

pub struct Mounts<'a> {
    pod: &'a PodSpec,
    container: &'a Container,
    config_maps: ConfigMaps<'a>,
    /// In another build's image, a file that is not mounted may be built in.
    upstream: bool,
    /// Import patterns that also match the folders which the kubelet keeps in a ConfigMap volume.
    pub folder_imports: RefCell<Vec<String>>,
}

/// Resolves `.` and `..`, and joins `path` to `folder` unless it is absolute.
fn join(folder: &str, path: &str) -> String {
    let mut joined = String::with_capacity(folder.len() + path.len() + 2);
    for part in if path.starts_with('/') { "" } else { folder }.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => joined.truncate(joined.rfind('/').unwrap_or(0)),
            _ => joined.extend(["/", part]),
        }
    }
    if joined.is_empty() { "/".to_owned() } else { joined }
}

/// The rest of `path` if it is `folder` or lies under it.
fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    (rest.is_empty() || rest.starts_with('/')).then_some(rest)
}

/// The absolute path of the Corefile, unless a wrapper or a variable decides it.
pub fn corefile_path(container: &Container, release: Option<Version>) -> Option<String> {
    let default = (!container.is_wrapped()).then_some("Corefile");
    let path = container.flag("conf").or(default).filter(|path| !path.contains("$("))?;
    let folder = match container.working_dir.as_str() {
        "" if release.is_some_and(|release| Trait::HomeDirectory.holds(release)) => "/home/nonroot",
        folder => folder,
    };
    Some(join(folder, path))
}

/// What is known of the files under one mount.
#[derive(Default)]
struct Listing {
    keys: Vec<MountedKey>,
    /// Why there may be more.
    doubt: Option<Resolution>,
}

impl<'a> Mounts<'a> {
    pub fn new(pod: &'a PodSpec, container: &'a Container, config_maps: ConfigMaps<'a>, upstream: bool) -> Self {
        Self { pod, container, config_maps, upstream, folder_imports: RefCell::default() }
    }

    pub fn resolve(&self, path: &str) -> Resolution {
        let Some(mount) = self.mount_over(path) else {
            return if self.upstream { Resolution::Missing } else { Resolution::Opaque };
        };
        let Listing { keys, doubt } = self.list(mount);
        keys.into_iter().rfind(|key| key.path == path).map(Resolution::Key).or(doubt).unwrap_or(Resolution::Missing)
    }

    /// Whether `path` lies in a volume whose files are all known, and is not among them.
    pub fn is_missing_from_its_volume(&self, path: &str) -> bool {
        path.starts_with('/')
            && self.mount_over(path).is_some()
            && self.resolve(&join("/", path)) == Resolution::Missing
    }

    pub fn text(&self, mounted: &MountedKey) -> Option<&'a str> {
        (self.config_maps)(&mounted.config_map).into_present()?.data.get(&mounted.key).map(String::as_str)
    }

    fn mount_over(&self, path: &str) -> Option<&'a VolumeMount> {
        let mounts = self.container.volume_mounts.iter();
        mounts
            .filter(|mount| below(&join("/", &mount.mount_path), path).is_some())
            .max_by_key(|mount| mount.mount_path.len())
    }

    fn list(&self, mount: &VolumeMount) -> Listing {
        let mut listing = Listing::default();
        let found = self.pod.volumes.iter().enumerate().find(|(_, volume)| volume.name == mount.name);
        let Some((index, volume)) = found.filter(|_| mount.sub_path_expr.is_empty()) else {
            return Listing { doubt: Some(Resolution::Opaque), ..listing };
        };
        let place = Place { volume: index, projection: None, item: None };
        match (&volume.config_map, &volume.projected) {
            (Some(source), _) => self.list_source(mount, source, source.default_mode, place, &mut listing),
            (_, Some(projected)) => {
                for (index, projection) in projected.sources.iter().enumerate() {
                    let place = Place { projection: Some(index), ..place };
                    match &projection.config_map {
                        Some(source) => self.list_source(mount, source, projected.default_mode, place, &mut listing),
                        None => listing.doubt = Some(Resolution::Opaque),
                    }
                }
            }
            _ => listing.doubt = Some(Resolution::Opaque),
        }
        listing
    }

    fn list_source(
        &self,
        mount: &VolumeMount,
        source: &ConfigMapSource,
        mode: Option<u32>,
        place: Place,
        listing: &mut Listing,
    ) {
        let config_map = match (self.config_maps)(&source.name) {
            Input::Present(config_map) => config_map,
            Input::Absent if source.optional => return,
            _ => return listing.doubt = Some(Resolution::Unread(source.name.clone())),
        };
        let sub_path = join("/", &mount.sub_path);
        let mut add = |key: &String, path: &str, item_mode: Option<u32>, item| {
            if let Some(rest) = below(&sub_path, &join("/", path)) {
                listing.keys.push(MountedKey {
                    path: join("/", &format!("{}{rest}", mount.mount_path)),
                    config_map: source.name.clone(),
                    key: key.clone(),
                    mode: item_mode.or(mode).unwrap_or(0o644),
                    place: Place { item, ..place },
                });
            }
        };
        if source.items.is_empty() {
            config_map.keys().for_each(|key| add(key, key, None, None));
        }
        for (index, item) in source.items.iter().enumerate() {
            if !source.optional || config_map.has_key(&item.key) {
                add(&item.key, &item.path, item.mode, Some(index));
            }
        }
    }
}

impl Surroundings for Mounts<'_> {
    /// More than a full ConfigMap of server blocks. A few kilobytes of imports can expand to
    /// millions of words, which would take more memory than the webhook's pod has.
    fn word_budget(&self) -> usize {
        200_000
    }

    fn import(&self, pattern: &str) -> Imported {
        let over = self.mount_over(pattern);
        if over.is_none() && !self.upstream {
            return Imported::Unknown;
        }
        if over
            .is_some_and(|mount| mount.sub_path.is_empty() && glob_matches(pattern, &join(&mount.mount_path, "..data")))
        {
            self.folder_imports.borrow_mut().push(pattern.to_owned());
        }
        // A wildcard can also reach into other mounts, such as single files mounted by `subPath`.
        let fixed = pattern.split(['*', '?', '[']).next().unwrap_or(pattern);
        let reached = |mount: &&VolumeMount| {
            over == Some(*mount) || fixed.len() < pattern.len() && join("/", &mount.mount_path).starts_with(fixed)
        };
        let mut files = Vec::new();
        for listing in self.container.volume_mounts.iter().filter(reached).map(|mount| self.list(mount)) {
            if listing.doubt.is_some() {
                return Imported::Unknown;
            }
            for mounted in listing.keys.into_iter().filter(|mounted| glob_matches(pattern, &mounted.path)) {
                let Some(text) = self.text(&mounted) else { return Imported::Unknown };
                files.push((mounted.path, text.to_owned()));
            }
        }
        files.sort();
        Imported::Files(files)
    }

    fn variable(&self, name: &str) -> Option<String> {
        match self.container.env.iter().rfind(|variable| variable.name == name) {
            Some(variable) => {
                (variable.value_from.is_none() && !variable.value.contains("$(")).then(|| variable.value.clone())
            }
            None => {
                // The runtime and the kubelet set these, the last ones for each Service.
                let implicit = ["HOSTNAME", "HOME", "PATH", "SSL_CERT_FILE"].contains(&name)
                    || name.contains("_SERVICE_")
                    || name.contains("_PORT");
                (self.upstream && self.container.env_from.is_empty() && !implicit).then(String::new)
            }
        }
    }
}
