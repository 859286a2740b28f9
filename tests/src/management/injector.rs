//! Stands in for cert-manager's CA injector, and writes as that does.

use std::{
    collections::HashSet,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use bytes::Bytes;
use kcp_shared::kubernetes::items;
use serde_json::{Value, json};

use crate::Cluster;

const MANAGER: &str = "cert-manager-cainjector";
const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

#[derive(Default)]
pub struct Injector {
    /// From v1.21 it applies, and so owns each webhook's `name` too. Before, it updates.
    pub updates: AtomicBool,
    /// The uid and generation of each definition that was looked at, since they are large.
    seen: Mutex<HashSet<String>>,
}

fn asks_for_injection(object: &&Value) -> bool {
    let mut annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    annotations.any(|(key, _)| key.starts_with("cert-manager.io/inject-ca-from"))
}

fn metadata_of_definitions(cluster: &Cluster) -> Value {
    let request = http::Request::get(format!("{}{DEFINITIONS}?resourceVersion=0", cluster.url()))
        .header("authorization", format!("Bearer {}", cluster.token()))
        .header("accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1");
    cluster.client.send(request.body(Bytes::new()).expect("a request")).expect("a reply").success()
}

impl Injector {
    pub fn inject(&self, cluster: &Cluster, bundle: &str) {
        let client = json!({"caBundle": bundle});
        for kind in ["Validating", "Mutating"] {
            let collection =
                format!("/apis/admissionregistration.k8s.io/v1/{}webhookconfigurations", kind.to_lowercase());
            for live in items(&cluster.get(&collection)["items"]).iter().filter(asks_for_injection) {
                let webhooks = items(&live["webhooks"]);
                if webhooks.iter().all(|webhook| webhook["clientConfig"]["caBundle"] == bundle) {
                    continue;
                }
                let mut whole = live.clone();
                (0..webhooks.len())
                    .for_each(|index| whole["webhooks"][index]["clientConfig"]["caBundle"] = bundle.into());
                let own =
                    Value::from_iter(webhooks.iter().map(|it| json!({"name": it["name"], "clientConfig": client})));
                let kind = format!("{kind}WebhookConfiguration");
                let own = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "webhooks": own});
                self.write(cluster, &collection, &whole, own);
            }
        }
        let mut seen = self.seen.lock().expect("no panic");
        for listed in items(&metadata_of_definitions(cluster)["items"]).iter().filter(asks_for_injection) {
            let state = format!("{} {}", listed["metadata"]["uid"], listed["metadata"]["generation"]);
            if seen.contains(&state) {
                continue;
            }
            let mut whole =
                cluster.get(&format!("{DEFINITIONS}/{}", listed["metadata"]["name"].as_str().expect("a name")));
            let conversion = &whole["spec"]["conversion"];
            if conversion["strategy"] != "Webhook" || conversion["webhook"]["clientConfig"]["caBundle"] == bundle {
                seen.insert(state);
                continue;
            }
            let mut own = json!({"spec": {"conversion": {"webhook": {"clientConfig": client}}}});
            json_patch::merge(&mut whole, &own);
            json_patch::merge(&mut own, &json!({"apiVersion": whole["apiVersion"], "kind": whole["kind"]}));
            self.write(cluster, DEFINITIONS, &whole, own);
        }
    }

    fn write(&self, cluster: &Cluster, collection: &str, whole: &Value, mut own: Value) {
        let name = whole["metadata"]["name"].as_str().expect("a name");
        let path = format!("{collection}/{name}?fieldManager={MANAGER}");
        if self.updates.load(Ordering::SeqCst) {
            cluster.request("PUT", &path, "application/json", Some(whole));
        } else {
            own["metadata"] = json!({"name": name});
            cluster.request("PATCH", &format!("{path}&force=true"), "application/apply-patch+yaml", Some(&own));
        }
    }
}
