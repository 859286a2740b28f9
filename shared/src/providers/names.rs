//! The name under which Cluster API looks for a kind's CustomResourceDefinition.

use serde_json::Value;

use super::codes;
use crate::{
    kubernetes::{Kind, metadata, text},
    plan::Finding,
    table,
};

const SKIP: &str = "clusterctl.cluster.x-k8s.io/skip-crd-name-preflight-check";

fn plural(word: &str) -> String {
    let rules = table::rows(include_str!("../../data/clusterctl/plurals.txt"));
    let endings = rules.flat_map(|row| [(row[0], row[1]), (row[1], row[1])]).filter(|(old, _)| word.ends_with(old));
    match endings.max_by_key(|(old, _)| old.len()) {
        Some((old, new)) => format!("{}{new}", &word[..word.len() - old.len()]),
        None if word.ends_with('s') => word.to_owned(),
        None => format!("{word}s"),
    }
}

pub(crate) fn check(crd: &Value) -> Option<Finding> {
    let (name, spec) = (metadata::name(crd), &crd["spec"]);
    let expected = format!("{}.{}", plural(&text(&spec["names"]["kind"]).to_lowercase()), text(&spec["group"]));
    if name == expected || metadata::annotation(crd, SKIP).is_some() {
        return None;
    }
    let message = format!("Cluster API would look for the CustomResourceDefinition {name} as {expected}");
    let fix = format!("if no Cluster API object refers to this kind, annotate it with {SKIP} in the components");
    Some(codes::CRD_NAME.error(message).with_fix(fix).on(&Kind::CRD.named(name)))
}

#[cfg(test)]
mod tests {

    #[test]
    fn plurals_are_cluster_apis() {
        for pair in [
            "machine machines",
            "clusterclass clusterclasses",
            "ipaddress ipaddresses",
            "awsclusterroleidentity awsclusterroleidentities",
            "helmchartproxy helmchartproxies",
            "gateway gateways",
            "metal3data metal3data",
            "machinestatus machinestatuses",
            "hostfirmwaresettings hostfirmwaresettings",
            "sandbox sandboxes",
            "poolindex poolindices",
        ] {
            let (kind, plural) = pair.split_once(' ').unwrap();
            assert_eq!(super::plural(kind), plural);
        }
    }
}
