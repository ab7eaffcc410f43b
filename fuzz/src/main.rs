//! All fuzz targets in one program, so that it is built once. `FUZZ_TARGET` names the one to run.

#![no_main]

mod memory;
mod node;
#[path = "../../tests/cli/properties/oracle.rs"]
mod oracle;
mod server;
mod targets;

use std::fs;
use std::sync::LazyLock;

use targets::Target;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").expect("start this with fuzz/run");
    targets::ALL.iter().find(|target| target.name == name).expect("no such target")
});

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| memory::capped(|| (TARGET.run)(input)));

fn start() {
    let links = fs::read_to_string("/proc/self/net/dev").unwrap();
    let sealed = links.lines().skip(2).all(|line| line.trim_start().starts_with("lo:"));
    assert!(sealed, "this process can reach a network; start it with fuzz/run");
    // The last argument is the corpus, unless one finding is being run again.
    let corpus = std::path::PathBuf::from(std::env::args().next_back().unwrap());
    if corpus.is_dir() {
        for (number, seed) in (TARGET.seeds)().iter().enumerate() {
            fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
        }
    }
}
