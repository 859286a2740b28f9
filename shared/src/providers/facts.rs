//! What a plan of providers says of each, for scripts.

use serde::Serialize;

use super::queue::Move;
use crate::{
    cert_manager::CertManagerFacts,
    clusterctl::{Tag, Type},
};

#[derive(Clone, Debug, Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum ProviderFacts {
    Overview { providers: Vec<Installed> },
    Change { providers: Vec<Planned>, cert_manager: Option<CertManagerFacts> },
}

#[derive(Clone, Debug, Serialize)]
pub struct Installed {
    pub name: String,
    pub r#type: Type,
    pub namespace: String,
    pub version: Tag,
    pub contract: Option<String>,
    pub next: Option<Tag>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Planned {
    pub name: String,
    pub r#type: Type,
    pub namespace: Option<String>,
    pub version: Option<Tag>,
    pub next: Tag,
    pub action: Move,
}
