//! Objects as `Read` and `Write`, with the network working ahead of the thread that uses them.

use std::{
    collections::VecDeque,
    io::{self, Read, Write},
    ops::Range,
    path::Path,
    sync::Arc,
};

use bytes::{Buf, Bytes};
use tokio::task::JoinHandle;

use super::{
    fetch::read_staged,
    live::Live,
    transfer_sizes::{PIECES_HELD, TransferSizes},
};
use crate::{
    engine::splits::InputFile,
    model::{AttemptId, Failure, KeptFile, ObjectId, PendingFile, Reason},
    store::{
        ErrorKind, Location, Store, StoreError, buffers,
        fs::OpenFile,
        in_memory::Draft,
        staging::Staging,
        upload::{Upload, part_size_for},
    },
};

/// Past the wanted range, only the rest of one record is needed.
const FIRST_OVERRUN: u64 = 64 << 10;
/// A local file has no latency to hide, and this much stays in the processor's cache.
const LOCAL_CHUNK: u64 = 512 << 10;

type Request = JoinHandle<io::Result<Bytes>>;

/// Reads an input file from some offset to its end, or a piece of a result.
pub struct ObjectReader<'a>(Reader<'a>);

enum Reader<'a> {
    Requests(Requests<'a>),
    /// The kernel reads a local file ahead by itself.
    File {
        file: OpenFile,
        unread: Range<u64>,
        live: &'a Live,
    },
}

struct Requests<'a> {
    live: &'a Live,
    /// Asks the store for a range.
    request: Box<dyn Fn(Range<u64>) -> Request + Send + 'a>,
    /// Nothing past this offset is read.
    end: u64,
    chunk: u64,
    pieces_held: usize,
    /// What is sure to be needed and is not yet asked for.
    wanted: Range<u64>,
    overrun: u64,
    on_their_way: VecDeque<Request>,
    current: Bytes,
}

impl<'a> ObjectReader<'a> {
    /// It reads only the version that the file had when it was listed.
    pub fn open(
        store: &'a Store,
        live: &'a Live,
        file: &InputFile,
        wanted: Range<u64>,
        chunk: u64,
    ) -> io::Result<Self> {
        let location: Location = file.url.parse().map_err(io::Error::other)?;
        if location.bucket().is_none() && wanted.end.min(file.size).saturating_sub(wanted.start) > LOCAL_CHUNK {
            let unread = wanted.start..file.size;
            let file = store.open_file(&location, &file.version).map_err(|error| blame_input(&location, error))?;
            return Ok(Self(Reader::File { file, unread, live }));
        }
        let chunk = chunk_for(&location, chunk);
        let object = Arc::new((location, file.version.clone()));
        let request = move |range| {
            let store = store.clone();
            let object = object.clone();
            live.spawn(async move {
                let (location, version) = &*object;
                store.read(location, range, Some(version)).await.map_err(|error| blame_input(location, error).into())
            })
        };
        let wanted = wanted.start..wanted.end.saturating_add(FIRST_OVERRUN).min(file.size);
        Ok(Self::start(live, Box::new(request), wanted, file.size, chunk))
    }

    /// For a reader that has the attempt's memory for transfers to itself.
    pub fn further_ahead(mut self, sizes: TransferSizes) -> Self {
        if let Reader::Requests(requests) = &mut self.0 {
            requests.pieces_held = sizes.pieces_held(requests.chunk);
            requests.ask_ahead();
        }
        self
    }

    pub fn of_staged(staging: &'a Staging, live: &'a Live, object: ObjectId, wanted: Range<u64>, chunk: u64) -> Self {
        let request = move |range| {
            let staging = staging.clone();
            live.spawn(async move { read_staged(&staging, object, range).await })
        };
        Self::start(live, Box::new(request), wanted.clone(), wanted.end, chunk_for(&staging.object(object), chunk))
    }

    fn start(
        live: &'a Live,
        request: Box<dyn Fn(Range<u64>) -> Request + Send + 'a>,
        wanted: Range<u64>,
        end: u64,
        chunk: u64,
    ) -> Self {
        let mut reader = Requests {
            live,
            request,
            end,
            chunk,
            pieces_held: PIECES_HELD as usize,
            wanted,
            overrun: FIRST_OVERRUN,
            on_their_way: VecDeque::new(),
            current: Bytes::new(),
        };
        reader.ask_ahead();
        Self(Reader::Requests(reader))
    }
}

impl Read for ObjectReader<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        match &mut self.0 {
            Reader::Requests(requests) => requests.read(into),
            Reader::File { file, unread, live } => {
                let length = (unread.end - unread.start).min(into.len() as u64) as usize;
                let count =
                    file.read_at(&mut into[..length], unread.start).map_err(|error| blame_input(&file.at, error))?;
                unread.start += count as u64;
                live.activity.note().map(|()| count)
            }
        }
    }
}

impl Requests<'_> {
    fn ask_ahead(&mut self) {
        while self.on_their_way.len() < self.pieces_held && !self.wanted.is_empty() {
            let range = self.wanted.start..self.wanted.end.min(self.wanted.start + self.chunk);
            self.wanted.start = range.end;
            self.on_their_way.push_back((self.request)(range));
        }
    }
}

fn chunk_for(place: &Location, chunk: u64) -> u64 {
    if place.bucket().is_some() { chunk } else { chunk.min(LOCAL_CHUNK) }
}

impl Read for Requests<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.current.is_empty() {
            self.current = Bytes::new();
            if self.on_their_way.is_empty() && self.wanted.is_empty() {
                self.overrun = (self.overrun * 2).min(self.chunk);
                self.wanted.end = self.end.min(self.wanted.end + self.overrun);
            }
            self.ask_ahead();
            let Some(next) = self.on_their_way.pop_front() else { return Ok(0) };
            self.current = self.live.wait(next)??;
        }
        let count = into.len().min(self.current.len());
        self.current.copy_to_slice(&mut into[..count]);
        // A slow program may take minutes over one chunk.
        self.live.activity.note().map(|()| count)
    }
}

impl Drop for Requests<'_> {
    fn drop(&mut self) {
        self.on_their_way.iter().for_each(JoinHandle::abort);
    }
}

pub fn blame_input(input: &Location, error: StoreError) -> Failure {
    match error.kind {
        ErrorKind::Changed | ErrorKind::NotFound => Failure::new(
            Reason::InputChanged,
            format!("the input {input} was changed or deleted while the job ran; rerun the job once it is stable"),
        ),
        _ => error.into(),
    }
}

/// The requests that begin an upload, which must not outlast their attempt.
struct Beginning(JoinHandle<Result<Upload, StoreError>>);

impl Drop for Beginning {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Writes an object, which stays invisible until it is finished one way or the other.
pub struct ObjectWriter<'a> {
    staging: &'a Staging,
    attempt: AttemptId,
    target: Location,
    part_size: usize,
    /// The part that is being filled, and those on their way.
    parts_held: usize,
    beginning: Option<Beginning>,
    live: &'a Live,
    /// All that has been written, for as long as the object is to stay in memory.
    draft: Option<Draft>,
    upload: Option<Upload>,
    part: Vec<u8>,
    size: u64,
}

impl<'a> ObjectWriter<'a> {
    pub fn new(
        staging: &'a Staging,
        attempt: AttemptId,
        target: Location,
        expected_size: u64,
        sizes: TransferSizes,
        live: &'a Live,
    ) -> Self {
        let part_size = part_size_for(&target, expected_size, sizes.for_object(expected_size));
        // A local file takes one write at a time.
        let parts_held =
            if target.bucket().is_some() { sizes.pieces_held(part_size as u64) } else { PIECES_HELD as usize };
        Self {
            staging,
            attempt,
            part_size,
            parts_held,
            beginning: None,
            draft: staging.store.draft_in_memory(&target, expected_size),
            target,
            live,
            upload: None,
            part: Vec::new(),
            size: 0,
        }
    }

    /// Makes the three requests that begin an upload while the caller works, if `size` bytes are going to need one.
    pub fn prepare_for(&mut self, size: u64) {
        let needs_upload = size > 2 * self.part_size() && self.target.bucket().is_some() && self.draft.is_none();
        if needs_upload && self.beginning.is_none() {
            let staging = self.staging.clone();
            let attempt = self.attempt;
            let target = self.target.clone();
            self.beginning =
                Some(Beginning(self.live.spawn(async move { Upload::begin(&staging, attempt, target).await })));
        }
    }

    /// How much has been written.
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn part_size(&self) -> u64 {
        self.part_size as u64
    }

    /// Makes the whole object of the one that `kept` was published as, if that is still there. Returns whether it did.
    pub fn copy_inside_the_store(&mut self, kept: &KeptFile) -> io::Result<bool> {
        let source = kept.url.parse::<Location>().ok().filter(|_| self.target.bucket().is_some());
        let Some(source) = source.filter(|source| source.cloud() == self.target.cloud()) else { return Ok(false) };
        let mut upload = self.live.wait(Upload::begin(self.staging, self.attempt, self.target.clone()))?;
        let on_progress = || _ = self.live.activity.note();
        let copying = upload.copy(&source, kept.size, kept.part_size, &kept.receipts, on_progress);
        let is_copied = self.live.wait(async { io::Result::Ok(copying.await) })?;
        self.upload = Some(upload);
        Ok(is_copied)
    }

    /// Makes the whole object of `file` by moving that, if both are on one file system. Returns whether it did.
    pub fn take_file(&mut self, file: &Path) -> io::Result<bool> {
        let upload = self.live.wait(Upload::begin(self.staging, self.attempt, self.target.clone()))?;
        Ok(self.upload.insert(upload).take_file(file))
    }

    fn send_part(&mut self) -> io::Result<Upload> {
        let mut upload = match (self.upload.take(), self.beginning.take()) {
            (Some(upload), _) => upload,
            (None, Some(mut beginning)) => self.live.wait(&mut beginning.0)??,
            (None, None) => self.live.wait(Upload::begin(self.staging, self.attempt, self.target.clone()))?,
        };
        // An upload needs one part, even if that is empty.
        if !self.part.is_empty() || upload.parts() == 0 {
            self.live.wait(upload.send(buffers::lend(std::mem::take(&mut self.part)), self.parts_held - 1))?;
        }
        Ok(upload)
    }

    /// Leaves it for the commit to publish as `name`.
    pub fn leave_pending(mut self, name: String) -> io::Result<PendingFile> {
        self.live.wait(self.send_part()?.leave_pending(name))
    }

    pub fn publish(mut self) -> io::Result<()> {
        if let Some(draft) = self.draft {
            draft.publish();
            return Ok(());
        }
        if self.upload.is_none() && self.beginning.is_none() && self.target.bucket().is_some() {
            return self.live.wait(self.staging.store.put(&self.target, buffers::lend(self.part)));
        }
        self.live.wait(self.send_part()?.publish())
    }
}

impl Write for ObjectWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.draft.as_mut().is_some_and(|draft| draft.append(bytes)) {
            self.size += bytes.len() as u64;
            return Ok(bytes.len());
        }
        if let Some(too_large) = self.draft.take() {
            self.size = 0;
            self.write_all(too_large.content())?;
        }
        let size = self.part_size;
        let count = bytes.len().min(size - self.part.len());
        if self.part.capacity() == 0 {
            self.part = buffers::take(size);
        }
        self.part.extend_from_slice(&bytes[..count]);
        self.size += count as u64;
        if self.part.len() == size {
            self.upload = Some(self.send_part()?);
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
