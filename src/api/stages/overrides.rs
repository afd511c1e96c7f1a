//! The fields that a stage sets in a section for which the job has defaults.

use std::{borrow::Cow, marker::PhantomData};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::api::to_json;

/// Some fields of a `T`, kept as they were written, because `T` cannot tell `env: []` from no `env`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Overrides<T> {
    fields: Map<String, Value>,
    #[serde(skip)]
    section: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> Overrides<T> {
    pub fn sets(&self, field: &str) -> bool {
        self.fields.get(field).is_some_and(|value| !value.is_null())
    }

    /// Keeps what `other` sets and this leaves out, such as an empty list.
    pub(super) fn with_rest_of(mut self, mut other: Self) -> Self {
        other.fields.append(&mut self.fields);
        other
    }

    /// Mappings merge field by field, at any depth. Anything else, such as a list, replaces the default.
    pub(super) fn over(&self, defaults: T, section: &str) -> Result<T, String> {
        let mut merged = to_json(&defaults);
        merge(&mut merged, to_json(&self.fields));
        serde_path_to_error::deserialize(merged).map_err(|error| match error.path().iter().len() {
            0 => format!("{section}: {}", error.inner()),
            _ => format!("{section}.{error}"),
        })
    }
}

fn merge(default: &mut Value, given: Value) {
    match (default, given) {
        (Value::Object(defaults), Value::Object(fields)) => {
            for (name, field) in fields {
                merge(defaults.entry(name).or_insert(Value::Null), field);
            }
        }
        (default, given) => *default = given,
    }
}

impl<T: Serialize> From<&T> for Overrides<T> {
    fn from(section: &T) -> Self {
        Self { fields: to_json(section).as_object().cloned().unwrap_or_default(), section: PhantomData }
    }
}

impl<T: JsonSchema> JsonSchema for Overrides<T> {
    fn inline_schema() -> bool {
        true
    }
    fn schema_name() -> Cow<'static, str> {
        format!("{}Overrides", T::schema_name()).into()
    }
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}
