//! Divides one input into splits, reading it where its format calls for that.

use std::{io, ops::Range};

use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    api::{InputFormat, InputSpec, JobSpec},
    engine::{
        codec::Codec,
        formats::{File, csv::Csv, parquet_in},
        input::Bytestream,
        lines::{LineReader, LineRules},
        splits::{self, InputFile, Piece, Split, Strategy},
    },
    model::Failure,
    store::Store,
    worker::{live::Live, rules, split::name_the_file, transfer::ObjectReader},
};

const CONCURRENT_FILES: usize = 4;
const CHUNK: u64 = 2 << 20;

/// `total` is the size of all the job's inputs. `None` if there would be more than `limit` splits.
pub async fn split(
    store: &Store,
    spec: &JobSpec,
    files: &[InputFile],
    total: u64,
    limit: usize,
) -> Result<Option<Vec<Split>>, Failure> {
    let (input, strategy) = (&spec.input, strategy(spec, total));
    let max_pieces = input.max_files_per_split.map_or(usize::MAX, |files| files as usize);
    let pack = |pieces: &mut dyn Iterator<Item = Piece>| splits::pack(pieces, strategy, max_pieces, limit).ok();
    match (input.format(), strategy) {
        (InputFormat::NLine, _) => split_by_lines(store, files, input, limit).await,
        (InputFormat::Csv | InputFormat::Parquet | InputFormat::WholeFile, Strategy::Packed(size)) => {
            let cuts = stream::iter(0..files.len()).map(|index| find_cuts(store, spec, &files[index], total, size));
            let cuts: Vec<_> = cuts.buffered(CONCURRENT_FILES).try_collect().await?;
            Ok(pack(
                &mut files
                    .iter()
                    .zip(0..)
                    .zip(cuts)
                    .flat_map(|((file, index), cuts)| splits::cut_at(file, index, cuts)),
            ))
        }
        _ => Ok(pack(&mut files.iter().zip(0..).flat_map(|(file, index)| splits::cut(file, index, strategy)))),
    }
}

fn strategy(spec: &JobSpec, total: u64) -> Strategy {
    let is_built_in = !spec.maps_run_user_code() && spec.input.format().is_plain();
    let (input, by_default) = (&spec.input, splits::default_split_size(total, is_built_in));
    let Some(hadoop) = &input.hadoop_splits else {
        return Strategy::Packed(input.split_size.map_or(by_default, |size| size.0));
    };
    if input.format() == InputFormat::Combine {
        return Strategy::HadoopCombine(hadoop.max_size.map_or(u64::MAX, |size| size.0));
    }
    let (min_size, block_size) = (hadoop.min_size.map_or(1, |size| size.0), hadoop.block_size.map(|size| size.0));
    let maps = hadoop.maps.unwrap_or(2) as u64;
    Strategy::Hadoop(splits::hadoop_split_size(total, maps, min_size, block_size.unwrap_or(32 << 20)))
}

async fn find_cuts(
    store: &Store,
    spec: &JobSpec,
    file: &InputFile,
    total: u64,
    size: u64,
) -> Result<Vec<u64>, Failure> {
    let format = spec.input.format();
    // Finding the rows of a CSV file takes a pass over it, which pays only if it would hold up the other tasks.
    let is_worth_a_pass =
        Codec::of_name(&file.url).is_none() && (spec.input.split_size.is_some() || file.size > total / 16);
    if file.size <= size || !(format == InputFormat::Parquet || format == InputFormat::Csv && is_worth_a_pass) {
        return Ok(Vec::new());
    }
    let (store, file, live) = (store.clone(), file.clone(), Live::new());
    let (input, dialect) = (rules::input(spec), rules::dialect(spec));
    let scan = move || {
        let open =
            |range: Range<u64>| Ok(Box::new(ObjectReader::open(&store, &live, &file, range, CHUNK)?) as Bytestream);
        let (source, whole) =
            (File { size: file.size, codec: None, open }, Piece { file: 0, start: 0, length: file.size, head: true });
        let cuts = match format {
            InputFormat::Csv => Csv::open(source, &whole, &input, dialect).and_then(|csv| csv.cuts(size)),
            _ => parquet_in::cuts(&source, size),
        };
        cuts.map_err(|error| name_the_file(&file.url, error))
    };
    Ok(tokio::task::spawn_blocking(scan).await.map_err(io::Error::other)??)
}

async fn split_by_lines(
    store: &Store,
    files: &[InputFile],
    input: &InputSpec,
    limit: usize,
) -> Result<Option<Vec<Split>>, Failure> {
    let (store, files, live) = (store.clone(), files.to_vec(), Live::new());
    // Only where lines end matters, so each is skipped rather than held.
    let rules = LineRules { skip_from: Some(1), ..LineRules::newlines(1 << 20) };
    let per_split = input.lines_per_split.unwrap_or(1) as usize;
    let scan = move || -> io::Result<_> {
        let mut splits = Vec::new();
        for (file, index) in files.iter().zip(0..) {
            let mut lines = LineReader::new(ObjectReader::open(&store, &live, file, 0..file.size, 1 << 20)?, 0, &rules);
            while lines.position() < file.size {
                let start = lines.position();
                let mut count = 0;
                while count < per_split && lines.advance()?.is_some() {
                    count += 1;
                }
                if splits.len() == limit {
                    return Ok(None);
                }
                splits.push(vec![splits::piece_of_lines(index, start..lines.position())]);
            }
        }
        Ok(Some(splits))
    };
    Ok(tokio::task::spawn_blocking(scan).await.map_err(io::Error::other)??)
}
