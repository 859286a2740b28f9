//! kubectl's connection flags, laid over the kubeconfig as kubectl lays them.

use std::{path::PathBuf, sync::Arc, time::Duration};

use clap::Args;
use kcp_shared::text::shell_word;
use kube::config::{
    Config, Context, KubeConfigOptions, Kubeconfig, KubeconfigError, NamedAuthInfo, NamedCluster, NamedContext,
};

use super::{Cluster, Inner};
use crate::{
    arguments::duration,
    outcome::{Failure, Result, causes},
};

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionArgs {
    /// The kubeconfig file [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig cluster
    #[arg(long, global = true, value_name = "NAME")]
    cluster: Option<String>,
    /// The kubeconfig user
    #[arg(long, global = true, value_name = "NAME")]
    user: Option<String>,
    /// The namespace
    #[arg(short, long, global = true, value_name = "NAME")]
    pub namespace: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    as_user: Option<String>,
    /// A group to impersonate (repeatable)
    #[arg(long, global = true, value_name = "GROUP")]
    as_group: Vec<String>,
    /// The UID to impersonate
    #[arg(long, global = true, value_name = "UID")]
    as_uid: Option<String>,
    /// How long one request may take; 0 is no limit
    #[arg(long, global = true, default_value = "30s", value_parser = duration, value_name = "DURATION")]
    pub request_timeout: Duration,
    /// The API server's URL
    #[arg(short, long, global = true, value_name = "URL")]
    server: Option<String>,
    /// A bearer token
    #[arg(long, global = true)]
    token: Option<String>,
    /// The file of the authority that signed the server's certificate
    #[arg(long, global = true, value_name = "FILE")]
    certificate_authority: Option<String>,
    /// A client certificate file
    #[arg(long, global = true, value_name = "FILE")]
    client_certificate: Option<String>,
    /// The client certificate's key file
    #[arg(long, global = true, value_name = "FILE")]
    client_key: Option<String>,
    /// The name to expect in the server's certificate
    #[arg(long, global = true, value_name = "NAME")]
    tls_server_name: Option<String>,
    /// Do not verify the server's certificate
    #[arg(long, global = true, default_missing_value = "true", num_args = 0..=1, require_equals = true, value_name = "BOOL")]
    insecure_skip_tls_verify: Option<bool>,
}

pub fn unusable_kubeconfig(error: &KubeconfigError) -> Failure {
    let cause = match error {
        // The parser quotes the lines around a fault, and a kubeconfig's lines are credentials.
        KubeconfigError::Parse(_) => "it is not valid YAML, or not a kubeconfig".to_owned(),
        other => causes(other),
    };
    Failure::new(format!("cannot use the kubeconfig: {cause}"))
        .with_fix("check it with `kubectl config view`, or pass -f to plan from files")
}

/// `what` is `context`, `cluster` or `user`.
pub fn not_in_kubeconfig(what: &str, name: &str) -> Failure {
    Failure::new(format!("the kubeconfig has no {what} `{name}`"))
        .with_fix(format!("`kubectl config get-{what}s` lists those that it has"))
}

impl ConnectionArgs {
    /// As with kubectl, a file that is missing counts as empty unless `--kubeconfig` names it.
    pub fn read_kubeconfig(&self) -> Result<Kubeconfig> {
        if let Some(path) = &self.kubeconfig {
            return Kubeconfig::read_from(path).map_err(|error| unusable_kubeconfig(&error));
        }
        let paths: Vec<_> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => std::env::split_paths(&list).collect(),
            None => std::env::home_dir().map(|home| home.join(".kube").join("config")).into_iter().collect(),
        };
        let mut files = paths.iter().filter(|path| path.exists());
        files
            .try_fold(Kubeconfig::default(), |merged, path| merged.merge(Kubeconfig::read_from(path)?))
            .map_err(|error| unusable_kubeconfig(&error))
    }

    /// Whether neither a flag nor a kubeconfig names a cluster.
    pub fn is_unconfigured(&self) -> bool {
        let flags = [&self.context, &self.cluster, &self.server];
        flags.iter().all(|flag| flag.is_none())
            && self.read_kubeconfig().is_ok_and(|config| config.current_context.unwrap_or_default().is_empty())
    }

    /// These flags but `-n` as words for a hint, so that pasting it reaches the same cluster as the
    /// same user.
    pub fn as_flags(&self) -> String {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.display().to_string());
        let single = [
            ("kubeconfig", &kubeconfig),
            ("context", &self.context),
            ("cluster", &self.cluster),
            ("user", &self.user),
            ("as", &self.as_user),
            ("as-uid", &self.as_uid),
            ("server", &self.server),
            ("certificate-authority", &self.certificate_authority),
            ("client-certificate", &self.client_certificate),
            ("client-key", &self.client_key),
            ("tls-server-name", &self.tls_server_name),
        ];
        let given = single.into_iter().filter_map(|(flag, value)| Some((flag, value.as_ref()?)));
        let groups = self.as_group.iter().map(|group| ("as-group", group));
        let mut words: Vec<_> =
            given.chain(groups).map(|(flag, value)| format!("--{flag} {}", shell_word(value))).collect();
        words.extend(self.insecure_skip_tls_verify.map(|skip| format!("--insecure-skip-tls-verify={skip}")));
        words.extend(self.token.as_ref().map(|_| "--token \"$TOKEN\"".to_owned()));
        words.join(" ")
    }

    pub async fn connect(&self) -> Result<Cluster> {
        self.connect_to(&self.read_kubeconfig()?, self.context.as_deref()).await
    }

    /// Connects to `context`, or the current one.
    pub async fn connect_to(&self, kubeconfig: &Kubeconfig, context: Option<&str>) -> Result<Cluster> {
        let name = context.or(kubeconfig.current_context.as_deref()).filter(|name| !name.is_empty());
        let mut chosen = match name {
            Some(name) => kubeconfig
                .contexts
                .iter()
                .find(|named| named.name == name)
                .ok_or_else(|| not_in_kubeconfig("context", name))?
                .context
                .clone()
                .unwrap_or_default(),
            None => Context::default(),
        };
        chosen.cluster = self.cluster.clone().unwrap_or(chosen.cluster);
        chosen.user = self.user.clone().or(chosen.user);
        let cluster = kubeconfig
            .clusters
            .iter()
            .find(|named| named.name == chosen.cluster)
            .and_then(|named| named.cluster.clone());
        let user = kubeconfig
            .auth_infos
            .iter()
            .find(|named| Some(&named.name) == chosen.user.as_ref())
            .and_then(|named| named.auth_info.clone());
        if let (Some(name), None) = (&self.user, &user) {
            return Err(not_in_kubeconfig("user", name));
        }

        let mut config = match cluster {
            None if self.server.is_none() && !chosen.cluster.is_empty() => {
                return Err(not_in_kubeconfig("cluster", &chosen.cluster));
            }
            None if self.server.is_none() => Config::incluster().map_err(|_| {
                Failure::new("no cluster is configured")
                    .with_fix("pass --kubeconfig or --context, or -f to plan from files")
            })?,
            cluster => {
                let only = self.overlay(chosen, cluster.unwrap_or_default(), user.unwrap_or_default());
                Config::from_custom_kubeconfig(only, &KubeConfigOptions::default())
                    .await
                    .map_err(|error| unusable_kubeconfig(&error))?
            }
        };
        let credentials = &mut config.auth_info;
        if let Some(token) = &self.token {
            (credentials.token, credentials.token_file) = (Some(token.as_str().into()), None);
            (credentials.exec, credentials.auth_provider, credentials.username) = (None, None, None);
        }
        credentials.impersonate = self.as_user.clone().or(credentials.impersonate.take());
        credentials.impersonate_uid = self.as_uid.clone().or(credentials.impersonate_uid.take());
        if !self.as_group.is_empty() {
            credentials.impersonate_groups = Some(self.as_group.clone());
        }
        if credentials.impersonate.is_none() && (self.as_uid.is_some() || !self.as_group.is_empty()) {
            return Err(Failure::new("a group or UID cannot be impersonated without a user").with_fix("add --as"));
        }
        config.default_namespace = self.namespace.clone().unwrap_or(config.default_namespace);
        let name = name.filter(|_| self.server.is_none()).or(config.cluster_url.host()).unwrap_or_default().to_owned();
        Cluster::from_config(config, name, self.request_timeout)
    }

    /// A kubeconfig of one context, with the flags applied.
    fn overlay(
        &self,
        context: Context,
        mut cluster: kube::config::Cluster,
        mut user: kube::config::AuthInfo,
    ) -> Kubeconfig {
        if let Some(server) = &self.server {
            cluster.server = Some(if server.contains("://") { server.clone() } else { format!("https://{server}") });
            cluster.tls_server_name = None;
        }
        cluster.tls_server_name = self.tls_server_name.clone().or(cluster.tls_server_name);
        if self.certificate_authority.is_some() || self.insecure_skip_tls_verify == Some(true) {
            (cluster.certificate_authority, cluster.certificate_authority_data) =
                (self.certificate_authority.clone(), None);
            cluster.insecure_skip_tls_verify = None;
        }
        cluster.insecure_skip_tls_verify = self.insecure_skip_tls_verify.or(cluster.insecure_skip_tls_verify);
        if self.client_certificate.is_some() {
            (user.client_certificate, user.client_certificate_data) = (self.client_certificate.clone(), None);
        }
        if self.client_key.is_some() {
            (user.client_key, user.client_key_data) = (self.client_key.clone(), None);
        }
        let name = || "chosen".to_owned();
        Kubeconfig {
            current_context: Some(name()),
            contexts: vec![NamedContext {
                name: name(),
                context: Some(Context { cluster: name(), user: Some(name()), ..context }),
                ..Default::default()
            }],
            clusters: vec![NamedCluster { name: name(), cluster: Some(cluster), ..Default::default() }],
            auth_infos: vec![NamedAuthInfo { name: name(), auth_info: Some(user), ..Default::default() }],
            ..Kubeconfig::default()
        }
    }
}

impl Cluster {
    pub fn from_config(mut config: Config, name: String, request_timeout: Duration) -> Result<Self> {
        // Retries are ours, so that they end with the command's deadline.
        config.default_retry = false;
        let server = config.cluster_url.authority().map_or("", |authority| authority.as_str());
        let server = server.rsplit('@').next().unwrap_or(server).to_owned();
        let client = super::transport::client(config).map_err(|error| {
            let message = format!("cannot set up a connection to {server}: {}", super::request::describe(&error));
            Failure::new(message).with_fix("check that `kubectl version` works with the same flags")
        })?;
        let request_timeout = if request_timeout.is_zero() { Duration::MAX } else { request_timeout };
        Ok(Self(Arc::new(Inner { client, name, server, request_timeout, served_versions: Default::default() })))
    }
}
