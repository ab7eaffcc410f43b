//! What the cloud's answers and the kubelet's Lease have shown so far. A new leader starts with nothing.

use std::time::{Duration, Instant};

use crate::node::cluster::{Down, Lookup};
use crate::node::{Node, Now, Ready};

/// How old a look-up may be when it is acted on.
pub const FRESH: Duration = Duration::from_secs(20);
/// A kubelet renews its Lease every 10 s, for this long.
const HEARTBEAT_SECONDS: i64 = 40;

/// The last renewal of a Node's Lease.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Heartbeat {
    Unknown,
    Never,
    /// In seconds since 1970, by the node's clock.
    At(i64),
}

#[derive(Debug, Default)]
pub struct Evidence {
    /// The Lease, as read after the look-up that began at that time.
    pub lease: Option<(Instant, Heartbeat)>,
    /// When the latest look-up that was counted began.
    pub counted: Option<Instant>,
    /// The Lease at the latest answer that said off or gone, and the time of that answer.
    heartbeat_while_down: Option<(Instant, Heartbeat)>,
    pub confirmation: Option<Confirmation>,
    /// The Lease changed while the VM was down, and the Node's annotation does not say so yet.
    pub is_contradicted: bool,
    /// When the Node's deletion is due.
    pub turn: Option<Instant>,
}

/// The answers in a row that agree, while the kubelet is silent.
#[derive(Debug)]
pub struct Confirmation {
    down: Down,
    /// A node's clock may be wrong, so its Lease must also stay unchanged for the whole time.
    heartbeat: Heartbeat,
    /// When the first of them was asked for.
    pub since: Now,
    pub answers: u32,
}

impl Evidence {
    /// Forgets what later answers, or the Node, have overturned.
    pub fn review(&mut self, node: &Node, lookup: &Lookup) {
        self.heartbeat_while_down.take_if(|(time, _)| lookup.may_have_run_since(*time));
        self.is_contradicted &= lookup.running().is_none();
        self.confirmation.take_if(|confirmation| {
            node.ready != Ready::Unknown
                || lookup.down() != Some(confirmation.down)
                || lookup.is_overturned_since(confirmation.down, confirmation.since.instant)
        });
        self.turn.take_if(|_| self.confirmation.is_none());
    }

    /// Counts a new look-up. If its Lease must be read first, this gives the look-up's time.
    pub fn count(&mut self, node: &Node, lookup: &Lookup, now: Now) -> Option<Instant> {
        let (down, asked) = (lookup.down()?, lookup.fresh(now.instant).filter(|asked| Some(*asked) > self.counted)?);
        let Some((_, heartbeat)) = self.lease.filter(|(time, _)| *time == asked) else { return Some(asked) };
        self.counted = Some(asked);
        if heartbeat != Heartbeat::Unknown {
            let earlier = self.heartbeat_while_down.replace((asked, heartbeat));
            self.is_contradicted |=
                heartbeat != Heartbeat::Never && earlier.is_some_and(|(_, earlier)| earlier != heartbeat);
        }
        // The kubelet goes on renewing, and that must not count again once the operator has ended the contradiction.
        self.heartbeat_while_down.take_if(|_| self.is_contradicted);
        let is_silent = match heartbeat {
            Heartbeat::Unknown => false,
            Heartbeat::Never => true,
            Heartbeat::At(renewed) => now.clock.saturating_sub(renewed) > HEARTBEAT_SECONDS,
        };
        self.confirmation.take_if(|confirmation| confirmation.heartbeat != heartbeat);
        if is_silent && node.ready == Ready::Unknown && !lookup.is_overturned_since(down, asked) {
            let since = Now { instant: asked, ..now };
            self.confirmation.get_or_insert(Confirmation { down, heartbeat, since, answers: 0 }).answers += 1;
        }
        None
    }
}
