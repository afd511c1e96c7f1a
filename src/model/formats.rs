//! The forms that input and output take. A spec names them, and the engine and the store act on them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum InputFormat {
    Text,
    KeyValue,
    NLine,
    Combine,
    Csv,
    JsonLines,
    Parquet,
    WholeFile,
}

impl InputFormat {
    /// Whether records are lines, taken as they are.
    pub fn is_plain(self) -> bool {
        matches!(self, Self::Text | Self::KeyValue | Self::NLine | Self::Combine)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OutputMode {
    ErrorIfExists,
    Overwrite,
    OverwritePartitions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OutputFormat {
    Text,
    JsonLines,
    Parquet,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Column {
    /// The column's name, and that of the field that fills it.
    #[schemars(length(min = 1))]
    pub name: String,
    /// String, Boolean, Int32, Int64, Double, Decimal, Date, Timestamp or Json. A value may also be given as text, such as "12.50".
    #[serde(rename = "type")]
    pub kind: ColumnType,
    /// For Decimal, how many of its 18 digits follow the point. Default 0.
    #[schemars(range(min = 0, max = 18))]
    pub scale: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ColumnType {
    String,
    Boolean,
    Int32,
    Int64,
    Double,
    Decimal,
    Date,
    Timestamp,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Compression {
    None,
    Gzip,
    Bzip2,
    Deflate,
    Zstd,
    Snappy,
}
