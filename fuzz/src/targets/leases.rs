//! The lease files of each DHCP client, and DHCP replies.

use nodemeta::cloud::cloudstack::leases;

use super::{Target, samples};

pub const TARGET: Target = Target { name: "leases", seeds, run };

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = [samples("cloudstack/leases", ""), samples("cloudstack/dhcp", "")].concat();
    // The samples have few options, and each has a decoder of its own.
    let head = &testkit::sample_bytes("cloudstack/dhcp/inform-reply.bin")[..240];
    let tail = [4, 1, 2, 3, 4, 53, 1, 5, 54, 4, 192, 0, 2, 1, 255];
    seeds.extend((1..255).map(|option| [head, &[option], &tail].concat()));
    seeds
}

fn run(input: &[u8]) {
    // It tries the input as a DHCP reply first.
    let found = leases::parse(input);
    assert!(found.len() <= 16, "each lease costs a request");
}
