//! Writes one Event.
//!
//! An Event is named after what it says, so a new leader finds its predecessor's and a recurrence is counted on the
//! first. kube's Recorder would instead repeat an old note in place of a new one with the same reason.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::{Event, EventSeries};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use serde_json::json;

use super::api::Error;
use super::{Context, api, text};

/// The one reason that is no warning.
pub const SYNC: &str = "Sync";
const MAX_INSTANCE_LENGTH: usize = 128;

pub struct Draft<'a> {
    pub regarding: ObjectReference,
    pub reason: &'static str,
    pub note: &'a str,
    /// Whether it may have been written before, without having happened again.
    pub may_be_known: bool,
}

impl Draft<'_> {
    pub async fn publish(self, context: &Context) -> Result<(), Error> {
        let Self {
            regarding,
            reason,
            note,
            may_be_known,
        } = self;
        // Kubernetes keeps those of an object without a namespace there.
        let namespace = regarding.namespace.as_deref().unwrap_or("default");
        let events = Api::<Event>::namespaced(context.client.clone(), namespace);
        let (name, uid) = (regarding.name.as_deref(), regarding.uid.as_deref());
        let name = text::derived_name(name.unwrap_or_default(), &[uid.unwrap_or_default(), reason, note]);
        if may_be_known && api::call(events.get_opt(&name)).await?.is_some() {
            return Ok(());
        }
        let now = MicroTime(Timestamp::now());
        let event = Event {
            metadata: ObjectMeta {
                name: Some(name.clone()),
                ..Default::default()
            },
            regarding: Some(regarding),
            type_: Some(if reason == SYNC { "Normal" } else { "Warning" }.into()),
            reason: Some(reason.into()),
            note: Some(note.into()),
            action: Some("Compile".into()),
            event_time: Some(now.clone()),
            reporting_controller: Some("tidegate.dev/controller".into()),
            reporting_instance: Some(
                context
                    .options
                    .election
                    .identity
                    .chars()
                    .take(MAX_INSTANCE_LENGTH)
                    .collect(),
            ),
            ..Default::default()
        };
        match api::call(events.create(&PostParams::default(), &event)).await {
            Err(error) if error.code() == Some(409) => {
                let first = api::call(events.get(&name)).await?;
                let count = first.series.map_or(1, |series| series.count).saturating_add(1);
                let patch = Patch::Merge(json!({"series": EventSeries { count, last_observed_time: now }}));
                api::call(events.patch(&name, &PatchParams::default(), &patch))
                    .await
                    .map(drop)
            }
            // No Event can be made there any more, and the object is about to go.
            Err(Error::NamespaceTerminating) => Ok(()),
            created => created.map(drop),
        }
    }
}
