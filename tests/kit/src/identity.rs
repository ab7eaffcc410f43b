//! Reading and checking the JSON that `show` prints.

use serde_json::Value;

/// Checks the named fields only. Null stands for "left out".
#[track_caller]
pub fn assert_fields(identity: &Value, expected: Value) {
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&identity[field], value, "{field} in {identity:#}");
    }
}

/// The addresses of one type, in order.
pub fn addresses<'a>(identity: &'a Value, kind: &str) -> Vec<&'a str> {
    let all = identity["addresses"].as_array().into_iter().flatten();
    all.filter(|entry| entry["type"] == kind).map(|entry| entry["address"].as_str().unwrap()).collect()
}

/// Checks that one warning holds all of `words`.
#[track_caller]
pub fn assert_warns(identity: &Value, words: &[&str]) {
    let holds_all = |warning: &&str| words.iter().all(|word| warning.contains(word));
    let found = strings(&identity["warnings"]).iter().any(holds_all);
    assert!(found, "no warning with {words:?} in {identity:#}");
}

/// Checks that there is no warning. It overlooks the one about the node IP, which depends on the machine's routes.
#[track_caller]
pub fn assert_no_warnings(identity: &Value) {
    let quiet = strings(&identity["warnings"]).iter().all(|warning| warning.starts_with("there is no node IP"));
    assert!(quiet && identity["warnings"].is_array(), "{identity:#}");
}

/// The strings of an array; none if it is left out.
pub fn strings(array: &Value) -> Vec<&str> {
    let items = array.as_array().into_iter().flatten();
    items.map(|item| item.as_str().unwrap()).collect()
}

/// Checks an identity against one source's view in `samples/openstack/expected.json`, but for
/// the id, which is new in each lab.
#[track_caller]
pub fn assert_nova_view(identity: &Value, server: &str, source: &str) {
    let view = &crate::sample_json("openstack/expected.json")[server][source.replace('-', "_")];
    let expected = serde_json::json!({
        "cloud": "openstack",
        "name": view["name"],
        "hostname": view["hostname"],
        "zone": view["zone"],
        "instanceType": view["instance_type"],
    });
    assert_fields(identity, expected);
    for field in ["name", "zone", "instanceType"] {
        assert_eq!(identity["sources"][field], source, "{identity:#}");
    }
    let mut fixed = strings(&view["network_data_addresses"]);
    fixed.extend(view["local_ipv4"].as_str());
    assert_internal(identity, &fixed);
    let floating = view["public_ipv4"].as_str().filter(|ip| !ip.is_empty());
    assert_eq!(addresses(identity, "ExternalIP"), Vec::from_iter(floating));
}

/// Checks the set of internal addresses. It overlooks what the machine's own interfaces add, which
/// an unprivileged test cannot hide.
#[track_caller]
pub fn assert_internal(identity: &Value, expected: &[&str]) {
    use std::collections::BTreeSet;
    let own = strings(&identity["nodeIps"]);
    let mut found = BTreeSet::from_iter(addresses(identity, "InternalIP"));
    found.retain(|address| expected.contains(address) || !own.contains(address));
    let expected = BTreeSet::from_iter(expected.iter().copied());
    assert_eq!(found, expected, "{identity:#}");
}
