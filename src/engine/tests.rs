//! Seeded properties that span the engine's parts.

use std::{collections::BTreeSet, io};

use fastrand::Rng;

use super::{
    aggregate::Aggregate,
    collector::Collector,
    input::{InputKey, InputRules, PieceReader},
    lines::LineRules,
    merge::Merge,
    order::{Groups, Order},
    partition::{Layout, Partitioner},
    run::{Origin, Run, RunData, RunWriter, Segments},
    splits::{InputFile, Piece, Strategy, piece_of_lines, plan},
    *,
};

type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

impl Sink for Pairs {
    fn push(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        Vec::push(self, (key.to_vec(), value.to_vec()));
        Ok(())
    }
}

fn drain(mut source: impl Source) -> io::Result<Pairs> {
    let mut pairs = Pairs::new();
    builtin::Identity::default().run(&mut source, &mut pairs)?;
    Ok(pairs)
}

fn random_bytes(rng: &mut Rng, alphabet: &[u8], lengths: std::ops::Range<usize>) -> Vec<u8> {
    (0..rng.usize(lengths)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
}

fn workspace(memory: usize, scratch: &tempfile::TempDir) -> Workspace {
    Workspace { memory, scratch: scratch.path().into(), activity: Arc::default(), spare: Default::default() }
}

/// The offset and bytes of each record, found in one plain pass.
fn records_of(mut bytes: &[u8], delimiter: Option<&[u8]>) -> Pairs {
    let terminators = delimiter.map_or(vec![&b"\r\n"[..], b"\r", b"\n"], |delimiter| vec![delimiter]);
    let mut records = Pairs::new();
    let mut offset = 0;
    while !bytes.is_empty() {
        let terminator_at = |at: usize| Some((at, terminators.iter().find(|t| bytes[at..].starts_with(t))?.len()));
        let (length, width) = (0..bytes.len()).find_map(terminator_at).unwrap_or((bytes.len(), 0));
        records.push((offset.to_string().into_bytes(), bytes[..length].to_vec()));
        offset += length + width;
        bytes = &bytes[length + width..];
    }
    records
}

fn read_pieces(bytes: &[u8], pieces: &[Piece], delimiter: Option<Vec<u8>>) -> Pairs {
    let rules = InputRules {
        skips_bad_rows: false,
        lines: LineRules { delimiter, max_length: 100, skip_from: None },
        key: InputKey::Offset,
        marks_empty_value: false,
        skip_lines: 0,
    };
    let read = |piece| {
        let reader = PieceReader::open(piece, false, &rules, |range| Ok(Box::new(&bytes[range.start as usize..])));
        drain(reader.unwrap()).unwrap()
    };
    pieces.iter().flat_map(read).collect()
}

#[test]
fn splits_together_yield_each_record_exactly_once() {
    for seed in 0..20_000 {
        let rng = &mut Rng::with_seed(seed);
        let alphabet = &b"a\nb\r\0\xFF"[..rng.usize(1..=6)];
        let bytes = random_bytes(rng, alphabet, 0..60);
        let delimiter = rng.bool().then(|| random_bytes(rng, alphabet, 1..5));
        let size = rng.u64(1..20);
        let strategy = [Strategy::Packed(size), Strategy::Hadoop(size), Strategy::HadoopCombine(size)][rng.usize(..3)];
        let file = InputFile { url: "f".into(), size: bytes.len() as u64, ..InputFile::default() };
        let mut pieces = plan(&[file], strategy, 100).unwrap().concat();
        pieces.sort_by_key(|piece| piece.start);

        let expected = records_of(&bytes, delimiter.as_deref());
        assert_eq!(read_pieces(&bytes, &pieces, delimiter), expected, "seed {seed}");
    }
}

#[test]
fn an_empty_first_line_goes_to_one_nline_task_only() {
    let pieces = [piece_of_lines(0, 0..1), piece_of_lines(0, 1..4), piece_of_lines(0, 4..6)];
    for (piece, line) in pieces.iter().zip(records_of(b"\na\r\nbc", None)) {
        assert_eq!(read_pieces(b"\na\r\nbc", &[*piece], None), [line]);
    }
}

#[test]
fn collecting_is_a_stable_sort_within_each_partition_at_any_memory() {
    let scratch = tempfile::tempdir().unwrap();
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let layout = Layout { order: Order::Bytes, partitioner: Partitioner::Hash, partitions: rng.u32(1..5) };
        let shared = random_bytes(rng, b"x", 0..20);
        let mut pairs: Pairs = (0..rng.usize(..600))
            .map(|n| ([shared.clone(), random_bytes(rng, b"\0a\xFF", 0..6)].concat(), n.to_string().into_bytes()))
            .collect();
        let workspace = workspace(1 << rng.u32(11..17), &scratch);

        let mut collector = Collector::new(&layout, workspace.clone());
        pairs.iter().for_each(|(key, value)| collector.push(key, value).unwrap());
        let mut writer = RunWriter::new(Vec::new(), Arc::default());
        collector.finish(&mut writer).unwrap();
        let (bytes, segments) = writer.finish();

        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        for partition in 0..layout.partitions {
            let range = Segments::range(&segments.ends, partition as usize);
            let run = run_of(&bytes[range.start as usize..range.end as usize], &segments);
            let read = drain(Groups::new(Merge::open(vec![run], &workspace).unwrap(), &Order::Bytes)).unwrap();
            let own = pairs.iter().filter(|(key, _)| layout.partition(key, key) == partition);
            assert_eq!(read, own.cloned().collect::<Pairs>(), "seed {seed}");
        }
    }
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0, "spills are deleted");
}

#[test]
fn repeats_are_folded_and_come_back_in_their_order() {
    let scratch = tempfile::tempdir().unwrap();
    for (seed, memory) in [(1, 64 << 10), (2, 8 << 20)] {
        let rng = &mut Rng::with_seed(seed);
        let pair = |_| {
            let key = [&b"a".repeat(rng.usize(..17))[..], &random_bytes(rng, b"\0", 0..2)].concat();
            (key, if rng.u8(..20) == 0 { random_bytes(rng, b"\x001", 0..10) } else { b"1".to_vec() })
        };
        let mut pairs: Pairs = (0..80_000).map(pair).collect();
        let mut collector = Collector::new(&Layout::SINGLE, workspace(memory, &scratch));
        pairs.iter().for_each(|(key, value)| collector.push(key, value).unwrap());
        let read = drain(Groups::new(collector.merge(0).unwrap(), &Order::Bytes)).unwrap();
        assert!(collector.spilled_records() < 60_000, "{} were stored", collector.spilled_records());
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        assert!(read == pairs, "seed {seed}");
    }
}

fn run_of(bytes: &[u8], segments: &Segments) -> Run {
    Run { data: RunData::Memory(bytes.to_vec().into()), widest_block: segments.widest_block, origin: Origin::Spill }
}

#[test]
fn distinct_values_are_counted_exactly_when_they_outgrow_memory() {
    let scratch = tempfile::tempdir().unwrap();
    let rng = &mut Rng::with_seed(1);
    let values: Vec<_> = (0..5000).map(|_| rng.u32(..3000).to_string()).collect();
    let mut buffer = buffer::SortBuffer::new(1 << 20);
    values.iter().for_each(|value| buffer.push(0, b"UniqValueCount:k", value.as_bytes(), 1));

    let mut output = Pairs::new();
    let step = steps::reducing(Aggregate { combining: false, wraps: false, workspace: workspace(16 << 10, &scratch) });
    step.run(&mut Groups::new(buffer.sorted(), &Order::Bytes), &mut output).unwrap();

    let distinct = values.iter().collect::<BTreeSet<_>>().len();
    assert_eq!(output, [(b"k".to_vec(), distinct.to_string().into_bytes())]);
}
