//! The controller: every replica watches the Nodes, and the one that holds the Lease reconciles them.
//!
//! Its parts are futures on one thread. They meet at [`Controller`], whose cells none holds across an `await`.

mod act;
mod checks;
mod leader;
mod lease;
mod metrics;
mod nodes;
mod reconcile;
mod sync;
mod tracked;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::pending;
use std::rc::Rc;

use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;

use super::connect;
use crate::agent::http;
use crate::context::Context;
use crate::error::Error;
use crate::inventory::Connection;
use crate::kube::Client;
use crate::kube::events::Events;
use lease::Election;
use metrics::Counters;
use nodes::Nodes;
use tracked::Tracker;

/// The name under which the API server records our writes, apart from the agent's.
const FIELD_MANAGER: &str = "nodemeta-controller";

struct Controller {
    context: Context,
    client: Client,
    events: Events,
    election: Election,
    nodes: Nodes,
    /// Made anew after a failed listing, which takes up new credentials.
    inventory: RefCell<Rc<Connection>>,
    /// Empty unless we lead.
    tracker: RefCell<Tracker>,
    problems: RefCell<BTreeMap<Part, String>>,
    counters: Counters,
    is_leader: Cell<bool>,
    last_listing: Cell<Option<Instant>>,
    last_deletion: Cell<Option<Instant>>,
    cloud_controller_runs: Cell<bool>,
}

/// What can keep the controller from its work.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Nodes,
    Lease,
    Cloud,
}

pub async fn run(mut context: Context) -> Result<(), Error> {
    let catch = |kind| signal(kind).map_err(|error| Error::Failed(format!("cannot handle signals: {error}")));
    let (mut terminate, mut interrupt) = (catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?);
    let (client, inventory) = connect(&mut context).await?;
    let counters = Counters::default();
    let (events, send_events) =
        Events::new(&client, |created| counters.write("event", if created { "ok" } else { "error" }));
    let controller = Controller {
        election: Election::new(&context, &client),
        context,
        client: client.clone(),
        events,
        nodes: Nodes::default(),
        inventory: RefCell::new(Rc::new(inventory)),
        tracker: RefCell::default(),
        problems: RefCell::default(),
        counters: counters.clone(),
        is_leader: Cell::new(false),
        last_listing: Cell::new(None),
        last_deletion: Cell::new(None),
        cloud_controller_runs: Cell::new(false),
    };
    let check_rights = async {
        controller.check_rights().await;
        pending::<()>().await;
    };
    let listen = async {
        match controller.context.settings.listen {
            Some(address) => http::serve(address, &controller).await,
            None => pending().await,
        }
    };
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = controller.watch_nodes() => {}
        () = controller.lead_when_elected() => {}
        () = send_events => {}
        () = check_rights => {}
        _ = listen => {}
    }
    controller.election.resign().await;
    Ok(())
}

impl Controller {
    fn inventory(&self) -> Rc<Connection> {
        self.inventory.borrow().clone()
    }

    /// Logs a problem when it comes or changes, and when it goes.
    fn set_problem(&self, part: Part, problem: Option<String>) {
        let mut problems = self.problems.borrow_mut();
        match (problems.remove(&part), &problem) {
            (earlier, Some(problem)) if earlier.as_ref() != Some(problem) => tracing::warn!("{problem}"),
            (Some(earlier), None) => tracing::info!("no longer so: {earlier}"),
            _ => {}
        }
        problems.extend(problem.map(|problem| (part, problem)));
    }
}
