//! Refuses input folders whose markers show that they are unfinished, or that they hold more than live data.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, PoisonError},
};

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::{
    CONCURRENT_REQUESTS,
    rules::{Rules, up_to_table},
    walk::Found,
};
use crate::{
    model::{Failure, Reason},
    store::{
        Listing, Location, Result, Store,
        client::if_allowed,
        glob::{self, Component},
        output::{COMMITTING, PublishedFile, SUCCESS, Success},
    },
};

const TEMPORARY: &str = "_temporary";
/// The folder by which each kind of table is known.
const TABLE_LOGS: [(&str, &str); 3] = [("_delta_log", "Delta"), (".hoodie", "Hudi"), ("metadata", "Iceberg")];

/// What a folder holds besides data.
#[derive(Clone, Copy, Default)]
pub struct Signs {
    /// The size of its `_SUCCESS`.
    pub success: Option<u64>,
    is_committing: bool,
    has_temporary: bool,
    /// Whether the folder may have each of [`TABLE_LOGS`].
    may_have_log: [bool; 3],
}

impl Signs {
    pub fn of(listing: &Listing) -> Self {
        let size_of = |name| listing.objects.iter().find(|it| it.location.name() == name).map(|it| it.size);
        let has_folder = |name| listing.folders.iter().any(|folder| folder.name() == name);
        Self {
            success: size_of(SUCCESS),
            is_committing: size_of(COMMITTING).is_some(),
            has_temporary: has_folder(TEMPORARY),
            may_have_log: TABLE_LOGS.map(|(name, _)| has_folder(name)),
        }
    }

    /// Asks for each marker by name, in a folder that was not listed and may be too large to list.
    async fn probe(store: &Store, folder: &Location) -> Result<Self> {
        let [success, committing, temporary] = [SUCCESS, COMMITTING, TEMPORARY].map(|name| folder.join(name));
        let (success, committing, temporary) =
            futures::join!(store.head(&success), store.head(&committing), store.first_page(&temporary));
        let success = if_allowed(success)?.map(|marker| marker.size);
        let committing = if_allowed(committing)?;
        let has_temporary = if_allowed(temporary)?.exists;
        Ok(Self { success, is_committing: committing.is_some(), has_temporary, may_have_log: [true; 3] })
    }
}

/// The answers about each folder, so that many paths into one table ask about it once.
struct Answers<T>(Mutex<BTreeMap<Location, Arc<OnceCell<T>>>>);

impl<T: Clone> Answers<T> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    async fn about(&self, folder: &Location, question: impl Future<Output = Result<T>>) -> Result<T> {
        let answer = self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(folder.clone()).or_default().clone();
        answer.get_or_try_init(|| question).await.cloned()
    }
}

/// Checks the paths of one input.
pub struct Inspector<'a> {
    store: &'a Store,
    rules: Rules,
    is_parquet: bool,
    signs: Answers<Signs>,
    tables: Answers<Option<&'static str>>,
    vouched_for: Answers<Arc<[PublishedFile]>>,
}

impl<'a> Inspector<'a> {
    pub fn new(store: &'a Store, rules: Rules, is_parquet: bool) -> Self {
        Self { store, rules, is_parquet, signs: Answers::new(), tables: Answers::new(), vouched_for: Answers::new() }
    }

    /// `found` is what `components` lead to, with its files in order.
    pub async fn check(&self, components: &[Component], found: &Found) -> Result<(), Failure> {
        let names_one_file = components.iter().all(|name| name.literal().is_some());
        // A file that is named is whole by itself, unless it is one of several parts.
        let files = found.files.iter().filter(|file| !names_one_file || file.location.name().starts_with("part-"));
        let entered = found.folders.iter().chain(&found.searched).cloned();
        let read: BTreeSet<_> = files.map(|file| file.location.parent()).chain(entered).collect();
        let in_tables: BTreeSet<_> = read.iter().flat_map(up_to_table).collect();
        let mut folders: BTreeSet<_> = in_tables.iter().chain(found.signs.keys()).cloned().collect();
        if self.is_parquet && !found.signs.is_empty() {
            // An Iceberg table has `data` beside `metadata`.
            folders.extend(in_tables.iter().filter(|folder| folder.name() == "data").map(Location::parent));
        }
        let looks = stream::iter(folders).map(|folder| async move {
            let signs = match found.signs.get(&folder) {
                Some(signs) => *signs,
                None => self.signs.about(&folder, Signs::probe(self.store, &folder)).await?,
            };
            Ok::<_, Failure>((folder, signs))
        });
        let all_signs: &BTreeMap<_, _> = &looks.buffered(CONCURRENT_REQUESTS).try_collect().await?;
        let checks = stream::iter(Vec::from_iter(all_signs.keys().cloned())).map(|folder| {
            let holds_data = in_tables.contains(&folder);
            async move { self.check_folder(&folder, holds_data, components, found, all_signs).await }
        });
        checks.buffered(CONCURRENT_REQUESTS).try_collect().await
    }

    async fn check_folder(
        &self,
        folder: &Location,
        holds_data: bool,
        components: &[Component],
        found: &Found,
        all_signs: &BTreeMap<Location, Signs>,
    ) -> Result<(), Failure> {
        let refuse = |message: String| Err(Failure::new(Reason::BadInput, message));
        let unfinished = |why: String, remedy: Location| {
            refuse(format!(
                "the input {folder} is unfinished: {why}; finish the job that writes it, or set input.waitForSuccess; \
                 if the data is as it should be, delete {remedy}"
            ))
        };
        let signs = all_signs[folder];
        // Whoever names a table's files one by one has taken them from its log.
        if self.is_parquet
            && !found.signs.is_empty()
            && let Some(kind) = self.tables.about(folder, self.kind_of_table(folder, signs)).await?
        {
            return refuse(format!(
                "{folder} is a table of {kind}, whose folder also holds deleted and replaced rows; \
                 export it as plain Parquet, or name its live files in input.paths"
            ));
        }
        if signs.is_committing {
            return unfinished("a run of kmr is committing to it, or failed to".into(), folder.join(COMMITTING));
        }
        if holds_data && signs.has_temporary && signs.success.is_none() {
            return unfinished(format!("it has {TEMPORARY} and no {SUCCESS}"), folder.join(TEMPORARY));
        }
        if signs.success.is_some_and(|size| size > 0) {
            let listed = self.vouched_for.about(folder, self.listed_in_success(folder)).await?;
            if let Some(name) = self.first_mismatch(folder, &listed, components, found, all_signs) {
                return unfinished(
                    format!("its {SUCCESS} lists {name}, which is missing or has another size"),
                    folder.join(SUCCESS),
                );
            }
        }
        Ok(())
    }

    async fn kind_of_table(&self, folder: &Location, signs: Signs) -> Result<Option<&'static str>> {
        for ((log, kind), _) in TABLE_LOGS.into_iter().zip(signs.may_have_log).filter(|(_, may_have)| *may_have) {
            let entries = if_allowed(self.store.first_page(&folder.join(log)).await)?;
            let is_icebergs = |name: &str| name.contains(".metadata.json") || name.ends_with("-m0.avro");
            let is_log = match kind {
                "Iceberg" => entries.objects.iter().any(|entry| is_icebergs(entry.location.name())),
                _ => entries.exists,
            };
            if is_log {
                return Ok(Some(kind));
            }
        }
        Ok(None)
    }

    /// The files that the folder's `_SUCCESS` lists, in name order. Empty if another tool wrote the marker.
    async fn listed_in_success(&self, folder: &Location) -> Result<Arc<[PublishedFile]>> {
        Ok(if_allowed(Success::find(self.store, folder).await)?.map(|success| success.files).unwrap_or_default().into())
    }

    /// The first file that the path would read, and that is not as `_SUCCESS` lists it.
    fn first_mismatch(
        &self,
        folder: &Location,
        listed: &[PublishedFile],
        components: &[Component],
        found: &Found,
        all_signs: &BTreeMap<Location, Signs>,
    ) -> Option<String> {
        let size_of = |at: &Location| {
            found.files.binary_search_by(|file| file.location.cmp(at)).ok().map(|index| found.files[index].size)
        };
        let links: BTreeMap<_, _> = found.real_places.iter().map(|(link, real)| (real, link)).collect();
        // Most paths into a large table read one partition of it.
        let (fixed, _) = glob::fixed_part(folder, components);
        let prefix = fixed.below(folder).unwrap_or_default();
        let candidates = listed[listed.partition_point(|file| *file.name < *prefix)..].iter();
        let mut candidates = candidates.take_while(|file| file.name.starts_with(prefix));
        let mismatch = candidates.find(|file| {
            let at = folder.join(&file.name);
            let size = size_of(&at).or_else(|| size_of(links.get(&at.resolved())?));
            // A later job may have rewritten one subfolder, and then that subfolder's own `_SUCCESS` counts.
            let between = std::iter::successors(Some(at.parent()), |below| Some(below.parent()));
            let mut between = between.take_while(|below| below.key().len() > folder.key().len());
            size != Some(file.size)
                && self.rules.reads(components, &Vec::from_iter(at.key().split('/')))
                && !between.any(|below| all_signs.get(&below).is_some_and(|signs| signs.success.is_some()))
        });
        mismatch.map(|file| file.name.clone())
    }
}
