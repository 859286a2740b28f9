//! Plans a CoreDNS upgrade or rollback for a KCP's workload cluster.

use jiff::Timestamp;
use serde_json::json;

use super::{
    codes,
    losses::OwnUpgrade,
    nodes,
    reaction::{Reaction, disagreement, reaction},
    settings::{SKIP_ANNOTATION, Settings, Skip},
    steps::Frame,
    tags::migration_obstacle,
};
use crate::{
    coredns::{
        self, NAME, NAMESPACE,
        image::Image,
        kubeadm_config::{DnsImage, KubeadmConfig},
        plan::{self as planner, Declared, Operation, Request, SUBJECT, Wanted},
        record::{self, Record},
    },
    finding::{Code, Finding, Severity},
    object::{Input, Kind},
    plan::{Plan, Status},
    rollout::{
        self, ControlPlane, Fate, Forecast,
        objects::{Kcp, arguments},
        releases::Releases,
    },
    snapshot::Snapshot,
    text::shell_word,
    version::Version,
};

const DNS: &str = "spec.kubeadmConfigSpec.clusterConfiguration.dns";

/// What is known and wanted on the management cluster's side.
#[derive(Clone, Copy)]
pub struct Management<'a> {
    pub control_plane: &'a ControlPlane<'a>,
    pub releases: Releases,
    pub now: Timestamp,
    /// Leave the skip annotation on for good, so that KCP need not compute our image.
    pub keeps_annotation: bool,
}

/// The workload cluster's steps name it as the plan's `cluster` does. The others are for the management cluster.
pub fn plan(operation: Operation, management: Management, workload: &Snapshot, request: &Request) -> Plan {
    let control_plane = management.control_plane;
    let mut plan = match Kcp::read(control_plane.raw) {
        Ok(kcp) => Layer { management, workload, settings: Settings::of(kcp.raw), kcp }.plan(operation, request),
        Err(cause) => {
            let finding =
                coredns::codes::NOT_CHECKED.error(format!("{} cannot be read: {cause}", control_plane.reference));
            Plan::unknown(SUBJECT, "Cannot tell what the KubeadmControlPlane declares", vec![finding])
        }
    };
    for fix in plan.findings.iter_mut().filter_map(|finding| finding.fix.as_mut()) {
        for command in ["kubectl kcp coredns-plan", "kubectl kcp coredns-apply"] {
            *fix = fix.replace(command, &format!("{command} {}", arguments(&control_plane.reference)));
        }
    }
    plan.cluster = control_plane.name_of_cluster().to_owned();
    plan.facts["controlPlane"] = json!(control_plane.reference);
    plan
}

struct Layer<'a> {
    management: Management<'a>,
    workload: &'a Snapshot,
    kcp: Kcp<'a>,
    settings: Settings<'a>,
}

/// From which image to which, as the CoreDNS planner decided.
struct Move {
    running: Image,
    target: Image,
    from: Version,
    to: Version,
}

impl Move {
    fn of(plan: &Plan) -> Option<Self> {
        let fact = |name: &str| plan.facts[name].as_str();
        Some(Self {
            running: fact("runningImage")?.parse().ok()?,
            target: fact("targetImage")?.parse().ok()?,
            from: fact("runningVersion")?.parse().ok()?,
            to: fact("targetVersion")?.parse().ok()?,
        })
    }

    fn changes_image(&self) -> bool {
        self.running != self.target
    }
}

impl Layer<'_> {
    fn plan(&self, operation: Operation, request: &Request) -> Plan {
        let (reference, settings) = (&self.management.control_plane.reference, self.settings);
        let declared = Declared {
            source: reference.to_string(),
            image_repository: settings.cluster_repository.unwrap_or_default().to_owned(),
            dns: settings.dns(),
            next_dns: None,
        };
        let mut request = Request {
            kubernetes: request.kubernetes.or(Some(self.kcp.kubernetes)),
            declared: Some(declared),
            // KCP writes kubeadm-config only along with an image, and so do we.
            kubeadm_dns: KubeadmConfig::read(self.workload).into_present().map(|config| config.settings.dns.image),
            ..request.clone()
        };
        let wrong_cluster = nodes::other_owner(self.workload, reference, request.unless_forced());
        let mut plan = operation.plan(self.workload, &request);

        if operation == Operation::Upgrade && request.to.is_none() {
            if settings.skip == Skip::Set && request.image_repository.is_none() {
                let finding = codes::SKIPPED.info(format!("{reference} has the annotation {SKIP_ANNOTATION}"));
                let findings =
                    vec![finding.with_fix("to upgrade or repair CoreDNS all the same, name a tag with --to")];
                return Plan {
                    facts: plan.facts,
                    ..Plan::skipped(SUBJECT, "CoreDNS is not managed by its KubeadmControlPlane", findings)
                };
            }
            // The run that left the annotation had upgraded the cluster, and not yet said so in the KCP.
            if let Some(ahead) = Move::of(&plan).filter(|it| settings.skip == Skip::Held && self.is_ahead(it)) {
                let Move { running, target, .. } = ahead;
                if running.repository != target.repository {
                    request.image_repository.get_or_insert(running.repository);
                }
                request.to = (running.pin != target.pin).then_some(Wanted::Tag(running.pin));
                plan = operation.plan(self.workload, &request);
            }
        }
        let mut findings = Vec::from_iter(wrong_cluster.into_iter().chain(self.leftover()));
        let Some(change) = Move::of(&plan).filter(|_| matches!(plan.status, Status::Ready | Status::UpToDate)) else {
            plan.findings.extend(findings);
            return plan;
        };

        let is_in_reach = [Kind::DEPLOYMENT, Kind::CONFIG_MAP]
            .iter()
            .all(|kind| self.workload.raw(&kind.within(NAMESPACE, NAME)) != Input::Absent)
            && request.deployment == NAME;
        let mut dns = settings.dns();
        if is_in_reach {
            dns = self.dns_for(operation, &request, &change);
            if operation == Operation::Upgrade
                && (change.changes_image() || dns != settings.dns() || settings.skip == Skip::Held)
            {
                request.kubeadm_dns = Some(dns.clone());
                request.declared =
                    request.declared.map(|declared| Declared { next_dns: Some(dns.clone()), ..declared });
                plan = operation.plan(self.workload, &request);
            }
            findings.extend(self.own_upgrade(&change, &dns));
            findings.extend(self.reconcile(&request, &change, &mut dns, !plan.steps.is_empty()));
        } else {
            findings.push(
                codes::SKIPPED.info(format!("{reference} manages only a Deployment and a ConfigMap named {NAME}")),
            );
        }
        plan.findings.iter_mut().filter(|finding| finding.code == coredns::codes::BEHIND).for_each(|behind| {
            let tag = plan.facts["kubeadmVersion"].as_str().unwrap_or("TAG");
            behind.details.push(format!(
                "a KubeadmControlPlane never upgrades CoreDNS unasked; to declare it: {DNS}.imageTag: v{tag}"
            ));
        });

        let frame = Frame {
            reference,
            kcp: self.kcp.raw,
            dns: &dns,
            needs_hold: is_in_reach && (change.changes_image() || dns != settings.dns()),
            keeps_annotation: self.management.keeps_annotation,
            clears_tag_first: self.refuses_in_one_write(&dns),
            is_safe_midway: ![&change.running, &change.target]
                .iter()
                .any(|image| matches!(self.reaction(settings, image), Reaction::Installs(_))),
        };
        let steps = frame.around(plan.steps, self.management.control_plane.name_of_cluster());
        if plan.status == Status::UpToDate && !steps.is_empty() {
            plan.summary += ", and its KubeadmControlPlane is brought in step";
        }
        for finding in findings.iter_mut().filter(|finding| finding.object.is_none()) {
            finding.object = Some(reference.clone());
        }
        plan.findings.extend(findings);
        plan.facts["controlPlaneDns"] = json!(dns);
        Plan { facts: plan.facts, ..Plan::new(SUBJECT, plan.summary, plan.findings, steps) }
    }

    fn reaction(&self, settings: Settings, live: &Image) -> Reaction {
        reaction(settings, live, self.kcp.kubernetes, self.management.releases)
    }

    fn record(&self) -> Option<Record> {
        Record::read(self.workload, &record::reference(NAMESPACE, NAME)).into_present()
    }

    /// Whether the running image is one that the KCP has yet to be told of.
    fn is_ahead(&self, change: &Move) -> bool {
        // Within one release, only the record tells our move from one that the KCP asks for.
        let is_ours = || {
            let record = self.record().filter(|record| record.to.image == change.running.to_string());
            let present = self.settings.dns();
            record.and_then(|record| record.control_plane_dns).is_some_and(|dns| {
                dns.written != present
                    && dns.original.image_repository == present.image_repository
                    && (dns.original.image_tag == present.image_tag || present.image_tag.is_empty())
            })
        };
        change.to < change.from || change.to == change.from && change.changes_image() && is_ours()
    }

    fn leftover(&self) -> Option<Finding> {
        let (namespace, name) =
            (shell_word(self.management.control_plane.namespace()), shell_word(&self.kcp.reference.name));
        (self.settings.skip == Skip::Held).then(|| {
            codes::HELD.warning("another run is under way, or was cut short and left the skip annotation on").with_fix(format!(
                "run the same command again; or, to give up: kubectl -n {namespace} annotate kubeadmcontrolplane {name} {SKIP_ANNOTATION}-"
            ))
        })
    }

    /// The fields that change least and make KCP compute the target, or else come closest.
    fn dns_for(&self, operation: Operation, request: &Request, change: &Move) -> DnsImage {
        let mut start = self.settings.dns();
        let tag = change.target.pin.tag.clone().unwrap_or_default();
        let mut keeps_repository = false;
        if operation == Operation::Rollback {
            if let Some(dns) = self.record().and_then(|record| record.control_plane_dns) {
                // A run that was cut short may have cleared the tag.
                if self.settings.skip == Skip::Held && start.image_tag.is_empty() {
                    start.image_tag.clone_from(&dns.written.image_tag);
                }
                start = dns.undone(&start);
                keeps_repository = start.image_repository != dns.original.image_repository;
            }
        } else {
            let is_asked_for = request.to.is_some() || change.running.pin.tag != change.target.pin.tag;
            start.image_tag = if request.unpin {
                String::new()
            } else if is_asked_for {
                tag.clone()
            } else {
                start.image_tag
            };
            start.image_repository = request.image_repository.clone().unwrap_or(start.image_repository);
        }
        if !start.image_tag.is_empty() {
            start.image_tag = tag;
        }
        let moved = DnsImage { image_repository: change.target.repository.clone(), ..start.clone() };
        let mut unpinned = change.target.clone();
        unpinned.pin.digest = None;
        let fits = |dns: &DnsImage| self.reaction(self.settings.with_dns(dns), &unpinned) == Reaction::Nothing;
        if !keeps_repository && !fits(&start) && fits(&moved) { moved } else { start }
    }

    /// What KCP would do if it were left to itself: as it stands, or with the new `dns`.
    fn own_upgrade(&self, change: &Move, dns: &DnsImage) -> Vec<Finding> {
        let Move { running, from, to, .. } = change;
        let releases = self.management.releases;
        let upgrade = OwnUpgrade {
            workload: self.workload,
            running,
            from: *from,
            to: *to,
            kubernetes: self.kcp.kubernetes,
            releases,
        };
        let with_losses = |finding: Finding| {
            let losses = upgrade.losses().into_iter().map(|loss| format!("it loses {loss}"));
            finding
                .with_details(losses)
                .with_details(["it does not wait for the new pods, nor go back if they fail".to_owned()])
        };
        let installs = |code: Code, severity: Severity, settings: Settings, certain: String, doubtful: String| {
            let runs = disagreement(settings, running, self.kcp.kubernetes, releases);
            with_losses(match runs.is_empty() {
                true => code.finding(severity, certain),
                false => code
                    .finding(severity, format!("{doubtful} depends on the Cluster API release"))
                    .with_details(runs)
                    .with_fix("state the release with --capi-version vX.Y.Z"),
            })
        };
        if self.settings.skip == Skip::Set {
            return vec![
                codes::SKIPPED.info("the KubeadmControlPlane's skip annotation stays, so it leaves CoreDNS alone"),
            ];
        }
        let mut findings = Vec::new();
        match self.reaction(self.settings, running) {
            Reaction::Installs(image) => {
                let message = format!(
                    "the KubeadmControlPlane will install {image} by itself, once it is neither paused nor rolling"
                );
                let doubtful = format!("whether the KubeadmControlPlane will install {image} by itself");
                return vec![installs(codes::DRIFT, Severity::Warning, self.settings, message, doubtful)];
            }
            Reaction::Fails(cause) if self.settings.skip == Skip::Unset => {
                findings
                    .push(codes::DRIFT.warning(format!("the KubeadmControlPlane fails on every reconcile: {cause}")));
            }
            _ => {}
        }
        match self.reaction(self.settings.with_dns(dns), running) {
            _ if !change.changes_image() => {}
            Reaction::Installs(image) => {
                let message =
                    format!("given only the new `dns`, Cluster API {releases} would install {image} by itself");
                let doubtful =
                    format!("whether the new `dns` alone would make the KubeadmControlPlane install {image}");
                findings.push(installs(
                    codes::OWN_UPGRADE,
                    Severity::Info,
                    self.settings.with_dns(dns),
                    message,
                    doubtful,
                ));
            }
            Reaction::Fails(cause) => {
                findings.push(
                    codes::CANNOT_MIGRATE
                        .info(format!("the KubeadmControlPlane could not make this change by itself: {cause}")),
                );
            }
            Reaction::Nothing => {}
        }
        findings
    }

    /// Checks that the KCP can be given `dns` and will then be content. Where it cannot be given them,
    /// `dns` goes back to what it has.
    fn reconcile(&self, request: &Request, change: &Move, dns: &mut DnsImage, has_steps: bool) -> Vec<Finding> {
        let (present, reference) = (self.settings.dns(), &self.management.control_plane.reference);
        let stays = self.management.keeps_annotation || self.settings.skip == Skip::Set;
        let writes = has_steps || *dns != present;
        let mut findings = Vec::new();
        if *dns != present {
            findings = self.machines(request, dns);
            if let Some(finding) = self.cluster_class(dns, stays) {
                *dns = present;
                findings.push(finding);
                return findings;
            }
            findings.extend(planner::owned_by_another(request, reference, self.kcp.raw));
        }
        let outcome = match self.reaction(self.settings.with_dns(dns), &change.target) {
            _ if stays || !writes => return findings,
            Reaction::Nothing => return findings,
            Reaction::Installs(image) => {
                format!("would replace {} with {image}, and rewrite the ConfigMap", change.target)
            }
            Reaction::Fails(cause) => format!("would fail on every reconcile: {cause}"),
        };
        let instead = if change.target.pin.digest.is_some() {
            "go to a tag without a digest"
        } else {
            "choose an image that it can compute"
        };
        let finding = codes::MISMATCH.error(format!("afterwards the KubeadmControlPlane {outcome}"));
        findings.push(
            finding.with_fix(format!("{instead}, or keep it away from CoreDNS for good with --keep-skip-annotation")),
        );
        findings
    }

    fn cluster_class(&self, dns: &DnsImage, stays: bool) -> Option<Finding> {
        let present = self.settings.dns();
        let mut entries = self.kcp.raw["metadata"]["managedFields"].as_array().into_iter().flatten();
        let of_class = entries.find(|entry| entry["manager"] == "capi-topology");
        let is_set_by_class = |field: &str, value: &str| match of_class {
            Some(entry) => !DNS
                .split('.')
                .chain([field])
                .fold(&entry["fieldsV1"], |owned, name| &owned[format!("f:{name}")])
                .is_null(),
            // kubectl leaves that record out of what it prints.
            None => Kcp::is_topology_owned(self.kcp.raw) && !value.is_empty(),
        };
        let fields = [
            ("imageRepository", &present.image_repository, &dns.image_repository),
            ("imageTag", &present.image_tag, &dns.image_tag),
        ];
        let changed = fields.into_iter().filter(|(_, old, new)| old != new);
        changed.clone().any(|(field, old, _)| is_set_by_class(field, old)).then(|| {
            let message = "a ClusterClass sets the KubeadmControlPlane's `dns`, and would revert an edit. Make its template or variable give:";
            let (finding, fix) = match stays {
                true => (codes::CLUSTER_CLASS.warning(message), format!("make that change after this apply, and only then remove {SKIP_ANNOTATION}")),
                false => (
                    codes::CLUSTER_CLASS.error(message),
                    format!("apply with --keep-skip-annotation, then make that change, and only then remove {SKIP_ANNOTATION}"),
                ),
            };
            let line = |(field, _, new): (&str, _, &String)| format!("{DNS}.{field}: {}", if new.is_empty() { "(unset)" } else { new });
            finding.with_details(changed.map(line)).with_fix(fix)
        })
    }

    /// Whether setting `dns` replaces Machines.
    fn machines(&self, request: &Request, dns: &DnsImage) -> Vec<Finding> {
        let Management { control_plane, releases, now, .. } = self.management;
        let harmless =
            || vec![codes::MACHINES.info(format!("editing `dns` replaces no Machine on Cluster API {releases}"))];
        if !releases.rules().any(|(_, rules)| rules.compares_dns) {
            return harmless();
        }
        let mut edited = self.kcp.raw.clone();
        let fields = json!({"imageRepository": dns.image_repository, "imageTag": dns.image_tag});
        json_patch::merge(
            &mut edited,
            &json!({"spec": {"kubeadmConfigSpec": {"clusterConfiguration": {"dns": fields}}}}),
        );
        let members = control_plane.members.present().filter(|members| control_plane.is_live || !members.is_empty());
        let forecast = members
            .zip(Kcp::read(&edited).ok())
            .map(|(members, edited)| (members, Forecast::of_edit(&self.kcp, &edited, members, releases, now)));
        let (mut findings, mut is_certain) = (Vec::new(), false);
        if let Some((members, forecast)) = &forecast {
            if forecast.count(Fate::Kept) == forecast.total() {
                return harmless();
            }
            findings = rollout::machine_findings(forecast, members);
            // A Machine that this edit spares may be going for another reason.
            findings.retain(|finding| finding.code != rollout::codes::MACHINE_KEPT);
            is_certain = forecast.count(Fate::Replaced) > 0;
        }
        let (message, fix) = match is_certain {
            true => (
                format!("on Cluster API {releases}, editing `dns` replaces Machines"),
                "upgrade Cluster API to v1.6.4 or later",
            ),
            false => (
                "editing `dns` may replace every Machine, as it does up to Cluster API v1.6.3".to_owned(),
                "state the release with --capi-version",
            ),
        };
        findings.push(
            codes::MACHINES.finding(request.unless_forced(), message).with_fix(format!("{fix}, or apply with --force")),
        );
        findings
    }

    /// Up to v1.8.4, KCP's webhook checks a change of tag in spite of the skip annotation.
    fn refuses_in_one_write(&self, dns: &DnsImage) -> bool {
        let old = self.settings.tag.and_then(|tag| tag.parse::<Version>().ok());
        let Some((old, new)) = old.zip(dns.image_tag.parse().ok()).filter(|(old, new)| old != new) else {
            return false;
        };
        let mut checking = self.management.releases.coredns_rules().filter(|(_, rules)| !rules.skip_waives_check);
        checking.any(|(releases, _)| new < old || migration_obstacle(releases, Some(old), new).is_some())
    }
}
