//! The answers on which the controller evicts pods and deletes Nodes.

use nodemeta::cloud::{Page, Wanted};
use nodemeta::model::{Locator, Vm, VmState};
use nodemeta::net::ApiError;
use testkit::{CloudApi, ID, MockCloud, Reply, Root, VSphere};

use crate::cloud_apis::caller::Caller;

/// Asks about the VM with the UUID [`ID`].
pub struct Vcenters(Caller);

impl Vcenters {
    pub fn of(config: &str) -> Self {
        Self(Caller::new(&Root::empty().file(VSphere::CONFIG_PATH, config), VSphere::NAME))
    }

    pub fn get(&self, locator: &Locator) -> Result<Option<Vm>, ApiError> {
        self.0.get_all(&[Wanted { locator: locator.clone(), ..Wanted::id(ID) }]).remove(0)
    }

    fn state(&self, locator: &Locator) -> (VmState, String) {
        let vm = self.get(locator).unwrap().unwrap();
        assert_eq!(vm.id(), ID);
        (vm.state, vm.status)
    }

    #[track_caller]
    fn fails(&self, locator: &Locator, cause: &str) {
        let error = self.get(locator).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }

    fn list(&self) -> Page {
        self.0.list().unwrap()
    }
}

/// With the locator of the running VM.
fn seen() -> (CloudApi<VSphere>, Vcenters, Locator) {
    let api = CloudApi::<VSphere>::start();
    let client = Vcenters::of(&api.config());
    let locator = client.get(&Locator::new()).unwrap().unwrap().locator;
    (api, client, locator)
}

#[test]
fn a_vm_is_off_only_on_a_connected_host_with_nothing_under_way() {
    use VmState::*;
    let (api, client, locator) = seen();
    for (power, connection, task, is_failing_over, state, status) in [
        ("poweredOn", "connected", Some("running"), false, Running, "poweredOn"),
        ("poweredOff", "connected", None, false, Off, "poweredOff"),
        ("poweredOff", "connected", Some("success"), false, Off, "poweredOff"),
        ("poweredOff", "connected", Some("error"), false, Off, "poweredOff"),
        ("poweredOff", "connected", Some("queued"), false, OffWithTask, "poweredOff"),
        ("poweredOff", "connected", Some("running"), false, OffWithTask, "poweredOff"),
        ("poweredOff", "connected", None, true, OffWithTask, "poweredOff"),
        ("suspended", "connected", None, false, Other, "suspended"),
        ("poweredOff", "disconnected", None, false, Other, "disconnected"),
        ("poweredOn", "orphaned", None, false, Other, "orphaned"),
        ("poweredOff", "inaccessible", None, false, Other, "inaccessible"),
        ("poweredOff", "invalid", None, false, Other, "invalid"),
    ] {
        let mut cloud = api.cloud();
        let vm = cloud.vm();
        (vm.power, vm.connection, vm.task, vm.is_failing_over) = (power, connection, task, is_failing_over);
        drop(cloud);
        assert_eq!(client.state(&locator), (state, status.into()), "{task:?}");
        let has_config = !connection.starts_with("in");
        assert_eq!(client.list().vms.pop(), client.get(&locator).unwrap().filter(|_| has_config));
    }
}

#[test]
fn an_older_vcenter_is_not_asked_about_failovers() {
    let api = CloudApi::<VSphere>::start();
    api.cloud().version = "6.7.3";
    assert_eq!(Vcenters::of(&api.config()).state(&Locator::new()).0, VmState::Running);
}

#[test]
fn only_a_missing_object_in_the_same_vcenter_is_a_missing_vm() {
    let (api, client, locator) = seen();
    assert!(client.0.connection.api().credential_scope(&locator).is_some());
    assert_eq!(client.0.connection.api().credential_scope(&Locator::new()), None);

    api.cloud().hidden.push(VSphere::VM);
    client.fails(&locator, "NoPermission for vm-100");
    api.cloud().hidden.clear();
    api.cloud().vm().is_template = true;
    assert_eq!(client.state(&locator), (VmState::Other, "template".into()));
    api.cloud().vm().uuid = VSphere::other_id(1);
    client.fails(&locator, "now has another UUID");
    api.cloud().vms.clear();
    assert_eq!(client.get(&locator).unwrap(), None);

    let mut elsewhere = locator.clone();
    elsewhere.insert("vcenter".into(), "other.invalid".into());
    assert_eq!(client.0.connection.api().credential_scope(&elsewhere), None);
    client.fails(&elsewhere, "not in the cloud config");
    api.cloud().instance_uuid = "aaaaaaaa-0000-4000-8000-000000000002";
    api.cloud().sessions.clear();
    client.fails(&locator, "another vCenter now has that address");
}

#[test]
fn a_vm_is_found_under_a_new_number_whatever_the_locator_says() {
    let (api, client, mut locator) = seen();
    let vm = api.cloud().vms.remove(VSphere::VM).unwrap();
    api.cloud().vms.insert("vm-7".into(), vm);
    for number in [VSphere::VM, "</obj><obj type=\"Folder\">group-d1"] {
        locator.insert("vm".into(), number.into());
        assert_eq!(client.get(&locator).unwrap().unwrap().locator["vm"], "vm-7");
    }
}

#[test]
fn an_ended_login_is_never_a_missing_vm_and_look_ups_share_the_next() {
    let (api, client, locator) = seen();
    assert_eq!(client.list().vms.len(), 1);
    let wanted = Wanted { locator: locator.clone(), ..Wanted::id(ID) };
    api.cloud().sessions.clear();
    let answers = client.0.get_all(&vec![wanted.clone(); 16]);
    assert!(answers.iter().all(|answer| matches!(answer, Ok(Some(_)))), "{answers:?}");
    assert_eq!(api.cloud().count("Login"), 2);
    assert_eq!(api.cloud().count("POST session"), 2);
    assert_eq!(client.list().vms.len(), 1);
    api.cloud().sessions.clear();
    assert_eq!(client.list().vms.len(), 1);

    api.cloud().sessions.clear();
    api.cloud().change_secret();
    api.cloud().vms.clear();
    let answers = client.0.get_all(&vec![wanted.clone(); 16]);
    assert!(answers.iter().all(Result::is_err), "{answers:?}");
    client.fails(&locator, "check user and password");
    assert_eq!(api.cloud().count("Login"), 4);
}

#[test]
fn of_two_vms_with_one_uuid_only_the_one_that_runs_is_taken() {
    let (api, client, locator) = seen();
    api.cloud().add(ID, "replica");
    assert_eq!(client.get(&locator).unwrap().unwrap().locator, locator);
    client.fails(&Locator::new(), "share the UUID");
    assert!(matches!(client.list(), Page { vms, skipped, .. } if vms.is_empty() && skipped.len() == 1));

    api.cloud().vm().power = "poweredOff";
    let replica = client.get(&locator).unwrap().unwrap();
    assert_eq!((replica.state, replica.locator["vm"].as_str()), (VmState::Running, "vm-101"));
    assert_eq!(client.list().vms, [replica]);
    for power in ["poweredOff", "suspended"] {
        api.cloud().vms.get_mut("vm-101").unwrap().power = power;
        client.fails(&locator, "worker-1 (vm-100 of 127.0.0.1");
    }
    api.cloud().vms.get_mut("vm-101").unwrap().is_template = true;
    assert_eq!(client.state(&locator).0, VmState::Off);
}

#[test]
fn a_vcenter_that_is_down_costs_only_the_vms_that_may_be_there() {
    let (first, second) = (CloudApi::<VSphere>::start(), CloudApi::<VSphere>::start());
    second.cloud().vm().uuid = VSphere::other_id(1);
    let client = Vcenters::of(&format!("{}[VirtualCenter \"{}\"]\n", first.config(), second.server.url()));
    let locator = client.get(&Locator::new()).unwrap().unwrap().locator;
    assert_eq!(client.list().vms.len(), 2);

    second.server.set_handler(|_| Reply::status(503));
    assert_eq!(client.state(&Locator::new()).0, VmState::Running);
    assert!(matches!(client.list(), Page { vms, skipped, .. } if vms.len() == 1 && skipped.len() == 1));
    first.cloud().vm().power = "poweredOff";
    client.fails(&locator, "503");
    first.cloud().vms.clear();
    client.fails(&locator, "503");
    assert!(!client.get(&locator).unwrap_err().affects_endpoint());

    second.server.set_handler(second.handler());
    assert_eq!(client.get(&locator).unwrap(), None);
    second.cloud().vm().uuid = ID.into();
    assert_ne!(client.get(&locator).unwrap().unwrap().locator["vcenter"], locator["vcenter"]);
}

#[test]
fn a_steady_listing_is_its_pages_and_two_requests_and_a_new_vm_three() {
    let (api, client, _) = seen();
    (1..500).for_each(|number| api.cloud().add(&VSphere::other_id(number), "other"));
    client.list();
    api.cloud().calls.clear();
    assert_eq!(client.list().vms.len(), 500);
    assert_eq!(api.cloud().calls.len(), 5 + 2);
    api.cloud().calls.clear();
    client.state(&Locator::new());
    assert_eq!(api.cloud().calls, ["FindAllByUuid", "RetrievePropertiesEx", "POST tagging/tag-association"]);
}

#[test]
fn a_long_listing_comes_in_batches_of_which_one_may_be_asked_for_again() {
    let (api, client, _) = seen();
    (1..900).for_each(|number| api.cloud().add(&VSphere::other_id(number), "other"));
    api.cloud().add(ID, "far-twin");
    let calls = client.0.connection.api();
    let page = |cursor: Option<&str>| client.0.runtime.block_on(calls.page(None, cursor));
    let first = page(None).unwrap();
    api.server.set_handler(|_| Reply::status(500));
    assert!(page(first.next.as_deref()).unwrap_err().is_transient());
    api.server.set_handler(api.handler());
    let last = page(first.next.as_deref()).unwrap();
    assert_eq!((first.vms.len(), first.skipped.len(), last.vms.len(), last.next), (800, 1, 99, None));
    assert!(last.vms.iter().all(|vm| vm.facts.zone.value().unwrap() == VSphere::ZONE));
    assert!(page(first.next.as_deref()).is_err());
}

#[test]
fn pages_get_smaller_while_their_guests_report_too_much() {
    let (api, client, _) = seen();
    (1..30).for_each(|number| api.cloud().add(&VSphere::other_id(number), "other"));
    let real = api.handler();
    api.server.set_handler(move |request| match real(request) {
        reply if String::from_utf8_lossy(&reply.body).matches("<GuestNicInfo>").count() > 10 => Reply::endless(),
        reply => reply,
    });
    assert_eq!(client.list().vms.len(), 30);
}
