use std::io::{self, Write};
use std::net::TcpStream;
use std::thread::sleep;
use std::time::Duration;

type Writer = Box<dyn FnOnce(&mut TcpStream) -> io::Result<()> + Send>;

pub struct Reply {
    pub status: u16,
    pub body: Vec<u8>,
    reason: String,
    headers: Vec<(String, String)>,
    delay: Duration,
    delivery: Delivery,
}

enum Delivery {
    Whole,
    Cut(usize),
    Dripped(Duration),
    /// The head has no length; the body ends with the connection.
    Streamed(Writer),
    /// Not even a head.
    Raw(Writer),
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        let (body, reason) = (body.into(), "Mock".into());
        Self { status, body, reason, headers: Vec::new(), delay: Duration::ZERO, delivery: Delivery::Whole }
    }

    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self::new(200, body)
    }

    pub fn status(status: u16) -> Self {
        Self::new(status, "")
    }

    pub fn json(status: u16, body: &serde_json::Value) -> Self {
        Self::new(status, body.to_string()).header("Content-Type", "application/json")
    }

    /// A 200 whose body `write` sends at its own pace, as a watch does.
    pub fn stream(write: impl FnOnce(&mut TcpStream) -> io::Result<()> + Send + 'static) -> Self {
        Self::ok("").delivered(Delivery::Streamed(Box::new(write)))
    }

    /// A 200 whose body never ends.
    pub fn endless() -> Self {
        Self::stream(|stream| {
            loop {
                stream.write_all(&[b' '; 1 << 16])?;
            }
        })
    }

    /// Hands the connection over, with nothing sent yet.
    pub fn raw(write: impl FnOnce(&mut TcpStream) -> io::Result<()> + Send + 'static) -> Self {
        Self::ok("").delivered(Delivery::Raw(Box::new(write)))
    }

    /// Says nothing until the client gives up.
    pub fn hang() -> Self {
        Self::raw(|stream| io::copy(stream, &mut io::sink()).map(drop))
    }

    /// Answers with a TCP reset.
    pub fn reset() -> Self {
        Self::raw(|stream| socket2::SockRef::from(&*stream).set_linger(Some(Duration::ZERO)))
    }

    /// The words of the status line.
    pub fn reason(mut self, reason: &str) -> Self {
        self.reason = reason.to_owned();
        self
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn delayed(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    /// Announces the whole body, then closes after `bytes` of it.
    pub fn cut(self, bytes: usize) -> Self {
        self.delivered(Delivery::Cut(bytes))
    }

    /// Sends the head at once, and the body in pieces spread over `time`.
    pub fn dripped(self, time: Duration) -> Self {
        self.delivered(Delivery::Dripped(time))
    }

    fn delivered(mut self, delivery: Delivery) -> Self {
        self.delivery = delivery;
        self
    }

    pub(super) fn send(self, mut stream: TcpStream) -> io::Result<()> {
        sleep(self.delay);
        stream.set_nodelay(true)?;
        let mut head = format!("HTTP/1.1 {} {}\r\nConnection: close\r\n", self.status, self.reason);
        for (name, value) in &self.headers {
            head += &format!("{name}: {value}\r\n");
        }
        let sized = format!("{head}Content-Length: {}\r\n\r\n", self.body.len()).into_bytes();
        match self.delivery {
            Delivery::Whole => stream.write_all(&[sized, self.body].concat()),
            Delivery::Cut(bytes) => stream.write_all(&[&sized, &self.body[..bytes.min(self.body.len())]].concat()),
            Delivery::Dripped(time) => {
                stream.write_all(&sized)?;
                let pieces = self.body.chunks(self.body.len().div_ceil(10).max(1));
                let pause = time / pieces.len().max(1) as u32;
                for piece in pieces {
                    sleep(pause);
                    stream.write_all(piece)?;
                }
                Ok(())
            }
            Delivery::Streamed(write) => {
                stream.write_all(format!("{head}\r\n").as_bytes())?;
                write(&mut stream)
            }
            Delivery::Raw(write) => write(&mut stream),
        }
    }
}
