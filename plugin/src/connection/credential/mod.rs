//! Gets the credential of a kubeconfig's user, preferring what kubectl prefers where there are several.

mod exec;
mod oidc;

use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};

use super::{
    Destination,
    address::Password,
    kubeconfig::User,
    tls::{ClientCertificate, file_or_data},
};
use crate::{
    files,
    outcome::{Failure, Result},
};

/// Whoever writes a token file replaces the token before it runs out.
const TOKEN_FILE_LIFE: SignedDuration = SignedDuration::from_secs(60);

#[derive(Default)]
pub(crate) struct Credential {
    pub authorization: Option<HeaderValue>,
    pub certificate: Option<ClientCertificate>,
    expires: Option<Timestamp>,
}

impl Credential {
    /// `origin` names the token in an error.
    fn bearer(token: &str, origin: &str, expires: Option<Timestamp>) -> Result<Self> {
        let mut header = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| {
            Failure::new(format!("{origin} holds a line break or another control character"))
                .with_fix("give the token alone, on one line")
        })?;
        header.set_sensitive(true);
        Ok(Self { authorization: Some(header), certificate: None, expires })
    }

    fn basic(password: &Password) -> Self {
        Self { authorization: Some(password.as_header()), ..Self::default() }
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.expires.is_some_and(|expires| expires < Timestamp::now())
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.authorization == other.authorization && self.certificate == other.certificate
    }
}

pub(crate) async fn obtain(destination: &Destination) -> Result<Credential> {
    let user = &destination.user;
    let has_token = !user.token.is_empty() || !user.token_file.is_empty();
    if has_token && !user.username.is_empty() {
        return Err(ambiguous("a token", "a user name"));
    }
    if user.exec.is_some() && user.auth_provider.is_some() {
        return Err(ambiguous("`exec`", "`auth-provider`"));
    }
    let certificate = certificate_of(user)?;
    let mut credential = if let Some(password) = &destination.server.login {
        Credential::basic(password)
    } else if has_token {
        token_of(user)?
    } else if !user.username.is_empty() {
        Credential::basic(&Password { user: user.username.clone(), password: user.password.clone() })
    } else if let Some(provider) = &user.auth_provider {
        oidc::id_token(provider, destination).await?
    } else if let (Some(plugin), None) = (&user.exec, &certificate) {
        exec::run(plugin, destination).await?
    } else {
        Credential::default()
    };
    credential.certificate = credential.certificate.or(certificate);
    // With a clock that is ahead, each request would run the plugin again. The server will say when it is time.
    if credential.has_expired() {
        credential.expires = None;
    }
    Ok(credential)
}

fn ambiguous(one: &str, other: &str) -> Failure {
    Failure::new(format!("the user has both {one} and {other}")).with_fix("remove one from the kubeconfig or the flags")
}

/// The file comes first, and `token` stands in while it cannot be read.
fn token_of(user: &User) -> Result<Credential> {
    if user.token_file.is_empty() {
        return Credential::bearer(&user.token, "the token", None);
    }
    let (origin, expires) = (format!("the token file {}", user.token_file), Some(Timestamp::now() + TOKEN_FILE_LIFE));
    match files::read_text(user.token_file.as_ref()) {
        Ok(token) if !token.trim().is_empty() => Credential::bearer(token.trim(), &origin, expires),
        _ if !user.token.is_empty() => Credential::bearer(&user.token, "the token", expires),
        Ok(_) => Err(Failure::new(format!("{origin} is empty")).with_fix("log in again")),
        Err(unreadable) => Err(unreadable),
    }
}

fn certificate_of(user: &User) -> Result<Option<ClientCertificate>> {
    let Some(chain) = file_or_data("client-certificate", &user.client_certificate, &user.client_certificate_data)?
    else {
        return Ok(None);
    };
    let key = file_or_data("client-key", &user.client_key, &user.client_key_data)?.ok_or_else(|| {
        Failure::new("the user has a client certificate and no key").with_fix("set `client-key`, or pass --client-key")
    })?;
    Ok(Some(ClientCertificate { chain, key }))
}
