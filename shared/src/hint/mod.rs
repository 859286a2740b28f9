//! What to do about a fault: prose, and commands that stay data until they are printed.
//!
//! A rule says which command is meant, and for which cluster. Only [`Invocation`] knows how the user
//! reached that cluster, so a hint cannot lose a flag, and cannot repeat a credential.

mod command;
mod fix;
mod invocation;

pub use self::{
    command::{Command, ControlPlaneName, Subcommand, Target},
    fix::Fix,
    invocation::{Flag, Invocation},
};
