//! The server, user and proxy that the flags and the kubeconfig choose between them.

use std::path::Path;

use http::{HeaderMap, HeaderName, HeaderValue};
use kcp_shared::hint::Fix;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    ConnectionArgs, Kubeconfig,
    address::Address,
    kubeconfig::{Cluster, Context, User},
    not_in_kubeconfig, proxy,
    tls::Trust,
};
use crate::outcome::{Failure, Result};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub(crate) struct Destination {
    /// The context, or else the server's host.
    pub name: String,
    pub namespace: String,
    pub(super) server: Address,
    pub(super) proxy: Option<Address>,
    pub(super) trust: Trust,
    pub(super) impersonation: HeaderMap,
    /// The kubeconfig's entries, with the flags laid over them.
    pub(super) cluster: Cluster,
    pub(super) user: User,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// What a pod has been given to reach its own cluster.
struct Pod {
    server: String,
    namespace: Option<String>,
}

impl Pod {
    fn around_us() -> Option<Self> {
        let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
        if !Path::new(SERVICE_ACCOUNT).join("token").is_file() {
            return None;
        }
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        let mounted = std::fs::read_to_string(Path::new(SERVICE_ACCOUNT).join("namespace")).unwrap_or_default();
        let namespace = variable("POD_NAMESPACE").or(mounted.split_whitespace().next().map(str::to_owned));
        Some(Self { server: format!("https://{host}:{port}"), namespace })
    }

    fn entries(&self, flags: &ConnectionArgs) -> (Cluster, User) {
        let certificate_authority = format!("{SERVICE_ACCOUNT}/ca.crt");
        let cluster = Cluster { server: self.server.clone(), certificate_authority, ..Cluster::default() };
        let token_file = if flags.token.is_some() { String::new() } else { format!("{SERVICE_ACCOUNT}/token") };
        (cluster, User { token_file, ..User::default() })
    }
}

impl Destination {
    /// Where kubectl would go with these flags. Like kubectl, it takes the pod that it runs in for the
    /// cluster only when nothing names another.
    pub(crate) fn choose(kubeconfig: &Kubeconfig, flags: &ConnectionArgs) -> Result<Self> {
        let context_name = flags.context.as_ref().unwrap_or(&kubeconfig.current_context);
        let context = match kubeconfig.context(context_name) {
            Some(context) => context.clone(),
            None if context_name.is_empty() => Context::default(),
            None => return Err(not_in_kubeconfig("context", context_name)),
        };
        let mut user = match &flags.user {
            Some(name) => kubeconfig.user(name).ok_or_else(|| not_in_kubeconfig("user", name))?.clone(),
            None => kubeconfig.user(&context.user).cloned().unwrap_or_default(),
        };
        let cluster_name = flags.cluster.as_ref().unwrap_or(&context.cluster);
        let pod = Pod::around_us();
        let mut cluster = match (kubeconfig.cluster(cluster_name), &pod) {
            (Some(cluster), _) => cluster.clone(),
            (None, _) if flags.server.is_some() && flags.cluster.is_none() => Cluster::default(),
            (None, _) if !cluster_name.is_empty() => return Err(not_in_kubeconfig("cluster", cluster_name)),
            (None, Some(pod)) => {
                let cluster;
                (cluster, user) = pod.entries(flags);
                cluster
            }
            (None, None) => {
                Cluster { server: variable("KUBERNETES_MASTER").ok_or_else(unconfigured)?, ..Cluster::default() }
            }
        };
        lay_over_cluster(flags, &mut cluster);
        lay_over_user(flags, &mut user);

        let mut destination = Self::new(cluster, user)?;
        if flags.server.is_none() && !context_name.is_empty() {
            destination.name.clone_from(context_name);
        }
        let of_context = Some(context.namespace).filter(|namespace| !namespace.is_empty());
        if let Some(namespace) = flags.namespace.clone().or(of_context).or(pod.and_then(|pod| pod.namespace)) {
            destination.namespace = namespace;
        }
        Ok(destination)
    }

    /// The current context of a kubeconfig that is not the user's usual one, with no flag and no fallback.
    pub(crate) fn of_current_context(kubeconfig: &Kubeconfig, name: String) -> Result<Self> {
        let current = &kubeconfig.current_context;
        let context = match kubeconfig.context(current) {
            Some(context) => context,
            None if current.is_empty() => return Err(Failure::new("the kubeconfig has no current context")),
            None => return Err(not_in_kubeconfig("context", current)),
        };
        let cluster =
            kubeconfig.cluster(&context.cluster).ok_or_else(|| not_in_kubeconfig("cluster", &context.cluster))?;
        let user = kubeconfig.user(&context.user).cloned().unwrap_or_default();
        Ok(Self { name, ..Self::new(cluster.clone(), user)? })
    }

    fn new(cluster: Cluster, mut user: User) -> Result<Self> {
        let server = Address::parse(&cluster.server).filter(|url| ["http", "https"].contains(&url.scheme.as_str()));
        let server = server.ok_or_else(|| {
            let cause = if cluster.server.is_empty() { "is missing" } else { "is not an http or https URL" };
            Failure::new(format!("the address of the API server {cause}"))
                .with_fix("write the cluster's `server`, or --server, as https://HOST:PORT")
        })?;
        let impersonation = impersonation(&user)?;
        let trust = if server.is_tls() {
            Trust::of(&cluster)?
        } else {
            // Nobody has proved who listens there, and anybody on the way can read along.
            user = User::default();
            Trust::default()
        };
        Ok(Self {
            name: server.host.clone(),
            namespace: "default".to_owned(),
            proxy: proxy::for_server(&server, &cluster.proxy_url)?,
            server,
            trust,
            impersonation,
            cluster,
            user,
        })
    }

    /// Why the server was sent no credential, if that is so.
    pub(crate) fn plain_http_advice(&self) -> Option<&'static str> {
        let advice = if self.server.has_implied_scheme {
            "start the server's address with https://; without it, it stands for plain HTTP"
        } else {
            "start the server's address with https://; no credential is sent over plain HTTP"
        };
        (!self.server.is_tls()).then_some(advice)
    }
}

/// `host:port`, and the proxy's.
impl std::fmt::Display for Destination {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.server.authority())?;
        self.proxy.iter().try_for_each(|proxy| write!(f, " through the proxy {}", proxy.authority()))
    }
}

fn unconfigured() -> Failure {
    Failure::new("no cluster is configured")
        .with_fix(Fix::of_flags("pass --kubeconfig or --context, or -f to plan from files"))
}

fn set(field: &mut String, flag: &Option<String>) {
    if let Some(value) = flag {
        field.clone_from(value);
    }
}

fn lay_over_cluster(flags: &ConnectionArgs, cluster: &mut Cluster) {
    if flags.server.is_some() {
        cluster.tls_server_name.clear();
    }
    set(&mut cluster.server, &flags.server);
    set(&mut cluster.tls_server_name, &flags.tls_server_name);
    if flags.certificate_authority.is_some() || flags.insecure_skip_tls_verify {
        cluster.certificate_authority = flags.certificate_authority.clone().unwrap_or_default();
        cluster.certificate_authority_data.clear();
        cluster.insecure_skip_tls_verify = flags.insecure_skip_tls_verify;
    }
    cluster.disable_compression |= flags.disable_compression;
}

fn lay_over_user(flags: &ConnectionArgs, user: &mut User) {
    if flags.client_certificate.is_some() {
        user.client_certificate_data.clear();
    }
    if flags.client_key.is_some() {
        user.client_key_data.clear();
    }
    set(&mut user.client_certificate, &flags.client_certificate);
    set(&mut user.client_key, &flags.client_key);
    set(&mut user.token, &flags.token);
    set(&mut user.username, &flags.username);
    set(&mut user.password, &flags.password);
    set(&mut user.as_user, &flags.as_user);
    set(&mut user.as_uid, &flags.as_uid);
    if !flags.as_group.is_empty() {
        user.as_groups.clone_from(&flags.as_group);
    }
}

fn impersonation(user: &User) -> Result<HeaderMap> {
    let single = [("user".to_owned(), &user.as_user), ("uid".to_owned(), &user.as_uid)];
    let mut wanted: Vec<_> = single.into_iter().filter(|(_, value)| !value.is_empty()).collect();
    wanted.extend(user.as_groups.iter().map(|group| ("group".to_owned(), group)));
    for (key, values) in &user.as_user_extra {
        const ESCAPED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
        wanted.extend(values.iter().map(|value| (format!("extra-{}", utf8_percent_encode(key, ESCAPED)), value)));
    }
    if user.as_user.is_empty() && !wanted.is_empty() {
        return Err(Failure::new("a group or UID cannot be impersonated without a user").with_fix("add --as"));
    }
    let mut headers = HeaderMap::new();
    for (suffix, value) in wanted {
        let name = HeaderName::try_from(format!("impersonate-{suffix}")).ok();
        let (name, value) = name.zip(HeaderValue::try_from(value).ok()).ok_or_else(|| {
            Failure::new(format!("the {suffix} to impersonate holds a line break or another control character"))
        })?;
        headers.append(name, value);
    }
    Ok(headers)
}
