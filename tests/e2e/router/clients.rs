//! Leases that real DHCP clients have just written.

use super::*;

/// A DHCP client on the lab's VM, and a root that shows the files it writes.
struct Client {
    process: Running,
    root: Root,
}

/// The client gets private `/run` and `/var/lib` and a host name of its own, so it can change
/// nothing on the machine. `/sys` is read-only, which tells it not to wait for udev. `folder` is
/// where it keeps leases; that one is shared with the root. The shell stays as the pid
/// namespace's first process, so killing it ends the client and its helpers.
fn start(lab: &RouterLab, folder: &str, command: &str) -> Client {
    let root = guest().file(&format!("{folder}/.keep"), "").mode(folder, 0o777);
    let script = format!(
        "mount -t tmpfs none /run; mount -t tmpfs none /var/lib; mount -o remount,bind,ro /sys
         mkdir -p /{folder}; mount --bind \"$0\" /{folder}
         {command} & wait"
    );
    let mut unshare = lab.vm.command("unshare");
    unshare.args(["--mount", "--uts", "--pid", "--kill-child", "--mount-proc", "sh", "-ec", &script]);
    unshare.arg(root.join(folder));
    Client { process: Running::start(unshare), root }
}

impl Client {
    fn wait_for_lease(&self, lab: &RouterLab, file: &str) {
        self.process.wait_until("a lease and a route", || {
            let written = std::fs::metadata(self.root.join(file)).is_ok_and(|file| file.len() > 200);
            written && lab.vm.ip("route").contains("default")
        });
    }
}

const DHCLIENT_LEASE: &str = "var/lib/dhcp/dhclient.eth0.leases";

/// Without its script dhclient sets no address, so its lab must have set one.
fn dhclient(lab: &RouterLab) -> (Client, String) {
    let command = format!("dhclient -d -cf /dev/null -sf /bin/true -lf /{DHCLIENT_LEASE} eth0");
    let client = start(lab, "var/lib/dhcp", &command);
    client.wait_for_lease(lab, DHCLIENT_LEASE);
    (client, DHCLIENT_LEASE.to_owned())
}

fn dhcpcd(lab: &RouterLab) -> (Client, String) {
    let command = "dhcpcd --nobackground --ipv4only --noarp --nodelay -f /dev/null -c /bin/true eth0";
    let client = start(lab, "var/lib/dhcpcd", command);
    let lease = "var/lib/dhcpcd/eth0.lease";
    client.wait_for_lease(lab, lease);
    (client, lease.to_owned())
}

/// The daemon alone, with no init system around it.
fn networkd(lab: &RouterLab) -> (Client, String) {
    let command = r"mkdir /run/systemd/network
        printf '[Match]\nName=eth0\n[Network]\nDHCP=ipv4\n[DHCPv4]\nClientIdentifier=mac\nUseHostname=no\n' \
            >/run/systemd/network/lab.network
        printf '%032d\n' 1 >/run/machine-id
        [ ! -e /etc/machine-id ] || mount --bind /run/machine-id /etc/machine-id
        chown systemd-network: /run/systemd/netif /run/systemd/netif/leases
        /lib/systemd/systemd-networkd";
    let client = start(lab, "run/systemd/netif/leases", command);
    let link = lab.vm.ip("-oneline link show eth0");
    let lease = format!("run/systemd/netif/leases/{}", link.split(':').next().unwrap());
    client.wait_for_lease(lab, &lease);
    (client, lease)
}

fn check(start: fn(&RouterLab) -> (Client, String), settings: &[(&str, &str)]) {
    let lab = RouterLab::up(settings).without_dns();
    let (mut client, lease) = start(&lab);
    wait_until("the server's lease", || lab.read("dnsmasq.leases").contains("192.0.2.10"));
    let leases = || (std::fs::read(client.root.join(&lease)).unwrap(), lab.read("dnsmasq.leases"));
    let before = leases();

    // With no lease file in sight, DHCPINFORM works beside the running client.
    assert_finds_router(&Nodemeta::inside(&guest(), &lab.vm).unprivileged());
    assert!(lab.read("dnsmasq.log").contains("DHCPINFORM"));

    ignore_informs(&lab);
    assert_finds_router(&Nodemeta::inside(&client.root, &lab.vm));
    assert_eq!(leases(), before);
    assert!(client.process.is_running());
}

#[test]
fn dhclients_lease_alone_finds_the_router_and_dhcpinform_works_beside_it() {
    check(dhclient, &[]);
}

#[test]
fn dhcpcds_lease_alone_finds_the_router_and_dhcpinform_works_beside_it() {
    check(dhcpcd, &[("BARE", "1")]);
}

#[test]
fn networkds_lease_alone_finds_the_router_and_dhcpinform_works_beside_it() {
    check(networkd, &[("BARE", "1")]);
}
