//! The user's values: never reset unasked, never printed, and bound by a saved plan.

use std::process::Command;

use kcp_tests::management::Management;
use kcp_tests::management::releases::{CLUSTER_API, CORE, Releases};
use kcp_tests::{Run, proxy};
use serde_json::{Value, json};

use super::{items, plan_of, providers::init_with_clusterctl};

const OLD: &str = CLUSTER_API[0];
const NEW: &str = CLUSTER_API[1];
const KEY: &str = "KUBECTL_KCP_PLAN_KEY";

/// A variable, its value, and the end of a Deployment that uses it, from its container's fields on.
const STRUCTURES: [(&str, &str, &str); 12] = [
    ("ITEM", "key: horse", "      tolerations:\n      - {key: a}\n      - ${ITEM:=key: b}"),
    ("LIST", "[{key: horse}]", "      tolerations: ${LIST:=[]}"),
    ("EMPTIED", "[]", "      tolerations: ${EMPTIED:=[key: a]}"),
    ("BLOCK", "{runAsUser: 1000}", "      securityContext:\n        ${BLOCK:=null}"),
    ("KEY", "b", "      nodeSelector:\n        ${KEY:=a}: x"),
    ("MARGIN", "      hostname: horse", "${MARGIN:=#}"),
    ("FLAG", "--c=horse", "        args:\n        - --a=1\n        - ${FLAG:=--b}"),
    ("FLAGS", "[--c=horse]", "        args: ${FLAGS:=[--b]}"),
    ("LINES", "- --c=horse", "        args:\n        - --a=1\n        ${LINES:=#}"),
    ("GATES", "C=true", "        args:\n        - --feature-gates=A=true,${GATES:=B=false}"),
    ("ITEMS", "- {name: B, value: horse}", "        env:\n          - {name: A, value: x}\n          ${ITEMS:=#}"),
    ("NAME", "B", "        env:\n        - name: ${NAME:=A}\n          value: x"),
];

fn deployment(name: &str, version: &str, ending: &str) -> String {
    format!(
        "---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: {name}}}
spec:
  selector: {{matchLabels: {{app: {name}}}}}
  template:
    metadata: {{labels: {{app: {name}}}}}
    spec:
      containers:
      - name: helper
        image: registry.example/helper:{version}
{ending}
"
    )
}

/// The variables that a plan is blocked for.
fn resets(plan: &Value) -> Vec<&str> {
    assert!(!plan.to_string().contains("horse"), "{plan:#}");
    let errors = items(&plan["findings"]).iter().filter(|finding| finding["severity"] == "error");
    errors.map(|finding| finding["message"].as_str().unwrap().rsplit(' ').nth(3).unwrap()).collect()
}

#[test]
fn an_unset_variable_for_a_list_or_a_block_blocks() {
    let site = Management::start(Releases::small());
    for version in CLUSTER_API {
        let documents = STRUCTURES.map(|(name, _, ending)| deployment(&name.to_lowercase(), version, ending));
        site.releases.edit(&CORE, version, |text| text + &documents.concat());
    }
    let (names, values) = (STRUCTURES.map(|(name, ..)| name), STRUCTURES.map(|(name, value, _)| (name, value)));
    let install = |variables: &[(&str, &str)]| {
        let mut command = site.command(&format!("providers-apply --yes --core cluster-api:{OLD} -b - -c -"));
        site.with_pods(|| command.envs(variables.iter().copied()).run()).success();
    };
    let upgrade = |variables: &[(&str, &str)]| {
        plan_of(site.command(&format!("providers-plan --core cluster-api:{NEW}")).envs(variables.iter().copied()))
    };

    // With the defaults in place, nothing is lost: neither by the upgrade, nor by what a release drops itself.
    install(&[]);
    let new = site.releases.components(&CORE, NEW);
    assert_eq!(resets(&upgrade(&[])), [""; 0]);
    site.releases.edit(&CORE, NEW, |text| text.replace("{key: a}", "{key: c}").replace("--a=1", "--z=1"));
    assert_eq!(resets(&upgrade(&[])), [""; 0]);
    site.releases.edit(&CORE, NEW, |_| new);

    install(&values);
    assert_eq!(resets(&upgrade(&[])), names);
    for chosen in [values, names.map(|name| (name, ""))] {
        assert_eq!(resets(&upgrade(&chosen)), [""; 0]);
    }

    // Without the installed release, only a list that was emptied looks like the new release's doing.
    std::fs::remove_file(site.releases.root().join(CORE.label).join(OLD).join(CORE.file)).unwrap();
    let expected = Vec::from_iter(names.into_iter().filter(|name| *name != "EMPTIED"));
    assert_eq!(resets(&upgrade(&[("EXP_PRIORITY_QUEUE", "false")])), expected);
}

#[test]
fn the_servers_words_hold_no_kept_flag_and_no_secret() {
    let site = Management::start(Releases::small());
    init_with_clusterctl(&site, &[&CORE]);
    let mut container = site.cluster.get(&CORE.deployment_path())["spec"]["template"]["spec"]["containers"][0].take();
    let added = ["--password=horse&cart", "--key", "horse-shoe"];
    container["args"].as_array_mut().unwrap().extend(added.map(Value::from));
    site.edit(&CORE.deployment_path(), &json!({"spec": {"template": {"spec": {"containers": [container]}}}}));
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: extra}, stringData: ${PAIRS}}\n";
    site.releases.edit(&CORE, NEW, |text| text + secret);

    // As a policy or a webhook answers: to the patch that stops it, to the apply, and to the Secret.
    let flags = r"not allowed: horse&cart, [--password=horse\u0026cart --key horse-shoe]";
    for (path, status, message) in [
        ("manager?fieldManager", 403, flags),
        ("manager?force", 403, flags),
        ("manager?force", 503, flags),
        ("/secrets?fieldManager", 403, "not allowed: aG9yc2U="),
    ] {
        let policy = proxy::Proxy::start(&site.cluster, move |request| {
            if request.path.contains(path) { proxy::refusal(status, message) } else { request.forward() }
        });
        let mut apply = site.command(&format!("providers-apply --yes --timeout 6s --core cluster-api:{NEW}"));
        apply.env("KUBECONFIG", &policy.kubeconfig).env("PAIRS", "{a: horse}");
        let output = apply.run().exits(1).says("not allowed: (hidden)");
        let text = output.stdout + &output.stderr;
        assert!(!text.contains("horse") && !text.contains("aG9yc2U"), "{text}");
    }
}

#[test]
fn a_saved_plan_binds_the_values_that_it_withholds() {
    let site = Management::start(Releases::small());
    init_with_clusterctl(&site, &[&CORE]);
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: extra}, stringData: {a: '${PASSWORD}'}}\n";
    site.releases.edit(&CORE, NEW, |text| text + secret);
    let command = |verb: &str, changes: &[(&str, &str)]| -> Command {
        let mut command = site.command(&format!("providers-{verb} --core cluster-api:{NEW}"));
        command.env("PASSWORD", "horse").env("CLUSTER_TOPOLOGY", "true").envs(changes.iter().copied());
        command
    };
    let (file, key_file) = (site.releases.root().join("plan.json"), site.releases.root().join(".kube/kcp-plan-key"));
    let save = |changes: &[(&str, &str)]| {
        let output = command("plan -o json", changes).run().success();
        std::fs::write(&file, &output.stdout).unwrap();
        output
    };
    let apply = |changes: &[(&str, &str)]| command("apply --dry-run=server", changes).arg("--plan").arg(&file).run();

    let saved = save(&[]).stdout;
    let key = std::fs::read_to_string(&key_file).unwrap();
    assert!(!saved.contains("horse") && !saved.contains(key.trim()), "{saved}");
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&key_file.metadata().unwrap()) & 0o777, 0o600);
    apply(&[]).success();
    apply(&[("PASSWORD", "mule")]).exits(1).says("Secret capi-system/extra: its withheld values are not the same");
    apply(&[("CLUSTER_TOPOLOGY", "false")]).exits(1).says("the change is not the same");

    // On another machine, the key has to be given.
    std::fs::remove_file(&key_file).unwrap();
    apply(&[]).exits(1).says("was not saved with this key").says(KEY);
    apply(&[(KEY, &key)]).success();

    // A key that could be guessed makes no digest, and a plan without one is not taken on trust.
    assert!(!save(&[(KEY, "short")]).says("--plan will refuse this plan").stdout.contains("\"digest\""));
    apply(&[(KEY, "short")]).exits(1).says("fewer than 32 characters");
    apply(&[]).exits(1).says("cannot be compared");
}
