//! Runs a pod only to see its containers start, and removes it again.

use std::time::Duration;

use itertools::Itertools;
use kcp_shared::{
    kubernetes::{ApiServer, ObjectRef, ServerError, items, metadata::label, text},
    plan::{Action, IMAGE_CHECK_LABEL, Step, Trial},
    secrets::mask,
    text::without_values,
};
use serde_json::Value;
use tokio::time::Instant;

use super::{Fault, mode::Mode, pods::Trouble, retrying, wait::Waiter, write};
use crate::cluster::Cluster;

/// The kubelet has tried a pull three times by then.
const PULL_PATIENCE: Duration = Duration::from_secs(40);
/// A program that ignores `--help` and runs this long has started too.
const LONG_ENOUGH: Duration = Duration::from_secs(10);
/// Cleaning up has time of its own, since the run's may be spent.
const CLEANING_TIME: Duration = Duration::from_secs(10);
const LOG_LINES: usize = 10;
const WAY_ROUND: &str = "no controller was stopped; --no-image-check goes on without this check";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Waiting,
    Running,
    Passed,
    Failed,
}

/// A container's `message` is the end of its log, if it exited with an error.
fn state(container: &Value, is_controller: bool) -> State {
    let ended = &container["state"]["terminated"];
    let Some(code) = ended["exitCode"].as_i64() else {
        return if container["state"]["running"].is_object() { State::Running } else { State::Waiting };
    };
    let says = |words: &[&str]| words.iter().any(|words| text(&ended["message"]).contains(words));
    let has_started = ended["reason"] == "Error" && code < 126 && !says(&["exec format error", "exec /"]);
    // Go's pflag before 1.0.8 exits with 2 after its help, and so does a panic.
    let has_helped = code == 2 && !says(&["panic:", "fatal error:", "goroutine "]);
    if code == 0 || has_started && (has_helped || !is_controller) { State::Passed } else { State::Failed }
}

fn creation(object: &ObjectRef, manifest: &Value, hides: &[String]) -> Step {
    Step { hides: hides.to_vec(), ..Step::create("", object, manifest.clone()) }
}

fn with_way_round(mut fault: Fault) -> Fault {
    fault.details.push(WAY_ROUND.to_owned());
    fault
}

/// Sends the step's pod, if it has one, through a dry run. One that an earlier run left may hold its name.
pub(crate) async fn try_pod(cluster: &Cluster, step: &Step, deadline: Instant) -> Result<(), Fault> {
    let Some(manifest) = step.pod() else { return Ok(()) };
    let create = Step { trial: Trial::DespiteItsName, ..creation(&step.object, manifest, &step.hides) };
    write::write(cluster, &create, Mode::DryRun, deadline).await.map(drop).map_err(with_way_round)
}

/// Deletes the pod of this name, if it is one of these.
pub(crate) async fn clear(cluster: &Cluster, object: &ObjectRef) -> Result<(), Fault> {
    let deadline = Instant::now() + CLEANING_TIME;
    let pod = match retrying(deadline, async || cluster.get(object).await).await {
        Err(error) if error.status() == Some(404) => return Ok(()),
        pod => pod?,
    };
    if label(&pod, IMAGE_CHECK_LABEL).is_none() {
        return Err(Fault::new(format!("{object} exists, and is someone else's")));
    }
    let delete = Action::Delete { uid: pod["metadata"]["uid"].as_str().map(str::to_owned), resource_version: None };
    write::write(cluster, &Step::new("", object, delete), Mode::Real, deadline).await.map(drop)
}

/// The caller clears the pod away, since this may be cancelled.
pub(crate) async fn run(waiter: &Waiter<'_>, manifest: &Value, controller: &str) -> Result<(), Fault> {
    watch(waiter, manifest, controller).await.map_err(with_way_round).map_err(|mut fault| {
        fault.details.iter_mut().for_each(|line| *line = without_values(line, waiter.hides));
        fault
    })
}

async fn watch(waiter: &Waiter<'_>, manifest: &Value, controller: &str) -> Result<(), Fault> {
    let Waiter { cluster, object, deadline, .. } = *waiter;
    clear(cluster, object).await?;
    write::write(cluster, &creation(object, manifest, waiter.hides), Mode::Real, deadline).await?;

    let (started, wanted) = (Instant::now(), items(&manifest["spec"]["containers"]));
    let (mut stuck_since, mut running_since) = (None, None);
    loop {
        let pod = retrying(deadline, async || cluster.get(object).await).await?;
        // Admission may add containers of its own.
        let states = wanted.iter().map(|wanted| {
            let status = items(&pod["status"]["containerStatuses"]).iter().find(|it| it["name"] == wanted["name"]);
            let status = status.unwrap_or(&Value::Null);
            (wanted, status, state(status, wanted["name"] == controller))
        });
        if let Some((wanted, status, _)) = states.clone().find(|(.., state)| *state == State::Failed) {
            return Err(crash(text(&wanted["image"]), &status["state"]["terminated"]));
        }
        let all = |allowed: &[State]| states.clone().all(|(.., state)| allowed.contains(&state));
        let mut runs_long = || running_since.get_or_insert_with(Instant::now).elapsed() > LONG_ENOUGH;
        if all(&[State::Passed]) || all(&[State::Passed, State::Running]) && runs_long() {
            return Ok(());
        }

        let trouble = Trouble::of(&pod);
        let is_stuck = trouble.as_ref().is_some_and(Trouble::is_stuck);
        trouble.iter().for_each(|trouble| waiter.progress.status(&trouble.summary()));
        let is_hopeless = pod["status"]["phase"] == "Failed"
            || is_stuck && stuck_since.get_or_insert_with(Instant::now).elapsed() > PULL_PATIENCE;
        if is_hopeless || !waiter.pause(started).await {
            let mut details = Vec::from_iter(pod["status"]["message"].as_str().map(str::to_owned));
            if let Some(trouble) = trouble {
                details.extend(trouble.report(cluster).await);
            }
            let images = wanted.iter().map(|container| text(&container["image"])).join(" and ");
            return Err(Fault::unhealthy(format!("{images} did not start"), details));
        }
    }
}

fn crash(image: &str, ended: &Value) -> Fault {
    let log = mask(text(&ended["message"]));
    let lines = log.lines().tail(LOG_LINES).map(|line| format!("| {line}"));
    let message = format!("{image} cannot start: {}, exit code {}", text(&ended["reason"]), ended["exitCode"]);
    Fault::unhealthy(message, lines.collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn help_is_told_from_a_crash() {
        use State::{Failed, Passed};
        for (code, reason, message, of_controller, of_other) in [
            (0, "Completed", "", Passed, Passed),
            (2, "Error", "  --v Level\npflag: help requested", Passed, Passed),
            (2, "Error", "panic: no\n\ngoroutine 1 [running]:", Failed, Passed),
            (1, "Error", "unknown flag", Failed, Passed),
            (1, "Error", "exec /manager: exec format error", Failed, Failed),
            (128, "StartError", "no such file or directory", Failed, Failed),
            (137, "OOMKilled", "", Failed, Failed),
        ] {
            let container = json!({"state": {"terminated": {"exitCode": code, "reason": reason, "message": message}}});
            assert_eq!([true, false].map(|it| state(&container, it)), [of_controller, of_other], "{container}");
        }
    }
}
