//! Searches for the write that takes the webhook longest to judge, and the one that takes most memory.
//!
//! An input is a line in the notation of `tests/benchmarks/costly.txt`, without its name. It is judged at
//! a fraction of its size and of the budget, and each new level of cost counts as coverage. One that comes
//! near a record is judged again at full size, and printed if it sets one there.

#![no_main]

#[path = "../../tests/src/costly.rs"]
mod costly;

use std::{
    alloc::{GlobalAlloc, Layout, System},
    hint::black_box,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use kcp_shared::{
    admission::{ClusterState, Guarded, Judge, Write},
    budget::{Allowance, Budget},
    corefile::Knowledge,
    kubernetes::{Input, view_of},
    version::Version,
};

use crate::costly::Scene;

const FRACTION: usize = 32;

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

// SAFETY: every call is passed on to the system's allocator as it came.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(HELD.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        unsafe { System.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        HELD.fetch_sub(layout.size(), Relaxed);
        PEAK.fetch_max(HELD.fetch_add(size, Relaxed) + size, Relaxed);
        unsafe { System.realloc(pointer, layout, size) }
    }
}

/// This thread's time on a core, which other processes do not add to.
fn cpu_micros() -> usize {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` outlives the call.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now) };
    now.tv_sec as usize * 1_000_000 + now.tv_nsec as usize / 1000
}

#[derive(Clone, Copy)]
struct Cost {
    micros: usize,
    bytes: usize,
}

impl Cost {
    const NONE: Self = Self { micros: 0, bytes: 0 };

    /// Notes `cost`, and returns whether it has more than `percent` of a record.
    fn note(&mut self, cost: Self, percent: usize) -> bool {
        let is_near = cost.micros * 100 > self.micros * percent || cost.bytes * 100 > self.bytes * percent;
        *self = Self { micros: self.micros.max(cost.micros), bytes: self.bytes.max(cost.bytes) };
        is_near
    }
}

fn judge(line: &str, fraction: usize) -> Option<Cost> {
    let scene = Scene::of(line, fraction)?;
    let config_maps = vec!["coredns".to_owned(), "coredns-custom".to_owned()];
    let guarded = Guarded { namespace: "kube-system".into(), deployment: "coredns".into(), config_maps };
    let mut cluster = ClusterState::unknown(&guarded, "");
    cluster.kubernetes = Some(Version::new(1, 34, 0));
    cluster.master_taint_in_use = [Some(false); 2];
    cluster.deployment = Input::Present(Arc::new(view_of(&scene.deployment).ok()?));
    for (name, object) in guarded.config_maps.iter().zip([&scene.config_map, &scene.imported]) {
        cluster.config_maps.insert(name.clone(), Input::Present(Arc::new(view_of(object).ok()?)));
    }
    let Allowance { work, memory } = Allowance::REVIEW;
    let budget = Budget::of(Allowance { work: work / fraction, memory: memory / fraction });
    let judge = Judge { knowledge: Knowledge::builtin(), guarded: &guarded, cluster: &cluster, meter: budget.meter() };

    let (held, started) = (HELD.load(Relaxed), cpu_micros());
    PEAK.store(held, Relaxed);
    let (old, new) = (scene.replaced(), &scene.written);
    let verdict = if new["kind"] == "ConfigMap" {
        judge.config_map("coredns", &Write { old: Some(view_of(old).ok()?), new: view_of(new).ok()? })
    } else {
        let write = Write { old: Some(view_of(old).ok()?), new: view_of(new).ok()? };
        if scene.is_mutation {
            let whole =
                |pointer| Some(Write { old: old.pointer(pointer).cloned(), new: new.pointer(pointer)?.clone() });
            judge.spending_the_token(&write, judge.tolerations(&write, || whole("/spec/template")), || whole(""))
        } else {
            judge.deployment(&write)
        }
    };
    black_box(verdict.enforced());
    Some(Cost { micros: cpu_micros() - started, bytes: PEAK.load(Relaxed) - held })
}

/// One branch for each level, so that the fuzzer keeps an input that is the first to pass it.
macro_rules! count_as_coverage {
    ($amount:expr, $($level:literal)*) => {$(
        if $amount > $level {
            black_box($level);
        }
    )*};
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    static RECORDS: Mutex<[Cost; 2]> = Mutex::new([Cost::NONE; 2]);
    let Some(line) = str::from_utf8(data).ok().map(str::trim_end).filter(|line| !line.contains('\n')) else { return };
    let Some(cost) = judge(line, FRACTION) else { return };
    count_as_coverage!(cost.micros / 1000, 4 8 12 16 20 25 30 40 50 70 100 150 200 400);
    count_as_coverage!(cost.bytes / 100_000, 3 4 5 6 7 8 9 10 12 14 16 20 30 50);
    let [small, full] = &mut *RECORDS.lock().unwrap();
    if small.note(cost, 90)
        && let Some(cost) = judge(line, 1)
        && full.note(cost, 100)
    {
        println!("record: {} ms, {:.1} MiB: {line}", cost.micros / 1000, cost.bytes as f64 / f64::from(1 << 20));
    }
});
