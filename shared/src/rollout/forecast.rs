//! What becomes of each Machine under one KCP, by the rules of every release that may be running.

use std::fmt;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::Value;

use crate::{
    cluster_api::{
        DELETE_MACHINE, Kcp, Machine, Member, Releases, Rules,
        config::{Config, Desired, Difference},
    },
    kubernetes::{
        Gap, Input,
        metadata::{annotation, is_deleting},
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    Kept,
    Replaced,
    Unknown,
    /// It is going already, so KCP leaves it out.
    Deleting,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
pub enum Reason {
    Certificates {
        field: &'static str,
        expire: String,
        days: i32,
    },
    Deadline {
        field: &'static str,
        passed: String,
    },
    Version {
        old: String,
        new: String,
    },
    Template {
        field: &'static str,
        old: String,
        new: String,
    },
    Configuration(Difference),
    /// It matches, but is annotated for deletion, and so goes first once another Machine rolls.
    Marked,
}

impl Reason {
    /// The field of the KCP that it comes from.
    pub fn field(&self) -> &str {
        match self {
            Self::Certificates { field, .. } | Self::Deadline { field, .. } | Self::Template { field, .. } => field,
            Self::Version { .. } => "spec.version",
            Self::Configuration(difference) => &difference.field,
            Self::Marked => DELETE_MACHINE,
        }
    }

    /// Whether it changes nothing on a Machine, or only follows from another Machine's rollout.
    pub(crate) fn is_needless(&self) -> bool {
        matches!(self, Self::Marked | Self::Configuration(Difference { avoidable: Some(_), .. }))
    }
}

/// The fields that the reasons come from, each once.
pub(crate) fn fields<'a>(reasons: impl IntoIterator<Item = &'a Reason>) -> Vec<&'a str> {
    reasons.into_iter().map(Reason::field).unique().collect()
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = self.field();
        match self {
            Self::Certificates { expire, days, .. } => {
                write!(f, "{field}: its certificates expire at {expire}, within {days} days")
            }
            Self::Deadline { passed, .. } => write!(f, "{field}: it is older than {passed}, which has passed"),
            Self::Version { old, new } if old.is_empty() => write!(f, "{field}: unset → {new}"),
            Self::Version { old, new } | Self::Template { old, new, .. } => write!(f, "{field}: {old} → {new}"),
            Self::Configuration(difference) => difference.fmt(f),
            Self::Marked => write!(f, "{field}: it has this annotation, so it goes as soon as another Machine rolls"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outlook {
    pub fate: Fate,
    pub reasons: Vec<Reason>,
    /// Why there may be more reasons.
    pub gaps: Vec<Gap>,
}

impl Outlook {
    fn new(reasons: Vec<Reason>, gaps: Vec<Gap>) -> Self {
        let fate = match (reasons.is_empty(), gaps.is_empty()) {
            (false, _) => Fate::Replaced,
            (true, false) => Fate::Unknown,
            (true, true) => Fate::Kept,
        };
        Self { fate, reasons, gaps }
    }

    /// A Machine that would be kept is unknown instead.
    pub fn doubt(&mut self, gap: Gap) {
        if matches!(self.fate, Fate::Kept | Fate::Unknown) {
            self.fate = Fate::Unknown;
            self.gaps.push(gap);
        }
    }
}

/// Outlooks are in the order of the members.
#[derive(Clone, Debug, PartialEq)]
pub struct Forecast {
    pub outlooks: Vec<Outlook>,
    /// Filled only if the releases disagree on some Machine's fate.
    pub by_release: Vec<(Releases, Vec<Outlook>)>,
}

impl Forecast {
    pub fn new(kcp: &Kcp, members: &[Member], releases: Releases, now: Timestamp) -> Self {
        let configs = read_configs(members);
        Self::over(releases, kcp, members, |rules| under(rules, kcp, members, &configs, now))
    }

    /// Counts only the reasons that `new` has and `old` has not.
    pub(crate) fn of_edit(old: &Kcp, new: &Kcp, members: &[Member], releases: Releases, now: Timestamp) -> Self {
        let configs = read_configs(members);
        Self::over(releases, new, members, |rules| {
            let mut outlooks = under(rules, new, members, &configs, now)?;
            for (outlook, before) in outlooks.iter_mut().zip(under(rules, old, members, &configs, now)?) {
                outlook.reasons.retain(|reason| !before.reasons.contains(reason));
                if outlook.fate == Fate::Replaced && outlook.reasons.is_empty() {
                    *outlook = Outlook::new(Vec::new(), std::mem::take(&mut outlook.gaps));
                }
            }
            Some(outlooks)
        })
    }

    fn over(
        releases: Releases,
        kcp: &Kcp,
        members: &[Member],
        outlooks_under: impl Fn(Rules) -> Option<Vec<Outlook>>,
    ) -> Self {
        let mut by_release: Vec<(Releases, Vec<Outlook>)> = Vec::new();
        for (releases, rules) in releases.rules() {
            let Some(outlooks) = outlooks_under(rules) else { continue };
            match by_release.last_mut() {
                Some((earlier, same)) if fates(same).eq(fates(&outlooks)) => {
                    *earlier = earlier.through(releases);
                    // Fields are best named as the KCP itself spells them.
                    if rules.api() == kcp.api {
                        *same = outlooks;
                    }
                }
                _ => by_release.push((releases, outlooks)),
            }
        }
        if by_release.len() == 1 {
            return Self { outlooks: by_release.remove(0).1, by_release };
        }

        let gap = if by_release.is_empty() {
            let remedy = format!("with --capi-version, name one of {}", Releases::reading(kcp.api));
            Gap::new(format!("there are no rules for these objects under Cluster API {releases}"), remedy)
        } else {
            Gap::new("it depends on the Cluster API release", "state it with --capi-version vX.Y.Z")
        };
        let undecided = Outlook::new(Vec::new(), vec![gap]);
        let agreed = |index: usize| {
            let outlook = &by_release.first()?.1[index];
            by_release.iter().all(|(_, outlooks)| outlooks[index].fate == outlook.fate).then_some(outlook)
        };
        let outlooks = (0..members.len()).map(|index| agreed(index).unwrap_or(&undecided).clone()).collect();
        Self { outlooks, by_release }
    }

    pub fn count(&self, fate: Fate) -> usize {
        count(&self.outlooks, fate)
    }

    /// No Machine is called kept any longer.
    pub fn doubt(&mut self, gap: &Gap) {
        self.outlooks.iter_mut().for_each(|outlook| outlook.doubt(gap.clone()));
    }

    pub(crate) fn rolls(&self) -> bool {
        self.count(Fate::Replaced) > 0
    }

    /// Every reason of every Machine that is replaced.
    pub(crate) fn reasons(&self) -> impl Iterator<Item = &Reason> {
        self.outlooks.iter().filter(|outlook| outlook.fate == Fate::Replaced).flat_map(|outlook| &outlook.reasons)
    }

    /// How many Machines the rules apply to.
    pub fn total(&self) -> usize {
        self.outlooks.len() - self.count(Fate::Deleting)
    }
}

pub(crate) fn count(outlooks: &[Outlook], fate: Fate) -> usize {
    fates(outlooks).filter(|found| *found == fate).count()
}

fn fates(outlooks: &[Outlook]) -> impl Iterator<Item = Fate> {
    outlooks.iter().map(|outlook| outlook.fate)
}

fn read_configs(members: &[Member]) -> Vec<Input<Config>> {
    let read = |object: &&Value| Config::of(object, "/spec").map_or_else(Input::Unreadable, Input::Present);
    members.iter().map(|member| member.config.as_ref().and_then(read)).collect()
}

/// `None` if a release with these rules cannot have these objects.
fn under(
    rules: Rules,
    kcp: &Kcp,
    members: &[Member],
    configs: &[Input<Config>],
    now: Timestamp,
) -> Option<Vec<Outlook>> {
    let desired = Desired::new(&kcp.config, kcp.kubernetes, rules)?;
    let outlook = |(member, config)| outlook(&desired, kcp, member, config, now);
    let mut outlooks: Vec<_> = members.iter().zip(configs).map(outlook).collect::<Option<_>>()?;

    let (rolls, may_roll) = (count(&outlooks, Fate::Replaced) > 0, count(&outlooks, Fate::Unknown) > 0);
    for (member, outlook) in members.iter().zip(&mut outlooks) {
        let is_marked = member.machine.as_ref().is_ok_and(Machine::is_marked_for_deletion);
        if is_marked && rolls && matches!(outlook.fate, Fate::Kept | Fate::Unknown) {
            outlook.fate = Fate::Replaced;
            outlook.reasons.push(Reason::Marked);
        } else if is_marked && may_roll && outlook.fate == Fate::Kept {
            let reason = "it is annotated for deletion, and goes if another Machine rolls";
            outlook.doubt(Gap::new(reason, "settle the other Machines first"));
        }
    }
    Some(outlooks)
}

/// One Machine by itself. `None` if the release is too old to have its KubeadmConfig.
fn outlook(desired: &Desired, kcp: &Kcp, member: &Member, config: &Input<Config>, now: Timestamp) -> Option<Outlook> {
    let machine = match &member.machine {
        Ok(machine) if is_deleting(machine.raw) => {
            return Some(Outlook { fate: Fate::Deleting, reasons: Vec::new(), gaps: Vec::new() });
        }
        Ok(machine) => machine,
        Err(cause) => return Some(Outlook::new(Vec::new(), vec![unreadable(&member.reference, cause)])),
    };
    let mut reasons = Vec::from_iter(certificates(kcp, machine, now).into_iter().chain(deadline(kcp, machine, now)));
    if machine.version != kcp.version {
        reasons.push(Reason::Version { old: machine.version.clone(), new: kcp.version.clone() });
    }
    reasons.extend(member.infrastructure.present().and_then(|infrastructure| template(kcp, infrastructure)));
    reasons.extend(desired.against_annotation(machine.raw).into_iter().map(Reason::Configuration));
    if let Some(config) = config.present() {
        reasons.extend(desired.against_config(config)?.into_iter().map(Reason::Configuration));
    }

    let config_gap = machine.config.as_ref().and_then(|to| config.gap(format_args!("KubeadmConfig {}", to.name)));
    let infrastructure_gap = (machine.infrastructure.as_ref())
        .and_then(|to| member.infrastructure.gap(format_args!("{} {}", to.kind, to.name)));
    let needs_age = kcp.rollout_after.is_some_and(|after| after < now) && machine.created.is_none();
    let age_gap = if needs_age { Input::<()>::NotSupplied.gap("its metadata.creationTimestamp") } else { None };
    Some(Outlook::new(reasons, [config_gap, infrastructure_gap, age_gap].into_iter().flatten().collect()))
}

pub(crate) fn unreadable(what: impl fmt::Display, cause: impl ToString) -> Gap {
    Input::<()>::Unreadable(cause.to_string()).gap(what).expect("an unreadable input is a gap")
}

fn certificates(kcp: &Kcp, machine: &Machine, now: Timestamp) -> Option<Reason> {
    let (days, expire) = (kcp.certificate_days.filter(|days| *days != 0)?, machine.certificates_expire?);
    let is_due = expire.duration_since(now) < SignedDuration::from_hours(24 * i64::from(days));
    is_due.then(|| Reason::Certificates { field: kcp.certificate_field(), expire: expire.to_string(), days })
}

fn deadline(kcp: &Kcp, machine: &Machine, now: Timestamp) -> Option<Reason> {
    let after = kcp.rollout_after?;
    (machine.created? < after && after < now)
        .then(|| Reason::Deadline { field: kcp.deadline_field(), passed: after.to_string() })
}

/// An infrastructure machine that does not say where it was cloned from was adopted, and matches.
fn template(kcp: &Kcp, infrastructure: &Value) -> Option<Reason> {
    let name = annotation(infrastructure, "cluster.x-k8s.io/cloned-from-name")?;
    let group_kind = annotation(infrastructure, "cluster.x-k8s.io/cloned-from-groupkind")?;
    let wanted = &kcp.template;
    let wanted_kind = match wanted.group() {
        "" => wanted.kind.to_owned(),
        group => format!("{}.{group}", wanted.kind),
    };
    let (old, new) = if group_kind != wanted_kind {
        (format!("{group_kind} {name}"), format!("{wanted_kind} {}", wanted.name))
    } else if name != wanted.name {
        (format!("{} {name}", wanted.kind), wanted.name.to_owned())
    } else {
        return None;
    };
    Some(Reason::Template { field: kcp.template_field(), old, new })
}
