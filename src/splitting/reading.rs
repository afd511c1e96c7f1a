//! Reads input files while a job is planned.

use std::{io, ops::Range, sync::Arc};

use super::files::scan;
use crate::{
    engine::{
        input::Bytestream,
        splits::{InputFile, Piece},
    },
    model::Failure,
    plan::Input,
    store::Store,
    worker::{
        reading::{Reading, Stored},
        split::name_the_file,
        transfer::ObjectReader,
    },
};

/// Enough for a header, or for a window of rows.
pub const SMALL_CHUNK: u64 = 64 << 10;

pub fn whole(file: &InputFile) -> (InputFile, Piece) {
    (file.clone(), Piece { file: 0, start: 0, length: file.size, head: true })
}

/// Calls `work` on a thread of its own. `chunk` is how much each request asks for.
pub async fn read<T: Send + 'static>(
    store: &Store,
    input: &Arc<Input>,
    piece: (InputFile, Piece),
    chunk: u64,
    work: impl for<'a> FnOnce(Reading<'a>, &Stored<'a>) -> io::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    let store = store.clone();
    let input = input.clone();
    scan(move |live| {
        let scratch = std::env::temp_dir();
        let open =
            |range: Range<u64>| Ok(Box::new(ObjectReader::open(&store, live, &piece.0, range, chunk)?) as Bytestream);
        let reading = Reading { input: &input, is_staged_by_0_1: false, scratch: &scratch, memory: 0 };
        work(reading, &Stored { piece: &piece, open: Arc::new(open) })
            .map_err(|error| name_the_file(&piece.0.url, error))
    })
    .await
}
