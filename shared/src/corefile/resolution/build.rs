//! Builds the resolver from what the check reads, one server block after another.

use std::{cell::RefCell, collections::HashMap};

use itertools::Itertools;

use super::{
    lines::{Lines, Remark},
    named_files,
    names::{self, ROOT, USUAL_DOMAIN, Zones},
    outcome::fingerprint,
    plugins::{self, Opaque, Search},
    server::{Block, Listener, Resolver, Rules, Stage},
    view::View,
};
use crate::corefile::{
    Context, Network,
    check::{
        Observer,
        reading::{Keys, Reading},
    },
    codes,
    knowledge::Behaviour,
    model::{Corefile, LoadedBlock, Sources, Token},
    zones::normal_name,
};

/// On a budget, later blocks are kept only if the cluster's own names depend on them.
const BLOCKS_ON_A_BUDGET: usize = 1000;
/// On a budget, once there are this many zones, a network stands for only the first of its reverse zones.
/// No name of a Service or of the outside is in the others.
pub(super) const ZONES_ON_A_BUDGET: usize = 4000;

pub(super) struct Builder<'s> {
    file: &'s Corefile<'s>,
    context: &'s Context<'s>,
    /// The place in the chain of each plugin that sees queries, and whether it leaves them as they are.
    order: HashMap<&'s str, (usize, bool)>,
    idle: Vec<&'s str>,
    domain: String,
    zones_read: usize,
    resolver: Resolver,
    remarks: RefCell<Vec<Remark>>,
    open: Open<'s>,
}

/// The block that is being read.
#[derive(Default)]
struct Open<'s> {
    zones: Vec<String>,
    root: Option<&'s str>,
    is_kept: bool,
    /// For each key, how many of its zones count.
    widths: Vec<usize>,
    /// Each with its place in the chain, and a fingerprint.
    stages: Vec<(usize, u64, Stage)>,
    last_handler: Option<usize>,
    view: Option<Box<View>>,
    search: Option<(Search, u64)>,
    zones_with_known_pods: Option<Zones>,
}

impl<'s> Builder<'s> {
    pub(super) fn new(file: &'s Corefile<'s>, context: &'s Context<'s>) -> Self {
        let (release, list) = (context.release(), |name| context.knowledge.list(name, context.version));
        let passive = list("passive").collect_vec();
        let domain = context.cluster_domain.map(str::to_owned).or_else(|| context.network.domain.clone());
        let resolver = Resolver {
            version: context.version,
            sources: Sources::default(),
            listeners: Vec::new(),
            blocks: Vec::new(),
            has_unseen_blocks: file.has_unseen_blocks,
            is_whole: !file.is_cut_short,
            starts: true,
            cluster_zones: Vec::new(),
            names_usual_domain: false,
            rules: Rules {
                empty_blocks_refuse: release.has(Behaviour::EmptyBlocksRefuse),
                aliases_reenter: release.has(Behaviour::AliasesReenter),
                failed_aliases_keep_records: release.has(Behaviour::FailedAliasesKeepRecords),
            },
            network: Network { domain, ..context.network.clone() },
            duty: context.duty,
            is_air_gapped: context.is_air_gapped,
            pod: None,
        };
        let order = list("chain").zip(1..).map(|(plugin, place)| (plugin, (place, passive.contains(&plugin))));
        let (order, idle) = (order.collect(), list("idle").collect());
        let domain = resolver.network.domain.as_deref().map_or(USUAL_DOMAIN.to_owned(), normal_name);
        Self {
            file,
            context,
            order,
            idle,
            domain,
            zones_read: 0,
            resolver,
            remarks: RefCell::default(),
            open: Open::default(),
        }
    }

    pub(super) fn finish(self) -> (Resolver, Vec<Remark>) {
        (self.resolver, self.remarks.into_inner())
    }

    /// Its place in the chain is unknown, so it may answer before any other plugin.
    fn add_stranger(&mut self, plugin: &str, at: Token, why: String, fingerprint: u64) {
        let handler = Box::new(Opaque::new(at, why, fingerprint));
        self.open.stages.push((0, fingerprint, Stage { plugin: plugin.into(), handler, is_last: false }));
    }

    /// Reports a zone that is nearly one that every cluster has.
    fn note_slip(&self, text: &str, at: Token) {
        let zone = text.trim_end_matches('.');
        let real = [&*self.domain, names::REVERSE_V4, names::REVERSE_V6].map(names::shown);
        if !real.contains(&zone)
            && let Some(meant) = real.into_iter().find(|real| names::is_slip(zone, real))
        {
            let finding =
                codes::SUSPICIOUS.warning(format!("the zone {} is nearly `{meant}`", self.file.sources.word(at)));
            self.remarks.borrow_mut().push((at, finding.with_fix(format!("did you mean `{meant}`?"))));
        }
    }
}

impl<'s> Observer<'s> for Builder<'s> {
    fn begin(&mut self, block: &LoadedBlock, keys: &Keys<'s>) {
        let (file, release) = (self.file, self.context.release());
        let (mut zones, mut widths) = (Vec::new(), Vec::new());
        for key in &keys.valid {
            let width = if release.meter.is_limited() && self.zones_read >= ZONES_ON_A_BUDGET { 1 } else { usize::MAX };
            let paid = key.names.normal(release).take(width).take_while(|zone| release.meter.hold(64 + zone.len()));
            zones.extend(paid.inspect(|_| self.zones_read += 1));
            widths.push(width);
        }
        let zones = zones.into_iter().unique().collect_vec();
        let lines = || file.directives(block).iter().map(|directive| file.tokens(directive));
        let name = |tokens: &[Token]| file.sources.text(tokens[0]);
        let is_vital = || {
            let domain = &self.domain;
            zones.iter().any(|zone| names::within(domain, zone).or(names::within(zone, domain)).is_some())
                || lines().any(|tokens| name(tokens) == "kubernetes")
        };
        let is_kept = !release.meter.is_limited() || self.resolver.blocks.len() < BLOCKS_ON_A_BUDGET || is_vital();
        let root =
            lines().rfind(|tokens| name(tokens) == "root").and_then(|tokens| Some(file.sources.text(*tokens.get(1)?)));
        self.open = Open { zones, root, is_kept, widths, ..Open::default() };
        self.resolver.has_unseen_blocks |= !keys.complete;
        for key in &keys.valid {
            self.note_slip(key.word.text.split(':').next().unwrap_or_default(), key.word.token);
        }
        for tokens in lines() {
            let plugin = name(tokens);
            if let Some(&(place, _)) = self.order.get(plugin) {
                self.open.last_handler = self.open.last_handler.max(Some(place));
            } else if !self.idle.contains(&plugin) && release.meter.charge(500 + 50 * tokens.len(), 512) {
                let why = format!("what {} answers cannot be computed", file.sources.word(tokens[0]));
                let words = fingerprint(tokens.iter().map(|&token| file.sources.text(token)).collect_vec());
                self.add_stranger(plugin, tokens[0], why, words);
            }
        }
        if block.partial {
            let why = "this server block imports lines that are out of sight".to_owned();
            self.add_stranger("import", file.keys(block)[0], why, 0);
        }
    }

    fn plugin(&mut self, plugin: &'s str, reading: &Reading<'s>) {
        let (block_zones, root) = (&self.open.zones, &self.open.root);
        let (context, remarks, files_read) = (self.context, &self.remarks, RefCell::default());
        let lines = Lines { plugin, reading, context, block_zones, root: *root, remarks, files_read };
        named_files::check(&lines);
        if plugin == "cache" {
            self.resolver.names_usual_domain |=
                reading.words.iter().any(|word| word.text == names::shown(USUAL_DOMAIN));
        }
        let Some(&(place, is_passive)) = self.order.get(plugin) else { return };
        if !self.open.is_kept || is_passive && plugin != "view" {
            return;
        }
        let bytes: usize = reading.words.iter().map(|word| 72 + 2 * word.text.len()).sum();
        if !context.release().meter.charge(1000 + 3 * bytes, if plugin == "hosts" { 512 } else { 512 + bytes }) {
            return;
        }
        let stage = match plugin {
            "view" => return self.open.view = View::read(&lines).map(Box::new),
            "autopath" if let Some(search) = Search::read(&lines) => {
                return self.open.search = Some((search, lines.fingerprint()));
            }
            _ => Stage { plugin: plugin.into(), handler: plugins::handler(&lines), is_last: false },
        };
        let fingerprint = lines.fingerprint();
        if plugin == "kubernetes"
            && let Some(line) = lines.uses().next()
        {
            let named = line.arguments.iter().chain(line.last("fallthrough").unwrap_or_default());
            named.for_each(|word| self.note_slip(word.text, word.token));
            let zones = lines.zones_or_the_blocks(line.arguments).unwrap_or_default();
            let domains = zones.iter().filter(|zone| !names::is_reverse(zone));
            let domains = domains.map(|zone| if zone == ROOT { USUAL_DOMAIN } else { zone }.to_owned()).collect_vec();
            self.open.zones_with_known_pods = Search::zones_with_known_pods(&lines);
            self.resolver.cluster_zones.extend(domains);
        }
        self.open.stages.push((place, fingerprint, stage));
    }

    fn end(&mut self, block: &LoadedBlock, keys: &Keys<'s>, addresses: &[&'s str]) {
        let Open { zones, is_kept, widths, mut stages, last_handler, view, search, zones_with_known_pods, .. } =
            std::mem::take(&mut self.open);
        let release = self.context.release();
        if !is_kept || !release.meter.charge(1000, 512) {
            return;
        }
        if let Some((mut search, fingerprint)) = search {
            let has_kubernetes = stages.iter().any(|(.., stage)| *stage.plugin == *"kubernetes");
            if search.source == "@kubernetes" && has_kubernetes && zones_with_known_pods.is_none() {
                let finding =
                    codes::NO_EFFECT.warning("`autopath` has no effect without `pods verified` in `kubernetes`");
                self.remarks.get_mut().push((search.at, finding));
            }
            search.cluster_zones = zones_with_known_pods;
            let stage = Stage { plugin: "autopath".into(), handler: Box::new(search), is_last: false };
            stages.push((self.order["autopath"].0, fingerprint, stage));
        }
        stages.sort_by_key(|(place, ..)| *place);
        stages.iter_mut().for_each(|(place, _, stage)| stage.is_last = Some(*place) == last_handler);

        let (listeners, index) = (&mut self.resolver.listeners, self.resolver.blocks.len());
        let addresses = addresses.iter().map(|&address| address.to_owned()).sorted().dedup().collect_vec();
        for (key, width) in
            keys.valid.iter().zip(widths).take_while(|_| release.meter.charge(500, 128 + 64 * addresses.len()))
        {
            let is_plain_dns = key.transport.name == "dns";
            release.meter.spend(20 * listeners.len() * (1 + addresses.len()));
            let is_its_own =
                |it: &Listener| (it.port, it.is_plain_dns) == (key.port, is_plain_dns) && it.addresses == addresses;
            let position = listeners.iter().rposition(is_its_own).unwrap_or_else(|| {
                listeners.push(Listener {
                    port: key.port,
                    is_plain_dns,
                    addresses: addresses.clone(),
                    zones: HashMap::new(),
                });
                listeners.len() - 1
            });
            for zone in key.names.as_keys(release).take(width).take_while(|zone| release.meter.hold(160 + zone.len())) {
                listeners[position].zones.entry(zone).or_default().push(index);
            }
        }
        let has_handlers = last_handler.is_some() || !stages.is_empty();
        let parts = stages.iter().map(|(_, fingerprint, stage)| (fingerprint, stage.is_last)).collect_vec();
        let fingerprint = fingerprint((parts, &zones, has_handlers, view.as_ref().map(|view| view.fingerprint)));
        let chain = stages.into_iter().map(|(.., stage)| stage).collect();
        self.resolver.blocks.push(Block {
            at: self.file.keys(block)[0],
            zones,
            view,
            chain,
            has_handlers,
            fingerprint,
        });
    }
}
