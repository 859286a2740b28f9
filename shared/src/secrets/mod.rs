//! Finds credentials by their content and their names, so that no output shows them.
//!
//! Whatever prints a file, an object or a message passes it through here. A planner therefore need not
//! remember to ask for masking.

mod lines;
mod messages;
mod names;
mod objects;

pub use self::{
    lines::{is_secret_token, mask_within},
    messages::{mask_message, variable_for},
    names::is_secret_setting,
    objects::{has_secrets, mask, masked, masked_patch, place_of_secret, values_in},
};

const MASK: &str = "<hidden>";
