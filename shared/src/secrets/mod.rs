//! Finds credentials by their content and their names, so that no output shows them.
//!
//! Whatever prints a file, an object or a message passes it through here. A planner therefore need not
//! remember to ask for masking.

mod lines;
mod messages;
mod names;
mod objects;

pub(crate) use self::{
    lines::{is_secret_token, mask_within},
    names::is_secret_setting,
    objects::{has_secrets, masked_patch, values_in},
};
pub use self::{
    messages::{mask_message, variable_for},
    objects::{mask, masked, place_of_secret},
};

const MASK: &str = "<hidden>";
