//! The CoreDNS planner, on objects in memory.

mod going_back;
mod images;
mod kubeadm;
mod objects;
mod prefixes;
mod world;
