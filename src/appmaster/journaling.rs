//! Appends the scheduler's changes to the journal, many to an entry, while the scheduler goes on.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Notify, mpsc},
    time::{sleep, timeout},
};

use crate::{
    model::Change,
    store::journal::{Event, Journal, Result},
};

const MAX_BATCH: usize = 500;
/// How often an AppMaster with nothing to write looks for a successor.
pub const IDLE_CHECK: Duration = Duration::from_secs(3);
/// After the first few, appends keep this far apart, so that a large job's journal has few entries.
const PACE: Duration = Duration::from_millis(50);
const UNPACED_APPENDS: u64 = 50;

/// Both of its channels hold at most the changes that happen during one append.
pub struct JournalQueue {
    changes: mpsc::UnboundedSender<Change>,
    durable: mpsc::UnboundedReceiver<Vec<Change>>,
    hurry: Arc<Notify>,
}

impl JournalQueue {
    /// The future does the writing. It ends once the queue is dropped and all that was pushed is durable.
    pub fn open(journal: &mut Journal) -> (Self, impl Future<Output = Result<()>>) {
        let (changes, mut pushed) = mpsc::unbounded_channel();
        let (written, durable) = mpsc::unbounded_channel();
        let hurry = Arc::new(Notify::new());
        let queue = Self { changes, durable, hurry: hurry.clone() };
        let writing = async move {
            loop {
                let mut batch = Vec::new();
                match timeout(IDLE_CHECK, pushed.recv_many(&mut batch, MAX_BATCH)).await {
                    Err(_) => journal.check_still_owner().await?,
                    Ok(0) => return Ok(()),
                    Ok(count) => {
                        journal.append(batch.iter().cloned().map(Event::from).collect()).await?;
                        _ = written.send(batch);
                        if journal.len() > UNPACED_APPENDS && count < MAX_BATCH {
                            tokio::select! {
                                biased;
                                () = hurry.notified() => {}
                                () = sleep(PACE) => {}
                            }
                        }
                    }
                }
            }
        };
        (queue, writing)
    }

    pub fn push(&self, change: Change) {
        _ = self.changes.send(change);
    }

    /// Lets the next append go ahead without its pause.
    pub fn hurry(&self) {
        self.hurry.notify_one();
    }

    /// The next changes that have become durable, in order.
    pub async fn durable(&mut self) -> Option<Vec<Change>> {
        self.durable.recv().await
    }
}

impl Drop for JournalQueue {
    /// The run's decision is waiting for the last changes.
    fn drop(&mut self) {
        self.hurry();
    }
}
