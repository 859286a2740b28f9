//! `proxy`, `forward` and `grpc`: converting the first, and server blocks with several of them.

use std::{cmp::Reverse, collections::HashSet};

use super::{codes, editor::Piece, pass::Pass};
use crate::{
    corefile::{
        model::{
            self,
            written::{Line, Plugin, Server},
        },
        zones::{Key, covers, enclosing, labels},
    },
    plan::Finding,
    version::Version,
};

const FORWARDERS: &[&str] = &["forward", "proxy", "grpc"];
const OWN_BLOCK: &str = "give that zone a server block of its own, or remove the line";
const SEVERAL_FORWARDS: Version = Version::new(1, 9, 4);
/// They act once for the whole process, so a new server block needs no copy.
const PROCESS_WIDE: &[&str] = &["health", "ready", "reload", "pprof", "on", "startup", "shutdown"];
/// They answer for the zones that they list, and otherwise for their server block's.
const AUTHORITIES: &[&str] = &["kubernetes", "file", "auto", "secondary", "etcd", "k8s_external", "federation"];

pub(crate) fn convert_proxy_options<'d>(pass: &mut Pass<'d>, proxy: &Plugin<'d>, line: Line<'d>) {
    let is_grpc = proxy.options_named("protocol").last().is_some_and(|protocol| protocol.word(1) == Some("grpc"));
    let successor = if is_grpc { "grpc" } else { "forward" };
    if is_grpc {
        pass.editor.replace_word(line.token(0), successor);
        pass.edited(line, "replace `proxy` with `grpc`", "`proxy` was removed in 1.5.0");
    }
    for &option in &proxy.options {
        let rest = option.token(1)..option.entry.words.end;
        match (option.name(), option.word(1), option.word(2)) {
            ("policy", Some("first"), _) => {
                pass.editor.replace_word(option.token(1), "sequential");
                pass.edited(option, "write `policy sequential`", "it is the same policy");
            }
            ("protocol", Some("dns"), Some("force_tcp")) | ("protocol", Some("force_tcp"), _) if !is_grpc => {
                pass.editor.replace_word(option.token(0), "force_tcp");
                pass.editor.delete_words(rest);
                pass.edited(option, "write `force_tcp`", "it is an option of its own in `forward`");
            }
            ("protocol", Some("grpc"), certificate) if is_grpc && certificate != Some("insecure") => {
                pass.editor.replace_word(option.token(0), "tls");
                pass.editor.delete_words([option.token(1)]);
                pass.edited(option, "write `tls`", "`grpc` takes the same certificates there");
            }
            ("protocol", ..) => pass.drop_option(proxy, option, &format!("`{successor}` needs no such option")),
            ("max_fails", Some(_), _) if !is_grpc => {}
            ("policy", Some("least_conn"), _) | ("max_fails" | "fail_timeout" | "health_check" | "spray", ..) => {
                let why = format!("`{successor}` has no equivalent, and its own default applies");
                pass.lose_option(proxy, option, &why);
            }
            _ => {}
        }
    }
}

struct Forwarder<'p, 'd> {
    plugin: &'p Plugin<'d>,
    line: Line<'d>,
    zone: &'d str,
    labels: Vec<String>,
}

/// Keeps each query with the upstream that it had, in a form that the target accepts.
pub(crate) fn separate<'d>(pass: &mut Pass<'d>, server: &Server<'d>) {
    let upgrading = pass.from < pass.to;
    let names: &[&str] = if upgrading { FORWARDERS } else { &["forward"] };
    let forwarder =
        |(plugin, line): (_, Line<'d>)| line.word(1).map(|zone| Forwarder { plugin, line, zone, labels: labels(zone) });
    let mut forwarders: Vec<_> = server.named(names).filter_map(forwarder).collect();
    let may_stay = pass.to >= SEVERAL_FORWARDS && forwarders.iter().all(|forwarder| forwarder.plugin.name != "grpc");
    let misplaced = || first_misplaced(forwarders.iter().map(|forwarder| (forwarder.plugin.name, forwarder.zone)));
    if forwarders.len() < 2 || may_stay && misplaced().is_none() {
        return;
    }
    let written: Vec<_> = forwarders.iter().map(|forwarder| forwarder.line).collect();
    // `forward` ran first and took its first match. `proxy` then took its longest.
    forwarders.sort_by_key(|forwarder| (forwarder.plugin.name != "forward").then_some(Reverse(forwarder.labels.len())));

    if !(may_stay && reorder(pass, &written, &forwarders)) {
        split(pass, server, &forwarders);
    }
}

/// Among plugins and their zones as written, the first that took queries from a `proxy` above it.
/// Once both are `forward`, the upper one would get those queries.
fn first_misplaced<'a>(mut written: impl Iterator<Item = (&'a str, &'a str)>) -> Option<usize> {
    let (mut proxied, mut around_proxied) = (HashSet::new(), HashSet::new());
    written.position(|(plugin, zone)| {
        let zone = labels(zone);
        let parents = || enclosing(&zone).take(zone.len());
        let is_misplaced =
            parents().any(|parent| proxied.contains(parent)) || plugin == "forward" && around_proxied.contains(&zone);
        if plugin == "proxy" {
            around_proxied.extend(enclosing(&zone).map(<[_]>::to_vec));
            proxied.insert(zone);
        }
        is_misplaced
    })
}

/// The stop for a block whose forwarders would have to move, and stand in several files.
pub(crate) fn misplaced_across_files(server: &model::Server) -> Option<Finding> {
    let forwarders: Vec<_> =
        server.plugins.iter().filter(|plugin| FORWARDERS.contains(&&*plugin.name) && !plugin.args.is_empty()).collect();
    forwarders.windows(2).find(|pair| pair[0].location.file != pair[1].location.file)?;
    // `grpc` runs after `forward`, wherever it stands.
    let is_grpc = |option: &Vec<String>| option.iter().take(2).eq(["protocol", "grpc"]);
    let index = first_misplaced(forwarders.iter().map(|plugin| (&*plugin.name, &*plugin.args[0])))
        .or_else(|| forwarders.iter().position(|plugin| plugin.options.iter().any(is_grpc)))?;
    let message = "without `proxy`, which took the longest match, this line and those of the block's other files \
                   would send queries to other upstreams";
    let finding = codes::NO_EQUIVALENT.error(message).with_fix(OWN_BLOCK);
    Some(Finding { location: Some(forwarders[index].location.clone()), ..finding })
}

/// Puts the lines in the order in which they were tried, unless they cannot be swapped.
fn reorder<'d>(pass: &mut Pass<'d>, written: &[Line<'d>], tried: &[Forwarder<'_, 'd>]) -> bool {
    let same = |one: Line, other: Line| std::ptr::eq(one.entry, other.entry);
    let document = pass.editor.document;
    let swaps = written.iter().zip(tried).filter(|(slot, wanted)| !same(**slot, wanted.line)).map(|(&slot, wanted)| {
        let moved = document.own_lines(wanted.line).filter(|lines| document.source[lines.clone()].ends_with('\n'))?;
        std::ptr::eq(slot.parent, wanted.line.parent).then_some((slot, document.own_lines(slot)?, moved))
    });
    let Some(swaps) = swaps.collect::<Option<Vec<_>>>() else { return false };
    if let Some(&(line, ..)) = swaps.first() {
        let why = "`proxy` took the longest match, and `forward` takes the first";
        pass.edited(line, "put the most specific zones first", why);
    }
    for (_, slot, moved) in swaps {
        pass.editor.splice(slot, vec![Piece::Moved(moved)]);
    }
    true
}

/// Whether another block takes the queries for `zone` from the one with this key.
fn is_taken_from(pass: &Pass, key: Key, zone: &[String]) -> bool {
    let served =
        pass.served.get_or_init(|| pass.servers.iter().flat_map(Server::parsed_keys).map(Key::identity).collect());
    let (listener, own) = key.identity();
    enclosing(zone).skip(own.len() + 1).any(|wide| served.contains(&(listener.clone(), wide.to_vec())))
}

/// The first forwarder that gets no query, as an earlier one or another block takes them all.
fn first_unreached<'f, 'p, 'd>(
    pass: &Pass,
    server: &Server,
    tried: &'f [Forwarder<'p, 'd>],
    stays: usize,
) -> Option<&'f Forwarder<'p, 'd>> {
    let (mut earlier, mut excepted) = (HashSet::new(), HashSet::new());
    tried.iter().find(|Forwarder { plugin, line, zone, labels: own }| {
        let within = |zones: &HashSet<Vec<String>>| enclosing(own).any(|wide| zones.contains(wide));
        let is_taken = line.token(0) != stays
            && server.parsed_keys().any(|key| covers(key.zone, zone) && is_taken_from(pass, key, own));
        let is_unreached = is_taken || within(&earlier) && !within(&excepted);
        earlier.insert(own.clone());
        excepted.extend(plugin.options_named("except").flat_map(|except| except.words().skip(1)).map(labels));
        is_unreached
    })
}

/// Gives each but the most general forwarder a server block of its own.
fn split<'d>(pass: &mut Pass<'d>, server: &Server<'d>, tried: &[Forwarder<'_, 'd>]) {
    let why = if pass.to >= SEVERAL_FORWARDS {
        "these lines cannot be put in the order in which they were tried"
    } else {
        &format!("CoreDNS {} allows one `forward` in a server block", pass.to)
    };
    let Some(most_general) = tried.iter().rev().min_by_key(|forwarder| forwarder.labels.len()) else { return };
    let stays = most_general.line.token(0);
    if let Some(&Forwarder { line, zone, .. }) = first_unreached(pass, server, tried, stays) {
        let message = format!("{why}, and this line for `{zone}` is never reached: moving it would change the answers");
        return pass.stop(line, message, OWN_BLOCK);
    }

    let (document, newline) = (pass.editor.document, pass.editor.document.newline());
    let others: Vec<_> = server.plugins.iter().filter(|plugin| !FORWARDERS.contains(&plugin.name)).collect();
    let mut blocks = Vec::new();
    for &Forwarder { plugin, line, zone, .. } in tried.iter().filter(|forwarder| forwarder.line.token(0) != stays) {
        let wider = server.parsed_keys().filter(|key| covers(key.zone, zone) && !covers(zone, key.zone));
        let keys: Vec<_> = wider.map(|key| [key.scheme, zone, key.port].concat()).collect();
        let movable = !keys.is_empty() && plugin.options_named("except").next().is_none();
        let (true, Some(own_lines), Some(neighbours)) = (movable, document.own_lines(line), neighbours(&others, zone))
        else {
            let message = format!("{why}, and `{zone}` cannot be moved out without changing the answers");
            return pass.stop(line, message, OWN_BLOCK);
        };

        let line_end = if document.source[own_lines.clone()].ends_with('\n') { "" } else { newline };
        blocks.push(Piece::New(format!("{newline}{} {{{newline}", keys.join(" "))));
        blocks.extend(neighbours.into_iter().flat_map(|neighbour| pass.editor.copy_of(neighbour)));
        blocks.extend([Piece::Moved(own_lines.clone()), Piece::New(format!("{line_end}}}{newline}"))]);
        pass.editor.splice(own_lines, Vec::new());
        let what = format!("move `{zone}` to a server block of its own, with the plugins that applied to it");
        if others.iter().any(|other| other.name == "rewrite") {
            let loss = "names that `rewrite` turns into this zone no longer reach its upstream";
            pass.lost(line, what, &format!("{why}; {loss}"));
        } else {
            pass.edited(line, what, why);
        }
    }
    let Some(keys) = server.keys else { return };
    if server.body().is_some_and(|body| body.open.is_none()) {
        pass.editor.add_word(keys, "{");
        blocks.insert(0, Piece::New(format!("}}{newline}")));
    }
    pass.editor.add_lines_after(keys.entry.end - 1, blocks);
}

/// The plugins that saw queries for `zone`; `None` if one would mean something else in a new block.
fn neighbours<'d>(plugins: &[&Plugin<'d>], zone: &str) -> Option<Vec<Line<'d>>> {
    let mut lines = Vec::new();
    for line in plugins.iter().filter(|plugin| !PROCESS_WIDE.contains(&plugin.name)).filter_map(|plugin| plugin.line) {
        let mut zones = line.words().skip(line.first_zone()).peekable();
        if AUTHORITIES.contains(&line.name()) {
            zones.peek()?;
            if !zones.any(|served| covers(served, zone) || covers(zone, served)) {
                continue;
            }
        }
        lines.push(line);
    }
    if lines.iter().all(|line| line.name() != "kubernetes") {
        lines.retain(|line| !line.words().any(|word| word == "@kubernetes"));
    }
    Some(lines)
}
