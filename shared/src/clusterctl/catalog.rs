//! The releases that planners read, each fetched once it is [asked](crate::questions) for.

use itertools::Itertools;

use super::{
    Components, Config, Package, Place, Tag, Wanted, codes,
    release::{METADATA_FILE, Metadata},
    repository::Repository,
};
use crate::{
    hint::Fix,
    plan::{Code, Finding},
    questions::Questions,
    text::some_of,
};

/// For the caller that kept off the network, which says so once in its own words.
pub(crate) const NOT_FETCHED: Code = Code { name: "release-not-fetched", explanation: "" };
/// How many of the newest tags are tried for one that has been released.
const CANDIDATES: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub package: Package,
    pub repository: Repository,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CatalogQuery {
    pub source: Source,
    pub item: Item,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Item {
    /// The names of the releases, one a line.
    Versions,
    Metadata(Tag),
    /// With the namespace to move them to.
    Components(Tag, Option<String>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FetchFailure {
    NotFound,
    /// It is not on this machine, and the caller keeps off the network.
    Remote,
    Other {
        cause: String,
        fix: Option<Fix>,
    },
}

pub struct Answer(Result<Content, Finding>);

enum Content {
    Missing,
    Versions(Vec<Tag>),
    Metadata(Metadata),
    Components(Components),
}

/// Why a planner cannot go on yet, or at all.
#[derive(Clone, Debug, derive_more::From)]
pub enum Halt {
    Pending,
    #[from(Finding)]
    Failed(Box<Finding>),
}

impl Halt {
    /// For what a plan can do without: a failure becomes `None`, and only "pending" halts.
    pub fn optional<T>(outcome: Result<T, Self>) -> Result<Option<T>, Self> {
        match outcome {
            Err(Self::Failed(_)) => Ok(None),
            other => other.map(Some),
        }
    }
}

impl CatalogQuery {
    /// The release and the name of the file in it, unless it asks for the list of releases.
    pub fn file(&self) -> Option<(&Tag, &str)> {
        match &self.item {
            Item::Versions => None,
            Item::Metadata(tag) => Some((tag, METADATA_FILE)),
            Item::Components(tag, _) => Some((tag, &self.source.repository.file)),
        }
    }

    fn title(&self) -> String {
        let package = &self.source.package;
        self.file().map_or(format!("the releases of {package}"), |(tag, file)| format!("{file} of {package} {tag}"))
    }

    /// Parses what was fetched. It is the costly part of planning, so callers run several at once.
    pub fn digest(&self, fetched: Result<String, FetchFailure>, config: &Config) -> Answer {
        let content = match (fetched, &self.item) {
            (Err(FetchFailure::NotFound), _) => Ok(Content::Missing),
            (Err(FetchFailure::Remote), _) => {
                return Answer(Err(NOT_FETCHED.error(format!("{} was not fetched", self.title()))));
            }
            (Err(FetchFailure::Other { cause, fix }), _) => {
                let message = format!("cannot get {} from {}: {cause}", self.title(), self.source.repository.place);
                return Answer(Err(Finding { fix, ..codes::UNAVAILABLE.error(message) }));
            }
            (Ok(names), Item::Versions) => {
                let tags = names.lines().filter_map(|name| name.trim().parse::<Tag>().ok());
                Ok(Content::Versions(tags.sorted_by(|a, b| (b.is_stable(), b).cmp(&(a.is_stable(), a))).collect()))
            }
            (Ok(text), Item::Metadata(_)) => Metadata::parse(&text).map(Content::Metadata),
            (Ok(text), Item::Components(tag, namespace)) => {
                Components::render(&text, &self.source.package, tag, namespace.as_deref(), config)
                    .map(Content::Components)
            }
        };
        Answer(content.map_err(|cause| codes::INVALID.error(format!("{} cannot be used: {cause}", self.title()))))
    }

    fn not_found(&self) -> Halt {
        let place = &self.source.repository.place;
        let mut fix = "check the version, and the URL in clusterctl.yaml".to_owned();
        match (place, self.file()) {
            (_, Some((tag, _))) if !tag.to_string().starts_with('v') => fix = format!("did you mean v{tag}?"),
            (Place::GitHub { .. }, _) => fix += "; a private repository needs GITHUB_TOKEN",
            (Place::GitLab { .. }, _) => fix += "; a private project needs GITLAB_ACCESS_TOKEN",
            (Place::Local { .. }, _) => {}
        }
        codes::UNAVAILABLE.error(format!("cannot find {} in {place}", self.title())).with_fix(fix).into()
    }
}

#[derive(Default)]
pub struct Catalog(pub Questions<CatalogQuery, Answer>);

impl Catalog {
    fn get(&self, request: &CatalogQuery) -> Result<&Content, Halt> {
        let Answer(answer) = self.0.ask(request).ok_or(Halt::Pending)?;
        answer.as_ref().map_err(|finding| finding.clone().into())
    }

    /// A folder is cheap to list, so a release that it lacks is reported as such, beside those it has.
    fn not_found(&self, request: &CatalogQuery) -> Halt {
        let Source { package, repository } = &request.source;
        let tag = match request.file() {
            Some((tag, _)) if repository.is_local() => tag,
            _ => return request.not_found(),
        };
        match self.versions(&request.source) {
            Err(Halt::Pending) => Halt::Pending,
            Ok(tags) if !tags.contains(tag) => {
                let message = format!("cannot find {package} {tag} in {}", repository.place);
                let fix = format!("add it there, or name one of {}", some_of(tags.iter().map(Tag::to_string)));
                codes::UNAVAILABLE.error(message).with_fix(fix).into()
            }
            _ => request.not_found(),
        }
    }

    /// Stable releases from the newest down, then pre-releases.
    pub fn versions(&self, source: &Source) -> Result<&[Tag], Halt> {
        let request = CatalogQuery { source: source.clone(), item: Item::Versions };
        match self.get(&request)? {
            Content::Versions(tags) if !tags.is_empty() => Ok(tags),
            _ => Err(request.not_found()),
        }
    }

    pub fn components(&self, source: &Source, tag: &Tag, namespace: Option<&str>) -> Result<&Components, Halt> {
        let item = Item::Components(tag.clone(), namespace.map(str::to_owned));
        let request = CatalogQuery { source: source.clone(), item };
        match self.get(&request)? {
            Content::Components(components) => Ok(components),
            _ => Err(self.not_found(&request)),
        }
    }

    /// The contract that a release implements, by its own `metadata.yaml`.
    pub fn contract(&self, source: &Source, tag: &Tag) -> Result<&str, Halt> {
        let request = CatalogQuery { source: source.clone(), item: Item::Metadata(tag.clone()) };
        let Content::Metadata(metadata) = self.get(&request)? else { return Err(self.not_found(&request)) };
        let (major, minor) = tag.series();
        let unlisted = || codes::INVALID.error(format!("{} lists no release series {major}.{minor}", request.title()));
        metadata.contract_of(tag).ok_or_else(|| unlisted().into())
    }

    /// The first of `tags` that has been released, with its metadata. GitHub has a tag some time before
    /// it has the release's files.
    pub(crate) fn first_released<'t>(
        &self,
        source: &Source,
        tags: impl IntoIterator<Item = &'t Tag>,
    ) -> Result<Option<(&'t Tag, &Metadata)>, Halt> {
        for tag in tags.into_iter().take(CANDIDATES) {
            let request = CatalogQuery { source: source.clone(), item: Item::Metadata(tag.clone()) };
            match self.get(&request)? {
                Content::Metadata(metadata) => return Ok(Some((tag, metadata))),
                _ if matches!(source.repository.place, Place::GitHub { .. }) => {}
                _ => return Err(request.not_found()),
            }
        }
        Ok(None)
    }

    /// `latest` is the newest release that implements one of `contracts`, or else the newest of all,
    /// for the contract check to explain.
    pub fn resolve(&self, source: &Source, wanted: &Wanted, contracts: &[&str]) -> Result<Tag, Halt> {
        if let Wanted::Exactly(tag) = wanted {
            return Ok(tag.clone());
        }
        let tags = self.versions(source)?;
        if source.package == Package::CertManager {
            return Ok(tags[0].clone());
        }
        let Some((newest, metadata)) = self.first_released(source, tags)? else {
            let message = format!("none of the newest releases of {} has a {METADATA_FILE}", source.package);
            return Err(codes::UNAVAILABLE.error(message).with_fix("name a version").into());
        };
        let fitting = tags.iter().filter(|tag| metadata.contract_of(tag).is_some_and(|own| contracts.contains(&own)));
        Ok(self.first_released(source, fitting)?.map_or(newest, |(tag, _)| tag).clone())
    }
}
