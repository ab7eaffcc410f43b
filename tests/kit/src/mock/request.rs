use std::io::{BufRead, BufReader, Read};
use std::net::{IpAddr, TcpStream};
use std::time::Instant;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// As sent, without the query. A request to a proxy has the whole URL here.
    pub path: String,
    /// As sent, without the `?`.
    pub query: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub peer: IpAddr,
    pub arrived: Instant,
    /// How many requests came before this one.
    pub index: usize,
    /// How many requests for the same path came before this one.
    pub attempt: usize,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = (self.headers.iter()).find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    /// The decoded query, in the order sent.
    pub fn params(&self) -> Vec<(String, String)> {
        url::form_urlencoded::parse(self.query.as_bytes()).into_owned().collect()
    }

    pub fn param(&self, name: &str) -> Option<String> {
        let (_, value) = self.params().into_iter().find(|(key, _)| key == name)?;
        Some(value)
    }

    /// The body as JSON; null if it is not.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub(super) fn read(stream: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let mut lines = reader.by_ref().lines().map_while(Result::ok);
        let first = lines.next()?;
        let mut words = first.split(' ');
        let (method, target) = (words.next()?, words.next()?);
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let headers = lines.map_while(|line| {
            let (name, value) = line.split_once(':')?;
            Some((name.to_owned(), value.trim().to_owned()))
        });
        let mut request = Self {
            method: method.to_owned(),
            path: path.to_owned(),
            query: query.to_owned(),
            headers: headers.collect(),
            body: Vec::new(),
            peer: stream.peer_addr().ok()?.ip(),
            arrived: Instant::now(),
            index: 0,
            attempt: 0,
        };
        let length = request.header("content-length").unwrap_or("0");
        request.body = vec![0; length.parse().ok()?];
        reader.read_exact(&mut request.body).ok()?;
        Some(request)
    }
}
