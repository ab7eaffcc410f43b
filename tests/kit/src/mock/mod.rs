//! A raw HTTP/1.1 server that a closure scripts. Each connection has a thread and one request.

mod reply;
mod request;

use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use socket2::{Domain, Socket, Type};

pub use reply::Reply;
pub use request::Request;

type Handler = dyn Fn(&Request) -> Reply + Send + Sync;

/// Stops accepting when dropped. Handlers run side by side, so one may block.
pub struct Mock {
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    socket: Socket,
    handler: Mutex<Arc<Handler>>,
    requests: Mutex<Vec<Request>>,
    connections: AtomicUsize,
}

impl Mock {
    /// Listens on a free loopback port.
    pub fn start(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let mock = Self::closed(handler);
        mock.open();
        mock
    }

    /// Holds a loopback port, but refuses connections until [`Mock::open`].
    pub fn closed(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::bind(([127, 0, 0, 1], 0).into(), handler)
    }

    pub(crate) fn bind(address: SocketAddr, handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None).unwrap();
        socket.bind(&address.into()).unwrap();
        Self {
            address: socket.local_addr().unwrap().as_socket().unwrap(),
            shared: Arc::new(Shared {
                socket,
                handler: Mutex::new(Arc::new(handler)),
                requests: Mutex::default(),
                connections: AtomicUsize::new(0),
            }),
        }
    }

    /// Makes a closed mock drop packets, as a firewall does, for as long as the result is kept.
    pub fn clog(&self) -> TcpStream {
        // The kernel answers nobody while its queue of one is full.
        self.shared.socket.listen(0).unwrap();
        TcpStream::connect(self.address).unwrap()
    }

    pub fn open(&self) {
        self.shared.socket.listen(128).unwrap();
        let shared = self.shared.clone();
        thread::spawn(move || {
            while let Ok((stream, _)) = shared.socket.accept() {
                shared.connections.fetch_add(1, Ordering::SeqCst);
                let shared = shared.clone();
                thread::spawn(move || shared.serve(stream.into()));
            }
        });
    }

    /// Answers later requests with another handler: an outage, a resize.
    pub fn set_handler(&self, handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        *self.shared.handler.lock().unwrap() = Arc::new(handler);
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// `http://127.0.0.1:PORT`, with no final slash.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Every request so far, in order of arrival, answered or not.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }

    pub fn paths(&self) -> Vec<String> {
        self.requests().into_iter().map(|r| r.path).collect()
    }

    /// Accepted connections, including those that never sent a request.
    pub fn connections(&self) -> usize {
        self.shared.connections.load(Ordering::SeqCst)
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        // Wakes the accepting thread. It fails if the mock was never opened.
        let _ = self.shared.socket.shutdown(std::net::Shutdown::Both);
    }
}

impl Shared {
    fn serve(&self, stream: TcpStream) {
        let Some(mut request) = Request::read(&stream) else {
            return;
        };
        {
            let mut requests = self.requests.lock().unwrap();
            request.index = requests.len();
            request.attempt = requests.iter().filter(|r| r.path == request.path).count();
            requests.push(request.clone());
        }
        let handler = self.handler.lock().unwrap().clone();
        // A client that hangs up early is often the point of the test.
        let _ = handler(&request).send(stream);
    }
}
