//! A kubeconfig, and the kubelet's certificate.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nodemeta::kube::credentials::{Access, Credentials};
use testkit::Root;

use super::{ALIAS_BOMB, Target, tagged};
use crate::server;

pub const TARGET: Target = Target { name: "kubeconfig", seeds, run };

pub fn text(user: &str) -> String {
    format!(
        "current-context: a\ncontexts: [{{name: a, context: {{cluster: a, user: a}}}}]\n\
         clusters:\n- name: a\n  cluster:\n    server: {}\nusers:\n- name: a\n  user: {{{user}}}\n",
        server::URL
    )
}

/// The first byte says which it is.
fn seeds() -> Vec<Vec<u8>> {
    let users =
        ["token: t", "tokenFile: ../t", "client-certificate-data: YQ==, client-key: pem", "exec: {command: a/b}"];
    assert_eq!(ROOT.with(|root| node_name(root, &certificate())).as_deref(), Some("a"));
    [tagged(0, users.map(text)), tagged(0, [ALIAS_BOMB]), tagged(1, [certificate()])].concat()
}

/// In DER, for `system:node:a`, with one extension and no real key or signature.
fn certificate() -> Vec<u8> {
    let sequence = |tag: u8, parts: &[&[u8]]| {
        let content = parts.concat();
        let long_form: &[u8] = if content.len() < 128 { &[] } else { &[0x81] };
        [&[tag], long_form, &[content.len() as u8], &content].concat()
    };
    let name = sequence(0x30, &[&sequence(0x31, &[&sequence(0x30, &[b"\x06\x03\x55\x04\x03\x0c\x0dsystem:node:a"])])]);
    let (ed25519, bits, time) = (b"\x30\x05\x06\x03\x2b\x65\x70", b"\x03\x02\x00\x01", b"\x17\x0d260101000000Z");
    let (validity, key) = (sequence(0x30, &[time, time]), sequence(0x30, &[ed25519, bits]));
    let alternative_name = sequence(0x30, &[b"\x06\x03\x55\x1d\x11\x04\x05\x30\x03\x82\x01a"]);
    let extensions = sequence(0xa3, &[&sequence(0x30, &[&alternative_name])]);
    let version_and_serial = b"\xa0\x03\x02\x01\x02\x02\x01\x07";
    let signed = sequence(0x30, &[version_and_serial, ed25519, &name, &validity, &name, &key, &extensions]);
    sequence(0x30, &[&signed, ed25519, bits])
}

thread_local! {
    static ROOT: Root = Root::empty();
}

fn run(input: &[u8]) {
    let Some((tag, bytes)) = input.split_first() else { return };
    ROOT.with(|root| match tag % 2 {
        0 => drop(load(root, bytes).map(|credentials| credentials.node_name())),
        _ => assert_ne!(node_name(root, bytes).as_deref(), Some("")),
    });
}

/// It only reads: connecting would run the exec plugin that the input names.
fn load(root: &Root, kubeconfig: &[u8]) -> Option<Credentials> {
    root.write("kubeconfig", kubeconfig);
    Credentials::load(&Access {
        kubeconfigs: vec![root.join("kubeconfig")],
        root: root.path().into(),
        api_server: None,
    })
    .ok()
}

fn node_name(root: &Root, der: &[u8]) -> Option<String> {
    root.write("pem", format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", STANDARD.encode(der)));
    load(root, text("client-certificate: pem, client-key: pem").as_bytes()).unwrap().node_name()
}
