//! The config of vSphere's cloud controller, and the Secret beside it.

use testkit::*;

use super::instance;

const PASSWORD: &str = VSphere::PASSWORD;
const USER: &str = VSphere::USER;

fn get(root: &Root) -> Output {
    instance(root, &["get", ID]).never_shows("CANARY")
}

fn with_config(config: &str) -> Root {
    Root::empty().file(VSphere::CONFIG_PATH, config)
}

#[test]
fn each_form_of_both_dialects_gives_the_same_vm() {
    let api = CloudApi::<VSphere>::start();
    let (expected, port) = (get(&api.workstation()).success().json(), api.server.address().port());
    let (ini_labels, yaml_labels) =
        ("[Labels]\nzone=k8s-zone\nregion=k8s-region", "labels: {zone: k8s-zone, region: k8s-region}");
    let server = "http://127.0.0.1";
    for config in [
        format!(
            "[Global]\nuser = {USER}\npassword = wrong\nport = \"{port}\"\nsoap-roundtrip-count = 3\n\
             [VirtualCenter \"{server}\"]\ndatacenters = \"far/DC1, DC0\"\npassword = \"{PASSWORD}\"\n\
             [Workspace]\nserver = other\n{ini_labels}"
        ),
        format!(
            "[VirtualCenter \"tenant\"]\nserver={server}:{port}/sdk\nuser={USER}\npassword={PASSWORD}\n{ini_labels}"
        ),
        format!(
            "global:\n  port: {port}\n  user: {USER}\n  password: '{PASSWORD}'\n  apiDisable: true\n  caFile: ''\n\
             vcenter:\n  a: {{server: '{server}', datacenters: [DC1], ipFamily: [ipv4]}}\n  \
             b: {{server: '{server}', datacenters: [/DC0]}}\nnodes:\n{yaml_labels}"
        ),
        format!(
            "global: {{server: '{server}', port: {port}, user: {USER}, password: '{PASSWORD}'}}\nvcenter:\n{yaml_labels}"
        ),
    ] {
        let root = with_config(&config);
        assert_eq!(get(&root).success().json(), expected, "{config}");
        assert_eq!(instance(&root, &["list"]).success().json()[0], expected, "{config}");
    }
    let root = Root::empty();
    let variables = [
        ("VCENTER", &*api.server.url()),
        ("USER", USER),
        ("PASSWORD", PASSWORD),
        ("LABEL_ZONE", "k8s-zone"),
        ("LABEL_REGION", "k8s-region"),
    ]
    .map(|(name, value)| (format!("VSPHERE_{name}"), value.to_owned()));
    let node = variables.iter().fold(Nodemeta::without_metadata(&root), |node, (name, value)| node.env(name, value));
    assert_eq!(node.run(&["instance", "get", ID, "-o", "json"]).success().json(), expected);
}

#[test]
fn a_secrets_files_are_found_in_its_folder_or_beside_the_config() {
    let api = CloudApi::<VSphere>::start();
    let url = api.server.url();
    for (keys, folder) in [
        ("user: other, password: old", "etc/cloud/secrets"),
        ("secretsDirectory: /mnt/secret", "mnt/secret"),
        ("secretName: vsphere, secretNamespace: kube-system", "etc/kubernetes"),
    ] {
        let root = with_config(&format!("global: {{server: '{url}', {keys}}}"))
            .file(&format!("{folder}/server_a"), "other.invalid")
            .file(&format!("{folder}/server_b"), format!("{url}\n"))
            .file(&format!("{folder}/username_b"), USER)
            .file(&format!("{folder}/password_b"), format!("{PASSWORD}\n"));
        get(&root).success();
        root.remove(&format!("{folder}/password_b"));
        get(&root).fails(2).says("password_b does not exist");
    }
    let root = with_config("vcenter: {vc.invalid: {secretName: a}}").file("etc/kubernetes/vc.invalid.username", USER);
    get(&root).fails(2).says("vc.invalid.password does not exist");
    get(&root.file("etc/kubernetes/vc.invalid.vc-session-manager-url", "a")).fails(2).says("not supported");
}

#[test]
fn a_mistake_is_named_with_its_file_and_no_secret() {
    let login = "user: u, password: CANARY";
    for (config, cause) in [
        (format!("vcenter: {{a: {{{login}, port: 99999}}}}"), "vCenter a: port must be a number"),
        (format!("vcenter: {{a: {{{login}, server: 'u:CANARY@b'}}}}"), "vCenter b: server must be"),
        (format!("vcenter: {{a: {{{login}, caFile: /missing}}}}"), "caFile: /missing does not exist"),
        (format!("vcenter: {{a: {{{login}, ca-file: /missing}}}}"), "caFile: /missing does not exist"),
        (format!("vcenter: {{a: {{{login}, datacenters: {{b: c}}}}}}"), "line 1"),
        (format!("vcenter: {{a: {{{login}}}, b: {{}}}}"), "vCenter b: it needs user and password"),
        (format!("vcenter: {{a: {{{login}}}, b: {{server: a, user: v, password: p}}}}"), "two users"),
        (format!("vcenter: {{a: {{{login}}}}}\nnodes: {{internalNetworkSubnetCidr: 10.0.0.1}}"), "is not a CIDR"),
        ("vcenter: {a: {user: '-----BEGIN CERTIFICATE-----', password: CANARY}}".into(), "by certificate"),
        ("vcenter: {a: {user: u, password: \"CANARY\\e\"}}".into(), "a control character"),
        ("[VirtualCenter \"a\"]\npassword = CANARY\n".into(), "no user"),
        ("[VirtualCenter \"a\"]\npassword = CANARY\ninsecure-flag = maybe\n".into(), "line 3: insecure-flag"),
        ("vcenter: {a: {user: u, secretName: a}}".into(), "no credentials were found"),
    ] {
        get(&with_config(&config)).fails(2).says(cause).says(VSphere::CONFIG_PATH);
    }
}

#[test]
fn a_datacenter_or_a_category_that_does_not_exist_is_named() {
    let api = CloudApi::<VSphere>::start();
    let in_datacenters = |names: &str| with_config(&format!("{}datacenters = {names}\n", api.config()));
    instance(&in_datacenters("DC0, near/DC1"), &["list"]).fails(1).says("no datacenter \"near/DC1\"").says("DC0, DC1");
    get(&in_datacenters("DC1")).fails(1).says("is in the datacenter \"DC0\"");
    assert_eq!(instance(&in_datacenters("Datacenter:datacenter-6"), &["list"]).success().stdout.trim(), "[]");
    get(&with_config(&api.config().replace("k8s-zone", "zone"))).fails(1).says("has no tag category \"zone\"");
}
