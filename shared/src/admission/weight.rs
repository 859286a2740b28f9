//! What the rules for a KubeadmControlPlane can cost, going by the size of its objects. They cannot
//! stop halfway, so they are paid for in advance.

use serde_json::Value;

use crate::{budget::Meter, cluster_api::ControlPlanes};

/// Of a `Value` in a map, or of a difference between two.
const VALUE_BYTES: usize = 200;

#[derive(Clone, Copy, Default)]
struct Weight {
    values: usize,
    /// Of the strings, and of the path to each value, which a difference spells out.
    bytes: usize,
}

impl Weight {
    /// Of the parts that the rules read. Some annotations hold JSON, which they parse.
    fn of(objects: &[&Value]) -> Self {
        let mut weight = Self::default();
        for object in objects {
            weight.add(&object["spec"], 0);
            let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
            for text in
                annotations.filter(|(name, _)| name.contains("cluster.x-k8s.io/")).filter_map(|(_, text)| text.as_str())
            {
                weight.values += memchr::memchr3_iter(b',', b'[', b'{', text.as_bytes()).count();
                weight.bytes += text.len();
            }
        }
        weight
    }

    fn add(&mut self, value: &Value, path_bytes: usize) {
        self.values += 1;
        self.bytes += path_bytes;
        match value {
            Value::String(text) => self.bytes += text.len(),
            Value::Object(fields) => fields.iter().for_each(|(name, field)| self.add(field, path_bytes + name.len())),
            Value::Array(items) => {
                for item in items {
                    let names = ["name", "path", "device", "key"].into_iter().filter_map(|key| item[key].as_str());
                    self.add(item, path_bytes + names.map(str::len).sum::<usize>());
                }
            }
            _ => {}
        }
    }

    fn memory(self) -> usize {
        VALUE_BYTES * self.values + self.bytes
    }
}

pub(super) fn pay_for_reading(old: &Value, new: &Value, meter: Meter) -> bool {
    let memory = Weight::of(&[old, new]).memory();
    meter.step(100, || meter.hold(memory)).value
}

/// Each Machine's record is compared with both specs, under the rules of each release that may be running.
pub(super) fn pay_for_the_forecast(found: &ControlPlanes, old: &Value, new: &Value, meter: Meter) -> bool {
    let (specs, rule_sets) = (Weight::of(&[old, new]), found.controller.releases.rules().count());
    let control_planes = found.control_planes.present().into_iter().flatten();
    let mut members = control_planes.filter_map(|control_plane| control_plane.members.present()).flatten();
    let paid = meter.step(100, || {
        members.all(|member| {
            let machine = member.machine.as_ref().ok().map(|machine| machine.raw);
            let own = Weight::of(&Vec::from_iter(machine.into_iter().chain(member.config.present().copied())));
            let (values, memory) = (specs.values + own.values, specs.memory() + own.memory());
            // Each reason that the new spec gives is looked for among those of the old one.
            meter.charge(rule_sets * (2 * memory + values * values), memory)
        })
    });
    paid.value
}
