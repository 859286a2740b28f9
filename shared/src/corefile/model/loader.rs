//! CoreDNS's first pass: tokens become server blocks, each a list of plugin lines.
//!
//! The control flow is that of Caddy's parser, since its oddities decide what loads.

use std::{borrow::Cow, ops::Range};

use super::{
    Corefile, Directive, Findings, LoadedBlock, Token,
    imports::{Refusal, Stream},
    snippet_name,
    sources::File,
};
use crate::{
    budget::Attempt,
    corefile::{Context, MAX_BYTES, MAX_NESTING, Scope, codes, knowledge::Behaviour, suggest::OWN_LINE},
    plan::Finding,
};

/// Imports can make a small file huge. Once they have made this many tokens, the parser finds out
/// whether the whole stays within the limits before it keeps any more.
const MAX_UNMEASURED_TOKENS: usize = 1 << 16;
const CLOSE_IT: &str = "add the missing `}`";

#[derive(Clone, Copy, PartialEq)]
enum Size {
    Unmeasured,
    /// Tokens are being dropped, so the result is good only for a refusal.
    Measuring,
    WithinLimits,
}

pub(crate) fn load<'a>(text: &'a str, context: &Context<'a>) -> (Corefile<'a>, Findings<'a>) {
    let meter = context.environment.meter();
    // A budget is a tighter limit than the one that is measured for.
    let size = if meter.is_limited() { Size::WithinLimits } else { Size::Unmeasured };
    let Attempt { value: (mut file, findings), fell_short } = meter.step(50, || parse(text, context, size));
    file.is_cut_short = fell_short;
    file.is_complete &= !fell_short && !findings.has_errors();
    (file, findings)
}

fn parse<'a>(text: &'a str, context: &Context<'a>, size: Size) -> (Corefile<'a>, Findings<'a>) {
    // Of an oversized file, keep enough to quote its first line.
    let kept = if text.len() > MAX_BYTES { &text[..text.floor_char_boundary(80)] } else { text };
    let stream = Stream::new(File { path: context.path.into(), text: Cow::Borrowed(kept) }, context);
    let mut parser = Parser { file: Corefile::default(), stream, size };
    parser.file.tokens.reserve(parser.stream.own_tokens);
    let outcome = if text.len() > MAX_BYTES { Err(Refusal::too_large(Token::START)) } else { parser.file() };
    if outcome.is_ok() && parser.size == Size::Measuring {
        drop(parser);
        return parse(text, context, Size::WithinLimits);
    }
    let Parser { file, stream, .. } = parser;
    if let Err(Refusal(at, finding)) = outcome {
        let mut findings = Findings::new(stream.meter);
        findings.add(at, *finding);
        return (Corefile { sources: stream.sources, ..Corefile::default() }, findings);
    }
    let is_complete = stream.unresolved == 0 && stream.unknown_variables.is_empty();
    let has_unseen_blocks = stream.unseen_snippets;
    (
        Corefile { sources: stream.sources, imports: stream.imports, is_complete, has_unseen_blocks, ..file },
        stream.findings,
    )
}

struct Parser<'a> {
    stream: Stream<'a>,
    file: Corefile<'a>,
    size: Size,
}

impl Parser<'_> {
    fn is(&self, token: Token, text: &str) -> bool {
        self.stream.sources.text(token) == text
    }

    fn report(&mut self, at: Token, finding: Finding) {
        self.stream.findings.add(at, finding);
    }

    fn shed_tokens(&mut self) {
        if self.size != Size::WithinLimits && self.file.tokens.len() > self.stream.own_tokens + MAX_UNMEASURED_TOKENS {
            (self.size, self.file) = (Size::Measuring, Corefile::default());
        }
    }

    fn file(&mut self) -> Result<(), Refusal> {
        while self.stream.peek().is_some() {
            self.shed_tokens();
            self.server_block()?;
        }
        if self.file.blocks.is_empty() && self.stream.unresolved == 0 && !self.stream.findings.has_errors() {
            let message = "the Corefile has no server block, so CoreDNS would resolve nothing";
            self.report(Token::START, codes::SUSPICIOUS.warning(message));
        }
        Ok(())
    }

    fn server_block(&mut self) -> Result<(), Refusal> {
        let keys = self.keys()?;
        if !self.stream.meter.hold(size_of::<LoadedBlock>()) {
            return Ok(());
        }
        let first_directive = self.file.directives.len();
        let unresolved = self.stream.unresolved;
        self.note_stray_plugin(keys.clone());
        if let Some(next) = self.stream.peek() {
            let open = self.is(next, "{").then_some(next);
            if let [key] = self.file.tokens[keys.clone()]
                && let Some(name) = snippet_name(self.stream.sources.text(key))
            {
                return self.snippet(key, name.to_owned(), open);
            }
            if let Some(open) = open {
                self.stream.advance();
                if keys.is_empty() {
                    let message = "this block has no zone before its `{`, so it is ignored";
                    self.report(open, codes::IGNORED.warning(message));
                }
            }
            self.directives(open)?;
        }
        let directives = first_directive..self.file.directives.len();
        let is_cut_short = self.stream.meter.is_spent();
        if is_cut_short {
            self.file.directives[directives.clone()].iter_mut().for_each(|directive| directive.partial = true);
        }
        if !keys.is_empty() || !directives.is_empty() {
            let partial = is_cut_short || self.stream.unresolved > unresolved;
            self.file.blocks.push(LoadedBlock { keys, directives, partial });
        }
        Ok(())
    }

    /// A plugin's line outside the braces is a valid list of zones, and so loads.
    fn note_stray_plugin(&mut self, keys: Range<usize>) {
        if let Some(&key) = self.file.tokens[keys].first()
            && !self.stream.peek().is_some_and(|next| self.is(next, "{"))
            && let word = self.stream.sources.word(key)
            && self.stream.context.knowledge.plugin(word.text).is_some()
        {
            let message = format!("{word} stands outside any server block, so it is taken as a zone, not as a plugin");
            let fix = "move it between the braces of a server block";
            self.report(key, codes::SUSPICIOUS.warning(message).with_fix(fix));
        }
    }

    fn keys(&mut self) -> Result<Range<usize>, Refusal> {
        let first = self.file.tokens.len();
        let mut comma = None;
        let mut must_read = true;
        while let Some(token) = self.stream.peek() {
            let starts_line = self.stream.starts_line(token);
            if starts_line && !must_read && comma.is_none() || self.is(token, "{") {
                break;
            }
            must_read = starts_line && self.is(token, "import");
            if must_read {
                self.stream.import(|| Scope::File)?;
                continue;
            }
            self.stream.advance();
            let key = self.stream.expand(token)?;
            if !self.is(key, "") {
                comma = self.stream.sources.text(key).ends_with(',').then_some(key);
                self.file.tokens.push(key);
            }
        }
        if let Some(key) = comma {
            let message = format!("another zone must follow the comma of {}", self.stream.sources.word(key));
            self.report(key, codes::SYNTAX.error(message).with_fix("remove the comma"));
        }
        Ok(first..self.file.tokens.len())
    }

    fn snippet(&mut self, key: Token, name: String, open: Option<Token>) -> Result<(), Refusal> {
        let shown = self.stream.sources.word(key).to_string();
        let Some(open) = open else {
            self.report(key, codes::SYNTAX.error(format!("snippet {shown} needs a block in braces")));
            return self.directives(None);
        };
        self.stream.advance();
        let (mut body, mut depth) = (Vec::new(), 1);
        while let Some(token) = self.stream.advance() {
            depth = depth + usize::from(self.is(token, "{")) - usize::from(self.is(token, "}"));
            match depth {
                0 => break,
                1..=MAX_NESTING => body.push(token),
                _ => return Err(Refusal::too_deep(token)),
            }
        }
        if depth > 0 {
            self.unclosed(open, &format!("snippet {shown}"));
        }
        if !self.stream.define_snippet(name, &body) {
            self.report(key, codes::REPEATED.error(format!("snippet {shown} is defined twice")));
        }
        Ok(())
    }

    fn directives(&mut self, open: Option<Token>) -> Result<(), Refusal> {
        while let Some(token) = self.stream.peek() {
            if self.is(token, "}") {
                self.stream.advance();
                return Ok(());
            } else if self.is(token, "import") {
                self.stream.import(|| Scope::Server)?;
            } else if !self.directive(token)? {
                return Ok(());
            }
        }
        match (open, self.stream.last) {
            // CoreDNS only asks whether the file's last token is a brace, not whose it is.
            (Some(open), Some(last)) if self.is(last, "}") => {
                let message = "this server block is never closed, which CoreDNS overlooks as the file ends in a `}`";
                self.report(open, codes::SUSPICIOUS.warning(message).with_fix(CLOSE_IT));
            }
            (Some(open), _) => self.unclosed(open, "this server block"),
            (None, _) => {}
        }
        Ok(())
    }

    /// Reads one plugin. Returns false if the file ended inside its block.
    fn directive(&mut self, name: Token) -> Result<bool, Refusal> {
        let release = self.stream.context.release();
        self.stream.advance();
        let name = if release.has(Behaviour::VariablePluginNames) { self.stream.expand(name)? } else { name };
        let first = self.file.tokens.len();
        self.file.tokens.push(name);
        let (mut depth, mut partial) = (0, false);
        let mut open = name;
        while let Some(token) = self.stream.peek() {
            self.shed_tokens();
            let starts_line = self.stream.starts_line(token);
            match self.stream.sources.text(token) {
                "{" if depth + 1 >= MAX_NESTING => return Err(Refusal::too_deep(token)),
                "{" => (depth, open) = (depth + 1, if depth == 0 { token } else { open }),
                _ if starts_line && depth == 0 => break,
                "}" if depth > 0 => depth -= 1,
                "}" => {
                    let message = "a `}` cannot close a server block on the same line as a plugin";
                    self.report(token, codes::SYNTAX.error(message).with_fix(OWN_LINE));
                    break;
                }
                "import" if starts_line && release.has(Behaviour::ImportsInPlugins) => {
                    let (plugin, unresolved) = (self.stream.sources.text(name).to_owned(), self.stream.unresolved);
                    self.stream.meter.spend(plugin.len());
                    self.stream.import(|| Scope::Plugin(plugin.clone()))?;
                    partial |= self.stream.unresolved > unresolved;
                    continue;
                }
                _ => {}
            }
            self.stream.advance();
            let token = self.stream.expand(token)?;
            self.file.tokens.push(token);
        }
        if !self.stream.meter.hold(size_of::<Directive>()) {
            return Ok(false);
        } else if depth > 0 {
            self.unclosed(open, &format!("the block of {}", self.stream.sources.word(name)));
        } else {
            self.file.directives.push(Directive { tokens: first..self.file.tokens.len(), partial });
        }
        Ok(depth == 0)
    }

    fn unclosed(&mut self, open: Token, what: &str) {
        let spelled = |token| self.stream.sources.spelling(token);
        match self.stream.last.filter(|&last| spelled(last).starts_with('"') && !spelled(last)[1..].ends_with('"')) {
            Some(quote) => self.report(quote, codes::SYNTAX.error("this quote is never closed")),
            None => self.report(open, codes::SYNTAX.error(format!("{what} is never closed")).with_fix(CLOSE_IT)),
        }
    }
}
