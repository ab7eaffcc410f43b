//! Tokens, rate limits and clocks.

use std::time::Duration;

use serde_json::json;
use testkit::*;

use super::{guest, look_up, workstation};

/// An agent that refreshes often, once it has asked Nova twice.
fn agent(api: &OpenStackApi, node: &Nodemeta) -> Running {
    let agent = node.spawn(&["run", "--refresh", "1s"]);
    agent.wait_until("a refresh", || api.requests().1 >= 2);
    agent
}

#[test]
fn a_login_is_reused_and_a_revoked_token_costs_one_more() {
    let api = OpenStackApi::start();
    let root = guest(&api, SERVER1);
    let node = Nodemeta::without_metadata(&root);
    let agent = agent(&api, &node);
    assert_eq!(api.requests().0, 1);

    api.cloud().tokens.clear();
    api.cloud().servers[0]["flavor"]["original_name"] = json!("m1.huge");
    agent.wait_for_log("instance-type is now \"m1.huge\"");
    let logins = api.keystone.requests();
    assert_eq!(logins.len(), 2);
    assert_eq!(logins[0].body, logins[1].body);
}

#[test]
fn a_token_is_renewed_before_it_expires_by_the_servers_clock() {
    let api = OpenStackApi::start();
    api.cloud().expires_at = "2001-01-01T00:00:01.000000Z".into();
    let keystone = api.keystone_handler();
    api.keystone.set_handler(move |request| keystone(request).header("Date", "Mon, 01 Jan 2001 00:00:00 GMT"));
    let root = guest(&api, SERVER1);
    let node = Nodemeta::without_metadata(&root);
    agent(&api, &node).wait_until("a new login", || api.requests().0 >= 2);
}

#[test]
fn a_second_401_is_an_error_and_no_loop() {
    let api = OpenStackApi::start();
    api.nova.set_handler(|_| Reply::status(401));
    look_up(&workstation(&api, ""), &[]).fails(1).says("401");
    assert_eq!(api.requests(), (2, 2));
}

#[test]
fn a_wrong_password_is_tried_once_and_a_wrong_clock_is_named() {
    let api = OpenStackApi::start();
    let keystone = api.keystone_handler();
    api.keystone.set_handler(move |request| keystone(request).header("Date", "Mon, 01 Jan 2001 00:00:00 GMT"));
    let output = look_up(&workstation(&api, "password = CANARY-wrong\n"), &[]).fails(1);
    output.says(&api.keystone.address().to_string()).says("password in").says("clock");
    assert_eq!(api.requests(), (1, 0));
}

#[test]
fn retry_after_is_obeyed() {
    let api = OpenStackApi::start();
    let nova = api.nova_handler();
    api.nova.set_handler(move |request| match request.index {
        0 => Reply::status(429).header("Retry-After", "2"),
        _ => nova(request),
    });
    assert_eq!(Nodemeta::without_metadata(&guest(&api, SERVER1)).get("zone"), "zone-a");
    let requests = api.nova.requests();
    assert!(requests[1].arrived - requests[0].arrived >= Duration::from_secs(2));
}

#[test]
fn request_timeout_limits_each_request() {
    let api = OpenStackApi::start();
    let nova = api.nova_handler();
    api.nova.set_handler(move |request| if request.index == 0 { Reply::hang() } else { nova(request) });
    look_up(&workstation(&api, "[Metadata]\nrequest-timeout = 1s\n"), &[]).success();
}
