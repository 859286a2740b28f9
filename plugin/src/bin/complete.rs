//! `kubectl_complete-kcp`, which kubectl runs to complete `kubectl kcp`. It asks the plugin of the
//! same name, so the two can be renamed together.

use std::{
    env,
    path::PathBuf,
    process::{Command, ExitCode},
};

fn main() -> ExitCode {
    let mut arguments = env::args_os();
    let own = PathBuf::from(arguments.next().unwrap_or_default());
    let name = own.file_name().unwrap_or_default().to_string_lossy().replacen("kubectl_complete-", "kubectl-", 1);
    if own.ends_with(&name) {
        eprintln!("error: for the plugin kubectl-NAME, this file must be named kubectl_complete-NAME");
        return ExitCode::from(2);
    }
    // Like kubectl, look on the PATH for a plugin that is not beside this file.
    let plugin = Some(own.with_file_name(&name)).filter(|beside| beside.exists()).unwrap_or_else(|| name.into());
    match Command::new(&plugin).arg("__complete").args(arguments).status() {
        Ok(status) if status.success() => ExitCode::SUCCESS,
        Ok(_) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: cannot run {}: {error}", plugin.display());
            ExitCode::from(2)
        }
    }
}
