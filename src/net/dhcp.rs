//! Asking who the DHCP server is, without taking or changing a lease.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use dhcproto::v4::{DhcpOption, Message, MessageType, Opcode, OptionCode};
use dhcproto::{Decodable, Decoder, Encodable};
use tokio::net::UdpSocket;

use super::Net;
use crate::model::{Failure, Interface};

const SERVER_PORT: u16 = 67;
const WAITS: [Duration; 3] = [Duration::from_millis(250), Duration::from_millis(500), Duration::from_millis(750)];
const COOKIE: [u8; 4] = [0x63, 0x82, 0x53, 0x63];
const COOKIE_AT: usize = 236;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ack {
    pub transaction: u32,
    /// Unspecified in the answer to a DHCPINFORM.
    pub address: Ipv4Addr,
    pub server: Ipv4Addr,
}

/// Reads a DHCPACK, whether from the wire or from dhcpcd's lease file.
pub fn parse_ack(packet: &[u8]) -> Option<Ack> {
    if packet.get(COOKIE_AT..COOKIE_AT + COOKIE.len())? != COOKIE {
        return None;
    }
    let message = Message::decode(&mut Decoder::new(packet)).ok()?;
    let DhcpOption::ServerIdentifier(server) = *message.opts().get(OptionCode::ServerIdentifier)? else { return None };
    let is_ack = message.opcode() == Opcode::BootReply && message.opts().msg_type() == Some(MessageType::Ack);
    is_ack.then(|| Ack { transaction: message.xid(), address: message.yiaddr(), server })
}

impl Net {
    /// Sends a DHCPINFORM from a passing port, which needs no privilege and leaves port 68 to the DHCP client.
    /// A stateful firewall drops the answer to a broadcast, so `likely` servers are asked directly too.
    pub async fn dhcp_server(&self, link: &Interface, likely: &[Ipv4Addr]) -> Result<Ipv4Addr, Failure> {
        let ask = async {
            self.may_send()?;
            let own = link.usable_ips().find_map(|ip| if let IpAddr::V4(ip) = ip { Some(ip) } else { None });
            let (own, mac) =
                own.zip(link.mac).ok_or_else(|| Failure::Absent(format!("{} has no IPv4 address", link.name)))?;
            let answer = inform(own, mac.0, likely)
                .await
                .map_err(|error| Failure::Unreachable(format!("DHCPINFORM on {}: {error}", link.name)))?;
            answer.ok_or_else(|| Failure::Unreachable(format!("no answer to a DHCPINFORM on {}", link.name)))
        };
        self.host.recorder.observe(&format!("dhcp {}", link.name), ask).await
    }
}

async fn inform(own: Ipv4Addr, mac: [u8; 6], likely: &[Ipv4Addr]) -> std::io::Result<Option<Ipv4Addr>> {
    let none = Ipv4Addr::UNSPECIFIED;
    let mut request = Message::new_with_id(fastrand::u32(..), own, none, none, none, &mac);
    request.opts_mut().insert(DhcpOption::MessageType(MessageType::Inform));
    let mut packet = request.to_vec().map_err(std::io::Error::other)?;
    // Some relays drop what is shorter than a BOOTP packet.
    packet.resize(packet.len().max(300), 0);

    let socket = UdpSocket::bind((own, 0)).await?;
    socket.set_broadcast(true)?;
    let mut reply = [0; 1500];
    for wait in WAITS {
        for server in [Ipv4Addr::BROADCAST].iter().chain(likely) {
            // One unreachable address must not stop the others.
            socket.send_to(&packet, (*server, SERVER_PORT)).await.ok();
        }
        let deadline = tokio::time::Instant::now() + wait;
        while let Ok(received) = tokio::time::timeout_at(deadline, socket.recv(&mut reply)).await {
            if let Some(ack) = parse_ack(&reply[..received?]).filter(|ack| ack.transaction == request.xid()) {
                return Ok(Some(ack.server));
            }
        }
    }
    Ok(None)
}
