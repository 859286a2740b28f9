//! The URL of a server or a proxy, with any password kept apart from what is displayed.

use base64::prelude::{BASE64_STANDARD, Engine};
use derive_more::Display;
use http::{HeaderValue, Uri};
use percent_encoding::percent_decode_str;

#[derive(Clone, Display)]
#[display("{scheme}://{}{path}", self.authority())]
pub(crate) struct Address {
    /// In lower case.
    pub scheme: String,
    /// An IPv6 address has its brackets.
    pub host: String,
    port: Option<u16>,
    /// Without a final slash.
    path: String,
    pub login: Option<Password>,
    /// The URL did not say that it is `http`.
    pub has_implied_scheme: bool,
}

#[derive(Clone)]
pub(crate) struct Password {
    pub user: String,
    pub password: String,
}

impl Password {
    pub(crate) fn as_header(&self) -> HeaderValue {
        let encoded = BASE64_STANDARD.encode(format!("{}:{}", self.user, self.password));
        let mut header = HeaderValue::try_from(format!("Basic {encoded}")).expect("base64 is plain text");
        header.set_sensitive(true);
        header
    }
}

impl Address {
    /// As for kubectl, `host:port` stands for plain HTTP.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let has_implied_scheme = !text.contains("://");
        let url: Uri = if has_implied_scheme { format!("http://{text}").parse() } else { text.parse() }.ok()?;
        let authority = url.authority()?;
        let (login, host_and_port) = match authority.as_str().rsplit_once('@') {
            Some((login, rest)) => (Some(login), rest),
            None => (None, authority.as_str()),
        };
        let host = authority.host();
        let port = match host_and_port.strip_prefix(host)? {
            "" | ":" => None,
            _ => Some(authority.port_u16()?),
        };
        // An `@` after the host is the end of a password that holds a `/`, `?` or `#`.
        let is_password_misread = login.is_none() && text.contains('@') && port.is_some();
        if host.is_empty() || is_password_misread {
            return None;
        }
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = login.map(|login| login.split_once(':').unwrap_or((login, "")));
        Some(Self {
            scheme: url.scheme_str()?.to_ascii_lowercase(),
            host: host.to_owned(),
            port,
            path: url.path().trim_end_matches('/').to_owned(),
            login: login.map(|(user, password)| Password { user: decoded(user), password: decoded(password) }),
            has_implied_scheme,
        })
    }

    pub(crate) fn is_tls(&self) -> bool {
        self.scheme == "https"
    }

    pub(crate) fn port(&self) -> u16 {
        self.port.unwrap_or(match self.scheme.as_str() {
            "http" => 80,
            "https" => 443,
            _ => 1080,
        })
    }

    /// `host:port`, as it was written.
    pub(crate) fn authority(&self) -> String {
        self.port.map_or_else(|| self.host.clone(), |port| format!("{}:{port}", self.host))
    }
}
