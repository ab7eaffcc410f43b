//! Makes the calls that the schedule decides on, for the controller and `audit`.

use std::cell::{Ref, RefCell};
use std::convert::Infallible;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Notify;
use tokio::time::{sleep, sleep_until, timeout};

use super::{Call, Connection, ListingEnd, News, Schedule};
use crate::daemon::LogOnce;
use crate::model::Vm;
use crate::net::ApiError;
use crate::node::{Answer, Answers, Desired, Instance, Question};

/// An answer that took longer would be too old to act on.
const LOOKUP_LIMIT: Duration = Duration::from_secs(15);
const FILE_POLL: Duration = Duration::from_secs(3);
/// A topic of the log.
const CREDENTIALS: &str = "credentials";

/// Whoever the answers are for.
pub trait Listener {
    /// The other VMs of a listing are dropped.
    fn wants(&self, id: &str) -> bool;
    fn hear(&self, news: News);
}

/// All that the cloud has said about a cluster's VMs, kept up to date while [`Inventory::run`] runs.
pub struct Inventory {
    connection: RefCell<Rc<Connection>>,
    schedule: RefCell<Schedule>,
    has_work: Notify,
    log: LogOnce,
}

impl Inventory {
    pub fn new(connection: Connection) -> Self {
        let schedule = RefCell::new(Schedule::new(connection.settings().refresh, Instant::now()));
        Self {
            connection: RefCell::new(Rc::new(connection)),
            schedule,
            has_work: Notify::new(),
            log: LogOnce::default(),
        }
    }

    pub fn connection(&self) -> Rc<Connection> {
        self.connection.borrow().clone()
    }

    pub fn answers(&self) -> Ref<'_, Answers> {
        Ref::map(self.schedule.borrow(), Schedule::answers)
    }

    pub fn clear(&self) {
        self.schedule.replace(Schedule::new(self.connection().settings().refresh, Instant::now()));
    }

    pub fn ask(&self, questions: Vec<Question>, wants_listing: bool) {
        if wants_listing || !questions.is_empty() {
            self.has_work.notify_one();
        }
        let mut schedule = self.schedule.borrow_mut();
        questions.into_iter().for_each(|question| schedule.ask(question));
        if wants_listing {
            schedule.want_listing();
        }
    }

    /// See [`Schedule::is_settled`].
    pub fn is_settled(&self) -> bool {
        self.schedule.borrow().is_settled(Instant::now())
    }

    pub async fn run(&self, listener: &impl Listener) -> Infallible {
        let mut credentials_are_new = false;
        loop {
            tokio::select! {
                biased;
                connection = self.new_credentials() => self.connection.replace(Rc::new(connection)),
                never = self.make_calls(listener, credentials_are_new) => match never {},
            };
            tracing::info!("the cloud's credentials have changed, and are read again");
            self.schedule.borrow_mut().restart(Instant::now());
            credentials_are_new = true;
        }
    }

    async fn new_credentials(&self) -> Connection {
        let connection = self.connection();
        loop {
            let problem = match connection.files_changed() {
                true => match connection.reconnect().await {
                    Ok(new) => {
                        self.log.warn(CREDENTIALS, None);
                        return new;
                    }
                    Err(error) => Some(format!("the cloud's credentials stay as they were: {error}")),
                },
                false => None,
            };
            if self.log.warn(CREDENTIALS, problem) {
                tracing::info!("the cloud's credentials in the files are again those that are in use");
            }
            sleep(FILE_POLL).await;
        }
    }

    async fn make_calls(&self, listener: &impl Listener, mut credentials_are_new: bool) -> Infallible {
        let (connection, mut calls) = (self.connection(), FuturesUnordered::new());
        loop {
            let next = self.schedule.borrow_mut().next(Instant::now());
            let wake = match next {
                Ok(call) => {
                    calls.push(self.call(&connection, call, Instant::now(), listener));
                    continue;
                }
                Err(wake) => wake,
            };
            let news = self.schedule.borrow_mut().take_news();
            if matches!(news.listing, Some(ListingEnd::Complete(_))) && std::mem::take(&mut credentials_are_new) {
                tracing::info!("the cloud accepts the new credentials, and the old ones are no longer used");
            }
            listener.hear(news);
            tokio::select! {
                Some(()) = calls.next() => {}
                () = self.has_work.notified() => {}
                () = sleep_until(wake.unwrap_or_else(Instant::now).into()), if wake.is_some() => {}
            }
        }
    }

    async fn call(&self, connection: &Connection, call: Call, asked: Instant, listener: &impl Listener) {
        let (api, limit) = (connection.api(), connection.settings().timeout);
        match call {
            Call::Page(cursor) => {
                let page = within(limit, connection, api.page(None, cursor.as_deref())).await;
                let (wants, describe) = (|id: &str| listener.wants(id), |vm| describe(connection, vm));
                self.schedule.borrow_mut().paged(asked, page, Instant::now(), wants, describe);
            }
            Call::Get(wanted) => {
                let found = within(limit.min(LOOKUP_LIMIT), connection, api.get(&wanted)).await;
                let answer = found.and_then(|vm| match vm {
                    Some(vm) => match describe(connection, vm).filter(|instance| instance.id() == wanted.id) {
                        Some(instance) => Ok(Answer::Found(Rc::new(instance))),
                        None => Err(ApiError::BadReply(format!("the answer about {} is another VM's", wanted.id))),
                    },
                    None => {
                        let scope = api.credential_scope(&wanted.locator);
                        Ok(Answer::Missing { seen_by: scope.map(|scope| Instance::seen_by(&scope, &wanted.id)) })
                    }
                });
                self.schedule.borrow_mut().looked_up(&wanted.id, asked, answer, Instant::now());
            }
        }
    }
}

async fn within<T>(
    limit: Duration,
    connection: &Connection,
    call: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    timeout(limit, call).await.unwrap_or_else(|_| Err(connection.silence()))
}

fn describe(connection: &Connection, vm: Vm) -> Option<Instance> {
    let identity = connection.identity(vm.facts.clone());
    let parse_provider_id = connection.cloud().parse_provider_id;
    let desired = Desired::of(&identity, parse_provider_id, connection.conventions(), connection.settings())?;
    let scope = connection.api().credential_scope(&vm.locator);
    Some(Instance::new(vm, identity, desired, connection.conventions(), scope))
}
