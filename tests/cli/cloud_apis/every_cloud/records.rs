//! The record of a VM, however it is read, and what reading it costs.

use nodemeta::cloud::Wanted;
use nodemeta::model::VmState;
use nodemeta::net::ApiError;
use testkit::*;

use crate::cloud_apis::caller::Caller;
use crate::cloud_apis::{instance, listed, node};

on_each_cloud!(
    [openstack: OpenStack, cloudstack: CloudStack, qingcloud: QingCloud, ovirt: Ovirt, proxmox: Proxmox, vsphere: VSphere]
    show_get_and_list_agree
    a_listing_and_a_look_up_agree_in_each_state
    only_a_deleted_vm_is_missing
    a_bad_record_costs_only_itself
    overlapping_calls_try_a_wrong_secret_once
    a_look_up_costs_the_same_among_many_vms
    a_refused_list_is_no_wrong_secret
    changed_credentials_are_noticed_and_read
);

on_each_cloud!(
    logins [openstack: OpenStack, ovirt: Ovirt, vsphere: VSphere]
    overlapping_calls_share_one_login_even_if_they_are_given_up
);

on_each_cloud!(
    pages [openstack: OpenStack, cloudstack: CloudStack, qingcloud: QingCloud, ovirt: Ovirt]
    a_page_that_is_too_large_is_asked_for_in_parts
);

fn with_others<C: MockCloud>(count: usize) -> CloudApi<C> {
    let api = CloudApi::<C>::start();
    (1..=count).for_each(|number| api.cloud().add(&C::other_id(number), &format!("other-{number}")));
    api
}

fn caller<C: MockCloud>(api: &CloudApi<C>) -> Caller {
    Caller::new(&api.workstation(), C::NAME)
}

fn show_get_and_list_agree<C: MockCloud>() {
    let api = CloudApi::<C>::start();
    let (shown, got) = (node(&api.guest()).show(), instance(&api.workstation(), &["get", C::ID]).success().json());
    assert_eq!(instance(&api.workstation(), &["list"]).success().json(), serde_json::json!([got]));
    for field in ["instanceId", "providerId", "name", "zone", "instanceType", "state", "resources", "labels"] {
        assert!(!got[field].is_null() && got[field] == shown[field], "{field}: {got:#} {shown:#}");
    }
}

fn a_listing_and_a_look_up_agree_in_each_state<C: VmEvents>() {
    let api = CloudApi::<C>::start();
    for (event, state) in
        [(VmEvent::Stop, VmState::Off), (VmEvent::Pause, VmState::Other), (VmEvent::Start, VmState::Running)]
    {
        api.cloud().apply(C::ID, event);
        let vm = caller(&api).listed(C::ID);
        assert_eq!(vm.state, state);
        assert_eq!(caller(&api).get(C::ID).unwrap().as_ref(), Some(&vm));
        assert_eq!(caller(&api).get_again(&vm).unwrap().as_ref(), Some(&vm));
        assert!(state == VmState::Other || vm.start_command.is_some() == (state == VmState::Off), "{vm:?}");
    }
}

/// The second caller is a new leader, who has only the locator.
fn only_a_deleted_vm_is_missing<C: VmEvents>() {
    let api = with_others::<C>(1);
    let first = caller(&api);
    let vm = first.listed(C::ID);
    api.cloud().apply(C::ID, VmEvent::Delete);
    let scope = first.connection.api().credential_scope(&vm.locator);
    assert_eq!(scope.is_none(), C::PROVES_DELETION);
    for caller in [first, caller(&api)] {
        assert_eq!(caller.get_again(&vm).unwrap().map(|vm| vm.state), C::PROVES_DELETION.then_some(VmState::Deleted));
        assert_eq!(caller.connection.api().credential_scope(&vm.locator), scope);
    }
    instance(&api.workstation(), &["get", C::ID]).fails(3);
}

fn a_bad_record_costs_only_itself<C: VmEvents>() {
    let api = with_others::<C>(2);
    api.cloud().apply(&C::other_id(1), VmEvent::Corrupt);
    let page = caller(&api).list().unwrap();
    assert_eq!((page.vms.len(), page.skipped.len()), (2, 1), "{page:?}");
    assert!(!page.skipped[0].affects_endpoint());
    instance(&api.workstation(), &["list"]).success().says("not complete");
    assert_eq!(listed(&api.workstation(), &[]), ["other-2", "worker-1"]);
    instance(&api.workstation(), &["get", C::ID]).success();
}

fn overlapping_calls_try_a_wrong_secret_once<C: MockCloud>() {
    let api = CloudApi::<C>::start();
    api.cloud().change_secret();
    for answer in caller(&api).get_all(&vec![Wanted::id(C::ID); 12]) {
        assert!(matches!(answer, Err(ApiError::Unauthorized(_))), "{answer:?}");
    }
    assert_eq!(api.server.requests().len(), 1 + C::REQUESTS_BEFORE_LOGIN);
}

fn overlapping_calls_share_one_login_even_if_they_are_given_up<C: MockCloud>() {
    let api = CloudApi::<C>::start();
    let caller = caller(&api);
    let (calls, wanted) = (caller.connection.api(), Wanted::id(C::ID));
    caller.runtime.block_on(async { assert!(futures_util::FutureExt::now_or_never(calls.get(&wanted)).is_none()) });
    assert!(caller.get_all(&vec![wanted; 12]).iter().all(|answer| matches!(answer, Ok(Some(_)))));
    assert_eq!(api.requests().0, 1);
}

fn a_look_up_costs_the_same_among_many_vms<C: VmEvents>() {
    let costs = [30, 120].map(|others| {
        let api = with_others::<C>(others);
        let vm = caller(&api).listed(C::ID);
        [VmEvent::Start, VmEvent::Stop, VmEvent::Delete].map(|event| {
            api.cloud().apply(C::ID, event);
            let before = api.requests().1;
            caller(&api).get_again(&vm).unwrap();
            api.requests().1 - before
        })
    });
    assert_eq!(costs[0], costs[1]);
}

fn a_refused_list_is_no_wrong_secret<C: MockCloud>() {
    let api = CloudApi::<C>::start();
    let (caller, real) = (caller(&api), api.handler());
    caller.get(C::ID).unwrap();
    api.server.set_handler(|_| Reply::status(403));
    let error = caller.list().unwrap_err();
    assert!(matches!(error, ApiError::Forbidden(_)) && !error.affects_endpoint(), "{error:?}");
    api.server.set_handler(real);
    assert!(caller.get(C::ID).unwrap().is_some());
}

/// Kubernetes updates a Secret's files by pointing a symlink at a new folder.
fn changed_credentials_are_noticed_and_read<C: MockCloud>() {
    let api = CloudApi::<C>::start();
    let wrong = api.config().replace("CANARY", "WRONG");
    let root = Root::empty().file(C::CONFIG_PATH, "").file("old/config", wrong).file("new/config", api.config());
    let link = |target: &str, path: &str| {
        let _ = std::fs::remove_file(root.path().join(path));
        std::os::unix::fs::symlink(target, root.path().join(path)).unwrap();
    };
    link("/data/config", C::CONFIG_PATH);
    link("old", "data");
    let mut caller = Caller::new(&root, C::NAME);
    for _ in 0..2 {
        assert!(caller.get(C::ID).is_err() && !caller.connection.files_changed());
        caller.connection = caller.runtime.block_on(caller.connection.reconnect()).unwrap();
    }
    assert_eq!(api.server.requests().len(), 1 + C::REQUESTS_BEFORE_LOGIN);
    link("new", "data");
    assert!(caller.connection.files_changed());
    caller.connection = caller.runtime.block_on(caller.connection.reconnect()).unwrap();
    assert!(caller.get(C::ID).unwrap().is_some() && !caller.connection.files_changed());
}

fn a_page_that_is_too_large_is_asked_for_in_parts<C: MockCloud>() {
    let api = with_others::<C>(60);
    let real = api.handler();
    api.server.set_handler(move |request| {
        let mut reply = real(request);
        let text = String::from_utf8_lossy(&reply.body).into_owned();
        if (1..=60).filter(|number| text.contains(&format!("\"other-{number}\""))).count() > 40 {
            reply.body = format!(r#"{{"padding":[{}0],{}"#, "[],".repeat(60_000), &text[1..]).into();
        }
        reply
    });
    let page = caller(&api).list().unwrap();
    assert_eq!((page.vms.len(), page.skipped.len()), (61, 0));
}
