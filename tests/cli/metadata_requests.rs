//! What is asked of a metadata service, and how.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

use testkit::*;

use crate::support::*;

/// Holds every reply until `count` requests have arrived. A client that waits for one reply before
/// it sends the next request never gets there.
fn barrier(
    count: usize,
    handler: impl Fn(&Request) -> Reply + Send + Sync,
) -> impl Fn(&Request) -> Reply + Send + Sync {
    let (arrived, change) = (Mutex::new(0), Condvar::new());
    move |request| {
        let mut so_far = arrived.lock().unwrap();
        *so_far += 1;
        change.notify_all();
        drop(change.wait_while(so_far, |so_far| *so_far < count));
        handler(request)
    }
}

/// Runs `labels` once to count its requests, and again with a barrier of that many.
fn requests_in_one_round(
    root: &Root,
    handler: impl Fn(&Request) -> Reply + Clone + Send + Sync + 'static,
) -> Vec<String> {
    let service = Mock::start(handler.clone());
    let expected = labels(&Nodemeta::loopback(root, &service.url()));
    assert!(expected.contains_key(ZONE_LABEL) && expected.contains_key(TYPE_LABEL));

    let held = Mock::start(barrier(service.requests().len(), handler));
    let node = Nodemeta::loopback(root, &held.url()).with(&["--timeout", "20s"]);
    assert_eq!(labels(&node), expected);
    let repeated = held.requests().iter().any(|request| request.attempt > 0);
    assert!(!repeated, "{:?}", held.paths());
    held.paths()
}

#[test]
fn for_labels_nova_gets_two_requests_side_by_side() {
    let mut paths = requests_in_one_round(&Root::openstack(SERVER2), nova_metadata("server2"));
    paths.sort();
    assert_eq!(paths, [INSTANCE_TYPE, META_DATA]);
}

#[test]
fn get_asks_only_for_its_field_and_prints_what_show_does() {
    let root = Root::openstack(SERVER2);
    let whole = Mock::start(barrier(5, nova_metadata("server2")));
    let identity = Nodemeta::loopback(&root, &whole.url()).with(&["--timeout", "20s"]).show();
    assert_eq!(whole.requests().len(), 5);
    for (field, expected, requests) in [
        ("provider-id", &identity["providerId"], 1),
        ("zone", &identity["zone"], 1),
        ("name", &identity["name"], 1),
        ("instance-type", &identity["instanceType"], 2),
        ("external-ip", &addresses(&identity, "ExternalIP")[0].into(), 5),
    ] {
        let service = Mock::start(nova_metadata("server2"));
        let output = Nodemeta::loopback(&root, &service.url()).run(&["get", field]).success();
        assert_eq!((output.line(), service.requests().len()), (expected.as_str().unwrap(), requests), "{field}");
        output.never_shows("no source knows");
    }
}

#[test]
fn what_was_not_asked_for_is_no_reason_to_ask_the_api() {
    let (api, service) = (OpenStackApi::start(), Mock::start(nova_metadata("server1")));
    let root = Root::openstack(SERVER1).cloud_conf(&api.cloud_conf());
    let node = Nodemeta::loopback(&root, &service.url());
    assert_eq!(labels(&node)[ZONE_LABEL], node.get("zone"));
    assert_eq!(api.requests(), (0, 0));
}

#[test]
fn the_router_gets_all_its_requests_side_by_side() {
    let paths = requests_in_one_round(&Root::cloudstack(ID), cloudstack_router("isolated"));
    assert!(paths.len() <= 8, "{paths:?}");
}

#[test]
fn user_data_passwords_and_keys_are_never_asked_for() {
    for (root, service) in [
        (Root::openstack(SERVER1), Mock::start(nova_metadata("server1"))),
        (Root::cloudstack(ID), Mock::start(cloudstack_router("shared"))),
    ] {
        let node = Nodemeta::loopback(&root, &service.url());
        node.run(&["capture", "saved"]).success();
        assert!(service.connections() > 0);
        for request in service.requests() {
            assert_eq!(request.method, "GET");
            for word in ["user", "vendor", "password", "keys", "credentials"] {
                assert!(!request.path.contains(word), "{}", request.path);
            }
        }
    }
}

#[test]
fn a_proxy_is_never_used() {
    let proxy = Mock::start(nova_metadata("server2"));
    let service = Mock::start(nova_metadata("server1"));
    let root = Root::empty().dmi("product_name", "OpenStack Nova");
    let mut node = Nodemeta::loopback(&root, &service.url()).env_remove("no_proxy");
    for name in ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"] {
        node = node.env(name, &proxy.url());
    }
    assert_eq!(node.get("instance-id"), SERVER1);
    assert_eq!(proxy.connections(), 0);
}

#[test]
fn a_redirect_to_another_host_is_not_followed() {
    let other = Mock::start(nova_metadata("server1"));
    let port = other.address().port();
    let service = Mock::start(move |request| {
        Reply::status(302).header("Location", &format!("http://localhost:{port}{}", request.path))
    });
    let root = Root::empty().dmi("product_name", "OpenStack Nova");
    let node = Nodemeta::loopback(&root, &service.url());
    node.run(&["show", "--timeout", "2s"]).fails(1).says("metadata-service");
    assert_eq!(other.connections(), 0);
}

#[test]
fn a_slow_request_is_not_abandoned_and_is_duplicated_at_most_once() {
    let service = Mock::start(nova_except("server1", META_DATA, |request, reply| match request.attempt {
        0 => reply.delayed(Duration::from_secs(8)),
        _ => Reply::hang(),
    }));
    let root = Root::openstack(SERVER1);
    assert_eq!(Nodemeta::loopback(&root, &service.url()).get("zone"), "zone-a");
    let most = service.requests().iter().map(|request| request.attempt).max();
    assert!(most <= Some(1), "{:?}", service.paths());
}

#[test]
fn retry_after_is_obeyed() {
    let service = Mock::start(nova_except("server1", META_DATA, |request, reply| match request.attempt {
        0 => Reply::status(429).header("Retry-After", "2"),
        _ => reply,
    }));
    let root = Root::openstack(SERVER1);
    assert_eq!(Nodemeta::loopback(&root, &service.url()).get("zone"), "zone-a");
    let mut asked = service.requests();
    asked.retain(|request| request.path == META_DATA);
    assert!(asked[1].arrived - asked[0].arrived >= Duration::from_secs(2));
}

#[test]
fn an_overloaded_service_gets_backoff() {
    for status in [429, 503] {
        let service = Mock::start(move |_| Reply::status(status));
        let root = Root::openstack(SERVER1);
        Nodemeta::loopback(&root, &service.url()).run(&["show", "--timeout", "4s"]).success();
        let most = service.requests().iter().map(|request| request.attempt).max();
        assert!((1..=8).contains(&most.unwrap()), "{most:?} retries in 4 s");
    }
}

#[test]
fn the_metadata_url_may_have_a_path_and_a_final_slash() {
    let nova = nova_metadata("server1");
    let service = Mock::start(move |request| match request.path.strip_prefix("/base") {
        Some(path) if !path.contains("//") => nova(&Request { path: path.to_owned(), ..request.clone() }),
        _ => Reply::status(404),
    });
    let root = Root::openstack(SERVER1);
    for base in ["/base", "/base/"] {
        assert_eq!(Nodemeta::loopback(&root, &(service.url() + base)).get("zone"), "zone-a");
    }
}
