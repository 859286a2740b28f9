//! The webhook's judgement of writes, with no server.

mod budget;

use std::sync::Arc;

use kcp_shared::{
    admission::{codes::*, *},
    budget::{Allowance, Budget},
    coredns::codes::{ARGUMENT, DOWNGRADE, IMAGE_INVALID, IMAGE_NEEDS, NOT_CHECKED, NOT_MOUNTED, PROBE, UNRELEASED},
    corefile::Knowledge,
    kubeadm::taints::{CONTROL_PLANE, MASTER},
    kubernetes::{ConfigMap, Input, view_of},
    plan::Code,
    version::Version,
};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

const ANNOTATION: &str = "kubectl-kcp/override";
const PLAIN: &str = ".:53 {\n    ready\n    forward . 192.0.2.53\n    cache 30\n}\n";
const SERVING: &str = ".:53 {\n    ready\n    kubernetes cluster.local\n    forward . 192.0.2.53\n    cache 30\n}\n";
const SINCE_1_9_4: &str =
    ".:53 {\n    ready\n    forward . 192.0.2.53\n    cache 30 {\n        disable denial\n    }\n}\n";

fn guarded() -> Guarded {
    let config_maps = vec!["coredns".into(), "coredns-custom".into()];
    Guarded { namespace: "kube-system".into(), deployment: "coredns".into(), config_maps }
}

fn deployment(tag: &str) -> Value {
    json!({
        "metadata": { "name": "coredns" },
        "spec": { "template": { "metadata": { "labels": { "k8s-app": "kube-dns" } }, "spec": {
            "containers": [{
                "name": "coredns",
                "image": format!("registry.k8s.io/coredns/coredns:{tag}"),
                "args": ["-conf", "/etc/coredns/Corefile"],
                "readinessProbe": { "httpGet": { "path": "/ready", "port": 8181 } },
                "volumeMounts": [
                    { "name": "config", "mountPath": "/etc/coredns" },
                    { "name": "custom", "mountPath": "/etc/custom" },
                ],
            }],
            "volumes": [
                { "name": "config", "configMap": { "name": "coredns" } },
                { "name": "custom", "configMap": { "name": "coredns-custom", "optional": true } },
            ],
        } } },
    })
}

fn with(object: Value, pointer: &str, value: Value) -> Value {
    let mut edit = kcp_shared::kubernetes::Edit::of(&object);
    edit.set(&pointer.parse::<kcp_shared::kubernetes::Path>().unwrap(), value);
    edit.finish().2
}

fn config_map(data: Value) -> ConfigMap {
    view_of(&json!({ "data": data })).unwrap()
}

struct Scene(ClusterState);

impl Scene {
    fn new(running: &Value, corefile: &str) -> Self {
        let mut cluster = ClusterState::unknown(&guarded(), "the API server is out of reach");
        cluster.kubernetes = Some(Version::new(1, 34, 0));
        cluster.master_taint_in_use = [Some(false); 2];
        cluster.deployment = Input::Present(Arc::new(view_of(running).unwrap()));
        cluster
            .config_maps
            .insert("coredns".into(), Input::Present(config_map(json!({ "Corefile": corefile })).into()));
        cluster.config_maps.insert("coredns-custom".into(), Input::Absent);
        Self(cluster)
    }

    fn with_history(mut self, deployments: &[Value]) -> Self {
        let revision = |(index, deployment): (usize, &Value)| {
            let metadata = json!({
                "ownerReferences": [{ "kind": "Deployment", "name": "coredns" }],
                "annotations": { "deployment.kubernetes.io/revision": (index + 9).to_string() },
            });
            let set = with(deployment.clone(), "/spec/template/metadata/labels/pod-template-hash", "abc".into());
            Revision::of(&with(set, "/metadata", metadata), "coredns").unwrap()
        };
        self.0.revisions = deployments.iter().enumerate().map(revision).collect();
        self
    }

    fn judge(&self, verdict: impl FnOnce(Judge) -> Verdict) -> Verdict {
        self.judge_within(Allowance::REVIEW, verdict)
    }

    fn judge_within(&self, allowance: Allowance, verdict: impl FnOnce(Judge) -> Verdict) -> Verdict {
        let (knowledge, budget) = (Knowledge::builtin(), Budget::of(allowance));
        let verdict = verdict(Judge { knowledge, guarded: &guarded(), cluster: &self.0, meter: budget.meter() });
        if budget.fell_short() { verdict.past_the_budget() } else { verdict }
    }

    fn roll(&self, old: &Value, new: &Value) -> Verdict {
        self.judge(|judge| judge.deployment(&Write { old: Some(view_of(old).unwrap()), new: view_of(new).unwrap() }))
    }

    fn write(&self, old: Value, new: Value) -> Verdict {
        self.judge(|judge| judge.config_map("coredns", &Write { old: Some(config_map(old)), new: config_map(new) }))
    }

    fn edit(&self, old: &str, new: &str) -> Verdict {
        self.write(json!({ "Corefile": old }), json!({ "Corefile": new }))
    }

    /// The Deployment as it would be stored.
    fn mutate(&self, old: Option<&Value>, new: &Value) -> Value {
        let write = Write { old: old.map(|old| view_of(old).unwrap()), new: view_of(new).unwrap() };
        let template = |deployment: &Value| deployment["spec"]["template"].clone();
        let templates = || Some(Write { old: old.map(template), new: template(new) });
        let objects = || Some(Write { old: old.cloned(), new: new.clone() });
        let mut stored = new.clone();
        if let Some(patch) = self
            .judge(|judge| judge.spending_the_token(&write, judge.tolerations(&write, templates), objects))
            .enforced()
            .patch
        {
            json_patch::patch(&mut stored, &patch).unwrap();
        }
        stored
    }
}

#[track_caller]
fn denial(verdict: Verdict) -> String {
    let message = verdict.clone().enforced().denial;
    message.unwrap_or_else(|| panic!("expected a denial: {verdict:#?}"))
}

#[track_caller]
fn assert_denied(verdict: Verdict, code: Code) {
    assert!(matches!(&verdict.outcome, Outcome::Denied(denial) if denial.code == code), "{verdict:#?}");
}

#[track_caller]
fn assert_admitted(verdict: Verdict, code: Option<Code>) {
    assert!(verdict.outcome == Outcome::Admitted && verdict.code() == code, "{verdict:#?}");
}

fn token_of(verdict: Verdict) -> Value {
    json!({ ANNOTATION: denial(verdict).rsplit('=').next() })
}

#[test]
fn version_rules_need_no_other_object() {
    let scene = Scene(ClusterState::unknown(&guarded(), "the API server is out of reach"));
    let from = |tag| scene.roll(&deployment("v1.11.1"), &deployment(tag));
    assert_denied(from("v1.10.1"), DOWNGRADE);
    assert_denied(from("v1.11.2"), UNRELEASED);
    assert_denied(from("v1.10.7"), UNRELEASED);
    assert_denied(from("v1.12.1 "), IMAGE_INVALID);
    assert_admitted(from("v1.12.1"), Some(NOT_CHECKED));
    assert_admitted(scene.edit(PLAIN, "forwrd {"), Some(NOT_CHECKED));
}

#[test]
fn an_image_is_judged_against_the_corefile_and_pod_that_it_gets() {
    let old = deployment("v1.6.7");
    let scene = Scene::new(&old, &PLAIN.replace("cache 30", "kubernetes {\n upstream\n}"));
    let message = denial(scene.roll(&old, &deployment("v1.8.6")));
    assert!(message.contains("the Corefile would not load on CoreDNS v1.8.6:\n  line 5: "), "{message}");
    assert!(message.contains("\nfix:      kubectl kcp coredns-plan --to v1.8.6\noverride: "), "{message}");

    let mut importing = Scene::new(&old, &format!("{PLAIN}import /etc/custom/*.server\n"));
    let custom = config_map(json!({ "a.server": "corp {\n kubernetes {\n upstream\n}\n}\n" }));
    importing.0.config_maps.insert("coredns-custom".into(), Input::Present(custom.into()));
    assert!(denial(importing.roll(&old, &deployment("v1.8.6"))).contains("a.server line 3: "));

    let hardened = |tag| {
        with(deployment(tag), "/spec/template/spec/containers/0/securityContext/capabilities/drop", json!(["ALL"]))
    };
    assert_denied(Scene::new(&old, PLAIN).roll(&hardened("v1.10.1"), &hardened("v1.11.1")), IMAGE_NEEDS);
    let misnamed = with(old.clone(), "/spec/template/spec/containers/0/args/1", "/etc/coredns/corefile".into());
    assert_denied(Scene::new(&old, PLAIN).roll(&old, &misnamed), NOT_MOUNTED);
}

#[test]
fn a_token_admits_its_own_change_from_either_object() {
    let (old, new) = (deployment("v1.12.1"), deployment("v1.11.1"));
    let scene = Scene::new(&old, PLAIN);
    let marked = |object: &Value| with(object.clone(), "/metadata/annotations", token_of(scene.roll(&old, &new)));
    assert!(matches!(scene.roll(&marked(&old), &new).outcome, Outcome::Overridden(_)));
    assert!(matches!(scene.roll(&old, &marked(&new)).outcome, Outcome::Overridden(_)));
    assert_denied(scene.roll(&marked(&old), &deployment("v1.11.3")), DOWNGRADE);
    assert_denied(Scene::new(&old, &PLAIN.replace("cache 30", "multisocket")).roll(&marked(&old), &new), DOWNGRADE);
}

#[test]
fn a_token_lasts_for_one_change_of_the_pod_template() {
    let [old, new] = ["v1.12.1", "v1.9.3"].map(|tag| tolerating(tag, &[CONTROL_PLANE]));
    let scene = Scene::new(&old, SINCE_1_9_4);
    let annotations = token_of(scene.roll(&old, &new));
    let marked = |object: &Value| with(object.clone(), "/metadata/annotations", annotations.clone());
    let keeps_it =
        |old: &Value, new: &Value| scene.mutate(Some(old), new)["metadata"]["annotations"][ANNOTATION].is_string();

    let stored = scene.mutate(Some(&marked(&old)), &marked(&new));
    assert!(matches!(scene.roll(&marked(&old), &stored).outcome, Outcome::Overridden(_)));
    assert_eq!(stored, with(new.clone(), "/metadata/annotations", json!({})));
    assert!(!keeps_it(&stored, &marked(&old)), "an undo brings it back from the ReplicaSet");

    assert!(keeps_it(&old, &marked(&old)) && keeps_it(&marked(&old), &with(marked(&old), "/spec/replicas", 5.into())));
    assert!(keeps_it(&old, &marked(&new)), "the write that brings its own token needs it");
    assert!(!keeps_it(&marked(&new), &marked(&old)));

    let limited =
        with(marked(&old), "/spec/template/spec/containers/0/resources", json!({ "limits": { "memory": "1Gi" } }));
    assert!(!keeps_it(&marked(&old), &limited));
    assert!(keeps_it(&marked(&old), &marked(&deployment("v1.10.1"))), "a denied write changes nothing");
    let stale = with(new.clone(), "/metadata/annotations", json!({ ANNOTATION: "04bf444b" }));
    assert!(!keeps_it(&marked(&old), &stale), "an overridden undo brings back another change's token");
    let owned = json!({ "f:metadata": { "f:annotations": { format!("f:{ANNOTATION}"): {} } } });
    for (operation, is_kept) in [("Apply", true), ("Update", false)] {
        let managers = json!([{ "operation": operation, "fieldsV1": owned }]);
        assert_eq!(keeps_it(&marked(&old), &with(marked(&new), "/metadata/managedFields", managers)), is_kept);
    }

    let applied = "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration";
    for (place, value, is_kept) in [
        (applied, marked(&new).to_string(), true),
        (applied, new.to_string(), false),
        ("/metadata/labels/kustomize.toolkit.fluxcd.io~1name", "dns".to_owned(), true),
    ] {
        assert_eq!(keeps_it(&marked(&old), &with(marked(&new), place, value.into())), is_kept, "{place}");
    }
}

#[test]
fn arguments_and_probe_paths_are_denied_only_where_they_are_certain() {
    const CONTAINER: &str = "/spec/template/spec/containers/0";
    let changed = |image: &str, field: &str, value: Value| {
        let running = with(deployment("v1.12.1"), &format!("{CONTAINER}/image"), image.into());
        Scene::new(&running, PLAIN).roll(&running, &with(running.clone(), &format!("{CONTAINER}/{field}"), value))
    };
    let (own, path) = ("coredns/coredns:1.12.1", "readinessProbe/httpGet/path");
    let verbose = json!(["-conf", "/etc/coredns/Corefile", "-v=2"]);
    for (field, value, code, said) in [
        (
            "args",
            verbose,
            ARGUMENT,
            "CoreDNS 1.12.1 has no flag `-v`: new pods would exit at once\nfix:      remove `-v`, ",
        ),
        (path, json!("/readyz"), PROBE, "calls /readyz on port 8181, where `ready` answers only /ready"),
    ] {
        assert!(denial(changed(own, field, value.clone())).contains(said));
        assert_admitted(changed("own.example/coredns:1.12.1", field, value.clone()), Some(code));
        assert!(changed("coredns/coredns:1.99.0", field, value).outcome == Outcome::Admitted);
    }
    for answered in ["ready", "/ready?verbose", "//ready", "/x/../ready", "/re%61dy"] {
        assert_admitted(changed(own, path, answered.into()), None);
    }
    assert_admitted(changed(own, "readinessProbe/httpGet", json!({ "path": "/readyz", "port": 9000 })), None);

    // An upgrade meets a flag that went away, and two bad flags can be repaired one at a time.
    let started = |tag, flags: &[&str]| {
        let args = [&["-conf", "/etc/coredns/Corefile"], flags].concat();
        with(deployment(tag), &format!("{CONTAINER}/args"), json!(args))
    };
    let scene = Scene::new(&deployment("v1.5.2"), PLAIN);
    assert_denied(scene.roll(&started("v1.5.2", &["-cpu", "50%"]), &started("v1.6.2", &["-cpu", "50%"])), ARGUMENT);
    assert_admitted(scene.roll(&started("v1.12.1", &["-a", "-b"]), &started("v1.12.1", &["-b"])), Some(ALREADY_BROKEN));
}

#[test]
fn only_the_previous_image_is_a_way_back_and_only_if_the_corefile_suits_it() {
    let history = ["v1.9.2", "v1.9.3", "v1.12.1", "v1.12.1"].map(deployment);
    let [older, previous, running, _] = &history;
    let scene = |corefile| Scene::new(running, corefile).with_history(&history);
    assert_admitted(scene(PLAIN).roll(running, previous), Some(REPAIR));
    assert_denied(scene(PLAIN).roll(running, older), DOWNGRADE);
    assert_denied(scene(SINCE_1_9_4).roll(running, previous), DOWNGRADE);

    let down = with(running.clone(), "/status/conditions", json!([{ "type": "Available", "status": "False" }]));
    assert_admitted(scene(PLAIN).roll(&down, older), Some(REPAIR));
    assert_denied(scene(SINCE_1_9_4).roll(&down, older), DOWNGRADE);
}

#[test]
fn a_create_of_the_deployment_is_never_denied() {
    let mut scene = Scene::new(&deployment("v1.12.1"), SINCE_1_9_4);
    let create = Write { old: None, new: view_of(&deployment("v1.9.3")).unwrap() };
    assert_admitted(scene.judge(|judge| judge.deployment(&create)), None);
    scene.0.deployment = Input::Absent;
    assert_admitted(scene.judge(|judge| judge.deployment(&create)), Some(ALREADY_BROKEN));
}

#[test]
fn a_broken_corefile_can_be_repaired_step_by_step() {
    let steps = [
        ".:53 {\n    forwrd . 192.0.2.999\n    cache 30 {\n        sucess 100\n        denial many\n    }\n",
        ".:53 {\n    forwrd . 192.0.2.999\n    cache 30 {\n        sucess 100\n        denial many\n    }\n}\n",
        ".:53 {\n    forward . 192.0.2.999\n    cache 30 {\n        sucess 100\n        denial many\n    }\n}\n",
        "# wip\n.:53 {\n    forward . 192.0.2.999\n    cache 30 {\n        denial many\n    }\n}\n",
        ".:53 {\n    forward . 192.0.2.53\n    cache 30\n}\n",
    ]
    .map(|step| step.replace(".:53 {\n", ".:53 {\n    kubernetes cluster.local\n"));
    let steps = steps.each_ref().map(String::as_str);
    let running = deployment("v1.12.1");
    let scene = Scene::new(&running, steps[3]);
    for pair in steps.windows(2) {
        assert_admitted(scene.edit(pair[0], pair[1]), Some(ALREADY_BROKEN));
    }
    assert_admitted(scene.edit(steps[4], SERVING), None);
    assert!(denial(scene.edit(steps[3], &steps[3].replace("# wip", "b {\n lgo\n}"))).contains("line 2: "));
    assert_admitted(scene.roll(&running, &deployment("v1.12.2")), Some(ALREADY_BROKEN));
}

#[test]
fn only_what_the_pod_reads_is_judged() {
    let importing = format!("{PLAIN}import /etc/custom/*.server\n");
    let scene = Scene::new(&deployment("v1.12.1"), &importing);
    let create = |key: &str| {
        let write = Write { old: None, new: config_map(json!({ key: "corp {\n    forwrd . 192.0.2.1\n}\n" })) };
        scene.judge(|judge| judge.config_map("coredns-custom", &write))
    };
    assert_admitted(create("corp.txt"), None);
    let message = denial(create("corp.server"));
    assert!(message.contains("corp.server line 2: ") && message.contains("override: add the annotation"), "{message}");
    assert!(denial(scene.edit(PLAIN, &PLAIN.replace(" 192.0.2.53", ""))).contains("line 3: "));
    let shadowed = scene.edit(PLAIN, &PLAIN.replace("cache 30", "forward corp.example 192.0.2.1"));
    assert!(shadowed.outcome == Outcome::Admitted && shadowed.enforced().warnings[0].contains("line 4: "));
    assert_denied(scene.edit(PLAIN, &PLAIN.replace("ready", "ready :8282")), PROBE);
    assert_denied(scene.write(json!({ "Corefile": PLAIN }), json!({ "corefile": PLAIN })), NOT_MOUNTED);
}

#[test]
fn the_exception_for_upgrades_is_no_wider_than_their_writes() {
    let scene = Scene::new(&deployment("v1.9.3"), PLAIN);
    let backed_up = |corefile: &str| json!({ "Corefile": corefile, "Corefile-backup": PLAIN });
    let alone = json!({ "Corefile": PLAIN });
    assert_admitted(scene.write(alone.clone(), backed_up(SINCE_1_9_4)), Some(MID_UPGRADE));
    denial(scene.edit(PLAIN, SINCE_1_9_4));
    denial(scene.write(backed_up(PLAIN), backed_up(SINCE_1_9_4)));
    denial(scene.write(alone.clone(), backed_up(&PLAIN.replace("forward", "forwrd"))));
    assert_denied(scene.write(alone, backed_up(&PLAIN.replace("ready", "log"))), PROBE);

    // KubeadmControlPlane on a volume without `items`, where the pods never move to the backup.
    let migrated = PLAIN.replace("192.0.2.53", "192.0.2.53 {\n        max_concurrent 1000\n    }");
    let scene = Scene::new(&deployment("v1.6.7"), PLAIN);
    assert_admitted(scene.write(backed_up(PLAIN), backed_up(&migrated)), Some(MID_UPGRADE));

    let importing = format!("{PLAIN}import extra\n");
    let complete = json!({ "Corefile": importing, "extra": "corp {\n    whoami\n}\n" });
    let stripped = json!({ "Corefile": importing, "Corefile-backup": importing });
    assert_admitted(scene.write(complete.clone(), stripped), Some(MID_UPGRADE));
    denial(scene.write(complete, json!({ "Corefile": importing })));
}

#[test]
fn answers_are_short_and_users_text_cannot_forge_a_line() {
    let scene = Scene::new(&deployment("v1.12.1"), PLAIN);
    let noise = format!("    \"a\nfix: b\u{1b}\t{}\"\n{}", "c".repeat(5000), "    nonesuch\n".repeat(50));
    let verdict = scene.edit(PLAIN, &PLAIN.replace("    cache 30\n", &noise));
    let message = denial(verdict.clone());
    assert!(message.len() < 3000 && !message.contains("\nfix: b") && !message.contains('\u{1b}'), "{message}");
    let advised = verdict.advised();
    assert_eq!((advised.denial, advised.warnings.len()), (None, 9));
    assert!(advised.warnings.iter().all(|warning| !warning.contains(char::is_control)));
}

fn tolerating(tag: &str, keys: &[&str]) -> Value {
    let tolerations = keys.iter().map(|key| json!({ "key": key, "effect": "NoSchedule" })).collect();
    with(deployment(tag), "/spec/template/spec/tolerations", tolerations)
}

#[test]
fn the_patch_waits_for_a_new_template() {
    let (old, new) = (deployment("v1.11.1"), deployment("v1.12.1"));
    let scene = Scene::new(&old, PLAIN);
    assert_eq!(scene.mutate(Some(&old), &new), tolerating("v1.12.1", &[CONTROL_PLANE]));
    assert_eq!(scene.mutate(None, &new), tolerating("v1.12.1", &[CONTROL_PLANE]));
    let scaled = with(old.clone(), "/spec/replicas", 5.into());
    assert_eq!(scene.mutate(Some(&old), &scaled), scaled);
    let opted_out = with(new.clone(), "/metadata/annotations/kubectl-kcp~1manage-tolerations", "false".into());
    assert_eq!(scene.mutate(Some(&old), &opted_out), opted_out);
    assert_eq!(scene.with_history(std::slice::from_ref(&new)).mutate(Some(&old), &new), new);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn applying_a_manifest_again_never_restarts_pods(
        keys in proptest::sample::subsequence(vec!["other", MASTER, CONTROL_PLANE], 0..=3).prop_shuffle(),
        minors in (24..28_u32, 0..3_u32),
        taint_in_use in any::<[Option<bool>; 2]>(),
    ) {
        let manifest = tolerating("v1.12.1", &keys);
        let mut scene = Scene::new(&manifest, PLAIN);
        (scene.0.kubernetes, scene.0.master_taint_in_use) = (Some(Version::new(1, minors.0, 0)), [taint_in_use[0]; 2]);
        let stored = scene.mutate(Some(&deployment("v1.11.1")), &manifest);
        prop_assert_eq!(&scene.mutate(Some(&stored), &stored), &stored);
        prop_assert_eq!(&scene.mutate(Some(&stored), &manifest), &stored);

        (scene.0.kubernetes, scene.0.master_taint_in_use) = (Some(Version::new(1, minors.0 + minors.1, 0)), [taint_in_use[1]; 2]);
        let again = scene.mutate(Some(&stored), &manifest);
        // A manifest that has become right as it stands is stored as it stands.
        prop_assert!(again == stored || again == manifest);
    }

    #[test]
    fn whatever_the_corefile_it_can_be_commented_repaired_and_restarted(
        words in proptest::collection::vec(
            proptest::sample::select(vec![".", "{", "}", "\n", "\n", "ready", "forwrd", "forward", "cache", "import", "x", "-1"]),
            0..24,
        ),
    ) {
        let (corefile, running) = (words.join(" "), deployment("v1.12.1"));
        let scene = Scene::new(&running, &corefile);
        let restarted = with(running.clone(), "/spec/template/metadata/annotations/restartedAt", "now".into());
        let commented = format!("# note\n{corefile}");
        for verdict in [scene.edit(&corefile, &commented), scene.edit(&corefile, SERVING), scene.roll(&running, &restarted)] {
            prop_assert_eq!(verdict.outcome, Outcome::Admitted);
        }
    }
}

#[test]
fn a_stuck_rollout_is_judged_from_the_image_that_still_serves() {
    let serving = with(deployment("v1.12.1"), "/status/availableReplicas", 1.into());
    let history = [serving.clone(), deployment("1.12.2"), deployment("v1.122.0")];
    let scene = Scene::new(&history[2], PLAIN).with_history(&history);
    assert_admitted(scene.roll(&history[2], &serving), Some(REPAIR));
    assert_admitted(scene.roll(&history[2], &deployment("v1.12.4")), Some(REPAIR));
    assert_denied(scene.roll(&history[2], &deployment("v1.11.3")), DOWNGRADE);
}

#[test]
fn a_repair_does_not_excuse_a_repeated_line() {
    let broken = PLAIN.replace("cache", "cach");
    let verdict =
        Scene::new(&deployment("v1.12.1"), &broken).edit(&broken, &format!("{PLAIN}.:53 {{\n    errors\n}}\n"));
    assert!(denial(verdict).contains("already served"));
}

#[test]
fn the_fix_plans_the_image_that_was_denied() {
    let running = deployment("v1.12.1");
    let mirrored =
        with(running.clone(), "/spec/template/spec/containers/0/image", "m.example/dns/coredns:v1.11.3".into());
    let message = denial(Scene::new(&running, PLAIN).roll(&running, &mirrored));
    assert!(message.contains("--to v1.11.3 --image-repository m.example/dns --allow-downgrade"), "{message}");
}

#[test]
fn a_corefile_that_loads_and_would_not_serve_is_denied() {
    use kcp_shared::corefile::codes::{FILE_MISSING, NOT_SERVING};
    let running = with(
        deployment("v1.12.1"),
        "/spec/template/spec/containers/0/ports",
        json!([{ "name": "dns", "containerPort": 53 }]),
    );
    let stock = PLAIN.replace("ready", "ready\n    loop\n    kubernetes cluster.local");
    let mut scene = Scene::new(&running, &stock);
    scene.0.network.addresses = vec![[10, 96, 0, 10].into()];
    let edit = |old: &str, new: &str| scene.edit(&stock, &stock.replace(old, new));
    assert_denied(edit("192.0.2.53", "127.0.0.1"), NOT_SERVING);
    assert_denied(edit("192.0.2.53", "127.0.0.1:5353"), NOT_SERVING);
    let on_the_host = with(running.clone(), "/spec/template/spec/hostNetwork", true.into());
    let to_the_nodes_resolver =
        Scene::new(&on_the_host, &stock).edit(&stock, &stock.replace("192.0.2.53", "127.0.0.53"));
    assert_eq!(to_the_nodes_resolver.outcome, Outcome::Admitted);
    assert_denied(edit("loop", "tls /etc/coredns/a.crt /etc/coredns/a.key"), FILE_MISSING);
    for (old, new) in [(".:53", ".:5353"), ("loop", "bind 127.0.0.1"), ("kubernetes cluster.local", "")] {
        assert_denied(edit(old, new), NOT_SERVING);
    }
    let unnamed = with(running.clone(), "/spec/template/spec/containers/0/readinessProbe/httpGet/port", "nope".into());
    assert_denied(scene.roll(&running, &unnamed), PROBE);
}
