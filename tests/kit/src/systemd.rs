use std::os::unix::net::UnixDatagram;

use crate::{Nodemeta, PATIENCE};

/// systemd's end of `NOTIFY_SOCKET`.
pub struct Systemd(UnixDatagram);

impl Systemd {
    pub fn supervise(node: Nodemeta) -> (Nodemeta, Self) {
        let path = node.path("notify");
        let socket = UnixDatagram::bind(&path).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        (node.env("NOTIFY_SOCKET", path.to_str().unwrap()), Self(socket))
    }

    /// All that is said up to a message that holds `text`.
    pub fn until(&self, text: &str) -> String {
        let (mut said, mut buffer) = (String::new(), [0; 4096]);
        while !said.contains(text) {
            let length = self.0.recv(&mut buffer).unwrap_or_else(|_| panic!("no {text} after:\n{said}"));
            said += &String::from_utf8_lossy(&buffer[..length]);
        }
        said
    }
}
