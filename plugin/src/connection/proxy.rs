//! Chooses the proxy for a server, by the rules that every Go program follows.

use std::net::IpAddr;

use ipnet::IpNet;

use super::address::Address;
use crate::outcome::{Failure, Result};

/// The kubeconfig's `proxy-url` if it has one, whatever `NO_PROXY` says, or else the environment's.
pub(crate) fn for_server(server: &Address, proxy_url: &str) -> Result<Option<Address>> {
    if !proxy_url.is_empty() {
        return parse(proxy_url, "the kubeconfig's `proxy-url`").map(Some);
    }
    let Some((name, url)) = variable(if server.is_tls() { "HTTPS_PROXY" } else { "HTTP_PROXY" }) else {
        return Ok(None);
    };
    let exceptions = variable("NO_PROXY").map(|(_, list)| list).unwrap_or_default();
    if is_reached_directly(&server.host, server.port(), &exceptions) {
        return Ok(None);
    }
    parse(&url, &name).map(Some)
}

/// The name and value of the variable, in upper or else lower case.
fn variable(name: &str) -> Option<(String, String)> {
    [name.to_owned(), name.to_lowercase()].into_iter().find_map(|name| {
        let value = std::env::var(&name).ok().filter(|value| !value.is_empty())?;
        Some((name, value))
    })
}

fn parse(url: &str, origin: &str) -> Result<Address> {
    let Some(proxy) = Address::parse(url) else {
        return Err(Failure::new(format!("{origin} is not a URL"))
            .with_fix("write it as http://HOST:PORT, and percent-encode any signs in a password"));
    };
    if !["http", "https", "socks5", "socks5h"].contains(&proxy.scheme.as_str()) {
        return Err(Failure::new(format!("{origin} is a {} proxy, which is not supported", proxy.scheme))
            .with_fix("use an http, https or socks5 proxy"));
    }
    Ok(proxy)
}

fn is_reached_directly(host: &str, port: u16, exceptions: &str) -> bool {
    let host = host.trim_matches(['[', ']']);
    let ip = host.parse::<IpAddr>().ok().map(|ip| ip.to_canonical());
    if host == "localhost" || ip.is_some_and(|ip| ip.is_loopback()) {
        return true;
    }
    let (host, exceptions) = (host.to_lowercase(), exceptions.to_lowercase());
    exceptions.split(',').map(str::trim).any(|exception| {
        if exception == "*" {
            return true;
        }
        if let Ok(network) = exception.parse::<IpNet>() {
            return ip.is_some_and(|ip| network.contains(&ip));
        }
        let (pattern, wanted_port) = split_port(exception);
        let is_same_host = match ip {
            Some(ip) => pattern.parse::<IpAddr>().is_ok_and(|listed| listed.to_canonical() == ip),
            None => is_in_domain(&host, pattern),
        };
        is_same_host && (wanted_port.is_empty() || wanted_port == port.to_string())
    })
}

/// The port is empty if there is none, as in a bare IPv6 address.
fn split_port(entry: &str) -> (&str, &str) {
    let bracketed = entry.strip_prefix('[').and_then(|rest| rest.split_once("]:"));
    bracketed.or(entry.split_once(':').filter(|(_, port)| !port.contains(':'))).unwrap_or((entry, ""))
}

/// `.example.com` and `*.example.com` stand for the names below it, and `example.com` for itself too.
fn is_in_domain(host: &str, pattern: &str) -> bool {
    match pattern.strip_prefix("*.").or(pattern.strip_prefix('.')) {
        Some(parent) => host.ends_with(&format!(".{parent}")),
        None => !pattern.is_empty() && (host == pattern || host.ends_with(&format!(".{pattern}"))),
    }
}
