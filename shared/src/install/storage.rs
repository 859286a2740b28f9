//! Makes sure that a CustomResourceDefinition can be replaced without stranding stored objects.

use serde_json::Value;

use super::{Sequence, codes};
use crate::{
    kubernetes::{Edit, Kind, definitions, items, metadata, path, text},
    plan::{Action, Finding, Step},
};

/// Objects of a kind may still be stored in versions other than its current one.
pub(crate) struct Migration<'a> {
    live: &'a Value,
    version: &'a str,
    /// The server would refuse the new definition without it.
    pub is_needed: bool,
}

pub(crate) fn check<'a>(new: &Value, live: &'a Value) -> Result<Option<Migration<'a>>, Box<Finding>> {
    let Some(version) = definitions::storage_version(live) else { return Ok(None) };
    let name = metadata::name(live);
    let is_kept = |version: &str| items(&new["spec"]["versions"]).iter().any(|kept| kept["name"] == version);
    let refusal = |message: String| codes::CRD_INCOMPATIBLE.error(message).on(&Kind::CRD.named(name));
    if !is_kept(version) {
        let message = format!("{name} are stored as {version}, which the new release does not have");
        let fix = format!("first upgrade to a release that still has {version} and stores a later version");
        return Err(refusal(message).with_fix(fix).into());
    }
    if new["spec"]["scope"] != live["spec"]["scope"] {
        let message = format!("the new release changes the scope of {name}, which takes deleting every one of them");
        return Err(refusal(message).with_fix("follow the release's own notes for this upgrade").into());
    }
    let stored = items(&live["status"]["storedVersions"]);
    let is_needed = stored.iter().any(|stored| !is_kept(text(stored)));
    Ok(stored.iter().any(|stored| stored != version).then_some(Migration { live, version, is_needed }))
}

impl Migration<'_> {
    pub(crate) fn add_to(&self, sequence: &mut Sequence) {
        let (name, version, spec) = (metadata::name(self.live), self.version, &self.live["spec"]);
        // Any served version will do: the server stores what it is sent in the storage version.
        let mut served = items(&spec["versions"]).iter().filter(|candidate| candidate["served"] == true);
        let served = served.clone().find(|candidate| candidate["name"] == version).or(served.next());
        let kind = Kind {
            api_version: format!("{}/{}", text(&spec["group"]), served.map_or(version, |v| text(&v["name"]))).into(),
            kind: text(&spec["names"]["kind"]).to_owned().into(),
        };

        sequence.push(Step::new(format!("store all {name} as {version}"), &kind.named(""), Action::RewriteAll));

        let mut edit = Edit::of(self.live);
        edit.set(&path!["status", "storedVersions"], vec![version]);
        let description = format!("record that {name} are stored as {version} only");
        if let Some(step) = Step::patch(description, &Kind::CRD.named(name), edit) {
            sequence.push(Step { subresource: Some("status"), bookkeeping: true, ..step });
        }
    }
}
