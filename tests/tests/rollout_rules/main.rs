//! The rollout planner on objects in memory: no cluster and no process.

mod comparison;
mod coredns;
mod differences;
mod field_reports;
mod machines;
mod pairs;
mod proposals;
mod releases;
mod topology;

use kcp_shared::{
    cluster_api::{ControlPlanes, Scope},
    corefile::Knowledge,
    kubernetes::Snapshot,
    plan::{Code, Finding, Plan},
    rollout::{self, DryRun, Proposal, RolloutRequest},
};
use kcp_tests::cluster_api::{Site, inventory};
use serde_json::{Value, json};

const NOW: &str = "2026-01-15T12:00:00Z";

/// One release of each row of the rules, and the ends of the longest rows.
const RELEASES: [&str; 8] = ["v1.6.3", "v1.6.4", "v1.10.10", "v1.11.3", "v1.11.4", "v1.12.1", "v1.12.2", "v1.14.0"];

#[derive(Clone, Default)]
struct Question {
    objects: Vec<Value>,
    proposed: Vec<Value>,
    capi_version: Option<&'static str>,
    kubernetes_version: Option<&'static str>,
    /// What the server answers a dry run with.
    refusal: Option<&'static str>,
}

impl Question {
    /// The site, with a record of its release.
    fn about(site: &Site) -> Self {
        Self::without_release(site).with(inventory(&format!("v{}", site.release)))
    }

    fn without_release(site: &Site) -> Self {
        Self { objects: site.objects(), ..Self::default() }
    }

    fn with(mut self, object: Value) -> Self {
        self.objects.push(object);
        self
    }

    fn proposing(mut self, manifest: Value) -> Self {
        self.proposed.push(manifest);
        self
    }

    fn under(self, release: &'static str) -> Self {
        Self { capi_version: Some(release), ..self }
    }

    fn moving_to(self, version: &'static str) -> Self {
        Self { kubernetes_version: Some(version), ..self }
    }

    fn plan(self) -> Plan {
        self.plan_from(&Snapshot::of_files(self.objects.clone())).expect("a KCP")
    }

    fn plan_from(&self, snapshot: &Snapshot) -> Option<Plan> {
        let scope = Scope::default();
        let fleet = ControlPlanes::read(snapshot, &scope);
        let control_plane = fleet.control_planes.present()?.first()?;
        let mut proposal = Proposal::of(&Snapshot::of_files(self.proposed.clone()), control_plane, snapshot);
        if let Some((edit, message)) = proposal.as_mut().and_then(|it| it.edit.as_mut()).zip(self.refusal) {
            edit.dry_run = DryRun::refused(message);
        }
        let request = RolloutRequest {
            knowledge: Knowledge::builtin(),
            now: NOW.parse().unwrap(),
            controller: fleet.controller,
            capi_version: self.capi_version.map(|release| release.parse().unwrap()),
            kubernetes_version: self.kubernetes_version,
        };
        Some(rollout::plan(control_plane, proposal.as_ref(), &request).erased())
    }
}

/// A letter for each Machine: `k`ept, `R`eplaced, `d`eleting or `?`.
fn fates(plan: &Plan) -> String {
    let letter = |machine: &Value| match machine["fate"].as_str().unwrap() {
        "kept" => 'k',
        "replaced" => 'R',
        "deleting" => 'd',
        _ => '?',
    };
    json!(plan.facts)["machines"].as_array().into_iter().flatten().map(letter).collect()
}

/// The fates under each of [`RELEASES`] of a site that was made with `config` and then changed. One
/// expectation stands for every release.
#[track_caller]
fn expect(config: Value, change: impl Fn(&mut Site), expected: &str) {
    let found = RELEASES.map(|release| {
        let mut site = Site::new(release, "fleet", "prod", config.clone());
        change(&mut site);
        fates(&Question::about(&site).plan())
    });
    let expected = if expected.contains(' ') { expected.to_owned() } else { [expected; 8].join(" ") };
    assert_eq!(found.join(" "), expected, "under {RELEASES:?}");
}

fn all(plan: &Plan, code: Code) -> Vec<&Finding> {
    plan.findings.iter().filter(|finding| finding.code == code).collect()
}

#[track_caller]
fn first(plan: &Plan, code: Code) -> &Finding {
    all(plan, code).first().unwrap_or_else(|| panic!("no {code} in {:#?}", plan.findings))
}

fn merge(object: &mut Value, patch: Value) {
    json_patch::merge(object, &patch);
}
