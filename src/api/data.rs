//! The parts of a spec that name data: input, output and files.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Size;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InputSpec {
    /// Objects, folders or globs (`*`, `?`, `[a-c]`, `{a,b}`). Names that start with `_` or `.` are skipped. Files ending in .gz, .bz2, .deflate or .zst are decompressed.
    #[schemars(length(max = 10_000), inner(regex(pattern = r"^(s3[an]?|gs|az)://[^/]+")))]
    pub paths: Vec<String>,
    /// Text (default): one record a line. KeyValue: each line is cut at `keySeparator`. NLine: `linesPerSplit` lines for each task. Combine: one mapper process reads all the files of a split.
    pub format: Option<InputFormat>,
    /// Whether to read the folders inside an input folder. By default finding one is an error.
    pub recursive: Option<bool>,
    /// Whether to pass over the folders inside an input folder, when `recursive` is off.
    pub ignore_subfolders: Option<bool>,
    /// The input for each map task. Large files are cut and small ones packed. Default: a sixteenth of the input, within 8Mi (64Mi for built-in steps) and 128Mi.
    pub split_size: Option<Size>,
    /// Cuts the input as Hadoop would, so that there are as many map tasks and each gets the same records.
    pub hadoop_splits: Option<HadoopSplits>,
    /// For NLine, the lines that each task gets. Default 1.
    #[schemars(range(min = 1))]
    pub lines_per_split: Option<i32>,
    /// What ends a record. Default: LF, CRLF or CR.
    #[schemars(length(min = 1, max = 256))]
    pub delimiter: Option<String>,
    /// For KeyValue, the one ASCII character between key and value. Default: tab.
    #[schemars(regex(pattern = r"^[\x00-\x7f]$"))]
    pub key_separator: Option<String>,
    /// Whether the mapper gets each record's key before its value. The key is the byte offset, except in KeyValue. Default: false for Text, otherwise true.
    pub send_key: Option<bool>,
    /// A longer record, in the input or from a command, fails the job. Default 64Mi, at most 1Gi.
    pub max_record_size: Option<Size>,
    /// Input records of this size or more, counting their terminator, are dropped. By default none is.
    pub skip_records_from: Option<Size>,
    /// Whether the job waits until each path's folder has a `_SUCCESS`. For a glob, that is the folder before its first pattern.
    pub wait_for_success: Option<bool>,
    /// Labels of the nodes close to the data. Map pods prefer those nodes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub near_nodes: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum InputFormat {
    Text,
    KeyValue,
    NLine,
    Combine,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HadoopSplits {
    /// The hint `mapreduce.job.maps`: splits are no larger than the input divided by this. Default 2.
    #[schemars(range(min = 1))]
    pub maps: Option<i32>,
    /// Splits are no smaller than this, except at the end of a file.
    pub min_size: Option<Size>,
    /// For Combine, the size at which a split is full. By default there is one split.
    pub max_size: Option<Size>,
    /// The file system's block size, which caps a split. Default 32Mi, as for S3A.
    pub block_size: Option<Size>,
}

impl InputSpec {
    pub fn format(&self) -> InputFormat {
        self.format.unwrap_or(InputFormat::Text)
    }

    pub fn send_key(&self) -> bool {
        self.send_key.unwrap_or(self.format() != InputFormat::Text)
    }

    pub fn max_record_size(&self) -> Size {
        self.max_record_size.unwrap_or(Size(64 << 20))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OutputSpec {
    /// The folder that gets `part-00000` and so on, and then `_SUCCESS`.
    #[schemars(regex(pattern = r"^(s3[an]?|gs|az)://[^/]+"))]
    pub path: String,
    /// ErrorIfExists (default): fail if the folder holds anything. Overwrite: replace the files directly in it, at the commit.
    pub mode: Option<OutputMode>,
    /// How parts are compressed: None (default), Gzip, Bzip2, Deflate or Zstd.
    pub compression: Option<Compression>,
    /// What stands between a key and its value. Default: tab.
    pub separator: Option<String>,
    /// Whether to leave out parts that would be empty.
    pub lazy: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OutputMode {
    ErrorIfExists,
    Overwrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Compression {
    None,
    Gzip,
    Bzip2,
    Deflate,
    Zstd,
}

impl OutputSpec {
    pub fn mode(&self) -> OutputMode {
        self.mode.unwrap_or(OutputMode::ErrorIfExists)
    }

    pub fn compression(&self) -> Compression {
        self.compression.unwrap_or(Compression::None)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "[has(self.content), has(self.binaryContent), has(self.url), has(self.configMap)].exists_one(given, given)",
        "message": "set exactly one of content, binaryContent, url and configMap",
    },
    {
        "rule": "has(self.name) || has(self.url) || has(self.configMap)",
        "message": "inline content needs a name",
    },
    {
        "rule": "!has(self.configMap) || !has(self.name)",
        "message": "the files of a configMap are named by its keys; remove name",
    },
]))]
pub struct FileSpec {
    /// The name in the working directory, without `/`. Default: the last part of `url`.
    #[schemars(length(max = 255), regex(pattern = r"^([^/.]|\.[^/.]|\.\.[^/])[^/]*$"))]
    pub name: Option<String>,
    /// The file's text.
    pub content: Option<String>,
    /// The file's bytes, in base64.
    pub binary_content: Option<String>,
    /// An object to copy, of at most 16Gi.
    #[schemars(regex(pattern = r"^(s3[an]?|gs|az)://[^/]+/."))]
    pub url: Option<String>,
    /// A ConfigMap in the job's namespace. Each key becomes a file.
    pub config_map: Option<Reference>,
    /// Whether this is a zip, tar or gzipped tar archive to unpack into a folder called `name`.
    pub extract: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reference {
    /// Its name, in the job's namespace.
    #[schemars(length(max = 253), regex(pattern = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    pub name: String,
}

impl FileSpec {
    /// `None` for a ConfigMap, whose keys name its files.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref().or_else(|| self.url.as_deref()?.trim_end_matches('/').rsplit('/').next())
    }
}
