//! Keeps costly reviews away from cheap ones, and from the thread that serves the probes.
//!
//! A judgement is first tried on the spot with a small allowance. If that falls short, it starts again
//! on a thread with a larger one, and then on another with the whole. So it waits only for its like,
//! and one judgement of each size is in memory at a time.

use std::{
    io,
    sync::{Arc, mpsc},
    thread,
};

use kcp_shared::budget::{Allowance, Budget};
use tokio::{
    sync::oneshot,
    time::{Instant, timeout_at},
};

use crate::json;

const KIB: usize = 1024;
const ON_THE_SPOT: Allowance = Allowance { work: 4_000_000, memory: 512 * KIB };
const MIDDLING: Allowance = Allowance { work: 40_000_000, memory: 1024 * KIB };

/// The first lane that may read some JSON. Reading is not charged to the budget, since its limits bound it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Size {
    Small,
    Middling,
    Large,
}

impl Size {
    pub(crate) const MIDDLING_BYTES: usize = 512 * KIB;
    const SMALL_BYTES: usize = 128 * KIB;
    const FEW_VALUES: usize = 8_000;

    pub(crate) fn of(json: &[u8]) -> Self {
        if json.len() > Self::MIDDLING_BYTES || json::has_more_values_than(Self::FEW_VALUES, json) {
            Self::Large
        } else if json.len() > Self::SMALL_BYTES {
            Self::Middling
        } else {
            Self::Small
        }
    }
}

/// What is left of one review's work and time.
#[derive(Clone, Copy)]
pub(crate) struct Turn {
    pub size: Size,
    pub work: usize,
    pub deadline: Instant,
}

/// The deadline passed while other reviews had the lane.
pub(crate) struct TooBusy;

type Job = Box<dyn FnOnce() + Send>;

pub(crate) struct Lanes {
    middling: mpsc::Sender<Job>,
    large: mpsc::Sender<Job>,
}

struct Attempt<T> {
    value: T,
    work_used: usize,
    fell_short: bool,
}

impl Lanes {
    pub(crate) fn start() -> io::Result<Self> {
        let lane = |name: &str| {
            let (jobs, queue) = mpsc::channel::<Job>();
            thread::Builder::new().name(name.to_owned()).spawn(|| queue.into_iter().for_each(|job| job()))?;
            io::Result::Ok(jobs)
        };
        Ok(Self { middling: lane("middling")?, large: lane("large")? })
    }

    /// What `judge` says with all the work that `turn` has left, less which it leaves `turn`.
    /// `judge` must not panic.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        turn: &mut Turn,
        judge: impl Fn(&Budget) -> T + Send + Sync + 'static,
    ) -> Result<T, TooBusy> {
        let Turn { size, work, deadline } = *turn;
        let attempt = Arc::new(move |allowance: Allowance| {
            let work = work.min(allowance.work);
            let budget = Budget::of(Allowance { work, ..allowance });
            let value = judge(&budget);
            Attempt { value, work_used: work - budget.work_left(), fell_short: budget.fell_short() }
        });
        let in_lane = async |lane: &mpsc::Sender<Job>, allowance| {
            let (attempt, (done, result)) = (attempt.clone(), oneshot::channel());
            let job = move || {
                if !done.is_closed() {
                    let _ = done.send(attempt(allowance));
                }
            };
            lane.send(Box::new(job)).map_err(|_| TooBusy)?;
            timeout_at(deadline, result).await.ok().and_then(Result::ok).ok_or(TooBusy)
        };
        let last = if size == Size::Small
            && let whole @ Attempt { fell_short: false, .. } = attempt(ON_THE_SPOT)
        {
            whole
        } else if size <= Size::Middling
            && let whole @ Attempt { fell_short: false, .. } = in_lane(&self.middling, MIDDLING).await?
        {
            whole
        } else {
            in_lane(&self.large, Allowance::REVIEW).await?
        };
        turn.work -= last.work_used;
        Ok(last.value)
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::Mutex, time::Duration};

    use super::*;

    #[tokio::test]
    async fn a_review_that_holds_the_last_lane_delays_only_its_like() {
        let lanes = Lanes::start().unwrap();
        let turn = |size, seconds| Turn {
            size,
            work: Allowance::REVIEW.work,
            deadline: Instant::now() + Duration::from_secs(seconds),
        };
        let (release, released) = mpsc::channel();
        let released = Mutex::new(released);
        let mut slow_turn = turn(Size::Large, 600);
        let slow = lanes.run(&mut slow_turn, move |_| released.lock().unwrap().recv().is_ok());
        let others = async {
            for work in [1, ON_THE_SPOT.work + 1] {
                let cheap = lanes.run(&mut turn(Size::Small, 600), move |budget| budget.meter().spend(work)).await;
                assert!(matches!(cheap, Ok(true)));
            }
            assert!(lanes.run(&mut turn(Size::Large, 0), |_| ()).await.is_err());
            release.send(()).unwrap();
        };
        let (slow, ()) = tokio::join!(biased; slow, others);
        assert!(matches!(slow, Ok(true)));
    }
}
