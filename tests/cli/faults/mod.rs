//! Every way in which a source or an API can misbehave.
//!
//! Each run has 64 MiB of memory, and must end by itself with the right answer or a clear error.

mod files;
mod paging;
mod servers;

use testkit::Nodemeta;

/// An allocation beyond the cap fails, which ends the process with a signal.
fn capped(node: Nodemeta) -> Nodemeta {
    capped_at(64, node)
}

fn capped_at(mib: u32, node: Nodemeta) -> Nodemeta {
    let script = format!(r#"ulimit -d {}; exec "$@""#, mib << 10);
    // Loading the system's roots would take most of each run's time.
    let node = node.env("SSL_CERT_FILE", "/dev/null");
    // To search another PATH, Rust forks, which is slow in a process as large as this one.
    node.under(&["/bin/sh", "-ec", &script, "sh"])
}

/// Runs the cases side by side, since most only wait. A failure names its case.
fn each<T: Sync>(cases: &[T], name: fn(&T) -> String, check: impl Fn(&T) + Sync) {
    std::thread::scope(|scope| {
        for case in cases {
            std::thread::Builder::new().name(name(case)).spawn_scoped(scope, || check(case)).unwrap();
        }
    });
}

/// A JSON object of about `size` bytes whose tree takes as much memory as can be.
fn wide_json(size: usize) -> String {
    format!(r#"{{"meta":[{}0]}}"#, r#"{"":0},"#.repeat(size / 7 - 2))
}

fn deep_json(size: usize) -> String {
    r#"{"meta":"#.repeat(size / 8)
}

const PORTAL: &str = "<!DOCTYPE html><html><body>Please log in, CANARY</body></html>";
