//! Binds a saved plan to the manifests that it withholds.
//!
//! Each gets an HMAC under a key that is not in the plan. A plain digest, however salted or slow, would
//! let anyone who can read the plan try likely passwords against it.

use std::{
    env,
    io::{self, Write},
    path::Path,
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use kcp_shared::plan::{Action, Step};
use ring::{hmac, rand};
use serde_json::{Value, json};

use crate::files;

pub(crate) const VARIABLE: &str = "KUBECTL_KCP_PLAN_KEY";
/// The field of a step that holds `KEY-ID:DIGEST`.
pub(crate) const FIELD: &str = "digest";
const FILE: &str = ".kube/kcp-plan-key";
const MIN_LENGTH: usize = 32;

/// The manifest of a step, if output withholds it. A patch's secrets come from the cluster, and not from
/// whoever applies it.
fn withheld(step: &Step) -> Option<&Value> {
    let (Action::Create { manifest } | Action::Apply { manifest, .. }) = &step.action else { return None };
    (!step.bookkeeping && step.withheld().is_some()).then_some(manifest)
}

/// Adds the digests to `printed`, the JSON form of `steps`. Most plans have none, and need no key.
pub(crate) fn bind(steps: &[Step], printed: &mut Value) -> Result<(), String> {
    if steps.iter().all(|step| withheld(step).is_none()) {
        return Ok(());
    }
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret()?.as_bytes());
    let sign = |text: &str| BASE64.encode(hmac::sign(&key, text.as_bytes()));
    let id = &sign("id")[..8];
    for (index, manifest) in steps.iter().enumerate().filter_map(|(index, step)| Some((index, withheld(step)?))) {
        printed[index][FIELD] = json!(format!("{id}:{}", sign(&manifest.to_string())));
    }
    Ok(())
}

/// Which key made the digest of a printed step.
pub(crate) fn id_in(step: &Value) -> Option<&str> {
    Some(step[FIELD].as_str()?.split_once(':')?.0)
}

fn secret() -> Result<String, String> {
    let (source, text) = match env::var(VARIABLE).ok().filter(|text| !text.is_empty()) {
        Some(text) => (VARIABLE.to_owned(), text),
        None => {
            let path = env::home_dir().ok_or("there is no home folder to keep a key in")?.join(FILE);
            // Another run may have made it meanwhile.
            if !path.exists()
                && let Err(error) = generate(&path)
                && !path.exists()
            {
                return Err(format!("cannot create {}: {error}", path.display()));
            }
            (path.display().to_string(), files::read_text(&path).map_err(|failure| failure.message)?)
        }
    };
    match text.trim() {
        key if key.len() < MIN_LENGTH => Err(format!("{source} has fewer than {MIN_LENGTH} characters")),
        key => Ok(key.to_owned()),
    }
}

/// The file appears whole, and only its owner can read it.
fn generate(path: &Path) -> io::Result<()> {
    let folder = path.parent().expect("a file in a folder");
    std::fs::create_dir_all(folder)?;
    let random = rand::generate::<[u8; 32]>(&rand::SystemRandom::new());
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{}", BASE64.encode(random.map_err(|_| io::Error::other("no source of randomness"))?.expose()))?;
    file.persist_noclobber(path)?;
    Ok(())
}
