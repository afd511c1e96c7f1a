//! Types as a spec writes them, such as `List<Decimal(12, 2)>`.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};

use super::{
    extension::Extension,
    types::{MAX_DEPTH, UTC, check_names, children, column, decimal, list_of, map_of},
};
use crate::model::Column;

const USUAL_DIGITS: i32 = 18;
const SIMPLE: [(&str, DataType); 16] = [
    ("String", DataType::Utf8),
    ("Boolean", DataType::Boolean),
    ("Int8", DataType::Int8),
    ("Int16", DataType::Int16),
    ("Int32", DataType::Int32),
    ("Int64", DataType::Int64),
    ("UInt8", DataType::UInt8),
    ("UInt16", DataType::UInt16),
    ("UInt32", DataType::UInt32),
    ("UInt64", DataType::UInt64),
    ("Float16", DataType::Float16),
    ("Float", DataType::Float32),
    ("Double", DataType::Float64),
    ("Date", DataType::Date32),
    ("Binary", DataType::Binary),
    ("Null", DataType::Null),
];
const EXTENSIONS: [(&str, Extension); 3] =
    [("Json", Extension::Json), ("Uuid", Extension::Uuid), ("Interval", Extension::Interval)];
const UNITS: [(&str, TimeUnit); 4] = [
    ("s", TimeUnit::Second),
    ("ms", TimeUnit::Millisecond),
    ("us", TimeUnit::Microsecond),
    ("ns", TimeUnit::Nanosecond),
];
const ADVICE: &str = "use one such as String, Boolean, Int64, Double, \"Decimal(12, 2)\", Date, Timestamp, Json, \
    List<String>, \"Struct<id: Int64, name: String>\" or \"Map<String, Double>\"";

/// The columns of a `schema` in a spec.
pub fn fields_of(columns: &[Column]) -> Result<Fields, String> {
    let fields = columns.iter().map(|column| field_of(column).map(Arc::new)).collect::<Result<Vec<_>, _>>()?;
    check_names(&fields).map(|()| fields.into())
}

fn field_of(Column { name, kind, scale }: &Column) -> Result<Field, String> {
    if let Some(scale) = *scale {
        let data_type = decimal(USUAL_DIGITS, scale).filter(|_| kind == "Decimal");
        return data_type.map(|it| column(name, it)).ok_or_else(|| "scale needs type: Decimal".into());
    }
    let mut parser = Parser { rest: kind };
    let field = parser.field(name, 0).filter(|_| parser.rest.trim().is_empty());
    field.ok_or_else(|| format!("the column {name:.100} cannot have the type \"{kind:.200}\"; {ADVICE}"))
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn take(&mut self, mark: char) -> Option<()> {
        self.rest.trim_start().strip_prefix(mark).map(|rest| self.rest = rest)
    }

    fn word(&mut self) -> &'a str {
        let end = self.rest.find(['<', '>', '(', ')', ',', ':']).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(end);
        self.rest = rest;
        word.trim()
    }

    /// What is in brackets, if there are any.
    fn arguments(&mut self) -> Option<Vec<&'a str>> {
        if self.take('(').is_none() {
            return Some(Vec::new());
        }
        let (inside, rest) = self.rest.split_once(')')?;
        self.rest = rest;
        Some(inside.split(',').map(str::trim).collect())
    }

    fn member_name(&mut self) -> Option<String> {
        if !self.rest.trim_start().starts_with('"') {
            return Some(self.word().to_owned()).filter(|name| !name.is_empty());
        }
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
        let name = strings.next()?.ok()?;
        self.rest = &self.rest[strings.byte_offset()..];
        Some(name)
    }

    fn field(&mut self, name: &str, depth: usize) -> Option<Field> {
        let word = Some(self.word()).filter(|_| depth <= MAX_DEPTH)?;
        if self.take('<').is_none() {
            return scalar(name, word, &self.arguments()?);
        }
        let data_type = match word {
            "List" => list_of(self.field("", depth + 1)?),
            "Map" => {
                let key = self.field("", depth + 2).filter(|key| !key.data_type().is_null())?;
                self.take(',')?;
                map_of(key, self.field("", depth + 2)?)
            }
            "Struct" => DataType::Struct(self.members(depth + 1)?),
            _ => return None,
        };
        self.take('>').map(|()| column(name, data_type))
    }

    fn members(&mut self, depth: usize) -> Option<Fields> {
        let mut members: Vec<FieldRef> = Vec::new();
        while members.is_empty() || self.take(',').is_some() {
            let name = self.member_name()?;
            self.take(':')?;
            members.push(self.field(&name, depth)?.into());
        }
        check_names(&members).ok().map(|()| members.into())
    }
}

fn find<T: Clone>(named: &[(&str, T)], name: &str) -> Option<T> {
    named.iter().find(|(known, _)| *known == name).map(|(_, value)| value.clone())
}

fn scalar(name: &str, word: &str, arguments: &[&str]) -> Option<Field> {
    let unit = || arguments.first().map_or(Some(TimeUnit::Microsecond), |unit| find(&UNITS, unit));
    // Parquet has no times in seconds.
    let stored_unit = || unit().filter(|&unit| unit != TimeUnit::Second);
    let data_type = match (word, arguments) {
        (_, []) if let Some(extension) = find(&EXTENSIONS, word) => return Some(extension.column(name)),
        (_, []) if let Some(simple) = find(&SIMPLE, word) => simple,
        ("Binary", [length]) => DataType::FixedSizeBinary(length.parse::<u16>().ok().filter(|&it| it > 0)?.into()),
        ("Decimal", []) => decimal(USUAL_DIGITS, 0)?,
        ("Decimal", [digits]) => decimal(digits.parse().ok()?, 0)?,
        ("Decimal", [digits, scale]) => decimal(digits.parse().ok()?, scale.parse().ok()?)?,
        ("Timestamp", [] | [_]) => DataType::Timestamp(stored_unit()?, Some(UTC.into())),
        ("Timestamp", [_, zone]) if !zone.is_empty() => DataType::Timestamp(stored_unit()?, Some((*zone).into())),
        ("LocalTimestamp", [] | [_]) => DataType::Timestamp(stored_unit()?, None),
        ("Time", ["ms"]) => DataType::Time32(TimeUnit::Millisecond),
        ("Time", [] | [_]) => DataType::Time64(stored_unit()?),
        ("Duration", [] | [_]) => DataType::Duration(unit()?),
        _ => return None,
    };
    Some(column(name, data_type))
}

/// The field's type, as a spec would give it.
pub fn name_of(field: &Field) -> String {
    fn name_in<T: PartialEq>(named: &[(&'static str, T)], value: &T) -> Option<&'static str> {
        named.iter().find(|(_, known)| known == value).map(|(name, _)| *name)
    }
    let unit_name = |unit: &TimeUnit| name_in(&UNITS, unit).unwrap_or_default();
    let with_unit = |name: &str, unit: &TimeUnit| match unit {
        TimeUnit::Microsecond => name.to_owned(),
        _ => format!("{name}({})", unit_name(unit)),
    };
    let data_type = field.data_type();
    let inside = |name_one: fn(&Field) -> String| {
        Vec::from_iter(children(data_type).iter().map(|child| name_one(child))).join(", ")
    };
    match data_type {
        _ if let Some(name) = Extension::of(field).and_then(|it| name_in(&EXTENSIONS, &it)) => name.into(),
        _ if let Some(name) = name_in(&SIMPLE, data_type) => name.into(),
        DataType::FixedSizeBinary(length) => format!("Binary({length})"),
        DataType::Decimal128(digits, scale) | DataType::Decimal256(digits, scale) => {
            format!("Decimal({digits}, {scale})")
        }
        DataType::Timestamp(unit, None) => with_unit("LocalTimestamp", unit),
        DataType::Timestamp(unit, Some(zone)) if &**zone == UTC => with_unit("Timestamp", unit),
        DataType::Timestamp(unit, Some(zone)) => format!("Timestamp({}, {zone})", unit_name(unit)),
        DataType::Time32(unit) | DataType::Time64(unit) => with_unit("Time", unit),
        DataType::Duration(unit) => with_unit("Duration", unit),
        DataType::List(_) => format!("List<{}>", inside(name_of)),
        DataType::Map(..) => format!("Map<{}>", inside(name_of)),
        DataType::Struct(_) => format!("Struct<{}>", inside(with_name)),
        other => other.to_string(),
    }
}

/// As in `id: Int64`.
pub fn with_name(field: &Field) -> String {
    let name = field.name();
    match !name.is_empty() && name.chars().all(|character| character.is_alphanumeric() || character == '_') {
        true => format!("{name}: {}", name_of(field)),
        false => format!("{}: {}", serde_json::Value::from(name.as_str()), name_of(field)),
    }
}

/// The names of the columns, for a message that offers a choice.
pub fn list_names(fields: &[FieldRef]) -> String {
    format!("{:.600}", Vec::from_iter(fields.iter().map(|field| field.name().as_str())).join(", "))
}
