//! Sorts a buffer's entries by their leading bits.

/// Below this many entries, comparing is quicker than counting.
const SMALL: usize = 48;
const MAX_DIGIT: u32 = 11;

/// Sorts `entries`. Entries that agree above the low 32 bits must be in order already. `spare` has the same length.
pub fn sort(entries: &mut [u128], spare: &mut [u128]) {
    sort_into(entries, spare, false);
}

/// Each level of the sort moves the entries to the other slice. They end up in `other` if `should_move`.
fn sort_into(entries: &mut [u128], other: &mut [u128], should_move: bool) {
    let differing = match entries {
        [first, rest @ ..] if rest.len() >= SMALL => rest.iter().fold(0, |bits, entry| bits | (entry ^ *first)) >> 32,
        _ => {
            entries.sort_unstable();
            0
        }
    };
    // Real data has many copies of one key, and those need no comparisons.
    if differing == 0 {
        if should_move {
            other.copy_from_slice(entries);
        }
        return;
    }
    let width = (entries.len().ilog2() - 1).min(MAX_DIGIT);
    let shift = 32 + (differing.ilog2() + 1).saturating_sub(width);
    let digit = |entry: u128| (entry >> shift) as usize & ((1 << width) - 1);
    let mut ends = vec![0u32; 1 << width];
    entries.iter().for_each(|&entry| ends[digit(entry)] += 1);
    ends.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    for &entry in &*entries {
        let end = &mut ends[digit(entry)];
        other[*end as usize] = entry;
        *end += 1;
    }
    let mut start = 0;
    for end in ends.into_iter().map(|end| end as usize) {
        if end > start {
            sort_into(&mut other[start..end], &mut entries[start..end], !should_move);
        }
        start = end;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_agrees_with_a_comparison_sort_whichever_bits_vary() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let varying = (0..random.usize(..8)).fold(u128::MAX, |bits, _| bits & random.u128(..)) << 32;
            let mut entries: Vec<_> =
                (0..random.u128(..5000)).map(|offset| random.u128(..) & varying | offset).collect();
            let mut expected = entries.clone();
            let mut spare = entries.clone();
            expected.sort();
            super::sort(&mut entries, &mut spare);
            assert_eq!(entries, expected);
        }
    }
}
