//! The large files that commands upload for jobs, which a spec names as `<root>/_files/<sha256>`.
//!
//! The user who uploads one may not have the namespace's key, and the spec must stay the same from one submission to
//! the next. So the file's digest is its key: the object has a name derived from the digest, and only those who have
//! the spec can find and open it.

use std::io::Read;

use bytes::Bytes;

use crate::{
    model::{SEAL_LENGTH, SealingKey},
    store::{ErrorKind, Location, Object, Result, Store, StoreError, UploadRef, staging::CHUNK},
};

pub const FOLDER: &str = "_files";
const OWNER: &str = "kmr-ship";
const SEALED_CHUNK: u64 = CHUNK + SEAL_LENGTH as u64;

pub struct ShippedFile {
    pub location: Location,
    key: SealingKey,
}

impl ShippedFile {
    /// `None` unless `url` has the form of a shipped file's.
    pub fn named(url: &Location) -> Option<Self> {
        let digest: SealingKey = url.name().parse().ok()?;
        let location = url.parent().join(format!("sealed-{}", digest.derive("name").to_hex()));
        (url.bucket().is_some() && url.parent().name() == FOLDER).then(|| Self { location, key: digest.derive("key") })
    }

    pub async fn upload(&self, store: &Store, file: impl Read, size: u64) -> std::io::Result<()> {
        let id = store.begin_upload(&self.location, OWNER, &self.location).await?;
        let upload = UploadRef { target: &self.location, id: &id };
        let sent = self.send(store, upload, file, size).await;
        if sent.is_err() {
            drop(store.abort_upload(upload).await);
        }
        sent
    }

    async fn send(&self, store: &Store, upload: UploadRef<'_>, mut file: impl Read, size: u64) -> std::io::Result<()> {
        let count = size.div_ceil(CHUNK).max(1);
        let mut receipts = Vec::new();
        for index in 0..count {
            let mut chunk = vec![0; CHUNK.min(size - index * CHUNK) as usize];
            file.read_exact(&mut chunk)?;
            let part = self.key.seal(&chunk_name(index, count), &chunk);
            receipts.push(store.put_part(upload, index as usize, index * SEALED_CHUNK, part.into()).await?);
        }
        Ok(store.publish(upload, &receipts, OWNER, size + count * SEAL_LENGTH as u64).await?)
    }

    pub(in crate::store) fn chunks(object: &Object) -> u64 {
        object.size.div_ceil(SEALED_CHUNK)
    }

    pub(in crate::store) async fn read_chunk(&self, store: &Store, object: &Object, index: u64) -> Result<Bytes> {
        let start = index * SEALED_CHUNK;
        let range = start..object.size.min(start + SEALED_CHUNK);
        let sealed = store.read(&self.location, range, Some(&object.version)).await?;
        self.key.open(&chunk_name(index, Self::chunks(object)), &sealed).map(Bytes::from).map_err(|_| {
            let message = format!("{} was altered; delete it, and submit the job again", self.location);
            StoreError::new(ErrorKind::Unreadable, message)
        })
    }
}

fn chunk_name(index: u64, count: u64) -> String {
    format!("{index} of {count}")
}
