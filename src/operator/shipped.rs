//! Sweeps the files that outlive a run: those in the namespace's shared cache, and those that commands have shipped.

use std::{collections::BTreeSet, sync::LazyLock};

use futures::TryStreamExt;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, ListParams},
};
use regex::Regex;

use super::{Operator, steps::Result, summary::PAGE};
use crate::{
    api::{MapReduceJob, cron::CronMapReduceJob},
    plan::Plan,
    pods::pages,
    store::{
        Location,
        sealed::shipped::{self, ShippedFile},
        staging::Staging,
    },
};

impl Operator {
    /// Only a job with such files makes them grow, so only its runs sweep them.
    pub(super) async fn sweep_files(&self, staging: &Staging, plan: &Plan) -> Result<()> {
        let files = Vec::from_iter(plan.stages.iter().flat_map(|stage| &stage.copied_files));
        if files.is_empty() {
            return Ok(());
        }
        staging.sweep_shared_files().await?;
        let folder = staging.root().join(shipped::FOLDER);
        if files.iter().any(|file| file.parent() == folder) {
            let idle = shipped::idle_files(&staging.store, &folder).await?;
            if !idle.is_empty() {
                let named = self.named_by_any_resource(&folder, &idle).await?;
                shipped::sweep(&staging.store, &folder, idle, named).await?;
            }
        }
        Ok(())
    }

    /// Those of `files` whose digests are anywhere in the spec of a job or a schedule, in any watched namespace.
    async fn named_by_any_resource(&self, folder: &Location, files: &BTreeSet<Location>) -> Result<BTreeSet<Location>> {
        static DIGEST: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9a-fA-F]{64}").expect("the pattern is valid"));
        let mut named = BTreeSet::new();
        for resource in [ApiResource::erase::<MapReduceJob>(&()), ApiResource::erase::<CronMapReduceJob>(&())] {
            for scope in self.scopes() {
                let api = match scope {
                    Some(namespace) => Api::<DynamicObject>::namespaced_with(self.client.clone(), namespace, &resource),
                    None => Api::all_with(self.client.clone(), &resource),
                };
                let mut pages = pages(&api, ListParams::default().limit(PAGE));
                while let Some(page) = pages.try_next().await? {
                    for spec in page.iter().map(|object| object.data["spec"].to_string()) {
                        let shipped =
                            DIGEST.find_iter(&spec).filter_map(|it| ShippedFile::named(&folder.join(it.as_str())));
                        named.extend(shipped.map(|file| file.location).filter(|file| files.contains(file)));
                    }
                }
            }
        }
        Ok(named)
    }
}
