//! The CoreDNS planner, on objects in memory.

mod images;
mod objects;
mod prefixes;
mod world;
