//! Which server the plugin reaches, and as whom.

mod like_kubectl;
mod renewal;
mod world;
