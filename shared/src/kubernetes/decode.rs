//! Takes a typed view of an object, reading `null` as Kubernetes does: as the empty value of whatever is expected.

use serde::{
    Deserialize, Deserializer,
    de::{
        IntoDeserializer, Visitor,
        value::{BorrowedStrDeserializer, MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};
use serde_json::{Error, Value};

/// The error names the field, never its value, which may be a secret.
pub fn view_of<'a, View: Deserialize<'a>>(raw: &'a Value) -> Result<View, String> {
    view_of_field(raw, ".")
}

/// The same for one field of an object, which the error calls `name`.
pub(crate) fn view_of_field<'a, View: Deserialize<'a>>(raw: &'a Value, name: &str) -> Result<View, String> {
    serde_path_to_error::deserialize(NullAsEmpty(raw)).map_err(|error| {
        let place = match (name, error.path()) {
            (_, path) if path.iter().len() == 0 => format!("`{name}`"),
            (".", path) => format!("`{path}`"),
            (_, path) => format!("in `{name}`, `{path}`"),
        };
        let cause = error.inner().to_string();
        match cause.rsplit_once(", expected ") {
            Some((_, expected)) => format!("{place} should be {}", in_yaml_terms(expected)),
            None => format!("{place}: {cause}"),
        }
    })
}

fn in_yaml_terms(expected: &str) -> &str {
    match expected {
        "u16" | "u32" | "u64" | "usize" | "i32" | "i64" => "a whole number",
        "a sequence" => "a list",
        "a borrowed string" => "a string",
        _ if expected.starts_with("struct ") => "a map",
        _ => expected,
    }
}

#[derive(Clone, Copy)]
struct NullAsEmpty<'a>(&'a Value);

impl<'a> IntoDeserializer<'a, Error> for NullAsEmpty<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Each of these methods visits `$empty` for a null.
macro_rules! null_is {
    ($visit:ident($empty:expr): $($method:ident)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
            if self.0.is_null() { visitor.$visit($empty) } else { self.deserialize_any(visitor) }
        }
    )*};
}

impl<'a> Deserializer<'a> for NullAsEmpty<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Array(items) => visitor.visit_seq(SeqDeserializer::new(items.iter().map(Self))),
            Value::Object(fields) => {
                let entries = fields.iter().map(|(key, field)| (BorrowedStrDeserializer::new(key), Self(field)));
                visitor.visit_map(MapDeserializer::new(entries))
            }
            scalar => scalar.deserialize_any(visitor),
        }
    }

    null_is!(visit_borrowed_str(""): deserialize_str deserialize_string);
    null_is!(visit_bool(false): deserialize_bool);
    null_is!(visit_u64(0): deserialize_u16 deserialize_u32 deserialize_u64 deserialize_i32 deserialize_i64);
    null_is!(visit_seq(SeqDeserializer::new(std::iter::empty::<Self>())): deserialize_seq);
    null_is!(visit_map(MapDeserializer::new(std::iter::empty::<(Self, Self)>())): deserialize_map);

    fn deserialize_struct<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.0.deserialize_enum(name, variants, visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        i8 i16 i128 u8 u128 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }
}

/// Reads `labels:` with nothing after it as Kubernetes does: as empty.
pub(crate) fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// The entries of a list, or none if the field is missing or no list.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
