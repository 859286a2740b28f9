//! The rules of `kubernetes`, and of `autopath`, which takes its search path from it.

use std::collections::HashSet;

use super::{PluginSpec, PluginUse};
use crate::corefile::{check::values::address, codes, model::Word, zones};

/// Plugins that a person might name in `autopath`, and that make it fail.
const WITHOUT_SEARCH_PATH: &[&str] = &["auto", "cache", "etcd", "file", "forward", "hosts", "k8s_external", "proxy"];

impl PluginUse<'_, '_> {
    /// Only the last `endpoint` is used, and only without a `kubeconfig`.
    pub(super) fn api_endpoint(&mut self) {
        if let Some((_, [word, ..])) = self.uses("endpoint").last()
            && self.first("kubeconfig").is_none()
            && !word.is_unknown()
            && !address::is_api_server(word.text)
        {
            let message = format!("`endpoint` in `kubernetes` expects a URL or HOST:PORT, not {word}");
            self.report(*word, codes::BAD_ARGUMENT.error(message));
        }
    }

    pub(super) fn http_endpoints(&mut self) {
        for (_, endpoints) in self.uses("endpoint").filter(|(_, endpoints)| endpoints.len() > 1) {
            let is_other = |word: &&Word| word.text.split_once("://").is_some_and(|(scheme, _)| scheme != "http");
            if let Some(&word) = endpoints.iter().find(is_other) {
                let message = "`endpoint` in `kubernetes` takes several endpoints only if all of them are http";
                self.report(word, codes::BAD_ARGUMENT.error(message).with_fix("keep one endpoint"));
            }
        }
    }

    pub(super) fn cluster_zones(&mut self) {
        let (PluginSpec { release, plugin, .. }, keys) = (self.spec, self.block.keys);
        if self.arguments.iter().any(Word::is_unknown) || self.arguments.is_empty() && !keys.complete {
            return;
        }
        let normal = |word: &Word| zones::normalize(word.text, release);
        let inherited = if self.arguments.is_empty() { &keys.valid[..] } else { &[] };
        let zones =
            || self.arguments.iter().flat_map(normal).chain(inherited.iter().flat_map(|key| key.names.normal(release)));
        let has_forward = zones().any(|zone| !zone.ends_with(".in-addr.arpa.") && !zone.ends_with(".ip6.arpa."));
        let mut foreign = Vec::new();
        if let Some((_, named)) = self.uses("multicluster").last() {
            let zones: HashSet<String> = zones().collect();
            foreign.extend(
                named.iter().filter(|word| !word.is_unknown() && normal(word).any(|zone| !zones.contains(&zone))),
            );
        }
        if !has_forward {
            let message = format!("`{plugin}` needs a valid zone that is not a reverse zone, such as cluster.local");
            self.report(*self.arguments.first().unwrap_or(&self.name), codes::BAD_ARGUMENT.error(message));
        }
        for word in foreign {
            let message = format!("`multicluster` names {word}, which is not one of the zones of `{plugin}`");
            self.report(word, codes::BAD_ARGUMENT.error(message));
        }
    }

    pub(super) fn autopath(&mut self) {
        let Some(&source) = self.arguments.last().filter(|source| !source.is_unknown()) else { return };
        let Some(plugin) = source.text.strip_prefix('@') else { return };
        let is_present = (self.block.has_plugin)(plugin);
        if is_present && WITHOUT_SEARCH_PATH.contains(&plugin) {
            let message = format!("`autopath` cannot take a search path from {source}");
            self.report(source, codes::BAD_ARGUMENT.error(message).with_fix("write `@kubernetes`"));
        } else if !is_present && !self.block.context.extra_plugins.iter().any(|extra| extra == plugin) {
            let message = format!("`autopath` has no effect, as {source} names no plugin of this server block");
            self.report(source, codes::IGNORED.warning(message));
        }
    }
}
