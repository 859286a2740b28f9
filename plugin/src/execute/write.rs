//! Makes one step's write, on the conditions that the plan read.

use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use itertools::Itertools;
use json_patch::{PatchOperation, TestOperation};
use kcp_shared::{
    kubernetes::{ApiServer, ConditionalPatch, FIELD_MANAGER, Kind, ObjectRef, Selection, ServerError, items},
    plan::{Action, Disclosure, Step, Trial},
};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Fault, apply::Apply, mode::Mode, retrying};
use crate::{
    cluster::{ApiError, Call, Cluster, JSON_PATCH, MERGE_PATCH, Reply},
    invocation,
};

const CONCURRENT_REWRITES: usize = 8;
const DISCOVERY_LAG: std::time::Duration = std::time::Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Written {
    /// The object as the server stored it.
    pub object: Value,
    pub warnings: Vec<String>,
}

async fn send(cluster: &Cluster, object: &ObjectRef, step: &Step, mode: Mode) -> Result<Reply, ApiError> {
    let call = match &step.action {
        Action::Create { manifest } => {
            Call::new(Method::POST, cluster.collection_path(&object.kind, object.namespace.as_deref()).await?)
                .with_json(manifest)
        }
        Action::Patch(patch) => {
            // The API server takes a test for null as a test for absence.
            let is_absent = |path| PatchOperation::Test(TestOperation { path, value: Value::Null });
            let tests = patch.absent.iter().cloned().map(is_absent);
            let operations: Vec<_> = tests.chain(patch.patch.iter().cloned()).collect();
            let part = step.subresource.map(|part| format!("/{part}")).unwrap_or_default();
            Call::patch(cluster.path(object).await? + &part, JSON_PATCH, &operations)
        }
        Action::Apply { manifest, uid, takes_over } => {
            return Apply { cluster, object, manifest, uid: uid.as_deref(), takes_over, mode }.send().await;
        }
        Action::Delete { uid, resource_version } => {
            // With a body, the server reads a delete's options from there alone.
            let dry_run = Vec::from_iter((mode == Mode::DryRun).then_some("All"));
            let preconditions = json!({"uid": uid, "resourceVersion": resource_version});
            let options = json!({"propagationPolicy": "Background", "preconditions": preconditions, "dryRun": dry_run});
            return cluster.send(&Call::new(Method::DELETE, cluster.path(object).await?).with_json(&options)).await;
        }
        // A patch that changes nothing still stores the object anew if its stored version is old.
        Action::RewriteAll | Action::Wait { .. } => Call::patch(cluster.path(object).await?, MERGE_PATCH, &json!({})),
    };
    cluster.send(&mode.finish(call, object)).await
}

/// One attempt at one object. The server's words come back without the values that the step hides.
pub(crate) async fn attempt(
    cluster: &Cluster,
    object: &ObjectRef,
    step: &Step,
    mode: Mode,
) -> Result<Written, ApiError> {
    let may_be_gone = matches!(step.action, Action::Delete { .. } | Action::RewriteAll);
    let may_exist = step.trial == Trial::DespiteItsName && mode == Mode::DryRun;
    let mut outcome = match send(cluster, object, step, mode).await {
        Ok(reply) => Ok(Written { object: reply.json()?, warnings: reply.warnings }),
        Err(error) if error.status() == Some(404) && may_be_gone => Ok(Written::default()),
        Err(error) if error.status() == Some(409) && may_exist => Ok(Written::default()),
        // The server gave up after losing several races with a controller's status updates.
        Err(ApiError::Refused { status: 409, message, .. }) if message.contains("the object has been modified") => {
            Err(ApiError::Unanswered(message))
        }
        Err(error) => Err(error),
    };
    let texts = match &mut outcome {
        Ok(written) => &mut written.warnings[..],
        Err(ApiError::Refused { message, .. } | ApiError::Unanswered(message)) => std::slice::from_mut(message),
        Err(ApiError::NotSent(_)) => &mut [],
    };
    for text in texts {
        *text = step.without_secrets(text);
    }
    outcome
}

pub(crate) async fn write(cluster: &Cluster, step: &Step, mode: Mode, deadline: Instant) -> Result<Written, Fault> {
    if step.action == Action::RewriteAll {
        return Ok(rewrite_all(cluster, step, mode, deadline).await?);
    }
    if !step.depends_on.is_empty() {
        await_discovery(cluster, &step.object.kind, deadline).await?;
    }
    let outcome = retrying(deadline, async || match attempt(cluster, &step.object, step, mode).await {
        // What exists is the object to be replaced, which explains nothing.
        Err(error) if step.trial == Trial::DespiteItsName && mode == Mode::DryRun => Err(error),
        // Some servers report a failed `test` as their own error, which no retry would mend.
        Err(error) if error.status().is_some_and(|status| [409, 422, 500].contains(&status)) => {
            match cluster.get(&step.object).await {
                Ok(live) => explain(step, live).ok_or(error),
                Err(unread) => Err(if unread.is_transient() { unread } else { error }),
            }
        }
        outcome => outcome.map(Ok),
    });
    outcome.await.map_err(|error| match error {
        // A validation error quotes the values that it refuses.
        ApiError::Refused { status: status @ (400 | 422), fields, .. } if step.disclosure == Disclosure::Secret => {
            let place = if fields.is_empty() { String::new() } else { format!(", in {}", fields.join(", ")) };
            Fault::new(format!("the server refuses {} as invalid ({status}){place}", step.object))
        }
        other => {
            let mut fault = Fault::from(other);
            // A webhook's denial may go on with commands, and knows nothing of how we reached its cluster.
            let run = invocation::current();
            let flags = if step.cluster.is_some() { &[run.workload_cluster()] } else { &run.connection[..] };
            if !fault.details.is_empty() && !flags.is_empty() {
                fault.details.push(format!("give {} to any command above", flags.iter().join(" ")));
            }
            fault
        }
    })?
}

/// A kind that an earlier step defined is listed a moment after it is established.
async fn await_discovery(cluster: &Cluster, kind: &Kind, deadline: Instant) -> Result<(), ApiError> {
    retrying(deadline.min(Instant::now() + DISCOVERY_LAG), async || match cluster.resource(kind).await {
        Err(error) if error.status() == Some(404) => Err(ApiError::Unanswered(error.to_string())),
        found => found.map(drop),
    })
    .await
}

/// Accounts for a refusal by the object as it is now: either the write is there already, because
/// only the reply to an earlier attempt was lost, or someone else changed the object.
fn explain(step: &Step, live: Value) -> Option<Result<Written, Fault>> {
    let is_done = match &step.action {
        Action::Patch(patch) if patch.unmet_conditions(&live).is_empty() => return None,
        Action::Patch(patch) => step.after.as_ref().is_some_and(|after| has_effect(patch, after, &live)),
        Action::Create { manifest } => contains(&live, manifest),
        Action::Delete { uid: Some(uid), .. } if live["metadata"]["uid"] != **uid => false,
        Action::Delete { resource_version: Some(read), .. } if live["metadata"]["resourceVersion"] != **read => false,
        _ => return None,
    };
    if is_done {
        return Some(Ok(Written { object: live, warnings: Vec::new() }));
    }
    let mut fault = Fault::overruled(&format!("someone else changed {} after it was read", step.object));
    if let Action::Patch(patch) = &step.action {
        let is_public = step.disclosure == Disclosure::Public;
        let is_quotable = |text: &str| is_public && !text.contains('\n') && text.len() < 200;
        let shown = kcp_shared::secrets::masked(&live);
        fault.details.extend(patch.unmet_conditions(&live).iter().map(|path| match shown.pointer(path.as_str()) {
            None => format!("{path} is gone"),
            Some(Value::String(now)) if is_quotable(now) => format!("{path} is now {now}"),
            Some(_) => format!("{path} changed"),
        }));
    }
    let entries = items(&live["metadata"]["managedFields"]).iter();
    let others = entries.filter(|entry| entry["manager"] != FIELD_MANAGER && entry["subresource"].is_null());
    if let Some(last) = others.max_by_key(|entry| entry["time"].as_str()) {
        fault.details.push(format!("last written by {}", last["manager"].as_str().unwrap_or("an unknown client")));
    }
    Some(Err(fault))
}

/// Whether every field that the patch writes already has its new value.
fn has_effect(patch: &ConditionalPatch, after: &Value, live: &Value) -> bool {
    patch.changes().all(|operation| {
        let path = operation.path().as_str();
        let path = path.strip_suffix("/-").unwrap_or(path);
        match (live.pointer(path), after.pointer(path)) {
            (Some(live), Some(after)) => contains(live, after),
            (live, after) => live == after,
        }
    })
}

/// Whether `live` has all of `wanted`, beside what the server adds.
fn contains(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(key, value)| contains(&live[key], value)),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| contains(live, wanted))
        }
        _ => live == wanted,
    }
}

async fn rewrite_all(cluster: &Cluster, step: &Step, mode: Mode, deadline: Instant) -> Result<Written, ApiError> {
    let selection = Selection::all(step.object.kind.clone());
    let objects = retrying(deadline, async || cluster.list(&selection).await).await?;
    let rewrites = objects.iter().filter_map(ObjectRef::of).map(|object| async move {
        retrying(deadline, async || attempt(cluster, &object, step, mode).await).await.map(drop)
    });
    stream::iter(rewrites).buffer_unordered(CONCURRENT_REWRITES).try_collect::<()>().await?;
    Ok(Written::default())
}
