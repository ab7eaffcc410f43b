//! vSphere, against VMware's simulator.

use serde_json::{Value, json};
use testkit::*;

const TYPE: &str = "vsphere-vm.cpu-2.mem-4gb.os-ubuntu";

fn guest(lab: &VSphereLab, number: u8) -> Root {
    lab.credentials(VSphere::firmware(&VSphereLab::uuid(number)))
}

#[track_caller]
fn instance(root: &Root, args: &[&str]) -> Output {
    Nodemeta::without_metadata(root).run(&[&["instance"], args, &["-o", "json"]].concat())
}

#[track_caller]
fn assert_every_login_ended(lab: &VSphereLab) {
    assert_eq!(lab.count("Login"), lab.count("Logout"), "{:?}", lab.calls());
    assert_eq!(lab.count("POST session"), lab.count("DELETE session"), "{:?}", lab.calls());
}

#[test]
fn a_guest_gets_the_values_of_vspheres_own_controller_with_or_without_tools() {
    let lab = VSphereLab::up(&["--page", "2"]);
    for (number, zone, host) in [(1, "zone-a", "DC0_C0_H0"), (2, "zone-b", "DC0_C1_H0"), (3, "zone-b", "DC0_C1_H1")] {
        let root = guest(&lab, number);
        let identity = Nodemeta::without_metadata(&root).with(&["--label-from-tag", "pool", "--host-label"]).show();
        let expected = json!({
            "providerId": format!("vsphere://{}", VSphereLab::uuid(number)), "zone": zone, "region": "region-1",
            "instanceType": TYPE, "hostId": host, "state": "running", "resources": {"vcpus": 2, "memoryMiB": 4096},
        });
        assert_fields(&identity, expected);
        assert_eq!(identity["labels"]["tag.nodemeta/pool"], json!((number == 2).then_some("gpu")));
    }
    assert_eq!((lab.count("Login"), lab.count("POST session")), (3, 3));
    assert_every_login_ended(&lab);
}

#[test]
fn instance_finds_a_vm_by_each_of_its_names_and_lists_every_page() {
    let lab = VSphereLab::up(&["--page", "2"]);
    let (root, uuid) = (lab.credentials(Root::empty()), VSphereLab::uuid(2));
    let vm = instance(&root, &["get", &uuid]).success().json();
    assert_eq!(addresses(&vm, "InternalIP"), ["192.0.2.12", "2001:db8::12", "198.51.100.12"]);
    assert_eq!(addresses(&vm, "ExternalIP"), [""; 0]);
    for wanted in [&format!("vsphere://{}", uuid.to_uppercase()), "worker-2"] {
        assert_eq!(instance(&root, &["get", wanted]).success().json(), vm, "{wanted}");
    }
    instance(&root, &["get", &VSphereLab::uuid(9)]).fails(3);
    assert_eq!(instance(&root, &["get", &VSphereLab::uuid(5)]).success().json()["state"], "other");

    lab.change(1, "SuspendVM_Task", "");
    lab.set(3, "runtime.connectionState", "disconnected");
    let list = instance(&root, &["list", "--all"]).success().json();
    let row = |vm: &Value| format!("{} {} {}", vm["name"], vm["state"], vm["zone"]).replace('"', "");
    let rows = Vec::from_iter(list.as_array().unwrap().iter().map(row));
    assert_eq!(
        rows,
        ["no-tools other zone-b", "stopped stopped zone-a", "worker-1 other zone-a", "worker-2 running zone-b"]
    );
    assert_eq!(list[3], vm);
    assert_every_login_ended(&lab);
}

#[test]
fn the_agent_follows_a_migration_and_a_resize_across_an_ended_login_and_logs_out_on_sigterm() {
    let lab = VSphereLab::up(&[]);
    let root = guest(&lab, 1);
    let node = Nodemeta::without_metadata(&root).with(&["--refresh", "1s"]);
    let agent = node.spawn(&["run"]);
    agent.wait_until("the zone", || node.has_written("kubelet.env", "zone=zone-a"));
    lab.migrate(1, "DC0_C1/DC0_C1_H0");
    agent.wait_until("the new zone", || node.has_written("kubelet.env", "zone=zone-b"));
    lab.end_logins();
    assert_eq!(lab.count("TerminateSession"), 1);
    lab.change(1, "ReconfigVM_Task", "<spec><numCPUs>8</numCPUs></spec>");
    agent.wait_until("the new type", || node.has_written("kubelet.env", "vsphere-vm.cpu-8.mem-4gb.os-ubuntu"));
    agent.stop().success().never_shows("failed");
    assert_eq!((lab.count("POST session"), lab.count("DELETE session")), (1, 1));
    assert_eq!(lab.count("Login"), lab.count("Logout") + lab.count("TerminateSession"));
}

#[test]
fn a_thumbprint_stands_in_for_the_ca_and_only_the_right_one_gets_the_password() {
    let lab = VSphereLab::up(&[]);
    let get = |trust: &str| {
        instance(&Root::empty().file(VSphereLab::CONFIG_PATH, lab.config(trust)), &["get", &VSphereLab::uuid(1)])
    };
    get("").fails(1).says("set caFile or thumbprint for vCenter 127.0.0.1");
    get(&format!("thumbprint: '{}'", ["AB"; 20].join(":"))).fails(1).says("nor does it have the thumbprint");
    get("thumbprint: AB:CD").fails(2).says("SHA-1 or SHA-256");
    assert_eq!(lab.calls(), [""; 0]);
    for thumbprint in [lab.thumbprint("sha1"), lab.thumbprint("sha256").to_lowercase()] {
        get(&format!("thumbprint: {thumbprint}")).success();
    }
    get("insecureFlag: true").success().says("not verified");
}

/// As the chart mounts a Secret that holds both the config and the files of the controller's own Secret.
#[test]
fn a_named_secrets_files_are_read_beside_the_config() {
    let lab = VSphereLab::up(&[]);
    let config = lab.config("caFile: /etc/kubernetes/ca.crt").replace("user: lab@vsphere.local", "secretName: vsphere");
    let root = (lab.credentials(Root::empty()))
        .file(VSphereLab::CONFIG_PATH, config.replace(VSphereLab::PASSWORD, "outdated"))
        .file("etc/kubernetes/127.0.0.1.username", "lab@vsphere.local")
        .file("etc/kubernetes/127.0.0.1.password", format!("{}\n", VSphereLab::PASSWORD));
    assert_eq!(instance(&root, &["get", "worker-1"]).success().json()["zone"], "zone-a");
}

#[test]
fn doctor_names_a_wrong_password_datacenter_or_category() {
    let lab = VSphereLab::up(&[]);
    let doctor = |from: &str, to: &str| {
        let config = lab.config("caFile: /etc/kubernetes/ca.crt").replace(from, to);
        let root = guest(&lab, 1).file(VSphereLab::CONFIG_PATH, config);
        let report = Nodemeta::without_metadata(&root).run(&["doctor", "--publish", "labels,provider-id"]);
        (report.never_shows(VSphereLab::PASSWORD).never_shows("CANARY"), root)
    };
    let report = doctor(VSphereLab::PASSWORD, "CANARY").0.exits(1);
    assert!(report.stdout.contains("check user and password for vCenter 127.0.0.1"), "{report}");
    assert_eq!(lab.calls(), ["RetrieveServiceContent", "Login"]);

    for datacenter in ["DC0", "/DC0", "Datacenter:datacenter-2"] {
        let (report, root) = doctor("DC0", datacenter);
        assert!(report.success().stdout.contains(&format!("this is vsphere://{}", VSphereLab::uuid(1))));
        assert_eq!(instance(&root, &["list"]).success().json().as_array().unwrap().len(), 3);
    }
    let (report, root) = doctor("DC0", "DC9");
    assert!(report.exits(1).stdout.contains("is in the datacenter \"DC0\""));
    instance(&root, &["list"]).fails(1).says("has no datacenter \"DC9\"").says("sees DC0");
    assert!(doctor("k8s-zone", "k8s-zones").0.exits(1).stdout.contains("has no tag category \"k8s-zones\""));
}

#[test]
fn the_configs_rules_choose_the_node_ip_without_credentials() {
    let vm = two_nics();
    // A veth counts as a NIC only if it has a default route.
    vm.guest.ip("route add default via 198.51.100.1 metric 2000");
    let node_ip = |rules: &str| {
        let config = format!("vcenter:\n  vcenter.invalid: {{}}\nnodes:\n  {rules}\n");
        let root = VSphere::firmware(ID).file(VSphereLab::CONFIG_PATH, config);
        let node = Nodemeta::inside(&root, &vm.guest).with(&["--offline"]);
        let identity = node.show();
        node.run(&["capture", "capture"]).success();
        assert_eq!(Nodemeta::replay(&node.path("capture")).show()["nodeIps"], identity["nodeIps"]);
        identity
    };
    for (rules, expected) in [
        ("", "192.0.2.12"),
        ("internalNetworkSubnetCidr: 203.0.113.0/24,198.51.100.0/24", "198.51.100.12"),
        ("internalNetworkSubnetCidr: 203.0.113.0/24", "192.0.2.12"),
        ("excludeInternalNetworkSubnetCidr: 192.0.2.12/32\n  internalNetworkSubnetCidr: 192.0.0.0/4", "198.51.100.12"),
    ] {
        assert_eq!(node_ip(rules)["nodeIps"], json!([expected]), "{rules}");
    }
    assert_warns(&node_ip("internalVmNetworkName: Back"), &["only the cloud's API knows", "node-ip-from"]);
}

#[test]
fn with_credentials_a_networks_name_chooses_the_node_ip() {
    let (vm, api) = (two_nics(), CloudApi::<VSphere>::start());
    api.cloud().vm().nics = vec![("Back", vec!["198.51.100.12/24"]), ("Front", vec!["192.0.2.12/24"])];
    let _vcenter = vm.guest.mock("127.0.0.1:8080", api.handler());
    let rules = "[Nodes]\ninternal-vm-network-name = back\nexternal-vm-network-name = Front\n";
    let root = VSphere::firmware(ID).file(VSphere::CONFIG_PATH, VSphere::config("http://127.0.0.1:8080") + rules);
    let identity = Nodemeta::inside(&root, &vm.guest).show();
    assert_eq!(addresses(&identity, "InternalIP"), ["198.51.100.12"]);
    assert_eq!(addresses(&identity, "ExternalIP"), ["192.0.2.12"]);
}

/// Laid out like `worker-2`, with a failover address that keepalived has added.
fn two_nics() -> Vm {
    Vm::without_nics()
        .nic("ens192", "00:50:56:00:00:02", &["192.0.2.12/24", "192.0.2.5/24", "2001:db8::12/64"])
        .nic("ens224", "00:50:56:00:01:02", &["198.51.100.12/24"])
        .gateway("ens192", "192.0.2.1/24")
}

/// `examples/remake` sets `UPDATE_EXAMPLE`, to keep this capture as `examples/vsphere`.
#[test]
fn a_node_with_two_nics_is_captured_and_replays() {
    let vm = two_nics();
    let lab = vm.guest.enter(|| VSphereLab::up(&[]));
    let root = guest(&lab, 2).file("etc/hostname", "worker-2\n");
    let node = Nodemeta::inside(&root, &vm.guest).env_remove("NODEMETA_STATE_DIR");
    let identity = node.show();
    assert_fields(&identity, json!({"zone": "zone-b", "nodeIps": ["192.0.2.12"], "warnings": []}));

    let folder = match std::env::var_os("UPDATE_EXAMPLE") {
        Some(_) => repo("examples/vsphere"),
        None => node.path("saved"),
    };
    node.run(&["capture", folder.to_str().unwrap()]).success();
    assert_eq!(Nodemeta::replay(&folder).show(), identity);
    assert_eq!(Nodemeta::replay(&repo("examples/vsphere")).show(), identity);
    assert!(!std::fs::read_to_string(folder.join("capture.json")).unwrap().contains(VSphereLab::PASSWORD));
}
