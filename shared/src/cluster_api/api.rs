//! The versions of Cluster API's own API.

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    V1beta1,
    V1beta2,
}

impl Api {
    pub fn of(object: &Value) -> Result<Self, String> {
        match object["apiVersion"].as_str().and_then(|text| text.split_once('/')) {
            Some((_, "v1beta1")) => Ok(Self::V1beta1),
            Some((_, "v1beta2")) => Ok(Self::V1beta2),
            _ => Err("its apiVersion is neither v1beta1 nor v1beta2".to_owned()),
        }
    }

    pub fn pick<T>(self, v1beta1: T, v1beta2: T) -> T {
        if self == Self::V1beta1 { v1beta1 } else { v1beta2 }
    }
}
