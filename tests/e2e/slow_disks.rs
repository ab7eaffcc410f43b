//! Disks that take their time, by delays that strace puts into system calls.

use testkit::*;

/// With `-D` strace is the grandchild, so signals and `WATCHDOG_PID` reach nodemeta itself.
fn delayed(node: Nodemeta, call: &str, delay: &str, only: &[&str]) -> Nodemeta {
    let (trace, inject) = (format!("trace={call}"), format!("inject={call}:delay_enter={delay}"));
    let strace = ["strace", "-D", "-f", "-o", "trace", "-e", &trace, "-e", &inject];
    node.under(&[&["sh", "-c", "WATCHDOG_PID=$$ exec \"$@\"", "sh"], &strace[..], only].concat())
}

#[test]
fn a_drive_that_is_too_slow_for_detection_is_still_read() {
    let root = Root::empty()
        .cloud_conf("[Global]\nauth-url = http://127.0.0.1:9/v3\n")
        .file("drive.iso", nova_drive("server1", "iso"));
    let drive = root.arg("drive.iso");
    let node = Nodemeta::offline(&root).with(&["--config-drive", &drive, "--live-wait=100ms"]);
    assert_nova_view(&delayed(node, "openat", "1s", &["-P", &drive]).show(), "server1", "config-drive");
}

#[test]
fn the_watchdog_is_fed_while_a_file_is_synced() {
    let root = Root::openstack(SERVER1).drive(nova_drive("server1", "iso"));
    let (node, systemd) = Systemd::supervise(Nodemeta::offline(&root).env("WATCHDOG_USEC", "150000"));
    let node = delayed(node, "fsync", "1s", &[]);
    let _agent = node.spawn(&["run"]);
    let feeds = systemd.until("READY=1").matches("WATCHDOG=1").count();
    // Four calls leave time for 80. A discovery alone leaves time for one or two.
    assert!(feeds >= 10, "{feeds}");
    assert!(node.output_file("kubelet.env").contains("zone-a"));
}
