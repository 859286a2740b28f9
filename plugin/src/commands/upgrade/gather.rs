//! Finds the clusters of a report, and reads them side by side.

use futures::{StreamExt, future, stream};
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use jiff::Timestamp;
use kcp_shared::{
    cluster_api::{KCP, Scope},
    kubernetes::{Input, Selection, Snapshot},
    plan::Finding,
    readiness::{self, Managed, ReadinessRequest, Report, Survey, codes},
    text::counted,
};

use super::PlanCommand;
use crate::{
    arguments::Global,
    cluster::Cluster,
    connection::{Destination, not_in_kubeconfig},
    management_cluster::{ManagementCluster, workload},
    outcome::{Failure, Result},
    repository::Repositories,
    runtime::side_by_side,
    source::Source,
};

const SEVERAL_IN_FILES: &str = "the files hold several KubeadmControlPlanes, and no workload cluster is read from them";

/// A kubeconfig context, or the files.
struct Entrance {
    name: String,
    /// Set if it is one of several.
    context: Option<String>,
    management: Result<ManagementCluster>,
}

/// A row to be.
struct Member<'a> {
    entrance: &'a Entrance,
    managed: Option<Managed<'a>>,
    /// Files can hold one cluster's CoreDNS and kubeadm objects, but not several.
    is_alone: bool,
}

struct Gatherer<'a> {
    command: &'a PlanCommand,
    global: &'a Global,
    request: ReadinessRequest<'a>,
}

pub(crate) async fn reports(command: &PlanCommand, global: &Global) -> Result<Vec<Report>> {
    // A KCP refuses a version that has no patch number.
    let version = global.kubernetes_version.map(|version| {
        let written = global.kubernetes_version_as_written.clone();
        (version, written.filter(|text| text.parse() == Ok(version)).unwrap_or_else(|| format!("v{version}")))
    });
    let kubernetes = version.as_ref().map(|(version, text)| (*version, text.as_str()));
    let request = ReadinessRequest {
        knowledge: global.knowledge()?,
        now: Timestamp::now(),
        kubernetes,
        is_air_gapped: command.air_gapped,
    };
    let gatherer = Gatherer { command, global, request };

    let entrances = gatherer.entrances().await?;
    let fleets = entrances.iter().map(|entrance| entrance.management.as_ref().ok().map(ManagementCluster::found));
    let fleets: Vec<_> = fleets.collect();
    let (mut members, mut managers) = (Vec::new(), Vec::new());
    for (entrance, fleet) in entrances.iter().zip(&fleets) {
        match fleet.as_ref().and_then(|fleet| Some((fleet.controller, fleet.control_planes.present()?))) {
            Some((controller, control_planes)) if !control_planes.is_empty() => {
                members.extend(control_planes.iter().map(|control_plane| Member {
                    entrance,
                    managed: Some(Managed { control_plane, controller }),
                    is_alone: control_planes.len() == 1,
                }));
                managers.push(entrance);
            }
            served => {
                members.push(Member { entrance, managed: None, is_alone: true });
                managers.extend(served.map(|_| entrance));
            }
        }
    }

    let (names, bar) = (names_of(&members), progress_bar(members.len(), "clusters"));
    let rows = members.iter().zip(&names).map(async |(member, name)| {
        let report = gatherer.cluster(member, name).await.in_context(member.entrance.context.as_deref());
        bar.inc(1);
        report
    });
    let rows = side_by_side(command.concurrency.get(), rows);
    let managers = stream::iter(managers).map(|entrance| gatherer.manager(entrance)).buffered(4).collect::<Vec<_>>();
    let (rows, managers) = future::join(rows, managers).await;
    let managers = managers.into_iter().filter(|report| !report.plans.is_empty() || !report.findings.is_empty());
    Ok(managers.chain(rows).collect())
}

/// Each cluster's shortest name that no other shares.
fn names_of(members: &[Member]) -> Vec<String> {
    let choices = members.iter().map(|Member { entrance, managed, .. }| match managed {
        Some(Managed { control_plane, .. }) => {
            let (namespace, name) = (control_plane.namespace(), control_plane.name_of_cluster());
            let (context, kcp) = (&entrance.name, &control_plane.reference.name);
            vec![name.to_owned(), format!("{namespace}/{name}"), format!("{context}:{namespace}/{kcp}")]
        }
        None => vec![entrance.name.clone()],
    });
    let choices: Vec<_> = choices.collect();
    let uses = choices.iter().flatten().counts();
    let shortest = |names: &Vec<String>| names.iter().find(|name| uses[name] == 1).or(names.last()).cloned();
    choices.iter().filter_map(shortest).collect()
}

/// On standard error, if that is a terminal, until it is dropped.
fn progress_bar(total: usize, noun: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("[{bar:30}] {pos} of {len} {msg}").expect("a valid template");
    let bar = ProgressBar::new(total as u64).with_style(style.progress_chars("# ")).with_message(noun);
    bar.tick();
    bar
}

fn unreachable(failure: &Failure) -> Finding {
    Finding { fix: failure.fix.clone(), ..codes::UNREACHABLE.warning(&failure.message) }
}

impl Gatherer<'_> {
    async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let timeout = self.command.timeout;
        let late = Failure::new(format!("no full answer within {timeout:?}"));
        tokio::time::timeout(timeout, work).await.map_err(|_| late.with_fix("if it is only slow, raise --timeout"))?
    }

    /// One cluster that cannot be read is a failure. One of several is a row.
    async fn entrances(&self) -> Result<Vec<Entrance>> {
        let (command, connection) = (self.command, &self.global.connection);
        if command.contexts.is_empty() {
            let management = if command.files.is_empty() {
                // A credential plugin may wait for a person to log in, which is not the cluster's time.
                let cluster = Cluster::chosen_by(connection).await?;
                let _bar = progress_bar(1, "contexts");
                self.in_time(self.read(&cluster)).await?
            } else {
                let scope = Scope { namespace: connection.namespace.clone(), name: command.control_plane.clone() };
                self.checked(ManagementCluster::open(&command.files, connection, scope, command.all_namespaces).await?)?
            };
            let name = management.source.cluster.as_ref().map_or("files", Cluster::name).to_owned();
            return Ok(vec![Entrance { name, context: None, management: Ok(management) }]);
        }
        if connection.context.is_some() {
            let failure = Failure::new("--context and --contexts cannot be used together");
            return Err(failure.with_fix("list it in --contexts"));
        }
        let kubeconfig = connection.read_kubeconfig()?;

        let contexts: Vec<_> = command.contexts.iter().unique().collect();
        let known = kubeconfig.context_names();
        if let Some(name) = contexts.iter().find(|name| !known.contains(name.as_str())) {
            return Err(not_in_kubeconfig("context", name));
        }
        let bar = progress_bar(contexts.len(), "contexts");
        let opening = contexts.iter().map(async |name| {
            let mut connection = connection.clone();
            connection.context = Some((*name).clone());
            let reading = async {
                self.read(&Cluster::at(Destination::choose(&kubeconfig, &connection)?, &connection).await?).await
            };
            let management = self.in_time(reading).await;
            bar.inc(1);
            Entrance { name: (*name).clone(), context: connection.context, management }
        });
        Ok(side_by_side(command.concurrency.get(), opening).await)
    }

    async fn read(&self, cluster: &Cluster) -> Result<ManagementCluster> {
        let namespace = (!self.command.all_namespaces).then(|| cluster.default_namespace().to_owned());
        let scope = Scope { namespace, name: self.command.control_plane.clone() };
        self.checked(ManagementCluster::read(Source::of(cluster), scope).await?)
    }

    /// A cluster with no KCP stands for itself, unless one was named or they cannot be listed.
    fn checked(&self, management: ManagementCluster) -> Result<ManagementCluster> {
        let found = management.found().control_planes;
        if self.command.control_plane.is_some() || matches!(found, Input::Forbidden | Input::Unreadable(_)) {
            management.control_planes()?;
        }
        Ok(management)
    }

    async fn cluster(&self, member: &Member<'_>, name: &str) -> Report {
        let management = match &member.entrance.management {
            Ok(management) => management,
            Err(failure) => return Report::unreachable(name, unreachable(failure)),
        };
        let survey = Survey::new(name, member.managed, self.request);
        let read = async |entrance: &Cluster| {
            let flags = &self.global.connection;
            let cluster = match member.managed {
                Some(managed) => workload::through_secret(entrance, managed.control_plane, flags).await?,
                None => entrance.clone(),
            };
            Source::of(&cluster).plan(|snapshot| survey.report(snapshot)).await
        };
        let report = match &management.source.cluster {
            _ if survey.is_leaving() => return survey.without_cluster(None),
            Some(entrance) => self.in_time(read(entrance)).await,
            None if member.is_alone => Ok(survey.report(&management.source.snapshot)),
            None => {
                Err(Failure::new(SEVERAL_IN_FILES).with_fix("name one, and add its workload cluster's objects with -f"))
            }
        };
        report.unwrap_or_else(|mut failure| {
            // Hints about flags for one cluster do not help with a fleet.
            failure.fix.take_if(|fix| member.managed.is_some() && fix.names_flags);
            survey.without_cluster(Some(unreachable(&failure)))
        })
    }

    async fn manager(&self, entrance: &Entrance) -> Report {
        let command = self.command;
        let read = async {
            let management = entrance.management.as_ref().map_err(Failure::clone)?;
            let mut repositories =
                Repositories::open(command.config.as_deref(), self.global.connection.request_timeout).await?;
            repositories.stays_local = !command.online;

            let planner = |inputs: kcp_shared::install::Inputs| {
                let mut report = readiness::of_management_cluster(&entrance.name, inputs, &self.request);
                report.findings.extend(elsewhere(management, inputs.snapshot));
                report
            };
            repositories.plan(&management.source, planner).await
        };
        let unread = |failure| Report { row: None, ..Report::unreachable(&entrance.name, unreachable(&failure)) };
        self.in_time(read).await.unwrap_or_else(unread).in_context(entrance.context.as_deref())
    }
}

/// Points at `-A`, where the namespace has no KCP and others have.
fn elsewhere(management: &ManagementCluster, snapshot: &Snapshot) -> Option<Finding> {
    let namespace = management.scope.namespace.as_ref()?;
    if management.control_planes().is_ok() {
        return None;
    }
    let everywhere = snapshot.raw_list(&Selection::all(KCP).names_only()).into_present();
    let count = everywhere.filter(|all| !all.is_empty())?.len();
    let message =
        format!("not in the report: {} outside the namespace {namespace}", counted(count, "KubeadmControlPlane"));
    Some(codes::PARTIAL.warning(message).with_fix("pass -A, or -n"))
}
