//! Events, each of which is also a line in the log.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    ResourceExt,
    api::DynamicObject,
    runtime::events::{Event, EventType},
};

use super::Operator;
use crate::pods::bounded;

const MAX_NOTE: usize = 1000;

impl Operator {
    pub(super) async fn announce(&self, object: &DynamicObject, type_: EventType, reason: &str, note: &str) {
        tracing::info!(namespace = object.namespace(), job = object.name_any(), "{reason}: {note}");
        let note = Some(note[..note.floor_char_boundary(MAX_NOTE)].to_owned());
        let event = Event { type_, reason: reason.into(), note, action: "Reconcile".into(), secondary: None };
        let about = ObjectReference {
            api_version: Some("kmr.dev/v1".into()),
            kind: object.types.as_ref().map(|types| types.kind.clone()),
            namespace: object.namespace(),
            name: object.metadata.name.clone(),
            uid: object.uid(),
            // Without the resource version, the recorder would merge events with different notes into the first.
            resource_version: object.resource_version(),
            field_path: None,
        };
        if let Err(error) = bounded(self.recorder.publish(&event, &about)).await {
            tracing::debug!(%error, "cannot send an Event");
        }
    }
}
