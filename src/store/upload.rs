//! Multipart uploads that cleanup can always find, because each is recorded in staging before it begins.

use std::collections::VecDeque;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use super::{ErrorKind, Location, Result, StoreError, UploadRef, client::encode, staging::Staging};
use crate::model::{AttemptId, PendingFile, sha256};

const PARTS_IN_FLIGHT: usize = 2;
const FIRST_PART_SIZE: usize = 8 << 20;
/// With this, S3's 10,000 parts hold 7.8 TiB, and the first 7.8 GiB need only small buffers.
const PARTS_OF_EACH_SIZE: usize = 1000;
const MAX_PARTS: usize = 10_000;

/// `uploads/<attempt>/<digest of the target>`.
#[derive(Serialize, Deserialize)]
pub struct UploadRecord {
    pub target: Location,
    /// `None` while the upload is being created.
    pub id: Option<String>,
}

pub fn part_size(target: &Location, index: usize) -> usize {
    match target.bucket() {
        Some(_) => FIRST_PART_SIZE << (index / PARTS_OF_EACH_SIZE),
        // Small enough to stay in the processor's cache on its way to the kernel.
        None => 1 << 20,
    }
}

pub struct Upload {
    staging: Staging,
    attempt: AttemptId,
    target: Location,
    id: String,
    size: u64,
    receipts: Vec<String>,
    in_flight: VecDeque<JoinHandle<Result<String>>>,
}

impl Upload {
    pub async fn begin(staging: &Staging, attempt: AttemptId, target: Location) -> Result<Self> {
        let digest = sha256(target.to_string().as_bytes());
        let record_at = staging.folder.join(format!("uploads/{attempt}/{}", &digest[..16]));
        let record = |id| encode(&UploadRecord { target: target.clone(), id });
        // A local upload is a file under `pending`, which cleanup finds without help.
        let needs_record = target.bucket().is_some();
        if needs_record {
            staging.store.put(&record_at, record(None)).await?;
        }
        let id = staging.store.begin_upload(&target, &staging.owner(attempt), &staging.folder.join("pending")).await?;
        if needs_record {
            staging.store.put(&record_at, record(Some(id.clone()))).await?;
        }
        let (receipts, in_flight) = (Vec::new(), VecDeque::new());
        Ok(Self { staging: staging.clone(), attempt, target, id, size: 0, receipts, in_flight })
    }

    /// How many parts have been sent or are on their way.
    pub fn parts(&self) -> usize {
        self.receipts.len() + self.in_flight.len()
    }

    /// Starts sending a part, once few enough are on their way.
    pub async fn send(&mut self, part: Bytes) -> Result<()> {
        if self.parts() == MAX_PARTS && self.target.bucket().is_some() {
            let message = format!("{} is too large for one object; use more tasks", self.target);
            return Err(StoreError::new(ErrorKind::Refused, message));
        }
        self.drain_to(PARTS_IN_FLIGHT - 1).await?;
        let (store, target, id) = (self.staging.store.clone(), self.target.clone(), self.id.clone());
        let (index, offset) = (self.parts(), self.size);
        self.size += part.len() as u64;
        self.in_flight.push_back(tokio::spawn(async move {
            store.put_part(UploadRef { target: &target, id: &id }, index, offset, part).await
        }));
        Ok(())
    }

    async fn drain_to(&mut self, count: usize) -> Result<()> {
        while self.in_flight.len() > count
            && let Some(part) = self.in_flight.pop_front()
        {
            self.receipts
                .push(part.await.map_err(|error| StoreError::new(ErrorKind::Unavailable, error.to_string()))??);
        }
        Ok(())
    }

    /// Leaves the upload for the commit to publish as `name`.
    pub async fn leave_pending(mut self, name: String) -> Result<PendingFile> {
        self.drain_to(0).await?;
        self.staging.store.sync_upload(UploadRef { target: &self.target, id: &self.id }).await?;
        let parts = self.receipts.drain(..).filter(|receipt| !receipt.is_empty()).collect();
        Ok(PendingFile { name, size: self.size, attempt: self.attempt, upload: self.id.clone(), parts })
    }

    pub async fn publish(mut self) -> Result<()> {
        self.drain_to(0).await?;
        let upload = UploadRef { target: &self.target, id: &self.id };
        self.staging.store.publish(upload, &self.receipts, &self.staging.owner(self.attempt), self.size).await
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.in_flight.iter().for_each(JoinHandle::abort);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_grow_to_hold_five_tebibytes_within_the_limits_of_s3() {
        let target = "s3://bucket/part".parse().unwrap();
        let sizes: Vec<_> = (0..MAX_PARTS).map(|index| part_size(&target, index)).collect();
        assert!(sizes.iter().all(|size| (5 << 20..=5 << 30).contains(size)));
        assert!(sizes.iter().sum::<usize>() > 5 << 40);
    }
}
