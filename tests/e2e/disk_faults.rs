//! Kills, full disks and read-only disks leave every file whole.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use testkit::*;

const FILES: [&str; 4] = ["output/identity.json", "output/kubelet.env", "output/k3s.yaml", "state/state.json"];
/// Every call by which a write can change a disk. Those with a `?` do not exist on all processors.
const CHANGING_CALLS: [&str; 7] =
    ["?mkdir,mkdirat", "openat", "fchmod", "write", "fsync", "?rename,?renameat,renameat2", "close"];

type Contents = BTreeMap<&'static str, String>;

/// A node that was resized since its files were written.
struct Resized {
    root: Root,
    service: Mock,
    /// Holds the output and the state.
    disk: Root,
    old: Contents,
    new: Contents,
}

impl Resized {
    fn on(disk: Root) -> Self {
        let (root, service) = (Root::openstack(SERVER1), Mock::start(nova_metadata("server1")));
        let mut node = Self { root, service, disk, old: Contents::new(), new: Contents::new() };
        node.runner().run(&["write"]).success();
        node.old = node.contents();
        let real = nova_metadata("server1");
        node.service.set_handler(
            move |request| if request.path.ends_with("type") { Reply::ok("m1.huge") } else { real(request) },
        );
        node.runner().run(&["write"]).success();
        node.new = node.contents();
        assert!(FILES.iter().all(|name| node.new[name].contains("m1.huge") && node.old[name].contains("m1.large")));
        node.restore();
        node
    }

    fn runner(&self) -> Nodemeta {
        let (output, state) = (self.disk.arg("output"), self.disk.arg("state"));
        let settings = ["--output-dir", &output, "--state-dir", &state, "--target", "k3s"];
        Nodemeta::loopback(&self.root, &self.service.url()).with(&settings)
    }

    fn contents(&self) -> Contents {
        FILES.map(|name| (name, fs::read_to_string(self.disk.join(name)).unwrap())).into()
    }

    fn restore(&self) {
        self.old.iter().for_each(|(name, text)| self.disk.write(name, text));
    }

    #[track_caller]
    fn assert_whole(&self, when: &str) {
        for (name, text) in self.contents() {
            assert!(text == self.old[name] || text == self.new[name], "{name} {when}:\n{text}");
        }
    }

    fn strays(&self) -> Vec<PathBuf> {
        let entries = ["output", "state"].into_iter().flat_map(|folder| fs::read_dir(self.disk.join(folder)).unwrap());
        entries
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.extension().is_some_and(|end| end == "tmp"))
            .collect()
    }

    /// Writes with `fault` at the first of `calls`, then at the second, until there are no more. Returns how often.
    fn at_each(&self, calls: &str, fault: &str, check: impl Fn(Output)) -> usize {
        for number in 1.. {
            self.restore();
            let (trace, inject) = (format!("trace={calls}"), format!("inject={calls}:{fault}:when={number}"));
            let node = self.runner().under(&["strace", "-f", "-o", "trace", "-e", &trace, "-e", &inject]);
            let output = node.run(&["write"]);
            let trace = fs::read_to_string(node.path("trace")).unwrap();
            if !trace.contains("INJECTED") && !trace.contains("killed by SIGKILL") {
                output.success();
                assert_eq!(self.contents(), self.new);
                return number - 1;
            }
            self.assert_whole(&format!("after {inject}"));
            check(output);
        }
        unreachable!()
    }
}

#[test]
fn a_kill_at_any_call_leaves_every_file_whole() {
    let node = Resized::on(Root::empty());
    for calls in CHANGING_CALLS {
        let kills = node.at_each(calls, "signal=KILL", |output| assert_eq!(output.code, None, "{output}"));
        assert!(kills >= FILES.len(), "{calls}: {kills}");
    }
}

#[test]
fn what_a_killed_run_left_is_swept_by_a_later_one() {
    let node = Resized::on(Root::empty());
    node.at_each("fsync", "signal=KILL", drop);
    assert!(!node.strays().is_empty());
    run_tool(Command::new("touch").args(["-d", "1 hour ago"]).args(node.strays()));
    node.restore();
    node.runner().run(&["write"]).success();
    assert_eq!(node.strays(), Vec::<PathBuf>::new());
}

#[test]
fn a_failing_disk_is_reported_and_leaves_every_file_whole() {
    let node = Resized::on(Root::empty());
    for calls in ["fchmod", "fsync", "?rename,?renameat,renameat2"] {
        let failures = node.at_each(calls, "error=EIO", |output| {
            // Only the state is not worth a failure.
            let code = if output.stderr.contains("state.json") { 0 } else { 1 };
            output.exits(code).says("cannot write").says("Input/output error");
        });
        assert!(failures >= FILES.len(), "{calls}: {failures}");
    }
    assert_eq!(node.strays(), Vec::<PathBuf>::new());
}

/// A node whose files are on a small file system of their own.
struct OnSmallDisk(Resized);

impl OnSmallDisk {
    fn new() -> Self {
        let disk = Root::empty();
        run_tool(Command::new("mount").args(["-t", "tmpfs", "-o", "size=256k", "tmpfs"]).arg(disk.path()));
        Self(Resized::on(disk))
    }

    fn remount(&self, mode: &str) {
        run_tool(Command::new("mount").args(["-o", &format!("remount,{mode}")]).arg(self.0.disk.path()));
    }

    /// Leaves room for so many small files.
    fn fill(&self, room: usize) {
        (0..room).for_each(|number| self.0.disk.write(&format!("room/{number}"), "x"));
        assert!(fs::write(self.0.disk.join("ballast"), vec![1; 1 << 20]).is_err());
        (0..room).for_each(|number| self.0.disk.remove(&format!("room/{number}")));
    }
}

impl Drop for OnSmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(self.0.disk.path()).status();
    }
}

#[test]
fn a_disk_with_no_room_for_all_outputs_keeps_all_the_old_ones() {
    for room in 0..3 {
        let disk = OnSmallDisk::new();
        disk.fill(room);
        let node = &disk.0;
        node.runner().run(&["write"]).fails(1).says("free some space");
        assert_eq!((node.contents(), node.strays()), (node.old.clone(), Vec::new()));
    }
}

#[test]
fn a_read_only_disk_keeps_the_old_files_and_is_no_fault_while_they_are_right() {
    let disk = OnSmallDisk::new();
    let node = &disk.0;
    disk.remount("ro");
    node.runner().run(&["write"]).fails(1).says("name a folder that can be written");
    assert_eq!(node.contents(), node.old);
    disk.remount("rw");
    node.runner().run(&["write"]).success();
    disk.remount("ro");
    node.runner().run(&["write"]).success().never_shows("cannot write");
}

#[test]
fn the_agent_outlives_a_full_disk_and_writes_once_there_is_room() {
    let disk = OnSmallDisk::new();
    disk.fill(0);
    let (node, runner) = (&disk.0, disk.0.runner());
    let agent = runner.spawn(&["run", "--refresh", "1h"]);
    agent.wait_for_log("free some space");
    node.assert_whole("on a full disk");
    node.disk.remove("ballast");
    agent.wait_until("the new files", || node.contents() == node.new);
    agent.stop().success();
}

#[test]
fn a_reader_sees_only_whole_files_while_runs_overlap() {
    let node = Resized::on(Root::empty());
    let before = Mock::start(nova_metadata("server1"));
    let settings =
        ["--output-dir", &node.disk.arg("output"), "--state-dir", &node.disk.arg("state"), "--target", "k3s"];
    let runners = [node.runner(), Nodemeta::loopback(&node.root, &before.url()).with(&settings)];
    std::thread::scope(|scope| {
        let write_often = |runner: &Nodemeta| (0..25).for_each(|_| drop(runner.run(&["write"]).success()));
        let writers = runners.each_ref().map(|runner| scope.spawn(move || write_often(runner)));
        while !writers.iter().all(|writer| writer.is_finished()) {
            node.assert_whole("beside two writers");
            std::thread::yield_now();
        }
    });
    assert_eq!(node.strays(), Vec::<PathBuf>::new());
}

#[test]
fn a_state_that_a_crash_cut_or_zeroed_is_never_believed_and_is_replaced() {
    let node = Resized::on(Root::empty());
    let whole = node.old["state/state.json"].trim_end().as_bytes();
    for length in (0..whole.len()).step_by(whole.len() / 12) {
        for rest in [0, whole.len() - length] {
            node.disk.write("state/state.json", [&whole[..length], &vec![0; rest]].concat());
            let alone = Nodemeta::offline(&node.root).with(&["--state-dir", &node.disk.arg("state")]).show();
            assert_fields(&alone, serde_json::json!({"instanceId": SERVER1, "zone": null}));
            assert_warns(&alone, &["state.json is damaged"]);
            node.runner().run(&["write"]).success();
            assert_eq!(node.contents()["state/state.json"], node.new["state/state.json"]);
        }
    }
}
