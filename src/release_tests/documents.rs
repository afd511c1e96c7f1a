//! The documents that 0.1.0 left in the bucket.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{assert_opens_whole, recorded};
use crate::{
    model::{AttemptRecord, RunningAttempt},
    splitting::FileSplits,
    store::{
        claim::Claim,
        journal::{Decision, Entry, Event},
        output::Success,
        staging::{Identity, StoredJob},
        upload::UploadRecord,
    },
};

type Check = fn(&Value, &str);

/// Each kind of document, by a piece of its key.
const KINDS: [(&str, Check); 10] = [
    ("/job.json", assert_job_is_migrated_whole),
    ("/splits.json", assert_splits_are_migrated_whole),
    ("/journal/", assert_entry_is_migrated_whole),
    ("/uploads/", assert_opens_whole::<UploadRecord>),
    ("/_claims/", assert_opens_whole::<Claim>),
    ("/_SUCCESS", assert_opens_whole::<Success>),
    ("/COMMIT_STARTED", assert_opens_whole::<Success>),
    ("/COMMIT_SUCCESS", assert_opens_whole::<Identity>),
    ("/live/running.json", |document, key| assert_opens_whole::<Vec<RunningAttempt>>(&document["attempts"], key)),
    ("/history.json", |document, key| assert_opens_whole::<Vec<AttemptRecord>>(&document["attempts"], key)),
];
/// The tests of runs and reports read these.
const NOT_DOCUMENTS: [&str; 6] = ["lines/", "sums/", "/part-", "/files/", "/logs/", "/shuffle/"];

fn in_format_1(document: &Value) -> Vec<u8> {
    let mut document = document.clone();
    document["format"] = 1.into();
    document.to_string().into()
}

fn assert_job_is_migrated_whole(old: &Value, key: &str) {
    let mut new = json!(StoredJob::decode(&"/job.json".parse().unwrap(), &in_format_1(old)).unwrap());
    assert_eq!(new["outputs"].as_array().unwrap().len(), 1);
    new["output"] = new["outputs"][0].take();
    new["spec"] = new["content"]["spec"].take();
    new["files"] = new["content"]["files"][""].take();
    recorded::assert_nothing_lost(old, &new, key);
}

fn assert_splits_are_migrated_whole(old: &Value, key: &str) {
    let splits: FileSplits = serde_json::from_value(old.clone()).unwrap();
    let round = splits.staged_round().unwrap();
    assert_eq!(round.maps() as usize, splits.of_round(round.id).len());
    let new = json!({
        "files": splits.files(round.id.stage),
        "splits": splits.of_round(round.id),
        "reduces": round.reduces,
        "mapsPerMerge": round.maps_per_merge,
        "boundaries": round.boundaries,
    });
    recorded::assert_nothing_lost(old, &new, key);
}

fn assert_entry_is_migrated_whole(old: &Value, key: &str) {
    let entry = Entry::decode(&"/journal/0".parse().unwrap(), &in_format_1(old)).unwrap();
    let mut new = json!(entry);
    if let [Event::Decided(Decision::Commit(plan))] = &entry.events[..] {
        let [only] = &plan.outputs[..] else { panic!("{key} has one output") };
        new["events"][0]["decided"]["commit"] = json!({
            "output": only.location,
            "publish": only.publish,
            "delete": only.delete,
            "success": plan.success(only),
        });
    }
    recorded::assert_nothing_lost(old, &new, key);
}

#[test]
fn every_stored_document_opens_whole() {
    let mut kinds_seen = BTreeSet::new();
    for (key, bytes) in recorded::files_in(&recorded::path("bucket")) {
        let Some((kind, check)) = KINDS.iter().find(|(kind, _)| key.contains(kind)) else {
            assert!(NOT_DOCUMENTS.iter().any(|kind| key.contains(kind)), "nothing opens {key}");
            continue;
        };
        let mut document: Value = serde_json::from_slice(&bytes).unwrap();
        assert_eq!(document.as_object_mut().unwrap().remove("format"), Some(1.into()), "{key}");
        check(&document, &key);
        kinds_seen.insert(kind);
    }
    assert_eq!(kinds_seen.len(), KINDS.len(), "only {kinds_seen:?} were recorded");
}
