//! Faults that take real time to play out. They only wait, so one test runs them side by side.

use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use testkit::*;

use super::operator::SEEN_BY;
use super::{EAGER, Scene, condition, joining};
use crate::kube::UNINITIALIZED;
use crate::kube::cluster::cluster;

#[test]
fn a_dead_watch_slow_listings_and_a_revoked_password_only_delay_the_work() {
    thread::scope(|scope| {
        scope.spawn(a_watch_that_a_proxy_keeps_open_is_given_up);
        scope.spawn(a_listing_of_three_slow_pages_still_allows_a_deletion);
        scope.spawn(two_thousand_slow_configs_are_read_once_each);
        scope.spawn(a_new_password_is_read_long_before_the_next_refresh);
    });
}

/// Stands before the API server. Each connection has a switch that makes it swallow the answers and stay open.
struct Proxy {
    url: String,
    switches: Arc<Mutex<Vec<Arc<AtomicBool>>>>,
}

impl Proxy {
    fn start() -> Self {
        let (listener, server) = (TcpListener::bind("127.0.0.1:0").unwrap(), cluster().address());
        let proxy = Self { url: format!("https://{}", listener.local_addr().unwrap()), switches: Arc::default() };
        let switches = proxy.switches.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (upstream, is_dead) = (TcpStream::connect(server).unwrap(), Arc::<AtomicBool>::default());
                switches.lock().unwrap().push(is_dead.clone());
                crate::kube::relay::pump(&client, &upstream);
                thread::spawn(move || Self::answer(upstream, client, &is_dead));
            }
        });
        proxy
    }

    fn answer(mut upstream: TcpStream, mut client: TcpStream, is_dead: &AtomicBool) -> std::io::Result<()> {
        use std::io::{Read, Write};
        let mut buffer = [0; 16384];
        while let length @ 1.. = upstream.read(&mut buffer)? {
            if is_dead.load(Ordering::SeqCst) {
                // The thread that pumps the requests holds the connection open.
                return Ok(());
            }
            client.write_all(&buffer[..length])?;
        }
        client.shutdown(std::net::Shutdown::Write)
    }

    fn lose_the_connections(&self) {
        self.switches.lock().unwrap().iter().for_each(|is_dead| is_dead.store(true, Ordering::SeqCst));
    }
}

fn a_watch_that_a_proxy_keeps_open_is_given_up() {
    let ((scene, _api), proxy) = (Scene::on_openstack("dead-watch"), Proxy::start());
    let nodemeta = Nodemeta::without_metadata(&scene.root).env("KUBECONFIG", &scene.root.arg("kubeconfig"));
    let flags = ["--node-selector", "test=dead-watch", "--lease", "none", "--kube-api-server", &proxy.url];
    let controller = nodemeta.spawn(&[&["controller", "--initialize-node", "--log", "debug"], &flags[..]].concat());
    controller.wait_for_log("a listing has ended");
    let first = scene.create("first", joining(SERVER1));
    first.wait(&controller, "the watch to work", |node| node.events("NodeUpdated").len() == 1);

    proxy.lose_the_connections();
    let (lost, second) = (Instant::now(), scene.create("second", joining(SERVER2)));
    controller.wait_for_log(&format!("Node {}: ", second.0));
    println!("a dead watch was noticed after {:.0?}", lost.elapsed());
    second.wait(&controller, "the taint to go", |node| !node.has_taint(UNINITIALIZED));
}

fn a_listing_of_three_slow_pages_still_allows_a_deletion() {
    let (scene, api) = Scene::on::<CloudStack>("slow-pages");
    (1..7).for_each(|number| api.cloud().add(&CloudStack::other_id(number), "other"));
    api.cloud().page_size = 2;
    let gone = CloudStack::other_id(6);
    scene.node("witness", &format!("cloudstack:///{ID}"), "True");
    let node = scene.node("a", &format!("cloudstack:///{gone}"), "True");
    let controller = scene.controller(&EAGER[..6]);
    node.wait(&controller, "the record", |node| !node.annotation_text(SEEN_BY).is_empty());

    let real = api.handler();
    let delay = |request: &Request| Duration::from_secs(if request.param("page").is_some() { 7 } else { 0 });
    api.server.set_handler(move |request| real(request).delayed(delay(request)));
    api.cloud().apply(&gone, VmEvent::Delete);
    node.set_status(condition("Unknown"));
    controller.wait_for_log("delete the Node of");
    assert!(!node.exists() && !controller.stderr().contains("see no Ready Node's instance"));
}

fn two_thousand_slow_configs_are_read_once_each() {
    const GUESTS: usize = 2000;
    let (scene, api) = Scene::on::<Proxmox>("slow-configs");
    (1..GUESTS).for_each(|number| api.cloud().add(&Proxmox::other_id(number), "other"));
    for (number, vm) in api.cloud().vms.iter_mut().enumerate() {
        vm.entry["node"] = format!("pve{}", number % 8).into();
    }
    let real = api.handler();
    api.server.set_handler(move |request| real(request).delayed(Duration::from_millis(100)));
    let node = scene.create("a", joining(&Proxmox::other_id(GUESTS - 1)));
    // Less than reading them all takes.
    let controller = scene.controller(&["--initialize-node", "--timeout", "10s"]);
    controller.wait_for_log("a listing has ended");
    node.wait(&controller, "the taint to go", |node| !node.has_taint(UNINITIALIZED));
    let reads = api.server.paths().iter().filter(|path| path.ends_with("/config")).count();
    assert!((GUESTS..GUESTS + 100).contains(&reads), "{reads}");
}

fn a_new_password_is_read_long_before_the_next_refresh() {
    let (scene, api) = Scene::on_openstack("rotated");
    let controller = scene.controller(&["--initialize-node", "--refresh", "1h"]);
    controller.wait_for_log("a listing has ended");
    api.cloud().password = "changed".into();
    api.cloud().tokens.clear();
    // The listing has kept the VMs of other tests' control-plane Nodes, and this is none of them.
    let node = scene.create("a", joining(SERVER2));
    controller.wait_for_log("cannot look up its VM");
    scene.root.write("etc/kubernetes/cloud.conf", api.cloud_conf() + "password = changed\n");
    controller.wait_for_log("the cloud's credentials have changed");
    node.wait(&controller, "the taint to go", |node| !node.has_taint(UNINITIALIZED));
}
