//! What names a provider: its type, its name and the label made of both.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{Tag, Wanted};

/// In the order in which providers are installed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Type {
    #[serde(rename = "CoreProvider")]
    Core,
    #[serde(rename = "BootstrapProvider")]
    Bootstrap,
    #[serde(rename = "ControlPlaneProvider")]
    ControlPlane,
    #[serde(rename = "InfrastructureProvider")]
    Infrastructure,
    #[serde(rename = "IPAMProvider")]
    Ipam,
    #[serde(rename = "RuntimeExtensionProvider")]
    RuntimeExtension,
    #[serde(rename = "AddonProvider")]
    Addon,
}

impl Type {
    /// The flag that names providers of this type, which also starts their labels.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Core => "core",
            Self::Bootstrap => "bootstrap",
            Self::ControlPlane => "control-plane",
            Self::Infrastructure => "infrastructure",
            Self::Ipam => "ipam",
            Self::RuntimeExtension => "runtime-extension",
            Self::Addon => "addon",
        }
    }
}

pub(crate) const CORE: &str = "cluster-api";
pub(crate) const KUBEADM: &str = "kubeadm";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Provider {
    pub kind: Type,
    pub name: String,
}

/// Whether `name` is a DNS label, as names of providers and namespaces must be.
pub fn is_dns_label(name: &str) -> bool {
    (1..=63).contains(&name.len())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && !name.starts_with('-')
        && !name.ends_with('-')
}

impl Provider {
    pub fn new(kind: Type, name: &str) -> Result<Self, String> {
        if !name.split('.').all(is_dns_label) {
            return Err(format!("`{name}` is not a provider's name: expected lower-case letters, digits and `-`"));
        }
        match (kind == Type::Core, name == CORE) {
            (true, false) => Err(format!("the core provider is named `{CORE}`, not `{name}`")),
            (false, true) => Err(format!("only the core provider may be named `{CORE}`")),
            _ => Ok(Self { kind, name: name.to_owned() }),
        }
    }

    /// The providers that a new management cluster gets unless others of their type are named.
    pub fn defaults() -> [Self; 3] {
        [(Type::Core, CORE), (Type::Bootstrap, KUBEADM), (Type::ControlPlane, KUBEADM)]
            .map(|(kind, name)| Self { kind, name: name.to_owned() })
    }

    /// Whether it is released together with Cluster API itself.
    pub(crate) fn is_default(&self) -> bool {
        Self::defaults().contains(self)
    }

    /// The flag that names it at a version.
    pub fn arguments(&self, version: impl fmt::Display) -> [String; 2] {
        [format!("--{}", self.kind.flag()), format!("{}:{version}", self.name)]
    }
}

/// The provider's label.
impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Type::Core => f.write_str(&self.name),
            kind => write!(f, "{}-{}", kind.flag(), self.name),
        }
    }
}

/// A provider as the command line names it: `NAME[:VERSION]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named {
    pub provider: Provider,
    pub version: Option<Wanted>,
}

impl Named {
    pub fn parse(kind: Type, argument: &str) -> Result<Self, String> {
        let (name, version) =
            argument.split_once(':').map_or((argument, None), |(name, version)| (name, Some(version)));
        if name.contains('/') {
            return Err(format!("`{argument}` is not NAME[:VERSION]: an installed provider stays in its namespace"));
        }
        if version.is_none() && name.parse::<Tag>().is_ok() {
            let example = if kind == Type::Core { CORE } else { "NAME" };
            return Err(format!("`{name}` is a version without a provider: write {example}:{name}"));
        }
        let provider = Provider::new(kind, &name.trim().to_lowercase())?;
        Ok(Self { provider, version: version.map(Wanted::from_str).transpose()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_read_as_clusterctl_reads_them() {
        let named = Named::parse(Type::ControlPlane, "KubeAdm:v1.14.0").unwrap();
        assert_eq!(named.provider.to_string(), "control-plane-kubeadm");
        assert_eq!(named.version, Some("v1.14.0".parse().unwrap()));
        assert_eq!(Named::parse(Type::Core, "cluster-api").unwrap().provider.to_string(), "cluster-api");
        for bad in ["", "aws:", "aws:v1:v2", "a_b", "../aws", "aws:../v1.0.0", "cluster-api"] {
            assert!(Named::parse(Type::Infrastructure, bad).is_err(), "{bad}");
        }
        assert!(Named::parse(Type::Core, "aws").is_err());
        assert!(Named::parse(Type::Core, "v1.14.0").unwrap_err().ends_with("write cluster-api:v1.14.0"));
    }
}
