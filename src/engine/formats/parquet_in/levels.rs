//! Finds where rows start among a page's values, without making room for the values.

use parquet::{basic::Encoding, column::page::Page};

use super::thrift::Thrift;

/// Calls `visit` with each run of values, and whether each of them starts a row. `None` if the page is corrupt.
pub fn for_each_run(page: &Page, max_level: i16, mut visit: impl FnMut(u64, bool)) -> Option<()> {
    let mut left = u64::from(page.num_values());
    let mut levels = match page {
        Page::DictionaryPage { .. } => return Some(()),
        Page::DataPageV2 { buf, .. } => &buf[..],
        Page::DataPage { buf, rep_level_encoding: Encoding::RLE, .. } => buf.get(4..)?,
        // The older encoding has no runs, so a page cannot hold many more values than it has bytes.
        Page::DataPage { .. } => {
            visit(left, true);
            return Some(());
        }
    };
    let width = (i16::BITS - max_level.leading_zeros()) as usize;
    while left > 0 {
        let header = Thrift::new(&mut levels).varint().ok()?;
        let count = header >> 1;
        if header & 1 == 0 {
            let level = levels.split_off(..width.div_ceil(8))?;
            visit(count.min(left), level.iter().all(|&byte| byte == 0));
            left -= count.min(left);
            continue;
        }
        let count = count.saturating_mul(8).min(left) as usize;
        let packed = levels.split_off(..(count * width).div_ceil(8))?;
        for start in (0..count).map(|index| index * width) {
            visit(1, (start..start + width).all(|bit| packed[bit / 8] >> (bit % 8) & 1 == 0));
        }
        left -= count as u64;
    }
    Some(())
}
