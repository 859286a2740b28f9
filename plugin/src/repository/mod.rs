//! Fetches what planners ask of clusterctl's repositories, and finds its configuration.

mod github;
mod http;

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use kcp_shared::{
    clusterctl::{Catalog, CatalogQuery, Config, FetchFailure, Place, Wanted},
    install::Inputs,
    kubernetes::{ApiServer, Snapshot},
    questions::until_answered,
};
use tokio::sync::{Mutex, MutexGuard};

use self::http::{Client, Token, failure};
use crate::{
    files,
    outcome::{Failure, Result},
    source::Source,
};

const CONCURRENT_REQUESTS: usize = 8;

/// clusterctl's configuration, and what has been fetched from the repositories that it names.
pub(crate) struct Repositories {
    pub config: Arc<Config>,
    /// Whether plans are made with what a diff needs.
    pub diff: bool,
    /// Whether only folders on this machine are read.
    pub stays_local: bool,

    /// It outlasts a plan, so that what was shown is not fetched again before it is applied.
    catalog: Mutex<Catalog>,
    client: Client,
    overrides: Option<PathBuf>,
}

impl Repositories {
    /// `location` is a path or a URL; without one, the file is looked for where clusterctl looks.
    pub(crate) async fn open(location: Option<&str>, patience: Duration) -> Result<Self> {
        let client = Client::new(patience);
        let folders = config_folders();
        let (name, text) = match location {
            Some(url) if url.starts_with("https://") || url.starts_with("http://") => {
                let reply = client.get(url, "*/*", None).await;
                ("the URL given as --config".to_owned(), reply.and_then(|reply| decode(&reply.body)))
            }
            _ => match location.map(PathBuf::from).or_else(|| find_config(&folders)) {
                Some(path) => (kcp_shared::secrets::mask(&path.to_string_lossy()), read_config(&path)),
                None => (String::new(), Ok(String::new())),
            },
        };
        let unreadable = |cause: &str| Failure::new(format!("cannot read {name}: {cause}"));
        let text = text.map_err(|failure| match failure {
            FetchFailure::NotFound | FetchFailure::Remote => unreadable("it does not exist"),
            FetchFailure::Other { cause, .. } => unreadable(&cause),
        })?;
        let environment =
            env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let config = Config::parse(&text, environment.collect());
        let config = config.map_err(|cause| Failure::new(format!("{name}: {cause}")))?;
        let usual = || folders.iter().map(|folder| folder.join("overrides")).find(|folder| folder.exists());
        let overrides = config.overrides_folder().map_err(Failure::new)?.map(PathBuf::from).or_else(usual);
        let config = Arc::new(config);
        Ok(Self { config, diff: false, stays_local: false, catalog: Mutex::default(), client, overrides })
    }

    /// Runs the planner until it has all that it asks of the repositories, and of the source as it is now.
    pub(crate) async fn plan<T>(&self, source: &Source, planner: impl Fn(Inputs) -> T) -> Result<T> {
        let Source { cluster, snapshot: files } = source;
        let inputs = &mut (Snapshot::of_cluster(), self.catalog.lock().await);
        let plan = async |(live, catalog): &(Snapshot, MutexGuard<Catalog>)| {
            let snapshot = if cluster.is_some() { live } else { files };
            planner(Inputs { snapshot, catalog, config: &self.config, diff: self.diff })
        };
        until_answered(inputs, plan, async |(live, catalog)| {
            let objects = async {
                let Some(cluster) = cluster else { return Ok(false) };
                cluster.answer_questions(live).await.map_err(|error| cluster.failure(&error))
            };
            Ok(futures::try_join!(objects, async { Ok(self.answer_questions(catalog).await) })? != (false, false))
        })
        .await
    }

    /// Fetches and parses all that planners have asked for, and says whether there was anything.
    async fn answer_questions(&self, Catalog(questions): &mut Catalog) -> bool {
        let answers = stream::iter(questions.take_open()).map(async |request| {
            let (fetched, config) = (self.fetch(&request).await, Arc::clone(&self.config));
            let digest = tokio::task::spawn_blocking(move || (request.digest(fetched, &config), request));
            digest.await.expect("parsing does not panic")
        });
        let answers: Vec<_> = answers.buffer_unordered(CONCURRENT_REQUESTS).collect().await;
        let any = !answers.is_empty();
        answers.into_iter().for_each(|(answer, request)| questions.answer(request, answer));
        any
    }

    async fn fetch(&self, request: &CatalogQuery) -> Result<String, FetchFailure> {
        let repository = &request.source.repository;
        if self.stays_local && !matches!(repository.place, Place::Local { .. }) {
            return Err(FetchFailure::Remote);
        }
        let Some((tag, file)) = request.file() else {
            let versions = match (&repository.place, &repository.default) {
                (Place::GitHub { host, project }, _) => self.github(host, project)?.versions().await?,
                (Place::GitLab { .. }, Wanted::Exactly(tag)) => vec![tag.to_string()],
                (Place::GitLab { .. }, Wanted::Latest) => return Err(failure("a GitLab URL must name a version")),
                (Place::Local { folder }, _) => subfolders(Path::new(folder)).map_err(io_failure)?,
            };
            return Ok(versions.join("\n"));
        };
        let within = |folder: &Path| folder.join(tag.to_string()).join(file);
        if let Some(overrides) = &self.overrides {
            let path = within(&overrides.join(request.source.package.to_string()));
            match read(&path) {
                Err(FetchFailure::NotFound) => {}
                Err(FetchFailure::Other { cause, .. }) => {
                    return Err(failure(format!("its override {}: {cause}", path.display())));
                }
                found => return found,
            }
        }
        match &repository.place {
            Place::GitHub { host, project } => decode(&self.github(host, project)?.file(tag, file).await?),
            Place::GitLab { package } => {
                let token = Token::new("GITLAB_ACCESS_TOKEN", self.config.variable("gitlab-access-token"), package)?;
                decode(&self.client.get(&format!("{package}/{tag}/{file}"), "*/*", token.as_ref()).await?.body)
            }
            Place::Local { folder } => read(&within(Path::new(folder))),
        }
    }

    fn github<'a>(&'a self, host: &'a str, project: &'a str) -> Result<github::Project<'a>, FetchFailure> {
        github::Project::new(&self.client, &self.config, host, project)
    }
}

/// Where clusterctl keeps its files, in the order in which it looks.
fn config_folders() -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let home = env::home_dir();
    let platform = match env::consts::OS {
        "macos" => home.as_ref().map(|home| home.join("Library/Application Support")),
        "windows" => variable("LOCALAPPDATA"),
        _ => home.as_ref().map(|home| home.join(".config")),
    };
    let modern = variable("XDG_CONFIG_HOME").or(platform).map(|folder| folder.join("cluster-api"));
    modern.into_iter().chain(home.map(|home| home.join(".cluster-api"))).collect()
}

/// Formats that clusterctl reads and we do not. Passing over such a file would silently fall back to
/// the public repositories.
const OTHER_FORMATS: [&str; 8] = ["toml", "properties", "props", "prop", "hcl", "dotenv", "env", "ini"];

fn find_config(folders: &[PathBuf]) -> Option<PathBuf> {
    let names = || ["json", "yaml", "yml"].iter().chain(&OTHER_FORMATS).map(|format| format!("clusterctl.{format}"));
    folders.iter().flat_map(|folder| names().map(|name| folder.join(name))).find(|path| path.exists())
}

fn read_config(path: &Path) -> Result<String, FetchFailure> {
    if path.extension().is_some_and(|format| OTHER_FORMATS.iter().any(|other| format == *other)) {
        return Err(failure("only YAML and JSON are read; write the same keys in clusterctl.yaml"));
    }
    read(path)
}

fn read(path: &Path) -> Result<String, FetchFailure> {
    fs::metadata(path).map_err(io_failure)?;
    files::read_text(path).map_err(|unread| FetchFailure::Other { cause: unread.message, fix: unread.fix })
}

fn decode(bytes: &[u8]) -> Result<String, FetchFailure> {
    files::decode(bytes).ok_or_else(|| failure("it is not text"))
}

fn io_failure(error: io::Error) -> FetchFailure {
    if error.kind() == io::ErrorKind::NotFound { FetchFailure::NotFound } else { failure(error.to_string()) }
}

fn subfolders(folder: &Path) -> io::Result<Vec<String>> {
    let entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    let folders = entries.iter().filter(|entry| entry.path().is_dir());
    Ok(folders.filter_map(|entry| entry.file_name().into_string().ok()).collect())
}
