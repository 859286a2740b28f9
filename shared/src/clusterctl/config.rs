//! `clusterctl.yaml` and the environment.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{CERT_MANAGER, Provider, Type, Wanted, images::Overrides, repository::Repository, variables::Template};
use crate::{kubernetes::view_of, table, yaml};

/// Has no `Debug`, as it holds credentials.
#[derive(Clone, Default)]
pub struct Config {
    environment: BTreeMap<String, String>,
    /// The file's plain keys, in lower case.
    variables: BTreeMap<String, String>,
    providers: BTreeMap<Provider, String>,
    cert_manager: CertManager,
    pub images: Overrides,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Sections {
    providers: Vec<Entry>,
    cert_manager: CertManager,
    images: Overrides,
}

#[derive(Deserialize)]
#[serde(expecting = "a map of `name`, `type` and `url`")]
struct Entry {
    name: String,
    #[serde(rename = "type")]
    kind: Type,
    url: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, expecting = "a map with keys such as `url` and `version`")]
struct CertManager {
    url: String,
    version: String,
    timeout: String,
    #[serde(rename = "externallyprovisioned")]
    externally_provisioned: String,
}

/// clusterctl ignores the case of keys, reads every scalar as text, and takes `null` as not set.
fn loosen(value: Value) -> Value {
    match value {
        Value::Object(map) => {
            let entries = map.into_iter().filter(|(_, value)| !value.is_null());
            entries.map(|(key, value)| (key.to_lowercase(), loosen(value))).collect::<Map<_, _>>().into()
        }
        Value::Array(items) => items.into_iter().map(loosen).collect(),
        Value::Bool(_) | Value::Number(_) => value.to_string().into(),
        Value::Null | Value::String(_) => value,
    }
}

impl Config {
    /// `text` is the file, in YAML or JSON; empty if there is none.
    pub fn parse(text: &str, environment: BTreeMap<String, String>) -> Result<Self, String> {
        let file = match loosen(yaml::settings(text).map_err(|error| error.to_string())?) {
            Value::Null => Value::Object(Map::new()),
            file @ Value::Object(_) => file,
            _ => return Err("expected keys and values at the top".to_owned()),
        };
        let Sections { providers, cert_manager, images } = view_of(&file)?;
        let providers = providers.into_iter().map(|entry| Ok((Provider::new(entry.kind, &entry.name)?, entry.url)));
        let plain = file.as_object().into_iter().flatten();
        let config = Self {
            environment,
            variables: plain.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect(),
            providers: providers.collect::<Result<_, String>>()?,
            cert_manager,
            images,
        };
        config.externally_provisioned().ok_or("`cert-manager.externallyProvisioned` should be true or false")?;
        Ok(config)
    }

    /// The environment beats the file, even with an empty value.
    pub fn variable(&self, name: &str) -> Option<&str> {
        let from_environment = self.environment(&name.to_uppercase().replace('-', "_"));
        from_environment.or_else(|| self.variables.get(&name.to_lowercase()).map(String::as_str))
    }

    pub fn environment(&self, name: &str) -> Option<&str> {
        self.environment.get(name).map(String::as_str)
    }

    /// URLs and folders take variables from the environment alone.
    fn expand(&self, text: &str) -> Result<String, String> {
        let template = Template::parse(text).map_err(|error| error.reason.to_owned())?;
        let lookup = |name: &str| self.environment(name);
        match Template::missing([&template], &lookup)[..] {
            [] => Ok(template.render(&lookup)),
            ref names => Err(format!("the environment does not set {}", names.join(", "))),
        }
    }

    fn locate(&self, url: &str, label: &str) -> Result<Repository, String> {
        let repository = self.expand(url).and_then(|url| Repository::parse(url.trim(), label));
        repository.map_err(|cause| format!("the URL of {label} in clusterctl.yaml cannot be used: {cause}"))
    }

    pub fn repository(&self, provider: &Provider) -> Result<Repository, String> {
        let built_in = || built_in().find(|(known, _)| known == provider).map(|(_, url)| url);
        let url = self.providers.get(provider).cloned().or_else(built_in).ok_or_else(|| self.unknown(provider))?;
        self.locate(&url, &provider.to_string())
    }

    fn unknown(&self, provider: &Provider) -> String {
        let known = built_in().map(|(known, _)| known).chain(self.providers.keys().cloned());
        let distance = |known: &Provider| strsim::damerau_levenshtein(&known.name, &provider.name);
        let nearest = known.min_by_key(|known| (distance(known), known.kind != provider.kind));
        let hint = nearest
            .filter(|known| distance(known) <= 2)
            .map(|known| format!("; did you mean --{} {}?", known.kind.flag(), known.name));
        format!("{provider} is neither built in nor under `providers` in clusterctl.yaml{}", hint.unwrap_or_default())
    }

    pub(crate) fn cert_manager_repository(&self) -> Result<Repository, String> {
        let url = self.cert_manager.url.as_str();
        self.locate(if url.is_empty() { super::fact(CERT_MANAGER)[1] } else { url }, CERT_MANAGER)
    }

    /// As in clusterctl, the version in cert-manager's URL plays no part.
    pub(crate) fn cert_manager_version(&self) -> Result<Wanted, String> {
        let version = self.cert_manager.version.as_str();
        let version = if version.is_empty() { super::fact(CERT_MANAGER)[0] } else { version };
        version.parse().map_err(|cause| format!("`cert-manager.version` in clusterctl.yaml: {cause}"))
    }

    /// How long to wait for cert-manager, as a Go duration.
    pub fn cert_manager_timeout(&self) -> Option<&str> {
        Some(self.cert_manager.timeout.as_str()).filter(|timeout| !timeout.is_empty())
    }

    fn externally_provisioned(&self) -> Option<bool> {
        match self.cert_manager.externally_provisioned.to_lowercase().as_str() {
            "true" | "t" | "1" => Some(true),
            "false" | "f" | "0" | "" => Some(false),
            _ => None,
        }
    }

    pub(crate) fn cert_manager_is_external(&self) -> bool {
        self.externally_provisioned() == Some(true)
    }

    pub fn overrides_folder(&self) -> Result<Option<String>, String> {
        let folder = self.variable("overridesFolder").filter(|folder| !folder.trim().is_empty());
        folder.map(|folder| self.expand(folder).map_err(|cause| format!("`overridesFolder`: {cause}"))).transpose()
    }
}

fn built_in() -> impl Iterator<Item = (Provider, String)> {
    table::rows(include_str!("../../data/clusterctl/providers.txt")).map(|row| {
        let kind = serde_json::from_value(row[0].into()).expect("a type that the tests read");
        let url = format!("https://github.com/{}/releases/latest/{}", row[2], row[3]);
        (Provider { kind, name: row[1].to_owned() }, url)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(text: &str, environment: &[(&str, &str)]) -> Result<Config, String> {
        Config::parse(text, environment.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect())
    }

    #[test]
    fn every_built_in_provider_has_a_repository() {
        let config = config("# nothing\n", &[]).unwrap();
        assert_eq!(built_in().filter(|(provider, _)| config.repository(provider).is_ok()).count(), 67);
        assert!(config.cert_manager_repository().is_ok() && config.cert_manager_version().is_ok());
        let error = config.repository(&Provider::new(Type::Infrastructure, "vspere").unwrap()).unwrap_err();
        assert!(error.ends_with("did you mean --infrastructure vsphere?"), "{error}");
    }

    #[test]
    fn no_built_in_provider_points_to_a_name_that_its_owner_gave_up() {
        let url_of = |name: &str| built_in().find(|(provider, _)| provider.name == name).map(|(_, url)| url);
        assert!(url_of("huawei").unwrap().contains("/huaweicloud-samples/cloudnative-cluster-api-provider-huawei/"));
        assert_eq!(url_of("hivelocity-hivelocity"), None);
    }

    #[test]
    fn the_defaults_are_those_of_the_newest_clusterctl() {
        for name in ["exoscale", "kairos-io", "kairos-io-fleet"] {
            assert!(built_in().any(|(provider, _)| provider.name == name), "{name}");
        }
        assert_eq!(config("", &[]).unwrap().cert_manager_version(), "v1.21.3".parse());
    }

    #[test]
    fn the_environment_beats_the_file_and_keys_have_no_case() {
        let text = "a: file\nB: file\nc: true\nd: 3\ne:\nf: on\ngithub-token: file\n";
        let config = config(text, &[("A", ""), ("GITHUB_TOKEN", "environment")]).unwrap();
        let values = ["A", "b", "C", "D", "E", "F", "github-token"].map(|name| config.variable(name));
        assert_eq!(values, [Some(""), Some("file"), Some("true"), Some("3"), None, Some("on"), Some("environment")]);
    }

    #[test]
    fn entries_replace_built_in_ones_and_expand_the_environment() {
        let text = "Providers:\n- {Name: aws, Type: InfrastructureProvider, URL: '${M}/infrastructure-aws/latest/c.yaml'}\n\
                    M: /not-from-the-file\ncert-manager: {externallyProvisioned: true}";
        let aws = Provider::new(Type::Infrastructure, "aws").unwrap();
        let set = config(text, &[("M", "/srv")]).unwrap();
        assert_eq!(set.repository(&aws).unwrap().place.to_string(), "/srv/infrastructure-aws");
        assert!(set.cert_manager_is_external());
        assert!(config(text, &[]).unwrap().repository(&aws).unwrap_err().ends_with("does not set M"));
    }

    #[test]
    fn errors_name_the_key_and_no_value() {
        for (text, cause) in [
            ("providers: hunter2", "`providers`"),
            ("providers: [{name: a, type: CoreProvider, url: hunter2}]", "core provider is named"),
            ("providers: [{name: a, type: AddonProvider}]", "url"),
            ("cert-manager: {externallyProvisioned: hunter2}", "true or false"),
            ("PASSWORD: 'hunter2\nB: c", "line"),
            ("cert-manager: hunter2", "should be a map with keys such as `url`"),
            ("- hunter2", "keys and values"),
        ] {
            let error = config(text, &[]).err().unwrap();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
