//! kubectl's connection flags.

use std::{path::PathBuf, time::Duration};

use clap::{
    ArgAction, Args,
    builder::{OsStringValueParser, TypedValueParser},
};
use kcp_shared::{duration, hint::Flag};

use super::Kubeconfig;
use crate::outcome::Result;

#[derive(Args, Clone)]
#[command(next_help_heading = "Connection")]
pub(crate) struct ConnectionArgs {
    /// The kubeconfig file [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE", value_parser = OsStringValueParser::new().map(PathBuf::from))]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig cluster
    #[arg(long, global = true, value_name = "NAME")]
    pub(super) cluster: Option<String>,
    /// The kubeconfig user
    #[arg(long, global = true, value_name = "NAME")]
    pub(super) user: Option<String>,
    /// The namespace
    #[arg(short, long, global = true, value_name = "NAME")]
    pub namespace: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub(super) as_user: Option<String>,
    /// A group to impersonate (repeatable)
    #[arg(long, global = true, value_name = "GROUP")]
    pub(super) as_group: Vec<String>,
    /// The UID to impersonate
    #[arg(long, global = true, value_name = "UID")]
    pub(super) as_uid: Option<String>,
    /// How long one request may take; 0 is no limit
    #[arg(long, global = true, default_value = "30s", value_parser = duration::of_flag, value_name = "DURATION")]
    pub request_timeout: Duration,
    /// The API server's URL
    #[arg(short, long, global = true, value_name = "URL")]
    pub(super) server: Option<String>,
    /// A bearer token
    #[arg(long, global = true, allow_hyphen_values = true)]
    pub(super) token: Option<String>,
    /// The user for basic authentication
    #[arg(long, global = true, hide = true)]
    pub(super) username: Option<String>,
    /// The password for basic authentication
    #[arg(long, global = true, hide = true, allow_hyphen_values = true)]
    pub(super) password: Option<String>,
    /// The file of the authority that signed the server's certificate
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) certificate_authority: Option<String>,
    /// A client certificate file
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) client_certificate: Option<String>,
    /// The client certificate's key file
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) client_key: Option<String>,
    /// The name to expect in the server's certificate
    #[arg(long, global = true, value_name = "NAME")]
    pub(super) tls_server_name: Option<String>,
    /// Do not verify the server's certificate
    #[arg(long, global = true, default_value_t, hide_default_value = true, default_missing_value = "true", num_args = 0..=1, require_equals = true, action = ArgAction::Set, value_name = "BOOL")]
    pub(super) insecure_skip_tls_verify: bool,
    /// Do not ask the server to compress its replies
    #[arg(long, global = true, default_value_t, hide_default_value = true, default_missing_value = "true", num_args = 0..=1, require_equals = true, action = ArgAction::Set, value_name = "BOOL")]
    pub(super) disable_compression: bool,
    /// From 6 on, print each request's method, URL and status
    #[arg(short, long = "v", global = true, default_value_t, hide_default_value = true, value_name = "LEVEL")]
    pub(super) verbosity: u8,
    /// kubectl's flags for its own cache, preferences and logs, which wrappers pass to every command
    #[arg(long = "cache-dir", aliases = ["kuberc", "vmodule", "log-flush-frequency"], global = true, hide = true)]
    _for_kubectl_itself: Vec<String>,
}

impl ConnectionArgs {
    /// A script passes `--context "$CONTEXT"` whether or not it has one.
    pub(crate) fn drop_empty_values(&mut self) {
        self.kubeconfig.take_if(|path| path.as_os_str().is_empty());
        for flag in [
            &mut self.context,
            &mut self.cluster,
            &mut self.user,
            &mut self.namespace,
            &mut self.as_user,
            &mut self.as_uid,
            &mut self.server,
            &mut self.token,
            &mut self.username,
            &mut self.password,
            &mut self.certificate_authority,
            &mut self.client_certificate,
            &mut self.client_key,
            &mut self.tls_server_name,
        ] {
            flag.take_if(|value| value.is_empty());
        }
    }

    pub(crate) fn read_kubeconfig(&self) -> Result<Kubeconfig> {
        self.kubeconfig.as_deref().map_or_else(Kubeconfig::from_environment, Kubeconfig::read)
    }

    /// Whether neither a flag nor a kubeconfig names a cluster.
    pub(crate) fn is_unconfigured(&self) -> bool {
        let flags = [&self.context, &self.cluster, &self.server];
        flags.iter().all(|flag| flag.is_none())
            && self.read_kubeconfig().is_ok_and(|config| config.current_context.is_empty())
    }

    /// These flags but `-n` for a hint, so that pasting it reaches the same cluster as the
    /// same user.
    pub(crate) fn as_flags(&self) -> Vec<Flag> {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.display().to_string());
        let single = [
            ("--kubeconfig", &kubeconfig),
            ("--context", &self.context),
            ("--cluster", &self.cluster),
            ("--user", &self.user),
            ("--as", &self.as_user),
            ("--as-uid", &self.as_uid),
            ("--server", &self.server),
            ("--certificate-authority", &self.certificate_authority),
            ("--client-certificate", &self.client_certificate),
            ("--client-key", &self.client_key),
            ("--tls-server-name", &self.tls_server_name),
            ("--token", &self.token),
            ("--username", &self.username),
            ("--password", &self.password),
        ];
        let given = single.into_iter().filter_map(|(flag, value)| Some(Flag::new(flag, value.as_ref()?)));
        let groups = self.as_group.iter().map(|group| Flag::new("--as-group", group));
        let insecure =
            self.insecure_skip_tls_verify.then_some(Flag { name: "--insecure-skip-tls-verify=true", value: None });
        given.chain(groups).chain(insecure).collect()
    }
}
