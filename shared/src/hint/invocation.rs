//! Spells commands so that they can be pasted into the shell that started this run.

use std::{fmt, sync::LazyLock};

use serde::{Serialize, Serializer};

use super::{
    command::{Command, ControlPlaneName, Target, WITH_A_KCP},
    fix::{Fix, Part},
};
use crate::{secrets::variable_for, text::shell_word};

/// A flag as the user gave it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flag {
    pub name: &'static str,
    pub value: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Invocation {
    /// The name under which the plugin is installed.
    pub program: String,
    /// kubectl's flags that choose the cluster and the user.
    pub connection: Vec<Flag>,
    /// Our own flags that choose what is read.
    pub input: Vec<Flag>,
}

impl Flag {
    pub fn new(name: &'static str, value: impl Into<String>) -> Self {
        Self { name, value: Some(value.into()) }
    }
}

/// A shell variable stands for a value that may hold a credential.
impl fmt::Display for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(value) = &self.value else { return f.write_str(self.name) };
        write!(f, "{} {}", self.name, variable_for(self.name, value).map_or(shell_word(value), Into::into))
    }
}

impl Invocation {
    pub const USUAL_PROGRAM: &str = "kubectl kcp";

    /// For the webhook, which knows nothing of its reader's shell.
    pub fn plain() -> &'static Self {
        static PLAIN: LazyLock<Invocation> = LazyLock::new(|| Invocation {
            program: Invocation::USUAL_PROGRAM.to_owned(),
            connection: Vec::new(),
            input: Vec::new(),
        });
        &PLAIN
    }

    pub fn spell(&self, command: &Command) -> String {
        let (name, selectors) = command.subcommand.map_or(("", ""), |subcommand| subcommand.syntax());
        let takes = |flag: &str| selectors.split(' ').any(|selector| selector == flag);
        let mut words = vec![if name.is_empty() { "kubectl".to_owned() } else { format!("{} {name}", self.program) }];
        let (kcp, connection) = match &command.target {
            Target::Own => (None, self.own_cluster(command)),
            Target::Workload(kcp) if WITH_A_KCP.into_iter().any(takes) => (Some(kcp), self.own_cluster(command)),
            Target::Workload(_) => (None, vec![self.workload_cluster()]),
            Target::Management(kcp) => (Some(kcp), vec![Flag::new("--context", "MANAGEMENT")]),
            Target::Nothing => (None, Vec::new()),
        };
        let reads_our_input = matches!(command.target, Target::Own | Target::Workload(_));
        if let Some(ControlPlaneName { name, namespace }) = kcp {
            words.push(shell_word(name).into_owned());
            words.extend(namespace.iter().map(|namespace| Flag::new("-n", namespace).to_string()));
        }
        words.extend(connection.iter().map(Flag::to_string));
        words.extend(command.arguments.iter().map(|word| shell_word(word).into_owned()));
        let is_repeated = |flag: &&Flag| {
            let is_stated = command.arguments.iter().any(|word| word == flag.name);
            reads_our_input && takes(flag.name) && !is_stated && (kcp.is_some() || !WITH_A_KCP.contains(&flag.name))
        };
        words.extend(self.input.iter().filter(is_repeated).map(Flag::to_string));
        words.join(" ")
    }

    fn own_cluster(&self, command: &Command) -> Vec<Flag> {
        let mut flags = self.connection.clone();
        let after_the_file = flags.iter().take_while(|flag| flag.name == "--kubeconfig").count();
        flags.splice(after_the_file..after_the_file, command.context.iter().map(|name| Flag::new("--context", name)));
        flags
    }

    /// Without its kubeconfig, a placeholder: only its admin knows the context.
    pub fn workload_cluster(&self) -> Flag {
        let file = self.input.iter().find(|flag| flag.name == "--workload-kubeconfig");
        file.map_or(Flag::new("--context", "WORKLOAD"), |file| Flag { name: "--kubeconfig", ..file.clone() })
    }

    /// The text of a fix, in two pieces: what may be wrapped, and the rest from its first command to paste.
    pub fn spell_fix(&self, fix: &Fix) -> [String; 2] {
        let spell = |part: &Part| match part {
            Part::Prose(prose) => prose.clone(),
            Part::Pipe(pipeline) => format!("{pipeline} | "),
            Part::Command(command) => self.spell(command),
            Part::Quoted(command) => format!("`{}`", self.spell(command)),
        };
        let prose = fix.parts.iter().take_while(|part| !matches!(part, Part::Command(_) | Part::Pipe(_))).count();
        [&fix.parts[..prose], &fix.parts[prose..]].map(|parts| parts.iter().map(spell).collect())
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Invocation::plain().spell(self))
    }
}

impl fmt::Display for Fix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Invocation::plain().spell_fix(self).concat())
    }
}

impl Serialize for Fix {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hint::Subcommand::*;

    #[test]
    fn a_command_keeps_the_flags_that_lead_to_its_cluster_and_input() {
        let input =
            [("-f", "my dns"), ("--workload-kubeconfig", "w"), ("--config", "https://h/c?t=1"), ("--from", "1.8.4")];
        let run = Invocation {
            program: "kubectl capi".to_owned(),
            connection: vec![Flag::new("--token", "hunter2")],
            input: input.map(|(name, value)| Flag::new(name, value)).into(),
        };
        let kcp = ControlPlaneName { name: "cp".to_owned(), namespace: Some("a".to_owned()) };
        let (workload, management) = (Target::Workload(kcp.clone()), Target::Management(kcp));
        for (command, spelled) in [
            (
                Command::plugin(CorednsPlan).with(["--from", "V"]),
                r#"capi coredns-plan --token "$TOKEN" --from V -f 'my dns'"#,
            ),
            (Command::plugin(ProvidersApply), r#"capi providers-apply --token "$TOKEN" --config "$CONFIG_URL""#),
            (
                Command::plugin(PostUpgradeApply).against(workload.clone()),
                r#"capi post-upgrade-apply cp -n a --token "$TOKEN" --workload-kubeconfig w"#,
            ),
            (Command::kubectl(["get", "a;b"]).against(workload), "--kubeconfig w get 'a;b'"),
            (Command::plugin(CorednsPlan).against(management), "capi coredns-plan cp -n a --context MANAGEMENT"),
            (Command::plugin(Explain).against(Target::Nothing), "capi explain"),
        ] {
            assert_eq!(run.spell(&command), format!("kubectl {spelled}"));
        }
    }
}
