//! `coredns-plan`, `coredns-apply` and `coredns-rollback`, through the real kubectl.

mod arguments;
mod distributions;
mod faults;
mod files;
mod kills;
mod plan;
mod serving;
pub mod site;
