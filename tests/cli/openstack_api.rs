//! OpenStack's API, and what all clouds' APIs share, against a mock of Keystone and Nova.

use testkit::{Nodemeta, OpenStackApi, Root, SERVER1, assert_fields};

#[test]
fn one_lookup_costs_a_login_and_one_request() {
    let api = OpenStackApi::start();
    let root = Root::openstack(SERVER1).cloud_conf(&api.cloud_conf());
    assert_fields(&Nodemeta::without_metadata(&root).show(), serde_json::json!({"instanceType": "m1.large"}));
    assert_eq!(api.requests(), (1, 1));
}
