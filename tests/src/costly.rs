//! Writes that are built to be costly to judge, from one line each. The benchmark and the fuzzer share
//! them; `tests/benchmarks/costly.txt` describes the notation.

use serde_json::{Value, json};

const CONFIG_MAP_BYTES: usize = 1_040_000;
/// Just under the webhook's limit, for each of a review's two objects.
const VALUES: usize = 9_700;
const SOUND: &str = ".:53 {\n    ready\n    kubernetes cluster.local\n    forward . /etc/resolv.conf\n}\n";
/// No release takes it, so a search for one that does goes through them all.
const BAD_BLOCK: &str = "last.example {\n    forward .\n}\n";
const NEWER_BLOCK: &str = "last.example {\n    cache {\n        disable denial\n    }\n}\n";

/// What a cluster stores, and a write to one of those objects.
pub struct Scene {
    pub deployment: Value,
    pub config_map: Value,
    pub imported: Value,
    pub written: Value,
    /// It is for `/mutate`.
    pub is_mutation: bool,
}

/// Repeats each `«part»` of `template`, until the whole has about `bytes` or that many JSON `values`.
pub fn amplify(template: &str, bytes: usize, values: usize) -> String {
    let mut pieces = template.split('«');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    let parts = pieces.clone().count();
    for piece in pieces {
        let (part, rest) = piece.split_once('»').unwrap_or((piece, ""));
        let percent = part.split_once('%').and_then(|(percent, part)| Some((percent.parse::<usize>().ok()?, part)));
        let (percent, part) = percent.map_or((100, part), |(percent, part)| (percent.min(100), part));
        let share = |whole: usize| whole / parts / 100 * percent;
        let most = share(values) / part.matches([',', '[', '{']).count().max(1);
        let most = if part.contains(',') { most } else { usize::MAX };
        let end = text.len() + share(bytes.saturating_sub(template.len()));
        for number in 0..most {
            let copy = part
                .replace('§', &number.to_string())
                .replace('¤', &format!("{}.{}", number / 256 % 256, number % 256));
            if copy.is_empty() || text.len() + copy.len() > end {
                break;
            }
            text.push_str(&copy);
        }
        text.push_str(rest);
    }
    text
}

/// Merges maps, and appends to lists.
fn extend(object: &mut Value, more: &Value) {
    match (object, more) {
        (Value::Object(fields), Value::Object(more)) => {
            more.iter().for_each(|(name, value)| extend(fields.entry(name).or_insert(Value::Null), value));
        }
        (Value::Array(items), Value::Array(more)) => items.extend_from_slice(more),
        (_, Value::Null) => {}
        (object, more) => *object = more.clone(),
    }
}

fn config_map(name: &str, data: Value) -> Value {
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name, "namespace": "kube-system" }, "data": data })
}

fn deployment(tag: &str, extras: &Value) -> Value {
    let labels = json!({ "k8s-app": "kube-dns" });
    let mut container = json!({
        "name": "coredns",
        "image": format!("registry.k8s.io/coredns/coredns:{tag}"),
        "args": ["-conf", "/etc/coredns/Corefile"],
        "readinessProbe": { "httpGet": { "path": "/ready", "port": 8181 } },
        "volumeMounts": [{ "name": "config", "mountPath": "/etc/coredns" }, { "name": "custom", "mountPath": "/c" }],
    });
    extend(&mut container, &extras["container"]);
    let volume = |name, config_map| json!({ "name": name, "configMap": { "name": config_map } });
    let mut pod = json!({ "containers": [container], "volumes": [volume("config", "coredns"), volume("custom", "coredns-custom")] });
    extend(&mut pod, &extras["pod"]);
    let mut metadata = json!({ "name": "coredns", "namespace": "kube-system" });
    extend(&mut metadata, &extras["metadata"]);
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": metadata,
        "spec": { "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels }, "spec": pod } },
    })
}

impl Scene {
    /// At one `fraction`th of the full size. `None` if the line is not in the notation.
    pub fn of(line: &str, fraction: usize) -> Option<Self> {
        let mut fields = line.trim_end().split(" ¦ ");
        let (write, tag) = fields.next()?.split_once(' ')?;
        let bytes = CONFIG_MAP_BYTES / fraction;
        let mut text = |bytes| amplify(&fields.next().unwrap_or_default().replace('¶', "\n"), bytes, usize::MAX);
        let corefile = text(if matches!(write, "backup" | "migrate") { bytes / 2 } else { bytes });
        let mut imported = config_map("coredns-custom", json!({ "a": text(bytes) }));
        let extras: Value =
            serde_json::from_str(&amplify(fields.next().unwrap_or("{}"), bytes, VALUES / fraction)).ok()?;
        extend(&mut imported["data"], &extras["imported"]);

        let (running, stored) = (deployment(tag, &extras), format!("{SOUND}{corefile}"));
        let (old, new) = match write {
            "add" => (json!({ "Corefile": SOUND }), json!({ "Corefile": stored })),
            "edit" | "image" | "mutate" => {
                (json!({ "Corefile": stored }), json!({ "Corefile": format!("{BAD_BLOCK}{stored}") }))
            }
            "backup" | "migrate" => {
                let block = if write == "backup" { BAD_BLOCK } else { NEWER_BLOCK };
                let with_backup = |corefile: &str| json!({ "Corefile": corefile, "Corefile-backup": stored });
                (with_backup(&stored), with_backup(&format!("{stored}{block}")))
            }
            _ => return None,
        };
        let mut written = match write {
            "image" | "mutate" => deployment("v1.12.1", &extras),
            _ => config_map("coredns", new),
        };
        if write == "mutate" {
            extend(&mut written["metadata"], &json!({ "annotations": { "kubectl-kcp/override": "00000000" } }));
        }
        let (config_map, is_mutation) = (config_map("coredns", old), write == "mutate");
        Some(Self { deployment: running, config_map, imported, written, is_mutation })
    }

    /// What the write replaces.
    pub fn replaced(&self) -> &Value {
        if self.written["kind"] == "Deployment" { &self.deployment } else { &self.config_map }
    }
}
