//! Control-plane VMs that share a physical host.

use serde_json::json;
use testkit::*;

use super::condition;
use super::operator::{Audit, IDS_ONLY, WholeCluster, wait_for_metric};

const KIND: &str = "control-plane-on-one-host";
const MEMBERS: [&str; 3] = ["member-0", "member-1", "member-2"];

/// Three control-plane Nodes, of which the selector `pool=a` matches the first.
fn members<C: MockCloud>(cluster: &WholeCluster, scheme: &str) -> CloudApi<C> {
    cluster.clear();
    let api = CloudApi::<C>::start();
    for (number, (name, pool)) in MEMBERS.into_iter().zip(["a", "b", "b"]).enumerate() {
        let id = if number == 0 { C::ID.to_owned() } else { C::other_id(number) };
        (number > 0).then(|| api.cloud().add(&id, name));
        let labels = json!({"node-role.kubernetes.io/control-plane": "", "pool": pool});
        let spec = json!({"providerID": format!("{scheme}{id}")});
        cluster.create(name, json!({"metadata": {"labels": labels}, "spec": spec, "status": condition("True")}));
    }
    api
}

/// `place` puts the VM with that index on the host with that number.
fn migrate_and_back<C: MockCloud>(cluster: &WholeCluster, scheme: &str, place: fn(&mut C, usize, usize)) {
    let api = members::<C>(cluster, scheme);
    (0..3).for_each(|number| place(&mut api.cloud(), number, number));
    let root = api.workstation();
    let nodemeta = cluster.nodemeta(&root).with(&IDS_ONLY);
    let selected = ["--node-selector", "pool=a"];
    let flags = ["controller", "--refresh", "300ms", "--listen", "127.0.0.1:0"];
    let controller = nodemeta.spawn(&[&flags[..], &selected].concat());
    let series = format!(r#"findings{{kind="{KIND}"}}"#);
    wait_for_metric(&controller, r#"nodes{state="running"}"#, 1);
    nodemeta.run(&["audit"]).success().never_shows(KIND);

    place(&mut api.cloud(), 2, 0);
    wait_for_metric(&controller, &series, 1);
    let audit = Audit::of(&nodemeta, &[]);
    assert_eq!(MEMBERS.map(|name| audit.kinds(name)), [vec![KIND], vec![], vec![KIND]], "{}", C::NAME);
    let audit = Audit::of(&nodemeta, &selected);
    assert_eq!(audit.finding(MEMBERS[0], KIND)["node"], "2 of 3 members");
    assert_eq!(audit.0["nodes"].as_array().unwrap().len(), 1);

    place(&mut api.cloud(), 2, 2);
    wait_for_metric(&controller, &series, 0);
}

#[test]
fn a_migration_in_the_vsphere_simulator_raises_the_finding_and_another_clears_it() {
    const HOSTS: [&str; 3] = ["DC0_C0/DC0_C0_H0", "DC0_C1/DC0_C1_H0", "DC0_C1/DC0_C1_H1"];
    let (lab, cluster) = (VSphereLab::up(&[]), WholeCluster::take());
    cluster.clear();
    for ((number, name), host) in (1..).zip(MEMBERS).zip(HOSTS) {
        lab.migrate(number, host);
        let labels = json!({"node-role.kubernetes.io/control-plane": ""});
        let spec = json!({"providerID": format!("vsphere://{}", VSphereLab::uuid(number))});
        cluster.create(name, json!({"metadata": {"labels": labels}, "spec": spec, "status": condition("True")}));
    }
    let root = lab.credentials(Root::empty());
    let nodemeta = cluster.nodemeta(&root).with(&IDS_ONLY);
    nodemeta.run(&["audit"]).success().never_shows(KIND);
    lab.migrate(3, HOSTS[0]);
    let audit = Audit::of(&nodemeta, &[]);
    assert_eq!(MEMBERS.map(|name| audit.kinds(name)), [vec![KIND], vec![], vec![KIND]]);
    lab.migrate(3, HOSTS[2]);
    nodemeta.run(&["audit"]).success().never_shows(KIND);
}

#[test]
fn a_migration_raises_the_finding_and_another_clears_it() {
    let cluster = WholeCluster::take();
    migrate_and_back::<OpenStack>(&cluster, "openstack:///", |cloud, vm, host| {
        cloud.0.servers[vm]["hostId"] = json!(format!("{host:056}"));
    });
    migrate_and_back::<CloudStack>(&cluster, "cloudstack:///", |cloud, vm, host| {
        cloud.machines[vm]["hostname"] = json!(format!("kvm-{host}"));
    });
    migrate_and_back::<Ovirt>(&cluster, "ovirt://", |cloud, vm, host| {
        cloud.vms[vm]["host"] = json!({"id": Ovirt::other_id(host)});
    });
    migrate_and_back::<Proxmox>(&cluster, "proxmox://", |cloud, vm, host| {
        cloud.vms[vm].entry["node"] = json!(format!("pve{}", host + 1));
    });
}

#[test]
fn where_hosts_are_hidden_audit_says_that_the_check_was_not_made() {
    let cluster = WholeCluster::take();
    let api = members::<CloudStack>(&cluster, "cloudstack:///");
    let root = api.workstation();
    let nodemeta = cluster.nodemeta(&root).with(&IDS_ONLY);
    let is_checked = |flags: &[&str]| {
        let table = nodemeta.run(&[&["audit"], flags].concat()).success().stdout;
        let listed = Audit::of(&nodemeta, flags).0["notChecked"].take();
        assert_eq!(table.contains(&format!("{KIND} was not checked")), listed == json!([KIND]), "{table}{listed}");
        listed.is_null()
    };
    assert!(!is_checked(&[]));
    assert!(is_checked(&["--skip-finding", KIND]));

    // The two members that are not selected may share a host with this one.
    api.cloud().machines[0]["hostname"] = json!("kvm-0");
    assert!(!is_checked(&["--node-selector", "pool=a"]));
}
