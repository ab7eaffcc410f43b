//! Each fault, at each server that nodemeta talks to.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testkit::*;

use super::{PORTAL, capped, deep_json, each, wide_json};
use crate::support::*;

const TIMEOUT: &str = "2s";
/// Below the limit of a single request, so that only `timeout` can have ended the run.
const LATEST_END: Duration = Duration::from_secs(45);
/// A busy machine may not get as far as the fault.
const SILENCE: &str = "no answer in time";

#[derive(Clone, Copy)]
enum Kind {
    Refused,
    Dropped,
    /// Makes a reply from the right one.
    Answers(fn(&Request, Reply) -> Reply),
}
use Kind::{Answers, Dropped, Refused};

struct Fault {
    name: &'static str,
    kind: Kind,
    /// The error has one of these.
    words: &'static [&'static str],
    /// Whether a run gets over it when it happens once.
    passes: bool,
}

const fn lasting(name: &'static str, words: &'static [&'static str], kind: Kind) -> Fault {
    Fault { name, kind, words, passes: false }
}

const fn passing(name: &'static str, words: &'static [&'static str], kind: Kind) -> Fault {
    Fault { name, kind, words, passes: true }
}

const MALFORMED: &[&str] = &[
    "JSON",
    "XML",
    "HTML",
    "limit",
    "too large",
    "single line",
    "did not answer as",
    "router",
    "has no catalog",
    "valid uuid",
];

const FAULTS: &[Fault] = &[
    lasting("refused", &["cannot connect"], Refused),
    lasting("dropped", &[SILENCE], Dropped),
    lasting("hung", &[SILENCE], Answers(|_, _| Reply::hang())),
    lasting("dripped", &[SILENCE], Answers(|_, right| right.dripped(Duration::from_secs(600)))),
    passing("reset", &["broke off"], Answers(|_, _| Reply::reset())),
    passing("closed", &["broke off"], Answers(|_, _| Reply::raw(|_| Ok(())))),
    passing("cut", &["broke off"], Answers(|_, right| right.cut(3))),
    lasting("empty", MALFORMED, Answers(|_, right| with_body(right, ""))),
    lasting("empty object", MALFORMED, Answers(|_, right| with_body(right, "{}"))),
    lasting("endless", &["limit of"], Answers(|_, _| Reply::endless())),
    lasting("endless head", &["broke off"], Answers(|_, _| endless_head())),
    lasting("wide", MALFORMED, Answers(|_, right| with_body(right, wide_json(1 << 20)))),
    lasting("as wide as a reply may be", MALFORMED, Answers(|_, right| with_body(right, wide_json(340_000)))),
    lasting("as wide as a document may be", MALFORMED, Answers(|_, right| with_body(right, wide_json(100_000)))),
    lasting("wide XML", MALFORMED, Answers(|_, right| with_body(right, many(r#"<vm a="b"/>"#, 1 << 20)))),
    lasting("XML as wide as is parsed", MALFORMED, Answers(|_, right| with_body(right, many("<vm/>a", 99_000)))),
    lasting("deep", MALFORMED, Answers(|_, right| with_body(right, deep_json(200_000)))),
    lasting("deep XML", MALFORMED, Answers(|_, right| with_body(right, deep_xml()))),
    lasting("HTML", MALFORMED, Answers(|_, _| Reply::ok(PORTAL).header("Content-Type", "text/html"))),
    lasting("redirect loop", &["redirect"], Answers(|request, _| Reply::status(302).header("Location", &request.path))),
    lasting("401", &["401"], Answers(|_, _| Reply::new(401, PORTAL))),
    lasting("404", &["404"], Answers(|_, _| Reply::new(404, PORTAL))),
    passing("429", &["429"], Answers(|_, _| Reply::status(429))),
    lasting("429 for a day", &["429"], Answers(|_, _| Reply::status(429).header("Retry-After", "86400"))),
    passing("502", &["502"], Answers(|_, _| Reply::new(502, PORTAL))),
    passing("503", &["503"], Answers(|_, _| Reply::status(503))),
    lasting("500", &["500"], Answers(|_, _| Reply::status(500))),
];

fn with_body(mut reply: Reply, body: impl Into<Vec<u8>>) -> Reply {
    reply.body = body.into();
    reply
}

fn many(element: &str, count: usize) -> String {
    format!("<vm><vms>{}</vms></vm>", element.repeat(count))
}

fn deep_xml() -> String {
    "<vm>".repeat(45_000) + &"</vm>".repeat(45_000)
}

fn endless_head() -> Reply {
    use std::io::Write;
    Reply::raw(|stream| {
        stream.write_all(b"HTTP/1.1 200 OK\r\nX: ")?;
        loop {
            stream.write_all(&[b'x'; 1 << 16])?;
        }
    })
}

/// A server as it should be, and a guest that has only it to learn its zone from.
struct Server {
    source: &'static str,
    id: &'static str,
    zone: &'static str,
    right: Arc<dyn Fn(&Request) -> Reply + Send + Sync>,
    /// Which requests the fault hits.
    hits: fn(&Request) -> bool,
    root: Root,
    _beside: Option<OpenStackApi>,
}

fn metadata(
    root: Root,
    id: &'static str,
    zone: &'static str,
    right: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> Server {
    Server { source: "metadata-service", id, zone, right: Arc::new(right), hits: |_| true, root, _beside: None }
}

fn openstack(api: OpenStackApi, config: &str, right: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Server {
    let root = Root::openstack(SERVER1).cloud_conf(config);
    Server { source: "api", _beside: Some(api), ..metadata(root, SERVER1, "zone-a", right) }
}

fn cloud<C: MockCloud>(url: &str, hits: fn(&Request) -> bool, change: fn(&mut C)) -> Server {
    let api = CloudApi::<C>::start();
    change(&mut api.cloud());
    let root = C::guest().file(C::CONFIG_PATH, C::config(url));
    Server { source: "api", hits, ..metadata(root, C::ID, C::ZONE, api.handler()) }
}

/// A server behind a mock that spoils its replies.
struct Scene {
    server: Server,
    mock: Mock,
}

impl Scene {
    fn new(server_at: fn(&str) -> Server) -> Self {
        let mock = Mock::closed(|_| Reply::status(500));
        Self { server: server_at(&mock.url()), mock }
    }

    fn spoil(&self, spoil: impl Fn(&Request, Reply) -> Reply + Send + Sync + 'static) {
        let (right, hits) = (self.server.right.clone(), self.server.hits);
        self.mock
            .set_handler(move |request| if hits(request) { spoil(request, right(request)) } else { right(request) });
    }

    fn node(&self) -> Nodemeta {
        capped(match self.server.source {
            "api" => Nodemeta::without_metadata(&self.server.root),
            _ => Nodemeta::loopback(&self.server.root, &self.mock.url()),
        })
    }

    fn show(&self, timeout: &str) -> Output {
        self.node().run(&["show", "-o", "json", "--require", "zone", "--timeout", timeout])
    }

    #[track_caller]
    fn assert_right(&self, output: Output) {
        let identity = output.success().json();
        assert_fields(&identity, json!({"instanceId": self.server.id, "zone": self.server.zone}));
    }
}

fn survives(server_at: fn(&str) -> Server) {
    each(
        FAULTS,
        |fault| fault.name.into(),
        |fault| {
            let scene = Scene::new(server_at);
            let _clog = matches!(fault.kind, Dropped).then(|| scene.mock.clog());
            if let Answers(spoil) = fault.kind {
                scene.spoil(spoil);
                scene.mock.open();
            }
            fails_clearly(&scene, fault);
            if let (Answers(spoil), true) = (fault.kind, fault.passes) {
                let struck = AtomicBool::new(false);
                scene.spoil(
                    move |request, right| {
                        if struck.swap(true, Ordering::SeqCst) { right } else { spoil(request, right) }
                    },
                );
                scene.assert_right(scene.show(FOREVER));
            }
        },
    );
}

fn fails_clearly(scene: &Scene, fault: &Fault) {
    let (Server { source, id, .. }, node, started) = (&scene.server, scene.node(), Instant::now());
    let names_the_fault = |line: &str| fault.words.iter().chain([&SILENCE]).any(|words| line.contains(words));
    let query = (*source == "api").then(|| node.spawn(&["instance", "get", id, "--timeout", TIMEOUT]));
    let output = scene.show(TIMEOUT).fails(1).never_shows("CANARY");
    let reason = output.stderr.lines().find_map(|line| line.strip_prefix(&format!("  {source}: ")));
    assert!(reason.is_some_and(names_the_fault), "{output}");
    if let Some(query) = query {
        // Not 3: a broken API says nothing about the instance.
        let output = query.wait().fails(1).never_shows("CANARY").says("127.0.0.1:");
        assert!(names_the_fault(&output.stderr), "{output}");
    }
    assert!(started.elapsed() < LATEST_END);
}

/// A cache in between may give another instance's answer, and a slow server still gives the right one.
fn is_believed_only_about_this_instance(server_at: fn(&str) -> Server) {
    let scene = Scene::new(server_at);
    scene.mock.open();
    scene.spoil(|_, right| right.dripped(Duration::from_millis(500)));
    scene.assert_right(scene.show(FOREVER));

    let id = scene.server.id;
    let other = if id.starts_with("i-") { "i-00000000" } else { OTHER };
    scene.spoil(move |_, right| {
        let body = String::from_utf8_lossy(&right.body).replace(id, other);
        with_body(right, body)
    });
    let identity: Value = scene.node().with(&["--timeout", TIMEOUT]).show();
    assert_fields(&identity, json!({"instanceId": id, "zone": null, "instanceType": null}));
    assert_warns(&identity, &[scene.server.source]);
}

#[test]
fn novas_metadata_service() {
    let server = |_: &str| metadata(Root::openstack(SERVER1), SERVER1, "zone-a", nova_metadata("server1"));
    survives(server);
    is_believed_only_about_this_instance(server);
}

#[test]
fn cloudstacks_router() {
    let server = |_: &str| metadata(Root::cloudstack(ID), ID, "Zone A", cloudstack_router("isolated"));
    survives(server);
    is_believed_only_about_this_instance(server);
}

#[test]
fn keystone() {
    survives(|url| {
        let api = OpenStackApi::start();
        let (config, right) = (format!("{}auth-url = {url}/v3\n", api.cloud_conf()), api.keystone_handler());
        openstack(api, &config, right)
    });
}

#[test]
fn nova() {
    let server = |url: &str| {
        let api = OpenStackApi::start();
        api.cloud().endpoints[0].2 = format!("{url}/v2.1");
        let (config, right) = (api.cloud_conf(), api.nova_handler());
        openstack(api, &config, right)
    };
    survives(server);
    is_believed_only_about_this_instance(server);
}

#[test]
fn cloudstacks_api() {
    let server = |url: &str| cloud::<CloudStack>(url, |_| true, |_| ());
    survives(server);
    is_believed_only_about_this_instance(server);
}

#[test]
fn qingclouds_api() {
    let server = |url: &str| cloud::<QingCloud>(url, |_| true, |_| ());
    survives(server);
    is_believed_only_about_this_instance(server);
}

#[test]
fn ovirts_login() {
    // A 404 from the token service alone leads to a basic login.
    survives(|url| cloud::<Ovirt>(url, |_| true, |_| ()));
}

#[test]
fn ovirts_api_in_json() {
    let server = |url: &str| cloud::<Ovirt>(url, |request| request.method == "GET", |_| ());
    survives(server);
    is_believed_only_about_this_instance(server);
}

#[test]
fn ovirts_api_in_xml() {
    let server = |url: &str| cloud::<Ovirt>(url, |request| request.method == "GET", |engine| engine.version = (3, 5));
    survives(server);
    is_believed_only_about_this_instance(server);
}

#[test]
fn proxmoxs_api() {
    let server = |url: &str| cloud::<Proxmox>(url, |_| true, |_| ());
    survives(server);
    is_believed_only_about_this_instance(server);
}

#[test]
fn vspheres_soap() {
    let server = |url: &str| cloud::<VSphere>(url, |request| request.path == "/sdk", |_| ());
    survives(server);
    is_believed_only_about_this_instance(server);
}

#[test]
fn vspheres_tags() {
    survives(|url| cloud::<VSphere>(url, |request| request.path != "/sdk", |_| ()));
}
