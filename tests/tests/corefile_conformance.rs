//! The checker against CoreDNS's own README examples and set-up tests.

use std::collections::BTreeMap;

use kcp_shared::corefile::{
    Context, Knowledge,
    check::{Report, check},
};
use kcp_tests::shared_path;
use serde_json::Value;

fn records(file: &str) -> Option<Vec<Value>> {
    let text = std::fs::read_to_string(shared_path(&format!("data/corefile/{file}"))?).unwrap();
    Some(serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap).collect())
}

fn check_on(record: &Value, release: &Value) -> Report {
    let version = release.as_str().unwrap().parse().unwrap();
    check(record["corefile"].as_str().unwrap(), &Context::new(Knowledge::builtin(), version))
}

fn describe(record: &Value, release: &Value, report: &Report) -> String {
    let errors: Vec<_> = report.findings.iter().filter(|finding| finding.is_error()).map(|f| &f.message).collect();
    format!("{} on {release}: {} {errors:?}", record["id"], record["corefile"])
}

#[test]
fn documented_examples_load_on_every_release_that_documents_them() {
    let Some(examples) = records("documented.jsonl") else { return };
    let (mut runs, mut wrong) = (0, Vec::new());
    for example in &examples {
        for release in example["releases"].as_array().unwrap() {
            runs += 1;
            let report = check_on(example, release);
            if !report.loads() {
                wrong.push(describe(example, release, &report));
            }
        }
    }
    println!("{} examples, {runs} pairs of example and release", examples.len());
    assert!(runs > 0 && wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn set_up_cases_get_upstreams_verdict() {
    let Some(mut cases) = records("setup-cases.jsonl") else { return };
    cases.extend(records("setup-cases-1.8.4.jsonl").unwrap());
    let mut tally = BTreeMap::<_, (u32, u32)>::new();
    let mut wrong = Vec::new();
    for case in cases.iter().filter(|case| case["environmental"] == false) {
        let (report, loads) = (check_on(case, &case["release"]), case["loads"] == true);
        let agrees = report.loads() == loads;
        let (agreed, all) = tally.entry((case["release"].as_str().unwrap(), loads)).or_default();
        (*agreed, *all) = (*agreed + u32::from(agrees), *all + 1);
        if !agrees {
            wrong.push(describe(case, &case["release"], &report));
        }
    }
    for ((release, loads), (agreed, all)) in &tally {
        println!("{release}: {agreed} of {all} that {}", if *loads { "load" } else { "fail" });
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_eq!(tally.len(), 6, "both verdicts on three releases");
}

/// Inputs written for other releases are a test of the release ranges.
#[test]
fn every_input_gets_the_verdict_recorded_on_1_8_4() {
    let Some(mut cases) = records("setup-cases.jsonl") else { return };
    cases.extend(records("documented.jsonl").unwrap());
    cases.retain(|case| case["loads_on_1_8_4"].is_boolean() && case["environmental"] != true);
    let release = Value::from("1.8.4");
    let reports = cases.iter().map(|case| (case, check_on(case, &release)));
    let wrong: Vec<_> = reports
        .filter(|(case, report)| case["loads_on_1_8_4"] != report.loads())
        .map(|(case, report)| describe(case, &release, &report))
        .collect();
    println!("{} inputs of other releases", cases.len());
    assert!(!cases.is_empty() && wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn releases_have_upstreams_plugins_and_digests() {
    let Some(files) = records("releases.json") else { return };
    let knowledge = Knowledge::builtin();
    let releases = files[0].as_array().unwrap();
    let plugins = |release: &Value| release["plugins"].as_array().unwrap().clone();
    let newest = releases.iter().map(|release| release["id"].as_str().unwrap().parse().unwrap()).max();
    assert_eq!(knowledge.releases().iter().filter(|known| Some(**known) <= newest).count(), releases.len() + 1);
    for release in releases {
        let version = release["id"].as_str().unwrap().parse().unwrap();
        if let Some(digest) = release["image_digest"].as_str() {
            assert_eq!(knowledge.release_of_digest(digest), Some(version));
        }
        for plugin in releases.iter().flat_map(plugins) {
            // `plugin.cfg` lists a `reverse` that only refuses to load, and lacks a `proxyproto`
            // that the generated code, which is what gets built, already has.
            let misleading = [("1.1.4", "reverse"), ("1.14.2", "proxyproto")];
            let misleads = misleading.iter().any(|&(id, name)| release["id"] == id && plugin == name);
            let listed = release["plugins"].as_array().unwrap().contains(&plugin);
            assert_eq!(
                knowledge.has_plugin(plugin.as_str().unwrap(), version),
                listed != misleads,
                "{plugin} {version}"
            );
        }
    }
}
