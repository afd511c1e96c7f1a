//! Reads a job and writes its status, which are the operator's most frequent calls.

use kube::{
    Api, ResourceExt,
    api::{DynamicObject, GetParams, ObjectMeta, PostParams, TypeMeta},
    core::Request,
};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::SemaphorePermit;

use super::Operator;
use crate::pods::{bounded, brief_metadata, has_code};

/// `DynamicObject` would parse all of the text twice.
fn parse(text: &str) -> kube::Result<DynamicObject> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Job {
        api_version: String,
        kind: String,
        #[serde(deserialize_with = "brief_metadata")]
        metadata: ObjectMeta,
        spec: Option<Value>,
        status: Option<Value>,
    }
    let Job { api_version, kind, metadata, spec, status } =
        serde_json::from_str(text).map_err(kube::Error::SerdeError)?;
    let data =
        [("spec", spec), ("status", status)].into_iter().filter_map(|(name, part)| Some((name, part?))).collect();
    Ok(DynamicObject { types: Some(TypeMeta { api_version, kind }), metadata, data })
}

impl Operator {
    /// The job, and the room that it takes in its namespace's share.
    pub(super) async fn fetch(
        &self,
        jobs: &Api<DynamicObject>,
        namespace: &str,
        name: &str,
    ) -> kube::Result<Option<(DynamicObject, Option<SemaphorePermit<'_>>)>> {
        let request = Request::new(jobs.resource_url()).get(name, &GetParams::default());
        let text = match bounded(self.client.request_text(request.map_err(kube::Error::BuildRequest)?)).await {
            Err(error) if has_code(&error, 404) => return Ok(None),
            text => text?,
        };
        let room = self.shares.of(namespace).room_for(text.len()).await;
        Ok(Some((parse(&text)?, room)))
    }

    /// Returns the job as it is now, and the size of its text.
    pub(super) async fn write_status(
        &self,
        jobs: &Api<DynamicObject>,
        job: &DynamicObject,
    ) -> kube::Result<(DynamicObject, usize)> {
        let body = serde_json::to_vec(job).map_err(kube::Error::SerdeError)?;
        let request = Request::new(jobs.resource_url());
        let request = request.replace_subresource("status", &job.name_any(), &PostParams::default(), body);
        let text = bounded(self.client.request_text(request.map_err(kube::Error::BuildRequest)?)).await?;
        Ok((parse(&text)?, text.len()))
    }
}
