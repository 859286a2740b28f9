//! GET over HTTPS, with proxies, redirects, retries and deadlines.

use std::{error::Error, sync::OnceLock, time::Duration};

use kcp_shared::{clusterctl::FetchFailure, yaml};
use reqwest::{
    RequestBuilder, StatusCode, Url,
    header::{self, HeaderMap, HeaderValue},
    redirect::Policy,
};
use tokio::time::sleep;

const MAX_REDIRECTS: usize = 10;
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A credential, and the one server that may see it.
pub(crate) struct Token {
    origin: Url,
    header: HeaderValue,
    variable: &'static str,
}

impl Token {
    /// A value that was read from a file often ends in a line break.
    pub(crate) fn new(variable: &'static str, value: Option<&str>, server: &str) -> Result<Option<Self>, FetchFailure> {
        let Some(value) = value.map(str::trim).filter(|value| !value.is_empty()) else { return Ok(None) };
        let mut header = HeaderValue::try_from(format!("Bearer {value}"))
            .map_err(|_| failure(format!("{variable} holds characters that no token has")))?;
        header.set_sensitive(true);
        Ok(Some(Self { origin: parse(server)?, header, variable }))
    }

    fn is_for(&self, url: &Url) -> bool {
        url.origin() == self.origin.origin()
    }
}

pub(crate) struct Reply {
    /// Where the last redirect led.
    url: Url,
    status: StatusCode,
    headers: HeaderMap,
    pub body: Vec<u8>,
}

pub(crate) struct Client {
    /// How long a server may stay silent. Zero is for ever.
    patience: Duration,
    /// Made on first use, so that local repositories need no certificates.
    inner: OnceLock<reqwest::Result<reqwest::Client>>,
}

pub(crate) fn failure(cause: impl Into<String>) -> FetchFailure {
    FetchFailure::Other { cause: cause.into(), fix: None }
}

fn parse(url: &str) -> Result<Url, FetchFailure> {
    url.parse().ok().filter(|url: &Url| url.host().is_some()).ok_or_else(|| failure("the URL is not valid"))
}

impl Client {
    pub(crate) fn new(patience: Duration) -> Self {
        Self { patience, inner: OnceLock::new() }
    }

    fn build(&self) -> reqwest::Result<reqwest::Client> {
        let redirects = Policy::custom(|attempt| match attempt.previous() {
            [.., from] if from.scheme() == "https" && attempt.url().scheme() != "https" => {
                attempt.error("it redirects to plain http, where the file could be tampered with")
            }
            earlier if earlier.len() > MAX_REDIRECTS => {
                attempt.error(format!("it redirects more than {MAX_REDIRECTS} times"))
            }
            _ => attempt.follow(),
        });
        let client = reqwest::Client::builder()
            .user_agent(concat!("kubectl-kcp/", env!("CARGO_PKG_VERSION")))
            .redirect(redirects)
            .referer(false)
            .connect_timeout(CONNECT_TIMEOUT);
        if self.patience.is_zero() { client } else { client.read_timeout(self.patience) }.build()
    }

    /// Errors name hosts but never URLs, whose queries carry signatures. A redirect to another server drops the token.
    pub(crate) async fn get(
        &self,
        url: &str,
        accept: &'static str,
        token: Option<&Token>,
    ) -> Result<Reply, FetchFailure> {
        let client = self.inner.get_or_init(|| self.build()).as_ref();
        let client = client
            .map_err(|error| failure(format!("the system's certificates cannot be read: {}", root_cause(error))))?;
        let url = parse(url)?;
        let mut delays = RETRY_DELAYS.into_iter();
        loop {
            let mut request = client.get(url.clone()).header(header::ACCEPT, accept);
            if let Some(token) = token.filter(|token| token.is_for(&url)) {
                request = request.header(header::AUTHORIZATION, &token.header);
            }
            let outcome = Reply::to(request).await;
            let may_pass = match &outcome {
                Ok(reply) => reply.status.is_server_error(),
                Err(error) => !error.is_timeout() && !error.is_redirect(),
            };
            match delays.next() {
                Some(delay) if may_pass => sleep(delay).await,
                _ => return outcome.map_err(|error| self.unanswered(&url, &error))?.judge(token),
            }
        }
    }

    fn unanswered(&self, url: &Url, error: &reqwest::Error) -> FetchFailure {
        let cause = match error {
            _ if error.is_redirect() => return failure(root_cause(error)),
            _ if error.is_timeout() && error.is_connect() => format!("no connection within {CONNECT_TIMEOUT:?}"),
            _ if error.is_timeout() => format!("no answer within {:?}", self.patience),
            _ => root_cause(error),
        };
        FetchFailure::Other {
            cause: format!("{}: {cause}", error.url().unwrap_or(url).host_str().unwrap_or_default()),
            fix: Some("check the network and HTTPS_PROXY, or name a local repository in clusterctl.yaml".into()),
        }
    }
}

/// The error itself quotes the URL.
fn root_cause(error: &reqwest::Error) -> String {
    let root = std::iter::successors(error.source(), |&error| error.source()).last();
    root.map_or("the request failed".to_owned(), ToString::to_string)
}

impl Reply {
    /// Stops reading once the body is past the limit.
    async fn to(request: RequestBuilder) -> reqwest::Result<Self> {
        let (mut response, mut body) = (request.send().await?, Vec::new());
        while body.len() <= yaml::MAX_BYTES
            && let Some(chunk) = response.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(Self { url: response.url().clone(), status: response.status(), headers: response.headers().clone(), body })
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn judge(self, token: Option<&Token>) -> Result<Self, FetchFailure> {
        let token = token.filter(|token| token.is_for(&self.url));
        let host = self.url.host_str().unwrap_or_default();
        let answer = format!("{host} answers {}", self.status);
        match self.status {
            _ if self.body.len() > yaml::MAX_BYTES => {
                Err(failure(format!("the reply is larger than {} MiB", yaml::MAX_BYTES >> 20)))
            }
            StatusCode::OK => Ok(self),
            StatusCode::NOT_FOUND | StatusCode::GONE => Err(FetchFailure::NotFound),
            _ if self.is_rate_limit() => {
                let when = self.reset().map_or("later".to_owned(), |minutes| format!("in {minutes} min"));
                let raise = if token.is_some() {
                    ""
                } else {
                    ", or set GITHUB_TOKEN or GITLAB_ACCESS_TOKEN for a higher limit"
                };
                let cause = format!("the rate limit of {host} is used up");
                Err(FetchFailure::Other { cause, fix: Some(format!("try again {when}{raise}").into()) })
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                let fix = token.map_or("set GITHUB_TOKEN or GITLAB_ACCESS_TOKEN".to_owned(), |token| {
                    format!("check that {} has not expired, and may read this project", token.variable)
                });
                Err(FetchFailure::Other { cause: answer, fix: Some(fix.into()) })
            }
            _ => Err(failure(answer)),
        }
    }

    /// GitHub answers 403 or 429 at its limits, and names a secondary limit only in the body.
    fn is_rate_limit(&self) -> bool {
        self.status == StatusCode::TOO_MANY_REQUESTS
            || self.status == StatusCode::FORBIDDEN
                && (self.header("x-ratelimit-remaining") == Some("0")
                    || String::from_utf8_lossy(&self.body).contains("rate limit"))
    }

    /// In how many minutes the limit is lifted.
    fn reset(&self) -> Option<i64> {
        let number = |name| self.header(name)?.parse::<i64>().ok();
        let at = number("x-ratelimit-reset").or(number("ratelimit-reset"));
        let seconds = number("retry-after").or(at.map(|at| at.saturating_sub(jiff::Timestamp::now().as_second())))?;
        Some((seconds.max(1) - 1) / 60 + 1)
    }
}
