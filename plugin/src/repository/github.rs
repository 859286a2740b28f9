//! Releases on GitHub, or on the GitHub Enterprise server that `GITHUB_SERVER_URL` names.

use kcp_shared::clusterctl::{Config, FetchFailure, Tag};
use serde::{Deserialize, de::DeserializeOwned};

use super::http::{Client, Reply, Token, failure};

const PUBLIC: &str = "github.com";
const JSON: &str = "application/vnd.github+json";
const BYTES: &str = "application/octet-stream";
const MAX_PAGES: usize = 100;
const MAX_MAJOR: usize = 100;

pub(crate) struct Project<'a> {
    client: &'a Client,
    host: &'a str,
    name: &'a str,
    /// The API's URL for the project's releases.
    releases: String,
    token: Option<Token>,
    go_proxy: Option<String>,
}

#[derive(Deserialize)]
struct Release {
    tag_name: String,
    #[serde(default)]
    draft: bool,
    #[serde(default)]
    assets: Vec<Asset>,
}

#[derive(Deserialize)]
struct Asset {
    id: u64,
    name: String,
}

impl<'a> Project<'a> {
    pub(crate) fn new(client: &'a Client, config: &Config, host: &'a str, name: &'a str) -> Result<Self, FetchFailure> {
        let setting =
            |name| config.environment(name).map(|url| url.trim_end_matches('/')).filter(|url| !url.is_empty());
        // As in GitHub Actions, the token was issued by the server that this variable names.
        let home = setting("GITHUB_SERVER_URL").map_or(PUBLIC, |url| url.trim_start_matches("https://"));
        let is_home = host.eq_ignore_ascii_case(home);
        let own_api = if is_home { setting("GITHUB_API_URL") } else { None };
        let api = match own_api {
            Some(api) if api.starts_with("https://") => api.to_owned(),
            Some(_) => return Err(failure("GITHUB_API_URL should start with https://")),
            None if host == PUBLIC => format!("https://api.{PUBLIC}"),
            None if is_home => format!("https://{host}/api/v3"),
            None => {
                let fix = format!("if it is a GitHub Enterprise server, set GITHUB_SERVER_URL=https://{host}");
                return Err(FetchFailure::Other { cause: format!("{host} is not GitHub"), fix: Some(fix.into()) });
            }
        };
        let token = if is_home { Token::new("GITHUB_TOKEN", config.variable("github-token"), &api)? } else { None };
        // With a token the API's limit is ample, and the name of a private project stays with GitHub.
        let default_proxy = (host == PUBLIC).then_some("proxy.golang.org");
        let go_proxy =
            if token.is_none() { setting("GOPROXY").or(default_proxy).and_then(first_go_proxy) } else { None };
        Ok(Self { client, host, name, releases: format!("{api}/repos/{name}/releases"), token, go_proxy })
    }

    /// The Go proxy knows the tags of public projects, and has no rate limit.
    pub(crate) async fn versions(&self) -> Result<Vec<String>, FetchFailure> {
        if let Some(proxy) = &self.go_proxy
            && let Ok(versions) = self.module_versions(proxy).await
            && !versions.is_empty()
        {
            return Ok(versions);
        }
        let mut versions = Vec::new();
        let mut page = format!("{}?per_page=100", self.releases);
        for _ in 0..MAX_PAGES {
            let reply = self.client.get(&page, JSON, self.token.as_ref()).await?;
            let releases: Vec<Release> = decode(&reply)?;
            versions.extend(releases.into_iter().filter(|release| !release.draft).map(|release| release.tag_name));
            match reply.header("link").and_then(next_page) {
                Some(next) => next.clone_into(&mut page),
                None => return Ok(versions),
            }
        }
        Err(failure(format!("its list has more than {MAX_PAGES} pages")))
    }

    /// Each major version from 2 on is a module of its own.
    async fn module_versions(&self, proxy: &str) -> Result<Vec<String>, FetchFailure> {
        let escape =
            |c: char| if c.is_ascii_uppercase() { format!("!{}", c.to_ascii_lowercase()) } else { c.to_string() };
        let module: String = format!("{}/{}", self.host, self.name).chars().map(escape).collect();
        let mut versions = Vec::new();
        for major in 1..=MAX_MAJOR {
            let suffix = if major == 1 { String::new() } else { format!("/v{major}") };
            let list = match self.client.get(&format!("{proxy}/{module}{suffix}/@v/list"), "text/plain", None).await {
                Ok(reply) if !reply.body.is_empty() => reply.body,
                Ok(_) | Err(FetchFailure::NotFound) => break,
                Err(failure) => return Err(failure),
            };
            let list = String::from_utf8_lossy(&list);
            versions.extend(list.lines().map(|version| version.trim_end_matches("+incompatible").to_owned()));
        }
        Ok(versions)
    }

    /// The download link costs nothing against the API's limit, but serves only public projects.
    pub(crate) async fn file(&self, tag: &Tag, file: &str) -> Result<Vec<u8>, FetchFailure> {
        let link = format!("https://{}/{}/releases/download/{tag}/{file}", self.host, self.name);
        let (direct, token) = (self.client.get(&link, BYTES, None).await, self.token.as_ref());
        // A private Enterprise server answers the link with its sign-in page.
        let is_page = |reply: &Reply| reply.header("content-type").is_some_and(|kind| kind.starts_with("text/html"));
        match direct {
            Ok(reply) if !is_page(&reply) => return Ok(reply.body),
            Ok(_) if token.is_none() => return Err(FetchFailure::NotFound),
            Err(failure) if token.is_none() => return Err(failure),
            _ => {}
        }
        let release: Release = decode(&self.client.get(&format!("{}/tags/{tag}", self.releases), JSON, token).await?)?;
        let asset = release.assets.iter().find(|asset| asset.name == file).ok_or(FetchFailure::NotFound)?;
        Ok(self.client.get(&format!("{}/assets/{}", self.releases, asset.id), BYTES, token).await?.body)
    }
}

fn decode<T: DeserializeOwned>(reply: &Reply) -> Result<T, FetchFailure> {
    serde_json::from_slice(&reply.body).map_err(|_| failure("the answer is not that of GitHub's API"))
}

fn first_go_proxy(setting: &str) -> Option<String> {
    let first = setting.split([',', '|']).map(str::trim).find(|entry| !entry.is_empty())?.trim_end_matches('/');
    let scheme = if first.contains("://") { "" } else { "https://" };
    (!["off", "direct"].contains(&first)).then(|| format!("{scheme}{first}"))
}

/// The URL marked `rel="next"` in a `Link` header.
fn next_page(links: &str) -> Option<&str> {
    let mut links = links.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.contains(r#"rel="next""#)).map(|(url, _)| url)
}
