//! Objects that have a controller render CoreDNS's chart. Their Corefile is in no file, so they are named.

use serde_json::Value;

use super::{FileFacts, Manifest, codes, verdict::SUBJECT};
use crate::{
    coredns::NAME,
    hint::{Command, Fix, Subcommand, Target},
    kubernetes::{ObjectRef, items, text},
    plan::Plan,
    text::shell_word,
};

const UPSTREAM_REPOSITORY: &str = "https://coredns.github.io/helm";
const RKE2_REPOSITORY: &str = "https://rke2-charts.rancher.io";

/// What `helm template` needs.
#[derive(Default)]
struct Chart<'a> {
    name: &'a str,
    repository: &'a str,
    version: &'a str,
    /// The path of its values in the object, for yq.
    values: String,
    /// The fields that give further values.
    more_values: Vec<&'static str>,
}

/// Whether a chart's name, path, URL or archive is CoreDNS's own, and not that of an exporter or a dashboard.
fn is_coredns_chart(reference: &str) -> bool {
    let name = reference.trim_end_matches('/').rsplit('/').next().unwrap_or(reference);
    name.rsplit_once(NAME).is_some_and(|(before, after)| {
        let is_version = after.trim_start_matches(['-', ':', 'v']).starts_with(|c: char| c.is_ascii_digit());
        (before.is_empty() || before.ends_with('-')) && (after.is_empty() || is_version)
    })
}

fn stated(object: &Value, fields: &[&'static str]) -> Vec<&'static str> {
    fields.iter().copied().filter(|field| !object[field].is_null()).collect()
}

fn of_flux<'a>(spec: &'a Value, own_name: &str) -> Option<Chart<'a>> {
    let (chart, source) = (&spec["chart"]["spec"], text(&spec["chartRef"]["name"]));
    let name = match chart["chart"].as_str() {
        Some(name) => name,
        None if is_coredns_chart(source) || source.contains(NAME) && is_coredns_chart(own_name) => NAME,
        None => return None,
    };
    let (version, more_values) = (text(&chart["version"]), stated(spec, &["valuesFrom", "postRenderers"]));
    is_coredns_chart(name).then(|| Chart { name, version, values: ".spec.values".into(), more_values, repository: "" })
}

fn of_rancher<'a>(spec: &'a Value, own_name: &'a str) -> Option<Chart<'a>> {
    let name = spec["chart"].as_str().unwrap_or(own_name);
    is_coredns_chart(name).then(|| Chart {
        name,
        repository: text(&spec["repo"]),
        version: text(&spec["version"]),
        values: ".spec.valuesContent".into(),
        more_values: stated(spec, &["set", "valuesSecrets"]),
    })
}

/// `generators` fill in the placeholders of an ApplicationSet.
fn of_argo<'a>(spec: &'a Value, path: &str, generators: &Value) -> Option<Chart<'a>> {
    let several =
        items(&spec["sources"]).iter().enumerate().map(|(index, it)| (format!("{path}.sources[{index}]"), it));
    [(format!("{path}.source"), &spec["source"])].into_iter().chain(several).find_map(|(path, source)| {
        let (helm, url) = (&source["helm"], text(&source["repoURL"]));
        // A folder of plain manifests is checked where it lies.
        let (name, repository, version) = match source["chart"].as_str() {
            Some(chart) if chart.contains("{{") && lists_coredns(generators) => (NAME, "", ""),
            Some(chart) => (chart, url, text(&source["targetRevision"])),
            None if url.starts_with("oci://") => (url, "", text(&source["targetRevision"])),
            None if !helm.is_null() => (text(&source["path"]), "", ""),
            None => return None,
        };
        let values = format!("{path}.helm.{}", if helm["values"].is_null() { "valuesObject" } else { "values" });
        let more_values = stated(helm, &["valueFiles", "parameters", "fileParameters"]);
        is_coredns_chart(name).then_some(Chart { name, repository, version, values, more_values })
    })
}

fn lists_coredns(generators: &Value) -> bool {
    match generators {
        Value::String(text) => is_coredns_chart(text),
        Value::Array(items) => items.iter().any(lists_coredns),
        Value::Object(fields) => fields.values().any(lists_coredns),
        _ => false,
    }
}

impl Chart<'_> {
    fn helm_command(&self) -> String {
        // A URL that may hold a login is left for the user to fill in.
        let word = |text: &str, variable: &str| {
            if text.contains(['@', '?']) { format!("\"${variable}\"") } else { shell_word(text).into_owned() }
        };
        let name = self.name.trim_start_matches('-');
        let (name, repository) = match self.repository {
            "" if name == NAME => (name.to_owned(), UPSTREAM_REPOSITORY),
            "" if name == "rke2-coredns" => (name.to_owned(), RKE2_REPOSITORY),
            url if url.is_empty() || url.starts_with("http") => (name.to_owned(), url),
            registry => (format!("oci://{}/{name}", registry.trim_start_matches("oci://")), ""),
        };
        let mut command = format!("helm template {NAME} {}", word(&name, "CHART"));
        if !repository.is_empty() {
            command += &format!(" --repo {}", word(repository, "CHART_REPOSITORY"));
        }
        if !self.version.is_empty() {
            command += &format!(" --version {}", shell_word(self.version));
        }
        command + " -n kube-system -f -"
    }
}

/// The plan that names `object`, if it installs CoreDNS from a chart. `reader` is to take the rendered chart.
/// `file` is missing for standard input.
pub fn passed_over(object: &Value, file: Option<&str>, reader: &Command) -> Option<Plan<FileFacts>> {
    let (reference, spec) = (ObjectRef::of(object)?, &object["spec"]);
    let ObjectRef { kind, name, .. } = &reference;
    let chart = match (kind.group(), &*kind.kind) {
        ("helm.toolkit.fluxcd.io", "HelmRelease") => of_flux(spec, name),
        ("argoproj.io", "Application") => of_argo(spec, ".spec", &Value::Null),
        ("argoproj.io", "ApplicationSet") => {
            of_argo(&spec["template"]["spec"], ".spec.template.spec", &spec["generators"])
        }
        ("helm.cattle.io", "HelmChart" | "HelmChartConfig") => of_rancher(spec, name),
        _ => None,
    }?;
    let (kind, name) = (Value::from(&*kind.kind), Value::from(name.as_str()));
    let query = format!("select(.kind == {kind} and .metadata.name == {name}) | {}", chart.values);
    let pipeline =
        format!("yq {} < {} | {}", shell_word(&query), shell_word(file.unwrap_or("FILE")), chart.helm_command());
    let more = chart.more_values.iter().map(|field| format!("add to that command what its `{field}` gives"));
    let finding = codes::NOT_RENDERED
        .error(format!("{reference} installs CoreDNS from a Helm chart, whose Corefile is in no file"))
        .with_details(more)
        .with_fix(Fix::piping("leave it out with --exclude, and check what it renders: ", pipeline, reader.clone()))
        .naming(&reference);
    let place = file.map(|file| format!(" in {file}")).unwrap_or_default();
    let mut plan: Plan<FileFacts> =
        Plan::unknown(SUBJECT, format!("{reference}{place} was not checked"), vec![finding]);
    plan.facts.file = file.map(str::to_owned);
    Some(plan)
}

impl Manifest {
    /// A plan for each of its objects that installs CoreDNS from a chart.
    pub fn passed_over(&self, file: Option<&str>) -> Vec<Plan<FileFacts>> {
        let check = Command::plugin(Subcommand::CorefileCheck).with(["-"]).against(Target::Nothing);
        self.objects.iter().filter_map(|object| passed_over(object, file, &check)).collect()
    }
}
