//! One writer for each output.
//!
//! Claims are numbered entries that are created only if absent, and the highest one holds. It lapses when its run
//! has a history or is no longer staged, so releasing takes no write that could be lost. A purge also
//! adds a release, which outlasts the run's folder and so stops a writer that finds that folder empty.

use serde::{Deserialize, Serialize};

use super::{
    Location, Result,
    client::encode,
    staging::{Identity, StagedJob, Staging},
};
use crate::model::sha256;

#[derive(Debug, Serialize, Deserialize)]
pub struct Claim {
    #[serde(flatten)]
    pub holder: Identity,
    pub staging: Location,
    pub output: Location,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub released: bool,
}

fn folder(staging: &Staging, output: &Location) -> Location {
    staging.root().join(format!("_claims/{}", &sha256(output.to_string().as_bytes())[..32]))
}

async fn latest(staging: &Staging, output: &Location) -> Result<Option<(u64, Claim)>> {
    let folder = folder(staging, output);
    let Some(number) = staging.store.last_number(&folder).await? else { return Ok(None) };
    Ok(staging.store.get_json(&folder.join(number)).await?.map(|claim| (number, claim)))
}

/// Claims the output for a staged job. Returns the claim that stands in the way, if one does.
pub async fn acquire(staging: &Staging, job: &StagedJob) -> Result<Option<Claim>> {
    let next = match latest(staging, &job.output).await? {
        None => 0,
        Some((number, claim)) if claim.released => number + 1,
        Some((_, claim)) if claim.staging == staging.folder => return Ok(None),
        Some((number, claim)) => {
            let holder = Staging { store: staging.store.clone(), folder: claim.staging.clone() };
            if !staging.store.exists(&holder.history()).await? && staging.store.exists(&holder.job()).await? {
                return Ok(Some(claim));
            }
            number + 1
        }
    };
    let (holder, output) = (job.identity.clone(), job.output.clone());
    let ours = Claim { holder, staging: staging.folder.clone(), output, released: false };
    let at = folder(staging, &job.output).join(next);
    let winner: Claim = super::client::decode(&at, &staging.store.create_or_get(&at, encode(&ours)).await?)?;
    if winner.released {
        // Each release takes a run's purge, so this cannot go on for long.
        return Box::pin(acquire(staging, job)).await;
    }
    Ok((winner.staging != staging.folder).then_some(winner))
}

pub async fn release(staging: &Staging, output: &Location) -> Result<()> {
    let Some((number, claim)) = latest(staging, output).await?.filter(|(_, claim)| claim.is_held_by(staging)) else {
        return Ok(());
    };
    // Another run's claim in its place does as well.
    let at = folder(staging, output).join(number + 1);
    staging.store.create_or_get(&at, encode(&Claim { released: true, ..claim })).await.map(drop)
}

/// Whether this run's claim is neither released nor followed by another.
pub async fn is_latest(staging: &Staging, output: &Location) -> Result<bool> {
    Ok(latest(staging, output).await?.is_some_and(|(_, claim)| claim.is_held_by(staging)))
}

impl Claim {
    fn is_held_by(&self, staging: &Staging) -> bool {
        self.staging == staging.folder && !self.released
    }
}
