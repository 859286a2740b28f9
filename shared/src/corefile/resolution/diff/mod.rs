//! Which names two Corefiles resolve differently.
//!
//! Every zone and host of both files is a node of one tree, and gives two classes: the name itself, and
//! the other names below it. Rules on a name's text add classes of their own. One name of each class is
//! asked for with each type and client that the files tell apart, and classes that fare alike are merged.

mod changes;
mod classes;
mod search;

use itertools::Itertools;

pub use self::changes::{Change, Mark};
use self::{changes::Changes, classes::Classes};
use super::{
    server::Resolver,
    serving::{Loss, Names},
};
use crate::{
    budget::{Allowance, Budget, Meter},
    corefile::Duty,
    plan::Finding,
};

/// About half a minute.
const ALLOWANCE: Allowance = Allowance { work: 30_000_000_000, memory: usize::MAX / 2 };

#[derive(Debug, Default)]
pub struct Comparison {
    /// Those that break names come first.
    pub changes: Vec<Change>,
    /// Each set of names that may have changed too, and why that cannot be told.
    pub not_compared: Vec<(String, String)>,
    /// An error for the names of Services, and one for those outside, if they are lost.
    pub losses: Vec<Finding>,
}

pub fn compare(old: &Resolver, new: &Resolver) -> Comparison {
    let budget = Budget::of(ALLOWANCE);
    let (meter, usual_port) = (budget.meter(), old.port());
    let domains = if new.network.domain.is_some() || old.cluster_zones.is_empty() { new } else { old }.domains();
    let mut comparison = Comparison::default();
    let ports = [old, new].into_iter().flat_map(|it| &it.listeners).map(|listener| listener.port);
    for port in ports.chain([usual_port]).sorted_by_key(|&port| (port != usual_port, port)).dedup() {
        let mut changes = Changes::new([old, new], &domains, (port != usual_port).then_some(port), port, meter);
        let skipped = Classes::of([old, new], port, &domains, meter).for_each(|probe| changes.try_out(&probe));
        comparison.not_compared.extend(skipped);
        changes.finish(&mut comparison.changes, &mut comparison.not_compared);
    }
    if meter.is_spent() {
        comparison.not_compared = vec![("*".to_owned(), "the files are too large to compare in full".to_owned())];
    }
    comparison.not_compared = comparison.not_compared.into_iter().unique().collect();
    comparison.changes.sort_by_key(|change| !change.breaks);

    // Two pods say where their queries come to. Of two files, the old one does.
    let port = if new.pod.is_some() { None } else { Some(usual_port) };
    let is_lost = |loss: &Loss| old.starts && old.loss(loss.names, &domains, None, Meter::UNLIMITED).is_none();
    let kinds = [(Names::OfServices, true), (Names::Outside, !new.is_air_gapped)];
    let judged = kinds.into_iter().filter(|(_, is_meant)| *is_meant && new.starts && new.duty != Duty::Other);
    let losses = judged.filter_map(|(names, _)| new.loss(names, &domains, port, Meter::UNLIMITED)).filter(is_lost);
    comparison.losses = new.place(losses.map(|loss| loss.remark(new)).collect(), Meter::UNLIMITED);
    comparison
}
