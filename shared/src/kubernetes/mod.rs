//! Kubernetes' own objects: how to name, read, compare and patch them.

pub mod apply;
pub(crate) mod compare;
mod decode;
pub(crate) mod definitions;
mod image;
mod input;
pub mod managed_fields;
pub mod metadata;
mod nodes;
mod object;
pub(crate) mod owner;
mod patch;
pub mod reading;
mod snapshot;
mod views;
pub mod workload;

pub use self::{
    compare::{FieldPath, Segment},
    decode::{items, text, view_of},
    image::{Image, Pin, parse_repository},
    input::{Gap, Input},
    managed_fields::FIELD_MANAGER,
    metadata::{LAST_APPLIED, Metadata},
    object::{Identity, Kind, Object, ObjectRef},
    owner::Owner,
    patch::{ConditionalPatch, Edit, Path},
    reading::{ApiServer, Resources, ServerError},
    snapshot::{Keys, Query, Selection, Snapshot},
    views::{
        ClusterRole, ClusterRoleBinding, ConfigMap, ConfigMapSource, Container, Deployment, HttpGet, Node, NodeSpec,
        PodSpec, PolicyRule, Port, RbacSubject, Service, Taint, Toleration, VolumeMount,
    },
    workload::Rollout,
};
pub(crate) use self::{
    decode::null_as_default,
    decode::view_of_field,
    nodes::{every_node, kubelet_version},
    patch::path,
};
