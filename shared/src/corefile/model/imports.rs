//! The stream of tokens that the parser reads, with snippets, files and variables spliced in.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    rc::Rc,
};

use super::{Draft, Findings, Import, Quoted, Sources, Token, Variables, paths, sources::File};
use crate::{
    budget::Meter,
    corefile::{
        Context, Imported, MAX_BYTES, MAX_NESTING, Scope, codes,
        knowledge::Behaviour,
        suggest::{comparison_work, nearest},
    },
    plan::Finding,
};

/// CoreDNS's own limits on how many imports it follows.
const MAX_SNIPPET_IMPORTS: usize = 10_000;
const MAX_FILE_IMPORTS: usize = 100_000;
const LEXING_WORK: usize = 30;
const PLACEHOLDER: &[u8] = b"__PILLAR__";
const NO_ARGUMENT: &str = "`import` needs a snippet, a file or a pattern";
/// How many snippets are compared with a name that matches none.
const MAX_SUGGESTED_FROM: usize = 64;

/// A fault that ends the check.
pub(crate) struct Refusal(pub Token, pub Box<Finding>);

impl Refusal {
    pub(crate) fn too_large(at: Token) -> Self {
        let message = format!("the Corefile is larger than {} MiB, counting its imports", MAX_BYTES >> 20);
        Self(at, Box::new(codes::LIMIT.error(message)))
    }

    pub(crate) fn too_deep(at: Token) -> Self {
        Self(at, Box::new(codes::LIMIT.error(format!("blocks or imports nest more than {MAX_NESTING} deep"))))
    }
}

/// The tokens of a file or snippet.
#[derive(Clone)]
struct Body {
    tokens: Range<usize>,
    bytes: usize,
}

/// The files that a pattern matches, each with its index in the sources.
type Matches = Rc<[(usize, Body)]>;

/// A body that is being read, or is waiting its turn among the matches of a glob.
struct Frame {
    /// Where the body starts in the pool, which identifies it.
    start: usize,
    unread: Range<usize>,
    /// The frame that imported it.
    parent: Option<usize>,
}

pub(crate) struct Stream<'a> {
    pub context: Context<'a>,
    pub sources: Sources<'a>,
    pub findings: Findings<'a>,
    /// When it is spent, the stream ends.
    pub meter: Meter<'a>,
    pub imports: Vec<Import>,
    /// How many imports could not be resolved so far.
    pub unresolved: usize,
    pub last: Option<Token>,
    /// How many tokens the Corefile itself has.
    pub own_tokens: usize,
    pool: Vec<Token>,
    frames: Vec<Frame>,
    bytes: usize,
    /// How many tokens of files the pool may have. A file that fills it may have had more.
    most_tokens: usize,
    snippets: HashMap<String, Body>,
    files: HashMap<String, (usize, Body)>,
    matches: HashMap<String, Option<Matches>>,
    listed: HashSet<(usize, Scope)>,
    pub unknown_variables: HashSet<String>,
    /// An unresolved file at the top level may define any snippet.
    pub unseen_snippets: bool,
    snippet_imports: usize,
    file_imports: usize,
}

impl<'a> Stream<'a> {
    pub(crate) fn new(file: File<'a>, context: &Context<'a>) -> Self {
        let bytes = file.text.len();
        let (mut sources, mut pool) = (Sources::default(), Vec::with_capacity((bytes / 6).min(1 << 16)));
        let meter = context.environment.meter();
        let most_tokens = meter.room() / size_of::<Token>() * 3 / 4;
        sources.add(file, &mut pool, if meter.spend(4 * bytes) { most_tokens } else { 0 });
        meter.spend(LEXING_WORK * pool.len());
        Self {
            context: *context,
            sources,
            findings: Findings::new(meter),
            meter,
            imports: Vec::new(),
            unresolved: 0,
            last: None,
            own_tokens: pool.len(),
            frames: vec![Frame { start: 0, unread: 0..pool.len(), parent: None }],
            pool,
            bytes,
            most_tokens,
            snippets: HashMap::new(),
            files: HashMap::new(),
            matches: HashMap::new(),
            listed: HashSet::new(),
            unknown_variables: HashSet::new(),
            unseen_snippets: false,
            snippet_imports: 0,
            file_imports: 0,
        }
    }

    pub(crate) fn peek(&self) -> Option<Token> {
        if self.meter.is_spent() {
            return None;
        }
        self.frames.iter().rev().find(|frame| !frame.unread.is_empty()).map(|frame| self.pool[frame.unread.start])
    }

    /// A finished frame is dropped only here, so that an import at its very end still sees it.
    pub(crate) fn advance(&mut self) -> Option<Token> {
        while !self.meter.is_spent() {
            if let Some(index) = self.frames.last_mut()?.unread.next() {
                let token = self.pool[index];
                self.meter.charge(60 + token.span().len(), size_of::<Token>());
                if index + 1 == self.own_tokens && self.own_tokens == self.most_tokens {
                    self.meter.give_up();
                }
                self.last = Some(token);
                return self.last;
            }
            self.frames.pop();
        }
        None
    }

    pub(crate) fn starts_line(&self, token: Token) -> bool {
        self.last.is_none_or(|last| token.starts_line_after(last))
    }

    /// Returns false if the name is taken.
    pub(crate) fn define_snippet(&mut self, name: String, tokens: &[Token]) -> bool {
        if self.context.release().has(Behaviour::ImportLimits) {
            for (index, pair) in tokens.windows(2).enumerate() {
                let starts_line = index == 0 || pair[0].starts_line_after(tokens[index - 1]);
                if starts_line && self.sources.text(pair[0]) == "import" && self.sources.text(pair[1]) == name {
                    self.findings.add(pair[1], self.cycle(pair[1]));
                }
            }
        }
        let bytes = tokens.iter().map(|token| token.span().len() + 1).sum();
        let body = Body { tokens: self.pool.len()..self.pool.len() + tokens.len(), bytes };
        self.meter.hold(256 + name.len() + size_of_val(tokens));
        self.pool.extend_from_slice(tokens);
        self.snippets.insert(name, body).is_none()
    }

    fn grow_by(&mut self, bytes: usize, at: Token) -> Result<(), Refusal> {
        self.bytes += bytes;
        if self.bytes > MAX_BYTES { Err(Refusal::too_large(at)) } else { Ok(()) }
    }

    /// Makes `token` stand for any word, and says so once for each `name`.
    fn unknown(&mut self, mut token: Token, name: String, message: String) -> Token {
        if self.unknown_variables.insert(name) {
            self.findings.add(token, codes::NOT_CHECKED.warning(message));
        }
        token.variables = Variables::Unknown;
        token
    }

    /// Replaces `{%NAME%}` and `{$NAME}`.
    pub(crate) fn expand(&mut self, mut token: Token) -> Result<Token, Refusal> {
        let text = self.sources.text(token).as_bytes();
        if text.starts_with(PLACEHOLDER) && self.context.environment.has_placeholders() {
            let word = self.sources.text(token).to_owned();
            if self.context.environment.fills_in(&word) {
                token.variables = Variables::Unknown;
                return Ok(token);
            }
            let message = format!("{} holds a placeholder of node-local-dns, so it is not checked", Quoted(&word));
            return Ok(self.unknown(token, word, message));
        } else if text.len() < 4 || !text.contains(&b'{') {
            return Ok(token);
        }
        self.meter.spend(600 + 20 * text.len());
        for (open, close) in [("{%", "%}"), ("{$", "}")] {
            let (mut value, mut rest) = (String::new(), self.sources.text(token));
            let length = rest.len();
            while let Some((before, after)) = rest.split_once(open)
                && let Some((name, after)) = after.split_once(close).filter(|(name, _)| !name.is_empty())
            {
                let Some(variable) = self.context.environment.variable(name) else {
                    let message = format!("the value of variable {} is unknown, so it is not checked", Quoted(name));
                    return Ok(self.unknown(token, name.to_owned(), message));
                };
                if !self.meter.charge(100 + variable.len(), 64 + 2 * (before.len() + variable.len())) {
                    return Ok(token);
                }
                value.extend([before, &variable]);
                rest = after;
                if self.bytes + value.len() > MAX_BYTES {
                    return Err(Refusal::too_large(token));
                }
            }
            if rest.len() < length {
                value.push_str(rest);
                self.meter.charge(20 * value.len(), 2 * rest.len());
                self.grow_by(value.len().saturating_sub(length), token)?;
                token = self.sources.replace(token, value);
            }
        }
        Ok(token)
    }

    /// Replaces the `import` line that comes next with what it names.
    pub(crate) fn import(&mut self, scope: impl Fn() -> Scope) -> Result<(), Refusal> {
        let before = self.last;
        let Some(keyword) = self.advance() else { return Ok(()) };
        let mut arguments = Vec::new();
        while let Some(next) = self.peek().filter(|next| next.continues(*arguments.last().unwrap_or(&keyword))) {
            // After a fault, leave a brace to close its block.
            if arguments.len() > 1 && self.sources.text(next) == "}" {
                break;
            }
            arguments.extend(self.advance());
        }
        self.last = before;
        match arguments[..] {
            [argument] => {
                let argument = self.expand(argument)?;
                self.splice(argument, scope)?;
            }
            [] => self.fail(keyword, NO_ARGUMENT.into()),
            [_, surplus, ..] => self
                .fail(surplus, format!("`import` takes one argument, but {} follows it", self.sources.word(surplus))),
        }
        Ok(())
    }

    fn fail(&mut self, at: Token, message: String) {
        self.findings.add(at, codes::IMPORT.error(message));
        self.unresolved += 1;
    }

    fn cycle(&self, at: Token) -> Finding {
        codes::IMPORT.error(format!("importing {} leads back to this import", self.sources.word(at)))
    }

    fn splice(&mut self, argument: Token, scope: impl Fn() -> Scope) -> Result<(), Refusal> {
        let limited = self.context.release().has(Behaviour::ImportLimits);
        let parent = self.frames.len().checked_sub(1);
        if let Some(body) = self.snippets.get(self.sources.text(argument)).cloned() {
            self.snippet_imports += 1;
            if limited && self.snippet_imports == MAX_SNIPPET_IMPORTS + 1 {
                self.fail(argument, format!("CoreDNS follows at most {MAX_SNIPPET_IMPORTS} imports of snippets"));
            }
            return self.push(&body, parent, argument);
        }
        self.file_imports += 1;
        if limited && self.file_imports == MAX_FILE_IMPORTS + 1 {
            self.fail(argument, format!("CoreDNS follows at most {MAX_FILE_IMPORTS} imports of files"));
        }
        let Some(files) = self.find_files(argument)? else {
            self.unresolved += 1;
            self.unseen_snippets |= scope() == Scope::File;
            return Ok(());
        };
        let scope_bytes = match scope() {
            Scope::Plugin(name) => name.len(),
            Scope::File | Scope::Server => 0,
        };
        for (index, _) in files.iter().take_while(|_| self.meter.spend(200 + 3 * scope_bytes)) {
            let file = &self.sources.files[*index];
            if file.text.is_empty() && !self.context.release().has(Behaviour::EmptyImports) {
                let since = self.context.knowledge.releases_with(Behaviour::EmptyImports).since;
                let since = since.map_or("a later release".into(), |since| format!("{since} or later"));
                let message = format!("importing the empty file {} needs {since}", Quoted(&file.path));
                self.findings.add(argument, codes::TOO_NEW.error(message).with_fix("put a comment in the file"));
            }
            if self.listed.insert((*index, scope()))
                && self.meter.hold(256 + 2 * scope_bytes + file.path.len() + file.text.len())
            {
                self.imports.push(Import { path: file.path.to_string(), text: file.text.to_string(), scope: scope() });
            }
        }
        files.iter().rev().try_for_each(|(_, body)| self.push(body, parent, argument))
    }

    fn push(&mut self, body: &Body, parent: Option<usize>, at: Token) -> Result<(), Refusal> {
        self.grow_by(body.bytes.max(1), at)?;
        if body.tokens.is_empty() || !self.meter.charge(2 * MAX_NESTING, size_of::<Frame>()) {
            return Ok(());
        }
        for (depth, importer) in std::iter::successors(parent, |&index| self.frames[index].parent).enumerate() {
            if self.frames[importer].start == body.tokens.start {
                return Err(Refusal(at, Box::new(self.cycle(at))));
            } else if depth >= MAX_NESTING {
                return Err(Refusal::too_deep(at));
            }
        }
        self.frames.push(Frame { start: body.tokens.start, unread: body.tokens.clone(), parent });
        Ok(())
    }

    /// The files that an import names, or `None` after saying why there is no list.
    fn find_files(&mut self, argument: Token) -> Result<Option<Matches>, Refusal> {
        if argument.variables == Variables::Unknown {
            return Ok(None);
        }
        let written = self.sources.text(argument);
        let count = |symbol| written.matches(symbol).count();
        let is_glob = written.contains(['*', '?', '[', ']']);
        if written.is_empty() {
            self.fail(argument, NO_ARGUMENT.into());
            return Ok(None);
        } else if self.context.release().has(Behaviour::OneWildcard)
            && (count('*') > 1 || count('?') > 1 || count('[') > 0 && count(']') > 0)
        {
            let word = self.sources.word(argument);
            self.fail(argument, format!("an import pattern may hold one `*` and one `?` at most, unlike {word}"));
            return Ok(None);
        }
        let importer = &self.sources.file(argument).path;
        let pattern = paths::resolve_path(importer, written);
        self.meter.spend(500 + 20 * (importer.len() + written.len()));
        let files = match self.matches.get(&pattern) {
            Some(files) => files.clone(),
            None => {
                let files = self.read_files(&pattern, argument)?;
                self.meter.hold(128 + pattern.len());
                self.matches.insert(pattern, files.clone());
                files
            }
        };
        if files.as_ref().is_some_and(|files| is_glob || !files.is_empty()) {
            return Ok(files);
        }
        let word = self.sources.word(argument);
        let finding = if files.is_some() && (!self.unseen_snippets || word.text.contains('/')) {
            codes::IMPORT.error(format!("there is no file, and no snippet above, called {word}"))
        } else {
            codes::NOT_CHECKED.warning(format!("what {word} imports is out of sight, so it is not checked"))
        };
        let few = self.snippets.len() <= MAX_SUGGESTED_FROM
            && self.meter.spend(self.snippets.len() * comparison_work(word.text));
        let guess = if few { nearest(word.text, self.snippets.keys().map(String::as_str)) } else { None };
        self.findings.add(argument, Draft::guessing(finding, guess));
        Ok(None)
    }

    fn read_files(&mut self, pattern: &str, at: Token) -> Result<Option<Matches>, Refusal> {
        let Imported::Files(files) = self.context.environment.import(pattern) else { return Ok(None) };
        if self.bytes + files.iter().map(|(_, text)| text.len()).sum::<usize>() > MAX_BYTES {
            return Err(Refusal::too_large(at));
        }
        let add = |(path, text): (String, String)| {
            let entry = self.files.entry(path.clone()).or_insert_with(|| {
                let (index, first, bytes) = (self.sources.files.len(), self.pool.len(), text.len());
                let most = if self.meter.charge(500 + 4 * bytes, 256 + path.len()) { self.most_tokens } else { 0 };
                self.sources.add(File { path: path.into(), text: text.into() }, &mut self.pool, most);
                self.meter.spend(LEXING_WORK * (self.pool.len() - first));
                if self.pool.len() >= self.most_tokens {
                    self.meter.give_up();
                }
                (index, Body { tokens: first..self.pool.len(), bytes })
            });
            entry.clone()
        };
        Ok(Some(files.into_iter().map(add).collect()))
    }
}
