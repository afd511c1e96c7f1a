//! The documents that 0.1.0 left in the bucket.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{assert_opens_whole, recorded};
use crate::{
    model::{AttemptRecord, RunningAttempt},
    splitting::Plan,
    store::{
        claim::Claim,
        journal::Entry,
        output::Success,
        staging::{Identity, StagedJob},
        upload::UploadRecord,
    },
};

type Check = fn(&Value, &str);

/// Each kind of document, by a piece of its key.
const KINDS: [(&str, Check); 10] = [
    ("/job.json", assert_opens_whole::<StagedJob>),
    ("/splits.json", assert_opens_whole::<Plan>),
    ("/journal/", assert_opens_whole::<Entry>),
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
