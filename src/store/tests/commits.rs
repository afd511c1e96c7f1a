use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::Value;

use super::{Memory, Run, at, attempt, memory::Contents, record, store_on};
use crate::{
    model::{AttemptEnd, Failure, Loss, Reason, TaskOutput, Voided},
    operator::ending::end_orphan_if_allowed,
    store::{
        ErrorKind, commit,
        journal::{Decision, Event, Journal, writer_in},
        staging::Staging,
    },
};

const OUTPUTS: [&str; 2] = ["s3://a/x", "s3://b/y"];

/// For each output, what it holds under `name`.
fn each(contents: &Contents, name: &str) -> [Option<String>; 2] {
    OUTPUTS.map(|url| contents.objects.get(&at(url).join(name)).map(|it| String::from_utf8_lossy(it).into_owned()))
}

/// Any `_SUCCESS` vouches for every output: they are all old, or all new.
fn assert_consistent(contents: &Contents) {
    for marker in each(contents, "_SUCCESS").into_iter().flatten() {
        let (part, stale) = if marker == "old" { ("old", Some("old".to_owned())) } else { ("new", None) };
        assert_eq!(each(contents, "part"), [Some(part.into()), Some(part.into())]);
        assert_eq!(each(contents, "stale"), [stale.clone(), stale]);
    }
}

async fn decided(memory: &Memory) -> Run {
    for (url, name) in OUTPUTS.iter().flat_map(|url| ["_SUCCESS", "part", "stale"].map(|name| (url, name))) {
        memory.contents().objects.insert(at(url).join(name), "old".into());
    }
    let run = Run::staged(store_on(memory), "job", "s3://a/_kmr", &OUTPUTS).await;
    let decision = Decision::Commit(run.prepare_commit().await);
    run.journal().await.append(vec![Event::Decided(decision)]).await.unwrap();
    run
}

async fn conclude(run: &Run, connection: &Memory) -> crate::store::journal::Result<commit::Outcome> {
    let staging = Staging { store: store_on(connection), ..run.staging.clone() };
    let mut journal = Journal::open(staging, writer_in("pod")).await?;
    commit::conclude_or_abort(&mut journal, Failure::new(Reason::Killed, ""), Some("pod")).await
}

#[tokio::test(start_paused = true)]
async fn a_successor_finishes_a_commit_that_was_cut_off_at_any_request() {
    for allowed in 0.. {
        let memory = Memory::default();
        let run = decided(&memory).await;
        let served = AtomicUsize::new(0);
        let dying = memory.behind(move |_, _, contents| {
            assert_consistent(contents);
            (served.fetch_add(1, Relaxed) >= allowed).then_some(ErrorKind::Unavailable)
        });
        let was_cut_off = conclude(&run, &dying).await.is_err();
        let watched = memory.behind(|_, _, contents| {
            assert_consistent(contents);
            None
        });
        assert_eq!(conclude(&run, &watched).await.unwrap(), Ok(()));
        assert!(each(&memory.contents(), "_SUCCESS").iter().all(|it| it.as_ref().unwrap().contains("\"part\"")));
        assert_eq!(each(&memory.contents(), "_COMMITTING"), [None, None]);
        if !was_cut_off {
            return assert!(allowed > 20);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_fails_in_its_last_output_leaves_no_success_in_any() {
    for (refused, name) in [("complete", "part"), ("put", "_SUCCESS")] {
        let memory = Memory::default();
        let run = decided(&memory).await;
        let refusing = memory.behind(move |verb, place, contents| {
            assert_consistent(contents);
            (verb == refused && *place == at(OUTPUTS[1]).join(name)).then_some(ErrorKind::Refused)
        });
        assert_eq!(conclude(&run, &refusing).await.unwrap().unwrap_err().reason, Reason::CommitFailed);
        assert_eq!(conclude(&run, &memory).await.unwrap().unwrap_err().reason, Reason::CommitFailed);
        let contents = memory.contents();
        assert_eq!(each(&contents, "_SUCCESS"), [None, None]);
        assert!(each(&contents, "_COMMITTING").iter().all(Option::is_some) && contents.uploads.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_failing_commit_that_was_cut_off_at_any_request_leaves_one_marker_in_each_output() {
    for allowed in 0.. {
        let memory = Memory::default();
        let run = decided(&memory).await;
        let served = AtomicUsize::new(0);
        let dying = memory.behind(move |verb, place, _| {
            let is_refused = verb == "put" && *place == at(OUTPUTS[1]).join("_SUCCESS");
            let is_cut_off = served.fetch_add(1, Relaxed) >= allowed;
            is_cut_off.then_some(ErrorKind::Unavailable).or(is_refused.then_some(ErrorKind::Refused))
        });
        let was_cut_off = conclude(&run, &dying).await.is_err();
        let has_succeeded = conclude(&run, &memory).await.unwrap().is_ok();
        let has = |name| each(&memory.contents(), name).map(|marker| marker.is_some());
        assert_eq!([has("_SUCCESS"), has("_COMMITTING")], [[has_succeeded; 2], [!has_succeeded; 2]], "{allowed}");
        if !was_cut_off {
            return assert!(allowed > 20 && !has_succeeded);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_output_that_is_lost_during_the_commit_fails_it_and_the_other_is_taken_back() {
    for kind in [ErrorKind::NoBucket, ErrorKind::Refused] {
        let memory = Memory::default();
        let run = decided(&memory).await;
        let has_begun = |contents: &Contents| each(contents, "part")[1].as_deref() == Some("new");
        let losing = memory.behind(move |verb, place, contents| {
            let is_lost = has_begun(contents) && (verb == "put" || each(contents, "_COMMITTING")[0].is_none());
            (is_lost && place.bucket() == Some("b")).then_some(kind)
        });
        let failure = conclude(&run, &losing).await.unwrap().unwrap_err();
        assert!(failure.reason == Reason::CommitFailed && failure.message.contains("s3://b/y"), "{failure}");
        assert_eq!(each(&memory.contents(), "_SUCCESS"), [None, None]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_commit_outlasts_the_rotation_of_one_outputs_keys() {
    let memory = Memory::default();
    let run = decided(&memory).await;
    let rotated_at = tokio::time::Instant::now() + std::time::Duration::from_secs(150);
    let rotating = memory.behind(move |_, place, _| {
        (place.bucket() == Some("b") && tokio::time::Instant::now() < rotated_at).then_some(ErrorKind::Refused)
    });
    assert_eq!(conclude(&run, &rotating).await.unwrap(), Ok(()));
    assert_eq!(each(&memory.contents(), "part"), [Some("new".into()), Some("new".into())]);
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_fails_before_it_changes_an_output_puts_no_marker_there() {
    let memory = Memory::default();
    let run = decided(&memory).await;
    memory.contents().objects.remove(&at(OUTPUTS[0]).join("_SUCCESS"));
    let only_a = memory.behind(|_, place, _| (place.bucket() == Some("b")).then_some(ErrorKind::Refused));
    assert_eq!(conclude(&run, &only_a).await.unwrap().unwrap_err().reason, Reason::CommitFailed);
    assert_eq!(each(&memory.contents(), "_COMMITTING"), [None, None]);
}

#[tokio::test(start_paused = true)]
async fn an_orphans_commit_is_left_to_keys_that_can_write_all_its_outputs() {
    let memory = Memory::default();
    let run = decided(&memory).await;
    let end = async |connection: &Memory| {
        let staging = Staging { store: store_on(connection), ..run.staging.clone() };
        end_orphan_if_allowed(&staging, writer_in("operator")).await.unwrap()
    };
    for refused in [&["get"][..], &["delete"], &["begin", "put", "complete"]] {
        let narrow = memory.behind(move |verb, place, _| {
            (refused.contains(&verb) && place.bucket() == Some("b")).then_some(ErrorKind::Refused)
        });
        assert_eq!(end(&narrow).await, Some(at(OUTPUTS[1])));
        assert_eq!(each(&memory.contents(), "_SUCCESS"), [Some("old".into()), Some("old".into())]);
    }
    assert_eq!(end(&memory).await, None);
    assert_eq!(commit::marked_outcome(&run.staging).await.unwrap(), Some(Ok(())));
    assert!(memory.contents().uploads.is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_history_of_an_aborted_run_counts_no_lost_or_voided_attempt() {
    let success = |task: &str, records| {
        let mut output = TaskOutput::default();
        output.counters.count("RECORDS", records);
        Event::Attempt(record(attempt(task), AttemptEnd::Succeeded(output)))
    };
    let map = attempt("a.m-000000");
    let rounds = vec![attempt("b.1.m-000000").task.round];
    let events = [
        success("a.m-000000", 1000),
        success("a.m-000001", 1),
        success("a.r-000000", 1000),
        success("b.2.m-000000", 1000),
        Event::Lost(Loss { attempts: vec![map], cause: Failure::new(Reason::CorruptShuffle, "") }),
        Event::Checkpoint(Box::default()),
        success("a.m-000000", 10),
        Event::Voided(Voided { cause: map.task, groups: vec![attempt("a.r-000000").task.group()], rounds }),
        success("a.r-000000", 100),
    ];
    let memory = Memory::default();
    let run = Run::staged(store_on(&memory), "job", "s3://a/_kmr", &OUTPUTS).await;
    for batch in events.chunks(2) {
        run.journal().await.append(batch.to_vec()).await.unwrap();
    }
    assert_eq!(run.journal().await.checkpoint_in(), Some(2));
    conclude(&run, &memory).await.unwrap().unwrap_err();
    let history: Value = serde_json::from_slice(&memory.contents().objects[&run.staging.history()]).unwrap();
    assert_eq!(history["counters"]["Task"]["RECORDS"], 111);
    assert_eq!(history["attempts"].as_array().unwrap().len(), 6);
}
