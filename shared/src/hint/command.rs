//! A command for the user to run.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subcommand {
    CertManagerApply,
    CertManagerPlan,
    CorednsApply,
    CorednsPlan,
    CorefileCheck,
    Explain,
    PostUpgradeApply,
    ProvidersApply,
    ProvidersPlan,
    RolloutPlan,
}

/// Flags that mean something only beside the name of a KCP.
pub(super) const WITH_A_KCP: [&str; 2] = ["--workload-kubeconfig", "--capi-version"];

impl Subcommand {
    /// Its name, and the flags with which it selects its input.
    pub(super) fn syntax(self) -> (&'static str, &'static str) {
        match self {
            Self::CertManagerApply => ("cert-manager-apply", "--config"),
            Self::CertManagerPlan => ("cert-manager-plan", "-f --exclude --config"),
            Self::CorednsApply => {
                ("coredns-apply", "--workload-kubeconfig --capi-version --data --from --extra-plugins")
            }
            Self::CorednsPlan => {
                ("coredns-plan", "-f --exclude --workload-kubeconfig --capi-version --data --from --extra-plugins")
            }
            Self::CorefileCheck => ("corefile-check", "-f --exclude --data --extra-plugins"),
            Self::Explain => ("explain", ""),
            Self::PostUpgradeApply => ("post-upgrade-apply", "--workload-kubeconfig"),
            Self::ProvidersApply => ("providers-apply", "--config"),
            Self::ProvidersPlan => ("providers-plan", "-f --exclude --config"),
            Self::RolloutPlan => ("rollout-plan", "-f --exclude --capi-version --data"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ControlPlaneName {
    pub name: String,
    pub namespace: Option<String>,
}

/// The cluster that a command is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// The cluster or the files that this run reads.
    Own,
    /// That of a KubeadmControlPlane (KCP) in the cluster that this run reads.
    Workload(ControlPlaneName),
    /// The one that holds this KCP, which made the cluster that this run reads.
    Management(ControlPlaneName),
    /// It reads no cluster, and none of this run's files.
    Nothing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    /// `None` is kubectl itself.
    pub(super) subcommand: Option<Subcommand>,
    pub(super) arguments: Vec<String>,
    pub target: Target,
    /// The kubeconfig context that led to the target, where a run reads several.
    pub context: Option<String>,
}

impl Command {
    pub fn plugin(subcommand: Subcommand) -> Self {
        Self { subcommand: Some(subcommand), ..Self::kubectl([""; 0]) }
    }

    pub fn kubectl(arguments: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { subcommand: None, arguments: Vec::new(), target: Target::Own, context: None }.with(arguments)
    }

    /// Each argument is one word, whatever it holds.
    pub fn with(mut self, arguments: impl IntoIterator<Item = impl ToString>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.to_string()));
        self
    }

    pub fn against(self, target: Target) -> Self {
        Self { target, ..self }
    }

    pub fn subcommand(&self) -> Option<Subcommand> {
        self.subcommand
    }

    /// Puts flags that say what the command is about before its other arguments.
    pub fn select(&mut self, flags: &[&str]) {
        self.arguments.splice(..0, flags.iter().map(ToString::to_string));
    }
}
