//! Repository URLs, in clusterctl's notation.

use super::Wanted;

/// Where the releases of one provider, or of cert-manager, are kept.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Repository {
    pub place: Place,
    /// The release that the URL names.
    pub default: Wanted,
    /// The name of the components file in each release.
    pub file: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub enum Place {
    /// `project` is `OWNER/REPOSITORY`.
    #[display("{host}/{project}")]
    GitHub { host: String, project: String },
    /// The URL of a generic package, without a version.
    GitLab { package: String },
    /// The folder that holds a folder for each release.
    Local { folder: String },
}

const FORMS: &str = "expected https://github.com/OWNER/REPOSITORY/releases/VERSION/FILE, \
    https://HOST/api/v4/projects/PROJECT/packages/generic/PACKAGE/VERSION/FILE, or an absolute path";

impl Repository {
    /// `label` is the provider's, or `cert-manager`. An error never quotes the URL, which may hold a
    /// credential.
    pub fn parse(url: &str, label: &str) -> Result<Self, String> {
        match url.split_once("://") {
            Some(("https", rest)) => remote(rest),
            Some(("file", rest)) => local(rest.strip_prefix("localhost").unwrap_or(rest), label),
            Some(("http", _)) => Err("plain http is refused: use https, or a local folder".to_owned()),
            Some(_) => Err(FORMS.to_owned()),
            None => local(url, label),
        }
    }

    pub(crate) fn is_local(&self) -> bool {
        matches!(self.place, Place::Local { .. })
    }
}

fn decode(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn remote(rest: &str) -> Result<Repository, String> {
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let (host, path) = rest.split_once('/').ok_or(FORMS)?;
    if host.contains('@') {
        return Err("it holds a credential: set GITHUB_TOKEN or GITLAB_ACCESS_TOKEN instead".to_owned());
    }
    let host = host.to_lowercase();
    let parts: Vec<_> = path.split('/').collect();
    let (place, version, file) = match parts[..] {
        _ if host.is_empty() || parts.contains(&"") => return Err(FORMS.to_owned()),
        // The second and third forms are download links, which people paste in place of the notation.
        [owner, name, "releases", version, file]
        | [owner, name, "releases", "download", version, file]
        | [owner, name, "releases", version @ "latest", "download", file] => {
            (Place::GitHub { host, project: format!("{owner}/{name}") }, version, file)
        }
        ["api", "v4", "projects", _, "packages", "generic", _, version, file] => {
            (Place::GitLab { package: format!("https://{host}/{}", parts[..7].join("/")) }, version, file)
        }
        _ => return Err(FORMS.to_owned()),
    };
    Ok(Repository { place, default: decode(version).parse()?, file: file.to_owned() })
}

fn local(path: &str, label: &str) -> Result<Repository, String> {
    let path = decode(path);
    // A Windows path is written /C:/…, as in a file URL.
    let path = if cfg!(windows) { path.strip_prefix('/').unwrap_or(&path) } else { &path };
    if !std::path::Path::new(path).is_absolute() {
        return Err(FORMS.to_owned());
    }
    match path.rsplitn(3, '/').collect::<Vec<_>>()[..] {
        [file, version, folder] if folder.rsplit('/').next() == Some(label) && !file.is_empty() => {
            let place = Place::Local { folder: folder.to_owned() };
            Ok(Repository { place, default: version.parse()?, file: file.to_owned() })
        }
        _ => Err(format!("a local repository's path must end in {label}/VERSION/FILE")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_notation_is_read() {
        let package = "https://gitlab.example/api/v4/projects/a%2Fb/packages/generic/p";
        for (url, place, version) in [
            ("https://github.example/o/r/releases/latest/c.yaml", "github.example/o/r", "latest"),
            ("https://github.example/o/r/releases/download/v1.0.0/c.yaml", "github.example/o/r", "v1.0.0"),
            ("https://github.example/o/r/releases/latest/download/c.yaml", "github.example/o/r", "latest"),
            (&format!("{package}/v1.2.3/c.yaml"), package, "v1.2.3"),
            ("/srv/ipam-x/v1.2.3+a/c.yaml", "/srv/ipam-x", "v1.2.3+a"),
            ("file:///my%20mirror/ipam-x/latest/c.yaml", "/my mirror/ipam-x", "latest"),
        ] {
            let repository = Repository::parse(url, "ipam-x").unwrap();
            assert_eq!((repository.place.to_string().as_str(), repository.file.as_str()), (place, "c.yaml"));
            assert_eq!(repository.default, version.parse().unwrap());
        }
    }

    #[test]
    fn other_urls_are_refused_without_being_quoted() {
        for (url, cause) in [
            ("http://github.example/o/r/releases/latest/c.yaml", "plain http"),
            ("https://me:hunter2@github.example/o/r/releases/latest/c.yaml", "credential"),
            ("https://files.example/c.yaml?token=hunter2", "expected https://"),
            ("mirror/ipam-x/v1.0.0/c.yaml", "absolute path"),
            ("/srv/x/v1.0.0/c.yaml", "ipam-x/VERSION/FILE"),
            ("/srv/ipam-x/main/c.yaml", "`main` is not a release"),
        ] {
            let error = Repository::parse(url, "ipam-x").unwrap_err();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{url}: {error}");
        }
    }
}
