//! Changes to a Node, and the requests that make them.

use k8s_openapi::api::core::v1::{NodeAddress, Taint};
use serde_json::{Value, json};

use super::conflict_backoff::Change;
use super::{Action, Node, STATUS};
use crate::model::text::join;

/// `None` removes a label or an annotation.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    ProviderId(String),
    Label(String, Option<String>),
    Annotation(String, Option<String>),
    Addresses(Vec<NodeAddress>),
    AddTaint(Box<Taint>),
    RemoveTaint(&'static str),
    Delete,
}

/// A request that holds several kinds is counted under the last of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum WriteKind {
    /// The annotation `nodemeta/status`.
    Status,
    /// What a new leader needs to know.
    Record,
    ProviderId,
    /// Labels and annotations.
    Labels,
    Addresses,
    /// The removal of the `uninitialized` taint.
    Taint,
    Lifecycle,
}

/// What one duty wants changed.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub kind: WriteKind,
    pub ops: Vec<Op>,
    /// A lifecycle action, with the words for it.
    pub action: Option<(Action, String)>,
}

/// One request. It is valid for one version of the Node only.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub edits: Vec<Edit>,
}

impl Op {
    /// `None` if the Node says so already.
    pub(super) fn annotate(node: &Node, key: &str, value: Option<&str>) -> Option<Self> {
        (node.annotation(key) != value).then(|| Self::Annotation(key.to_owned(), value.map(str::to_owned)))
    }

    pub(super) fn subject(&self) -> String {
        match self {
            Self::ProviderId(_) => "provider ID".into(),
            Self::Label(key, _) => format!("label {key}"),
            Self::Annotation(key, _) => format!("annotation {key}"),
            Self::Addresses(_) => "addresses".into(),
            Self::AddTaint(taint) => format!("taint {}", taint.key),
            Self::RemoveTaint(key) => format!("taint {key}"),
            Self::Delete => "the Node".into(),
        }
    }

    fn value(&self) -> Option<String> {
        match self {
            Self::ProviderId(value) => Some(value.clone()),
            Self::Label(_, value) | Self::Annotation(_, value) => value.clone(),
            Self::Addresses(list) => address_text(list),
            Self::AddTaint(taint) => Some(taint.effect.clone()),
            Self::RemoveTaint(_) | Self::Delete => None,
        }
    }

    /// Our own annotations are no news.
    fn is_bookkeeping(&self) -> bool {
        matches!(self, Self::Annotation(key, _) if key.starts_with("nodemeta/"))
    }

    fn describe(&self, node: &Node) -> String {
        let old = match self {
            Self::Label(key, _) => node.label(key).map(str::to_owned),
            Self::Annotation(key, _) => node.annotation(key).map(str::to_owned),
            Self::Addresses(_) => address_text(&node.addresses),
            _ => None,
        };
        match (self.subject(), old, self.value()) {
            (subject, Some(old), Some(new)) => format!("set {subject} to {new:?} (was {old:?})"),
            (subject, None, Some(new)) => format!("set {subject} to {new:?}"),
            (subject, _, None) => format!("remove {subject}"),
        }
    }

    /// Does to a copy of the Node what the API server would.
    pub fn apply(&self, node: &mut Node) {
        match self.clone() {
            Self::ProviderId(value) => node.provider_id = value,
            Self::Label(key, Some(value)) => _ = node.metadata.labels.insert(key, value),
            Self::Label(key, None) => _ = node.metadata.labels.remove(&key),
            Self::Annotation(key, Some(value)) => _ = node.metadata.annotations.insert(key, value),
            Self::Annotation(key, None) => _ = node.metadata.annotations.remove(&key),
            Self::Addresses(list) => node.addresses = list,
            Self::AddTaint(taint) => node.taints.push(*taint),
            Self::RemoveTaint(key) => node.taints.retain(|taint| taint.key != key),
            Self::Delete => node.is_being_deleted = true,
        }
    }
}

impl Edit {
    /// What it does to `node`, such as `set label a to "b"`.
    pub fn describe(&self, node: &Node) -> Vec<String> {
        match &self.action {
            Some((_, words)) => vec![words.clone()],
            None => self.ops.iter().filter(|op| !op.is_bookkeeping()).map(|op| op.describe(node)).collect(),
        }
    }

    /// The ops that tell a repeat of this edit from a new one.
    fn main_ops(&self) -> impl Iterator<Item = &Op> {
        let is_all_bookkeeping = self.ops.iter().all(Op::is_bookkeeping);
        self.ops.iter().filter(move |op| is_all_bookkeeping || !op.is_bookkeeping())
    }

    pub(super) fn changes(&self) -> Vec<Change> {
        self.main_ops().map(|op| (op.subject(), op.value())).collect()
    }

    pub(super) fn subjects(&self) -> String {
        join(self.main_ops().map(Op::subject), ", ")
    }

    /// Addresses belong to the `status` subresource, and a deletion is no patch.
    fn needs_own_request(&self) -> bool {
        self.kind == WriteKind::Addresses || self.ops.contains(&Op::Delete)
    }
}

impl Write {
    /// The first of the fewest requests that make these edits in their order.
    pub(super) fn merging(mut edits: Vec<Edit>) -> Option<Self> {
        let alone = edits.iter().position(Edit::needs_own_request);
        edits.truncate(alone.map_or(edits.len(), |index| index.max(1)));
        (!edits.is_empty()).then_some(Self { edits })
    }

    pub fn ops(&self) -> impl Iterator<Item = &Op> {
        self.edits.iter().flat_map(|edit| &edit.ops)
    }

    pub fn kind(&self) -> WriteKind {
        self.edits.iter().map(|edit| edit.kind).max().unwrap_or(WriteKind::Record)
    }

    pub fn action(&self) -> Option<Action> {
        self.edits.iter().find_map(|edit| Some(edit.action.as_ref()?.0))
    }

    pub fn deletes(&self) -> bool {
        self.action() == Some(Action::Delete)
    }

    /// Whether a replica that has lost its Lease could do harm with it, or say what is not so.
    pub fn needs_leadership(&self) -> bool {
        let sets_status = |op: &Op| matches!(op, Op::Annotation(key, Some(_)) if key == STATUS);
        self.ops().any(|op| matches!(op, Op::AddTaint(_) | Op::Delete) || sets_status(op))
    }

    /// A JSON merge patch, with the Node's version as its precondition.
    pub fn patch(&self, node: &Node) -> Value {
        let mut patch = json!({"metadata": {"resourceVersion": node.metadata.resource_version}});
        // A merge patch replaces a list whole.
        let mut tainted = Node { taints: node.taints.clone(), ..Node::default() };
        for op in self.ops() {
            match op {
                Op::ProviderId(value) => patch["spec"]["providerID"] = json!(value),
                Op::Label(key, value) => patch["metadata"]["labels"][key] = json!(value),
                Op::Annotation(key, value) => patch["metadata"]["annotations"][key] = json!(value),
                Op::Addresses(list) => patch["status"]["addresses"] = json!(list),
                Op::AddTaint(_) | Op::RemoveTaint(_) => {
                    op.apply(&mut tainted);
                    patch["spec"]["taints"] = json!(tainted.taints);
                }
                Op::Delete => {}
            }
        }
        patch
    }
}

fn address_text(list: &[NodeAddress]) -> Option<String> {
    (!list.is_empty()).then(|| join(list.iter().map(|it| format!("{}={}", it.type_, it.address)), ","))
}
