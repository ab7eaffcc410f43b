//! The files that hold a cloud's credentials.

use nodemeta::cloud::{self, CloudContext};
use nodemeta::config::CloudConfig;
use testkit::{MockCloud, Proxmox, QingCloud, Root, VSphere};

use super::{ALIAS_BOMB, Target, samples, tagged};
use crate::{node, server};

pub const TARGET: Target = Target { name: "credentials", seeds, run };

/// The first byte picks one.
const FILES: [(&str, &str); 4] = [
    ("openstack", "etc/openstack/clouds.yaml"),
    ("qingcloud", QingCloud::CONFIG_PATH),
    ("proxmox", Proxmox::CONFIG_PATH),
    ("vsphere", VSphere::CONFIG_PATH),
];
const CLOUDS_YAML: [&str; 3] = [
    "clouds:\n  a:\n    auth:\n      auth_url: https://{region_name}.invalid/v3\n      username: u\n      password: 0123\n      \
     project_name: p\n      user_domain_name: d\n    regions:\n    - name: r\n      values: {interface: [internal, public]}\n    \
     - s\n    verify: false\n    api_timeout: 1.5\n    compute_endpoint_override: http://[::1]/v2.1/%(project_id)s\n",
    "shared: &a\n  auth_type: v3applicationcredential\n  auth: {auth_url: 'http://a.invalid', application_credential_id: i, \
     application_credential_secret: \"s\\u00e9\"}\n  region_name: r,s\nclouds:\n  b:\n    <<: *a\n    profile: p\n",
    r#"{"clouds": {"a": {"auth_type": "admin_token", "cacert": "/etc/token", "auth": {"endpoint": "http://a.invalid", "token": "t"}}}}"#,
];
const VSPHERE_INI: &str = "[VirtualCenter \"fd00::1\"]\nport = 8443\ndatacenters = a, /b/c\ninsecure-flag\n";
const VSPHERE_YAML: &str = "global: {user: u, password: 0123, secretName: s, secretsDirectory: /etc}\n\
    vcenter:\n  a: {server: a.invalid, caFile: /etc/token, datacenters: [b], thumbprint: 'AB:CD'}\n\
    nodes: {internalNetworkSubnetCidr: '10.0.0.0/8,fd00::/8', externalVmNetworkName: n}\n";

fn seeds() -> Vec<Vec<u8>> {
    let by_files = "  - {url: 'https://a.invalid', token_id_file: /etc/token, token_secret_file: /etc/token, region: b, \
        insecure: true, ca_file: /etc/token}\nfeatures: {provider: capmox}\n";
    let files = [
        tagged(0, CLOUDS_YAML),
        tagged(1, samples("qingcloud/config", ".yaml")),
        tagged(2, [Proxmox::config(server::URL) + by_files]),
        tagged(3, [VSphere::config(server::URL) + VSPHERE_INI, VSPHERE_YAML.into()]),
    ];
    files.concat().into_iter().chain((0..FILES.len()).flat_map(|tag| tagged(tag, [ALIAS_BOMB]))).collect()
}

thread_local! {
    static ROOT: Root = Root::empty().file("etc/token", "a@pve!b\n");
}

fn run(input: &[u8]) {
    let Some((tag, bytes)) = input.split_first() else { return };
    let (name, path) = FILES[usize::from(*tag) % FILES.len()];
    ROOT.with(|root| {
        root.write(path, bytes);
        let context = node::context(root.path(), &["offline=true"]).unwrap();
        let config = ["proxmox", "vsphere"].contains(&name).then(|| CloudConfig::parse(path, bytes).ok()).flatten();
        (cloud::named(name).unwrap().api)(&CloudContext::new(&context, config.unwrap_or_default(), true)).ok();
    });
}
