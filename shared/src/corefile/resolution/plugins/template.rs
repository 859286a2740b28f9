//! `template`: answers that are made up from the query.

use super::records::Records;
use crate::corefile::{
    knowledge::Behaviour,
    model::{Token, Word},
    resolution::{
        interests::Interests,
        lines::{Lines, Use},
        names::{ByZone, ROOT, Zones},
        outcome::{Alias, DROP, NOERROR, Outcome, SERVFAIL, fingerprint},
        pattern::{Groups, Matcher, Regex, Undecided},
        visit::{Flow, Handler, Visit},
    },
};

const MAX_RECORD_BYTES: usize = 4096;

pub(super) struct Templates {
    templates: ByZone<Template>,
    on_a_miss: &'static str,
}

struct Template {
    at: Token,
    record_type: String,
    /// Empty for any name.
    patterns: Vec<Matcher>,
    rcode: String,
    answers: Vec<String>,
    /// The records of the other sections, which can only make it fail.
    others: Vec<String>,
    fallthrough: Zones,
    has_expressions: bool,
    fingerprint: u64,
}

impl Template {
    fn read(line: Use, lines: &Lines) -> Option<(Zones, Self)> {
        let [class, record_type, zones @ ..] = line.arguments else { return None };
        let words = || line.arguments.iter().chain(line.options().flat_map(|(_, words)| words));
        if words().any(Word::is_unknown) {
            return None;
        }
        let texts = |option| line.all(option).flatten().map(|word| word.text.to_owned());
        let template = Self {
            at: line.at,
            record_type: record_type.text.to_owned(),
            patterns: texts("match").map(|source| Matcher::Regex(Regex::new(&source))).collect(),
            rcode: line.value("rcode").unwrap_or(NOERROR).to_owned(),
            answers: texts("answer").collect(),
            others: texts("authority").chain(texts("additional")).collect(),
            fallthrough: lines.fallthrough(line.last("fallthrough"))?,
            has_expressions: line.has("expr") || line.has("var"),
            fingerprint: fingerprint(Vec::from_iter(words().map(|word| word.text))),
        };
        let is_for_the_internet = ["IN", "ANY"].contains(&class.text);
        Some((if is_for_the_internet { lines.zones_or_the_blocks(zones)? } else { Zones::default() }, template))
    }

    /// The groups of the first pattern that matches.
    fn groups<'n>(&self, name: &'n str, visit: &Visit) -> Result<Option<Groups<'n>>, Undecided> {
        for pattern in &self.patterns {
            if let Matcher::Regex(regex) = pattern
                && let Some(groups) = regex.groups(name, visit.meter)?
            {
                return Ok(Some(groups));
            }
        }
        Ok(None)
    }

    /// Fills in the fields that real templates use. `None` if it has any other action.
    fn render(&self, template: &str, zone: &str, groups: Option<&Groups>, visit: &Visit) -> Option<Records> {
        let mut pieces = template.split("{{");
        let mut text = pieces.next()?.to_owned();
        for piece in pieces {
            let (action, rest) = piece.split_once("}}")?;
            let value = match Vec::from_iter(action.split_whitespace())[..] {
                [".Name"] => &visit.name,
                [".Zone"] => zone,
                [".Class"] => "IN",
                [".Type"] if visit.record_type == "ANY" => &self.record_type,
                [".Type"] => visit.record_type,
                ["index", ".Match", number] => groups?.get(number.parse().ok()?)?,
                [field] => groups?.named(field.strip_prefix(".Group.")?)?,
                _ => return None,
            };
            text.extend([value, rest]);
            if text.len() > MAX_RECORD_BYTES {
                return None;
            }
        }
        Records::parse(&text, ROOT, visit.meter).filter(|records| records.nodes.len() == 1)
    }

    fn answer(&self, zone: &str, groups: Option<&Groups>, visit: &Visit) -> Option<Outcome> {
        let why = if self.answers.is_empty() { "matches it, and gives no records" } else { "" };
        let mut outcome = Outcome { is_specific: zone != ROOT, ..Outcome::rcode(&self.rcode, why) };
        if self.rcode == SERVFAIL {
            return Some(outcome);
        }
        self.others.iter().try_for_each(|other| self.render(other, zone, groups, visit).map(drop))?;
        for template in &self.answers {
            let (owner, node) = self.render(template, zone, groups, visit)?.nodes.into_iter().next()?;
            let (record_type, data) = node.into_iter().next()?;
            if record_type == "CNAME" && ["A", "AAAA"].contains(&visit.record_type) {
                let alias = Alias { target: data[0].to_ascii_lowercase(), passes_rcode_on: false };
                // Several aliases would multiply the outcomes.
                if outcome.alias.replace(alias).is_some() {
                    return None;
                }
            }
            outcome.answered_as.get_or_insert(owner);
            outcome.answers.get_or_insert_default().extend(data);
        }
        Some(outcome)
    }
}

impl Templates {
    pub(super) fn read(lines: &Lines) -> Option<Self> {
        let templates = lines.uses().map(|line| Template::read(line, lines)).collect::<Option<_>>()?;
        let on_a_miss = if lines.has(Behaviour::TemplateMissFails) { SERVFAIL } else { DROP };
        Some(Self { templates: ByZone::new(templates), on_a_miss })
    }
}

impl Handler for Templates {
    fn handle(&self, visit: &mut Visit) -> Flow {
        let (name, meter) = (visit.name.clone(), visit.meter);
        for (_, zone, template) in self.templates.matching(&name).take_while(|_| meter.spend(200)) {
            let (at, types) = (template.at, [template.record_type.as_str(), visit.record_type]);
            if types[0] != types[1] && !types.contains(&"ANY") {
                continue;
            }
            let outcome = match template.groups(&name, visit) {
                Ok(None) if !template.patterns.is_empty() && template.fallthrough.hold(&name) => {
                    visit.touch(at, || "does not match it, and falls through".to_owned());
                    continue;
                }
                Ok(None) if !template.patterns.is_empty() => {
                    Some(Outcome::without_fallthrough(self.on_a_miss, "does not match it, and has no `fallthrough`"))
                }
                Ok(groups) if !template.has_expressions => template.answer(zone, groups.as_ref(), visit),
                _ => None,
            };
            let Some(outcome) = outcome else {
                visit.end_unknown(at, "what this template gives cannot be computed", template.fingerprint);
                if template.fallthrough.hold(&name) {
                    continue;
                }
                return Flow::Ends;
            };
            return visit.end(at, outcome);
        }
        Flow::GoesOn
    }

    fn add_interests<'r>(&'r self, interests: &mut Interests<'r>) {
        for (zones, template) in &self.templates.rules {
            interests.claim(template.at, zones, &template.record_type);
            interests.add_zones(&template.fallthrough);
            interests.types.extend([template.record_type.as_str(), "ANY"]);
            template.patterns.iter().for_each(|pattern| interests.add_matcher(template.at, pattern));
            interests.has_aliases |=
                template.answers.iter().any(|answer| answer.to_ascii_uppercase().contains("CNAME"));
        }
    }
}
