use serde_json::{Value, json};
use testkit::*;

use super::{cloud_conf, instance, lab};

/// `lines` of `[Global]`, in which `$NAME` is a variable of the lab.
fn get_with(lines: &str) -> Output {
    let expand = |word: &str| word.strip_prefix('$').map_or(word, |name| lab().var(name)).to_owned();
    let lines = format!("auth-url = $OS_AUTH_URL , region = RegionOne , {lines}");
    let text = lines.split(' ').map(expand).collect::<Vec<_>>().join(" ").replace(" , ", "\n");
    instance(&Root::empty().cloud_conf(&format!("[Global]\n{text}\n")), &["get", lab().server(1, "ID")])
}

pub fn project_token() -> String {
    let user = json!({"id": lab().var("LAB_USER_ID"), "password": lab().var("OS_PASSWORD")});
    lab().token(user, json!({"id": lab().var("LAB_PROJECT_ID")}))
}

#[test]
fn the_reader_role_is_enough() {
    let wish = json!({"application_credential": {"name": "reader", "secret": "fake-a", "roles": [{"name": "reader"}]}});
    let url = format!("{}/users/{}/application_credentials", lab().var("OS_AUTH_URL"), lab().var("LAB_USER_ID"));
    let made = lab().curl(&url, &wish, &["-H", &format!("X-Auth-Token: {}", project_token())]);
    let id = serde_json::from_str::<Value>(&made).unwrap()["application_credential"]["id"].take();
    let login = format!("application-credential-id = {id}\napplication-credential-secret = fake-a\n");
    let root = Root::empty().cloud_conf(&cloud_conf(&login));
    for wanted in [lab().server(1, "ID"), "worker-1"] {
        assert_eq!(instance(&root, &["get", wanted]).success().json()["instanceType"], "m1.large");
    }
}

#[test]
fn every_way_to_log_in_works() {
    let by_name = "username = nodemeta , password = $OS_PASSWORD , tenant-name = k8s";
    let by_id = "user-id = $LAB_USER_ID , password = $OS_PASSWORD , tenant-id = $LAB_PROJECT_ID";
    let secret = "application-credential-secret = $LAB_APP_CRED_SECRET";
    let token = project_token();
    for lines in [
        format!("{by_name} , domain-name = Default"),
        format!("{by_name} , user-domain-id = default , tenant-domain-name = Default"),
        format!("{by_id} , os-endpoint-type = internal"),
        format!("{by_id} , auth-url = $LAB_KEYSTONE_URL"),
        format!("application-credential-id = $LAB_APP_CRED_ID , {secret}"),
        format!("application-credential-name = nodemeta , username = nodemeta , domain-id = default , {secret}"),
        "trust-id = $LAB_TRUST_ID , trustee-id = $LAB_TRUSTEE_ID , trustee-password = $LAB_TRUSTEE_PASSWORD".into(),
        "trust-id = $LAB_TRUST_ID , user-id = $LAB_TRUSTEE_ID , password = $LAB_TRUSTEE_PASSWORD".into(),
        format!("token = {token}"),
        format!("token = {token} , tenant-id = $LAB_PROJECT_ID"),
    ] {
        assert_eq!(get_with(&lines).never_shows(&token).success().json()["name"], "worker-1", "{lines}");
    }
}

#[test]
fn each_refusal_names_what_to_check() {
    let user = "user-id = $LAB_USER_ID , password = $OS_PASSWORD";
    let scoped = format!("{user} , tenant-id = $LAB_PROJECT_ID");
    for (lines, advice) in [
        (format!("{scoped} , password = fake-wrong"), "check password in"),
        (user.to_owned(), "set tenant-id"),
        (format!("{scoped} , region ="), "several regions (Elsewhere, RegionOne)"),
        (format!("{scoped} , region = Elsewhere"), "region"),
        (format!("{scoped} , auth-url = {}/v2.0", lab().var("LAB_KEYSTONE_URL")), "only /v3"),
        ("application-credential-id = none , application-credential-secret = fake-x".into(), "credential's id"),
    ] {
        get_with(&lines).fails(1).says(advice);
    }
}

#[test]
fn list_pages_through_all_servers_and_a_name_is_exact() {
    let root = Root::empty().cloud_conf(&cloud_conf(""));
    let list = instance(&root, &["list", "--all"]).success().json();
    assert_eq!(list.as_array().unwrap().len(), 3);
    for (identity, (server, state)) in (0..).map(|at| &list[at]).zip([(2, "running"), (1, "running"), (3, "stopped")]) {
        let view = &sample_json("openstack/expected.json")[format!("server{server}")]["api"];
        let expected = json!({
            "instanceId": lab().server(server, "ID"), "name": view["name"], "zone": view["zone"],
            "instanceType": view["flavor_name"], "state": state, "projectId": lab().var("LAB_PROJECT_ID"),
        });
        assert_fields(identity, expected);
        assert_fields(&identity["resources"], json!({"vcpus": 2, "memoryMiB": 2048, "diskGB": 20}));
    }
    for (name, server) in [("worker-1", 1), ("worker-2", 2)] {
        assert_eq!(instance(&root, &["get", name]).success().json()["instanceId"], lab().server(server, "ID"));
    }
    for absent in ["worker", "worker-.", "(", ID] {
        instance(&root, &["get", absent]).fails(3);
    }
}
