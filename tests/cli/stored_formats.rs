//! What an earlier release stored opens whole.

use serde_json::Value;
use testkit::*;

use crate::support::*;

#[test]
fn a_released_capture_gives_the_answer_that_it_gave() {
    let replayed = Nodemeta::replay(&sample("release-0.1.0/capture")).show();
    assert_eq!(replayed, sample_json("release-0.1.0/identity.json"));
}

#[test]
fn a_released_state_folder_is_used_and_loses_nothing_when_saved_again() {
    let root = Root::openstack(SERVER1).copy("release-0.1.0/state", "var/lib/nodemeta");
    let (closed, service) = (Mock::closed(nova_metadata("server1")), Mock::start(nova_metadata("server1")));
    let node = |service: &Mock| Nodemeta::loopback(&root, &service.url()).env_remove("NODEMETA_STATE_DIR");

    let identity = node(&closed).show();
    let expected = sample_json("release-0.1.0/identity.json");
    for field in ["name", "hostname", "zone", "instanceType", "projectId", "interfaces"] {
        assert_eq!(
            (&identity[field], identity["sources"][field].as_str()),
            (&expected[field], Some("state")),
            "{field}"
        );
    }
    let given = labels(&node(&closed).with(&["--sync-node"]));
    assert_eq!((given.get(ZONE_LABEL), given[TYPE_LABEL].as_str()), (None, "m1.large"));

    node(&service).run(&["write"]).success();
    let saved: Value = serde_json::from_str(&files_in(&root.join("var/lib/nodemeta"))["state.json"]).unwrap();
    assert_fields(&saved, sample_json("release-0.1.0/state/state.json"));
}
