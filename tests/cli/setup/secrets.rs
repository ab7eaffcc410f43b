//! `doctor` shows each installer's command, and no secret in it.

use super::*;

#[test]
fn no_command_shows_a_secret() {
    let header = "manifest-url-header=Authorization:CANARY";
    for (unit, command, shown) in [
        ("k0sworker", "k0s worker --enable-cloud-provider CANARY", "worker --enable-cloud-provider ..."),
        ("k0sworker", "k0s worker CANARY== --token-file /etc/token", "worker ... --token-file /etc/token"),
        ("k0scontroller", "k0s controller --single CANARY", "controller --single ..."),
        (
            "k0sworker",
            &format!(r"k0s worker --kubelet-extra-args=--v=2\x20--{header}"),
            "--v=2 --manifest-url-header=...",
        ),
        ("k3s", "k3s server -t CANARY --agent-token --CANARY --debug", "--agent-token ... --debug"),
        ("k3s", "k3s server --datastore-endpoint=mysql://a:CANARY@b", "--datastore-endpoint=..."),
        ("k3s", "k3s server --config https://a:CANARY@b\nEnvironment=K3S_CONFIG_FILE=/c", "--config https://..."),
        ("rke2-agent", &format!("rke2 agent --kubelet-arg {header}"), "--kubelet-arg manifest-url-header=..."),
        ("kubelet", &format!("kubelet --{header} --v=2"), "--manifest-url-header=... --v=2"),
        ("kubelet", "kubelet --manifest_url https://b/CANARY --v=2", "--manifest_url ... --v=2"),
        ("kubelet", "kubelet --authentication-token-webhook --v=2", "--authentication-token-webhook --v=2"),
        ("kubelet", "sh -c 'KEY=CANARY wrapper --kubeconfig /k'", "\n         /bin/sh\n"),
        ("kubelet", "sh -c 'kubelet --kubeconfig /k || report CANARY'", "--kubeconfig /k\n"),
        ("snap.microk8s.daemon-kubelite", "snap run microk8s.daemon-kubelite", "kubelet --manifest-url-header=..."),
    ] {
        let root = packaged().file("run/nodemeta/kubelet.env", KUBELET_ENV);
        node(&root).run(&["setup"]).success();
        root.write(&format!("etc/systemd/system/{unit}.service"), format!("[Service]\nExecStart=/bin/{command}\n"));
        root.write("var/snap/microk8s/current/args/kubelet", format!("--{header}\n"));
        root.write("proc/7/cmdline", "kubelet\0--manifest-url-header\0Authorization:Bearer CANARY\0");
        let report = node(&root).run(&["doctor", "--log", "trace"]).never_shows("CANARY").stdout;
        assert!(
            report.contains(shown) && report.contains("kubelet --manifest-url-header ...\n"),
            "{command}: {report}"
        );
    }
}

#[test]
fn a_refused_url_is_not_repeated() {
    for url in ["https://a:CANARY@127.0.0.1:9", "https://127.0.0.1:9/?token=CANARY"] {
        for setting in ["--metadata-url", "--kube-api-server"] {
            node(&packaged()).run(&["doctor", setting, url]).fails(2).says(setting).never_shows("CANARY");
        }
    }
}
