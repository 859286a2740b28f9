//! Makes one step's write, on the conditions that the plan read.

use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use json_patch::{PatchOperation, TestOperation};
use kcp_shared::{
    coredns::kcp::WORKLOAD_CONTEXT,
    install::fields,
    object::{Kind, ObjectRef, items},
    patch::ConditionalPatch,
    plan::{Action, Disclosure, FIELD_MANAGER, Step},
    snapshot::Selection,
    text::{aimed, without_values},
};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Fault, retrying};
use crate::cluster::{ApiError, Call, Cluster, Reply};

const CONCURRENT_REWRITES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    DryRun,
    Real,
}

#[derive(Default)]
pub struct Written {
    /// The object as the server stored it.
    pub object: Value,
    pub warnings: Vec<String>,
}

async fn call_for(cluster: &Cluster, object: &ObjectRef, step: &Step, mode: Mode) -> Result<Call, ApiError> {
    let call = match &step.action {
        Action::Create { manifest } => {
            Call::new(Method::POST, cluster.collection_path(&object.kind, object.namespace.as_deref()).await?)
                .with_json(manifest)
        }
        Action::Patch(patch) => {
            // The API server takes a test for null as a test for absence.
            let absent = patch
                .absent
                .iter()
                .map(|path| PatchOperation::Test(TestOperation { path: path.clone(), value: Value::Null }));
            let operations: Vec<_> = absent.chain(patch.patch.iter().cloned()).collect();
            let part = step.subresource.map(|part| format!("/{part}")).unwrap_or_default();
            Call::new(Method::PATCH, cluster.path(object).await? + &part)
                .of_type("application/json-patch+json")
                .with_json(&operations)
        }
        Action::Apply { manifest, uid, .. } => {
            let mut manifest = manifest.clone();
            json_patch::merge(&mut manifest, &json!({"metadata": {"uid": uid}}));
            Call::new(Method::PATCH, cluster.path(object).await?)
                .of_type("application/apply-patch+yaml")
                .with_json(&manifest)
                .with_query("force", "true")
                // An apply refuses unknown fields anyway, and this spares a second parse of the manifest.
                .with_query("fieldValidation", "Ignore")
        }
        Action::Delete { uid, resource_version } => {
            // With a body, the server reads a delete's options from there alone.
            let dry_run = Vec::from_iter((mode == Mode::DryRun).then_some("All"));
            let preconditions = json!({"uid": uid, "resourceVersion": resource_version});
            let options = json!({"propagationPolicy": "Background", "preconditions": preconditions, "dryRun": dry_run});
            return Ok(Call::new(Method::DELETE, cluster.path(object).await?).with_json(&options));
        }
        // A patch that changes nothing still stores the object anew if its stored version is old.
        Action::RewriteAll | Action::Wait { .. } => Call::new(Method::PATCH, cluster.path(object).await?)
            .of_type("application/merge-patch+json")
            .with_json(&json!({})),
    };
    // Only a wait for a rollout looks at what was stored.
    let call = if object.kind == Kind::DEPLOYMENT { call } else { call.for_metadata() };
    let call = call.with_query("fieldManager", FIELD_MANAGER);
    Ok(if mode == Mode::DryRun { call.with_query("dryRun", "All") } else { call })
}

/// Makes the fields of `managers` ours. The object itself does not change.
async fn take_over(cluster: &Cluster, object: &ObjectRef, managers: &[String]) -> Result<(), ApiError> {
    let live = cluster.read(&Call::get(cluster.path(object).await?).for_metadata()).await?;
    if let Some(entries) = fields::take_over(&live, managers) {
        let patch =
            json!({"metadata": {"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": entries}});
        let call = Call::new(Method::PATCH, cluster.path(object).await?).of_type("application/merge-patch+json");
        cluster.send(&call.with_json(&patch).for_metadata().with_query("fieldManager", FIELD_MANAGER)).await?;
    }
    Ok(())
}

async fn send(cluster: &Cluster, object: &ObjectRef, step: &Step, mode: Mode) -> Result<Reply, ApiError> {
    let call = call_for(cluster, object, step, mode).await?;
    let (manifest, managers) = match &step.action {
        Action::Apply { manifest, takes_over, .. } if !takes_over.is_empty() => (manifest, takes_over),
        _ => return cluster.send(&call).await,
    };
    if mode == Mode::Real {
        take_over(cluster, object, managers).await?;
    }
    match cluster.send(&call).await {
        // A dry run takes nothing over, so the old fields may clash with the new. A replace has none.
        Err(error) if mode == Mode::DryRun && error.status() == Some(422) => {
            let mut manifest = manifest.clone();
            manifest["metadata"]["resourceVersion"] = cluster.get(object).await?["metadata"]["resourceVersion"].take();
            let replace = Call::new(Method::PUT, cluster.path(object).await?).with_json(&manifest);
            cluster.send(&replace.with_query("dryRun", "All")).await
        }
        reply => reply,
    }
}

/// One attempt at one object. The server's words come back without the values that the step hides.
pub async fn attempt(cluster: &Cluster, object: &ObjectRef, step: &Step, mode: Mode) -> Result<Written, ApiError> {
    let action = &step.action;
    let mut outcome = match send(cluster, object, step, mode).await {
        Ok(reply) => Ok(Written { object: reply.json()?, warnings: reply.warnings }),
        Err(error) if error.status() == Some(404) && matches!(action, Action::Delete { .. } | Action::RewriteAll) => {
            Ok(Written::default())
        }
        Err(error) if error.status() == Some(409) && step.replaces && mode == Mode::DryRun => Ok(Written::default()),
        // The server gave up after losing several races with a controller's status updates.
        Err(ApiError::Refused { status: 409, message, .. }) if message.contains("the object has been modified") => {
            Err(ApiError::Unanswered(message))
        }
        // The server reports a manifest that does not fit the schema as its own error.
        Err(ApiError::Refused { message, .. }) if message.contains("failed to create typed patch object") => {
            Err(ApiError::Refused { status: 400, message, fields: Vec::new(), retry_after: None })
        }
        Err(error) => Err(error),
    };
    let texts = match &mut outcome {
        Ok(written) => &mut written.warnings[..],
        Err(ApiError::Refused { message, .. } | ApiError::Unanswered(message)) => std::slice::from_mut(message),
    };
    for text in texts {
        *text = without_values(text, &step.hides);
        // The commands that a workload cluster's webhook prints must not be aimed at the management cluster.
        if step.cluster.is_some() {
            *text = aimed(text, WORKLOAD_CONTEXT);
        }
    }
    outcome
}

pub async fn write(cluster: &Cluster, step: &Step, mode: Mode, deadline: Instant) -> Result<Written, Fault> {
    if step.action == Action::RewriteAll {
        return Ok(rewrite_all(cluster, step, mode, deadline).await?);
    }
    let outcome = retrying(deadline, async || match attempt(cluster, &step.object, step, mode).await {
        // What exists is the object to be replaced, which explains nothing.
        Err(error) if step.replaces && mode == Mode::DryRun => Err(error),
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
        other => other.into(),
    })?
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
    let mut fault = Fault::new(format!(
        "someone else changed {} after it was read, and their change was left as it is",
        step.object
    ));
    if let Action::Patch(patch) = &step.action {
        fault.details.extend(patch.unmet_conditions(&live).iter().map(|path| match live.pointer(path.as_str()) {
            None => format!("{path} is gone"),
            Some(Value::String(now))
                if step.disclosure == Disclosure::Public && !now.contains('\n') && now.len() < 200 =>
            {
                format!("{path} is now {now}")
            }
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
