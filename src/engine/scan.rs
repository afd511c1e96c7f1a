//! Finds bytes and words in short stretches, where a call to `memchr` or a branch for each byte would cost the most.

const LOW_BITS: u64 = u64::from_ne_bytes([1; 8]);

/// Asks for `items[index]` to be brought into the cache, without waiting for it. Any index will do.
#[inline]
pub fn prefetch<T>(items: &[T], index: usize) {
    let _address = items.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing, and cannot fault.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}

/// The first place of either byte.
#[inline]
pub fn find_either(a: u8, b: u8, bytes: &[u8]) -> Option<usize> {
    // Flags the zero bytes of a word. A borrow can set false flags above the lowest, and only the lowest is used.
    let zeros = |word: u128| word.wrapping_sub(u128::from_ne_bytes([1; 16])) & !word & u128::from_ne_bytes([0x80; 16]);
    let Some((head, rest)) = bytes.split_first_chunk() else {
        return bytes.iter().position(|&byte| byte == a || byte == b);
    };
    let head = u128::from_le_bytes(*head);
    match zeros(head ^ u128::from_ne_bytes([a; 16])) | zeros(head ^ u128::from_ne_bytes([b; 16])) {
        0 => Some(16 + memchr::memchr2(a, b, rest)?),
        flags => Some(flags.trailing_zeros() as usize / 8),
    }
}

/// A bit for each byte that is not ASCII whitespace.
#[inline]
fn letters(block: &[u8; 64]) -> u64 {
    let flags = block.map(|byte| u8::from((byte != b' ') & (byte.wrapping_sub(b'\t') > b'\r' - b'\t')));
    let gather = |flags: &[u8; 8]| (u64::from_le_bytes(*flags) & LOW_BITS).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |bits, flags| bits << 8 | gather(flags))
}

/// Calls `each` with the start and end of every word.
#[inline]
pub fn words<E>(text: &[u8], mut each: impl FnMut(usize, usize) -> Result<(), E>) -> Result<(), E> {
    let (blocks, tail) = text.as_chunks::<64>();
    let mut last = [b' '; 64];
    last[..tail.len()].copy_from_slice(tail);
    // Where the word that is still open began.
    let mut open = None;
    for (block, base) in blocks.iter().chain([&last]).zip((0..).step_by(64)) {
        let letters = letters(block);
        let after_letter = letters << 1 | u64::from(open.is_some());
        let mut starts = letters & !after_letter;
        let mut ends = !letters & after_letter;
        let take = |bits: &mut u64| {
            let at = base + bits.trailing_zeros() as usize;
            *bits &= bits.wrapping_sub(1);
            at
        };
        if let Some(start) = open.take_if(|_| ends != 0) {
            each(start, take(&mut ends))?;
        }
        while ends != 0 {
            each(take(&mut starts), take(&mut ends))?;
        }
        if starts != 0 {
            open = Some(take(&mut starts));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_searches_agree_with_plain_loops() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let gap = random.u8(1..100);
            let byte =
                |_| if random.u8(..gap) == 0 { b" \t\n\x0b\x0c\r\x08\x0e"[random.usize(..8)] } else { random.u8(..) };
            let text: Vec<_> = (0..usize::from(gap) * 3).map(byte).collect();
            assert_eq!(find_either(b'\n', b'\r', &text), text.iter().position(|byte| b"\n\r".contains(byte)));

            let mut found = Vec::new();
            let outcome = words(&text, |start, end| {
                found.push(&text[start..end]);
                Ok::<_, ()>(())
            });
            let expected = text.split(|byte| matches!(byte, b' ' | b'\t'..=b'\r')).filter(|word| !word.is_empty());
            assert_eq!((outcome, found), (Ok(()), expected.collect()));
        }
    }
}
