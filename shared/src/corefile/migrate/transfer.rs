//! Zone transfers: the `transfer to` option before 1.8.0, and the `transfer` plugin since.

use std::{
    cell::LazyCell,
    collections::{BTreeSet, HashMap},
};

use super::{
    outline::{Line, Plugin, Server},
    pass::Pass,
    zones::{Key, first_zone, labels},
};

/// The plugins that could serve a transfer when the option went.
const SOURCES: [&str; 4] = ["kubernetes", "file", "auto", "secondary"];
const MAX_LABELS: usize = 127;

fn zones<'d>(server: &Server<'d>, line: Line<'d>) -> Vec<&'d str> {
    let own: Vec<_> = line.words().skip(first_zone(line.name())).collect();
    if own.is_empty() {
        server.keys.iter().flat_map(Line::words).map(|key| Key::parse(key).zone).collect()
    } else {
        own
    }
}

/// A plugin's `transfer to` lines, and how many at the start have no effect: `kubernetes` kept only
/// its last, and joining them would open the zone to more.
fn lists<'d>(plugin: &Plugin<'d>) -> (Vec<Line<'d>>, usize) {
    let options: Vec<_> = plugin.options_named("transfer").filter(|option| option.word(1) == Some("to")).collect();
    let void = if plugin.name == "kubernetes" { options.len().saturating_sub(1) } else { 0 };
    (options, void)
}

fn addresses<'d>(plugin: &Plugin<'d>) -> BTreeSet<&'d str> {
    let (options, void) = lists(plugin);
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
                for wide in enclosing(&labels(zone)) {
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

/// The labels of a zone and of each zone above it, as deep as a name can be.
fn enclosing(labels: &[String]) -> impl Iterator<Item = &[String]> {
    (0..=labels.len().min(MAX_LABELS)).map(|depth| &labels[..depth])
}

pub fn extract<'d>(pass: &mut Pass<'d>, server: &Server<'d>) {
    let (rule, sources) = (pass.rule, LazyCell::new(|| Sources::of(server)));
    for plugin in server.plugins.iter().filter(|plugin| rule.concerns(plugin.name)) {
        if let Some(line) = plugin.line
            && let Some(&first) = lists(plugin).0.first()
        {
            // The option was for one plugin's zones. The block is for every zone below them, whoever serves it.
            let own_addresses = addresses(plugin);
            match sources.exposed_by(&zones(server, line), &own_addresses) {
                Some(zone) if !own_addresses.is_empty() => pass.stop(
                    first,
                    format!(
                        "from 1.8.0, a `transfer` block for these zones would also open `{zone}` to the same addresses"
                    ),
                    "serve that zone from a server block of its own",
                ),
                _ => move_to_a_block(pass, plugin, line, first),
            }
        }
    }
}

fn move_to_a_block<'d>(pass: &mut Pass<'d>, plugin: &Plugin<'d>, line: Line<'d>, first: Line<'d>) {
    let (options, void) = lists(plugin);
    let in_effect = &options[void..];
    let step = pass.editor.layout.step_near(line);
    let lists = in_effect.iter().filter(|option| option.count() > 2);
    let mut lines: Vec<_> = lists.map(|option| format!("{step}{}", option.spelled_from(1).join(" "))).collect();
    if !lines.is_empty() {
        lines.insert(0, [vec!["transfer"], line.spelled_from(first_zone(plugin.name)), vec!["{"]].concat().join(" "));
        lines.push("}".to_owned());
        pass.editor.append(line.parent, "", &lines.iter().map(String::as_str).collect::<Vec<_>>());
    }
    for &option in &options {
        pass.drop_option(plugin, option);
    }
    pass.edited(
        first,
        format!("move `transfer to` from `{}` to a `transfer` block", plugin.name),
        "the option was removed in 1.8.0",
    );
}

pub fn inline<'d>(pass: &mut Pass<'d>, server: &Server<'d>) {
    let named = |names: &[&str]| -> Vec<(&Plugin<'d>, Line<'d>)> {
        server
            .plugins
            .iter()
            .filter(|plugin| names.contains(&plugin.name))
            .filter_map(|plugin| Some((plugin, plugin.line?)))
            .collect()
    };
    let zones = |line| zones(server, line);
    let transfers = named(&["transfer"]);
    let mut used = vec![false; transfers.len()];
    let mut by_zone = HashMap::new();
    for (index, &(_, transfer)) in transfers.iter().enumerate() {
        by_zone.extend(zones(transfer).into_iter().map(|zone| (labels(zone), index)));
    }
    for (source, line) in named(&pass.rule.words) {
        // The most specific `transfer` block decides for each zone.
        let mut deciding = (zones(line).into_iter())
            .map(|zone| enclosing(&labels(zone)).filter_map(|wide| by_zone.get(wide)).last().copied());
        let first = deciding.next().flatten();
        if deciding.any(|other| other != first) {
            return pass.stop(
                line,
                format!("before 1.8.0, one `transfer to` covers every zone of `{}`, and these zones are not transferred alike", source.name),
                "give all its zones the same `transfer` block, or none",
            );
        }
        let Some(index) = first else { continue };
        let addresses = transfers[index].0.options_named("to").flat_map(|option| option.spelled_from(1));
        pass.editor.add_options(line, &[&format!("transfer to {}", addresses.collect::<Vec<_>>().join(" "))]);
        used[index] = true;
    }
    for ((_, line), used) in transfers.into_iter().zip(used) {
        if used {
            pass.editor.delete_line(line);
            pass.edited(
                line,
                "turn `transfer` into the option `transfer to`".to_owned(),
                "the plugin serves no transfers before 1.8.0",
            );
        } else {
            pass.stop(
                line,
                "`transfer` serves no transfers before 1.8.0, and no plugin of this block could take it as an option"
                    .to_owned(),
                "remove it, and add `transfer to` to the plugin that serves these zones",
            );
        }
    }
}
