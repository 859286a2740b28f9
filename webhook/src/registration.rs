//! The two fields of its own webhook configurations that the webhook keeps right.
//!
//! One is `caBundle`. The other is `matchConditions`, which the base manifests cannot carry
//! because kubectl refuses to apply them to a server that does not know the field.

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use kcp_shared::{
    admission::{Guarded, HASH_DIGITS, HASH_LENGTH},
    cluster_api::KCP,
    kubernetes::items,
    version::Version,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};
use tracing::info;

use crate::api_server::named;

const MATCH_CONDITIONS_SINCE: Version = Version::new(1, 28, 0);
/// Its name changes with its meaning, so that replicas of an earlier release leave it alone during a rollout.
const OUR_CONDITION: &str = "guarded-names";
const EARLIER_CONDITION: &str = "guarded-objects";

pub(crate) struct Registrations {
    kinds: [Api<DynamicObject>; 2],
    name: String,
    conditions: Value,
}

pub(crate) struct Registration<'a> {
    api: &'a Api<DynamicObject>,
    conditions: &'a Value,
    object: DynamicObject,
}

impl Registrations {
    pub(crate) fn new(client: Client, name: &str, guarded: &Guarded) -> Self {
        let kinds = [
            ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
            ApiResource::erase::<MutatingWebhookConfiguration>(&()),
        ];
        let (deployment, config_maps) = (json!(guarded.deployment), json!(guarded.config_maps));
        let hash = format!("^(-[{HASH_DIGITS}]{{{HASH_LENGTH}}})?$");
        let is_named = format!("request.name.startsWith(name) && request.name.substring(size(name)).matches('{hash}')");
        let is_guarded = format!(
            "request.kind.kind == 'Deployment' ? request.name == {deployment} : {config_maps}.exists(name, {is_named})"
        );
        // A create with `generateName` has no name yet.
        let expression = format!("has(request.name) && ({is_guarded})");
        Self {
            kinds: kinds.map(|kind| Api::all_with(client.clone(), &kind)),
            name: name.to_owned(),
            conditions: json!([{ "name": OUR_CONDITION, "expression": expression }]),
        }
    }

    /// Yields whenever one of them may have changed.
    pub(crate) fn changes(&self) -> BoxStream<'static, ()> {
        let watch = |api| watcher::<DynamicObject>(api, named(&self.name)).default_backoff().map(drop).boxed();
        stream::select_all(self.kinds.clone().map(watch)).boxed()
    }

    /// Those that exist. Deleting them is the emergency exit, so none is ever created.
    pub(crate) async fn read(&self) -> kube::Result<Vec<Registration<'_>>> {
        let mut found = Vec::new();
        for api in &self.kinds {
            let object = api.get_opt(&self.name).await?;
            found.extend(object.map(|object| Registration { api, conditions: &self.conditions, object }));
        }
        Ok(found)
    }
}

impl Registration<'_> {
    /// Fails with a conflict if the registration has changed since it was read.
    pub(crate) async fn correct(
        self,
        corrected_bundle: impl Fn(&[u8]) -> Option<String>,
        kubernetes: Option<Version>,
    ) -> kube::Result<()> {
        let can_narrow = kubernetes.is_some_and(|version| version >= MATCH_CONDITIONS_SINCE);
        let mut webhooks = self.object.data["webhooks"].clone();
        for webhook in webhooks.as_array_mut().into_iter().flatten() {
            let bundle = webhook["clientConfig"]["caBundle"].as_str().unwrap_or_default();
            if let Some(bundle) = corrected_bundle(&BASE64_STANDARD.decode(bundle).unwrap_or_default()) {
                webhook["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(bundle).into();
            }
            // Conditions that an admin wrote are left to them.
            let mut conditions = items(&webhook["matchConditions"]).iter();
            let guards_coredns = webhook["rules"][0]["apiGroups"][0] != KCP.group();
            if can_narrow && guards_coredns && conditions.all(is_ours) {
                webhook["matchConditions"] = self.conditions.clone();
            }
        }
        if webhooks != self.object.data["webhooks"] {
            let patch =
                json!({ "metadata": { "resourceVersion": self.object.resource_version() }, "webhooks": webhooks });
            let params = PatchParams { field_manager: Some("kcp-webhook".into()), ..PatchParams::default() };
            self.api.patch(&self.object.name_any(), &params, &Patch::Merge(patch)).await?;
            info!(kind = self.object.types.map(|types| types.kind), "updated the registration");
        }
        Ok(())
    }
}

fn is_ours(condition: &Value) -> bool {
    condition["name"] == OUR_CONDITION || condition["name"] == EARLIER_CONDITION
}
