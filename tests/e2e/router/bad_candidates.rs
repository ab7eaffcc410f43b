//! A bad lease, DHCP reply or server costs nothing but that candidate.

use std::net::UdpSocket;
use std::thread::JoinHandle;

use super::*;

const DHCLIENT: &str = "var/lib/dhcp/dhclient.eth0.leases";
const DHCPCD: &str = "var/lib/dhcpcd/eth0.lease";

fn lease_naming(server: &str) -> String {
    sample_text(&format!("cloudstack/leases/dhclient/{DHCLIENT}")).replace("192.0.2.5", server)
}

/// A network whose gateway, 192.0.2.1, is not the router, and where the test plays every part.
fn network() -> Vm {
    let vm = Vm::without_nics().nic("eth0", "02:00:00:00:02:0a", &["192.0.2.10/24"]).gateway("eth0", "192.0.2.1/24");
    for address in ["192.0.2.5/24", "192.0.2.6/24"] {
        vm.cloud.ip(&format!("address add {address} dev eth0"));
    }
    vm
}

#[test]
fn a_bad_lease_file_does_not_hide_a_good_one() {
    let lab = lease_only(&[]);
    let text = lease_naming("192.0.2.55");
    let packet = sample_bytes(&format!("cloudstack/leases/dhcpcd/{DHCPCD}"));
    let ipv6_only = "default-duid \"\\000\\001\";\nlease6 {\n  interface \"eth0\";\n  \
                     ia-na 00:00:02:0a { iaaddr 2001:db8::10 { max-life 7200; } }\n  \
                     option dhcp6.server-id 0:1:0:1;\n}\n";
    for (file, content) in [
        (DHCLIENT, &text.as_bytes()[..text.find("identifier").unwrap() + 17]),
        (DHCLIENT, ipv6_only.as_bytes()),
        (DHCLIENT, &[0xff; 600]),
        (DHCLIENT, &[]),
        (DHCPCD, &packet[..100]),
        (DHCPCD, &packet[..246]),
        ("var/lib/dhcpcd/eth0.lease6", &[7, 0, 0, 1, 0, 2, 0, 4, 0, 1, 0, 1]),
        ("run/systemd/netif/leases/1", b"ADDRESS=192.0.2.10\nSERVER_ADDRESS=192.0."),
    ] {
        println!("{file}, {} bytes", content.len());
        let root = guest().copy("cloudstack/leases/networkd", "").file(file, content);
        assert_finds_router(&Nodemeta::inside(&root, &lab.vm));
    }
}

#[test]
fn a_stale_lease_that_never_expires_does_not_hide_the_current_one() {
    let lab = lease_only(&[]);
    let stale = lease_naming("192.0.2.66").replace("1 2163/01/31 17:04:12", "never");
    let root = guest().file(DHCLIENT, stale.clone() + &lease_naming("192.0.2.5"));
    assert_finds_router(&Nodemeta::inside(&root, &lab.vm));

    let (root, lab) = (guest().file(DHCLIENT, stale), RouterLab::up(&[]).without_dns());
    assert_finds_router(&Nodemeta::inside(&root, &lab.vm));
}

#[test]
fn a_candidate_that_hangs_or_is_another_web_server_does_not_hide_the_router() {
    let faults: [fn() -> Reply; 5] =
        [Reply::hang, Reply::reset, Reply::endless, || Reply::status(404), || Reply::ok("<html>It works!</html>")];
    let vm = network();
    let _router = vm.cloud.mock("192.0.2.1:80", cloudstack_router("isolated"));
    let impostor = vm.cloud.mock("192.0.2.6:80", |_| Reply::hang());
    let root = guest().file(DHCLIENT, lease_naming("192.0.2.6"));
    for fault in faults {
        impostor.set_handler(move |_| fault());
        let before = impostor.connections();
        assert_finds_router(&Nodemeta::inside(&root, &vm.guest));
        wait_until("the impostor to be tried", || impostor.connections() > before);
    }
}

/// Answers one DHCPINFORM with damaged replies, and then, if asked to, a good one naming 192.0.2.5.
fn dhcp_server(vm: &Vm, then_a_good_one: bool) -> JoinHandle<()> {
    let socket = vm.cloud.enter(|| UdpSocket::bind("0.0.0.0:67").unwrap());
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    std::thread::spawn(move || {
        let mut request = [0; 1500];
        let (_, client) = socket.recv_from(&mut request).unwrap();
        let mut good = sample_bytes("cloudstack/dhcp/inform-reply.bin");
        good[4..8].copy_from_slice(&request[4..8]);
        let with_options = |options: &[u8]| [&good[..240], options].concat();
        let mut to_another_request = with_options(&[53, 1, 5, 54, 4, 192, 0, 2, 6, 255]);
        to_another_request[4] ^= 1;
        let mut replies = vec![
            Vec::new(),
            good[..20].to_vec(),
            vec![0xff; 1400],
            with_options(&[53, 1, 5, 54, 200, 192]),
            with_options(&[53, 1, 5, 54, 2, 192, 0, 255]),
            with_options(&[53, 0, 81, 1, 0, 94, 1, 0, 80, 1, 0, 255]),
            with_options(&[53, 1, 5, 255]),
            to_another_request,
        ];
        replies.extend(then_a_good_one.then_some(good));
        for reply in replies {
            socket.send_to(&reply, client).unwrap();
        }
    })
}

#[test]
fn malformed_dhcp_replies_hide_neither_a_good_one_nor_the_gateway() {
    for (good_reply, router) in [(true, "192.0.2.5:80"), (false, "192.0.2.1:80")] {
        let vm = network();
        let _router = vm.cloud.mock(router, cloudstack_router("isolated"));
        let stranger = vm.cloud.mock("192.0.2.6:80", cloudstack_router("shared"));
        let server = dhcp_server(&vm, good_reply);
        assert_finds_router(&Nodemeta::inside(&guest(), &vm.guest));
        server.join().unwrap();
        assert_eq!(stranger.connections(), 0);
    }
}

#[test]
fn the_router_of_the_default_routes_interface_is_preferred() {
    let vm = network().nic("aux0", "02:00:00:00:02:0b", &["198.51.100.10/24"]);
    vm.cloud.ip("address add 198.51.100.5/24 dev aux0");
    let _ours = vm.cloud.mock("192.0.2.5:80", cloudstack_router("isolated"));
    let _other = vm.cloud.mock("198.51.100.5:80", cloudstack_router("shared"));
    let other_lease = lease_naming("192.0.2.5").replace("192.0.2.", "198.51.100.").replace("eth0", "aux0");
    let root = guest().file(DHCLIENT, lease_naming("192.0.2.5")).file("var/lib/dhcp/dhclient.aux0.leases", other_lease);
    assert_finds_router(&Nodemeta::inside(&root, &vm.guest));
}
