//! One view of the interfaces and default routes. It is read once, and then follows the kernel's notifications.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Arc, Mutex};

use futures_util::Stream;
use ipnet::IpNet;
use rtnetlink::packet_route::RouteNetlinkMessage::{GetAddress, GetLink, GetRoute};
use rtnetlink::sys::Socket;
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::sync::watch;

use super::netlink::{self, Message, Route};
use super::{Host, Recorder, lock};
use crate::model::{DefaultRoute, Failure, Interface, Interfaces, LocalAddress};

/// How often a table is read if it keeps changing meanwhile.
const MOST_DUMPS: usize = 3;

impl Host {
    /// As they are at this moment.
    pub fn interfaces(&self) -> Result<Arc<Interfaces>, Failure> {
        let read = || {
            self.interfaces.current().map_err(|error| {
                Failure::Fatal(format!("cannot list the network interfaces: {error}; allow AF_NETLINK sockets"))
            })
        };
        match self.recorder {
            Recorder::Off => read(),
            _ => self.recorder.observe_now("interfaces", || read().map(Arc::unwrap_or_clone)).map(Arc::new),
        }
    }

    /// Gives an item whenever the interfaces have changed since the last one, or since this call.
    pub fn interface_changes(&self) -> impl Stream<Item = ()> + Send + use<> {
        let view = self.interfaces.clone();
        let socket = (!self.recorder.is_replaying()).then(|| view.notifications().ok()).flatten();
        let changes = view.changes.subscribe();
        futures_util::stream::unfold((view, socket, changes), async |(view, socket, mut changes)| {
            let Some(readable) = &socket else { return std::future::pending().await };
            let keep_reading = readable.async_io(Interest::READABLE, || {
                view.with_tables(|_| ()).ok();
                Err::<(), _>(io::ErrorKind::WouldBlock.into())
            });
            // Not the socket's readiness, since any other reader may take the notifications first.
            tokio::select! {
                _ = changes.changed() => {}
                Ok(()) = keep_reading => {}
            }
            Some(((), (view, socket, changes)))
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct InterfaceView {
    tables: Mutex<Option<Tables>>,
    changes: watch::Sender<()>,
}

impl InterfaceView {
    fn current(&self) -> io::Result<Arc<Interfaces>> {
        self.with_tables(|tables| tables.snapshot.get_or_insert_with(|| Arc::new(tables.content.snapshot())).clone())
    }

    /// Any datagram socket becomes readable alike, and this wrapper needs no `unsafe`.
    fn notifications(&self) -> io::Result<UdpSocket> {
        UdpSocket::from_std(self.with_tables(|tables| tables.socket.as_fd().try_clone_to_owned())??.into())
    }

    fn with_tables<T>(&self, read: impl FnOnce(&mut Tables) -> T) -> io::Result<T> {
        let mut tables = lock(&self.tables);
        let tables = match &mut *tables {
            Some(tables) => tables,
            none => none.insert(Tables {
                socket: netlink::subscribe()?,
                content: Content::default(),
                in_step: false,
                snapshot: None,
            }),
        };
        if tables.update()? {
            tables.snapshot = None;
            self.changes.send_replace(());
        }
        Ok(read(tables))
    }
}

#[derive(Debug)]
struct Tables {
    socket: Socket,
    content: Content,
    /// Whether `content` was read whole, and no notification has been lost since.
    in_step: bool,
    snapshot: Option<Arc<Interfaces>>,
}

impl Tables {
    /// Returns whether anything has changed.
    fn update(&mut self) -> io::Result<bool> {
        let mut changed = false;
        let drained = netlink::drain(&self.socket, |message| changed |= self.content.apply(message));
        let was_in_step = std::mem::take(&mut self.in_step);
        if drained.is_err() || !was_in_step {
            // What is still queued is older than the dump will be.
            netlink::drain(&self.socket, drop).ok();
            (self.content, changed) = (Content::dump()?, true);
        }
        changed |= self.content.routes_are_stale && self.content.read_routes()?;
        self.in_step = true;
        Ok(changed)
    }
}

#[derive(Debug, Default)]
struct Content {
    /// By index, each with whether it is up.
    links: BTreeMap<u32, (Interface, bool)>,
    /// By link, each with its place in the kernel's order.
    addresses: BTreeMap<(u32, IpNet), (u64, LocalAddress)>,
    addresses_seen: u64,
    routes: Vec<Route>,
    routes_are_stale: bool,
}

impl Content {
    fn dump() -> io::Result<Self> {
        let mut content = Self { routes_are_stale: true, ..Self::default() };
        for request in [GetLink(Default::default()), GetAddress(Default::default())] {
            for _ in 0..MOST_DUMPS {
                if netlink::dump(request.clone(), |message| _ = content.apply(message))? {
                    break;
                }
            }
        }
        Ok(content)
    }

    /// Returns whether they have changed.
    fn read_routes(&mut self) -> io::Result<bool> {
        let mut routes = Vec::new();
        netlink::dump(GetRoute(Default::default()), |message| {
            if let Message::DefaultRoute(hops) = message {
                routes.extend(hops);
            }
        })?;
        routes.sort_by_key(|route| (route.gateway.is_ipv6(), route.metric));
        self.routes_are_stale = false;
        Ok(std::mem::replace(&mut self.routes, routes) != self.routes)
    }

    /// Returns whether a link or an address has changed.
    fn apply(&mut self, message: Message) -> bool {
        let (index, changed) = match message {
            Message::DefaultRoute(_) => {
                self.routes_are_stale = true;
                return false;
            }
            Message::LinkRemoved(index) => {
                self.addresses.extract_if(on_link(index), |_, _| true).for_each(drop);
                (index, self.links.remove(&index).is_some())
            }
            Message::Link { index, name, mac, is_up } => {
                let (link, was_up) = self.links.entry(index).or_default();
                let changed = (&link.name, link.mac, *was_up) != (&name, mac, is_up);
                if changed {
                    link.hardware = Path::new("/sys/class/net").join(&name).join("device").exists();
                    (link.index, link.name, link.mac, *was_up) = (index, name, mac, is_up);
                }
                (index, changed)
            }
            Message::Address(index, address) => {
                self.addresses_seen += 1;
                let key = (index, address.net);
                let place = self.addresses.get(&key).map_or(self.addresses_seen, |(place, _)| *place);
                return self.addresses.insert(key, (place, address.clone())) != Some((place, address));
            }
            Message::AddressRemoved(index, net) => (index, self.addresses.remove(&(index, net)).is_some()),
        };
        // The kernel removes an IPv4 route with its link or its address, and sends no word of that.
        self.routes_are_stale |= changed && self.routes.iter().any(|route| route.link == index);
        changed
    }

    fn snapshot(&self) -> Interfaces {
        let name_of = |route: &Route| {
            let (link, is_up) = self.links.get(&route.link)?;
            (*is_up && link.name != "lo").then(|| link.name.clone())
        };
        // A VPN or a network plugin keeps default routes in tables of its own, for some packets only.
        let main_has_one = self.routes.iter().any(|route| route.in_main_table && name_of(route).is_some());
        let routes = self.routes.iter().filter(|route| route.in_main_table || !main_has_one);
        let with_addresses = |link: &Interface| {
            let mut addresses: Vec<_> = self.addresses.range(on_link(link.index)).map(|(_, held)| held).collect();
            addresses.sort_by_key(|(place, _)| *place);
            Interface { addresses: addresses.into_iter().map(|(_, address)| address.clone()).collect(), ..link.clone() }
        };
        Interfaces {
            links: self.links.values().filter(|(_, is_up)| *is_up).map(|(link, _)| with_addresses(link)).collect(),
            default_routes: routes
                .filter_map(|route| Some(DefaultRoute { interface: name_of(route)?, gateway: route.gateway }))
                .collect(),
        }
    }
}

/// What one datagram of the kernel's describes. It lets the fuzzer stand in for the kernel.
pub fn interfaces_in(datagram: &[u8]) -> Interfaces {
    let mut content = Content::default();
    for message in netlink::messages(datagram) {
        match message {
            Message::DefaultRoute(hops) => content.routes.extend(hops),
            message => _ = content.apply(message),
        }
    }
    content.snapshot()
}

fn on_link(index: u32) -> Range<(u32, IpNet)> {
    (index, IpNet::default())..(index.saturating_add(1), IpNet::default())
}
