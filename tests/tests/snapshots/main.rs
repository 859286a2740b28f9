//! Everything that the binaries print, whole: exit status, standard output and standard error.
//!
//! Only `servers` needs an API server. After a change of output that is meant, run these with
//! `INSTA_UPDATE=always` and read the difference in `expected/`.

mod coredns;
mod corefile;
mod fleet;
mod help;
mod inputs;
mod management;
mod post_upgrade;
mod rollout;
mod servers;
mod transcript;
mod webhook;
