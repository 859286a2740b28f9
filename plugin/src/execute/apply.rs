//! A server-side apply, with what the server's own lacks: it removes all that the manifest drops, and
//! passes over unknown fields as a create does.

use http::Method;
use kcp_shared::kubernetes::{ApiServer, ObjectRef, ServerError, apply, managed_fields};
use serde_json::{Value, json};

use super::mode::Mode;
use crate::cluster::{ApiError, Call, Cluster, MERGE_PATCH, Reply};

pub(crate) struct Apply<'a> {
    pub cluster: &'a Cluster,
    pub object: &'a ObjectRef,
    pub manifest: &'a Value,
    pub uid: Option<&'a str>,
    pub takes_over: &'a [String],
    pub mode: Mode,
}

/// The server reports a manifest that does not fit the schema as its own error.
fn misfits(error: &ApiError) -> bool {
    error.to_string().contains("failed to create typed patch object")
}

impl Apply<'_> {
    pub(crate) async fn send(&self) -> Result<Reply, ApiError> {
        if self.takes_over.is_empty() {
            return self.apply_known().await;
        }
        if self.mode == Mode::DryRun {
            // A dry run takes nothing over, so old fields may clash with new ones. Only the replace shows the outcome.
            let replaced = self.replace(Mode::DryRun).await?;
            return match self.apply_known().await {
                Err(error) if error.status() == Some(422) => Ok(replaced),
                applied => applied,
            };
        }
        let path = self.cluster.path(self.object).await?;
        let mut live = self.cluster.read(&Call::get(&path).for_metadata()).await?.json()?;
        if apply::leaves_stubs(self.manifest, &live, self.takes_over) {
            live = self.replace(Mode::Real).await?.json()?;
        }
        // The object itself does not change by this.
        if let Some(entries) = managed_fields::take_over(&live, self.takes_over) {
            let metadata = json!({"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": entries});
            let call = Call::patch(path, MERGE_PATCH, &json!({"metadata": metadata})).for_metadata();
            self.cluster.send(&Mode::Real.mark(call)).await?;
        }
        self.apply_known().await
    }

    /// Writes the object whole, on condition that it is still as it is read here.
    async fn replace(&self, mode: Mode) -> Result<Reply, ApiError> {
        let mut object = apply::outcome(self.manifest, &self.cluster.get(self.object).await?, self.takes_over);
        json_patch::merge(&mut object, &json!({"metadata": {"uid": self.uid}}));
        let call = Call::new(Method::PUT, self.cluster.path(self.object).await?).with_json(&object);
        self.cluster.send(&mode.mark(call)).await
    }

    /// An apply refuses the fields that any other write drops, so a dry run of a replace shows which those are.
    async fn apply_known(&self) -> Result<Reply, ApiError> {
        let applied = match self.apply(self.manifest.clone()).await {
            Err(error) if misfits(&error) && self.uid.is_some() => {
                let trial = self.replace(Mode::DryRun).await?;
                let applied = self.apply(apply::known_part(self.manifest, &trial.json()?)).await;
                applied.map(|reply| Reply { warnings: [trial.warnings, reply.warnings].concat(), ..reply })
            }
            applied => applied,
        };
        applied.map_err(|error| if misfits(&error) { ApiError::refused(400, error) } else { error })
    }

    async fn apply(&self, mut manifest: Value) -> Result<Reply, ApiError> {
        json_patch::merge(&mut manifest, &json!({"metadata": {"uid": self.uid}}));
        let call = Call::patch(self.cluster.path(self.object).await?, "application/apply-patch+yaml", &manifest)
            .with_query("force", "true")
            // An apply refuses unknown fields anyway, and this spares a second parse of the manifest.
            .with_query("fieldValidation", "Ignore");
        self.cluster.send(&self.mode.finish(call, self.object)).await
    }
}
