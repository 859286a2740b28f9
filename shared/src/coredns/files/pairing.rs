//! Tells which thing before a commit became which after it, when each side lies in another folder.

use std::collections::HashMap;

/// What something is called, and the file that it comes from.
#[derive(Clone)]
pub(crate) struct Seat {
    pub name: String,
    pub file: String,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Predecessor {
    None,
    /// Indices of the old seats, which are all in one file.
    At(Vec<usize>),
    /// Several files have one of that name.
    Ambiguous,
}

impl Seat {
    /// The name, with the last `depth` parts of the path.
    fn ending(&self, depth: usize) -> (&str, Vec<&str>) {
        (&self.name, self.file.rsplit('/').take(depth).collect())
    }
}

/// For each new seat, the old one of its name whose path ends most alike.
pub(crate) fn predecessors(old: &[Seat], new: &[Seat]) -> Vec<Predecessor> {
    let deepest = old.iter().map(|seat| seat.file.split('/').count()).max().unwrap_or_default();
    let (mut found, mut is_taken) = (vec![Predecessor::None; new.len()], vec![false; old.len()]);
    for depth in (0..=deepest).rev() {
        let mut free = HashMap::<_, Vec<_>>::new();
        for (index, seat) in old.iter().enumerate().filter(|(index, _)| !is_taken[*index]) {
            free.entry(seat.ending(depth)).or_default().push(index);
        }
        for (seat, found) in new.iter().zip(&mut found).filter(|(_, found)| !matches!(found, Predecessor::At(_))) {
            *found = match free.get(&seat.ending(depth)) {
                None => Predecessor::None,
                Some(indices) if indices.iter().any(|&index| old[index].file != old[indices[0]].file) => {
                    Predecessor::Ambiguous
                }
                Some(indices) => {
                    indices.iter().for_each(|&index| is_taken[index] = true);
                    Predecessor::At(indices.clone())
                }
            };
        }
    }
    found
}

/// The name of a ConfigMap without the hash that Kustomize adds, which changes with its content.
pub(super) fn without_hash(name: &str) -> &str {
    let is_hash = |ending: &str| ending.len() == 10 && ending.chars().all(|c| "2456789bcdfghkmt".contains(c));
    name.rsplit_once('-').filter(|(_, ending)| is_hash(ending)).map_or(name, |(stem, _)| stem)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair(old: &[&str], new: &[&str]) -> Vec<Predecessor> {
        let seats =
            |files: &[&str]| Vec::from_iter(files.iter().map(|&it| Seat { name: "dns".into(), file: it.into() }));
        predecessors(&seats(old), &seats(new))
    }

    #[test]
    fn the_path_that_ends_most_alike_wins() {
        let at = |index| Predecessor::At(vec![index]);
        let overlays =
            pair(&["/tmp/old/prod/k.yaml", "/tmp/old/stage/k.yaml"], &["stage/k.yaml", "edge/k.yaml", "prod/k.yaml"]);
        assert!(overlays == [at(1), Predecessor::None, at(0)]);
        assert!(pair(&["live.yaml"], &["a/k.yaml", "b/k.yaml"]) == [at(0), at(0)]);
        assert!(pair(&["a.yaml", "b.yaml"], &["c.yaml"]) == [Predecessor::Ambiguous]);
    }
}
