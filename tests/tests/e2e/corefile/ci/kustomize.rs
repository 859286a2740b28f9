//! Kustomize folders, with `kubectl kustomize` as the judge of what they build.

use super::*;

const TOO_NEW: &str = "kustomize/prod/Corefile:13:15";

#[test]
fn the_release_comes_from_the_image_of_the_base() {
    let Some(folder) = repository() else { return };
    for path in ["kustomize/prod", "kustomize", "./kustomize/prod/Corefile", "kustomize/prod/kustomization.yaml"] {
        let output = folder.check(&format!("{path} -o json")).exits(1);
        let found = errors(&output);
        assert!(found.len() == 1 && found[0].ends_with(TOO_NEW), "{output}");
        assert_eq!(plans(&output)[0]["facts"]["version"], "1.12.1");
    }
    folder.command("corefile-check Corefile").current_dir(folder.path("kustomize/prod")).run().exits(1);
    folder.check("kustomize/prod --coredns-version latest").success();
}

#[test]
fn each_overlay_that_differs_is_judged_once() {
    let Some(folder) = repository() else { return };
    folder.write("kustomize/test/kustomization.yaml", "bases: [../stage]\nnamePrefix: test-\n");
    folder.write("kustomize/qa/kustomization.yaml", "resources: [../stage]\n");
    let judged = |path: &str| {
        let facts = plans(&folder.check(&format!("{path} -o json"))).into_iter().map(|plan| plan["facts"].clone());
        Vec::from_iter(facts.map(|it| format!("{} {} {}", it["file"], it["version"], it["overlays"]).replace('"', "")))
    };
    let (prod, others) = ("kustomize/prod/Corefile 1.12.1 [kustomize/prod]", "kustomize/base/Corefile 1.12.4");
    assert_eq!(judged("kustomize"), [prod, &format!("{others} [kustomize/qa,kustomize/test]")]);
    // No overlay that is left keeps the base's Corefile.
    let base = "kustomize/base/Corefile 1.12.1 [kustomize/base]";
    assert_eq!(judged("kustomize --exclude stage --exclude qa --exclude test"), [base, prod]);
}

const POD: &str = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: coredns, namespace: kube-system}\nspec:\n  template:\n    spec:\n";
const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: coredns, namespace: kube-system}\ndata:\n  Corefile: |\n    . {\n      forwrd . 192.0.2.1\n    }\n";

/// Each follows `resources: [../base]`.
const OVERLAYS: &str = r#"
images: [{name: registry.k8s.io/coredns/coredns, newTag: v1.8.4}]
---
images: [{name: registry.k8s.io/coredns/coredns, newName: coredns/coredns}]
---
images: [{name: registry.k8s.io/coredns/coredns, newName: mirror.example:5000/dns/coredns, newTag: 1.11.3}]
namespace: dns
nameSuffix: -edge
---
patchesStrategicMerge: [args.yaml]
---
patches: [{path: map.yaml}]
---
patches: [{path: volumes.yaml}]
configMapGenerator:
- {name: coredns, namespace: kube-system, behavior: merge, files: [Corefile=importing]}
- {name: custom, namespace: kube-system, files: [a.server], literals: ['b.conf="<b> & c"']}
---
configMapGenerator: [{name: coredns, namespace: kube-system, behavior: replace, files: [a.server], options: {disableNameSuffixHash: true}}]
---
components: [../component]
---
patches:
- target: {kind: Deployment, name: core.*, labelSelector: k8s-app=kube-dns}
  patch: '[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "coredns/coredns:1.9.3"}]'
- target: {kind: Deployment, labelSelector: k8s-app!=kube-dns}
  patch: '[{"op": "remove", "path": "/spec/template/spec/volumes"}]'
---
patches: [{path: sidecar.yaml}]
patchesJson6902:
- target: {group: apps, version: v1, kind: Deployment, name: coredns}
  patch: |-
    - {op: replace, path: /spec/template/spec/containers/1/readinessProbe/httpGet/port, value: 8182}
"#;

fn with_patches(folder: Folder) -> Folder {
    let mount = "volumeMounts: [{name: custom, mountPath: /etc/custom}]";
    let volume = "volumes: [{name: custom, configMap: {name: custom}}]";
    for (name, text) in [
        ("o/args.yaml", format!("{POD}      containers: [{{name: coredns, args: [-conf, /Corefile]}}]\n")),
        ("o/volumes.yaml", format!("{POD}      containers: [{{name: coredns, {mount}}}]\n      {volume}\n")),
        ("o/sidecar.yaml", format!("{POD}      containers: [{{name: sidecar, image: busybox}}]\n")),
        ("o/map.yaml", MAP.to_owned()),
        ("o/importing", example("kustomize/base/Corefile") + "import /etc/custom/*.server\n"),
        ("o/a.server", "a.example {\n  forwrd . 192.0.2.1\n}\n".to_owned()),
        (
            "component/kustomization.yaml",
            "kind: Component\nimages: [{name: registry.k8s.io/coredns/coredns, newTag: v1.12.9}]\n".to_owned(),
        ),
    ] {
        folder.write(&format!("kustomize/{name}"), text);
    }
    folder
}

#[test]
fn a_folder_is_judged_as_what_kustomize_builds_from_it() {
    let Some(folder) = repository().map(with_patches) else { return };
    let essence = |output: Output| {
        let of_plan = |plan: &Value| {
            let messages =
                Vec::from_iter(plan["findings"].as_array().unwrap().iter().map(|it| it["message"].to_string()));
            format!("{} {} {} {messages:?}", plan["status"], plan["facts"]["version"], plan["facts"]["configMap"])
        };
        Vec::from_iter(plans(&output).iter().map(of_plan))
    };
    let mut seen = std::collections::BTreeSet::new();
    for overlay in OVERLAYS.split("---\n") {
        folder.write("kustomize/o/kustomization.yaml", format!("resources: [../base]\n{overlay}"));
        let built = tools::isolated(tools::kubectl()).arg("kustomize").arg(folder.path("kustomize/o")).run().success();
        let expected = essence(folder.command("corefile-check - -o json").run_with_input(built.stdout));
        assert_eq!(essence(folder.check("kustomize/o/kustomization.yaml -o json")), expected, "{overlay}");
        assert!(seen.insert(expected), "it makes no difference: {overlay}");
    }
}

#[test]
fn a_finding_is_placed_in_the_patch_that_brings_it() {
    let Some(folder) = repository().map(with_patches) else { return };
    folder.write("kustomize/o/kustomization.yaml", "resources: [../base]\npatches: [{path: map.yaml}]\n");
    let found = errors(&folder.check("kustomize/o -o json"));
    let typos = Vec::from_iter(found.iter().filter(|error| error.starts_with("corefile-unknown-plugin")));
    assert_eq!(typos, ["corefile-unknown-plugin kustomize/o/map.yaml:7:7"]);
}

#[test]
fn what_is_not_followed_is_named_with_the_command_that_builds_it() {
    let Some(folder) = repository() else { return };
    let generator = "configMapGenerator: [{name: coredns, behavior: replace, files: [Corefile]}]";
    for (text, named) in [
        (format!("resources: ['https://user:hunter2@git.example/dns//base']\n{generator}"), "the remote base"),
        ("helmCharts: [{name: coredns}]".to_owned(), "the Helm chart `coredns`"),
        ("resources: [../base]\ntransformers: [images.yaml]".to_owned(), "`transformers`"),
        (
            "resources: [../base]\nreplacements: [{targets: [{select: {kind: Deployment}}]}]".to_owned(),
            "`replacements`",
        ),
        ("resources: [../base]\ncomponents: [git.example/parts]".to_owned(), "the component"),
        ("resources: [../base, gone.yaml]".to_owned(), "`gone.yaml`"),
        ("resources: [../base]\npatches: [{path: gone.yaml}]".to_owned(), "`gone.yaml`"),
        ("resources: [../base, ., .]".to_owned(), "builds on itself"),
    ] {
        folder.write("kustomize/prod/kustomization.yaml", &text);
        let output = folder.check("kustomize/prod -o json").exits(1).says(named);
        assert_eq!(statuses(&output).last().unwrap(), "unknown", "{text}");
        assert!(!output.says("kustomize build kustomize/prod | ").stdout.contains("hunter2"));
    }
    folder.write("kustomize/prod/kustomization.yaml", format!("resources: [git.example/dns]\n{generator}"));
    folder.check("kustomize/prod/Corefile").success().says("warning[corefile-not-rendered]").says("assumed");

    folder.write("kustomize/web/kustomization.yaml", "resources: [git.example/web]\n");
    assert_eq!(statuses(&folder.check("kustomize/stage kustomize/web --strict -o json").success()), ["up-to-date"]);
    folder.write("kustomize/all/kustomization.yaml", "resources: [../stage, ../web]\n");
    folder.check("kustomize/all").success().says("warning[corefile-not-rendered]");
}
