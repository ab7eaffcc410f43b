//! Each cloud's statuses, proofs of deletion and sessions, as the controller gets them.

use futures_util::FutureExt;
use nodemeta::cloud::Wanted;
use nodemeta::model::VmState::{self, *};
use serde_json::{Value, json};
use testkit::*;

use super::caller::Caller;

/// Each case is a status, its state and a part of the command that starts the VM.
fn check<C: MockCloud>(set: fn(&mut C, &str), cases: &[(&str, VmState, Option<&str>)]) {
    let api = CloudApi::<C>::start();
    let caller = Caller::new(&api.workstation(), C::NAME);
    for (status, state, words) in cases {
        set(&mut api.cloud(), status);
        let vm = caller.get(C::ID).unwrap().unwrap();
        assert_eq!((vm.status.as_str(), vm.state, vm.start_command.is_some()), (*status, *state, words.is_some()));
        assert!(
            vm.start_command
                .zip(*words)
                .is_none_or(|(command, words)| command.contains(words) && command.contains(C::ID))
        );
    }
}

#[test]
fn each_status_has_its_state_and_the_command_that_starts_the_vm() {
    check::<OpenStack>(
        |cloud, status| cloud.0.servers[0]["status"] = status.into(),
        &[
            ("SHUTOFF", Off, Some("server start")),
            ("SHELVED_OFFLOADED", Off, Some("server unshelve")),
            ("SUSPENDED", Other, Some("server resume")),
            ("PAUSED", Other, Some("server unpause")),
            ("SOFT_DELETED", Restorable, Some("server restore")),
            ("BUILD", Other, None),
        ],
    );
    check::<CloudStack>(
        |cloud, status| cloud.machines[0]["state"] = status.into(),
        &[
            ("Stopped", Off, Some("start")),
            ("Starting", Other, None),
            ("Destroyed", Restorable, Some("recover")),
            ("Expunging", Deleted, None),
        ],
    );
    check::<QingCloud>(
        |cloud, status| cloud.instances[0]["status"] = status.into(),
        &[
            ("stopped", Off, Some("start-instances")),
            ("suspended", Other, None),
            ("terminated", Restorable, None),
            ("ceased", Deleted, None),
        ],
    );
    check::<Ovirt>(
        |cloud, status| cloud.vms[0]["status"] = status.into(),
        &[("down", Off, Some("/start")), ("suspended", Other, Some("/start")), ("image_locked", Other, None)],
    );
}

#[test]
fn novas_actions_prove_a_deletion_whatever_they_are() {
    let api = CloudApi::<OpenStack>::start();
    let caller = Caller::new(&api.workstation(), "openstack");
    api.cloud().apply(SERVER1, VmEvent::Delete);
    for actions in [&["create"][..], &["shelve", "create"], &["detach_volume", "delete", "create"]] {
        api.cloud().0.actions_of_deleted = actions;
        assert_eq!(caller.get(SERVER1).unwrap().unwrap().state, Deleted);
    }
    // Another project's server has none.
    api.cloud().0.deleted.clear();
    assert_eq!(caller.get(SERVER1).unwrap(), None);
}

#[test]
fn an_expired_token_is_renewed_once_and_every_session_is_ended() {
    let api = CloudApi::<Ovirt>::start();
    let caller = Caller::new(&api.workstation(), "ovirt");
    for logins in 1..=2 {
        api.cloud().tokens.clear();
        assert!(caller.get_all(&vec![Wanted::id(ID); 12]).iter().all(Result::is_ok));
        assert_eq!(api.requests().0, logins);
    }
    // The second ends while its login is under way.
    for Caller { connection, runtime } in [caller, Caller::new(&api.workstation(), "ovirt")] {
        runtime.block_on(async {
            assert!(connection.api().get(&Wanted::id(ID)).now_or_never().is_none());
            drop(connection);
            nodemeta::net::logout::finish().await;
        });
    }
    assert_eq!((api.requests().0, api.cloud().tokens.len()), (3, 0));
}

#[test]
fn a_missing_vm_does_not_cost_an_ordinary_user_of_ovirt_the_whole_list() {
    let api = CloudApi::<Ovirt>::start();
    api.cloud().is_administrator = false;
    (1..10).for_each(|number| api.cloud().add(&Ovirt::other_id(number), "other"));
    assert_eq!(Caller::new(&api.workstation(), "ovirt").get(&Ovirt::other_id(10)).unwrap(), None);
    let reply = api.handler()(&api.server.requests().pop().unwrap());
    assert_eq!(serde_json::from_slice::<Value>(&reply.body).unwrap()["vm"].as_array().unwrap().len(), 1);
}

#[test]
fn cloudstacks_default_nic_comes_first_and_the_others_in_the_order_of_their_devices() {
    let api = CloudApi::<CloudStack>::start();
    let nic = |device: &str, ip: &str| json!({"deviceid": device, "isdefault": device == "3", "ipaddress": ip});
    api.cloud().machines[0]["nic"] = json!([nic("10", "10.0.0.1"), nic("2", "10.0.0.2"), nic("3", "10.0.0.3")]);
    let vm = Caller::new(&api.workstation(), "cloudstack").listed(ID);
    assert_eq!(json!(vm.facts.fixed_ips), json!(["10.0.0.3", "10.0.0.2", "10.0.0.1"]));
}
