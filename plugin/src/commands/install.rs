//! `cert-manager-plan`, `cert-manager-apply`, `providers-plan` and `providers-apply`.

use std::{collections::BTreeSet, time::Duration};

use clap::Args;
use kcp_shared::{
    cert_manager,
    clusterctl::{Halt, Named, Type, Wanted, is_dns_label},
    duration,
    install::Inputs,
    plan::{Finding, Plan},
    providers,
    text::printable,
};

use crate::{
    arguments::{self, ApplyArgs, Format, Global, PlanArgs, hiding},
    cluster::Cluster,
    execute::{self, Clusters},
    outcome::{Exit, Failure, Result},
    render,
    repository::Repositories,
    source::Source,
    terminal,
};

/// Of all four commands.
#[derive(Args, Debug)]
struct ReleaseArgs {
    /// clusterctl's configuration: a path or a URL [default: where clusterctl looks for clusterctl.yaml]
    #[arg(long, value_name = "FILE")]
    config: Option<String>,
    /// Show how each object changes, CustomResourceDefinitions included
    #[arg(long)]
    diff: bool,
}

impl ReleaseArgs {
    async fn open(&self, global: &Global) -> Result<Repositories> {
        let mut repositories = Repositories::open(self.config.as_deref(), global.connection.request_timeout).await?;
        repositories.diff = self.diff;
        Ok(repositories)
    }

    async fn plan(&self, global: &Global, arguments: &PlanArgs, planner: impl Fn(Inputs) -> Plan) -> Result<Exit> {
        let repositories = self.open(global).await?;
        let source = Source::open(&arguments.files, &global.connection).await?;
        let plan = Plan { cluster: source.name(), ..repositories.plan(&source, planner).await? };
        render::finish_plan_command(plan, arguments, None)
    }

    /// `beyond` is the time that the plan needs apart from cert-manager's.
    async fn apply(
        &self,
        global: &Global,
        mut arguments: ApplyArgs,
        beyond: Duration,
        planner: impl Fn(Inputs) -> Plan,
    ) -> Result<Exit> {
        let repositories = self.open(global).await?;
        let configured = repositories.config.cert_manager_timeout().and_then(|text| duration::of_flag(text).ok());
        arguments.timeout = arguments.timeout.or(configured.filter(|time| !time.is_zero()).map(|time| time + beyond));
        let cluster = Cluster::chosen_by(&global.connection).await?;
        let source = Source::of(&cluster);
        execute::apply(&arguments, &Clusters::only(cluster), async || {
            Ok(Plan { cluster: source.name(), ..repositories.plan(&source, &planner).await? })
        })
        .await
    }
}

/// Of both plans.
#[derive(Args, Debug)]
struct ListArgs {
    /// Print every image to mirror instead of a plan
    #[arg(long)]
    list_images: bool,
    #[command(flatten)]
    plan: PlanArgs,
}

fn print_images(images: Result<BTreeSet<String>, Vec<Finding>>, format: Format) -> Result<Exit> {
    match (images, format) {
        (Err(findings), _) => {
            terminal::to_stderr(&findings.iter().map(render::text::finding).collect::<String>());
            return Ok(Exit::Problem);
        }
        (Ok(images), Format::Json | Format::Yaml) => {
            let list = serde_json::json!({"schemaVersion": kcp_shared::plan::SCHEMA_VERSION, "images": images});
            render::print_envelope(&list, format)?;
        }
        (Ok(images), _) => {
            let lines: String = images.iter().map(|image| format!("{}\n", printable(image))).collect();
            terminal::data_to_stdout(lines.as_bytes())?;
        }
    }
    Ok(Exit::Fine)
}

#[derive(Args, Debug)]
struct CertManagerArgs {
    /// The release to install or upgrade to, or `latest` [default: cert-manager.version in
    /// clusterctl.yaml, else clusterctl's own default]
    #[arg(long, value_name = "VERSION")]
    to: Option<Wanted>,
    #[command(flatten)]
    release: ReleaseArgs,
}

/// Show whether cert-manager is absent, outdated or someone else's, and what would change. Writes nothing
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  kubectl kcp cert-manager-plan
  kubectl kcp cert-manager-plan --to v1.21.1 --diff
  kubectl kcp cert-manager-plan --config mirror/clusterctl.yaml --list-images")]
pub(crate) struct CertManagerPlan {
    #[command(flatten)]
    subject: CertManagerArgs,
    #[command(flatten)]
    output: ListArgs,
}

impl CertManagerPlan {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let CertManagerArgs { to, release } = self.subject;
        if self.output.list_images {
            let images = |inputs: Inputs| match cert_manager::images(inputs, to.as_ref()) {
                Err(Halt::Failed(finding)) => Err(vec![*finding]),
                images => Ok(images.unwrap_or_default()),
            };
            let images = release.open(global).await?.plan(&Source::empty(), images).await?;
            return print_images(images, self.output.plan.output.output);
        }
        let options = cert_manager::Options { to, await_ready: false };
        release.plan(global, &self.output.plan, |inputs| cert_manager::plan(inputs, &options).erased()).await
    }
}

/// Install or upgrade cert-manager as clusterctl would, with no moment without a controller
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  kubectl kcp cert-manager-apply
  kubectl kcp cert-manager-apply --to v1.21.1 --dry-run=server
  kubectl kcp cert-manager-apply --config mirror/clusterctl.yaml --yes")]
#[command(mut_args = hiding(&["settle", "no_rollback"]))]
pub(crate) struct CertManagerApply {
    #[command(flatten)]
    subject: CertManagerArgs,
    #[command(flatten)]
    apply: ApplyArgs,
}

impl CertManagerApply {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let options = cert_manager::Options { to: self.subject.to, await_ready: self.apply.awaits_unchanged() };
        let planner = |inputs: Inputs| cert_manager::plan(inputs, &options).erased();
        self.subject.release.apply(global, self.apply, Duration::ZERO, planner).await
    }
}

#[derive(Args, Debug)]
struct ProviderArgs {
    /// The core provider. A version is a release or `latest`; a bare name keeps the installed one
    #[arg(long, value_name = "cluster-api[:VERSION]")]
    core: Option<String>,
    /// Bootstrap providers, or - for none [default on a new cluster: kubeadm]
    #[arg(short, long, value_delimiter = ',', value_name = "NAME[:VERSION]")]
    bootstrap: Vec<String>,
    /// Control-plane providers, or - for none [default on a new cluster: kubeadm]
    #[arg(short, long, value_delimiter = ',', value_name = "NAME[:VERSION]")]
    control_plane: Vec<String>,
    /// Infrastructure providers
    #[arg(short, long, value_delimiter = ',', value_name = "NAME[:VERSION]")]
    infrastructure: Vec<String>,
    /// IPAM providers
    #[arg(long, value_delimiter = ',', value_name = "NAME[:VERSION]")]
    ipam: Vec<String>,
    /// Runtime extension providers
    #[arg(long, value_delimiter = ',', value_name = "NAME[:VERSION]")]
    runtime_extension: Vec<String>,
    /// Add-on providers
    #[arg(long, value_delimiter = ',', value_name = "NAME[:VERSION]")]
    addon: Vec<String>,
    /// The namespace to install into, which -n also sets [default: each provider's own]
    #[arg(long, value_name = "NAME")]
    target_namespace: Option<String>,
    /// Stop a controller without first proving, in a short-lived pod, that its new image can start
    #[arg(long)]
    no_image_check: bool,
    #[command(flatten)]
    release: ReleaseArgs,
}

impl ProviderArgs {
    fn options(&self, global: &Global) -> Result<providers::Options> {
        // In `clusterctl init`, -n is short for --target-namespace.
        let target_namespace = self.target_namespace.clone().or(global.connection.namespace.clone());
        if let Some(name) = target_namespace.as_ref().filter(|name| !is_dns_label(name)) {
            return Err(Failure::new(format!("`{name}` is not a namespace's name"))
                .with_fix("use up to 63 lower-case letters, digits and `-`"));
        }
        let mut options = providers::Options {
            target_namespace,
            skips_image_check: self.no_image_check,
            now: jiff::Timestamp::now(),
            ..Default::default()
        };
        for (kind, arguments) in [
            (Type::Core, self.core.as_slice()),
            (Type::Bootstrap, &self.bootstrap),
            (Type::ControlPlane, &self.control_plane),
            (Type::Infrastructure, &self.infrastructure),
            (Type::Ipam, &self.ipam),
            (Type::RuntimeExtension, &self.runtime_extension),
            (Type::Addon, &self.addon),
        ] {
            for argument in arguments {
                if argument == "-" {
                    options.without.push(kind);
                } else {
                    let named = Named::parse(kind, argument);
                    options.named.push(named.map_err(|cause| Failure::new(format!("--{}: {cause}", kind.flag())))?);
                }
            }
        }
        Ok(options)
    }
}

/// List Cluster API's providers and their upgrades, or show what installing or upgrading the named
/// ones would change. Writes nothing
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  # What is installed, and which upgrades exist:
  kubectl kcp providers-plan
  kubectl kcp providers-plan --infrastructure docker
  kubectl kcp providers-plan --core cluster-api:v1.14.0 -b kubeadm:v1.14.0 \\
      -c kubeadm:v1.14.0
  kubectl kcp providers-plan --infrastructure vsphere --list-images")]
pub(crate) struct ProvidersPlan {
    #[command(flatten)]
    subject: ProviderArgs,
    #[command(flatten)]
    output: ListArgs,
}

impl ProvidersPlan {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let (release, plan) = (&self.subject.release, &self.output.plan);
        let options =
            providers::Options { for_owner: plan.output.output == Format::Manifests, ..self.subject.options(global)? };
        if !self.output.list_images {
            return release.plan(global, plan, |inputs| providers::plan(inputs, &options).erased()).await;
        }
        // Images are mirrored before there is a cluster to install into.
        let source = match Source::open(&plan.files, &global.connection).await {
            Err(_) if plan.files.is_empty() && global.connection.is_unconfigured() => Source::empty(),
            source => source?,
        };
        let images = release.open(global).await?.plan(&source, |inputs| providers::images(inputs, &options)).await?;
        print_images(images, plan.output.output)
    }
}

/// Install or upgrade Cluster API's providers as clusterctl would. An interrupted run resumes
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  kubectl kcp providers-apply --infrastructure docker
  kubectl kcp providers-apply --core cluster-api:v1.14.0 \\
      -b kubeadm:v1.14.0 -c kubeadm:v1.14.0
  kubectl kcp providers-apply --infrastructure aws:latest --dry-run=server")]
#[command(mut_args = hiding(&["settle"]))]
pub(crate) struct ProvidersApply {
    #[command(flatten)]
    subject: ProviderArgs,
    #[command(flatten)]
    apply: ApplyArgs,
}

impl ProvidersApply {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let options =
            providers::Options { await_ready: self.apply.awaits_unchanged(), ..self.subject.options(global)? };
        let planner = |inputs: Inputs| providers::plan(inputs, &options).erased();
        self.subject.release.apply(global, self.apply, arguments::DEFAULT_TIMEOUT, planner).await
    }
}
