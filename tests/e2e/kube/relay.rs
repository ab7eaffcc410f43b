//! A guest's path to the API server, which a test can cut without disturbing the others.

use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use testkit::Netns;

#[derive(Default)]
struct State {
    is_cut: bool,
    clients: Vec<TcpStream>,
    attempts: usize,
}

pub struct Relay(Arc<Mutex<State>>);

impl Relay {
    /// Makes `server`, on this process's loopback, answer at the same address in `guest`.
    pub fn start(guest: &Netns, server: SocketAddr) -> Self {
        let listener = guest.enter(|| TcpListener::bind(server).unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = shared.lock().unwrap();
                state.attempts += 1;
                if !state.is_cut {
                    let upstream = TcpStream::connect(server).unwrap();
                    pump(&client, &upstream);
                    pump(&upstream, &client);
                    state.clients.push(client);
                }
            }
        });
        Self(state)
    }

    pub fn cut(&self) {
        let mut state = self.0.lock().unwrap();
        state.is_cut = true;
        for client in state.clients.drain(..) {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    pub fn restore(&self) {
        self.0.lock().unwrap().is_cut = false;
    }

    pub fn attempts(&self) -> usize {
        self.0.lock().unwrap().attempts
    }

    /// The guest's end of each connection so far.
    pub fn client_ports(&self) -> Vec<u16> {
        let state = self.0.lock().unwrap();
        let peers = state.clients.iter().filter_map(|c| c.peer_addr().ok());
        peers.map(|peer| peer.port()).collect()
    }
}

pub fn pump(from: &TcpStream, to: &TcpStream) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    thread::spawn(move || {
        let _ = std::io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    });
}
