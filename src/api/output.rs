//! Where a job writes, and in what form.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::model::{Column, ColumnType, Compression, OutputFormat, OutputMode};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OutputSpec {
    /// The folder that gets `part-00000` and so on, and then `_SUCCESS`.
    #[schemars(regex(pattern = r"^(s3[an]?|gs|az|abfss?|wasbs?)://[^/]+|^\$\("))]
    pub path: String,
    /// ErrorIfExists (default): fail if the folder holds anything. Overwrite: at the commit, replace the files directly in it, all its partitions and all that its `_SUCCESS` lists. OverwritePartitions: replace only the partitions that the job writes.
    pub mode: Option<OutputMode>,
    /// Text (default): key, separator and value. JsonLines: each line is checked to be JSON. Parquet: each line is a JSON object with the fields of `schema`.
    pub format: Option<OutputFormat>,
    /// For Parquet, its columns. Any of them may be null.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub schema: Vec<Column>,
    /// Names for the leading fields of each line. They are taken off it, and choose its folder, such as `dt=2026-01-31/`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(max = 64), regex(pattern = r"^[A-Za-z][_A-Za-z0-9]*$")))]
    pub partition_by: Vec<String>,
    /// The job fails if it writes more partitions than this. Default 1000.
    #[schemars(range(min = 1, max = 10_000))]
    pub max_partitions: Option<i32>,
    /// How parts are compressed: None (default), Gzip, Bzip2, Deflate or Zstd. For Parquet: Snappy (default), None, Gzip or Zstd.
    pub compression: Option<Compression>,
    /// What stands between a key and its value. Default: tab.
    pub separator: Option<String>,
    /// Whether to leave out parts that would be empty.
    pub lazy: Option<bool>,
}

impl OutputSpec {
    pub fn mode(&self) -> OutputMode {
        self.mode.unwrap_or(OutputMode::ErrorIfExists)
    }

    pub fn compression(&self) -> Compression {
        self.compression.unwrap_or(if self.format() == OutputFormat::Parquet {
            Compression::Snappy
        } else {
            Compression::None
        })
    }

    pub fn format(&self) -> OutputFormat {
        self.format.unwrap_or(OutputFormat::Text)
    }

    /// What a part's name ends with.
    pub fn suffix(&self) -> &'static str {
        match self.compression() {
            _ if self.format() == OutputFormat::Parquet => ".parquet",
            Compression::None | Compression::Snappy => "",
            Compression::Gzip => ".gz",
            Compression::Bzip2 => ".bz2",
            Compression::Deflate => ".deflate",
            Compression::Zstd => ".zst",
        }
    }

    pub fn max_partitions(&self) -> usize {
        self.max_partitions.unwrap_or(1000) as usize
    }
}
