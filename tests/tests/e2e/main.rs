//! End-to-end tests. They are modules of one target because each target is a link step.

mod cluster_api;
mod connection;
mod coredns;
mod corefile;
mod distribution;
mod docs;
mod files;
mod fleet;
mod harness;
mod management;
mod post_upgrade;
mod reading;
mod secrets;
mod terminal;
mod webhook;
