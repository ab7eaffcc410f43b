//! What the controller learns from Proxmox VE, and at what cost.

use nodemeta::cloud::Wanted;
use nodemeta::model::{Vm, VmState};
use nodemeta::net::ApiError;
use testkit::*;

use super::caller::Caller;
use super::instance;
use crate::support::OTHER;

/// VM 100 and some others on `pve1`, and the record of VM 100.
fn cluster(others: usize) -> (CloudApi<Proxmox>, Vm) {
    let api = CloudApi::<Proxmox>::start();
    let vm = new_leader(&api).listed(ID);
    (1..=others).for_each(|number| api.cloud().add(&Proxmox::other_id(number), &format!("other-{number}")));
    (api, vm)
}

fn new_leader(api: &CloudApi<Proxmox>) -> Caller {
    Caller::new(&api.workstation(), "proxmox")
}

fn requests_to(api: &CloudApi<Proxmox>, part: &str) -> usize {
    api.server.paths().iter().filter(|path| path.contains(part)).count()
}

fn state(answer: Result<Option<Vm>, ApiError>) -> Result<Option<VmState>, String> {
    answer.map(|vm| vm.map(|vm| vm.state)).map_err(|error| error.to_string())
}

#[test]
fn only_a_free_vm_id_or_another_uuid_means_that_a_vm_is_gone() {
    type Change = fn(&mut Proxmox);
    let cases: [(Change, Result<Option<VmState>, &str>); 9] = [
        (|cloud| drop(cloud.vms.remove(0)), Ok(None)),
        (|cloud| (cloud.rights_come_from_pool, _) = (true, cloud.vms.remove(0)), Ok(None)),
        (|cloud| cloud.vms[0].config["smbios1"] = format!("uuid={OTHER}").into(), Ok(None)),
        (|cloud| cloud.vms[0].entry["type"] = "lxc".into(), Ok(None)),
        (|cloud| cloud.vms[0].config["smbios1"] = "sku=large".into(), Err("qm set 100 --smbios1 uuid=")),
        (|cloud| cloud.vms[0].is_visible = false, Err("VM.Audit")),
        (|cloud| (cloud.fault, _) = (Some("I/O error"), cloud.vms.remove(0)), Err("I/O error")),
        (|cloud| (cloud.has_quorum, _) = (false, cloud.vms.remove(0)), Err("no quorum")),
        (|cloud| cloud.down_hosts.push("pve1"), Err("is down")),
    ];
    for (number, (change, expected)) in cases.into_iter().enumerate() {
        let (api, vm) = cluster(1);
        change(&mut api.cloud());
        match (state(new_leader(&api).get_again(&vm)), expected) {
            (Err(error), Err(words)) => assert!(error.contains(words), "{number}: {error}"),
            (answer, expected) => assert_eq!(answer, expected.map_err(str::to_owned), "{number}"),
        }
    }
}

/// The list is shared for some seconds, so it may still hold the VM.
#[test]
fn a_vm_that_left_its_pool_by_being_destroyed_is_gone_at_once() {
    let (api, vm) = cluster(200);
    let caller = new_leader(&api);
    caller.get_again(&vm).unwrap();
    api.cloud().rights_come_from_pool = true;
    api.cloud().apply(ID, VmEvent::Delete);
    assert_eq!(state(caller.get_again(&vm)), Ok(None));
}

#[test]
fn a_restored_copy_is_found_in_place_of_a_destroyed_vm_and_stops_the_eviction_of_a_stopped_one() {
    let (api, vm) = cluster(1);
    api.cloud().add(ID, "restored");
    api.cloud().apply(ID, VmEvent::Stop);
    assert!(state(new_leader(&api).get_again(&vm)).unwrap_err().contains("share the UUID"));
    api.cloud().apply(ID, VmEvent::Delete);
    assert_eq!(new_leader(&api).get_again(&vm).unwrap().unwrap().locator["vmid"], "102");
}

#[test]
fn a_host_that_is_down_costs_few_requests_and_only_its_own_vms() {
    let (api, vm) = cluster(40);
    api.cloud().vms[1..].iter_mut().for_each(|vm| vm.entry["node"] = "pve2".into());
    api.cloud().add(OTHER, "beside");
    let caller = new_leader(&api);
    let mut lost = caller.list().unwrap().vms;
    lost.retain(|vm| ![ID, OTHER].contains(&vm.id()));
    let wanted: Vec<_> = lost.iter().map(|vm| Wanted { locator: vm.locator.clone(), ..Wanted::id(vm.id()) }).collect();

    api.cloud().unreachable_hosts.push("pve2");
    let before = requests_to(&api, "pve2");
    for error in caller.get_all(&wanted).into_iter().map(Result::unwrap_err) {
        assert!(error.is_transient() && !error.affects_endpoint() && error.to_string().contains("pve2"), "{error:?}");
    }
    let page = caller.list().unwrap();
    assert_eq!((page.vms.len(), page.skipped.len()), (2, 1));
    assert!(requests_to(&api, "pve2") - before <= 8);

    api.cloud().down_hosts.push("pve2");
    for (event, expected) in [(VmEvent::Stop, Some(VmState::Off)), (VmEvent::Delete, None)] {
        api.cloud().apply(ID, event);
        assert_eq!(state(caller.get_again(&vm)), Ok(expected));
        assert_eq!(state(new_leader(&api).get_again(&vm)), Ok(expected));
    }
}

#[test]
fn a_host_without_statistics_is_asked_about_each_vm_a_few_times() {
    let (api, _) = cluster(19);
    api.cloud().hosts_without_statistics.push("pve1");
    let (caller, before) = (new_leader(&api), requests_to(&api, "/nodes/"));
    for vm in caller.list().unwrap().vms {
        assert_eq!((vm.state, state(caller.get(vm.id()))), (VmState::Other, Ok(Some(VmState::Running))));
    }
    assert_eq!(requests_to(&api, "/nodes/") - before, 3 * 20);
}

#[test]
fn a_listing_that_is_given_up_keeps_what_it_has_read_and_look_ups_share_its_list() {
    let (api, _) = cluster(299);
    let (caller, before) = (new_leader(&api), requests_to(&api, "/config"));
    let first = caller.runtime.block_on(caller.connection.api().page(None, None)).unwrap();
    assert!(first.next.is_some() && requests_to(&api, "/config") - before == 100);
    let vms = caller.list().unwrap().vms;
    assert_eq!((vms.len(), caller.list().unwrap().vms.len(), requests_to(&api, "/config") - before), (300, 300, 300));

    let lists = requests_to(&api, "/resources");
    let wanted: Vec<_> = vms[..60].iter().map(|vm| Wanted::id(vm.id())).collect();
    assert!(caller.get_all(&wanted).iter().all(|answer| matches!(answer, Ok(Some(_)))));
    assert!(requests_to(&api, "/resources") - lists <= 1);
}

#[test]
fn each_status_has_the_command_that_starts_the_vm() {
    let start = Some("pvesh create /nodes/pve1/qemu/100/status/start");
    let recover = Some("ha-manager set vm:100 --state disabled && ha-manager set vm:100 --state started");
    for (status, (field, value), expected) in [
        ("stopped", ("tags", ""), (VmState::Off, "stopped", start)),
        ("stopped", ("hastate", "error"), (VmState::Off, "stopped (HA: error)", recover)),
        ("stopped", ("hastate", "started"), (VmState::Other, "stopped (HA: started)", None)),
        ("stopped", ("lock", "backup"), (VmState::Other, "stopped (lock: backup)", None)),
        ("stopped", ("lock", "suspended"), (VmState::Other, "stopped (lock: suspended)", start)),
        ("running", ("lock", "backup"), (VmState::Running, "running", None)),
        ("paused", ("tags", ""), (VmState::Other, "paused", Some("pvesh create /nodes/pve1/qemu/100/status/resume"))),
    ] {
        let (api, vm) = cluster(0);
        api.cloud().vms[0].entry["status"] = status.into();
        api.cloud().vms[0].entry[field] = value.into();
        let vm = new_leader(&api).get_again(&vm).unwrap().unwrap();
        assert_eq!((vm.state, vm.status.as_str(), vm.start_command.as_deref()), expected);
    }
}

#[test]
fn with_ha_group_the_zone_is_the_hosts_first_group_and_never_the_host() {
    let (api, _) = cluster(0);
    let root = Root::empty().file(Proxmox::CONFIG_PATH, api.config() + "features: {ha_group: true}\n");
    let zone = || instance(&root, &["get", ID]).success().json()["zone"].take();
    assert!(zone().is_null());
    api.cloud().ha_groups = vec![("rack-c", "pve1"), ("rack-a", "pve10"), ("rack-b", "pve2,pve1:2")];
    assert_eq!(zone(), "rack-b");
    api.cloud().may_audit_system = false;
    assert!(zone().is_null());
}
