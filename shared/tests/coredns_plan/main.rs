//! The CoreDNS planner, on objects in memory.

mod going_back;
mod images;
mod objects;
mod prefixes;
mod world;
