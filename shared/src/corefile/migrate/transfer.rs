//! Zone transfers: the `transfer to` option before 1.8.0, and the `transfer` plugin since.

use super::{
    forwarders::covers,
    outline::{Line, Plugin, Server},
    pass::Pass,
};

/// The number of the first word that names a zone. `file` takes its path before them.
pub fn first_zone(plugin: &str) -> usize {
    if plugin == "file" { 2 } else { 1 }
}

pub fn extract<'d>(pass: &mut Pass<'d>, plugin: &Plugin<'d>, line: Line<'d>) {
    let options: Vec<_> = plugin.options_named("transfer").filter(|option| option.word(1) == Some("to")).collect();
    let Some(&first) = options.first() else { return };
    // `kubernetes` kept only its last list of addresses. Joining them would open the zone to more.
    let in_effect = if plugin.name == "kubernetes" { &options[options.len() - 1..] } else { &options[..] };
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
    let zones = |line: Line<'d>| -> Vec<&'d str> {
        let own: Vec<_> = line.words().skip(first_zone(line.name())).collect();
        let keys = server.keys.iter().flat_map(Line::words).map(|key| super::forwarders::Key::parse(key).zone);
        if own.is_empty() { keys.collect() } else { own }
    };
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
