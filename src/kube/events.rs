//! Messages about a Node: in the log, and as Events from a queue, so that a slow one delays no write.

use std::cell::Cell;

use futures_util::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, ObjectMeta, PostParams};
use tokio::sync::mpsc;

use super::Client;
use crate::node::{Message, Severity};

/// Two for each Node of the largest cluster.
const QUEUE_SIZE: usize = 10_000;
const SENT_AT_ONCE: usize = 4;

pub struct Events {
    queue: mpsc::Sender<(String, Message, Timestamp)>,
    dropped: Cell<u64>,
}

impl Events {
    /// The queue, and the future that empties it. `count` is told whether each Event was created.
    pub fn new(client: &Client, count: impl Fn(bool)) -> (Self, impl Future<Output = ()>) {
        let (sender, mut queue) = mpsc::channel(QUEUE_SIZE);
        let send = async move {
            let (api, mut failing) = (&Api::<Event>::namespaced(client.kube.clone(), "default"), false);
            let create = |(node, message, time): (String, _, _)| async move {
                api.create(&PostParams::default(), &event(&node, message, time)).await.err()
            };
            let mut results =
                stream::poll_fn(|context| queue.poll_recv(context)).map(create).buffer_unordered(SENT_AT_ONCE);
            while let Some(failure) = results.next().await {
                count(failure.is_none());
                let was_failing = std::mem::replace(&mut failing, failure.is_some());
                if let Some(error) = failure.filter(|_| !was_failing) {
                    tracing::warn!("cannot create an Event: {}", client.explain(error));
                }
            }
        };
        (Self { queue: sender, dropped: Cell::new(0) }, send)
    }

    /// An Event repeats the log, so it is tried once, and dropped if the queue is full.
    pub fn say(&self, node: &str, messages: Vec<Message>) {
        for message in messages {
            match message.severity {
                _ if !message.is_logged => {}
                Severity::Info => tracing::info!("Node {node}: {}", message.text),
                Severity::Warning => tracing::warn!("Node {node}: {}", message.text),
            }
            // Half of the queue is kept for the Events that tell of a write.
            let reserve = if message.severity == Severity::Warning { QUEUE_SIZE / 2 } else { 0 };
            if message.event.is_some()
                && (self.queue.capacity() <= reserve
                    || self.queue.try_send((node.to_owned(), message, Timestamp::now())).is_err())
            {
                self.dropped.update(|count| count + 1);
            }
        }
    }

    /// How many found the queue full.
    pub fn dropped(&self) -> u64 {
        self.dropped.get()
    }
}

/// It is a core/v1 one: kube's `Recorder` writes events.k8s.io, which the chart's RBAC does not allow.
fn event(node: &str, message: Message, time: Timestamp) -> Event {
    let text = |text: &str| Some(text.to_owned());
    // Every version of `kubectl describe node` finds the name as uid, as the kubelet sends it.
    let involved_object = ObjectReference {
        api_version: text("v1"),
        kind: text("Node"),
        name: text(node),
        uid: text(node),
        ..Default::default()
    };
    Event {
        metadata: ObjectMeta { generate_name: text("nodemeta-"), ..ObjectMeta::default() },
        involved_object,
        type_: text(if message.severity == Severity::Info { "Normal" } else { "Warning" }),
        reason: message.event.and_then(text),
        message: Some(crate::model::text::printable(&message.text).into_owned()),
        source: Some(EventSource { component: text("nodemeta"), host: text(node) }),
        first_timestamp: Some(Time(time)),
        last_timestamp: Some(Time(time)),
        count: Some(1),
        ..Event::default()
    }
}
