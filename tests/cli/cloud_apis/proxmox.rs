use serde_json::{Value, json};
use testkit::*;

use super::{instance, listed, written};
use crate::support::*;

const BY_VMID: [&str; 2] = ["--provider-id-format", "proxmox://{region}/{vmid}"];

fn cluster(change: impl FnOnce(&mut Proxmox)) -> CloudApi<Proxmox> {
    let api = CloudApi::<Proxmox>::start();
    change(&mut api.cloud());
    api
}

fn show(root: &Root) -> Value {
    Nodemeta::without_metadata(root).with(&["--timeout", "5s"]).show()
}

fn get(root: &Root, wanted: &str) -> Output {
    instance(root, &["get", wanted, "--timeout", "5s"])
}

/// A guest of `cluster-2`, and a `cluster-1` whose VM 100 is another one of the same name.
fn two_clusters() -> (CloudApi<Proxmox>, CloudApi<Proxmox>, Root) {
    let first = cluster(|cluster| cluster.vms[0].config["smbios1"] = format!("uuid={OTHER}").into());
    let second = cluster(|cluster| cluster.migrate("pve2"));
    let config = first.config() + &Proxmox::cluster_entry(&second.server.url(), "cluster-2");
    (first, second, Proxmox::guest().file(Proxmox::CONFIG_PATH, config))
}

#[test]
fn without_credentials_a_guest_knows_its_provider_id_and_its_sku() {
    let expected =
        json!({"cloud": "proxmox", "providerId": format!("proxmox://{ID}"), "zone": null, "instanceType": null});
    assert_fields(&Nodemeta::offline(&Proxmox::guest()).show(), expected);
    assert_eq!(Nodemeta::offline(&Proxmox::guest().dmi("product_sku", "c1.medium")).get("instance-type"), "c1.medium");
}

#[test]
fn plain_qemu_is_proxmox_only_by_a_config_or_a_setting() {
    let seabios = || Proxmox::guest().dmi("bios_vendor", "SeaBIOS");
    Nodemeta::offline(&seabios()).run(&["show"]).exits(4).says("not on a supported cloud");
    assert_eq!(Nodemeta::offline(&seabios()).with(&["--provider", "proxmox"]).get("instance-id"), ID);
    let config = Proxmox::config("http://127.0.0.1:9");
    for path in [Proxmox::CONFIG_PATH, "etc/kubernetes/cloud-config"] {
        assert_eq!(Nodemeta::offline(&seabios().file(path, &config)).get("provider-id"), format!("proxmox://{ID}"));
    }
    let physical = seabios().dmi("bios_vendor", "Dell Inc.").dmi("sys_vendor", "Dell Inc.");
    Nodemeta::offline(&physical.file(Proxmox::CONFIG_PATH, config)).run(&["show"]).fails(1).says("not QEMU's");
}

#[test]
fn its_config_2_drive_is_never_taken_for_openstacks_and_gives_no_id() {
    let meta = json!({"uuid": "0123456789abcdef0123456789abcdef01234567", "network_config": {"content_path": "/content/0000"}});
    let files = Root::empty().file(&META_DATA[1..], meta.to_string()).file("openstack/content/0000", "auto lo\n");
    let copy = json!({"v1": {"platform": "configdrive", "instance_id": meta["uuid"]}, "ds": {"meta_data": meta}});
    let guest = || Proxmox::guest().drive(fat_image("config-2", files.path())).file(INSTANCE_DATA, copy.to_string());
    assert_fields(&Nodemeta::offline(&guest()).show(), json!({"cloud": "proxmox", "instanceId": ID}));
    let seabios = guest().dmi("bios_vendor", "SeaBIOS");
    Nodemeta::offline(&seabios).run(&["show"]).exits(4);
    Nodemeta::offline(&seabios).run(&["show", "--provider", "openstack"]).fails(1);
    let configured = seabios.file(Proxmox::CONFIG_PATH, Proxmox::config("http://127.0.0.1:9"));
    assert_fields(&Nodemeta::offline(&configured).show(), json!({"cloud": "proxmox", "instanceId": ID}));
}

#[test]
fn the_api_gives_the_region_the_host_the_type_and_the_tags() {
    let api = cluster(|cluster| {
        let vm = &mut cluster.vms[0];
        (vm.entry["tags"], vm.entry["pool"]) = ("gpu;k8s".into(), "blue".into());
        vm.pending["smbios1"] = format!("uuid={OTHER}").into();
    });
    let root = api.guest();
    let node = Nodemeta::without_metadata(&root).with(&["--label-from-tag", "gpu,pool,absent"]);
    let expected = json!({
        "providerId": format!("proxmox://{ID}"), "vmid": "100", "name": "worker-1", "region": "cluster-1",
        "zone": "pve1", "instanceType": "4VCPU-8GB", "resources": {"vcpus": 4, "memoryMiB": 8192},
        "tags": {"gpu": "", "pool": "blue"},
    });
    let identity = node.show();
    assert_fields(&identity, expected);
    assert_eq!(identity["interfaces"][0], json!({"mac": Proxmox::MAC, "network": "vmbr0"}));
    assert_eq!(labels(&node)["tag.nodemeta/gpu"], "");
    for (smbios, wanted) in [
        ("sku=m1.big", "m1.big"),
        ("base64=1,sku=bTIuYmln", "m2.big"),
        ("base64=1,sku=YSBi", "4VCPU-8GB"),
        ("sku=YzEubWVkaXVt,base64=true", "c1.medium"),
        ("sku=YzEuc21hbGw,base64=1", "c1.small"),
        ("sku=YzEuc21hbGw=,base64=On", "c1.small"),
    ] {
        api.cloud().vms[0].config["smbios1"] = format!("{smbios},uuid={ID}").into();
        assert_eq!(node.get("instance-type"), wanted);
    }
}

#[test]
fn the_provider_id_may_hold_the_vm_id_and_both_forms_are_looked_up() {
    let api = cluster(|cluster| cluster.add(OTHER, "worker-2"));
    let root = api.guest();
    assert_eq!(Nodemeta::without_metadata(&root).with(&BY_VMID).get("provider-id"), "proxmox://cluster-1/100");
    Nodemeta::offline(&root).with(&BY_VMID).run(&["show"]).fails(1).says("vmid");
    for wanted in ["proxmox://cluster-1/101", &format!("proxmox://{OTHER}")] {
        assert_eq!(get(&root, wanted).success().json()["name"], "worker-2");
    }
    for wanted in ["proxmox://cluster-1/102", "proxmox://cluster-2/101"] {
        get(&root, wanted).fails(3);
    }
}

#[test]
fn a_vm_is_sought_by_name_first_and_found_under_any() {
    let api =
        cluster(|cluster| (1..20).for_each(|number| cluster.add(&Proxmox::other_id(number), &format!("vm-{number}"))));
    assert_eq!(show(&api.guest().file("etc/hostname", "Worker-1.example.org"))["vmid"], "100");
    assert_eq!(api.requests(), (0, 3));
    assert_eq!(show(&api.guest().file("etc/hostname", "vm-7"))["vmid"], "100");
}

#[test]
fn containers_templates_and_vms_without_a_uuid_are_no_instances() {
    let api = cluster(|cluster| {
        ["container", "template", "bare"].iter().for_each(|name| cluster.add(ID, name));
        cluster.vms[1].entry["type"] = "lxc".into();
        cluster.vms[2].entry["template"] = 1.into();
        cluster.vms[3].config.as_object_mut().unwrap().remove("smbios1");
    });
    assert_eq!(listed(&api.workstation(), &["--all"]), ["worker-1"]);
}

#[test]
fn without_statistics_a_vm_keeps_its_name_and_tags_and_a_template_is_still_no_instance() {
    let api = cluster(|cluster| {
        cluster.add(OTHER, "template");
        (cluster.vms[1].entry["template"], cluster.vms[1].config["template"]) = (1.into(), 1.into());
        cluster.vms[0].entry["tags"] = "gpu".into();
        cluster.hosts_without_statistics = vec!["pve1"];
    });
    assert_eq!(listed(&api.workstation(), &["--all"]), ["worker-1"]);
    let identity = instance(&api.workstation(), &["get", ID, "--label-from-tag", "gpu"]).success().json();
    assert_fields(&identity, json!({"state": "running", "instanceType": null, "tags": {"gpu": ""}}));
}

#[test]
fn a_vm_is_stopped_only_if_its_host_agrees_and_nothing_is_about_to_start_it() {
    for (field, value, live, state) in [
        ("tags", "", None, "stopped"),
        ("hastate", "stopped", None, "stopped"),
        ("tags", "", Some("running"), "running"),
        ("lock", "migrate", None, "other"),
        ("hastate", "started", None, "other"),
    ] {
        let api = cluster(|cluster| {
            let vm = &mut cluster.vms[0];
            (vm.entry["status"], vm.entry[field], vm.live_status) = ("stopped".into(), value.into(), live);
        });
        assert_eq!(get(&api.workstation(), ID).success().json()["state"], state, "{field} {value}");
    }
}

#[test]
fn the_agent_follows_a_migration_at_two_requests_a_refresh() {
    let (first, second, root) = two_clusters();
    let node = Nodemeta::without_metadata(&root);
    let agent = node.spawn(&["run", "--refresh", "1s"]);
    agent.wait_until("the first identity", || written(&node)["zone"] == "pve2");
    for host in ["pve1", "pve2"] {
        second.cloud().migrate(host);
        agent.wait_until("the new zone", || written(&node)["zone"] == host);
    }
    agent.stop().success();
    assert_eq!(first.requests(), (0, 3));
    let paths = second.server.paths();
    assert!(paths[3..].chunks(2).all(|refresh| refresh[0].ends_with("/resources")), "{paths:?}");
}

#[test]
fn a_reused_vm_id_is_not_taken_for_this_machine() {
    let api = CloudApi::<Proxmox>::start();
    let root = api.guest();
    let node = Nodemeta::without_metadata(&root);
    let agent = node.spawn(&["run", "--refresh", "1s"]);
    agent.wait_until("the first identity", || written(&node)["vmid"] == "100");
    let mut cloud = api.cloud();
    cloud.add(ID, "worker-1");
    cloud.vms[0].config["smbios1"] = format!("uuid={OTHER}").into();
    cloud.migrate("pve2");
    drop(cloud);
    agent.wait_until("the new VM id", || written(&node)["vmid"] == "101");
    agent.stop().success().never_shows("pve2");
}

#[test]
fn a_vm_is_sought_in_each_cluster_and_an_outage_says_nothing_of_that_clusters_vms() {
    let (first, second, root) = two_clusters();
    first.server.set_handler(|_| Reply::status(503));
    assert_fields(&show(&root), json!({"region": "cluster-2", "zone": "pve2"}));
    assert_eq!(get(&root, ID).success().json()["region"], "cluster-2");
    for wanted in [OTHER, "absent", "proxmox://cluster-1/100"] {
        get(&root, wanted).fails(1).says("503");
    }
    let list = instance(&root, &["list"]).success().says("not complete").json();
    assert_eq!(list.as_array().unwrap().len(), 1);

    // The VM that runs may be in the cluster that is down, and this one a restored copy.
    second.cloud().vms[0].entry["status"] = "stopped".into();
    get(&root, ID).fails(1).says("503");
    assert_eq!(show(&root)["zone"], json!(null));
}

#[test]
fn a_token_with_too_few_rights_is_named() {
    let api = cluster(|cluster| (cluster.vms[0].is_visible, cluster.may_audit_system) = (false, false));
    get(&api.workstation(), ID).fails(1).says("sees no VM").says("VM.Audit");
    api.cloud().add(OTHER, "worker-1");
    api.cloud().vms[1].is_visible = true;
    let identity = show(&api.guest());
    assert_fields(&identity, json!({"instanceId": ID, "zone": null}));
    assert_warns(&identity, &["knows no instance", "VM.Audit"]);
    api.cloud().vms[0].is_visible = true;
    assert_eq!(show(&api.guest())["zone"], "pve1");
}

#[test]
fn a_host_that_is_down_is_named_and_hides_only_its_own_vms() {
    let api = cluster(|cluster| {
        cluster.migrate("pve2");
        (1..30).for_each(|number| cluster.add(&Proxmox::other_id(number), "lost"));
        cluster.vms[1].entry["node"] = "pve1".into();
        cluster.down_hosts = vec!["pve2"];
    });
    get(&api.workstation(), &Proxmox::other_id(1)).success();
    assert!(api.requests().1 < 10, "{:?}", api.server.paths());
    for wanted in [ID, "worker-1"] {
        get(&api.workstation(), wanted).fails(1).says("host pve2").says("is down");
    }
}

#[test]
fn a_cause_that_only_the_status_line_gives_is_shown() {
    let api = cluster(|cluster| cluster.is_old = true);
    let root = Root::empty().file(Proxmox::CONFIG_PATH, api.config().replace("/api2/json", "/api2/wrong"));
    get(&root, ID).fails(1).says("answered 500 (no such file)");
}

#[test]
fn a_cluster_without_quorum_is_named() {
    let api = cluster(|cluster| cluster.has_quorum = false);
    instance(&api.workstation(), &["list", "--timeout", "5s"]).fails(1).says("no quorum");
    assert_warns(&show(&api.guest()), &["no quorum", "pvecm"]);
}

#[test]
fn a_repeated_uuid_is_named_and_gives_neither_vm() {
    let api = cluster(|cluster| {
        cluster.add(ID, "worker-1");
        cluster.add(OTHER, "worker-2");
    });
    let root = api.guest();
    for wanted in [ID, "worker-1"] {
        get(&root, wanted).fails(1).says("VM 100 in cluster-1 and VM 101 in cluster-1 share the UUID");
    }
    let identity = show(&root);
    assert_fields(&identity, json!({"instanceId": ID, "zone": null, "vmid": null}));
    assert_warns(&identity, &["share the UUID", "qm set"]);
    instance(&root, &["list"]).success().says("share the UUID");
    assert_eq!(listed(&root, &[]), ["worker-2"]);
}

#[test]
fn the_500_for_a_vm_that_has_just_moved_is_no_absence() {
    let api = CloudApi::<Proxmox>::start();
    let (real, stale) = (api.handler(), cluster(|cluster| cluster.migrate("pve2")).handler());
    api.server.set_handler(move |request| if request.index == 0 { stale(request) } else { real(request) });
    assert_eq!(instance(&api.workstation(), &["get", ID]).success().json()["zone"], "pve1");
    assert!(api.server.paths().iter().any(|path| path.contains("pve2")));
}

#[test]
fn the_controllers_config_is_read_unchanged() {
    let api = CloudApi::<Proxmox>::start();
    let secret = api.config().split("token_secret: ").nth(1).unwrap().lines().next().unwrap().to_owned();
    let config = format!(
        "features:\n  provider: capmox\n  network: {{mode: auto}}\nclusters:\n- url: {}\n  insecure: false\n  \
         token_id_file: /run/id\n  token_secret_file: /run/secret\n  region: 01\n",
        api.server.url()
    );
    let root = Proxmox::guest().file("run/id", "nodemeta@pve!reader\n").file("run/secret", secret + "\r\n");
    assert_eq!(show(&root.file(Proxmox::CONFIG_PATH, config))["region"], "01");
}

#[test]
fn a_faulty_config_is_an_error_that_shows_no_secret() {
    let (url, good) = ("http://127.0.0.1:9", Proxmox::config("http://127.0.0.1:9"));
    let many: String = (0..64).map(|number| Proxmox::cluster_entry(url, &format!("r{number}"))).collect();
    for (text, words) in [
        (good.replace("http://", ""), "cluster 1: it needs a url"),
        (good.replace("region", "zone"), "needs a region"),
        (good.replace("token_secret", "password"), "either token_secret or token_secret_file"),
        (good.replace("token_id", "username").replace("token_secret", "password"), "give an API token"),
        (good.replace("!reader", ""), "USER@REALM!NAME"),
        (good.replace("secret: ", "secret: *"), "line 4"),
        (format!("{good}    ca_file: /missing.pem\n"), "ca_file: /missing.pem does not exist"),
        (format!("{good}    insecure: perhaps\n"), "line 6"),
        (good.clone() + &Proxmox::cluster_entry(url, "cluster-1"), "two clusters have the region"),
        (good.clone() + &many, "limit of 64 clusters"),
    ] {
        let output = instance(&Root::empty().file(Proxmox::CONFIG_PATH, text), &["list"]);
        output.fails(2).says(Proxmox::CONFIG_PATH).says(words).never_shows("CANARY");
    }
}

#[test]
fn the_saved_state_never_gives_a_vm_id() {
    let api = CloudApi::<Proxmox>::start();
    let root = api.guest();
    let node = Nodemeta::without_metadata(&root).with(&["--timeout", "5s"]);
    node.run(&["write"]).success();
    api.server.set_handler(|_| Reply::status(503));
    assert_fields(&node.show(), json!({"zone": "pve1", "vmid": null}));
    node.with(&BY_VMID).run(&["get", "provider-id"]).fails(1).says("vmid");
}

#[test]
fn doctor_shows_what_was_found_and_what_is_wrong() {
    let api = CloudApi::<Proxmox>::start();
    let root = api.guest();
    let doctor = || Nodemeta::without_metadata(&root).run(&["doctor"]).stdout;
    assert!(
        ["EDK II", "zone, instance-type", "this is proxmox://"].iter().all(|words| doctor().contains(words)),
        "{}",
        doctor()
    );
    api.cloud().vms[0].is_visible = false;
    assert!(doctor().contains("VM.Audit"), "{}", doctor());
}
