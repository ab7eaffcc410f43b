//! A loopback server that plays the input: replies parted by NUL, each a status, header lines, a blank line and a body.
//! `fuzz/run` makes it the proxy too, so it also gets the requests for any other host that an earlier reply named.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Mutex, Once};
use std::thread;

/// The process has a network of its own, so the port is free.
pub const URL: &str = "http://127.0.0.1:8000";

static SCRIPT: Mutex<VecDeque<Vec<u8>>> = Mutex::new(VecDeque::new());

pub fn play(input: &[u8]) {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let listener = TcpListener::bind(URL.trim_start_matches("http://")).unwrap();
        thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(thread::spawn(|| serve(stream)))));
    });
    *SCRIPT.lock().unwrap() = input.split(|byte| *byte == 0).map(on_the_wire).collect();
}

/// The input that plays these heads and bodies.
pub fn script(replies: &[(&str, &[u8])]) -> Vec<u8> {
    replies.iter().map(|(head, body)| [head.as_bytes(), b"\n\n", body].concat()).collect::<Vec<_>>().join(&0)
}

fn on_the_wire(reply: &[u8]) -> Vec<u8> {
    let blank = reply.windows(2).position(|pair| pair == b"\n\n");
    let (head, body) = blank.map_or((&b"200"[..], reply), |at| (&reply[..at], &reply[at + 2..]));
    // After an interim status the client would wait for another reply.
    let head = if head.starts_with(b"1") { b"500" } else { head };
    [b"HTTP/1.1 ", head, format!("\nContent-Length: {}\n\n", body.len()).as_bytes(), body].concat()
}

/// One request a connection, so that a reply with a false length ends too.
fn serve(mut stream: TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(&stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    io::copy(&mut reader.take(length.unwrap_or(0)), &mut io::sink())?;
    let reply = SCRIPT.lock().unwrap().pop_front().unwrap_or_else(|| on_the_wire(b"404\n\n"));
    let status_line = reply.iter().position(|byte| *byte == b'\n').unwrap_or(0);
    stream.write_all(&[&reply[..status_line], b"\nConnection: close", &reply[status_line..]].concat())
}
