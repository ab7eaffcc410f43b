//! Config drives as block devices, as made by other programs, and hung.

use std::process::Command;

use serde_json::json;
use testkit::*;

/// An image attached to a loop device until drop.
struct Loop(String);

impl Loop {
    fn attach(image: &str) -> Self {
        let device = run_tool(Command::new("losetup").args(["--find", "--show", "--read-only", image]));
        Self(device.trim().to_owned())
    }
}

impl Drop for Loop {
    fn drop(&mut self) {
        let _ = Command::new("losetup").args(["--detach", &self.0]).status();
    }
}

#[test]
fn a_block_device_is_found_by_its_label_without_udev() {
    for kind in ["iso", "vfat"] {
        let image = Root::empty().file("image", nova_drive("server1", kind));
        let device = Loop::attach(&image.arg("image"));
        let size = std::fs::read(device.0.replace("/dev", "/sys/class/block") + "/size").unwrap();
        let root = Root::empty().file("sys/class/block/vdb/size", size).file("dev/.keep", "");
        run_tool(Command::new("cp").args(["-a", &device.0, &root.arg("dev/vdb")]));
        assert_nova_view(&Nodemeta::offline(&root).show(), "server1", "config-drive");
    }
}

#[test]
fn an_iso_is_read_with_either_kind_of_long_names() {
    for names in [&["-J", "-r"][..], &["-J"], &["-r"]] {
        let root = Root::empty().drive("");
        let mut make = Command::new("genisoimage");
        make.args(["-quiet", "-V", "config-2", "-o", &root.arg("dev/sr0")]).args(names);
        run_tool(make.arg(sample("cloudstack/configdrive/fresh")));
        let expected = json!({"providerId": format!("cloudstack:///{ID}"), "instanceType": "2 vCPU, 4 GB RAM"});
        assert_fields(&Nodemeta::offline(&root).show(), expected);
    }
}

/// Opening a pipe that has no writer blocks, as a read from a hung drive does.
fn with_hung_drive(root: Root) -> Root {
    let root = root.drive("").without("dev/sr0");
    run_tool(Command::new("mkfifo").arg(root.join("dev/sr0")));
    root
}

#[test]
fn a_hung_drive_does_not_hold_back_an_answer_or_the_exit() {
    let service = Mock::start(nova_metadata("server1"));
    let root = with_hung_drive(Root::openstack(SERVER1));
    let identity = Nodemeta::loopback(&root, &service.url()).with(&["--timeout", "1h"]).show();
    assert_eq!(identity["zone"], "zone-a");
    assert_warns(&identity, &["config-drive"]);
}

#[test]
fn a_hung_drive_does_not_outlast_the_timeout() {
    let root = with_hung_drive(Root::empty().dmi("product_name", "OpenStack Nova"));
    Nodemeta::offline(&root).run(&["show", "--timeout", "2s"]).fails(1).says("config-drive");
}
