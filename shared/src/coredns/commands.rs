//! The plugin's commands, as fixes name them.

use super::NAME;
use crate::{kubeadm::NAMESPACE, kubernetes::Image, text::shell_word};

pub const PLAN: &str = "kubectl kcp coredns-plan";
pub const APPLY: &str = "kubectl kcp coredns-apply";

/// The command that plans this change of image.
pub fn plan(from: &Image, to: &Image) -> String {
    let moves = to.repository != from.repository && !to.repository.is_empty();
    let repository = if moves { format!(" --image-repository {}", shell_word(&to.repository)) } else { String::new() };
    format!("{PLAN} --to {}{repository}", shell_word(&to.pin.to_string()))
}

/// Makes the commands in `fix` name this Deployment, since they take kubeadm's unless told another.
pub fn aimed_at(namespace: &str, deployment: &str, fix: &str) -> String {
    let flags: String = [("-n", namespace, NAMESPACE), ("--deployment", deployment, NAME)]
        .into_iter()
        .filter(|(_, value, usual)| value != usual)
        .map(|(flag, value, _)| format!(" {flag} {}", shell_word(value)))
        .collect();
    [PLAN, APPLY].into_iter().fold(fix.to_owned(), |fix, command| fix.replace(command, &format!("{command}{flags}")))
}
