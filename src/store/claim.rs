//! One writer for each output, and for the folders above and below it.
//!
//! Claims are numbered entries that are created only if absent, and the highest one holds. It lapses when its run
//! has a history or is no longer staged, so releasing takes no write that could be lost. A purge also
//! adds a release, which outlasts the run's folder and so stops a writer that finds that folder empty.
//!
//! Nested outputs have separate claims. So before it claims, a run announces its output in `_claims/active`, and then
//! looks there for one that overlaps. Of two such runs at least one sees the other, and steps back.

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::{
    Depth, Location, Result, Store,
    client::if_allowed,
    documents::{decode, encode},
    staging::{Identity, StagedJob, Staging},
};
use crate::model::sha256;

const MAX_CLAIM: u64 = 64 << 10;
/// An announcement's name has this many digits for each of the first names of its output's path.
const DIGITS: usize = 6;
const MAX_NAMES: usize = 30;

#[derive(Debug, Serialize, Deserialize)]
pub struct Claim {
    #[serde(flatten)]
    pub holder: Identity,
    pub staging: Location,
    pub output: Location,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub released: bool,
}

fn folder(root: &Location, output: &Location) -> Location {
    root.join(format!("_claims/{}", &sha256(output.without_account().to_string().as_bytes())[..32]))
}

async fn read(store: &Store, at: &Location) -> Result<Option<Claim>> {
    store.get_at_most(at, MAX_CLAIM).await?.map(|bytes| decode(at, &bytes)).transpose()
}

async fn latest(store: &Store, root: &Location, output: &Location) -> Result<Option<(u64, Claim)>> {
    let folder = folder(root, output);
    let Some(number) = store.last_number(&folder).await? else { return Ok(None) };
    Ok(read(store, &folder.join(number)).await?.map(|claim| (number, claim)))
}

/// Claims the output for a staged job. Returns the claim that stands in the way, if one does.
pub async fn acquire(staging: &Staging, job: &StagedJob) -> Result<Option<Claim>> {
    let store = &staging.store;
    let next = match latest(store, &staging.root(), &job.output).await? {
        None => 0,
        Some((_, claim)) if claim.is_held_by(staging) => return Ok(None),
        Some((_, claim)) if claim.is_live(store).await? => return step_back(staging, job, claim).await,
        Some((number, _)) => number + 1,
    };
    let ours = Claim {
        holder: job.identity.clone(),
        staging: staging.folder.clone(),
        output: job.output.clone(),
        released: false,
    };
    // On this machine, locks on folders keep nested outputs apart.
    if job.output.bucket().is_some() {
        store.put(&announcement(staging, &job.output), encode(&ours)).await?;
        if let Some(rival) = nested_rival(staging, &job.output).await? {
            return step_back(staging, job, rival).await;
        }
    }
    let at = folder(&staging.root(), &job.output).join(next);
    let winner: Claim = decode(&at, &store.create_or_get(&at, encode(&ours)).await?)?;
    match winner {
        // Each release takes a run's purge, so this cannot go on for long.
        Claim { released: true, .. } => Box::pin(acquire(staging, job)).await,
        winner if winner.staging == staging.folder => Ok(None),
        winner => step_back(staging, job, winner).await,
    }
}

async fn step_back(staging: &Staging, job: &StagedJob, rival: Claim) -> Result<Option<Claim>> {
    withdraw(staging, &job.output).await.map(|()| Some(rival))
}

/// One path's digits start with another's if it is below it, so a listing shows which outputs may overlap.
fn path_digits(output: &Location) -> String {
    let names = output.bucket().into_iter().chain(output.key().split('/').filter(|name| !name.is_empty()));
    names.take(MAX_NAMES).map(|name| sha256(name.as_bytes())[..DIGITS].to_owned()).collect()
}

fn announcement(staging: &Staging, output: &Location) -> Location {
    let run = sha256(staging.folder.to_string().as_bytes());
    staging.root().join(format!("_claims/active/{}-{}", path_digits(output), &run[..32]))
}

/// A live run that writes a folder above or below `output`.
async fn nested_rival(staging: &Staging, output: &Location) -> Result<Option<Claim>> {
    let store = &staging.store;
    let ours = path_digits(output);
    let may_overlap = |theirs: &str| theirs.starts_with(&ours) || ours.starts_with(theirs);
    let active = staging.root().join("_claims/active");
    let own = announcement(staging, output);
    let mut pages = store.pages(&active, Depth::Deep);
    while let Some(page) = pages.try_next().await? {
        for at in page.objects.into_iter().map(|object| object.location).filter(|at| *at != own) {
            if at.name().split('-').next().is_some_and(may_overlap)
                && let Some(claim) = read(store, &at).await?
                && claim.output.is_within(output) != output.is_within(&claim.output)
                && claim.is_live(store).await?
            {
                return Ok(Some(claim));
            }
        }
    }
    Ok(None)
}

/// Removes a run's announcement. With workload identity an AppMaster may not, and the operator does it later.
pub async fn withdraw(staging: &Staging, output: &Location) -> Result<()> {
    if output.bucket().is_none() {
        return Ok(());
    }
    let announcement = announcement(staging, output);
    if_allowed(staging.store.delete(std::slice::from_ref(&announcement)).await)?;
    // Every new run lists this folder, which a versioned bucket would fill with delete markers.
    staging.store.delete_old_versions(&announcement.parent()).await
}

pub async fn release(staging: &Staging, output: &Location) -> Result<()> {
    let latest = latest(&staging.store, &staging.root(), output).await?;
    let Some((number, claim)) = latest.filter(|(_, claim)| claim.is_held_by(staging)) else { return Ok(()) };
    // Another run's claim in its place does as well.
    let at = folder(&staging.root(), output).join(number + 1);
    staging.store.create_or_get(&at, encode(&Claim { released: true, ..claim })).await.map(drop)
}

/// Whether this run's claim is neither released nor followed by another.
pub async fn is_latest(staging: &Staging, output: &Location) -> Result<bool> {
    Ok(latest(&staging.store, &staging.root(), output).await?.is_some_and(|(_, claim)| claim.is_held_by(staging)))
}

/// The run under the staging root `root` that is writing `output`, if one is.
pub async fn holder(store: &Store, root: &Location, output: &Location) -> Result<Option<Claim>> {
    match latest(store, root, output).await? {
        Some((_, claim)) if claim.is_live(store).await? => Ok(Some(claim)),
        _ => Ok(None),
    }
}

impl Claim {
    fn is_held_by(&self, staging: &Staging) -> bool {
        self.staging == staging.folder && !self.released
    }

    async fn is_live(&self, store: &Store) -> Result<bool> {
        let holder = Staging { store: store.clone(), folder: self.staging.clone() };
        Ok(!self.released && !store.exists(&holder.history()).await? && store.exists(&holder.job()).await?)
    }
}
