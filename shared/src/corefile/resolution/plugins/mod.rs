//! What each plugin does with a query.

mod acl;
mod fixed;
mod forward;
mod hosts;
mod kubernetes;
mod opaque;
mod records;
mod rewrite;
mod template;
mod zone_files;

pub(super) use self::{
    kubernetes::{Search, USUAL_ADDRESS},
    opaque::Opaque,
};
use super::{lines::Lines, visit::Handler};

/// `None` if a word that decides is unknown.
fn modelled(lines: &Lines) -> Option<Box<dyn Handler>> {
    Some(match lines.plugin {
        "acl" => Box::new(acl::Acl::read(lines)?),
        "any" => Box::new(fixed::Any(lines.uses().next()?.at)),
        "auto" => Box::new(zone_files::ZoneFiles::of_folder(lines)?),
        "file" => Box::new(zone_files::ZoneFiles::of_files(lines)?),
        "forward" | "grpc" | "proxy" => Box::new(forward::Forward::read(lines)?),
        "hosts" => Box::new(hosts::Hosts::read(lines)?),
        "k8s_external" => Box::new(kubernetes::External::read(lines)?),
        "kubernetes" => Box::new(kubernetes::Kubernetes::read(lines)?),
        "local" => Box::new(fixed::Local::read(lines)?),
        "rewrite" => Box::new(rewrite::Rewrite::read(lines)?),
        "template" => Box::new(template::Templates::read(lines)?),
        "whoami" => Box::new(fixed::Whoami(lines.uses().next()?.at)),
        _ => return None,
    })
}

pub(super) fn handler(lines: &Lines) -> Box<dyn Handler> {
    let is_all_seen = lines.reading.stanzas.iter().all(|stanza| stanza.sound);
    let handler = if is_all_seen { modelled(lines) } else { None };
    handler.unwrap_or_else(|| Box::new(Opaque::read(lines)))
}
