//! The controller: every replica watches the Nodes, and the one that holds the Lease reconciles them.
//!
//! It holds no rule: those are in `node`. Its parts are futures on one thread, and none borrows a cell across an
//! `await`.

mod connect;
mod election;
mod leader;
mod metrics;
mod serving_certs;
mod surroundings;

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::rc::Rc;

pub use connect::connect;
use election::Election;
use kube::runtime::reflector::{self, Store};
use kube::runtime::watcher;
use leader::Leader;
use metrics::Counters;

use crate::context::Context;
use crate::daemon::{self, LogOnce, http};
use crate::error::Error;
use crate::inventory::Inventory;
use crate::kube::{CachedNode, Client, Events, PAGE_SIZE, Update, watch};
use crate::node::Rules;

/// The server ends each watch after this time, so one that a proxy keeps open is soon found out.
const WATCH_SECONDS: u32 = 30;

/// The topics of the log that keep the controller from its work.
const NODES: &str = "nodes";
const LEASE: &str = "lease";
const CLOUD: &str = "cloud";
const CERTIFICATES: &str = "certificates";

struct Controller {
    context: Context,
    rules: Rules,
    client: Client,
    events: Events,
    election: Election,
    nodes: Store<CachedNode>,
    has_listed_nodes: Cell<bool>,
    inventory: Inventory,
    /// While this replica leads.
    leader: RefCell<Option<Rc<Leader>>>,
    log: LogOnce,
    counters: Counters,
}

pub async fn run(mut context: Context) -> Result<(), Error> {
    let stop = daemon::stop_signal()?;
    let (client, inventory, rules) = connect(&mut context).await?;
    let (counters, (nodes, writer)) = (Counters::default(), reflector::store());
    let (events, send_events) = Events::new(&client, |created| counters.event(created));
    let label_selector = context.settings.cluster.node_selector.clone();
    let config = watcher::Config { label_selector, ..Default::default() }.page_size(PAGE_SIZE).timeout(WATCH_SECONDS);
    let controller = Controller {
        election: Election::new(&context, &client),
        context,
        rules,
        client: client.clone(),
        events,
        nodes,
        has_listed_nodes: Cell::new(false),
        inventory,
        leader: RefCell::default(),
        log: LogOnce::default(),
        counters: counters.clone(),
    };
    let check_rights = async {
        surroundings::check_rights(&client, &controller.context.settings).await;
        pending::<()>().await;
    };
    let listen = async {
        match controller.context.settings.listen {
            Some(address) => http::serve(address, &controller).await,
            None => pending().await,
        }
    };
    tokio::select! {
        () = stop => {}
        _ = watch(&client, config, writer, |update| controller.take(update)) => {}
        () = controller.election.lead_when_elected(&controller.log, || leader::lead(&controller)) => {}
        () = send_events => {}
        () = check_rights => {}
        _ = listen => {}
    }
    controller.election.resign().await;
    Ok(())
}

impl Controller {
    fn leader(&self) -> Option<Rc<Leader>> {
        self.leader.borrow().clone()
    }

    fn take(&self, update: Update<CachedNode>) {
        match (update, self.leader()) {
            (Update::Failed(error), _) => _ = self.log.warn(NODES, [format!("cannot watch the Nodes: {error}")]),
            (Update::Works, _) => {
                self.has_listed_nodes.set(true);
                if self.log.warn(NODES, None) {
                    tracing::info!("watching the Nodes works again");
                }
            }
            (_, None) => {}
            (Update::Listed, Some(leader)) => leader.observe_all(&self.nodes),
            (Update::Changed(cached), Some(leader)) => {
                leader.observe(cached.object.name(), Some(cached.object.clone()))
            }
            (Update::Deleted(cached), Some(leader)) => leader.observe(cached.object.name(), None),
        }
    }
}
