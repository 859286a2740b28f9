//! GitHub, GitLab and the Go proxy, as loopback servers that give their documented replies.

use std::convert::Infallible;
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use bytes::Bytes;
use http_body_util::Full;
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use kcp_tests::http::{runtime, serving};
use kcp_tests::management::releases::{CERT_MANAGER, CLUSTER_API, CORE, DEFAULTS, Releases};
use kcp_tests::{Output, Port, Run, pki::Authority, tools};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::offline;

const TOKEN: &str = "ghp_notForAnyOtherHost";
static AUTHORITY: LazyLock<Authority> = LazyLock::new(|| Authority::new("forge"));

#[derive(Clone, Debug)]
struct Seen {
    /// With its query.
    path: String,
    authorization: Option<String>,
    accept: String,
}

struct Reply(u16, Vec<(&'static str, String)>, String);

fn ok(body: impl ToString) -> Reply {
    Reply(200, Vec::new(), body.to_string())
}

fn not_found() -> Reply {
    Reply(404, Vec::new(), json!({"message": "Not Found"}).to_string())
}

fn redirect(status: u16, location: impl Into<String>) -> Reply {
    Reply(status, vec![("location", location.into())], String::new())
}

struct Server {
    url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    task: tokio::task::JoinHandle<()>,
    _port: Port,
}

impl Server {
    /// `answer` gets the server's own URL too.
    fn start(answer: impl Fn(&str, &Seen) -> Reply + Send + Sync + 'static) -> Self {
        let port = Port::reserve();
        let (url, seen) = (format!("https://{port}"), Arc::new(Mutex::new(Vec::new())));
        let listener = runtime().block_on(TcpListener::bind(port.address())).unwrap();
        let acceptor = tokio_rustls::TlsAcceptor::from(serving(&AUTHORITY.loopback_server()));
        let (own, log) = (url.clone(), Arc::clone(&seen));
        let respond = Arc::new(move |request: Request<Incoming>| {
            let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap().to_owned());
            let seen = Seen {
                path: request.uri().to_string(),
                authorization: header("authorization"),
                accept: header("accept").unwrap(),
            };
            // GitHub refuses a request that has no User-Agent.
            let Reply(status, headers, body) =
                header("user-agent").map_or(Reply(403, Vec::new(), String::new()), |_| answer(&own, &seen));
            log.lock().unwrap().push(seen);
            let head = headers
                .into_iter()
                .fold(Response::builder().status(status), |head, (name, value)| head.header(name, value));
            Ok::<_, Infallible>(head.body(Full::new(Bytes::from(body))).unwrap())
        });
        let task = runtime().spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (acceptor, respond) = (acceptor.clone(), Arc::clone(&respond));
                tokio::spawn(async move {
                    let service = service_fn(|request| std::future::ready(respond(request)));
                    let stream = TokioIo::new(acceptor.accept(stream).await.ok()?);
                    http1::Builder::new().serve_connection(stream, service).await.ok()
                });
            }
        });
        Self { url, seen, task, _port: port }
    }

    fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The small core provider, as a store of release files that any signed link opens.
fn storage() -> Server {
    let releases = Releases::small();
    Server::start(move |_, seen| {
        let file = seen.path.split('?').next().unwrap();
        std::fs::read_to_string(format!("{}/cluster-api{file}", releases.root().display()))
            .map_or_else(|_| not_found(), ok)
    })
}

/// Plans the core provider from `url`, with `github` as the only GitHub that there is.
fn plan(url: &str, github: &str, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Output {
    let releases = Releases::small();
    releases.configure(
        &json!({"providers": [{"name": CORE.name, "type": CORE.kind, "url": format!("{url}/{}", CORE.file)}]}),
    );
    releases.write("ca.pem", &AUTHORITY.pem());
    let mut command = offline(&releases, "providers-plan -b - -c -", &releases.cert_manager_objects(CERT_MANAGER[1]));
    command
        .env("SSL_CERT_FILE", releases.root().join("ca.pem"))
        .env("GITHUB_SERVER_URL", github)
        .env_remove("GITHUB_API_URL");
    let output = prepare(&mut command).run();
    assert!(!output.to_string().contains(TOKEN) && !output.to_string().contains("signature"), "{output}");
    output
}

fn latest_on(github: &Server, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Output {
    plan(&format!("{}/Org/capi/releases/latest", github.url), &github.url, prepare)
}

/// A project whose newest tag has no files yet, and whose newest complete release is on page 2.
fn github(storage: &Server, is_private: bool) -> Server {
    let storage = storage.url.clone();
    Server::start(move |own, seen| {
        let release =
            |tag: &str, draft: bool| json!({"tag_name": tag, "draft": draft, "prerelease": tag.contains('-')});
        let signed = |file: &str| redirect(302, format!("{storage}/{file}?signature=1"));
        let files = ["metadata.yaml", CORE.file];
        match seen.path.split('/').skip(1).collect::<Vec<_>>()[..] {
            _ if is_private && seen.authorization != Some(format!("Bearer {TOKEN}")) => not_found(),
            ["Org", "capi", "releases", "download", tag, file] => signed(&format!("{tag}/{file}")),
            // A renamed project.
            ["api", "v3", "repos", "Org", "capi", "releases?per_page=100"] => {
                redirect(301, "/api/v3/repositories/7/releases?per_page=100")
            }
            ["api", "v3", "repositories", "7", "releases?per_page=100"] => {
                let next = format!("{own}/api/v3/repositories/7/releases?per_page=100&page=2");
                let page = json!([
                    release("v1.15.0", true),
                    release("v1.15.0-rc.0", false),
                    release("v1.14.1", false),
                    release("nightly", false),
                    release("v1.13.5", false)
                ]);
                Reply(200, vec![("link", format!(r#"<{next}>; rel="next", <{next}>; rel="last""#))], page.to_string())
            }
            ["api", "v3", "repositories", "7", "releases?per_page=100&page=2"] => Reply(
                200,
                vec![("link", format!(r#"<{own}/first>; rel="prev""#))],
                json!([release("v1.14.0", false)]).to_string(),
            ),
            ["api", "v3", "repos", "Org", "capi", "releases", "tags", "v1.14.0"] => ok(
                json!({"tag_name": "v1.14.0", "assets": Value::from_iter((0..2).map(|id| json!({"id": id, "name": files[id]})))}),
            ),
            ["api", "v3", "repos", "Org", "capi", "releases", "assets", id]
                if seen.accept == "application/octet-stream" =>
            {
                signed(&format!("v1.14.0/{}", files[id.parse::<usize>().unwrap()]))
            }
            _ => not_found(),
        }
    })
}

#[test]
fn latest_is_found_across_pages_and_redirects() {
    let storage = storage();
    let github = github(&storage, false);
    latest_on(&github, |it| it).success().says("install cluster-api v1.14.0");

    // A pinned version costs nothing against the API's limit.
    let before = github.seen().len();
    plan(&format!("{}/Org/capi/releases/v1.13.5", github.url), &github.url, |it| it)
        .success()
        .says("install cluster-api v1.13.5");
    assert!(github.seen()[before..].iter().all(|seen| seen.path.contains("/download/")));
    plan(&format!("{}/Org/capi/releases/v1.0.0", github.url), &github.url, |it| it)
        .exits(1)
        .says("cannot find core-components.yaml of cluster-api v1.0.0");
}

#[test]
fn a_token_opens_a_private_project_and_goes_nowhere_else() {
    let storage = storage();
    let github = github(&storage, true);
    latest_on(&github, |it| it).exits(1).says("a private repository needs GITHUB_TOKEN");
    latest_on(&github, |it| it.env("GITHUB_TOKEN", format!("{TOKEN}\n")).env("GITLAB_ACCESS_TOKEN", "glpat"))
        .success()
        .says("v1.14.0");
    assert!(!storage.seen().is_empty() && storage.seen().iter().all(|seen| seen.authorization.is_none()));

    // Nor to a next page on another host, or to a host that only looks like GitHub.
    let other = Server::start(|_, _| ok("[]"));
    let link = format!(r#"<{}/page>; rel="next""#, other.url);
    let paging = Server::start(move |_, _| Reply(200, vec![("link", link.clone())], "[]".to_owned()));
    latest_on(&paging, |it| it.env("GITHUB_TOKEN", TOKEN)).exits(1);
    plan(&format!("{}/Org/capi/releases/latest", other.url), &github.url, |it| it.env("GITHUB_TOKEN", TOKEN))
        .exits(1)
        .says("is not GitHub");
    assert_eq!(Vec::from_iter(other.seen().into_iter().map(|seen| seen.authorization)), [None]);
}

#[test]
fn the_go_proxy_lists_versions_and_the_api_stands_in_for_it() {
    let storage = storage();
    let github = github(&storage, false);
    let proxy = Server::start(|_, seen| match seen.path.split_once("/!org/capi") {
        Some((_, "/@v/list")) => ok("v1.12.0\nv1.13.5\n"),
        _ => not_found(),
    });
    latest_on(&github, |it| it.env("GOPROXY", format!("{},direct", proxy.url)))
        .success()
        .says("install cluster-api v1.13.5");
    assert!(github.seen().iter().all(|seen| !seen.path.starts_with("/api/")));
    let empty = Server::start(|_, _| not_found());
    latest_on(&github, |it| it.env("GOPROXY", &empty.url)).success().says("install cluster-api v1.14.0");
}

#[test]
fn limits_and_refusals_are_explained() {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let primary = vec![("x-ratelimit-remaining", "0".to_owned()), ("x-ratelimit-reset", (now + 3000).to_string())];
    for (status, headers, message, expected) in [
        (403, primary, "API rate limit exceeded", "min, or set GITHUB_TOKEN"),
        (429, vec![("retry-after", "90".to_owned())], "Too Many Requests", "try again in 2 min"),
        (403, Vec::new(), "You have exceeded a secondary rate limit", "rate limit of 127.0.0.1 is used up"),
        (401, Vec::new(), "Bad credentials", "401 Unauthorized"),
        (200, Vec::new(), "not a list", "not that of GitHub's API"),
        (302, vec![("location", "http://127.0.0.1:9/".to_owned())], "", "plain http"),
    ] {
        let github = Server::start(move |_, _| Reply(status, headers.clone(), json!({"message": message}).to_string()));
        latest_on(&github, |it| it).exits(1).says(expected);
        assert_eq!(github.seen().len(), 1, "{status} was retried");
    }
    latest_on(&Server::start(|_, _| redirect(302, "again")), |it| it).exits(1).says("redirects more than 10 times");
    let untrusted = Server::start(|_, _| ok("[]"));
    let stranger = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&stranger, Authority::new("stranger").pem()).unwrap();
    latest_on(&untrusted, |it| it.env("SSL_CERT_FILE", stranger.path())).exits(1).says("certificate");

    let port = Port::reserve();
    let _silent = std::net::TcpListener::bind(port.address()).unwrap();
    let url = format!("https://{port}");
    plan(&format!("{url}/o/r/releases/latest"), &url, |it| it.arg("--request-timeout=200ms"))
        .exits(1)
        .says("no answer within 200ms");
}

#[test]
fn gitlab_packages_are_fetched_with_their_own_token_and_retried() {
    const PACKAGE: &str = "/api/v4/projects/team%2Fcapi/packages/generic/capi";
    let storage = storage();
    let (files, failures) = (storage.url.clone(), Mutex::new(0..1));
    let gitlab = Server::start(move |_, seen| match seen.path.strip_prefix(PACKAGE) {
        _ if seen.authorization != Some(format!("Bearer {TOKEN}")) => {
            Reply(401, Vec::new(), r#"{"message":"401 Unauthorized"}"#.into())
        }
        _ if failures.lock().unwrap().next().is_some() => Reply(502, Vec::new(), String::new()),
        Some("/v1.13.5/metadata.yaml") => Reply(429, vec![("retry-after", "60".into())], "Retry later".into()),
        Some(file) => redirect(302, format!("{files}{file}?signature=1")),
        None => not_found(),
    });
    let at = |version: &str, token: &str| {
        plan(&format!("{}{PACKAGE}/{version}", gitlab.url), &storage.url, |it| {
            it.env("GITLAB_ACCESS_TOKEN", token).env("GITHUB_TOKEN", "other")
        })
    };
    at("v1.14.0", TOKEN).success().says("install cluster-api v1.14.0");
    at("v1.14.0", "expired").exits(1).says("check that GITLAB_ACCESS_TOKEN has not expired");
    at("v1.13.5", TOKEN).exits(1).says("try again in 1 min");
    at("v1.0.0", TOKEN).exits(1).says("cannot find");
    assert!(storage.seen().iter().all(|seen| seen.authorization.is_none()));
}

#[test]
fn the_configuration_may_be_a_url_behind_a_proxy() {
    let releases = Releases::small();
    releases.write("ca.pem", &AUTHORITY.pem());
    let config = std::fs::read_to_string(releases.config()).unwrap();
    let server = Server::start(move |_, _| ok(&config));
    let (port, target) = (Port::reserve(), server.url["https://".len()..].to_owned());
    let listener = runtime().block_on(TcpListener::bind(port.address())).unwrap();
    let proxy = runtime().spawn(async move {
        let (mut client, _) = listener.accept().await.unwrap();
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(client.read_u8().await.unwrap());
        }
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        let _ = tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(target).await.unwrap()).await;
        String::from_utf8(head).unwrap()
    });
    let mut command = tools::isolated(tools::plugin());
    command
        .env("SSL_CERT_FILE", releases.root().join("ca.pem"))
        .env("HOME", releases.root())
        .env("HTTPS_PROXY", format!("http://{port}"));
    command
        .args(["cert-manager-plan", "--list-images", "--config", &server.url])
        .run()
        .success()
        .says("cert-manager-controller");
    let head = runtime().block_on(async { tokio::time::timeout(std::time::Duration::from_secs(60), proxy).await });
    assert!(head.unwrap().unwrap().starts_with("CONNECT 127.0.0.1:"));
}

/// Field report "Pinned versions still call GitHub": the URLs are GitHub's, and the files are overrides.
#[test]
fn a_pinned_install_from_local_files_asks_github_nothing() {
    let (releases, github) = (Releases::small(), Server::start(|_, _| not_found()));
    let url = |file: &str| format!("{}/Org/capi/releases/latest/{file}", github.url);
    releases.configure(&json!({
        "overridesFolder": releases.root(),
        "cert-manager": {"url": url("cert-manager.yaml")},
        "providers": DEFAULTS.map(|it| json!({"name": it.name, "type": it.kind, "url": url(it.file)})),
    }));
    releases.write("ca.pem", &AUTHORITY.pem());
    let run = |flags: &str| {
        let version = CLUSTER_API[0];
        let words =
            format!("providers-plan --core cluster-api:{version} -b kubeadm:{version} -c kubeadm:{version} {flags}");
        let mut command = offline(&releases, &words, &[]);
        command.env("SSL_CERT_FILE", releases.root().join("ca.pem")).env("GITHUB_SERVER_URL", &github.url);
        command.env_remove("GITHUB_API_URL").run().success()
    };
    run("").says("install cert-manager v1.21.1; install cluster-api, bootstrap-kubeadm, control-plane-kubeadm");
    assert_eq!(run("--list-images").says("cert-manager-acmesolver:v1.21.1").stdout.lines().count(), 5);
    assert_eq!(github.seen().len(), 0);
}

#[test]
fn a_sign_in_page_is_not_taken_for_a_release() {
    let github = Server::start(|_, _| Reply(200, vec![("content-type", "text/html".into())], "<html>".into()));
    plan(&format!("{}/Org/capi/releases/v1.14.0", github.url), &github.url, |it| it)
        .exits(1)
        .says("a private repository needs GITHUB_TOKEN");
}
