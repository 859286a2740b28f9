//! The fields of a kustomization that can bear on CoreDNS.

use std::collections::BTreeMap;

use serde::Deserialize;

pub(super) type Pairs = BTreeMap<String, String>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Kustomization {
    pub resources: Vec<String>,
    pub bases: Vec<String>,
    pub components: Vec<String>,
    pub config_map_generator: Vec<Generator>,
    pub generator_options: GeneratorOptions,
    pub patches_strategic_merge: Vec<String>,
    pub patches: Vec<PatchEntry>,
    pub patches_json6902: Vec<PatchEntry>,
    pub namespace: String,
    pub name_prefix: String,
    pub name_suffix: String,
    pub common_labels: Pairs,
    pub labels: Vec<Labels>,
    pub common_annotations: Pairs,
    pub images: Vec<ImageEdit>,
    #[serde(alias = "helmChartInflationGenerator")]
    pub helm_charts: Vec<Chart>,
    pub generators: Vec<String>,
    pub transformers: Vec<String>,
    pub replacements: Vec<Replacement>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Generator {
    pub name: String,
    pub namespace: String,
    pub behavior: String,
    pub files: Vec<String>,
    pub literals: Vec<String>,
    pub envs: Vec<String>,
    pub options: GeneratorOptions,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct GeneratorOptions {
    pub labels: Pairs,
    pub annotations: Pairs,
    pub disable_name_suffix_hash: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PatchEntry {
    pub path: String,
    pub patch: String,
    pub target: Option<Selector>,
}

/// An empty field selects everything.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Selector {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub name: String,
    pub namespace: String,
    pub label_selector: String,
    pub annotation_selector: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Labels {
    pub pairs: Pairs,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ImageEdit {
    pub name: String,
    pub new_name: String,
    pub new_tag: String,
    pub tag_suffix: String,
    pub digest: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Chart {
    #[serde(alias = "chartName")]
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Replacement {
    /// Empty where they stand in a file of their own.
    pub targets: Vec<ReplacementTarget>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ReplacementTarget {
    pub select: Selector,
}
