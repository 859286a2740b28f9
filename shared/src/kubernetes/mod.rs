//! Kubernetes' own objects: how to name, read, compare and patch them.

pub mod apply;
pub mod compare;
mod decode;
pub mod definitions;
pub mod image;
mod input;
pub mod managed_fields;
pub mod metadata;
pub mod nodes;
mod object;
pub mod owner;
mod patch;
pub mod reading;
mod snapshot;
pub mod views;
pub mod workload;

pub(crate) use self::patch::path;
pub use self::{
    decode::{items, null_as_default, text, view_of},
    image::{Image, Pin},
    input::{Gap, Input},
    object::{Identity, Kind, Object, ObjectRef},
    patch::{ConditionalPatch, Edit, Path},
    snapshot::{Keys, Query, Selection, Snapshot},
};
