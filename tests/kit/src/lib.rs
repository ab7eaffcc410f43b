//! What the black-box tests share: a runner for the binary, fixture roots, HTTP mocks, sealed
//! network namespaces and handles for the labs. See `tests/README.md`.
//!
//! A privileged test process that links this crate loses its network before `main`, and keeps
//! only a loopback of its own. So whatever needs downloading is installed by `tests/e2e/run`.

mod certificate_request;
mod cloud_api;
mod drive;
mod identity;
mod lab;
mod metadata;
mod mock;
mod netns;
mod openstack_api;
mod output;
mod root;
mod router;
mod runner;
mod sys;
mod systemd;
mod terminal;
mod vsphere_lab;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use certificate_request::{CertificateRequest, der};
pub use cloud_api::{
    CloudApi, CloudStack, MockCloud, OpenStack, Ovirt, Proxmox, QingCloud, VSphere, VmEvent, VmEvents,
};
pub use drive::{fat_image, nova_drive};
pub use identity::{
    addresses, assert_fields, assert_internal, assert_no_warnings, assert_nova_view, assert_warns, strings,
};
pub use lab::{OpenStackLab, RouterLab};
pub use metadata::nova_metadata;
pub use mock::{Mock, Reply, Request};
pub use netns::{Netns, Vm};
pub use openstack_api::{OpenStackApi, OpenStackCloud};
pub use output::{Output, Running, Signal};
pub use root::{Root, temp_dir};
pub use router::{Router, cloudstack_router};
pub use runner::Nodemeta;
pub use systemd::Systemd;
pub use terminal::Terminal;
pub use vsphere_lab::VSphereLab;

/// The instance id of most constructed samples.
pub const ID: &str = "11111111-2222-4333-8444-555555555555";

/// The ids of the servers in `samples/openstack`.
pub const SERVER1: &str = "194abf67-95f4-4057-9383-d865b19bb624";
pub const SERVER2: &str = "9d9469cb-d98f-4d18-b05d-f616294b648e";
pub const SERVER3: &str = "bfb86f71-d9ee-460d-af5b-cd95db9eae96";

/// How long anything that should happen may take. Generous, because test machines are busy.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// A path in the repository.
pub fn repo(path: &str) -> PathBuf {
    let kit = Path::new(env!("CARGO_MANIFEST_DIR"));
    kit.ancestors().nth(2).unwrap().join(path)
}

/// A path under `tests/samples`.
pub fn sample(path: &str) -> PathBuf {
    repo("tests/samples").join(path)
}

#[track_caller]
pub fn sample_bytes(path: &str) -> Vec<u8> {
    std::fs::read(sample(path)).unwrap_or_else(|error| panic!("sample {path}: {error}"))
}

#[track_caller]
pub fn sample_text(path: &str) -> String {
    String::from_utf8(sample_bytes(path)).unwrap()
}

#[track_caller]
pub fn sample_json(path: &str) -> serde_json::Value {
    serde_json::from_slice(&sample_bytes(path)).unwrap()
}

/// Polls until `done` is true; panics, naming `what`, after [`PATIENCE`].
#[track_caller]
pub fn wait_until(what: &str, done: impl FnMut() -> bool) {
    assert!(eventually(done), "gave up waiting for {what}");
}

fn eventually(mut done: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + PATIENCE;
    while !done() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}

/// Runs another program to its end and returns its stdout; panics if it fails.
#[track_caller]
pub fn run_tool(command: &mut std::process::Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}\n{stdout}{stderr}");
    stdout
}
