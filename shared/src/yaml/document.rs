//! Builds the value of a YAML document as kubectl does, where that departs from the YAML specification.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

const MERGE_KEY: &str = "<<";
/// Up to here a float is exactly an integer.
const EXACT: f64 = (1u64 << 53) as f64;

pub(super) struct Node(pub Value);

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Builder).map(Self)
    }
}

struct Builder;

impl<'de> Visitor<'de> for Builder {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    /// `2.0` and `1e3` reach the server as integers.
    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(if value.fract() == 0.0 && value.abs() <= EXACT { (value as i64).into() } else { value.into() })
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_string<E>(self, value: String) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).map(|item| item.map(|Node(value)| value)).collect()
    }

    /// Whatever comes later wins, a merge too.
    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some((Node(key), Node(value))) = entries.next_entry()? {
            match (key, value) {
                (key, Value::Object(merged)) if key == MERGE_KEY => map.extend(merged),
                (key, Value::Array(sources)) if key == MERGE_KEY && sources.iter().all(Value::is_object) => {
                    // Within a list of them, the first wins.
                    for mut source in sources.into_iter().rev() {
                        map.extend(source.as_object_mut().map(std::mem::take).unwrap_or_default());
                    }
                }
                (Value::String(key), value) => drop(map.insert(key, value)),
                (key @ (Value::Bool(_) | Value::Number(_)), value) => drop(map.insert(key.to_string(), value)),
                (Value::Null, _) => return Err(A::Error::custom("a key is empty or null")),
                _ => return Err(A::Error::custom("a key is a map or a list, as `{{ }}` in a template is")),
            }
        }
        Ok(map.into())
    }
}
