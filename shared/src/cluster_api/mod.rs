//! Cluster API's objects, and what each release of its controllers does with them.

mod api;
pub mod config;
pub mod control_planes;
mod controller;
pub mod dns;
pub mod objects;
pub mod releases;
pub mod topology;

pub use self::{
    api::Api,
    control_planes::{ControlPlane, ControlPlanes, Member, Scope},
    controller::{Controller, Evidence},
    objects::{Kcp, Machine},
    releases::Releases,
};
