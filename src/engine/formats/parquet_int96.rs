//! Reads the INT96 times that Spark and Hive write. The library's row reader rounds them to milliseconds, so their
//! columns are read a second time here.

use std::{cell::RefCell, sync::Arc, vec};

use parquet::{
    basic,
    column::reader::{ColumnReader, ColumnReaderImpl},
    data_type::{Int96, Int96Type},
    errors::Result,
    file::reader::RowGroupReader,
    schema::types::{SchemaDescriptor, Type},
};

use super::parquet_json::DAY;

const JULIAN_DAY_OF_EPOCH: i128 = 2_440_588;

struct Column {
    leaf: Arc<Type>,
    reader: ColumnReaderImpl<Int96Type>,
    unread: vec::IntoIter<Int96>,
}

pub struct Int96Times(RefCell<Vec<Column>>);

impl Int96Times {
    pub fn of(group: &dyn RowGroupReader, wanted: &SchemaDescriptor) -> Result<Self> {
        let mut columns = Vec::new();
        for (index, chunk) in group.metadata().columns().iter().enumerate() {
            if let Some(column) = wanted.columns().iter().find(|column| column.path() == chunk.column_path())
                && column.physical_type() == basic::Type::INT96
                && let ColumnReader::Int96ColumnReader(reader) = group.get_column_reader(index)?
            {
                columns.push(Column { leaf: column.self_type_ptr(), reader, unread: Default::default() });
            }
        }
        Ok(Self(columns.into()))
    }

    /// The column's next value that is not null, in nanoseconds since 1970. `None` if the column is not INT96.
    pub fn next(&self, leaf: &Type) -> Option<i128> {
        let mut columns = self.0.borrow_mut();
        let column = columns.iter_mut().find(|column| std::ptr::eq(&*column.leaf, leaf))?;
        while column.unread.len() == 0 {
            let mut values = Vec::new();
            let mut definitions = Vec::new();
            let mut repetitions = Vec::new();
            // The row reader has already passed these values, so it would have reported any error in them.
            let read = column.reader.read_records(256, Some(&mut definitions), Some(&mut repetitions), &mut values);
            read.ok().filter(|(records, ..)| *records > 0)?;
            column.unread = values.into_iter();
        }
        let [low, high, day] = <[u32; 3]>::try_from(column.unread.next()?.data()).ok()?.map(i128::from);
        Some((day - JULIAN_DAY_OF_EPOCH) * DAY + (high << 32 | low))
    }
}
