//! `waitForSuccess`: whether whoever writes a job's input has finished.

use std::collections::BTreeSet;

use crate::{
    model::Failure,
    plan::Plan,
    store::{
        Location, Result, Store, claim,
        glob::{self, Budget},
        if_allowed,
        listing::rules::{Rules, up_to_table},
        output::{SUCCESS, Success},
        staging::{Staging, default_root},
    },
};

/// What the first input that is not ready waits for. `ours` is the staging of the job that asks.
pub async fn awaited(ours: &Staging, plan: &Plan) -> Result<Option<String>, Failure> {
    let mut ready = BTreeSet::new();
    for input in plan.file_sets().filter(|input| input.waits_for_success) {
        for path in &input.paths {
            for place in places_of(&ours.store, input.rules, path).await? {
                let folder = if is_file(&ours.store, &place).await? { place.parent() } else { place };
                if ready.insert(folder.clone())
                    && let Some(why) = awaited_in(ours, &folder).await?
                {
                    return Ok(Some(why));
                }
            }
        }
    }
    Ok(None)
}

/// What `path` names before its first pattern, for each choice of its braces.
async fn places_of(store: &Store, rules: Rules, path: &str) -> Result<Vec<Location>, Failure> {
    let readings = rules.readings(path, &mut Budget::default())?;
    let mut readings = readings.iter().map(|reading| {
        Vec::from_iter(reading.alternatives.iter().map(|names| glob::fixed_part(&reading.location, names).0))
    });
    let as_glob = readings.next().unwrap_or_default();
    match readings.next() {
        Some(plain) if plain != as_glob && if_allowed(store.first_page(&plain[0]).await)?.exists => Ok(plain),
        _ => Ok(as_glob),
    }
}

/// An empty object may only mark a folder, whose files are still to come.
async fn is_file(store: &Store, place: &Location) -> Result<bool> {
    let object = if place.key().is_empty() { None } else { if_allowed(store.head(place).await)? };
    let Some(object) = object else { return Ok(false) };
    let may_mark_a_folder = object.size == 0
        && place.bucket().is_some()
        && !place.name().contains('.')
        && !place.name().starts_with("part-");
    Ok(!may_mark_a_folder && !if_allowed(store.first_page(place).await)?.exists)
}

async fn awaited_in(ours: &Staging, folder: &Location) -> Result<Option<String>> {
    // Asked before the marker, which is the last run's for as long as a new run has not reached its commit.
    let resolved = folder.resolved();
    for output in up_to_table(&resolved) {
        for root in BTreeSet::from([ours.root(), default_root(&output)]) {
            let holder = if_allowed(claim::holder(&ours.store, &root, &output).await)?;
            if let Some(claim) = holder.filter(|claim| claim.staging != ours.folder) {
                return Ok(Some(format!("the job {} is writing {output}", claim.holder.name)));
            }
        }
    }
    let marker = folder.join(SUCCESS);
    let is_finished = ours.store.exists(&marker).await? || is_committed_partition(&ours.store, folder).await?;
    Ok((!is_finished).then(|| format!("{marker} is not there yet")))
}

/// kmr writes one `_SUCCESS` at the top of a table, and none while it commits. Other tools leave the old one there.
async fn is_committed_partition(store: &Store, folder: &Location) -> Result<bool> {
    for table in up_to_table(folder).skip(1) {
        if if_allowed(Success::find(store, &table).await)?.is_some() {
            let held = store.first_page(folder).await?;
            let is_all_parts = held.objects.iter().all(|object| object.location.name().starts_with("part-"));
            let is_all_partitions = held.folders.iter().all(|below| up_to_table(below).nth(1).is_some());
            return Ok(is_all_parts && is_all_partitions && held.objects.len() + held.folders.len() > 0);
        }
    }
    Ok(false)
}
