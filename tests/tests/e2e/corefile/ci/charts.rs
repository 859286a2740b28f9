//! Objects that have a controller install CoreDNS's chart.

use serde_json::json;

use super::*;

#[test]
fn a_chart_of_coredns_is_named_and_is_not_green() {
    let Some(folder) = repository() else { return };
    for (source, values) in [("flux", ".spec.values'"), ("argo", ".spec.source.helm.valuesObject'")] {
        for (command, reader) in [("corefile-check", "corefile-check -"), ("coredns-plan", "coredns-plan -f -")] {
            let run = |more: &str| folder.command(&format!("{command} -f {source} {more}")).run().exits(1);
            assert_eq!(statuses(&run("-o json")), ["unknown"]);
            assert_eq!(statuses(&run("-f commits/base.yaml -o json")), ["up-to-date", "unknown"]);
            run("")
                .says(values)
                .says("| helm template coredns coredns --repo https://coredns.github.io/helm")
                .says(reader);
        }
    }
    folder.command("corefile-check -").run_with_input(example("argo/app.yaml")).exits(1).says(" < FILE | helm ");
    folder.write("flux/kustomization.yaml", "resources: [helmrelease.yaml]\n");
    assert_eq!(statuses(&folder.check("flux -o json").says("--version 1.46.2")), ["unknown"]);
}

#[test]
fn each_controllers_form_is_known_and_other_charts_are_passed_over_in_silence() {
    let Some(folder) = repository() else { return };
    let (flux, argo, k3s) = ("helm.toolkit.fluxcd.io/v2", "argoproj.io/v1alpha1", "helm.cattle.io/v1");
    let private = json!({"chart": "coredns", "repoURL": "https://user:hunter2@charts.example"});
    let template = json!({"spec": {"source": {"chart": "{{chart}}"}}});
    let set = |chart: &str| json!({"generators": [{"list": {"elements": [{"chart": chart}]}}], "template": template});
    for (api_version, kind, name, spec, is_named) in [
        (flux, "HelmRelease", "dns", json!({"chartRef": {"kind": "OCIRepository", "name": "coredns"}}), true),
        (flux, "HelmRelease", "coredns", json!({"chart": {"spec": {"chart": "coredns-exporter"}}}), false),
        (argo, "Application", "dns", json!({"sources": [{"ref": "values"}, private]}), true),
        (argo, "Application", "dns", json!({"source": {"path": "charts/coredns", "helm": {}}}), true),
        (argo, "Application", "coredns", json!({"source": {"path": "clusters/prod/coredns"}}), false),
        (argo, "ApplicationSet", "addons", set("coredns"), true),
        (argo, "ApplicationSet", "addons", set("cilium"), false),
        (k3s, "HelmChart", "dns", json!({"chart": "https://charts.example/coredns-1.46.2.tgz"}), true),
        (k3s, "HelmChartConfig", "rke2-coredns", json!({"valuesContent": "a: b"}), true),
        (k3s, "HelmChartConfig", "traefik", json!({"valuesContent": "dns: coredns"}), false),
    ] {
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        folder.write("chart.json", object.to_string());
        let output = folder.check("commits/base.yaml chart.json --strict -o json").exits(is_named.into());
        assert_eq!(plans(&output).len(), 1 + usize::from(is_named), "{object}");
        assert!(!output.stdout.contains("hunter2"));
    }
}
