//! The command line.

use std::{
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use clap::{ArgAction, Parser, ValueEnum};
use kcp_shared::{admission::Guarded, duration};

/// An admission webhook that stops the edits that would take cluster DNS down.
#[derive(Debug, Parser)]
#[command(name = "kcp-webhook", version)]
pub(crate) struct Options {
    /// Where to serve /validate and /mutate, over TLS
    #[arg(long, value_name = "ADDR", default_value = ":8443", value_parser = address)]
    pub listen: SocketAddr,

    /// Where to serve /healthz, /readyz and /metrics, over plain HTTP
    #[arg(long, value_name = "ADDR", default_value = ":8080", value_parser = address)]
    pub admin_listen: SocketAddr,

    /// The cluster to read [default: the pod's own; outside a pod, none]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// What to do about a write that breaks a rule
    #[arg(long, value_enum, default_value = "enforce", env = "KCP_MODE")]
    pub mode: Mode,

    /// Keep CoreDNS's control-plane tolerations right when its pod template changes
    #[arg(long, value_name = "BOOL", default_value = "true", action = ArgAction::Set, env = "KCP_PATCH_TOLERATIONS")]
    pub patch_tolerations: bool,

    /// Data on newer CoreDNS releases, as for `kubectl kcp --data`
    #[arg(long, value_name = "FILE")]
    pub data: Option<PathBuf>,

    /// How long to keep accepting connections after SIGTERM, while the Service stops sending them
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration::of_flag)]
    pub shutdown_delay: Duration,

    /// The namespace of CoreDNS
    #[arg(long, value_name = "NAME", default_value = "kube-system", value_parser = object_name, help_heading = "Guarded objects")]
    pub coredns_namespace: String,

    /// The name of its Deployment
    #[arg(long, value_name = "NAME", default_value = "coredns", value_parser = object_name, help_heading = "Guarded objects")]
    pub coredns_deployment: String,

    /// The ConfigMaps that hold its Corefile and what that imports, without any hash that Kustomize adds
    #[arg(long, value_name = "NAMES", default_value = "coredns,coredns-custom", value_delimiter = ',', value_parser = object_name, help_heading = "Guarded objects")]
    pub coredns_config_maps: Vec<String>,

    /// Its Service, to warn of a Corefile that forwards to itself
    #[arg(long, value_name = "NAME", default_value = "kube-dns", value_parser = object_name, help_heading = "Guarded objects")]
    pub coredns_service: String,

    /// A PEM certificate or chain, read again when it changes [default: issue and renew one]
    #[arg(long, value_name = "FILE", requires = "tls_private_key_file", help_heading = "Certificates")]
    pub tls_cert_file: Option<PathBuf>,

    /// The PEM key of --tls-cert-file
    #[arg(long, value_name = "FILE", requires = "tls_cert_file", help_heading = "Certificates")]
    pub tls_private_key_file: Option<PathBuf>,

    /// The name of the webhook's Service and of its two registrations. Its Secret is NAME-tls
    #[arg(long, value_name = "NAME", default_value = "kcp-webhook", value_parser = object_name, help_heading = "Certificates")]
    pub service_name: String,

    /// The namespace of that Service and Secret
    #[arg(long, value_name = "NAME", default_value = "kcp-system", value_parser = object_name, help_heading = "Certificates")]
    pub service_namespace: String,

    /// How long an issued certificate is valid. It is renewed when a third of that is left
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = lifetime, help_heading = "Certificates")]
    pub certificate_lifetime: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Mode {
    /// Deny and patch
    Enforce,
    /// Admit everything unchanged, and warn of what would have been denied or patched
    Warn,
}

impl Options {
    pub(crate) fn guarded(&self) -> Guarded {
        Guarded {
            namespace: self.coredns_namespace.clone(),
            deployment: self.coredns_deployment.clone(),
            config_maps: self.coredns_config_maps.clone(),
        }
    }
}

/// `:PORT` is every address of both families.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let host = if text.starts_with(':') { "[::]" } else { "" };
    format!("{host}{text}").parse().map_err(|_| "expected IP:PORT or :PORT, such as 127.0.0.1:8443")
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    let sensible = Duration::from_secs(10)..=Duration::from_hours(876_000);
    let lifetime = duration::of_flag(text)?;
    if sensible.contains(&lifetime) { Ok(lifetime) } else { Err("expected between 10s and 876000h") }
}

/// These names go into URLs, field selectors and a CEL expression.
fn object_name(text: &str) -> Result<String, &'static str> {
    let allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.');
    if text.starts_with(char::is_alphanumeric) && text.bytes().all(allowed) {
        Ok(text.to_owned())
    } else {
        Err("expected a Kubernetes name: lower-case letters, digits, `-` and `.`")
    }
}

/// Reads UTF-8, or the UTF-16 that a byte-order mark announces.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    match encoding_rs::UTF_8.decode(&std::fs::read(path)?) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(io::Error::other("it is not UTF-8 text")),
    }
}
