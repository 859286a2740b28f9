//! Follows the ConfigMaps in which kubeadm keeps the cluster domain.
//!
//! Many clusters have none, or do not let the webhook read them. So they have no part in readiness or in
//! the trust of the cache, a failure is not logged, and no review waits for them.

use std::time::Duration;

use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use k8s_openapi::api::core::v1::ConfigMap;
use kcp_shared::{
    coredns::{Maker, network},
    corefile::Network,
    kubeadm::NAMESPACE,
    kubernetes::Input,
};
use kube::{
    Api, Client,
    api::ApiResource,
    runtime::watcher::{self, Event, watcher},
};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::{LISTING_WAIT, LONGEST_RETRY, sources::Object};
use crate::api_server::named;

/// Real ones are a few KiB. They are parsed on the thread that serves.
const LARGEST: usize = 64 * 1024;
/// Rights seldom change, and each refusal is a line in the API server's audit log.
const FORBIDDEN_RETRY: Duration = Duration::from_secs(60);

/// What those ConfigMaps say together.
pub(super) struct Settings {
    pub network: Network,
    pub maker: Maker,
}

/// Yields whenever one of them has been read, or has become forbidden.
pub(super) fn changes(client: &Client) -> impl Stream<Item = Settings> {
    let api = Api::namespaced_with(client.clone(), NAMESPACE, &ApiResource::erase::<ConfigMap>(&()));
    let each = network::SETTINGS.into_iter().enumerate();
    let each = each.map(|(index, name)| readings(api.clone(), name).map(move |reading| (index, reading)));
    let mut known = network::SETTINGS.map(|_| Input::NotSupplied);
    stream::select_all(each).map(move |(index, reading)| {
        known[index] = reading;
        let mut network = Network::default();
        known.iter().filter_map(Input::present).for_each(|config_map| network::note_settings(&mut network, config_map));
        let [kubeadm_config, _] = &known;
        Settings { network, maker: Maker::by(kubeadm_config) }
    })
}

fn readings(api: Api<Object>, name: &'static str) -> BoxStream<'static, Input<Value>> {
    let watch = Watch { events: watcher(api.clone(), named(name)).boxed(), api, name, listed: None, pause: None };
    stream::unfold(watch, |mut watch| async move { Some((watch.next().await, watch)) }).boxed()
}

struct Watch {
    api: Api<Object>,
    name: &'static str,
    events: BoxStream<'static, watcher::Result<Event<Object>>>,
    /// What the list that is under way has shown.
    listed: Option<Input<Value>>,
    /// How long to wait before starting anew, after a failure.
    pause: Option<Duration>,
}

impl Watch {
    /// While the API server is out of reach, what was last read stands.
    async fn next(&mut self) -> Input<Value> {
        loop {
            if let Some(pause) = self.pause.take() {
                sleep(pause).await;
                self.events = watcher(self.api.clone(), named(self.name)).boxed();
            }
            // The watcher gives up on a silent watch, but not on a silent list.
            let wait = if self.listed.is_some() { LISTING_WAIT } else { Duration::MAX };
            match timeout(wait, self.events.next()).await.ok().flatten() {
                Some(Ok(Event::Init)) => self.listed = Some(Input::Absent),
                Some(Ok(Event::InitApply(object))) => self.listed = Some(parsed(&object)),
                Some(Ok(Event::InitDone)) => return self.listed.take().unwrap_or(Input::Absent),
                Some(Ok(Event::Apply(object))) => return parsed(&object),
                Some(Ok(Event::Delete(_))) => return Input::Absent,
                Some(Err(watcher::Error::InitialListFailed(kube::Error::Api(status)))) if status.code == 403 => {
                    self.pause = Some(FORBIDDEN_RETRY);
                    return Input::Forbidden;
                }
                Some(Err(_)) | None => self.pause = Some(LONGEST_RETRY),
            }
        }
    }
}

fn parsed(object: &Object) -> Input<Value> {
    if object.text.len() > LARGEST {
        return Input::Unreadable("it is larger than any real one".to_owned());
    }
    serde_json::from_str(&object.text)
        .map_or_else(|_| Input::Unreadable("it nests too deeply".to_owned()), Input::Present)
}
