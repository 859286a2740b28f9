//! The rules of `cache`, and of the plugins that listen or depend on the transport.

use super::PluginUse;
use crate::{
    corefile::{check::values::address, codes, go, suggest::habit},
    duration,
};

impl PluginUse<'_, '_> {
    pub(super) fn cache_ttl(&mut self) {
        if let Some(&word) = self.arguments.first()
            && go::integer(word.text).is_none()
            && (duration::nanoseconds(word.text).is_some()
                || go::integer(word.text.trim_end_matches([',', ';'])).is_some())
        {
            let message = format!("`cache` takes {word} as the only zone to cache, not as a TTL");
            let fix = habit(word.text).unwrap_or("write the TTL in seconds, without a unit");
            self.report(word, codes::SUSPICIOUS.warning(message).with_fix(fix));
        }
    }

    /// These releases count the plugin's own zones where they mean to count the option's arguments.
    pub(super) fn keepttl(&mut self) {
        let ttls = self.arguments.iter().take(1).filter(|word| word.is_unknown() || go::integer(word.text).is_some());
        if self.arguments.len() > ttls.count()
            && let Some(at) = self.first("keepttl")
        {
            let message = "`keepttl` in `cache` cannot be used with a list of zones on this release";
            self.report(at, codes::CONFLICT.error(message));
        }
    }

    /// CoreDNS drops the error when one of these plugins cannot listen.
    pub(super) fn listener(&mut self) {
        if let Some(&word) = self.arguments.first().filter(|word| !word.is_unknown())
            && let Err(Some(reason)) = address::listen_address(word.text, self.spec.release)
        {
            let message = format!("`{}` cannot listen on {word}: {reason}", self.spec.plugin);
            self.report(word, codes::SUSPICIOUS.warning(message));
        }
    }

    pub(super) fn plain_dns(&mut self) {
        if self.block.keys.has_other_transport {
            let message = format!("`{}` works only in a dns:// server block", self.spec.plugin);
            self.report(self.name, codes::CONFLICT.error(message));
        }
    }
}
