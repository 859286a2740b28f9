//! Every prefix of a plan is safe, planning again from there finishes the job, and so does going back.

use kcp_shared::{
    coredns::CorednsRequest,
    corefile::{Context, Knowledge, check::check},
    plan::{Status, Step},
    version::Version,
};
use proptest::{
    prelude::*,
    sample::{select, subsequence},
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use super::world::{World, to};

const RELEASES: &[&str] = &["1.5.0", "1.6.7", "1.7.1", "1.8.0", "1.8.4", "1.9.3", "1.10.1", "1.12.1", "1.15.0"];
const LINES: &[&str] = &[
    "kubernetes cluster.local {\nupstream\n}",
    "file db.example example.org {\ntransfer to *\n}",
    "forward . 192.0.2.53 # ours",
    "cache {\ndisable success\n}",
    "header {\nset ra\n}",
    "bufsize",
];

fn loads(corefile: &str, release: Version) -> bool {
    check(corefile, &Context::new(Knowledge::builtin(), release)).loads()
}

/// Only a downgrade to before a plugin of the Corefile existed may be blocked.
fn expected_status(from: &str, target: &str, lines: &[&str]) -> Status {
    let lacks = |plugin: &str, since: &str| {
        lines.iter().any(|line| line.starts_with(plugin)) && target.parse::<Version>().unwrap() < since.parse().unwrap()
    };
    if from == target {
        Status::UpToDate
    } else if lacks("header", "1.8.5") || lacks("bufsize", "1.6.6") {
        Status::Blocked
    } else {
        Status::Ready
    }
}

/// The objects, and every pod template that may still have pods.
#[derive(Clone)]
struct Rolling {
    world: World,
    templates: Vec<Value>,
}

impl Rolling {
    fn run(&mut self, steps: &[Step]) {
        for step in steps {
            self.world.run(step);
            if step.is_wait() {
                self.templates.clear();
            }
            self.templates.push(self.world.pod().clone());
            for pod in &self.templates {
                let release: Version =
                    pod["containers"][0]["image"].as_str().unwrap().rsplit(':').next().unwrap().parse().unwrap();
                let mut items = pod["volumes"][0]["configMap"]["items"].as_array().into_iter().flatten();
                let key = items
                    .find(|item| item["path"] == "Corefile")
                    .map_or("Corefile", |item| item["key"].as_str().unwrap());
                assert!(
                    loads(self.world.files()[key].as_str().unwrap(), release),
                    "after `{}`, {release} mounts {key}",
                    step.description
                );
            }
        }
    }

    fn outcome(&mut self) -> Value {
        json!([self.world.files()["Corefile"].clone(), self.world.pod().clone(), self.world.dns()])
    }
}

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(53), failure_persistence: None, ..Config::default() })]

    #[test]
    fn stopping_anywhere_is_safe(
        from in select(RELEASES), target in select(RELEASES), lines in subsequence(LINES, 1..=LINES.len()), new_defaults: bool, has_items: bool,
    ) {
        let mut world = World::new("1.34.3", &format!("mirror.example/coredns:{from}"));
        world.set_dns(&format!("imageRepository: mirror.example\n  imageTag: '{from}'"));
        let lines: Vec<_> = lines.into_iter().filter(|line| loads(&format!(". {{\n{line}\n}}"), from.parse().unwrap())).collect();
        // Without both, names would not resolve, which is an error on any release.
        let vital = ["kubernetes cluster.local", "forward . 192.0.2.53"].into_iter();
        let lacking = vital.filter(|vital| !lines.iter().any(|line| line.starts_with(vital)));
        let body = Vec::from_iter(lines.iter().copied().chain(lacking)).join("\n");
        world.files()["Corefile"] = format!(". {{\nhealth\nready\n{body}\n}}\n").into();
        if !has_items {
            world.pod()["volumes"][0]["configMap"] = json!({"name": "coredns"});
        }
        let request = CorednsRequest { allow_downgrade: true, new_defaults, ..to(target) };
        let plan = world.plan(&request);
        prop_assert_eq!(plan.status, expected_status(from, target, &lines), "{:?}", plan.findings);
        if plan.status != Status::Ready {
            return Ok(());
        }
        let mut start = Rolling { templates: vec![world.pod().clone()], world };
        let mut end = start.clone();
        end.run(&plan.steps);

        for done in 1..=plan.steps.len() {
            let mut stopped = start.clone();
            stopped.run(&plan.steps[..done]);

            let mut resumed = stopped.clone();
            resumed.run(&stopped.world.plan(&request).steps);
            prop_assert_eq!(resumed.outcome(), end.outcome(), "resumed after {}", done);
            prop_assert_eq!(resumed.world.plan(&request).status, Status::UpToDate);

            for mut undone in [stopped.clone(), resumed] {
                let rollback = undone.world.plan_rollback();
                undone.run(&rollback.steps);
                prop_assert_eq!(undone.outcome(), start.outcome(), "rolled back after {}: {:?}", done, rollback.findings);
            }
            if let Some(failing) = plan.steps.get(done).filter(|step| step.is_wait()) {
                stopped.run(&failing.on_failure);
                prop_assert_eq!(stopped.outcome(), start.outcome(), "failed at {}", done + 1);
            }
        }
    }
}
