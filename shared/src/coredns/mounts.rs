//! The files and environment that the CoreDNS container sees, as far as its pod spec tells.

use std::{
    cell::{OnceCell, RefCell},
    collections::BTreeMap,
};

use super::{ImageFeature, container, node_cache};
use crate::{
    budget::Meter,
    corefile::{Contents, Environment, FileNames, Imported, glob_matches, model::resolve_path},
    hint::Fix,
    kubernetes::{ConfigMap, ConfigMapSource, Container, Input, PodSpec, VolumeMount},
    plan::Finding,
    secrets::{has_secrets, is_secret_setting},
    version::Version,
};

/// A shorter value is part of too many other words to be replaced in a message.
const SHORTEST_SECRET: usize = 4;

/// How the paths begin that the image, the runtime or the kubelet provides.
const GIVEN: [&str; 9] =
    ["/etc/resolv.conf", "/etc/host", "/etc/ssl/", "/dev/", "/proc/", "/usr/", "/run/", "/var/run/", "/vault/"];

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
    meter: Meter<'a>,
    mounts: Vec<Mount<'a>>,
    /// The variables that were asked for and hold a credential: the name of each, by its value.
    secrets: RefCell<BTreeMap<String, String>>,
    /// Import patterns that also match the folders which the kubelet keeps in a ConfigMap volume.
    pub folder_imports: RefCell<Vec<String>>,
}

/// Resolves `.` and `..`, and joins `path` to `folder` unless it is absolute.
fn join(folder: &str, path: &str) -> String {
    resolve_path(&format!("/{folder}/"), path)
}

/// The rest of `path` if it is `folder` or lies under it.
fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    (rest.is_empty() || rest.starts_with('/')).then_some(rest)
}

/// The absolute path that CoreDNS reads, unless a wrapper or a variable decides it.
fn conf_path(container: &Container, release: Option<Version>) -> Option<String> {
    let default = (!container::is_wrapped(container)).then_some("Corefile");
    let path = container::flag(container, "conf").or(default).filter(|path| !path.contains("$("))?;
    let folder = match container.working_dir.as_str() {
        "" if release.is_some_and(|release| ImageFeature::HomeDirectory.holds(release)) => "/home/nonroot",
        folder => folder,
    };
    Some(join(folder, path))
}

struct Mount<'a> {
    spec: &'a VolumeMount,
    /// Its `mountPath`, cleaned.
    folder: String,
    listing: OnceCell<Listing>,
}

/// What is known of the files under one mount.
#[derive(Default)]
struct Listing {
    /// Sorted by path. Of several with one path, the last counts.
    keys: Vec<MountedKey>,
    /// Why there may be more.
    doubt: Option<Resolution>,
    names: OnceCell<FileNames>,
}

impl Listing {
    fn opaque() -> Self {
        Self { doubt: Some(Resolution::Opaque), ..Self::default() }
    }

    fn matching(&self, pattern: &str, meter: Meter) -> Vec<&MountedKey> {
        let names = self.names.get_or_init(|| FileNames::of(self.keys.iter().map(|key| file_name(&key.path))));
        let candidates = names.candidates(file_name(pattern), meter).into_iter().map(|index| &self.keys[index]);
        let paid = candidates.take_while(|key| meter.spend(matching_work(pattern, &key.path)));
        paid.filter(|key| glob_matches(pattern, &key.path)).collect()
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn matching_work(pattern: &str, path: &str) -> usize {
    200 + (2 * pattern.len()).saturating_mul(path.len())
}

impl<'a> Mounts<'a> {
    pub fn new(
        pod: &'a PodSpec,
        container: &'a Container,
        config_maps: ConfigMaps<'a>,
        upstream: bool,
        meter: Meter<'a>,
    ) -> Self {
        let mount =
            |spec: &'a VolumeMount| Mount { spec, folder: join("/", &spec.mount_path), listing: OnceCell::new() };
        let mounts = container.volume_mounts.iter().map(mount).collect();
        let (secrets, folder_imports) = Default::default();
        Self { pod, container, config_maps, upstream, meter, mounts, secrets, folder_imports }
    }

    /// The absolute path of the Corefile that an admin writes, if that can be told.
    pub(super) fn corefile_path(&self, release: Option<Version>) -> Option<String> {
        if !node_cache::runs_in(self.container) {
            return conf_path(self.container, release);
        }
        // node-cache writes its `-conf` file from a template. It keeps one that it cannot write or has no template for.
        let conf = conf_path(self.container, None)?;
        let base = container::flag(self.container, "basecorefile").unwrap_or(node_cache::BASE_COREFILE);
        if base.contains("$(") {
            return None;
        }
        let base = join(&self.container.working_dir, base);
        Some(match (self.resolve(&conf), self.resolve(&base)) {
            (Resolution::Key(_), _) | (Resolution::Opaque | Resolution::Unread(_), Resolution::Missing) => conf,
            _ => base,
        })
    }

    pub fn resolve(&self, path: &str) -> Resolution {
        let Some(mount) = self.mount_over(path) else {
            return if self.upstream { Resolution::Missing } else { Resolution::Opaque };
        };
        let Listing { keys, doubt, .. } = self.listing(mount);
        let found = keys[..keys.partition_point(|key| *key.path <= *path)].last().filter(|key| key.path == path);
        found.cloned().map(Resolution::Key).or_else(|| doubt.clone()).unwrap_or(Resolution::Missing)
    }

    pub fn text(&self, mounted: &MountedKey) -> Option<&'a str> {
        (self.config_maps)(&mounted.config_map).into_present()?.data.get(&mounted.key).map(String::as_str)
    }

    /// A finding about a path or an address has it with its variables filled in. This takes those back
    /// out that hold a credential.
    pub fn without_secrets(&self, mut finding: Finding) -> Finding {
        for text in [&mut finding.message].into_iter().chain(finding.fix.iter_mut().flat_map(Fix::prose)) {
            for (value, name) in self.secrets.borrow().iter() {
                if text.contains(value) {
                    *text = text.replace(value, &format!("{{${name}}}"));
                }
            }
        }
        finding
    }

    fn mount_over(&self, path: &str) -> Option<&Mount<'a>> {
        self.meter.spend(self.mounts.len() * (20 + path.len() / 8));
        let over = self.mounts.iter().filter(|mount| below(&mount.folder, path).is_some());
        over.max_by_key(|mount| mount.spec.mount_path.len())
    }

    fn listing<'m>(&self, mount: &'m Mount) -> &'m Listing {
        mount.listing.get_or_init(|| {
            let mut listing = self.list(mount.spec);
            listing.keys.sort_by(|one, other| one.path.cmp(&other.path));
            if self.meter.is_spent() { Listing::opaque() } else { listing }
        })
    }

    fn list(&self, mount: &VolumeMount) -> Listing {
        if !mount.sub_path_expr.is_empty() || !self.meter.spend(10 * self.pod.volumes.len()) {
            return Listing::opaque();
        }
        let found = self.pod.volumes.iter().enumerate().find(|(_, volume)| volume.name == mount.name);
        let Some((index, volume)) = found else { return Listing::opaque() };
        let mut listing = Listing::default();
        let place = Place { volume: index, projection: None, item: None };
        match (&volume.config_map, &volume.projected) {
            (Some(source), _) => self.list_source(mount, source, source.default_mode, place, &mut listing),
            (_, Some(projected)) => {
                for (index, projection) in projected.sources.iter().enumerate().take_while(|_| self.meter.spend(20)) {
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
        if !self.meter.spend(200 + source.name.len() + 10 * mount.sub_path.len()) {
            return;
        }
        let config_map = match (self.config_maps)(&source.name) {
            Input::Present(config_map) => config_map,
            Input::Absent if source.optional => return,
            _ => return listing.doubt = Some(Resolution::Unread(source.name.clone())),
        };
        let sub_path = join("/", &mount.sub_path);
        let mut add = |key: &String, path: &str, item_mode: Option<u32>, item| {
            if self.meter.spend(200 + 10 * path.len())
                && let Some(rest) = below(&sub_path, &join("/", path))
                && let bytes = 320 + mount.mount_path.len() + source.name.len() + key.len() + 2 * path.len()
                && self.meter.charge(4 * bytes, bytes)
            {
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

impl Environment for Mounts<'_> {
    fn meter(&self) -> Meter<'_> {
        self.meter
    }

    fn file(&self, path: &str, _corefile: &str) -> Contents {
        let whole = join(&self.container.working_dir, path);
        // The image chooses the working folder, unless the container does.
        let is_certain = path.starts_with('/') || !self.container.working_dir.is_empty();
        let is_given = self.mount_over(&whole).is_none() && GIVEN.iter().any(|start| whole.starts_with(start));
        match self.resolve(&whole) {
            Resolution::Key(mounted) => match self.text(&mounted) {
                Some(text) if self.meter.spend(text.len()) => Contents::Text(text.to_owned()),
                _ => Contents::Unknown,
            },
            Resolution::Missing if is_certain && !is_given && !self.meter.is_spent() => Contents::Missing,
            _ => Contents::Unknown,
        }
    }

    fn files_under(&self, folder: &str, _corefile: &str) -> Option<Vec<(String, String)>> {
        let folder = join(&self.container.working_dir, folder);
        let over = self.mount_over(&folder);
        let reached = self.mounts.iter().filter(|mount| below(&folder, &mount.folder).is_some()).chain(over);
        let listings: Vec<_> = reached.map(|mount| self.listing(mount)).collect();
        if listings.is_empty() || listings.iter().any(|listing| listing.doubt.is_some()) {
            return None;
        }
        let keys = listings.iter().flat_map(|listing| &listing.keys).filter(|key| below(&folder, &key.path).is_some());
        let file = |key: &MountedKey| {
            Some((
                file_name(&key.path).to_owned(),
                self.text(key).filter(|text| self.meter.hold(text.len()))?.to_owned(),
            ))
        };
        keys.map(file).collect()
    }

    fn import(&self, pattern: &str) -> Imported {
        let over = self.mount_over(pattern);
        if over.is_none() && !self.upstream {
            return Imported::Unknown;
        }
        if let Some(mount) = over.filter(|mount| mount.spec.sub_path.is_empty())
            && self.meter.spend(matching_work(pattern, &mount.folder))
            && glob_matches(pattern, &join(&mount.folder, "..data"))
            && self.meter.hold(2048 + 2 * pattern.len())
        {
            self.folder_imports.borrow_mut().push(pattern.to_owned());
        }
        // A wildcard can also reach into other mounts, such as single files mounted by `subPath`.
        let fixed = pattern.split(['*', '?', '[']).next().unwrap_or(pattern);
        let reached = |mount: &&Mount| {
            over.is_some_and(|over| std::ptr::eq(over, *mount))
                || fixed.len() < pattern.len() && mount.folder.starts_with(fixed)
        };
        let mut files = Vec::new();
        for listing in self.mounts.iter().filter(reached).map(|mount| self.listing(mount)) {
            if listing.doubt.is_some() || !self.meter.spend(200 + pattern.len()) {
                return Imported::Unknown;
            }
            for mounted in listing.matching(pattern, self.meter) {
                match self.text(mounted) {
                    Some(text) if self.meter.hold(128 + mounted.path.len() + text.len()) => {
                        files.push((mounted.path.clone(), text.to_owned()));
                    }
                    _ => return Imported::Unknown,
                }
            }
        }
        files.sort();
        Imported::Files(files)
    }

    fn has_placeholders(&self) -> bool {
        node_cache::runs_in(self.container)
    }

    fn fills_in(&self, placeholder: &str) -> bool {
        node_cache::fills_in(placeholder)
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.meter.spend(self.container.env.len() * (5 + name.len() / 8));
        match self.container.env.iter().rfind(|variable| variable.name == name) {
            Some(variable) => {
                let value = &variable.value;
                if self.meter.spend(1000 + 60 * value.len())
                    && value.len() >= SHORTEST_SECRET
                    && (is_secret_setting(name, value) || has_secrets(value))
                {
                    let mut secrets = self.secrets.borrow_mut();
                    // Each is looked for in every finding.
                    if !secrets.contains_key(value) && self.meter.spend(1_000_000) {
                        secrets.insert(value.clone(), name.to_owned());
                    }
                }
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
