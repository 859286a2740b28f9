//! The commands that are about a Corefile.

mod asked;
mod changes;
mod check;
mod compare;
mod diff;
mod disk;
mod environment;
mod gather;
mod input;
mod live;
mod migrate;
mod overlays;
mod replace;
mod report;
mod trace;

use clap::Args;
use kcp_shared::{
    coredns::{CorednsImage, files::FileRequest},
    corefile::Knowledge,
    hint::{Command, Fix, Subcommand, Target},
    kubernetes::Image,
    version::Version,
};

use crate::{
    arguments::Global,
    outcome::{Failure, Result},
};

pub(crate) use self::{check::CheckCommand, compare::DiffCommand, migrate::MigrateCommand, trace::TraceCommand};

/// What a file cannot tell about the CoreDNS that will read it.
#[derive(Args, Debug)]
struct ReaderArgs {
    /// Plugins that a custom build has beside the built-in ones
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    extra_plugins: Vec<String>,
    /// A value for {$NAME}, where no Deployment gives the environment (repeatable)
    #[arg(long = "env", value_name = "NAME=VALUE", value_parser = variable)]
    variables: Vec<(String, String)>,
    /// The ConfigMap key that holds the Corefile [default: the mounted one, else Corefile]
    #[arg(long, value_name = "KEY")]
    key: Option<String>,
    /// The domain of Services [default: the kubelet's or kubeadm's, else the Corefile's]
    #[arg(long, value_name = "DOMAIN")]
    cluster_domain: Option<String>,
    /// Outside names are not meant to resolve
    #[arg(long)]
    air_gapped: bool,
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

impl ReaderArgs {
    fn refuse_what_a_pod_says(&self) -> Result<()> {
        if self.key.is_some() || !self.variables.is_empty() {
            return Err(Failure::new("--key and --env are for files: in a cluster, the Deployment says both")
                .with_fix("leave them out, or name a file"));
        }
        Ok(())
    }

    fn request(&self, global: &Global, flag: &str, release: Option<&str>) -> Result<FileRequest<'_>> {
        let knowledge = global.knowledge()?;
        let version = release.map(|release| version_named(knowledge, flag, release)).transpose()?;
        let kubernetes = global.kubernetes_version;
        Ok(FileRequest {
            knowledge,
            version,
            kubernetes,
            extra_plugins: &self.extra_plugins,
            is_air_gapped: self.air_gapped,
            cluster_domain: self.cluster_domain.as_deref(),
        })
    }
}

/// Reads a version, a tag, `latest`, an image, or the digest of an upstream image.
fn version_named(knowledge: &Knowledge, flag: &str, text: &str) -> Result<Version> {
    let (tag, digest) = text.split_once('@').unwrap_or((text, text));
    let of_digest = || knowledge.release_of_digest(&format!("sha256:{}", digest.trim_start_matches("sha256:")));
    let version = match text {
        "latest" => Some(knowledge.newest()),
        _ => tag.parse().ok().or_else(of_digest).or_else(|| text.parse::<Image>().ok()?.version(knowledge)),
    };
    version.ok_or_else(|| {
        let list = Command::plugin(Subcommand::CorefileCheck).with(["--list-versions"]).against(Target::Nothing);
        let fix = Fix::quoting("give three numbers such as 1.12.1, `latest`, an image, or a digest from ", list, "");
        Failure::new(format!("{flag} `{text}` names no CoreDNS release")).with_fix(fix)
    })
}
