//! Types that Arrow has no exact form of. Their values are bytes, and the field's metadata says what they mean.

use arrow_schema::{
    DataType, Field,
    extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extension {
    Uuid,
    /// The text of any JSON value.
    Json,
    /// Nanoseconds of the day and a Julian day. No unit of Arrow's has both their range and their precision.
    Int96,
    /// Months, days and milliseconds, each in four bytes. The parquet crate would drop the months.
    Interval,
    /// A big-endian integer that 256 bits may not hold.
    WideDecimal {
        scale: i32,
    },
}

impl Extension {
    pub fn of(field: &Field) -> Option<Self> {
        let scale = field.extension_type_metadata().and_then(|scale| scale.parse().ok()).unwrap_or(0);
        let name = field.extension_type_name()?;
        [Self::Uuid, Self::Json, Self::Int96, Self::Interval, Self::WideDecimal { scale }]
            .into_iter()
            .find(|it| it.name() == name)
    }

    pub fn column(self, name: &str) -> Field {
        let stored_as = match self {
            Self::Uuid => DataType::FixedSizeBinary(16),
            Self::Json => DataType::Utf8,
            Self::Int96 | Self::Interval => DataType::FixedSizeBinary(12),
            Self::WideDecimal { .. } => DataType::Binary,
        };
        let mut field = Field::new(name, stored_as, true);
        self.mark(&mut field);
        field
    }

    pub fn mark(self, field: &mut Field) {
        field.metadata_mut().insert(EXTENSION_TYPE_NAME_KEY, self.name());
        if let Self::WideDecimal { scale } = self {
            field.metadata_mut().insert(EXTENSION_TYPE_METADATA_KEY, scale.to_string());
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Uuid => "arrow.uuid",
            Self::Json => "arrow.json",
            Self::Int96 => "kmr.int96",
            Self::Interval => "kmr.interval",
            Self::WideDecimal { .. } => "kmr.wide_decimal",
        }
    }
}
