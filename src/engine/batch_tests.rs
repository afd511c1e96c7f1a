//! What every source promises about its batches, and what steps make of the places where batches end.

use std::io::{self, Read};

use fastrand::Rng;

use super::{
    Batch, Record, Sink, Source, Step, Workspace,
    buffer::SortBuffer,
    builtin::Words,
    formats::{RowBatches, Rows},
    input::{InputKey, InputRules, PieceReader},
    lines::LineRules,
    merge::Merge,
    order::{Groups, Order},
    run::{Origin, Run, RunData, RunWriter},
    steps::{self, Reducer, Task, Values},
};
use crate::model::{Failure, Reason};

type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

/// Keeps records, and checks the bounds of their batches.
#[derive(Default)]
struct Checked(Pairs);

impl Sink for Checked {
    fn push(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        self.0.push((key.to_vec(), value.to_vec()));
        Ok(())
    }

    fn push_batch(&mut self, batch: &Batch) -> io::Result<()> {
        let but_last = batch.records.split_last().map_or(&[][..], |(_, others)| others);
        // Keys that are offsets, and the count of a word, are not part of the text that a batch is measured by.
        let size = but_last.iter().map(|record| record.key.len().max(record.value.len())).sum();
        assert!(Batch::has_room(but_last.len(), size), "{} records of {size} bytes", but_last.len());
        batch.records.iter().try_for_each(|record| self.push(record.key, record.value))
    }
}

/// The records up to the end or an error, and that error's reason.
fn read_all(mut source: impl Source) -> (Pairs, Option<Reason>) {
    let mut sink = Checked::default();
    let outcome = super::builtin::Identity::default().run(&mut source, &mut sink);
    (sink.0, outcome.err().map(|error| Failure::from(error).reason))
}

fn lines<'a>(stream: impl Read + Send + 'a, key: InputKey, lines: LineRules) -> PieceReader<'a> {
    PieceReader::of_stream(
        Box::new(stream),
        0,
        &InputRules { lines, key, marks_empty_value: false, skip_lines: 0, skips_bad_rows: false },
    )
}

/// Stretches of short, middling and long values, so that batches fill up both ways.
fn values_of_all_sizes() -> Vec<Vec<u8>> {
    let stretches = [(700, 0), (700, 3), (200, 1000), (3, 70_000), (300, 9)];
    let values =
        stretches.into_iter().flat_map(|(count, size)| (0..count).map(move |n| vec![b'a' + (n % 26) as u8; size]));
    values.collect()
}

#[test]
fn lines_come_in_bounded_batches_with_their_offsets() {
    let mut text = Vec::new();
    let mut expected = Pairs::new();
    for value in values_of_all_sizes() {
        expected.push((text.len().to_string().into_bytes(), value.clone()));
        text.extend(value);
        text.push(b'\n');
    }
    assert!(read_all(lines(&text[..], InputKey::Offset, LineRules::newlines(1 << 20))) == (expected, None));
}

#[test]
fn a_batch_of_lines_never_waits_for_more_input() {
    struct Silent;
    impl Read for Silent {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            panic!("this read would wait")
        }
    }
    let mut reader = lines(b"a\nb\nunfinished".chain(Silent), InputKey::None, LineRules::newlines(100));
    let batch = reader.next().unwrap().unwrap();
    assert_eq!(Vec::from_iter(batch.records.iter().map(|record| record.value)), [b"a", b"b"]);
}

#[test]
fn a_long_line_in_the_middle_of_a_batch_is_skipped_or_fails_in_its_turn() {
    let read = |text: &str, rules| {
        let (pairs, reason) = read_all(lines(text.as_bytes(), InputKey::None, rules));
        (String::from_utf8(pairs.into_iter().flat_map(|pair| pair.1).collect()).unwrap(), reason)
    };
    let skipping = LineRules { skip_from: Some(4), ..LineRules::newlines(100) };
    assert_eq!(read("a\nbb\nxxx\nc\n", skipping), ("abbc".into(), None));
    assert_eq!(read("a\nbb\nxxx\nc\n", LineRules::newlines(2)), ("abb".into(), Some(Reason::RecordTooLarge)));
}

#[test]
fn rows_come_in_bounded_batches_before_the_error_that_follows_them() {
    struct ThenBad(std::vec::IntoIter<Vec<u8>>);
    impl Rows for ThenBad {
        fn position(&self) -> super::formats::Position {
            unreachable!("batches do not ask for it")
        }

        fn next_row(&mut self, json: &mut Vec<u8>) -> io::Result<bool> {
            let row = self.0.next();
            json.extend(row.as_deref().unwrap_or(b"half a row"));
            row.map(|_| true).ok_or_else(|| Failure::new(Reason::BadInput, "bad").into())
        }
    }
    let mut rows = RowBatches::new(Box::new(ThenBad(values_of_all_sizes().into_iter())));
    let mut sink = Checked::default();
    while rows.advance().inspect(|&found| assert!(found, "the error was lost")).is_ok() {
        sink.push_batch(&rows.batch()).unwrap();
    }
    assert!(sink.0.into_iter().map(|pair| pair.1).eq(values_of_all_sizes()));
}

#[test]
fn a_merge_and_a_sorted_buffer_give_every_copy_in_bounded_batches() {
    let rng = &mut Rng::with_seed(1);
    let mut expected = Pairs::new();
    let mut run = |_| {
        let mut writer = RunWriter::new(Vec::new(), Default::default());
        for (index, value) in values_of_all_sizes().into_iter().enumerate() {
            let key = (index as u32 / 7).to_be_bytes();
            let copies = if rng.u8(..30) == 0 && value.len() <= 1000 { rng.u32(2..600) } else { 1 };
            writer.push(&key, &value, copies).unwrap();
            expected.extend(vec![(key.to_vec(), value); copies as usize]);
        }
        writer.end_segment().unwrap();
        let (bytes, segments) = writer.finish();
        Run { data: RunData::Memory(bytes.into()), widest_block: segments.widest_block, origin: Origin::Spill }
    };
    let runs: Vec<_> = (0..3).map(&mut run).collect();
    let mut buffer = SortBuffer::new(64 << 20);
    expected.iter().for_each(|(key, value)| buffer.push(0, key, value, 1));
    buffer.sort();
    expected.sort_by(|a, b| a.0.cmp(&b.0));

    let workspace = Workspace {
        memory: 8 << 20,
        scratch: "unused".into(),
        activity: Default::default(),
        spare: Default::default(),
    };
    assert!(read_all(Merge::open(runs.clone(), &workspace).unwrap()).0 == expected);
    assert!(read_all(buffer.sorted()).0 == expected);

    let mut groups = Groups::new(Merge::open(runs, &workspace).unwrap(), &Order::Bytes);
    groups.keep_folded();
    let mut folded = Checked::default();
    let mut copies = Vec::new();
    while let Some(batch) = groups.next().unwrap() {
        folded.push_batch(&batch).unwrap();
        copies.extend(batch.records.iter().map(|record| record.copies as usize));
    }
    assert_eq!([copies.len(), groups.records as usize], [3 * values_of_all_sizes().len(), expected.len()]);
    assert!(folded.0.iter().zip(copies).flat_map(|(pair, copies)| std::iter::repeat_n(pair, copies)).eq(&expected));
}

/// Gives records in batches of random sizes, some empty. Each overwrites the bytes of the one before.
struct Uneven {
    unread: std::vec::IntoIter<(Vec<u8>, Vec<u8>)>,
    current: Pairs,
    rng: Rng,
}

impl Uneven {
    fn new(pairs: Pairs, seed: u64) -> Self {
        Self { unread: pairs.into_iter(), current: Pairs::new(), rng: Rng::with_seed(seed) }
    }
}

impl Source for Uneven {
    fn next(&mut self) -> io::Result<Option<Batch<'_>>> {
        self.current.iter_mut().flat_map(|(key, value)| [key, value]).for_each(|bytes| bytes.fill(b'?'));
        let has_more = self.unread.len() > 0;
        self.current = self.unread.by_ref().take(self.rng.usize(..5)).collect();
        Ok(has_more.then(|| self.current.iter().map(|(key, value)| Record::new(key, value)).collect()))
    }
}

#[test]
fn a_reducer_sees_the_same_groups_wherever_batches_end_and_however_much_it_reads() {
    /// Joins as many values as the key's length.
    #[derive(Clone)]
    struct JoinSome;
    impl Reducer for JoinSome {
        fn reduce(&mut self, key: &[u8], values: &mut Values, task: &mut Task) -> steps::Result {
            let mut joined = Vec::new();
            for _ in key {
                joined.extend(values.next_value()?.unwrap_or_default());
            }
            task.emit(key, &joined)
        }
    }
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let mut pairs: Pairs = (0..rng.u8(..40)).map(|n| (vec![rng.u8(..2); rng.usize(..6)], vec![n])).collect();
        pairs.sort();
        let join = |group: &[(Vec<u8>, Vec<u8>)]| {
            let key = group[0].0.clone();
            let values = group.iter().take(key.len()).map(|pair| pair.1[0]).collect();
            (key, values)
        };
        let expected: Pairs = pairs.chunk_by(|a, b| a.0 == b.0).map(join).collect();

        let mut groups = Groups::new(Uneven::new(pairs.clone(), seed), &Order::Bytes);
        let mut output = Checked::default();
        steps::reducing(JoinSome).run(&mut groups, &mut output).unwrap();
        assert_eq!(output.0, expected, "seed {seed}");
        assert_eq!([groups.groups, groups.records], [expected.len() as u64, pairs.len() as u64], "seed {seed}");
    }
}

#[test]
fn words_come_in_order_and_in_bounded_batches_from_values_of_any_size() {
    let words: Vec<_> = values_of_all_sizes().into_iter().filter(|word| !word.is_empty()).collect();
    let expected: Pairs = words.iter().map(|word| (word.clone(), b"1".to_vec())).collect();
    for per_value in [1, 10, words.len()] {
        let values = words.chunks(per_value).map(|words| (Vec::new(), words.join(&b' '))).collect();
        let mut output = Checked::default();
        Words.run(&mut Uneven::new(values, 1), &mut output).unwrap();
        assert!(output.0 == expected, "{per_value}");
    }
}
