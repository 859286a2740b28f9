//! Would a new CoreDNS pod start and turn ready? Checks a pod template against what it mounts.

mod arguments;
mod needs;
mod probes;
mod serving;

use std::{collections::HashSet, ops::Range};

use super::{
    COREFILE_KEY, ConfigMaps, CorednsImage, MountedKey, Mounts, Release, Resolution, codes, container, installer,
};
use crate::{
    budget::Meter,
    corefile::{
        Context, Duty, Knowledge, Network, Outline,
        codes::NOT_SERVING,
        resolution::{self, Loaded},
    },
    kubernetes::{Container, Deployment, Input, Kind, PodSpec},
    plan::{Finding, Severity},
    secrets::mask,
    version::Version,
};

/// On the Deployment: the plugins that a custom build adds, separated by commas.
pub(crate) const EXTRA_PLUGINS_ANNOTATION: &str = "kubectl-kcp/extra-plugins";

pub(crate) fn declared_plugins(deployment: &Deployment) -> Vec<String> {
    let declared = deployment.metadata.annotations.get(EXTRA_PLUGINS_ANNOTATION);
    let names = declared.iter().flat_map(|list| list.split(',')).map(str::trim);
    names.filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

/// Whether CoreDNS would exit on reading its Corefile, as opposed to its pod failing otherwise.
pub(crate) fn is_load_error(fault: &Finding) -> bool {
    !codes::ALL.contains(&fault.code) && fault.code != NOT_SERVING
}

/// What these faults would lead to, as a clause.
pub(crate) fn consequence(faults: &[Finding]) -> &'static str {
    if faults.iter().any(is_load_error) {
        "the Corefile would not load"
    } else if faults.iter().all(|fault| fault.code == NOT_SERVING) && !faults.is_empty() {
        "names would stop resolving"
    } else {
        "new pods would not come up"
    }
}

/// The message on one line, after its place in the Corefile if it has one.
pub(crate) fn with_place(finding: &Finding) -> String {
    match &finding.location {
        Some(place) if place.file == COREFILE_KEY => format!("line {}: {}", place.line, finding.message),
        Some(place) => format!("{} line {}: {}", place.file, place.line, finding.message),
        None => finding.message.clone(),
    }
}

/// A pod template, the release that it would run, and its cluster.
#[derive(Clone, Copy)]
pub struct Pod<'a> {
    pub knowledge: &'a Knowledge,
    pub spec: &'a PodSpec,
    /// Stands in for the image in `spec`.
    pub release: &'a Release,
    pub namespace: &'a str,
    pub config_maps: ConfigMaps<'a>,
    pub extra_plugins: &'a [String],
    pub kubernetes: Option<Version>,
    pub network: &'a Network,
    pub duty: Duty,
    pub is_air_gapped: bool,
}

#[derive(Default)]
pub struct Inspection {
    /// An error means that a new pod would not start, or not turn ready.
    pub findings: Vec<Finding>,
    pub corefile: Option<MountedKey>,
    /// With only the plugins that concern the pod.
    pub outline: Option<Outline>,
    /// Those of the findings that depend on the Corefile's text.
    pub of_the_text: Range<usize>,
    pub coverage: Coverage,
    /// The cluster domain that the Corefile was judged by.
    pub domain: Option<String>,
}

/// How far an inspection got on its budget. What it found holds in any case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Coverage {
    #[default]
    Whole,
    /// All of the pod, and only part of the Corefile.
    PartOfTheText,
    PartOfThePod,
}

impl Inspection {
    pub fn errors(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_error())
    }
}

impl<'a> Pod<'a> {
    /// The container's files, and the path of its Corefile if that can be told.
    pub fn files(&self) -> Option<(Mounts<'a>, Option<String>)> {
        self.metered_files(Meter::UNLIMITED)
    }

    fn metered_files(&self, meter: Meter<'a>) -> Option<(Mounts<'a>, Option<String>)> {
        let (_, container) = container::find(self.spec)?;
        let upstream = self.release.image.is_upstream(self.knowledge);
        let mounts = Mounts::new(self.spec, container, self.config_maps, upstream, meter);
        let path = mounts.corefile_path(self.release.version);
        Some((mounts, path))
    }

    /// How this pod would read the Corefile at `path`, were it of release `version`.
    pub fn context<'b>(&'b self, version: Version, path: &'b str, mounts: &'b Mounts<'a>) -> Context<'b> {
        Context {
            knowledge: self.knowledge,
            version,
            path,
            build: self.release.image.build(self.knowledge),
            extra_plugins: self.extra_plugins,
            environment: mounts,
            network: self.network,
            duty: self.duty,
            is_air_gapped: self.is_air_gapped,
            cluster_domain: None,
        }
    }

    pub(crate) fn inspect(&self) -> Inspection {
        self.inspect_within(Meter::UNLIMITED)
    }

    pub(crate) fn inspect_within(&self, meter: Meter<'a>) -> Inspection {
        let mut inspection = Inspection::default();
        meter.step(100, || {
            if meter.spend(self.reading_work()) {
                self.fill(&mut inspection, meter);
            }
            if meter.is_spent() {
                inspection.coverage = Coverage::PartOfThePod;
            }
        });
        inspection
    }

    /// The work of the passes over the pod's spec that an inspection makes.
    fn reading_work(&self) -> usize {
        let of_container = |container: &Container| {
            let capabilities = &container.security_context.capabilities;
            let lists = [&container.command, &container.args, &capabilities.add, &capabilities.drop];
            let texts = (lists.into_iter().flatten())
                .chain(container.volume_mounts.iter().flat_map(|mount| [&mount.name, &mount.mount_path]))
                .chain([&container.image, &container.working_dir]);
            20 * container.ports.len() + texts.map(|text| 200 + 20 * text.len()).sum::<usize>()
        };
        100 * self.spec.volumes.len() + self.spec.containers.iter().map(of_container).sum::<usize>()
    }

    fn fill(&self, inspection: &mut Inspection, meter: Meter<'a>) {
        inspection.findings = self.missing_volumes(meter);
        let (Some((_, container)), Some((mounts, path))) = (container::find(self.spec), self.metered_files(meter))
        else {
            return;
        };
        let not_checked = |reason: &str| codes::NOT_CHECKED.warning(format!("the Corefile was not checked: {reason}"));
        match path.as_ref().map(|path| (path, mounts.resolve(path))) {
            _ if meter.is_spent() => return,
            Some((_, Resolution::Key(mounted))) => inspection.corefile = Some(mounted),
            Some((path, Resolution::Missing)) => {
                let message = format!("CoreDNS reads its Corefile from {path}, and no volume provides that file");
                let fix = "make the container's `-conf` argument, its volumeMount and the volume's ConfigMap key agree";
                inspection.findings.push(codes::NOT_MOUNTED.error(message).with_fix(fix).blaming(path));
            }
            Some((_, Resolution::Unread(name))) => {
                let gap = (self.config_maps)(&name).gap(Kind::CONFIG_MAP.within(self.namespace, &name));
                inspection.findings.extend(gap.map(|gap| not_checked(&gap.reason).with_fix(gap.remedy)));
            }
            Some((path, Resolution::Opaque)) => {
                inspection.findings.push(not_checked(&format!("{path} does not come from a ConfigMap")))
            }
            None => inspection.findings.push(not_checked("the container's command does not say where it is")),
        }

        let Some(version) = self.release.version else { return };
        if let Some(mounted) = &inspection.corefile
            && let Some(text) = mounts.text(mounted)
        {
            let context = self.context(version, &mounted.path, &mounts);
            let step = meter.step(90, || self.check_text(text, &context, container, &mounts));
            let Loaded { findings, outline, resolver } = step.value;
            inspection.of_the_text = inspection.findings.len()..inspection.findings.len() + findings.len();
            inspection.findings.extend(findings);
            (inspection.outline, inspection.domain) = (Some(outline), resolver.domains().into_iter().next());
            if step.fell_short {
                inspection.coverage = Coverage::PartOfTheText;
            }
        } else if inspection.findings.is_empty()
            && let Some(mounted) = &inspection.corefile
        {
            inspection.findings.push(not_checked(&format!("`{}` is in `binaryData`", mounted.key)));
        }
        let needs = needs::check(self, container, version, inspection);
        inspection.findings.extend(arguments::check(self, container, version).take_while(paid_by(meter)).chain(needs));
    }

    fn check_text(&self, text: &str, context: &Context, container: &Container, mounts: &Mounts) -> Loaded {
        let mut loaded = resolution::load_outlining(text, context, concerns_the_pod);
        loaded.resolver.pod = Some(serving::setting(self, container));
        if serving::has_usual_port(container) {
            loaded.judge_answers(context);
        }
        let Loaded { findings, outline, .. } = &mut loaded;
        findings.extend(mounts.folder_imports.take().iter().map(|pattern| folder_import(pattern)));
        findings.extend(probes::check(self, container, outline));
        let place = |finding| mounts.without_secrets(self.in_config_map(finding, mounts));
        *findings = findings.drain(..).map(place).collect();
        loaded
    }

    /// The Corefile as this pod would read it on `version`, or `text` in its place. `None` if it cannot be seen.
    pub(crate) fn load(&self, version: Version, text: Option<&str>) -> Option<Loaded> {
        let ((_, container), (mounts, path)) = (container::find(self.spec)?, self.files()?);
        let Resolution::Key(mounted) = mounts.resolve(&path?) else { return None };
        let context = self.context(version, &mounted.path, &mounts);
        Some(self.check_text(text.or(mounts.text(&mounted))?, &context, container, &mounts))
    }

    /// For a fault that is certain only on CoreDNS's own build of a known release.
    fn severity_for_own_build(&self) -> Severity {
        let is_known = self.release.version.is_some_and(|version| version <= self.knowledge.newest());
        if is_known && self.release.image.is_upstream(self.knowledge) { Severity::Error } else { Severity::Warning }
    }

    /// Names the ConfigMap and key that an admin would edit, in place of the path in the container.
    pub(crate) fn in_config_map(&self, mut finding: Finding, mounts: &Mounts) -> Finding {
        if let Some(location) = &mut finding.location
            && let Resolution::Key(mounted) = mounts.resolve(&location.file)
        {
            location.file = mounted.key;
            finding.object = Some(Kind::CONFIG_MAP.within(self.namespace, mounted.config_map));
        }
        finding
    }

    /// The kubelet starts no container of a pod until every volume that it mounts can be filled.
    fn missing_volumes(&self, meter: Meter) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mounts = self.spec.containers.iter().flat_map(|container| &container.volume_mounts);
        let mounted: HashSet<_> = mounts.map(|mount| &mount.name).collect();
        for volume in self.spec.volumes.iter().filter(|volume| mounted.contains(&volume.name)) {
            for source in
                volume.config_maps().filter(|source| !source.optional && meter.spend(100 * (1 + source.items.len())))
            {
                let missing = |what: String| {
                    let object = Kind::CONFIG_MAP.within(self.namespace, &source.name);
                    let (name, fix) = (&volume.name, "add it, or take it out of the Deployment's volume first");
                    let message = format!(
                        "the volume `{name}` mounts {what}{object}, which does not exist: new pods cannot start"
                    );
                    codes::NOT_MOUNTED
                        .error(message)
                        .with_fix(fix)
                        .naming(&object)
                        .blaming(format!("{name} {what}{object}"))
                };
                match (self.config_maps)(&source.name) {
                    Input::Absent => findings.extend(Some(missing(String::new())).filter(paid_by(meter))),
                    Input::Present(config_map) => {
                        let is_there = |key: &str| config_map.has_key(key) || installer::adds_key(self.spec, key);
                        let lost = source.items.iter().filter(|item| !is_there(&item.key));
                        let faults = lost.map(|item| missing(format!("the key `{}` of ", item.key)));
                        findings.extend(faults.take_while(paid_by(meter)));
                    }
                    _ => {}
                }
            }
        }
        findings
    }
}

/// Charges for a finding that quotes the user's text at any length.
fn paid_by(meter: Meter) -> impl Fn(&Finding) -> bool {
    move |finding| {
        let bytes = 2048 + 4 * finding.message.len();
        meter.charge(2 * bytes, bytes)
    }
}

/// The plugins that [`probes`] and [`needs`] look for. Outlining the rest would slow every admission review.
fn concerns_the_pod(plugin: &str) -> bool {
    ["health", "ready", "prometheus", "kubernetes", "file", "hosts", "tls", "root"].contains(&plugin)
}

fn folder_import(pattern: &str) -> Finding {
    let pattern = mask(pattern);
    let message = format!(
        "`import {pattern}` also matches the kubelet's `..data` folder, and CoreDNS exits on importing a folder"
    );
    let fix = "give the files an ending and match that, such as `*.server`";
    codes::NOT_MOUNTED.error(message).with_fix(fix).blaming(pattern)
}
