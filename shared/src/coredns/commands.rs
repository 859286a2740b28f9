//! The plugin's CoreDNS commands, as fixes name them.

use super::NAME;
use crate::{
    hint::{Command, Subcommand},
    kubeadm::NAMESPACE,
    kubernetes::Image,
};

/// The command that plans this change of image.
pub(crate) fn plan(from: &Image, to: &Image) -> Command {
    let command = Command::plugin(Subcommand::CorednsPlan).with(["--to", &to.pin.to_string()]);
    let moves = to.repository != from.repository && !to.repository.is_empty();
    if moves { command.with(["--image-repository", &to.repository]) } else { command }
}

/// Makes a command name this Deployment, since ours take kubeadm's unless told another.
pub(crate) fn select_deployment(command: &mut Command, namespace: &str, deployment: &str) {
    if matches!(command.subcommand(), Some(Subcommand::CorednsPlan | Subcommand::CorednsApply)) {
        if deployment != NAME {
            command.select(&["--deployment", deployment]);
        }
        if namespace != NAMESPACE {
            command.select(&["-n", namespace]);
        }
    }
}
