//! End-to-end tests. They are modules of one target because each target is a link step.

mod corefile;
mod coredns;
mod harness;
mod management;
mod webhook;
