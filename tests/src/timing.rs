//! Measurements for the benchmarks.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::{Run, tools};

/// Timings of one piece of work.
#[derive(Clone, Debug, Default)]
pub struct Samples(pub Vec<Duration>);

impl Samples {
    /// Runs `work` once more and keeps its time.
    pub fn time<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = std::hint::black_box(work());
        self.0.push(started.elapsed());
        result
    }

    pub fn median(&self) -> Duration {
        self.percentile(50)
    }

    pub fn percentile(&self, percent: usize) -> Duration {
        let mut sorted = self.0.clone();
        let rank = (sorted.len() * percent).div_ceil(100).max(1);
        *sorted.select_nth_unstable(rank - 1).1
    }
}

/// Times each contender in turn, `rounds` times after one unmeasured round, so that a change in
/// the machine's load falls on all of them.
pub fn side_by_side<const N: usize>(rounds: usize, mut contenders: [&mut dyn FnMut(); N]) -> [Samples; N] {
    let mut samples = std::array::from_fn(|_| Samples::default());
    contenders.iter_mut().for_each(|warm_up| warm_up());
    for _ in 0..rounds {
        for (work, samples) in contenders.iter_mut().zip(&mut samples) {
            samples.time(work);
        }
    }
    samples
}

/// The user and system time that a running process has used, in steps of 10 ms.
pub fn cpu_time(pid: u32) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).expect("a running process");
    let (_, after_name) = stat.rsplit_once(')').expect("a process name");
    let fields = after_name.split_whitespace().skip(11).take(2);
    let ticks: u64 = fields.map(|ticks| ticks.parse::<u64>().expect("ticks")).sum();
    Duration::from_millis(ticks * 10)
}

/// The memory that a running process has resident, in KiB.
pub fn resident_kib(pid: u32) -> u64 {
    status_kib(pid, "VmRSS:")
}

/// The most memory that a running process has had resident, in KiB.
pub fn peak_kib(pid: u32) -> u64 {
    status_kib(pid, "VmHWM:")
}

/// Runs a command to its end, and returns the most memory that it had resident, in KiB.
pub fn peak_kib_of(command: &Command) -> u64 {
    const SCRIPT: &str = "import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)";
    let mut python = tools::isolated("python3");
    python.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    python.args(["-c", SCRIPT]).arg(command.get_program()).args(command.get_args());
    python.run().success().stdout.trim().parse().expect("a size")
}

fn status_kib(pid: u32, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("a running process");
    let value = status.lines().find_map(|line| line.strip_prefix(field));
    let kib = value.and_then(|value| value.split_whitespace().next()?.parse().ok());
    kib.expect("a size in KiB")
}
