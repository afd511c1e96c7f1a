//! A scope's index and its sweep, and the files that runs share.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::*;
use crate::{
    model::{Digest, Keepable, KeptTask, Millis, ObjectId, SealingKey, TaskOutput, now},
    store::{
        ErrorKind,
        kept::{Entry, Kept, Scope, StagedReuse},
        sealed::{StagingKey, shipped},
        staging::FileSource,
    },
};

const DAY: Millis = 24 * 3_600_000;

fn store_with(memory: &Memory, key: &SealingKey) -> Store {
    store_on(memory).with_key(Some(StagingKey::Namespace(key.clone())))
}

async fn run_in_scope(store: Store, name: &str) -> (Staging, Kept) {
    let scope = Scope::at(Scope::folder_in(&at("s3://b/_kmr"), "n", "scope"), &store);
    let store = store.keeping_in(Some(&StagedReuse { scope, is_fresh: false, versions: Default::default() }));
    let staging = Run::staged(store, name, "s3://b/_kmr", &[]).await.staging;
    let kept = staging.kept().unwrap();
    staging.store.put(&staging.journal_entry(0), "{}".into()).await.unwrap();
    kept.enter(&staging).await.unwrap();
    (staging, kept)
}

async fn end(run: &Staging) {
    run.store.put(&run.history(), "{}".into()).await.unwrap();
}

/// Returns the entry of a task, and where its object is. The test puts that there.
fn task(run: &Staging, number: u32) -> (Entry, Location) {
    let name = run.new_kept_name().unwrap();
    let keepable = Keepable { objects: vec![(name, 4)], ..Keepable::default() };
    let output = TaskOutput { heaviest_keys: vec![("private".into(), 1)], ..TaskOutput::default() };
    let entry = Entry::new(Digest::of(&number), Digest::default(), KeptTask::new(output, keepable, 0), DAY);
    (entry, run.object(ObjectId { attempt: attempt("m-000000"), kept: Some(name) }))
}

async fn keep(run: &Staging, number: u32, expires: Millis) -> Location {
    let (mut entry, object) = task(run, number);
    entry.expires = expires;
    run.store.put(&object, "data".into()).await.unwrap();
    run.kept().unwrap().add(vec![entry]).await.unwrap();
    object
}

fn names_below(memory: &Memory, folder: &str) -> Vec<String> {
    memory.contents().objects.keys().filter_map(|it| it.below(&at(folder))).map(str::to_owned).collect()
}

#[tokio::test(start_paused = true)]
async fn a_hundred_thousand_tasks_are_found_with_a_few_requests() {
    let memory = Memory::default();
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = memory.behind({
        let requests = requests.clone();
        move |_, _, _| {
            requests.fetch_add(1, Relaxed);
            None
        }
    });
    let (run, kept) = run_in_scope(store_with(&counted, &SealingKey::generate()), "a").await;
    let (entries, objects): (Vec<_>, Vec<_>) = (0..100_000).map(|number| task(&run, number)).unzip();
    memory.contents().objects.extend(objects.into_iter().map(|object| (object, "data".into())));
    kept.add(entries).await.unwrap();
    requests.store(0, Relaxed);
    assert_eq!(kept.load().await.unwrap().len(), 100_000);
    // A real store also takes one for each thousand names that it lists.
    assert!(requests.load(Relaxed) < 10, "{requests:?}");
}

#[tokio::test(start_paused = true)]
async fn only_whole_tasks_that_have_not_expired_are_found_and_only_with_the_key() {
    let memory = Memory::default();
    let (run, kept) = run_in_scope(store_with(&memory, &SealingKey::generate()), "a").await;
    keep(&run, 0, now() + DAY).await;
    keep(&run, 1, now() - 1).await;
    let missing = keep(&run, 2, now() + DAY).await;
    let short = keep(&run, 3, now() + DAY).await;
    memory.contents().objects.remove(&missing);
    memory.contents().objects.insert(short, "dat".into());
    memory.contents().objects.insert(kept.folder().join("index/damaged"), "{".into());
    assert_eq!(Vec::from_iter(kept.load().await.unwrap().into_keys()), [Digest::of(&0)]);

    let (_, strangers) = run_in_scope(store_with(&memory, &SealingKey::generate()), "b").await;
    assert!(strangers.load().await.unwrap().is_empty());
    strangers.compact(Some).await.unwrap();
    assert_eq!(kept.load().await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_sweep_leaves_what_a_live_run_may_read_and_nothing_once_all_have_ended() {
    let memory = Memory::default();
    let store = store_with(&memory, &SealingKey::generate());
    let (first, kept) = run_in_scope(store.clone(), "a").await;
    let taken = keep(&first, 0, now() + DAY).await;
    let expired = keep(&first, 1, now() - DAY).await;
    let (_, unlisted) = task(&first, 2);
    store.put(&unlisted, "data".into()).await.unwrap();
    let present = || [&taken, &expired, &unlisted].map(|object| memory.contents().objects.contains_key(object));
    assert_eq!(kept.sweep().await.unwrap().size, 12);

    let (reader, _) = run_in_scope(store.clone(), "b").await;
    end(&first).await;
    // What is dropped in the millisecond in which a run begins counts as gone before it.
    let began = now();
    while now() == began {}
    let generation = kept.generation().await.unwrap();
    kept.start_afresh("c").await.unwrap();
    assert_ne!(kept.generation().await.unwrap(), generation);
    kept.compact(|_| None).await.unwrap();
    assert!(kept.load().await.unwrap().is_empty());
    kept.sweep().await.unwrap();
    assert_eq!(present(), [true, false, false]);

    end(&reader).await;
    kept.sweep().await.unwrap();
    assert_eq!(names_below(&memory, "s3://b/_kmr/n/_kept"), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_large_file_is_staged_once_and_goes_with_its_last_job() {
    let memory = Memory::default();
    let content = b"private ".repeat(200_000);
    memory.contents().objects.insert(at("s3://b/model"), content.clone().into());
    let key = SealingKey::generate();
    let refuses_chunks =
        memory.behind(|verb, at, _| (verb == "put" && at.parent().name() == "chunks").then_some(ErrorKind::Refused));
    let mut runs = Vec::new();
    for (name, memory) in [("a-1", &memory), ("b-1", &refuses_chunks)] {
        let run = Run::staged(store_with(memory, &key), name, "s3://b/_kmr", &[]).await.staging;
        let file = run.stage_file("model", false, FileSource::Object(at("s3://b/model"))).await.unwrap();
        run.list_shared_files([&file].into_iter()).await.unwrap();
        runs.push((run, file));
    }
    let is_plain = |(at, bytes): (&Location, &bytes::Bytes)| {
        at.name() != "model" && memchr::memmem::find(bytes, b"private ").is_some()
    };
    assert!(!memory.contents().objects.iter().any(is_plain));
    for (run, file) in &runs {
        let mut downloaded = Vec::new();
        run.download(file, |piece| std::io::Write::write_all(&mut downloaded, piece)).await.unwrap();
        assert!(downloaded == content);
        run.give_up_shared_files().await.unwrap();
    }
    assert_eq!(names_below(&memory, "s3://b/_kmr/n/_shared"), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_shipped_file_goes_only_if_it_is_sealed_idle_and_unwanted() {
    let memory = Memory::default();
    let folder = at("s3://b/_kmr/_files");
    let today = now() / DAY;
    for (name, idle_days) in [
        ("plain", None),
        ("sealed-unmarked", None),
        ("sealed-idle", Some(40)),
        ("sealed-wanted", Some(40)),
        ("sealed-recent", Some(20)),
    ] {
        let marks = idle_days
            .into_iter()
            .flat_map(|days| [days, days + 50])
            .map(|days| at(&format!("s3://b/_kmr/_used/{name}.{}", today - days)));
        memory.contents().objects.extend(marks.chain([folder.join(name)]).map(|at| (at, "".into())));
    }
    let store = store_on(&memory);
    let idle = shipped::idle_files(&store, &folder).await.unwrap();
    shipped::sweep(&store, &folder, idle, [folder.join("sealed-wanted")].into()).await.unwrap();
    assert_eq!(
        names_below(&memory, "s3://b/_kmr/_files"),
        ["plain", "sealed-recent", "sealed-unmarked", "sealed-wanted"]
    );
    assert_eq!(names_below(&memory, "s3://b/_kmr/_used").len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_run_of_which_only_the_job_is_left_holds_nothing_back() {
    let memory = Memory::default();
    let (run, kept) = run_in_scope(store_with(&memory, &SealingKey::generate()), "a").await;
    assert!(kept.is_in_use().await.unwrap());
    memory.contents().objects.remove(&run.journal_entry(0));
    assert!(!kept.is_in_use().await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_task_that_expires_during_a_sweep_is_deleted_or_due_for_another() {
    let memory = Memory::default();
    let expires = now() + 200;
    // The wall clock passes the expiry while the sweep looks for live runs.
    let slow = memory.behind(move |_, at, _| {
        while at.name() == "runs" && now() <= expires {
            std::thread::yield_now();
        }
        None
    });
    let (run, kept) = run_in_scope(store_on(&memory), "a").await;
    let object = keep(&run, 1, expires).await;
    end(&run).await;
    let usage = Kept::without_key(store_on(&slow), kept.folder().clone()).sweep().await.unwrap();
    assert!(usage.next_expiry == Some(expires) || !run.store.exists(&object).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_document_that_lands_while_its_scope_is_cleared_keeps_nothing_there() {
    let memory = Memory::default();
    let (run, kept) = run_in_scope(store_on(&memory), "a").await;
    let (entry, object) = task(&run, 1);
    run.store.put(&object, "data".into()).await.unwrap();
    end(&run).await;
    let late = async {
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        kept.add(vec![entry]).await
    };
    futures::try_join!(kept.clear(), late).unwrap();
    assert_eq!(names_below(&memory, &kept.folder().to_string()), Vec::<String>::new());
}
