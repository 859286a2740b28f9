//! Zone transfers: the `transfer to` option before 1.8.0, and the `transfer` plugin since.

use std::collections::BTreeSet;

use super::{
    outline::{Line, Plugin, Server},
    pass::Pass,
    zones::{Key, covers, first_zone},
};

/// The plugins that could serve a transfer when the option went.
const SOURCES: [&str; 4] = ["kubernetes", "file", "auto", "secondary"];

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

pub fn extract<'d>(pass: &mut Pass<'d>, server: &Server<'d>, plugin: &Plugin<'d>, line: Line<'d>) {
    let (options, void) = lists(plugin);
    let Some(&first) = options.first() else { return };
    let in_effect = &options[void..];
    // The option was for one plugin's zones. The block is for every zone below them, whoever serves it.
    let (own_zones, own_addresses) = (zones(server, line), addresses(plugin));
    let mut others = server
        .plugins
        .iter()
        .filter(|other| SOURCES.contains(&other.name))
        .filter_map(|other| Some((other, other.line?)));
    let exposed = others.find_map(|(other, other_line)| {
        let below = zones(server, other_line).into_iter().find(|zone| own_zones.iter().any(|own| covers(own, zone)));
        below.filter(|_| !own_addresses.is_empty() && addresses(other) != own_addresses)
    });
    if let Some(zone) = exposed {
        let message =
            format!("from 1.8.0, a `transfer` block for these zones would also open `{zone}` to the same addresses");
        return pass.stop(first, message, "serve that zone from a server block of its own");
    }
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
    for (source, line) in named(&pass.rule.words) {
        // The most specific `transfer` block decides for each zone.
        let mut deciding = zones(line).into_iter().map(|zone| {
            let reach = |&(_, transfer): &(_, Line<'d>)| {
                zones(transfer).into_iter().filter(|wide| covers(wide, zone)).map(str::len).max()
            };
            transfers
                .iter()
                .enumerate()
                .filter_map(|(index, transfer)| Some((reach(transfer)?, index)))
                .max()
                .map(|(_, index)| index)
        });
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
