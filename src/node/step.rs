//! What the caller is to do after one look at a Node.

use std::sync::Arc;
use std::time::Instant;

use super::{Message, Node, Question, Write};

#[derive(Debug, Default)]
pub struct Step {
    /// The caller reports its result, and then looks at the Node again.
    pub request: Option<Request>,
    pub messages: Vec<Message>,
    /// When to look again even if nothing changes.
    pub wake: Option<Instant>,
    /// For the cloud. Each answer is a reason to look again.
    pub questions: Vec<Question>,
    pub wants_listing: bool,
}

/// A request to the API server.
#[derive(Debug)]
pub enum Request {
    /// With the version of the Node that it is for.
    Write(Arc<Node>, Write),
    /// The kubelet's Lease, to go with the look-up that began at this time.
    ReadLease(Instant),
}
