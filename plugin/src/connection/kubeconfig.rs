//! Kubeconfig files, read and merged as kubectl does. As there, an empty value is no value.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use itertools::Itertools;
use kcp_shared::{
    hint::{Command, Fix},
    kubernetes::view_of,
    yaml,
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    files,
    outcome::{Failure, Result},
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct Kubeconfig {
    pub(super) current_context: String,
    contexts: Vec<Entry>,
    clusters: Vec<Entry>,
    users: Vec<Entry>,
}

/// An item of any of the three lists, which fills in the field of its own kind.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    name: String,
    context: Context,
    cluster: Cluster,
    user: User,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Context {
    pub cluster: String,
    pub user: String,
    pub namespace: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Cluster {
    pub server: String,
    pub tls_server_name: String,
    pub insecure_skip_tls_verify: bool,
    pub certificate_authority: String,
    pub certificate_authority_data: String,
    pub proxy_url: String,
    pub disable_compression: bool,
    pub extensions: Vec<Value>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct User {
    pub client_certificate: String,
    pub client_certificate_data: String,
    pub client_key: String,
    pub client_key_data: String,
    pub token: String,
    #[serde(rename = "tokenFile")]
    pub token_file: String,
    pub username: String,
    pub password: String,
    #[serde(rename = "as")]
    pub as_user: String,
    pub as_uid: String,
    pub as_groups: Vec<String>,
    pub as_user_extra: BTreeMap<String, Vec<String>>,
    pub auth_provider: Option<AuthProvider>,
    pub exec: Option<Exec>,
    /// The file that the user is in, and their name there.
    #[serde(skip)]
    pub origin: Option<(PathBuf, String)>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct AuthProvider {
    pub name: String,
    pub config: BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Exec {
    pub api_version: String,
    pub command: String,
    pub args: Vec<String>,
    pub env: Vec<Variable>,
    pub install_hint: String,
    pub provide_cluster_info: bool,
    pub interactive_mode: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Variable {
    pub name: String,
    pub value: String,
}

/// `what` is `context`, `cluster` or `user`.
pub(crate) fn not_in_kubeconfig(what: &str, name: &str) -> Failure {
    let list = Command::kubectl(["config", &format!("get-{what}s")]);
    let fix = Fix::quoting("", list, " lists those that it has");
    Failure::new(format!("the kubeconfig has no {what} `{name}`")).with_fix(fix)
}

impl User {
    /// Whether asking again may give another credential.
    pub(crate) fn is_renewable(&self) -> bool {
        let files = [&self.token_file, &self.client_certificate];
        self.exec.is_some() || self.auth_provider.is_some() || files.iter().any(|file| !file.is_empty())
    }
}

impl Kubeconfig {
    /// The files of `$KUBECONFIG` that exist, or else `~/.kube/config`.
    pub(crate) fn from_environment() -> Result<Self> {
        let paths: Vec<_> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => std::env::split_paths(&list).collect(),
            None => std::env::home_dir().map(|home| home.join(".kube").join("config")).into_iter().collect(),
        };
        // A file in a folder that may not be entered is an error, or the next file's cluster would be used.
        let is_missing = |path: &Path| path.metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound);
        let mut merged = Self::default();
        for path in paths.iter().filter(|path| !is_missing(path)) {
            let file = Self::read(path)?;
            if merged.current_context.is_empty() {
                merged.current_context = file.current_context;
            }
            // Lookups find the first entry of a name.
            merged.contexts.extend(file.contexts);
            merged.clusters.extend(file.clusters);
            merged.users.extend(file.users);
        }
        Ok(merged)
    }

    pub(crate) fn read(path: &Path) -> Result<Self> {
        let mut kubeconfig = Self::parse(&files::read_text(path)?).map_err(|cause| {
            Failure::new(format!("cannot use the kubeconfig {}: {cause}", path.display()))
                .with_fix("correct the file, or pass -f to plan from files")
        })?;
        let folder = path.parent().unwrap_or(path);
        let resolve = |file: &mut String| {
            if !file.is_empty() {
                *file = folder.join(&file).to_string_lossy().into_owned();
            }
        };
        kubeconfig.clusters.iter_mut().for_each(|entry| resolve(&mut entry.cluster.certificate_authority));
        for Entry { name, user, .. } in &mut kubeconfig.users {
            [&mut user.client_certificate, &mut user.client_key, &mut user.token_file].into_iter().for_each(resolve);
            // A bare name is looked for on the PATH.
            if let Some(exec) = &mut user.exec
                && exec.command.contains(std::path::is_separator)
            {
                resolve(&mut exec.command);
            }
            user.origin = Some((path.to_owned(), name.clone()));
        }
        Ok(kubeconfig)
    }

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let documents = yaml::documents(text).map_err(|error| error.to_string())?;
        let Some(document) = documents.into_iter().next() else { return Ok(Self::default()) };
        if !document.is_object() || document["kind"].as_str().is_some_and(|kind| !["Config", ""].contains(&kind)) {
            return Err("it is not a kubeconfig".to_owned());
        }
        let kubeconfig: Self = view_of(&document)?;
        for (what, entries) in
            [("context", &kubeconfig.contexts), ("cluster", &kubeconfig.clusters), ("user", &kubeconfig.users)]
        {
            if let Some(name) = entries.iter().map(|entry| &entry.name).duplicates().next() {
                return Err(format!("it has the {what} `{name}` twice"));
            }
        }
        Ok(kubeconfig)
    }

    pub(crate) fn context_names(&self) -> BTreeSet<&str> {
        self.contexts.iter().map(|entry| entry.name.as_str()).collect()
    }

    pub(super) fn context(&self, name: &str) -> Option<&Context> {
        self.contexts.iter().find(|entry| entry.name == name).map(|entry| &entry.context)
    }

    pub(super) fn cluster(&self, name: &str) -> Option<&Cluster> {
        self.clusters.iter().find(|entry| entry.name == name).map(|entry| &entry.cluster)
    }

    pub(super) fn user(&self, name: &str) -> Option<&User> {
        self.users.iter().find(|entry| entry.name == name).map(|entry| &entry.user)
    }

    /// The first field that would run a command, or read a file, on this machine.
    pub(crate) fn local_field(&self) -> Option<&'static str> {
        if self.clusters.iter().any(|entry| !entry.cluster.certificate_authority.is_empty()) {
            return Some("certificate-authority");
        }
        let mut of_users = self.users.iter().flat_map(|Entry { user, .. }| {
            [
                ("exec", user.exec.is_some()),
                ("auth-provider", user.auth_provider.is_some()),
                ("tokenFile", !user.token_file.is_empty()),
                ("client-certificate", !user.client_certificate.is_empty()),
                ("client-key", !user.client_key.is_empty()),
            ]
        });
        of_users.find_map(|(field, is_set)| is_set.then_some(field))
    }
}
