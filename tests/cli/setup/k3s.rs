//! k3s and RKE2.

use super::*;

const CONFIG: &str = "etc/rancher/k3s/config.yaml";
const FILE: &str = "run/nodemeta/k3s.yaml";
const LABELS: [&str; 3] = ["node-label+:", "  - \"nodemeta/cloud=openstack\"", "  - \"topology.kubernetes.io/zone=a\""];
const NODE_IP: [&str; 1] = ["node-ip: \"192.0.2.10\""];
const PROVIDER_ID: [&str; 2] = ["kubelet-arg+:", "  - \"provider-id=openstack:///1\""];

/// The file that is made for these options of the operator's.
fn file_beside(own: &[(&str, &str)]) -> Vec<String> {
    let root = Root::empty().file("run/nodemeta/kubelet.env", KUBELET_ENV);
    own.iter().for_each(|(path, content)| root.write(path, content));
    node(&root).run(&["hook", "k3s-agent.service", "--ip-family", "ipv4"]).success();
    lines(&root, FILE)
}

#[test]
fn setup_links_a_file_that_always_exists() {
    for (name, units) in [("k3s", ["k3s", "k3s-agent"]), ("rke2", ["rke2-server", "rke2-agent"])] {
        let (root, file) = (packaged(), format!("run/nodemeta/{name}.yaml"));
        node(&root).run(&["setup", name]).success();
        assert_eq!(link(&root, &format!("etc/rancher/{name}/config.yaml.d/zz-nodemeta.yaml")), format!("/{file}"));
        assert_eq!(text(&root, &file), "");
        assert_eq!(lines(&root, "etc/tmpfiles.d/nodemeta.conf"), [format!("f /{file} 0644")]);
        for unit in units {
            assert_eq!(reload(&root, &format!("{unit}.service")), None);
        }

        node(&root).run(&["write"]).success();
        let written = text(&root, &file);
        assert!(written.contains(&format!("provider-id=openstack:///{SERVER1}")) && written.contains("zone=zone-a"));
        node(&root).run(&["hook", &format!("{}.service", units[0])]).success();
        node(&root).run(&["setup", name]).success();
        assert_eq!(text(&root, &file), written);
        assert_doctor(&root, "ok", "in place and current");
        root.remove(&file);
        assert_doctor(&root, "problem", &format!("/{file} is missing"));
        node(&root).run(&["hook", &format!("{}.service", units[0])]).success();
        assert!(lines(&root, &file).len() > 4);
    }
}

#[test]
fn the_link_goes_beside_the_config_file_that_is_read() {
    let ways =
        [" --config /srv/k3s.yaml", " -c /srv/k3s.yaml", " -c /other\nEnvironment=K3S_CONFIG_FILE=/srv/k3s.yaml"];
    for naming in ways {
        let unit = format!("[Service]\nExecStart=/usr/local/bin/k3s server{naming}\n");
        let root = packaged().file("etc/systemd/system/k3s.service", unit).file("srv/k3s.yaml", "node-ip: 192.0.2.9");
        let before = tree(&root);
        node(&root).run(&["setup"]).success();
        assert_eq!(link(&root, "srv/k3s.yaml.d/zz-nodemeta.yaml"), format!("/{FILE}"));
        assert_eq!(start(&root, "k3s.service", &["--ip-family", "ipv4"]), format!("{LABEL_FLAG} {ID_FLAG}"));
        root.remove("run/nodemeta/kubelet.env");
        node(&root).run(&["setup", "--undo"]).success();
        assert_eq!(tree(&root), before);
    }
}

#[test]
fn the_hook_puts_back_a_link_that_the_uninstall_script_has_deleted() {
    let root = packaged();
    node(&root).run(&["setup", "k3s"]).success();
    root.remove("etc/rancher/k3s");
    start(&root, "k3s.service", &[]);
    assert_eq!(link(&root, "etc/rancher/k3s/config.yaml.d/zz-nodemeta.yaml"), format!("/{FILE}"));
    assert_eq!(node(&root).run(&["setup"]).success().stdout, "Nothing to change.\n");
}

#[test]
fn setup_refuses_what_would_not_work() {
    let unit = "[Service]\nExecStart=/usr/local/bin/k3s server -c https://user:fake-secret@example.org/k3s.yaml\n";
    let root = packaged().file("etc/systemd/system/k3s.service", unit);
    assert_refused(&root, &[], "reads a URL");
    node(&root).run(&["setup"]).never_shows("fake-secret");
    for lasting in ["/var/lib/out", "/run/../srv"] {
        assert_refused(&packaged(), &["k3s", "--output-dir", lasting], "under /run");
    }
    assert_refused(&packaged().file(CONFIG, "a: [\n"), &["k3s"], "/etc/rancher/k3s/config.yaml");
    assert_refused(&packaged().file(SETTINGS, "target = rke2\n"), &["k3s"], "--target k3s");
}

#[test]
fn the_old_file_goes_only_once_the_link_has_moved() {
    let root = packaged();
    node(&root).run(&["setup", "k3s"]).success();
    let report = node(&root).run(&["setup", "k3s", "--output-dir", "/run/out"]).success().stdout;
    let at = |step: &str| report.find(step).unwrap_or_else(|| panic!("no {step} in {report}"));
    assert!(at("to /run/out/k3s.yaml") < at("Removed /run/nodemeta/k3s.yaml"), "{report}");
}

#[test]
fn other_options_take_nothing_away() {
    let all = [&LABELS[..], &NODE_IP, &PROVIDER_ID].concat();
    assert_eq!(file_beside(&[]), all);
    for own in [
        "",
        "# Nothing yet\n",
        "---\n",
        "debug: true\n---\nnode-ip: 192.0.2.9\n",
        "node-label: [topology.kubernetes.io/zone=b]\nnode-label: [team=a]\n",
        "\u{feff}token: 0123\r\ndebug: true\r\nwrite-kubeconfig-mode: 0644\r\nnode-ip:\r\n",
        "node-label: [topology.kubernetes.io/zone2=b]\nkubelet-arg: max-pods=50\ncluster-cidr: 10.42.0.0/16\n",
    ] {
        assert_eq!(file_beside(&[(CONFIG, own)]), all, "{own}");
    }
    assert_eq!(file_beside(&[("etc/rancher/k3s/config.yaml.d/old.yaml.bak", "node-ip: 192.0.2.9")]), all);
}

#[test]
fn what_the_operator_has_set_is_left_out() {
    let unit = "etc/systemd/system/k3s-agent.service";
    for own in [
        (CONFIG, "node-ip: 192.0.2.9"),
        (CONFIG, "flannel-iface: eth1"),
        (CONFIG, "kubelet-arg+: node-ip=192.0.2.9\nkubelet-arg+: max-pods=50\n"),
        (unit, "[Service]\nEnvironment=K3S_VPN_AUTH=name=tailscale\nExecStart=/usr/local/bin/k3s agent"),
        (CONFIG, "cluster-cidr: 10.42.0.0/16,2001:db8:42::/56"),
        ("etc/rancher/k3s/config.yaml.d/50-rancher.yaml", "{\"node-ip\": [\"192.0.2.9\"]}"),
        (unit, "[Service]\nExecStart=/usr/local/bin/k3s \\\n    agent \\\n\t'--node-ip' \\\n\t'192.0.2.9' \\\n\n"),
        (unit, "[Service]\nExecStart=/usr/local/bin/k3s agent --kubelet-arg=node-ip=192.0.2.9"),
        (unit, "[Service]\nExecStart=/usr/local/bin/k3s agent $OPTIONS"),
    ] {
        assert_eq!(file_beside(&[own]), [&LABELS[..], &PROVIDER_ID].concat(), "{own:?}");
    }
    let own = "node-label:\n  - topology.kubernetes.io/zone=b\nkubelet-arg+: [\"--provider-id=x://y\"]\n";
    assert_eq!(file_beside(&[(CONFIG, own)]), [&LABELS[..2], &NODE_IP].concat());
}

#[test]
fn beside_options_that_cannot_be_read_it_is_empty_and_says_why() {
    let root = packaged().file(CONFIG, "token: *CANARY\n");
    node(&root).run(&["write", "--target", "k3s"]).success().says("k3s gets nothing").never_shows("CANARY");
    let file = text(&root, FILE);
    assert!(
        lines(&root, FILE).is_empty() && file.contains("config.yaml: line 1") && !file.contains("CANARY"),
        "{file}"
    );
}

#[test]
fn a_machine_with_both_families_gets_a_node_ip_only_when_a_setting_asks() {
    let node = Nodemeta::replay(&repo("examples/openstack"));
    let node_ip = |flags: &[&str]| {
        node.run(&[&["write", "--target", "k3s"], flags].concat()).success();
        node.output_file("k3s.yaml").lines().find_map(|line| line.strip_prefix("node-ip: ")).map(str::to_owned)
    };
    assert_eq!(node_ip(&[]), None);
    assert_eq!(node_ip(&["--ip-family", "ipv4,ipv6"]).unwrap(), "\"192.0.2.20,2001:db8:1::20\"");
    assert_eq!(node_ip(&["--node-ip-from", "198.51.100.0/24"]).unwrap(), "\"198.51.100.20\"");
}

#[test]
fn a_provider_id_in_the_kubelets_config_files_is_not_overridden() {
    for (name, unit) in [("k3s", "k3s-agent.service"), ("rke2", "rke2-agent.service")] {
        for (options, path) in [
            ("", &*format!("var/lib/rancher/{name}/agent/etc/kubelet.conf.d/50-id.conf")),
            ("data-dir: /srv/data/", "srv/data/agent/etc/kubelet.conf.d/more/id.conf"),
            ("kubelet-arg: config=/srv/kubelet.yaml", "srv/kubelet.yaml"),
            ("kubelet-arg: [--config, /srv/kubelet.yaml]", "srv/kubelet.yaml"),
            ("kubelet-arg: [--config-dir=/srv/kubelet.d]", "srv/kubelet.d/id.conf"),
        ] {
            let root = packaged().file(&format!("etc/rancher/{name}/config.yaml"), options);
            for (content, id) in [("maxPods: 50\n", ID_FLAG), ("providerID: mine://1\n", "")] {
                root.write(path, content);
                let flags = start(&root, unit, &["--ip-family", "ipv4"]);
                assert_eq!(flags, format!("{LABEL_FLAG} {NODE_IP_FLAG} {id}").trim_end(), "{name}: {options}");
            }
        }
    }
}

#[test]
fn the_node_ip_is_given_however_external_is_turned_on() {
    for (name, option) in [
        ("k3s", "kubelet-arg: cloud-provider=external"),
        ("rke2", "kubelet-arg: cloud-provider=external"),
        ("rke2", "cloud-provider-name: external"),
    ] {
        let options = format!("{option}\ncluster-cidr: 10.42.0.0/16\n");
        let root = packaged().file(&format!("etc/rancher/{name}/config.yaml"), options);
        let flags = start(&root, &format!("{name}-agent.service"), &[]);
        assert_eq!(flags, format!("{LABEL_FLAG} {NODE_IP_FLAG} {ID_FLAG}"), "{name}: {option}");
    }
}

#[test]
fn every_start_creates_the_linked_file_even_when_the_program_is_gone() {
    let create = "ExecStartPre=-/bin/systemd-tmpfiles --create --prefix /run/out".to_owned();
    let root = packaged();
    let generated = root.arg("run/systemd/generator");
    let creates = |name: &str| {
        lines(&root, &format!("run/systemd/generator/{name}.service.d/zz-nodemeta.conf")).contains(&create)
    };
    node(&root).run(&["setup", "k3s", "--output-dir", "/run/out"]).success();
    assert_eq!(lines(&root, "etc/tmpfiles.d/nodemeta.conf"), ["d /run/out", "f /run/out/k3s.yaml 0644"]);
    node(&root).run(&["hook", "--output-dir", "/run/out", "--generate", &generated]).success();
    assert!(["k3s", "k3s-agent", "rke2-server", "rke2-agent"].into_iter().all(creates));

    root.remove("run/systemd/generator");
    let script = text(&root, GENERATOR).replace("/usr/bin/nodemeta", &root.arg("deleted"));
    testkit::run_tool(std::process::Command::new("sh").args(["-c", &script, "generator", &generated]));
    // systemd applies `k3s-.service.d` to every `k3s-NAME.service`.
    assert!(["k3s", "k3s-", "rke2-"].into_iter().all(creates));
}
