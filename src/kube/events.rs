//! Kubernetes Events, sent from a queue so that a slow one delays no write.

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, ObjectMeta, PostParams};
use tokio::sync::mpsc;

use super::Client;

#[derive(Clone)]
pub struct Events(mpsc::Sender<Event>);

impl Events {
    /// The queue, and the future that empties it. `count` is told whether each Event was created.
    pub fn new(client: &Client, count: impl Fn(bool)) -> (Self, impl Future<Output = ()>) {
        let (sender, mut queue) = mpsc::channel(256);
        let send = async move {
            let (api, mut failing) = (Api::<Event>::namespaced(client.kube.clone(), "default"), false);
            while let Some(event) = queue.recv().await {
                let failure = api.create(&PostParams::default(), &event).await.err();
                count(failure.is_none());
                let was_failing = std::mem::replace(&mut failing, failure.is_some());
                if let Some(error) = failure.filter(|_| !was_failing) {
                    tracing::warn!("cannot create an Event: {}", client.explain(error));
                }
            }
        };
        (Self(sender), send)
    }

    /// An Event repeats a log line, so it is tried once, and dropped if the queue is full.
    /// It is a core/v1 one: kube's `Recorder` writes events.k8s.io, which the released RBAC does not allow.
    pub fn add(&self, node: &str, kind: &str, reason: &str, message: &str) {
        let (text, now) = (|text: &str| Some(text.to_owned()), Some(Time(Timestamp::now())));
        // Every version of `kubectl describe node` finds the name as uid, as the kubelet sends it.
        let involved_object = ObjectReference {
            api_version: text("v1"),
            kind: text("Node"),
            name: text(node),
            uid: text(node),
            ..Default::default()
        };
        let _ = self.0.try_send(Event {
            metadata: ObjectMeta { generate_name: text("nodemeta-"), ..ObjectMeta::default() },
            involved_object,
            type_: text(kind),
            reason: text(reason),
            message: text(message),
            source: Some(EventSource { component: text("nodemeta"), host: text(node) }),
            first_timestamp: now.clone(),
            last_timestamp: now,
            count: Some(1),
            ..Event::default()
        });
    }
}
