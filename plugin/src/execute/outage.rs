//! After a failure, gets what the run stopped serving again where that is safe, and tells what is down.

use std::time::Duration;

use kcp_shared::{
    kubernetes::{ApiServer, ObjectRef, ServerError, workload},
    plan::{Action, Outage, Plan, Step, StepId, Undo, Wait},
};
use tokio::time::{Instant, timeout};

use super::{
    Cause, Ending, Fault,
    progress::{Outcome, Position},
    run::{Run, Stop},
};
use crate::cluster::Cluster;

/// The run may have failed because the server is away.
const READING_TIME: Duration = Duration::from_secs(5);

fn waits(deployments: &[ObjectRef]) -> impl Iterator<Item = Step> {
    let until = Wait::Rollout { steady: false };
    deployments.iter().map(move |it| Step::wait(format!("wait for {it} to be available"), it, until.clone(), true))
}

async fn carry_out(run: &mut Run<'_, '_>, steps: &[Step]) -> Result<(), Stop> {
    run.deadline = Instant::now() + run.arguments.timeout();
    for (index, step) in steps.iter().enumerate() {
        run.step(Position::Restoring { index, count: steps.len() }, step).await?;
    }
    Ok(())
}

/// How far the run got with one outage.
struct OutageState<'a> {
    /// The steps that were begun, in order.
    begun: Vec<(&'a Step, Outcome)>,
    /// How the waits for the new Deployments went.
    waits: Vec<Outcome>,
    is_written: bool,
}

impl<'a> OutageState<'a> {
    fn of(run: &Run, plan: &'a Plan, outage: &Outage) -> Self {
        let with_outcome = |id: StepId| (&plan.steps[id.index()], run.progress.outcome(id));
        let steps = || outage.steps.iter().copied().map(with_outcome);
        let is_rollout = |step: &Step| {
            outage.after.contains(&step.object)
                && matches!(step.action, Action::Wait { until: Wait::Rollout { .. }, .. })
        };
        let waits = plan.steps_with_ids().map(|(id, _)| with_outcome(id)).filter(|(step, _)| is_rollout(step));
        Self {
            begun: steps().filter(|(_, outcome)| *outcome != Outcome::NotRun).collect(),
            waits: waits.map(|(_, outcome)| outcome).collect(),
            is_written: steps().all(|(_, outcome)| outcome == Outcome::Done),
        }
    }

    /// A write that failed may have been made all the same.
    fn can_be_undone(&self) -> bool {
        self.begun.iter().all(|(step, _)| step.undo != Undo::Impossible)
    }

    /// What undoes the steps that ended so, last first.
    fn undoing(&self, ended: Outcome) -> impl Iterator<Item = &'a Step> {
        self.begun.iter().rev().filter_map(move |(step, outcome)| match &step.undo {
            Undo::By(undo) if *outcome == ended => Some(&**undo),
            _ => None,
        })
    }
}

/// What is written and comes up stays, unless something that it follows had to go back.
pub(crate) async fn end(run: &mut Run<'_, '_>, plan: &Plan, fault: Fault) -> Ending {
    if run.arguments.no_rollback {
        return Ending::Failed(fault);
    }
    let (mut is_going_back, mut rollback_fault) = (false, None);
    for outage in &plan.outages {
        let state = OutageState::of(run, plan, outage);
        let is_up = !state.waits.is_empty() && state.waits.iter().all(|outcome| *outcome == Outcome::Done);
        let has_failed = |(step, outcome): &(&Step, Outcome)| *outcome == Outcome::Failed && !step.stops;
        let is_culprit = state.waits.contains(&Outcome::Failed) || state.begun.iter().any(has_failed);
        if state.begun.is_empty() || is_up || is_culprit && fault.cause == Cause::Overruled {
            continue;
        }
        if state.is_written && !is_culprit && !(is_going_back && state.can_be_undone()) {
            match carry_out(run, &Vec::from_iter(waits(&outage.after))).await {
                Ok(()) => continue,
                Err(Stop::Interrupted) => break,
                Err(Stop::Fault(_)) => {}
            }
        }
        if !state.can_be_undone() {
            continue;
        }
        if !std::mem::replace(&mut is_going_back, true) {
            run.progress.going_back(&fault);
        }
        // These get one try: most likely there is nothing to undo, and what refused the write refuses this too.
        run.deadline = Instant::now();
        for undo in state.undoing(Outcome::Failed) {
            let _ = run.write(undo).await;
        }
        let steps: Vec<_> = state.undoing(Outcome::Done).cloned().chain(waits(&outage.before)).collect();
        match carry_out(run, &steps).await {
            Ok(()) => run.progress.restored.push(outage.old.clone()),
            Err(Stop::Interrupted) => return Ending::RollbackFailed(fault, Fault::new("interrupted")),
            Err(Stop::Fault(next)) => rollback_fault = rollback_fault.or(Some(next)),
        }
    }
    match rollback_fault {
        Some(rollback_fault) => Ending::RollbackFailed(fault, rollback_fault),
        None if is_going_back => Ending::RolledBack(fault),
        None => Ending::Failed(fault),
    }
}

/// `None` if the server does not say.
async fn is_serving(cluster: &Cluster, deployments: &[ObjectRef]) -> Option<bool> {
    for deployment in deployments {
        match timeout(READING_TIME, cluster.get(deployment)).await.ok()? {
            Ok(live) if !workload::is_down(&live) => {}
            Err(error) if error.status() != Some(404) => return None,
            _ => return Some(false),
        }
    }
    Some(!deployments.is_empty())
}

/// What the plan is about and does not serve now, each with the way to get it up.
pub(crate) async fn alarms(plan: &Plan, cluster: &Cluster) -> Vec<Fault> {
    let mut alarms = Vec::new();
    for outage in plan.outages.iter().filter(|outage| !outage.after.is_empty()) {
        let doubt = match (is_serving(cluster, &outage.before).await, is_serving(cluster, &outage.after).await) {
            (Some(true), _) | (_, Some(true)) => continue,
            (Some(false), Some(false)) => "",
            _ if outage.before.is_empty() => continue,
            _ => "the server does not answer, so take it that ",
        };
        alarms.push(Fault { details: outage.remedy.clone(), ..Fault::new(format!("{doubt}{}", outage.alarm)) });
    }
    alarms
}
