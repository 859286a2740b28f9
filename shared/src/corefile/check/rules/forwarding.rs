//! The rules of `forward`, `grpc` and `proxy`.

use super::{PluginSpec, PluginUse};
use crate::{
    corefile::{
        check::values::address,
        codes, go,
        model::{Draft, Word},
        suggest::nearest,
        zones,
    },
    duration,
};

const MAX_UPSTREAMS: usize = 15;
const DEFAULT_EXPIRE_NANOS: i64 = 10_000_000_000;
const RESOLV_CONF: &str = "/etc/resolv.conf";

impl PluginUse<'_, '_> {
    pub(super) fn forward_order(&mut self) {
        let Some(&from) = self.arguments.first().filter(|from| !from.is_unknown()) else { return };
        let Some(zone) = zones::normalize(from.text, self.spec.release).next() else { return };
        let parents = zone.match_indices('.').map(|(dot, _)| &zone[dot + 1..]);
        if parents.chain([&*zone, "."]).any(|zone| self.seen.contains(zone)) {
            let message = format!("the `forward` for {from} is never reached, as an earlier one takes its queries");
            let fix = "put it above the other `forward`, or in a server block of its own";
            self.report(from, codes::UNREACHABLE.warning(message).with_fix(fix));
        }
        let lets_through = ["except", "next", "next_on_nodata"].iter().any(|option| self.first(option).is_some());
        if !lets_through && self.reading.stanzas.len() > 1 {
            self.seen.insert(zone);
        }
    }

    pub(super) fn max_age(&mut self) {
        let last = |option| self.uses(option).last().and_then(|(_, arguments)| arguments.first().copied());
        if let Some(word) = last("max_age")
            && let Some(max_age) = duration::nanoseconds(word.text)
            && let Some(expire) =
                last("expire").map_or(Some(DEFAULT_EXPIRE_NANOS), |word| duration::nanoseconds(word.text))
            && (1..expire).contains(&max_age)
        {
            let message = "`max_age` in `forward` must not be less than `expire`, which is 10s unless set";
            self.report(word, codes::CONFLICT.error(message));
        }
    }

    pub(super) fn one_tls_name(&mut self) {
        let has_name = |word: &&Word| {
            let host = word.text.strip_prefix("tls://").or_else(|| word.text.strip_prefix("quic://"));
            let name = host.and_then(|host| host.rsplit_once('%'));
            !word.is_unknown() && name.is_some_and(|(_, name)| !name.is_empty() && !name.starts_with(':'))
        };
        if let (Some(at), Some(_)) = (self.first("tls_servername"), self.arguments.iter().find(has_name)) {
            let message = "`tls_servername` in `forward` cannot be used with an upstream written tls://IP%NAME";
            self.report(at, codes::CONFLICT.error(message).with_fix("keep one of the two names"));
        }
    }

    pub(super) fn some_upstream(&mut self) {
        if let &[_, word, ..] = self.arguments
            && self.arguments[1..].iter().all(|word| address::is_folder(word.text))
        {
            let message = format!("`{}` has no upstream, as {word} is a folder", self.spec.plugin);
            self.report(word, codes::BAD_ARGUMENT.error(message));
        }
    }

    pub(super) fn upstreams(&mut self) {
        let PluginSpec { release, plugin, .. } = self.spec;
        let (upstreams, cluster_dns) =
            (self.arguments.get(1..).unwrap_or_default(), &self.block.context.network.addresses);
        if let Some(&from) = self.arguments.first().filter(|from| address::is_peer(from.text, release)) {
            let message = format!("`{plugin}` takes {from} as the zone to forward, not as an upstream");
            self.report(from, codes::SUSPICIOUS.warning(message).with_fix("put the zone before it: `.` is every name"));
        }
        let counted = |word: &&Word| !word.is_unknown() && !address::is_path(word.text);
        if let Some(&word) = upstreams.iter().filter(counted).nth(MAX_UPSTREAMS) {
            self.report(word, codes::BAD_ARGUMENT.error(format!("`{plugin}` takes at most {MAX_UPSTREAMS} upstreams")));
        }
        for &word in upstreams.iter().filter(|word| !word.is_unknown() && word.text != RESOLV_CONF) {
            let (scheme, target) = word.text.split_once("://").unwrap_or(("dns", word.text));
            let (host, port) = go::split_host_port(target).unwrap_or((target, "53"));
            let finding = match go::scoped_ip(host.trim_matches(['[', ']']), release) {
                Some(ip) if cluster_dns.contains(&ip) && (scheme, port) == ("dns", "53") => codes::FORWARD_LOOP
                    .warning(format!("`{plugin}` sends queries to {word}, the cluster's own DNS Service"))
                    .with_fix("forward to a resolver outside the cluster"),
                Some(_) if address::port(port).is_err() => {
                    codes::SUSPICIOUS.warning(format!("`{plugin}` cannot reach {word}, as its port is not valid"))
                }
                Some(_) => continue,
                None if nearest(target, [RESOLV_CONF].into_iter()).is_some() && target != RESOLV_CONF => {
                    let message = format!("CoreDNS does not start unless the file {word} exists");
                    self.report(word, Draft::guessing(codes::SUSPICIOUS.warning(message), Some(RESOLV_CONF)));
                    continue;
                }
                None if address::is_path(target) => continue,
                None => codes::NOT_CHECKED.warning(format!("CoreDNS does not start unless the name {word} resolves")),
            };
            self.report(word, finding);
        }
    }
}
