//! Finds, before the first write, the refusals that would otherwise come midway.

use std::collections::{BTreeSet, HashMap};

use futures::{StreamExt, stream};
use http::Method;
use kcp_shared::{
    object::ObjectRef,
    plan::{Action, Plan, Step, Wait},
};
use serde_json::json;
use tokio::time::Instant;

use super::{Clusters, Fault, lease, retrying, write};
use crate::{
    arguments::{ApplyArgs, DryRun},
    cluster::{ApiError, Call, Cluster, plural},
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
    fn to(verb: &'static str, object: &ObjectRef) -> Self {
        Self {
            verb,
            group: object.kind.group_and_version().0.to_owned(),
            resource: plural(&object.kind),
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

fn permissions_of(step: &Step) -> Vec<Permission> {
    let verbs: &[&str] = match &step.action {
        Action::Create { .. } | Action::Wait { until: Wait::Admitted { .. }, .. } => &["create"],
        Action::Patch(_) => &["patch"],
        Action::Apply { uid: Some(_), .. } => &["patch"],
        Action::Apply { .. } => &["patch", "create"],
        Action::Delete { .. } => &["delete"],
        Action::RewriteAll => {
            let every = ObjectRef { name: String::new(), ..step.object.clone() };
            return vec![Permission::to("list", &every), Permission::to("patch", &every)];
        }
        Action::Wait { .. } => &["get"],
    };
    let part = step.subresource.map(|part| format!("/{part}")).unwrap_or_default();
    let whole = verbs.iter().map(|verb| Permission::to(verb, &step.object));
    whole.map(|permission| Permission { resource: permission.resource + &part, ..permission }).collect()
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
    let checks = needed.iter().map(|permission| async move {
        Ok((!permission.is_granted(cluster, deadline).await?).then(|| format!("{permission}, on {}", cluster.name())))
    });
    let answers: Vec<Result<_, ApiError>> = stream::iter(checks).buffered(CONCURRENT_CHECKS).collect().await;
    answers.into_iter().filter_map(Result::transpose).collect()
}

/// Returns the numbers of the steps that the server admitted in a dry run.
pub async fn check(
    plan: &Plan,
    clusters: &Clusters,
    arguments: &ApplyArgs,
    deadline: Instant,
) -> Result<Vec<usize>, Fault> {
    let mut needed: HashMap<&str, (&Cluster, BTreeSet<Permission>)> = HashMap::new();
    let recovery = plan.steps.iter().flat_map(|step| &step.on_failure).filter(|_| !arguments.no_rollback);
    let of_steps = plan.steps.iter().chain(recovery).map(|step| (clusters.of(step), permissions_of(step)));
    let of_leases = clusters
        .to_lock()
        .into_iter()
        .map(|cluster| (cluster, lease::VERBS.map(|verb| Permission::to(verb, &lease::reference())).into()));
    for (cluster, permissions) in of_steps.chain(of_leases) {
        needed.entry(cluster.name()).or_insert((cluster, BTreeSet::new())).1.extend(permissions);
    }
    let mut missing = Vec::new();
    for (cluster, permissions) in needed.into_values() {
        missing.extend(missing_permissions(cluster, permissions, deadline).await?);
    }
    if !missing.is_empty() {
        return Err(Fault { details: missing, ..Fault::new("the plan needs permissions that you do not have:") });
    }

    let independent =
        plan.steps.iter().map(|step| step.rehearsal.as_deref().unwrap_or(step)).zip(1..).filter(|(step, _)| {
            (step.depends_on.is_empty() || step.replaces) && !step.is_wait() && step.action != Action::RewriteAll
        });
    let is_wanted = |step: &Step| arguments.dry_run == DryRun::Server || !step.needs_no_trial;
    let trials = independent.filter(|(step, _)| is_wanted(step)).map(|(step, number)| async move {
        let outcome = write::write(clusters.of(step), step, write::Mode::DryRun, deadline).await;
        outcome.map(|_| number).map_err(|fault| Fault {
            message: format!("step {number} ({}) fails in a dry run: {}", step.object, fault.message),
            ..fault
        })
    });
    side_by_side(CONCURRENT_CHECKS, trials).await.into_iter().collect()
}
