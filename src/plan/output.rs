//! Where a stage publishes its lines, and in what form.

use crate::{
    api::OutputSpec,
    engine::codec::Codec,
    model::{Column, Compression, OutputFormat, OutputMode},
    store::{Location, old_output::OutputSettings},
};

#[derive(Debug)]
pub struct Output {
    /// With its symbolic links resolved.
    pub location: Location,
    pub settings: OutputSettings,
    pub format: OutputFormat,
    /// For Parquet, its columns.
    pub schema: Vec<Column>,
    pub compression: Compression,
    /// What a part's name ends with.
    pub suffix: &'static str,
    /// What ends each of the leading fields that choose a line's partition.
    pub partition_separator: String,
    /// Whether a part that would be empty is left out.
    pub is_lazy: bool,
}

impl Output {
    pub(super) fn compile(spec: &OutputSpec, location: Location) -> Self {
        Self {
            location,
            settings: OutputSettings {
                mode: spec.mode(),
                partition_by: spec.partition_by.clone(),
                max_partitions: spec.max_partitions(),
            },
            format: spec.format(),
            schema: spec.schema.clone(),
            compression: spec.compression(),
            suffix: spec.suffix(),
            partition_separator: spec.separator.clone().unwrap_or_else(|| "\t".into()),
            is_lazy: spec.lazy == Some(true),
        }
    }

    /// Whether a commit deletes files that are there.
    pub fn replaces(&self) -> bool {
        self.settings.mode != OutputMode::ErrorIfExists
    }

    pub fn is_partitioned(&self) -> bool {
        !self.settings.partition_by.is_empty()
    }

    /// For a part that is lines. Parquet compresses its own pages.
    pub fn codec(&self) -> Option<Codec> {
        match self.compression {
            Compression::None | Compression::Snappy => None,
            Compression::Gzip => Some(Codec::Gzip),
            Compression::Bzip2 => Some(Codec::Bzip2),
            Compression::Deflate => Some(Codec::Deflate),
            Compression::Zstd => Some(Codec::Zstd),
        }
    }
}
