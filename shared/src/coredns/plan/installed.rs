//! What runs now: the objects around CoreDNS, read once for the rest of the planner.

use std::collections::BTreeMap;

use super::{
    CorednsRequest, SUBJECT, Wanted,
    discovery::{self, Workload},
    facts::CorednsFacts,
    rbac,
};
use crate::{
    coredns::{
        COREFILE_KEY, CorednsImage, Maker, NAME, Pod, Record, Release, codes, container, kcp_owner, network, pod,
        record,
    },
    corefile::{Context, Network, check::check},
    kubeadm::{Kubeadm, KubeadmConfig},
    kubernetes::{ConfigMap, Deployment, Gap, Image, Input, Kind, Object, ObjectRef, Snapshot},
    plan::{Finding, Plan, Severity},
    version::Version,
};

pub(crate) struct Installed<'a> {
    pub request: &'a CorednsRequest<'a>,
    pub snapshot: &'a Snapshot,
    /// Or a DaemonSet, which can only be checked.
    pub deployment: Workload<'a>,
    pub container: usize,
    /// It has the name and namespace that kubeadm gives its own, and no sign of another installer.
    pub is_kubeadms: bool,
    pub maker: Maker,
    pub running: Release,
    pub running_version: Version,
    /// Those that the pod's volumes name.
    pub config_maps: BTreeMap<String, Input<Object<'a, ConfigMap>>>,
    pub kubeadm_config: Input<KubeadmConfig<'a>>,
    pub record: Input<Record>,
    /// The Kubernetes version on which every write must be safe.
    pub kubernetes_now: Option<Version>,
    pub kubernetes_next: Option<Version>,
    extra_plugins: Vec<String>,
    pub network: Network,
}

/// A ConfigMap key with another text than is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Rewrite {
    pub config_map: String,
    pub key: String,
    pub text: String,
}

pub(crate) fn not_checked(severity: Severity, what: &str, gap: Gap) -> Finding {
    codes::NOT_CHECKED.finding(severity, format!("{what}: {}", gap.reason)).with_fix(gap.remedy)
}

fn cannot_tell(findings: Vec<Finding>) -> Box<Plan<CorednsFacts>> {
    Box::new(Plan::unknown(SUBJECT, "Cannot tell which CoreDNS runs", findings))
}

/// With no Deployment there is no plan, but a Corefile can still be checked against the target.
fn without_deployment(snapshot: &Snapshot, request: &CorednsRequest, gap: Gap) -> Box<Plan<CorednsFacts>> {
    let mut findings = vec![not_checked(Severity::Error, "the running image and its pod are unknown", gap)];
    let reference = Kind::CONFIG_MAP.within(&request.namespace, NAME);
    let version = match &request.to {
        Some(Wanted::Tag(pin)) => pin.version(),
        Some(Wanted::Latest) => Some(request.knowledge.newest()),
        None => request.from,
    };
    if let Some(version) = version
        && let Some(text) = snapshot.raw(&reference).present().and_then(|raw| raw["data"][COREFILE_KEY].as_str())
    {
        let context = Context { extra_plugins: &request.extra_plugins, ..Context::new(request.knowledge, version) };
        findings.extend(check(text, &context).findings.into_iter().map(|finding| finding.on(&reference)));
    }
    cannot_tell(findings)
}

fn not_managed(reason: String) -> Box<Plan<CorednsFacts>> {
    Box::new(Plan::skipped(SUBJECT, "CoreDNS is not managed here", vec![codes::ABSENT.info(reason)]))
}

/// The plan for a cluster with no CoreDNS under the name that was asked for.
fn absent(request: &CorednsRequest) -> Box<Plan<CorednsFacts>> {
    let absence = format!("there is no {}", Kind::DEPLOYMENT.within(&request.namespace, &request.deployment));
    if request.has_kubeadms_names() {
        return not_managed(absence);
    }
    cannot_tell(vec![codes::ABSENT.error(absence).with_fix("check -n and --deployment")])
}

/// Whether kubeadm-config speaks of this workload, as it does of no CoreDNS but kubeadm's own.
fn is_kubeadms(request: &CorednsRequest, workload: Option<&Workload>, maker: Maker) -> bool {
    let Some(Object { reference, view, .. }) = workload else { return request.has_kubeadms_names() };
    let has_its_name = request.has_kubeadms_names() && reference.name == NAME && reference.kind == Kind::DEPLOYMENT;
    // A KubeadmControlPlane sets the image whoever installed it.
    has_its_name && (request.declared.is_some() || !maker.rules_out_kubeadm(view))
}

/// The setting that tells kubeadm to leave its CoreDNS alone, if there is one.
fn disabling_setting(snapshot: &Snapshot, request: &CorednsRequest) -> Option<&'static str> {
    let dns = KubeadmConfig::read(snapshot).into_present()?.settings.dns;
    let setting = match dns.r#type.as_str() {
        _ if dns.disabled => "dns.disabled: true",
        "kube-dns" => "dns.type: kube-dns",
        _ => return None,
    };
    let workload = discovery::workload(snapshot, request).ok().flatten();
    (request.declared.is_none() && is_kubeadms(request, workload.as_ref(), Maker::Kubeadm)).then_some(setting)
}

/// The index of the CoreDNS container, its image and its release.
fn what_runs(
    request: &CorednsRequest,
    deployment: &Object<Deployment>,
    record: Option<&Record>,
) -> Result<(usize, Image, Version), Box<Finding>> {
    let Some((container, spec)) = container::find(deployment.view.pod()) else {
        let finding =
            codes::IMAGE_INVALID.error(format!("{} has no container that runs CoreDNS", deployment.reference));
        return Err(finding.with_fix("name the container `coredns`, or choose another with --deployment").into());
    };
    let image: Image = spec.image.parse().map_err(|error| {
        let finding = codes::IMAGE_INVALID.error(format!("the running image cannot be read: {error}"));
        finding.with_fix("correct the container's image")
    })?;
    let recorded = record.iter().flat_map(|record| [&record.from, &record.to]).find(|known| known.image == spec.image);
    // `--from` speaks of the image before the upgrade, so a second run must not apply it to the new one.
    let stated = if record.is_some_and(|record| record.to.image == spec.image) { None } else { request.from };
    let version =
        stated.or(recorded.map(|known| known.version)).or(image.version(request.knowledge)).ok_or_else(|| {
            let finding =
                codes::VERSION_UNKNOWN.error(format!("the running image {image} does not say which release it is"));
            finding.with_fix("name the release with --from; CoreDNS logs it when it starts")
        })?;
    Ok((container, image, version))
}

impl<'a> Installed<'a> {
    /// As [`Self::read`], but a CoreDNS that kubeadm is told to leave alone is skipped.
    pub(crate) fn read_to_change(
        snapshot: &'a Snapshot,
        request: &'a CorednsRequest<'a>,
    ) -> Result<Self, Box<Plan<CorednsFacts>>> {
        match disabling_setting(snapshot, request) {
            Some(setting) => Err(not_managed(format!("{} has `{setting}`", KubeadmConfig::reference()))),
            None => Self::read(snapshot, request),
        }
    }

    /// The error is the whole plan, for a cluster in which there is nothing to go on from.
    pub(crate) fn read(
        snapshot: &'a Snapshot,
        request: &'a CorednsRequest<'a>,
    ) -> Result<Self, Box<Plan<CorednsFacts>>> {
        // Asking for kubeadm's names before anything depends on them saves a round trip.
        let namespace = &request.namespace;
        let kubeadm_config = KubeadmConfig::read(snapshot);
        let server = snapshot.server_version();
        discovery::network(snapshot, namespace, &request.deployment);
        snapshot.raw(&Kind::CONFIG_MAP.within(namespace, NAME));
        snapshot.raw(&record::reference(namespace, &request.deployment));
        rbac::ask_early(snapshot);
        kcp_owner::ask_early(snapshot);
        let found = discovery::workload(snapshot, request).map_err(|gap| without_deployment(snapshot, request, gap))?;
        let deployment = found.ok_or_else(|| absent(request))?;
        let mut network = discovery::network(snapshot, namespace, &deployment.reference.name);
        network.domain = request.cluster_domain.clone().or(network.domain);

        let now = server.or(kubeadm_config.present().and_then(KubeadmConfig::kubernetes));
        let maker = if request.declared.is_some() { Maker::Kubeadm } else { Maker::by(&kubeadm_config) };
        let is_kubeadms = is_kubeadms(request, Some(&deployment), maker);
        let kubeadm_config = if is_kubeadms { kubeadm_config } else { Input::Absent };
        let record = Record::read(snapshot, &record::reference(namespace, &deployment.reference.name));
        let (container, image, running_version) = what_runs(request, &deployment, record.present())
            .map_err(|finding| cannot_tell(vec![finding.on(&deployment.reference)]))?;
        let read = |name: &str| (name.to_owned(), snapshot.get(&Kind::CONFIG_MAP.within(namespace, name)));
        let config_maps = deployment.view.pod().config_map_names().map(read).collect();
        Ok(Self {
            request,
            snapshot,
            container,
            is_kubeadms,
            maker,
            running: Release { image, version: Some(running_version) },
            running_version,
            config_maps,
            kubeadm_config,
            record,
            kubernetes_now: now.into_iter().chain(request.kubernetes).min(),
            kubernetes_next: request.kubernetes.or(now),
            extra_plugins: [pod::declared_plugins(&deployment.view), request.extra_plugins.clone()].concat(),
            network: network::served_by(&deployment.view, &network).clone(),
            deployment,
        })
    }

    /// The kubeadm that would next choose this CoreDNS's release.
    pub(crate) fn next_kubeadm(&self) -> Option<Kubeadm> {
        if self.is_kubeadms { Kubeadm::of(self.kubernetes_next?) } else { None }
    }

    pub(crate) fn record_reference(&self) -> ObjectRef {
        record::reference(&self.request.namespace, &self.deployment.reference.name)
    }

    /// The record of our own upgrade, if its last rollout is still under way.
    pub(crate) fn unfinished_upgrade(&self) -> Option<&Record> {
        let deployment = &self.deployment.view;
        self.record.present().filter(|record| {
            record.to.image == self.running.image.to_string()
                && deployment.is_rolling_out()
                && deployment.metadata.generation == record.generation
        })
    }

    pub(crate) fn config_map(&self, name: &str) -> Option<&Object<'a, ConfigMap>> {
        self.config_maps.get(name)?.present()
    }

    pub(crate) fn stored(&self, config_map: &str, key: &str) -> Option<&str> {
        self.config_map(config_map)?.view.data.get(key).map(String::as_str)
    }

    /// Looks at the pod as it would be with another release and other files.
    pub(crate) fn with_pod<T>(&self, release: &Release, rewrites: &[Rewrite], look: impl FnOnce(Pod) -> T) -> T {
        let mut rewritten = BTreeMap::new();
        for Rewrite { config_map, key, text } in rewrites {
            if let Some(stored) = self.config_map(config_map) {
                let view = rewritten.entry(config_map.as_str()).or_insert_with(|| stored.view.clone());
                view.data.insert(key.clone(), text.clone());
            }
        }
        look(Pod {
            knowledge: self.request.knowledge,
            spec: self.deployment.view.pod(),
            release,
            namespace: &self.request.namespace,
            config_maps: &|name| match (rewritten.get(name), self.config_maps.get(name)) {
                (Some(rewritten), _) => Input::Present(rewritten),
                (_, Some(stored)) => stored.as_ref().map(|stored| &stored.view),
                _ => Input::NotSupplied,
            },
            extra_plugins: &self.extra_plugins,
            kubernetes: self.kubernetes_now,
            network: &self.network,
            duty: network::duty_of(&self.deployment.view, &self.request.namespace, &self.deployment.reference.name),
            is_air_gapped: self.request.is_air_gapped,
        })
    }

    /// Whether `release` would load the Corefile, with these rewrites.
    pub(crate) fn loads(&self, release: &Release, rewrites: &[Rewrite]) -> bool {
        let is_about_the_file = |finding: &Finding| finding.location.is_some() || finding.code == codes::PROBE;
        self.with_pod(release, rewrites, |pod| !pod.inspect().errors().any(is_about_the_file))
    }
}

impl Rewrite {
    pub(crate) fn original_of(file: &record::File) -> Self {
        Self { config_map: file.config_map.clone(), key: file.key.clone(), text: file.original.clone() }
    }
}
