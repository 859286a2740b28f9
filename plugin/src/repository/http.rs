//! GET over HTTPS, with proxies, redirects, retries and deadlines.

use std::{error::Error, sync::OnceLock, time::Duration};

use http::{HeaderMap, HeaderValue, Request, StatusCode, Uri, header};
use http_body_util::{BodyExt, Empty};
use hyper::body::Bytes;
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::{
        legacy::{
            self,
            connect::{HttpConnector, proxy::Tunnel},
        },
        proxy::matcher::Matcher,
    },
    rt::TokioExecutor,
};
use kcp_shared::{clusterctl::catalog::FetchFailure, yaml};
use rustls::ClientConfig;
use tokio::time::{sleep, timeout};

const MAX_REDIRECTS: usize = 10;
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A credential, and the one server that may see it.
pub struct Token {
    origin: Uri,
    header: HeaderValue,
    variable: &'static str,
}

impl Token {
    /// A value that was read from a file often ends in a line break.
    pub fn new(variable: &'static str, value: Option<&str>, server: &str) -> Result<Option<Self>, FetchFailure> {
        let Some(value) = value.map(str::trim).filter(|value| !value.is_empty()) else { return Ok(None) };
        let mut header = HeaderValue::try_from(format!("Bearer {value}"))
            .map_err(|_| failure(format!("{variable} holds characters that no token has")))?;
        header.set_sensitive(true);
        Ok(Some(Self { origin: parse(server)?, header, variable }))
    }

    fn is_for(&self, url: &Uri) -> bool {
        (url.scheme(), url.authority()) == (self.origin.scheme(), self.origin.authority())
    }
}

pub struct Reply {
    status: StatusCode,
    headers: HeaderMap,
    pub body: Vec<u8>,
}

pub struct Client {
    /// How long a server may stay silent.
    patience: Duration,
    proxies: Matcher,
    /// Made on first use, so that local repositories need no certificates.
    direct: OnceLock<Result<Direct, String>>,
}

struct Direct {
    tls: ClientConfig,
    connector: HttpsConnector<HttpConnector>,
    client: legacy::Client<HttpsConnector<HttpConnector>, Empty<Bytes>>,
}

enum Fault {
    /// Trying again may help.
    Passing(String),
    Lasting(String),
}

pub fn failure(cause: impl Into<String>) -> FetchFailure {
    FetchFailure::Other { cause: cause.into(), fix: None }
}

fn parse(url: &str) -> Result<Uri, FetchFailure> {
    url.parse().ok().filter(|url: &Uri| url.host().is_some()).ok_or_else(|| failure("the URL is not valid"))
}

fn secured<T>(tls: &ClientConfig, connector: T) -> HttpsConnector<T> {
    HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http().enable_http1().wrap_connector(connector)
}

impl Direct {
    fn new() -> Result<Self, String> {
        let provider = rustls::crypto::CryptoProvider::get_default().expect("installed at the start").clone();
        let tls = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let tls = tls.map_err(|error| error.to_string())?.with_native_roots();
        let tls =
            tls.map_err(|error| format!("the system's certificates cannot be read: {error}"))?.with_no_client_auth();
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let connector = secured(&tls, tcp);
        Ok(Self { client: legacy::Client::builder(TokioExecutor::new()).build(connector.clone()), connector, tls })
    }
}

impl Client {
    pub fn new(patience: Duration) -> Self {
        Self { patience, proxies: Matcher::from_env(), direct: OnceLock::new() }
    }

    /// Errors name hosts but never URLs, whose queries carry signatures.
    pub async fn get(&self, url: &str, accept: &'static str, token: Option<&Token>) -> Result<Reply, FetchFailure> {
        let mut url = parse(url)?;
        for _ in 0..=MAX_REDIRECTS {
            let token = token.filter(|token| token.is_for(&url));
            let reply = self.retry(&url, accept, token).await?;
            let Some(location) = reply.header("location").filter(|_| reply.status.is_redirection()) else {
                return reply.judge(&url, token);
            };
            url = follow(&url, location)?;
        }
        Err(failure(format!("it redirects more than {MAX_REDIRECTS} times")))
    }

    async fn retry(&self, url: &Uri, accept: &'static str, token: Option<&Token>) -> Result<Reply, FetchFailure> {
        let mut delays = RETRY_DELAYS.into_iter();
        loop {
            let outcome = self.send(url, accept, token).await;
            let may_pass = matches!(&outcome, Err(Fault::Passing(_)))
                || outcome.as_ref().is_ok_and(|reply| reply.status.is_server_error());
            match delays.next().filter(|_| may_pass) {
                Some(delay) => sleep(delay).await,
                None => {
                    return outcome.map_err(|(Fault::Passing(cause) | Fault::Lasting(cause))| FetchFailure::Other {
                        cause: format!("{}: {cause}", url.host().unwrap_or_default()),
                        fix: Some(
                            "check the network and HTTPS_PROXY, or name a local repository in clusterctl.yaml".into(),
                        ),
                    });
                }
            }
        }
    }

    async fn send(&self, url: &Uri, accept: &'static str, token: Option<&Token>) -> Result<Reply, Fault> {
        let direct = self.direct.get_or_init(Direct::new).as_ref().map_err(|cause| Fault::Lasting(cause.clone()))?;
        let mut request = Request::new(Empty::new());
        url.clone_into(request.uri_mut());
        let headers = request.headers_mut();
        headers.insert(header::ACCEPT, HeaderValue::from_static(accept));
        headers
            .insert(header::USER_AGENT, HeaderValue::from_static(concat!("kubectl-kcp/", env!("CARGO_PKG_VERSION"))));
        headers.extend(token.map(|token| (header::AUTHORIZATION, token.header.clone())));

        let response = match self.proxies.intercept(url) {
            None => direct.client.request(request),
            Some(proxy) => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), direct.connector.clone());
                if let Some(credentials) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(credentials.clone());
                }
                legacy::Client::builder(TokioExecutor::new()).build(secured(&direct.tls, tunnel)).request(request)
            }
        };
        let silent = |_| Fault::Lasting(format!("no answer within {:?}", self.patience));
        let (head, mut stream) = timeout(self.patience, response).await.map_err(silent)?.map_err(broken)?.into_parts();
        let mut body = Vec::new();
        while let Some(frame) = timeout(self.patience, stream.frame()).await.map_err(silent)? {
            body.extend_from_slice(&frame.map_err(broken)?.into_data().unwrap_or_default());
            if body.len() > yaml::MAX_BYTES {
                return Err(Fault::Lasting(format!("the reply is larger than {} MiB", yaml::MAX_BYTES >> 20)));
            }
        }
        Ok(Reply { status: head.status, headers: head.headers, body })
    }
}

fn broken(error: impl Error + 'static) -> Fault {
    let root = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
    let timed_out = root.and_then(|root| root.downcast_ref::<tokio::time::error::Elapsed>()).is_some();
    let cause = root.map(ToString::to_string).unwrap_or_default();
    if timed_out { Fault::Lasting(format!("no connection within {CONNECT_TIMEOUT:?}")) } else { Fault::Passing(cause) }
}

/// Where a redirect from `from` leads.
fn follow(from: &Uri, location: &str) -> Result<Uri, FetchFailure> {
    let (scheme, host) = (from.scheme_str().unwrap_or_default(), from.authority().map_or("", |host| host.as_str()));
    let url = parse(&match location {
        _ if location.starts_with("https://") || location.starts_with("http://") => location.to_owned(),
        _ if location.starts_with("//") => format!("{scheme}:{location}"),
        _ if location.starts_with('/') => format!("{scheme}://{host}{location}"),
        _ => format!("{scheme}://{host}{}/{location}", from.path().rsplit_once('/').unwrap_or_default().0),
    })?;
    if scheme == "https" && url.scheme_str() != Some("https") {
        return Err(failure("it redirects to plain http, where the file could be tampered with"));
    }
    Ok(url)
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn judge(self, url: &Uri, token: Option<&Token>) -> Result<Self, FetchFailure> {
        let answer = format!("{} answers {}", url.host().unwrap_or_default(), self.status);
        match self.status {
            StatusCode::OK => Ok(self),
            StatusCode::NOT_FOUND | StatusCode::GONE => Err(FetchFailure::NotFound),
            _ if self.is_rate_limit() => {
                let when = self.reset().map_or("later".to_owned(), |minutes| format!("in {minutes} min"));
                let raise = if token.is_some() {
                    ""
                } else {
                    ", or set GITHUB_TOKEN or GITLAB_ACCESS_TOKEN for a higher limit"
                };
                let cause = format!("the rate limit of {} is used up", url.host().unwrap_or_default());
                Err(FetchFailure::Other { cause, fix: Some(format!("try again {when}{raise}")) })
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                let fix = token.map_or("set GITHUB_TOKEN or GITLAB_ACCESS_TOKEN".to_owned(), |token| {
                    format!("check that {} has not expired, and may read this project", token.variable)
                });
                Err(FetchFailure::Other { cause: answer, fix: Some(fix) })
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
