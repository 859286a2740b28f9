//! Writes that take much of a review's budget, or more than all of it.

use super::*;

const TYPO: &str = "typo.example {\n    forwrd . 192.0.2.53\n}\n";
const NO_UPSTREAM: &str = "bad.example {\n    forward .\n}\n";
const ENDLESS: Allowance = Allowance { work: usize::MAX / 2, memory: usize::MAX / 2 };

fn blocks(count: usize, key: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| format!("{} {{\n    forward . 192.0.2.53\n}}\n", key(number))).collect()
}

fn stub_domains(count: usize) -> String {
    blocks(count, |number| format!("z{number}.example"))
}

fn network(number: usize) -> String {
    format!("10.{}.{}.0/25", number / 256, number % 256)
}

/// A few kilobytes that stand for millions of words.
fn padding() -> String {
    format!("(s) {{\n{}}}\npadding {{\n{}}}\n", "log\n".repeat(4000), "import s\n".repeat(1000))
}

fn is_unchecked(verdict: &Verdict) -> bool {
    verdict.outcome == Outcome::Admitted && verdict.code() == Some(REVIEW_NOT_CHECKED)
}

#[test]
fn large_corefiles_that_people_have_are_really_judged() {
    let scene = Scene::new(&deployment("v1.12.1"), SERVING);
    let one_block = format!("{} {{\n    log\n}}\n", Vec::from_iter((0..3888).map(network)).join(":1 "));
    for zones in [blocks(1000, network), one_block, stub_domains(5000)] {
        let stored = format!("{SERVING}{zones}");
        assert_admitted(scene.edit(SERVING, &stored), None);
        let backed_up = |corefile: &str| json!({ "Corefile": corefile, "Corefile-backup": stored });
        let verdict = scene.write(backed_up(&stored), backed_up(&format!("{stored}{NO_UPSTREAM}")));
        assert!(denial(verdict).contains("`forward` expects"));
    }
    let full = format!("{SERVING}{}", stub_domains(23_000));
    assert_admitted(scene.edit(&full, &format!("{full}# edited\n")), None);
    assert!(denial(scene.edit(&full, &format!("{full}{TYPO}"))).contains("forwrd"));
}

#[test]
fn padding_is_no_way_past_a_fault_above_it() {
    let (scene, padded) = (Scene::new(&deployment("v1.12.1"), PLAIN), format!("{PLAIN}{}", padding()));
    assert!(is_unchecked(&scene.edit(PLAIN, &padded)));
    assert!(is_unchecked(&scene.edit(PLAIN, &format!("{padded}{TYPO}"))));
    for old in [PLAIN, &padded] {
        assert!(denial(scene.edit(old, &format!("{TYPO}{padded}"))).contains("forwrd"));
        let in_the_padded_block = padded.replace("padding {\n", "padding {\nforwrd . 192.0.2.53\n");
        assert!(denial(scene.edit(old, &in_the_padded_block)).contains("forwrd"));
    }
    let scene = Scene::new(&deployment("v1.12.1"), &padded);
    assert_denied(scene.roll(&deployment("v1.12.1"), &deployment("v1.11.3")), DOWNGRADE);
    let flagged = with(
        deployment("v1.12.1"),
        "/spec/template/spec/containers/0/args",
        json!(["-conf", "/etc/coredns/Corefile", "-x"]),
    );
    assert_denied(scene.roll(&deployment("v1.12.1"), &flagged), ARGUMENT);
}

#[test]
fn a_fault_that_padding_hid_is_not_taken_for_a_new_one() {
    let scene = Scene::new(&deployment("v1.12.1"), SERVING);
    for repaired in [format!("{SERVING}{TYPO}"), SERVING.replace("ready", "log")] {
        let verdict = scene.edit(&format!("{}{repaired}", padding()), &repaired);
        assert!(is_unchecked(&verdict), "{verdict:#?}");
        assert!(verdict.enforced().warnings[1].contains("would not come up"));
    }
}

#[test]
fn the_search_for_a_release_shares_the_budget_and_excuses_only_what_an_upgrade_brings() {
    let scene = Scene::new(&deployment("1.6.7"), PLAIN);
    let stored = format!("{PLAIN}{}", stub_domains(10_000));
    let backed_up = |corefile: &str| json!({ "Corefile": corefile, "Corefile-backup": stored });
    denial(scene.write(backed_up(&stored), backed_up(&format!("{stored}{NO_UPSTREAM}"))));
    let newer = backed_up(&stored.replace(PLAIN, SINCE_1_9_4));
    assert_admitted(scene.write(json!({ "Corefile": stored }), newer.clone()), Some(MID_UPGRADE));
    assert!(is_unchecked(&scene.write(backed_up(&stored), newer)));
}

fn corefile() -> impl Strategy<Value = String> {
    let blocks = [
        PLAIN,
        SINCE_1_9_4,
        TYPO,
        NO_UPSTREAM,
        "(s) {\n    log\n}\n",
        "i.example {\n    import s\n    import /etc/custom/*.x\n}\n",
        "10.0.0.0/25 {\n    kubernetes cluster.local\n    autopath @kubernetes\n}\n",
        "quic://q {\n    log\n}\nquic://r {\n    tls a b\n}\n",
        "r {\n    rewrite name regex (a) {1}\n    hosts {\n        192.0.2.1 {$HOST}\n    }\n}\n",
    ];
    prop::sample::subsequence(blocks.to_vec(), 1..6).prop_shuffle().prop_map(|blocks| blocks.concat())
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 600, ..Config::default() })]

    #[test]
    fn wherever_the_budget_ends_nothing_is_falsely_denied_or_silently_admitted(
        old in corefile(),
        new in corefile(),
        work in 0..600_000usize,
        memory in prop_oneof![0..20_000usize, Just(1 << 20)],
    ) {
        let scene = Scene::new(&deployment("v1.12.1"), &old);
        let [old, new] = [old, new].map(|text| config_map(json!({ "Corefile": text })));
        let write = Write { old: Some(old), new };
        let [whole, limited] = [ENDLESS, Allowance { work, memory }]
            .map(|allowance| scene.judge_within(allowance, |judge| judge.config_map("coredns", &write)));
        match limited.outcome {
            Outcome::Denied(_) => prop_assert!(matches!(whole.outcome, Outcome::Denied(_)), "{limited:#?}"),
            _ => prop_assert!(is_unchecked(&limited) || limited == whole, "{limited:#?}"),
        }
    }
}
