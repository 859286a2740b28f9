//! A limit on the work and the memory of one judgement.
//!
//! Both are counted and not measured, so the same input gets the same answer on any machine. A unit
//! of work is about a nanosecond of one core, rounded up; `tests/bench webhook-worst` shows what the
//! costliest inputs really take.

use std::cell::Cell;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowance {
    pub work: usize,
    /// The bytes that each step may hold. A step's result outlives it, so about twice this is in use.
    pub memory: usize,
}

impl Allowance {
    /// For one admission review, over both objects and every release that is tried.
    pub const REVIEW: Self = Self { work: 300_000_000, memory: 10 << 20 };
}

#[derive(Debug)]
pub struct Budget {
    left: Cell<Allowance>,
    is_spent: Cell<bool>,
    fell_short: Cell<bool>,
}

impl Budget {
    pub fn of(allowance: Allowance) -> Self {
        Self { left: allowance.into(), is_spent: false.into(), fell_short: false.into() }
    }

    pub fn meter(&self) -> Meter<'_> {
        Meter(Some(self))
    }

    pub fn work_left(&self) -> usize {
        self.left.get().work
    }

    /// Whether anything was left undone for lack of work or memory.
    pub fn fell_short(&self) -> bool {
        self.fell_short.get()
    }
}

/// Charges a budget, if there is one. Once a charge has failed, all fail until the end of that step.
#[derive(Clone, Copy, Debug)]
pub struct Meter<'a>(Option<&'a Budget>);

/// What a step came to.
pub struct Attempt<T> {
    pub value: T,
    pub fell_short: bool,
}

impl Meter<'_> {
    pub const UNLIMITED: Self = Self(None);

    pub(crate) fn is_limited(self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn is_spent(self) -> bool {
        self.0.is_some_and(|budget| budget.is_spent.get())
    }

    /// How many more bytes this step may hold.
    pub fn room(self) -> usize {
        self.0.map_or(usize::MAX, |budget| budget.left.get().memory)
    }

    /// Returns whether there was enough.
    #[inline]
    pub fn spend(self, work: usize) -> bool {
        self.charge(work, 0)
    }

    /// Charges for `memory` bytes, and the work of filling them. Returns whether there was enough.
    #[inline]
    pub fn hold(self, memory: usize) -> bool {
        self.charge(memory / 2, memory)
    }

    #[inline]
    pub(crate) fn charge(self, work: usize, memory: usize) -> bool {
        let Some(budget) = self.0 else { return true };
        let left = budget.left.get();
        if budget.is_spent.get() || work > left.work || memory > left.memory {
            self.give_up();
            return false;
        }
        budget.left.set(Allowance { work: left.work - work, memory: left.memory - memory });
        true
    }

    /// Ends this step as a failed charge does.
    pub(crate) fn give_up(self) {
        if let Some(budget) = self.0 {
            budget.is_spent.set(true);
            budget.fell_short.set(true);
        }
    }

    /// Runs `step` on `percent` of the work that is left, so that it cannot starve what follows it.
    /// The memory that it held is free again afterwards.
    pub fn step<T>(self, percent: usize, step: impl FnOnce() -> T) -> Attempt<T> {
        let Some(budget) = self.0 else { return Attempt { value: step(), fell_short: false } };
        let (before, was_spent, had_fallen_short) = (budget.left.get(), self.is_spent(), budget.fell_short());
        let share = before.work / 100 * percent;
        budget.left.set(Allowance { work: share, ..before });
        budget.fell_short.set(was_spent);
        let value = step();
        let (used, fell_short) = (share - budget.left.get().work, budget.fell_short());
        budget.left.set(Allowance { work: before.work - used, ..before });
        budget.is_spent.set(was_spent);
        budget.fell_short.set(had_fallen_short || fell_short);
        Attempt { value, fell_short }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_that_runs_out_leaves_the_rest_for_the_next() {
        let budget = Budget::of(Allowance { work: 1000, memory: 100 });
        let meter = budget.meter();
        let greedy = meter.step(50, || [meter.charge(400, 100), meter.spend(101), meter.spend(1)]);
        assert_eq!((greedy.value, greedy.fell_short), ([true, false, false], true));
        let modest = meter.step(100, || meter.charge(600, 100));
        assert!(modest.value && !modest.fell_short && budget.fell_short());
        assert!(!meter.spend(1) && meter.step(100, || ()).fell_short);
    }
}
