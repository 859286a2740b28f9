//! `coredns-plan`, `coredns-apply` and `coredns-rollback`.

use clap::{Args, ValueEnum};
use kcp_shared::{
    coredns::{CorednsRequest, Keep, NAME, Operation, Wanted, files::charts::passed_over, plan::SUBJECT},
    hint::{Command, Fix, Subcommand, Target},
    kubeadm::{KubeadmConfig, NAMESPACE},
    kubernetes::{Input, Kind, Pin, Snapshot, parse_repository},
    plan::{Plan, Status},
    version::Version,
};

use super::control_plane::ControlPlaneArgs;
use crate::{
    arguments::{ApplyArgs, Global, PlanArgs, hiding},
    cluster::Cluster,
    execute::{self, Clusters},
    outcome::{Exit, Failure, Result},
    render,
    source::Source,
};

#[derive(Clone, Copy, Debug, ValueEnum)]
enum KeepArg {
    Corefile,
    Backup,
}

/// Which CoreDNS is meant, and what the cluster cannot tell about it.
#[derive(Args, Debug)]
struct SubjectArgs {
    #[command(flatten)]
    control_plane: ControlPlaneArgs,
    /// The name of CoreDNS's Deployment, in kube-system unless -n says otherwise
    #[arg(long, default_value = NAME, value_name = "NAME")]
    deployment: String,
    /// Plugins that a custom build has beside the built-in ones
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    extra_plugins: Vec<String>,
    /// Which to go on with, when the pods mount the backup and the Corefile was edited since
    #[arg(long, value_enum, value_name = "WHICH")]
    keep: Option<KeepArg>,
    /// Outside names are not meant to resolve
    #[arg(long)]
    air_gapped: bool,
}

#[derive(Args, Debug)]
struct TargetArgs {
    /// The tag to go to, written as given, or `latest` for the newest known release [default: the
    /// declared tag, else what kubeadm ships if that is newer, else the running one]
    #[arg(long, value_name = "TAG[@DIGEST]", value_parser = wanted)]
    to: Option<Wanted>,
    /// The repository to pull from, without the image's name
    #[arg(long, value_name = "REPOSITORY", value_parser = parse_repository)]
    image_repository: Option<String>,
    /// The release that runs now, if its image does not say
    #[arg(long, value_name = "VERSION")]
    from: Option<Version>,
    /// Go to an older release, migrating the Corefile down
    #[arg(long)]
    allow_downgrade: bool,
    /// Also add upstream's new defaults to the Corefile, and remove the options that the target ignores
    #[arg(long)]
    new_defaults: bool,
    /// Remove the tag from kubeadm-config, so that kubeadm chooses it again
    #[arg(long)]
    unpin: bool,
    /// Leave the pods' tolerations as they are
    #[arg(long)]
    keep_tolerations: bool,
    #[command(flatten)]
    subject: SubjectArgs,
}

fn wanted(text: &str) -> Result<Wanted, String> {
    if text == "latest" {
        return Ok(Wanted::Latest);
    } else if text.contains('/') {
        return Err("expected only the tag; the repository goes in --image-repository".to_owned());
    }
    let pin = text.parse::<Pin>().map_err(|error| error.to_string())?;
    pin.tag.as_deref().unwrap_or_default().parse::<Version>().map_err(|error| error.to_string())?;
    Ok(Wanted::Tag(pin))
}

impl SubjectArgs {
    fn request(&self, global: &Global) -> Result<CorednsRequest<'static>> {
        let usual = CorednsRequest::new(global.knowledge()?);
        // With a KCP, -n says where that is.
        let namespace = if self.control_plane.is_named() { None } else { global.connection.namespace.clone() };
        Ok(CorednsRequest {
            namespace: namespace.unwrap_or(usual.namespace),
            deployment: self.deployment.clone(),
            kubernetes: global.kubernetes_version,
            extra_plugins: self.extra_plugins.clone(),
            is_air_gapped: self.air_gapped,
            keep: self.keep.map(|keep| match keep {
                KeepArg::Corefile => Keep::Corefile,
                KeepArg::Backup => Keep::Backup,
            }),
            ..usual
        })
    }
}

impl TargetArgs {
    fn request(&self, global: &Global) -> Result<CorednsRequest<'static>> {
        Ok(CorednsRequest {
            to: self.to.clone(),
            image_repository: self.image_repository.clone(),
            from: self.from,
            allow_downgrade: self.allow_downgrade,
            new_defaults: self.new_defaults,
            unpin: self.unpin,
            manage_tolerations: !self.keep_tolerations,
            ..self.subject.request(global)?
        })
    }
}

/// Show what upgrading CoreDNS would change, and the repairs that are due. Writes nothing
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  # To the declared tag, or what kubeadm ships:
  kubectl kcp coredns-plan
  kubectl kcp coredns-plan --to v1.12.4 -o json
  # Through a KubeadmControlPlane:
  kubectl kcp coredns-plan prod-cp -n fleet --to v1.12.4
  kubectl kcp coredns-plan -f dns/ --to latest -o manifests")]
pub(crate) struct PlanCommand {
    #[command(flatten)]
    target: TargetArgs,
    /// Give the steps although the Corefile or CoreDNS's rights could not be checked
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    plan: PlanArgs,
}

impl PlanCommand {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let request = CorednsRequest { accepts_unchecked: self.force, ..self.target.request(global)? };
        if self.target.subject.control_plane.is_named() {
            let plan = self.target.subject.control_plane.plan(global, &self.plan.files, &request).await?;
            let kcp = plan.facts.control_plane.clone();
            return render::finish_plan_command(plan.erased(), &self.plan, kcp.as_ref());
        }
        let (mut source, charts) = self.open(global).await?;
        let plan = source.plan(|snapshot| Operation::Upgrade.plan(snapshot, &request)).await?;
        let mut plan = Some(Plan { cluster: source.name(), ..plan.erased() });
        let lacks_objects =
            |plan: &Plan| plan.status == Status::Unknown && plan.findings.iter().all(|it| it.object.is_none());
        if source.cluster.is_none()
            && plan.as_ref().is_some_and(lacks_objects)
            && let Err(failure) = require_some_object(&source.snapshot, &request)
        {
            if charts.is_empty() {
                return Err(failure);
            }
            plan = None;
        }
        match plan {
            Some(plan) if charts.is_empty() => render::finish_plan_command(plan, &self.plan, None),
            _ => {
                let plans: Vec<_> = plan.into_iter().chain(charts).collect();
                render::print_plans(&plans, self.plan.output)?;
                Ok(Exit::of(&plans, self.plan.exit_code))
            }
        }
    }

    /// With a plan for each object in the files that installs CoreDNS from a chart.
    async fn open(&self, global: &Global) -> Result<(Source, Vec<Plan>)> {
        let files = &self.plan.files;
        if files.is_empty() {
            return Ok((Source::open(files, &global.connection).await?, Vec::new()));
        }
        let (reader, mut charts) =
            (Command::plugin(Subcommand::CorednsPlan).with(["-f", "-"]).against(Target::Nothing), Vec::new());
        let objects = files.folders.read_objects_noting(&files.paths, |file, object| {
            charts.extend(passed_over(object, file, &reader).map(|plan| Plan { subject: SUBJECT, ..plan.erased() }));
        })?;
        Ok((Source { cluster: None, snapshot: Snapshot::of_files(objects) }, charts))
    }
}

/// Files with none of CoreDNS's objects are the wrong files, not a cluster that we cannot judge.
fn require_some_object(snapshot: &Snapshot, request: &CorednsRequest) -> Result<()> {
    let deployment = Kind::DEPLOYMENT.within(&request.namespace, &request.deployment);
    let objects = [deployment.clone(), Kind::CONFIG_MAP.within(&request.namespace, NAME), KubeadmConfig::reference()];
    if objects.iter().any(|object| snapshot.raw(object) != Input::NotSupplied) {
        return Ok(());
    }
    let export = Command::kubectl(["-n", NAMESPACE, "get", "deploy/coredns", "cm/coredns", "cm/kubeadm-config"]);
    let export = export.with(["clusterrole/system:coredns", "-o", "yaml"]);
    let fix = Fix::quoting("pass -n or --deployment if it has another name, or export them with ", export, "");
    Err(Failure::new(format!("the files hold neither {deployment} nor its ConfigMap")).with_fix(fix))
}

/// Upgrade CoreDNS with no gap in service, and go back if the new pods fail
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  kubectl kcp coredns-apply --to v1.12.4
  kubectl kcp coredns-apply prod-cp -n fleet --to v1.12.4
  kubectl kcp coredns-apply --to v1.12.4 --dry-run=server
  kubectl kcp coredns-plan -o json > plan.json
  kubectl kcp coredns-apply --plan plan.json --yes")]
pub(crate) struct ApplyCommand {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    write: WriteArgs,
}

impl ApplyCommand {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        self.write.apply(global, &self.target.subject, self.target.request(global)?, Operation::Upgrade).await
    }
}

/// Restore the image, Corefile and kubeadm-config keys from before the last coredns-apply
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  kubectl kcp coredns-rollback
  kubectl kcp coredns-rollback --dry-run=server -o json")]
#[command(mut_args = hiding(&["no_rollback"]))]
pub(crate) struct RollbackCommand {
    #[command(flatten)]
    subject: SubjectArgs,
    #[command(flatten)]
    write: WriteArgs,
}

impl RollbackCommand {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        self.write.apply(global, &self.subject, self.subject.request(global)?, Operation::Rollback).await
    }
}

#[derive(Args, Debug)]
struct WriteArgs {
    /// Go on although another tool would undo the change, or a check could not be made
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    apply: ApplyArgs,
}

impl WriteArgs {
    async fn apply(
        &self,
        global: &Global,
        subject: &SubjectArgs,
        request: CorednsRequest<'_>,
        operation: Operation,
    ) -> Result<Exit> {
        let request = CorednsRequest { strict: !self.force, accepts_unchecked: self.force, ..request };
        if subject.control_plane.is_named() {
            return subject.control_plane.apply(operation, global, &self.apply, &request).await;
        }
        let cluster = Cluster::chosen_by(&global.connection).await?;
        execute::apply(&self.apply, &Clusters::only(cluster.clone()), async || {
            let plan = Source::of(&cluster).plan(|snapshot| operation.plan(snapshot, &request)).await?;
            Ok(Plan { cluster: cluster.name().to_owned(), ..plan.erased() })
        })
        .await
    }
}
