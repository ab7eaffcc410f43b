//! The kernel's word that an address was added or removed, which saves polling.

use std::os::fd::AsRawFd;
use std::time::Duration;

use nix::libc::{ENOBUFS, RTMGRP_IPV4_IFADDR, RTMGRP_IPV6_IFADDR};
use nix::sys::socket::{AddressFamily, NetlinkAddr, SockFlag, SockProtocol, SockType, bind, socket};
use tokio::net::UdpSocket;

/// A DHCP client adds its routes after the address, and a renewal may remove an address and add it again.
const SETTLE: Duration = Duration::from_secs(1);

/// Without a netlink socket it is silent, and the next refresh sees the change.
pub struct AddressChanges(Option<UdpSocket>);

impl AddressChanges {
    pub fn watch() -> Self {
        let open = || {
            let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
            let socket = socket(AddressFamily::Netlink, SockType::Raw, flags, SockProtocol::NetlinkRoute)?;
            bind(socket.as_raw_fd(), &NetlinkAddr::new(0, (RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR) as u32))?;
            // Any datagram socket reads alike, and this wrapper needs no `unsafe`.
            UdpSocket::from_std(socket.into())
        };
        Self(open().inspect_err(|error| tracing::debug!("address changes are not watched: {error}")).ok())
    }

    /// Returns once for a burst of changes.
    pub async fn next(&mut self) {
        let Some(socket) = &self.0 else { return std::future::pending().await };
        // Only the fact counts, so messages may be cut short or lost.
        let told =
            |read: std::io::Result<usize>| read.map_or_else(|error| error.raw_os_error() == Some(ENOBUFS), |_| true);
        // A peek leaves the message for the next call, should this one be dropped while it settles.
        if !told(socket.peek(&mut [0; 16]).await) {
            return std::future::pending().await;
        }
        tokio::time::sleep(SETTLE).await;
        while told(socket.try_recv(&mut [0; 16])) {}
    }
}
