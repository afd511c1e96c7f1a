//! Deletes what has expired in a scope, and nothing that a run is using. It needs no key, and may be repeated.

use std::collections::BTreeSet;

use futures::TryStreamExt;

use super::{FRESH, Kept, LAST_RUN, index::Document};
use crate::{
    model::{KeptName, Millis, now},
    store::{Depth, ErrorKind, Location, Result, StoreError},
};

/// A job can write to its scope, so this bounds what the operator holds.
const MAX_OBJECTS: usize = 1_000_000;
const CLEARING_TRIES: usize = 3;

/// What is left after a sweep.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub size: u64,
    pub next_expiry: Option<Millis>,
}

#[derive(Default)]
struct Needs {
    objects: BTreeSet<KeptName>,
    usage: Usage,
    has_entries: bool,
    spent: Vec<Location>,
}

impl Kept {
    /// The order of its requests matters. A run marks itself before it writes an object, and has written its entries
    /// by the time that it ends. So each folder in the first listing is a live run's, or has its entries in the index.
    pub async fn sweep(&self) -> Result<Usage> {
        let objects = self.scope.objects();
        let folders = self.store.list(&objects).await?.folders;
        // Read before the horizon, or what expired between the two would be neither deleted nor due for a later sweep.
        let now = now();
        let live = self.live_runs().await?;
        let take_in = |needs: &mut Needs, at, document: Option<Document>| {
            let Some(document) = document.filter(|document| document.expires > live.horizon) else {
                return needs.spent.push(at);
            };
            needs.has_entries = true;
            for (expires, names) in document.objects.into_iter().filter(|(expires, _)| *expires > live.horizon) {
                needs.objects.extend(names.into_iter().take(MAX_OBJECTS - needs.objects.len()));
                let coming = Some(expires).filter(|&expires| expires > now);
                needs.usage.next_expiry = needs.usage.next_expiry.into_iter().chain(coming).min();
            }
        };
        let mut needs = self.fold_documents(take_in).await?;
        if needs.objects.len() == MAX_OBJECTS {
            let message =
                format!("{} holds over {MAX_OBJECTS} objects; clear it with `kmr cache clear`", self.folder());
            return Err(StoreError::new(ErrorKind::TooLarge, message));
        }
        for folder in &folders {
            let is_live = live.folders.contains(folder.name());
            let is_needed = |at: &Location| {
                is_live
                    || at.below(&objects).and_then(|it| it.parse().ok()).is_some_and(|it| needs.objects.contains(&it))
            };
            let mut pages = self.store.pages(folder, Depth::Deep);
            while let Some(page) = pages.try_next().await? {
                let (needed, spent): (Vec<_>, Vec<_>) =
                    page.objects.into_iter().partition(|it| is_needed(&it.location));
                needs.usage.size += needed.iter().map(|object| object.size).sum::<u64>();
                self.store.delete(&Vec::from_iter(spent.into_iter().map(|object| object.location))).await?;
            }
            if !is_live {
                self.store.remove_empty_folders(&[folder.join("pending"), folder.clone()]).await?;
            }
        }
        let is_unused = !needs.has_entries && live.folders.is_empty();
        needs.spent.extend(live.markers_of_dead);
        needs.spent.extend([FRESH, LAST_RUN].map(|name| self.folder().join(name)).into_iter().filter(|_| is_unused));
        self.store.delete(&needs.spent).await?;
        if is_unused {
            let own = ["objects", "index", "runs"].map(|name| self.folder().join(name));
            self.store.remove_empty_folders(&[&own[..], std::slice::from_ref(self.folder())].concat()).await?;
        }
        self.store.delete_old_versions(self.folder()).await.map(|()| needs.usage)
    }

    /// Forgets all tasks, and deletes their objects. A run that is going on keeps its own, and makes the others again.
    pub async fn clear(&self) -> Result<Usage> {
        let mut further_tries = 1..CLEARING_TRIES;
        loop {
            self.store.delete_folder(&self.folder().join("index")).await?;
            let usage = self.sweep().await?;
            // A document that landed late has made the sweep spare its objects.
            if usage.next_expiry.is_none() || further_tries.next().is_none() {
                return Ok(usage);
            }
        }
    }
}
