//! How much room rows take in plain types, and the slices that keep within a limit.

use std::ops::Range;

use arrow_array::{Array, OffsetSizeTrait, RecordBatch, cast::AsArray};
use arrow_schema::DataType;

/// What an offset takes.
const OFFSET: usize = 4;

pub fn size_of(batch: &RecordBatch) -> usize {
    size_of_rows(batch, 0..batch.num_rows())
}

fn size_of_rows(batch: &RecordBatch, rows: Range<usize>) -> usize {
    batch.columns().iter().fold(0, |size, column| size.saturating_add(size_of_values(column, rows.clone())))
}

/// A view or a dictionary counts a shared value each time, since a conversion will spell it out.
fn size_of_values(array: &dyn Array, rows: Range<usize>) -> usize {
    fn span<O: OffsetSizeTrait>(offsets: &[O], rows: &Range<usize>) -> Range<usize> {
        offsets[rows.start].as_usize()..offsets[rows.end].as_usize()
    }
    let of_views = |views: &[u128]| views[rows.clone()].iter().map(|&view| view as u32 as usize).sum();
    let content = match array.data_type() {
        DataType::Utf8 => span(array.as_string::<i32>().offsets(), &rows).len(),
        DataType::LargeUtf8 => span(array.as_string::<i64>().offsets(), &rows).len(),
        DataType::Binary => span(array.as_binary::<i32>().offsets(), &rows).len(),
        DataType::LargeBinary => span(array.as_binary::<i64>().offsets(), &rows).len(),
        DataType::Utf8View => of_views(array.as_string_view().views()),
        DataType::BinaryView => of_views(array.as_binary_view().views()),
        DataType::List(_) => {
            size_of_values(array.as_list::<i32>().values(), span(array.as_list::<i32>().offsets(), &rows))
        }
        DataType::LargeList(_) => {
            size_of_values(array.as_list::<i64>().values(), span(array.as_list::<i64>().offsets(), &rows))
        }
        DataType::FixedSizeList(_, length) => {
            let length = *length as usize;
            size_of_values(array.as_fixed_size_list().values(), rows.start * length..rows.end * length)
        }
        DataType::Map(..) => size_of_values(array.as_map().entries(), span(array.as_map().offsets(), &rows)),
        DataType::Struct(_) => {
            return array.as_struct().columns().iter().map(|member| size_of_values(member, rows.clone())).sum();
        }
        DataType::Dictionary(..) if !array.as_any_dictionary().values().is_empty() => {
            let part = array.slice(rows.start, rows.len());
            let dictionary = part.as_any_dictionary();
            let keys = dictionary.normalized_keys().into_iter();
            return keys.map(|key| size_of_values(dictionary.values(), key..key + 1)).sum();
        }
        DataType::FixedSizeBinary(length) => return rows.len() * *length as usize,
        other => return rows.len() * other.primitive_width().unwrap_or(1),
    };
    content + rows.len() * OFFSET
}

/// Slices of at most `max_size`, in order, each with its size. A row that is larger has a slice to itself.
pub fn slices(batch: &RecordBatch, max_size: usize) -> impl Iterator<Item = (RecordBatch, usize)> + use<> {
    let batch = batch.clone();
    let mut start = 0;
    let mut rows = batch.num_rows();
    std::iter::from_fn(move || {
        rows = (2 * rows).min(batch.num_rows() - start);
        loop {
            let size = size_of_rows(&batch, start..start + rows);
            if size <= max_size || rows <= 1 {
                start += rows;
                return (rows > 0).then(|| (batch.slice(start - rows, rows), size));
            }
            rows = rows.div_ceil(size.div_ceil(max_size.max(1))).min(rows - 1);
        }
    })
}
