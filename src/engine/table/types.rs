//! The types that a table's columns may have, and the one type that holds the values of two.

use std::{collections::HashMap, sync::Arc};

use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};

use super::{extension::Extension, type_names::name_of};

/// Arrow's messages cannot describe types that are much deeper. A map takes two levels.
pub const MAX_DEPTH: usize = 32;
pub const UTC: &str = "UTC";
const MAX_DIGITS: i32 = 76;
const MAX_DIGITS_IN_128_BITS: i32 = 38;

pub fn column(name: &str, data_type: DataType) -> Field {
    Field::new(name, data_type, true)
}

pub fn list_of(item: Field) -> DataType {
    DataType::List(Arc::new(item.with_name("element")))
}

pub fn map_of(key: Field, value: Field) -> DataType {
    let entry = Fields::from(vec![key.with_name("key").with_nullable(false), value.with_name("value")]);
    DataType::Map(Arc::new(Field::new("key_value", DataType::Struct(entry), false)), false)
}

pub fn decimal(digits: i32, scale: i32) -> Option<DataType> {
    let of_width = if digits <= MAX_DIGITS_IN_128_BITS { DataType::Decimal128 } else { DataType::Decimal256 };
    ((1..=MAX_DIGITS).contains(&digits) && (0..=digits).contains(&scale)).then(|| of_width(digits as u8, scale as i8))
}

/// The fields directly inside a type. Those of a map are its key and its value.
pub fn children(data_type: &DataType) -> &[FieldRef] {
    match data_type {
        DataType::Struct(fields) => fields,
        DataType::List(item) => std::slice::from_ref(item),
        DataType::Map(entry, _) => children(entry.data_type()),
        _ => &[],
    }
}

/// Whether `test` holds for the field, or for any inside it.
pub fn has_any(field: &Field, test: &impl Fn(&Field) -> bool) -> bool {
    test(field) || children(field.data_type()).iter().any(|child| has_any(child, test))
}

/// The same columns, each in the one Arrow type that kmr uses for its kind of value. Parquet has a form for all of those.
pub fn plain(fields: &Fields) -> Result<Fields, String> {
    check_names(fields)?;
    let of_column =
        |field: &FieldRef| plain_field(field, 0).map_err(|why| format!("the column {} {why}", field.name()));
    fields.iter().map(of_column).collect()
}

fn plain_field(field: &Field, depth: usize) -> Result<Field, String> {
    use DataType::*;
    if depth > MAX_DEPTH {
        return Err(format!("is nested over {MAX_DEPTH} levels deep; leave it out, or make its deep part JSON"));
    }
    let name = field.name();
    let data_type = match (Extension::of(field), field.data_type()) {
        (Some(Extension::Int96), _) => Timestamp(TimeUnit::Microsecond, Some(UTC.into())),
        (Some(Extension::WideDecimal { .. }), _) => Utf8,
        (Some(Extension::Json), Utf8 | LargeUtf8 | Utf8View) => return Ok(Extension::Json.column(name)),
        (Some(Extension::Uuid), FixedSizeBinary(16)) => return Ok(Extension::Uuid.column(name)),
        (Some(Extension::Interval), FixedSizeBinary(12)) | (_, Interval(_)) => {
            return Ok(Extension::Interval.column(name));
        }
        (_, Dictionary(_, values)) => return plain_field(&field.clone().with_data_type((**values).clone()), depth),
        (_, LargeUtf8 | Utf8View) => Utf8,
        (_, LargeBinary | BinaryView) => Binary,
        (_, Date64) => Date32,
        (_, Time32(_)) => Time32(TimeUnit::Millisecond),
        (_, Timestamp(unit, zone)) => {
            let zone = zone.clone().map(|zone| if &*zone == "+00:00" { UTC.into() } else { zone });
            Timestamp((*unit).max(TimeUnit::Millisecond), zone)
        }
        (_, other) if let Some((whole, scale)) = decimal_digits(other) => {
            decimal(whole + scale.max(0), scale.max(0)).unwrap_or(Utf8)
        }
        (_, List(item) | LargeList(item) | FixedSizeList(item, _)) => list_of(plain_field(item, depth + 1)?),
        (_, map @ Map(..)) if let [key, value] = children(map) => {
            map_of(plain_field(key, depth + 2)?, plain_field(value, depth + 2)?)
        }
        (_, Struct(fields)) if !fields.is_empty() => {
            check_names(fields).map_err(|why| format!("has a struct in which {why}"))?;
            Struct(fields.iter().map(|field| plain_field(field, depth + 1)).collect::<Result<_, _>>()?)
        }
        (_, other) if other.is_nested() || matches!(other, RunEndEncoded(..)) => {
            return Err(format!("has the type {other}, which kmr cannot store; cast it"));
        }
        (_, other) => other.clone(),
    };
    Ok(column(name, data_type))
}

/// DuckDB, Spark and Hive ignore the case of a name.
pub fn check_names(fields: &[FieldRef]) -> Result<(), String> {
    let mut seen = HashMap::new();
    for name in fields.iter().map(|field| field.name()) {
        match seen.insert(name.to_lowercase(), name) {
            Some(other) if other == name => return Err(format!("two columns are named {name}; rename one")),
            Some(other) => {
                return Err(format!("the names {other} and {name} differ only in case; rename one, or leave it out"));
            }
            None => {}
        }
    }
    Ok(())
}

/// How many digits come before the point, and how many after it.
fn decimal_digits(data_type: &DataType) -> Option<(i32, i32)> {
    use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
    let (Decimal32(digits, scale) | Decimal64(digits, scale) | Decimal128(digits, scale) | Decimal256(digits, scale)) =
        *data_type
    else {
        return None;
    };
    Some((i32::from(digits) - i32::from(scale), scale.into()))
}

/// As [`decimal_digits`], for integers too.
fn exact_digits(data_type: &DataType) -> Option<(i32, i32)> {
    match data_type.primitive_width().filter(|_| data_type.is_integer()) {
        Some(1) => Some((3, 0)),
        Some(2) => Some((5, 0)),
        Some(4) => Some((10, 0)),
        Some(_) => Some((if data_type.is_signed_integer() { 19 } else { 20 }, 0)),
        None => decimal_digits(data_type),
    }
}

/// The plain type that holds every value of two plain types, under the first one's name.
pub fn widen(one: &Field, other: &Field) -> Option<Field> {
    use DataType::*;
    let (first, second) = (one.data_type(), other.data_type());
    let data_type = match (first, second) {
        (_, Null) => return Some(one.clone()),
        (Null, _) => return Some(other.clone().with_name(one.name())),
        _ if Extension::of(one) != Extension::of(other) => return None,
        _ if first == second => return Some(one.clone()),
        (Binary | FixedSizeBinary(_), Binary | FixedSizeBinary(_)) => Binary,
        (Timestamp(unit, zone), Timestamp(other_unit, other_zone)) if zone.is_some() == other_zone.is_some() => {
            Timestamp(*unit.max(other_unit), if zone == other_zone { zone.clone() } else { Some(UTC.into()) })
        }
        (Time32(unit) | Time64(unit), Time32(other_unit) | Time64(other_unit)) => Time64(*unit.max(other_unit)),
        (Duration(unit), Duration(other_unit)) => Duration(*unit.max(other_unit)),
        (List(item), List(other_item)) => list_of(widen(item, other_item)?),
        (Struct(fields), Struct(other_fields)) => {
            let mut union = self::Union::default();
            fields.iter().chain(other_fields).try_for_each(|field| union.add(field)).ok()?;
            Struct(union.into_fields())
        }
        (Map(..), Map(..)) => {
            let both = |index: usize| widen(&children(first)[index], &children(second)[index]);
            map_of(both(0)?, both(1)?)
        }
        _ => widen_numbers(first, second)?,
    };
    Some(column(one.name(), data_type))
}

fn widen_numbers(one: &DataType, other: &DataType) -> Option<DataType> {
    let [narrow, wide] = if one.primitive_width()? <= other.primitive_width()? { [one, other] } else { [other, one] };
    let fits_a_double = |it: &DataType| it.is_floating() || it.is_integer() && it.primitive_width() <= Some(4);
    if one.is_floating() && other.is_floating() {
        return Some(wide.clone());
    }
    if one.is_floating() || other.is_floating() {
        return (fits_a_double(one) && fits_a_double(other)).then_some(DataType::Float64);
    }
    if one.is_integer() && other.is_integer() {
        let is_wider = wide.primitive_width() > narrow.primitive_width();
        if one.is_signed_integer() == other.is_signed_integer() || wide.is_signed_integer() && is_wider {
            return Some(wide.clone());
        }
        if ![one, other].contains(&&DataType::UInt64) {
            return Some(DataType::Int64);
        }
    }
    let (whole, scale) = exact_digits(one)?;
    let (other_whole, other_scale) = exact_digits(other)?;
    decimal(whole.max(other_whole) + scale.max(other_scale), scale.max(other_scale))
}

/// The columns of several tables, in the order in which they are first seen.
#[derive(Default)]
pub struct Union {
    fields: Vec<FieldRef>,
    places: HashMap<String, usize>,
}

/// A column whose types do not widen to one.
#[derive(Debug, thiserror::Error)]
#[error("the column {name} is {} and also {}", .types[0], .types[1])]
pub struct Conflict {
    pub name: String,
    /// The one so far, and the new one.
    pub types: [String; 2],
}

impl Union {
    pub fn add(&mut self, field: &FieldRef) -> Result<(), Conflict> {
        let Some(&place) = self.places.get(field.name()) else {
            self.places.insert(field.name().clone(), self.fields.len());
            self.fields.push(field.clone());
            return Ok(());
        };
        let known = &mut self.fields[place];
        if known != field {
            let conflict = || Conflict { name: field.name().clone(), types: [name_of(known), name_of(field)] };
            *known = Arc::new(widen(known, field).ok_or_else(conflict)?);
        }
        Ok(())
    }

    pub fn has(&self, name: &str) -> bool {
        self.places.contains_key(name)
    }

    pub fn len(&self) -> usize {
        self.fields.len()
    }

    pub fn into_fields(self) -> Fields {
        self.fields.into()
    }
}
