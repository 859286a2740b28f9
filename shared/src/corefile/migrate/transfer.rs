//! Zone transfers: the `transfer to` option before 1.8.0, and the `transfer` plugin since.

use std::{
    cell::LazyCell,
    collections::{BTreeSet, HashMap},
};

use itertools::Itertools;

use super::pass::Pass;
use crate::corefile::{
    model::written::{Line, Plugin, Server},
    zones::{enclosing, labels},
};

/// The plugins that could serve a transfer when the option went.
const SOURCES: [&str; 4] = ["kubernetes", "file", "auto", "secondary"];
/// The root, and as many labels as a name can have.
const MAX_DEPTH: usize = 128;

fn zones<'d>(server: &Server<'d>, line: Line<'d>) -> Vec<&'d str> {
    let own: Vec<_> = line.words().skip(line.first_zone()).collect();
    if own.is_empty() { server.parsed_keys().map(|key| key.zone).collect() } else { own }
}

/// A plugin's `transfer to` lines, and how many at the start have no effect: `kubernetes` kept only
/// its last, and joining them would open the zone to more.
fn transfer_lines<'d>(plugin: &Plugin<'d>) -> (Vec<Line<'d>>, usize) {
    let options: Vec<_> = plugin.options_named("transfer").filter(|option| option.word(1) == Some("to")).collect();
    let void = if plugin.name == "kubernetes" { options.len().saturating_sub(1) } else { 0 };
    (options, void)
}

fn addresses<'d>(plugin: &Plugin<'d>) -> BTreeSet<&'d str> {
    let (options, void) = transfer_lines(plugin);
    options[void..].iter().flat_map(|option| option.words().skip(2)).collect()
}

/// The plugins of one server block that can serve a transfer, by the zones that they lie in.
struct Sources<'d> {
    /// Each different set of addresses, with a number that stands for it.
    audiences: HashMap<BTreeSet<&'d str>, usize>,
    /// For a zone, the first at or below it, and the first after that with another audience.
    below: HashMap<Vec<String>, Vec<Source<'d>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Source<'d> {
    /// Among all the zones of the block's sources, as they are written.
    position: usize,
    zone: &'d str,
    audience: usize,
}

impl<'d> Sources<'d> {
    fn of(server: &Server<'d>) -> Self {
        let mut sources = Self { audiences: HashMap::new(), below: HashMap::new() };
        let mut position = 0;
        for plugin in server.plugins.iter().filter(|plugin| SOURCES.contains(&plugin.name)) {
            let next = sources.audiences.len();
            let audience = *sources.audiences.entry(addresses(plugin)).or_insert(next);
            for zone in plugin.line.into_iter().flat_map(|line| zones(server, line)) {
                position += 1;
                for wide in enclosing(&labels(zone)).take(MAX_DEPTH) {
                    let known = sources.below.entry(wide.to_vec()).or_default();
                    if known.len() < 2 && known.iter().all(|source| source.audience != audience) {
                        known.push(Source { position, zone, audience });
                    }
                }
            }
        }
        sources
    }

    /// The first zone at or below one of `zones` that is not open to just these `addresses`.
    fn exposed_by(&self, zones: &[&str], addresses: &BTreeSet<&'d str>) -> Option<&'d str> {
        let audience = self.audiences.get(addresses).copied();
        let below = zones.iter().filter_map(|zone| self.below.get(&labels(zone))).flatten();
        below.filter(|source| Some(source.audience) != audience).min().map(|source| source.zone)
    }
}

pub(crate) fn extract<'d>(pass: &mut Pass<'d>, server: &Server<'d>) {
    let (rule, sources) = (pass.rule, LazyCell::new(|| Sources::of(server)));
    for plugin in server.plugins.iter().filter(|plugin| rule.concerns(plugin.name)) {
        if let Some(line) = plugin.line
            && let Some(&first) = transfer_lines(plugin).0.first()
        {
            // The option was for one plugin's zones. The block is for every zone below them, whoever serves it.
            let own_addresses = addresses(plugin);
            if let Some(zone) = sources.exposed_by(&zones(server, line), &own_addresses)
                && !own_addresses.is_empty()
            {
                let message = format!(
                    "from 1.8.0, a `transfer` block for these zones would also open `{zone}` to the same addresses"
                );
                pass.stop(first, message, "serve that zone from a server block of its own");
            } else {
                move_to_a_block(pass, plugin, line, first);
            }
        }
    }
}

fn move_to_a_block<'d>(pass: &mut Pass<'d>, plugin: &Plugin<'d>, line: Line<'d>, first: Line<'d>) {
    let (options, void) = transfer_lines(plugin);
    let in_effect = &options[void..];
    let step = pass.editor.document.step_near(line);
    let lists = in_effect.iter().filter(|option| option.count() > 2);
    let mut lines: Vec<_> = lists.map(|option| format!("{step}{}", option.spelled_from(1).join(" "))).collect();
    if !lines.is_empty() {
        lines.insert(0, [vec!["transfer"], line.spelled_from(line.first_zone()), vec!["{"]].concat().join(" "));
        lines.push("}".to_owned());
        pass.editor.append(line.parent, "", &lines.iter().map(String::as_str).collect::<Vec<_>>());
    }
    for &option in &options {
        pass.editor.delete_option(plugin.line, option);
    }
    let what = format!("move `transfer to` from `{}` to a `transfer` block", plugin.name);
    pass.edited(first, what, "the option was removed in 1.8.0");
}

pub(crate) fn inline<'d>(pass: &mut Pass<'d>, server: &Server<'d>) {
    let zones = |line| zones(server, line);
    let transfers: Vec<_> = server.named(&["transfer"]).collect();
    let mut used = vec![false; transfers.len()];
    let mut by_zone = HashMap::new();
    for (index, &(_, transfer)) in transfers.iter().enumerate() {
        by_zone.extend(zones(transfer).into_iter().map(|zone| (labels(zone), index)));
    }
    for (source, line) in server.named(&pass.rule.words) {
        // The most specific `transfer` block decides for each zone.
        let mut deciding = (zones(line).into_iter())
            .map(|zone| enclosing(&labels(zone)).take(MAX_DEPTH).filter_map(|wide| by_zone.get(wide)).last().copied());
        let first = deciding.next().flatten();
        if deciding.any(|other| other != first) {
            let message = format!(
                "before 1.8.0, one `transfer to` covers every zone of `{}`, and these zones are not transferred alike",
                source.name
            );
            return pass.stop(line, message, "give all its zones the same `transfer` block, or none");
        }
        let Some(index) = first else { continue };
        let addresses = transfers[index].0.options_named("to").flat_map(|option| option.spelled_from(1));
        pass.editor.add_options(line, &[&format!("transfer to {}", addresses.format(" "))]);
        used[index] = true;
    }
    for ((_, line), used) in transfers.into_iter().zip(used) {
        if used {
            pass.editor.delete_line(line);
            let why = "the plugin serves no transfers before 1.8.0";
            pass.edited(line, "turn `transfer` into the option `transfer to`", why);
        } else {
            let message =
                "`transfer` serves no transfers before 1.8.0, and no plugin of this block could take it as an option";
            pass.stop(line, message, "remove it, and add `transfer to` to the plugin that serves these zones");
        }
    }
}
