//! Finds, before the first write, the refusals that would otherwise come midway.

use std::collections::{BTreeSet, HashMap, hash_map::Entry};

use http::Method;
use kcp_shared::{
    kubernetes::{ApiServer, Kind, ObjectRef, ServerError},
    plan::{Action, Plan, Step, StepId, Trial, Undo, Wait},
};
use serde_json::json;
use tokio::time::Instant;

use super::{Clusters, Fault, image_check, lease, mode::Mode, retrying, write};
use crate::{
    arguments::{ApplyArgs, DryRun},
    cluster::{ApiError, Call, Cluster},
    runtime::side_by_side,
};

const CONCURRENT_CHECKS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Permission {
    verb: &'static str,
    group: String,
    resource: String,
    namespace: String,
    name: String,
}

impl Permission {
    fn to(verb: &'static str, resource: &str, object: &ObjectRef) -> Self {
        Self {
            verb,
            group: object.kind.group().to_owned(),
            resource: resource.to_owned(),
            namespace: object.namespace.clone().unwrap_or_default(),
            // RBAC cannot limit these verbs by name.
            name: if ["create", "list"].contains(&verb) { String::new() } else { object.name.clone() },
        }
    }

    async fn is_granted(&self, cluster: &Cluster, deadline: Instant) -> Result<bool, ApiError> {
        let Self { verb, group, resource, namespace, name } = self;
        let attributes =
            json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace, "name": name});
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": {"resourceAttributes": attributes}});
        let call = Call::new(Method::POST, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews").with_json(&review);
        Ok(retrying(deadline, async || cluster.send(&call).await?.json()).await?["status"]["allowed"] == true)
    }
}

impl std::fmt::Display for Permission {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        for (lead, part) in [(".", &self.group), (" ", &self.name), (" in ", &self.namespace)] {
            if !part.is_empty() {
                write!(f, "{lead}{part}")?;
            }
        }
        Ok(())
    }
}

/// A kind that is not served yet goes by the definition that the plan writes.
async fn resource_of(kind: &Kind, plan: &Plan, cluster: &Cluster, deadline: Instant) -> Result<String, ApiError> {
    match retrying(deadline, async || cluster.resource(kind).await).await {
        Err(error) if error.status() == Some(404) => {
            let mut specs = plan.steps.iter().filter_map(Step::result).map(|object| &object["spec"]);
            let defining = specs.find(|it| it["group"] == kind.group() && it["names"]["kind"] == *kind.kind);
            Ok(defining.and_then(|spec| spec["names"]["plural"].as_str()).map_or_else(|| kind.plural(), str::to_owned))
        }
        served => served.map(|resource| resource.plural),
    }
}

fn permissions_of(step: &Step, resource: &str) -> Vec<Permission> {
    let verbs: &[&str] = match &step.action {
        Action::Create { .. } | Action::Wait { until: Wait::Admitted { .. }, .. } => &["create"],
        Action::Patch(_) => &["patch"],
        Action::Wait { until: Wait::Starts { .. }, .. } => &["create", "get", "delete"],
        Action::Apply { takes_over, .. } if !takes_over.is_empty() => &["patch", "update"],
        Action::Apply { uid: Some(_), .. } => &["patch"],
        Action::Apply { .. } => &["patch", "create"],
        Action::Delete { .. } => &["delete"],
        Action::RewriteAll => {
            let every = ObjectRef { name: String::new(), ..step.object.clone() };
            return vec![Permission::to("list", resource, &every), Permission::to("patch", resource, &every)];
        }
        Action::Wait { .. } => &["get"],
    };
    let part = step.subresource.map(|part| format!("/{part}")).unwrap_or_default();
    verbs.iter().map(|verb| Permission::to(verb, &format!("{resource}{part}"), &step.object)).collect()
}

async fn missing_permissions(
    cluster: &Cluster,
    needed: BTreeSet<Permission>,
    deadline: Instant,
) -> Result<Vec<String>, ApiError> {
    let all = || "*".to_owned();
    let everything =
        Permission { verb: "*", group: all(), resource: all(), namespace: String::new(), name: String::new() };
    if everything.is_granted(cluster, deadline).await? {
        return Ok(Vec::new());
    }
    let checks = needed.iter().map(async |permission| {
        Ok((!permission.is_granted(cluster, deadline).await?).then(|| format!("{permission}, on {}", cluster.name())))
    });
    side_by_side(CONCURRENT_CHECKS, checks).await.into_iter().filter_map(Result::transpose).collect()
}

/// Returns the steps that the server admitted in a dry run.
pub(crate) async fn check(
    plan: &Plan,
    clusters: &Clusters,
    arguments: &ApplyArgs,
    deadline: Instant,
) -> Result<Vec<StepId>, Fault> {
    let mut needed: HashMap<&str, (&Cluster, BTreeSet<Permission>)> = HashMap::new();
    let recovery = plan.steps.iter().flat_map(|step| &step.on_failure);
    let of_outages = plan.outages.iter().flat_map(|outage| &outage.steps);
    let undoing = of_outages.filter_map(|id| match &plan.steps[id.index()].undo {
        Undo::By(undo) => Some(&**undo),
        _ => None,
    });
    let going_back = if arguments.no_rollback { Vec::new() } else { recovery.chain(undoing).collect() };
    let mut need = |cluster, permissions: Vec<Permission>| {
        needed.entry(Cluster::name(cluster)).or_insert((cluster, BTreeSet::new())).1.extend(permissions);
    };
    let mut resources = HashMap::new();
    for step in plan.steps.iter().chain(going_back) {
        let (cluster, kind) = (clusters.of(step), &step.object.kind);
        let resource = match resources.entry((&step.cluster, kind)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(resource_of(kind, plan, cluster, deadline).await?),
        };
        need(cluster, permissions_of(step, resource));
    }
    for cluster in clusters.to_lock() {
        need(cluster, lease::VERBS.map(|verb| Permission::to(verb, "leases", &lease::reference())).into());
    }
    let mut missing = Vec::new();
    for (cluster, permissions) in needed.into_values() {
        missing.extend(missing_permissions(cluster, permissions, deadline).await?);
    }
    if !missing.is_empty() {
        return Err(Fault { details: missing, ..Fault::new("the plan needs permissions that you do not have:") });
    }

    let independent = plan.steps_with_ids().map(|(id, step)| match &step.trial {
        Trial::As(other) => (id, &**other),
        _ => (id, step),
    });
    let independent = independent.filter(|(_, step)| step.depends_on.is_empty() || step.trial == Trial::DespiteItsName);
    for (id, step) in independent.clone() {
        let admitted = image_check::try_pod(clusters.of(step), step, deadline).await;
        admitted.map_err(|fault| in_dry_run(id, step, fault))?;
    }
    let is_wanted = |step: &Step| arguments.dry_run == DryRun::Server || step.trial != Trial::Needless;
    try_writes(independent.filter(|(_, step)| is_wanted(step)), clusters, deadline).await
}

fn in_dry_run(id: StepId, step: &Step, fault: Fault) -> Fault {
    Fault { message: format!("step {id} ({}) fails in a dry run: {}", step.object, fault.message), ..fault }
}

/// Sends the writes among these steps through a dry run, and returns their ids.
pub(crate) async fn try_writes<'a>(
    steps: impl Iterator<Item = (StepId, &'a Step)>,
    clusters: &Clusters,
    deadline: Instant,
) -> Result<Vec<StepId>, Fault> {
    let writes = steps.filter(|(_, step)| !step.is_wait() && step.action != Action::RewriteAll);
    let trials = writes.map(|(id, step)| async move {
        let outcome = write::write(clusters.of(step), step, Mode::DryRun, deadline).await;
        outcome.map(|_| id).map_err(|fault| in_dry_run(id, step, fault))
    });
    side_by_side(CONCURRENT_CHECKS, trials).await.into_iter().collect()
}
