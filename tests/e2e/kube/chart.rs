//! The Helm chart, and the plain manifest made from it.

use std::process::Command;

use serde_json::{Value, json};
use testkit::{repo, run_tool};

use super::cluster::cluster;

fn with_helm(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let tools = std::env::var("KUBE_TOOLS").expect("use tests/e2e/run");
    let mut command = Command::new(program);
    command.env("PATH", format!("{tools}/bin:{}", std::env::var("PATH").unwrap()));
    command.current_dir(repo("packaging/kubernetes"));
    command
}

pub fn render(args: &[&str]) -> String {
    run_tool(with_helm(repo("packaging/kubernetes/render")).args(args))
}

/// The objects in `manifest`, as the API server accepts them.
fn accepted(manifest: &str) -> Vec<Value> {
    let script = r#"kubectl apply --dry-run=server --validate=strict -o json -f - <<<"$1""#;
    let list: Value = serde_json::from_str(&cluster().sh(script, &[manifest])).unwrap();
    list["items"].as_array().unwrap().clone()
}

/// The pod of the DaemonSet in `manifest`.
pub fn pod_of(manifest: &str) -> Value {
    accepted(manifest).iter().find(|o| o["kind"] == "DaemonSet").unwrap()["spec"]["template"]["spec"].clone()
}

pub fn host_paths(pod: &Value) -> Vec<&str> {
    let volumes = pod["volumes"].as_array().unwrap().iter();
    volumes.filter_map(|v| v["hostPath"]["path"].as_str()).collect()
}

#[test]
fn the_chart_is_clean_and_the_manifest_is_current() {
    run_tool(with_helm("helm").args(["lint", "--strict", "chart"]));
    let committed = std::fs::read_to_string(repo("packaging/kubernetes/nodemeta.yaml")).unwrap();
    assert!(render(&[]) == committed, "in packaging/kubernetes, run ./render >nodemeta.yaml");
    assert!(committed.contains(concat!("\"nodemeta:", env!("CARGO_PKG_VERSION"), "\"")));
}

#[test]
fn the_pod_needs_no_cluster_service_and_no_privilege() {
    let pod = pod_of(&render(&[]));
    assert_eq!(pod["tolerations"], json!([{"operator": "Exists"}]));
    assert_eq!((&pod["hostNetwork"], &pod["dnsPolicy"]), (&json!(true), &json!("Default")));
    let container = &pod["containers"][0];
    let confined = json!({
        "runAsUser": 0,
        "readOnlyRootFilesystem": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
    });
    assert_eq!(container["securityContext"], confined);
    for mount in container["volumeMounts"].as_array().unwrap() {
        let path = mount["mountPath"].as_str().unwrap();
        assert!(mount["readOnly"] == true || path.ends_with("/nodemeta"), "{path}");
    }
    // These hold the node's keys, or user data.
    for secret in ["/etc/kubernetes", "/var/lib/kubelet", "/var/lib/cloud", "/dev"] {
        assert!(!host_paths(&pod).iter().any(|path| secret.starts_with(path)), "{secret}");
    }
}

#[test]
fn every_option_gives_a_manifest_that_the_server_accepts() {
    let values = "initializeNode=true,kubeApiServer=https://api.invalid:6443,\
                  credentialsSecret=cloud,configDrive.readDevice=true,\
                  configDrive.hostPath=/mnt/config,listen.address=::,admissionPolicy=false,\
                  settings.provider=qingcloud,settings.beta-labels=true,settings.label={a=1,b=2},\
                  env[0].name=HTTPS_PROXY,env[0].value=http://proxy.invalid,podAnnotations.a=b,\
                  imagePullSecrets[0].name=registry";
    let manifest = render(&["--set", values]);
    assert!(!manifest.contains("ValidatingAdmissionPolicy"));
    let pod = pod_of(&manifest);
    let container = &pod["containers"][0];
    let args = container["args"].as_array().unwrap();
    for arg in ["--listen=[::]:19743", "--beta-labels=true", "--label=a=1", "--label=b=2"] {
        assert!(args.contains(&json!(arg)), "{arg}: {args:?}");
    }
    assert_eq!(container["livenessProbe"]["httpGet"]["host"], "::1");
    let paths = host_paths(&pod);
    assert!(paths.contains(&"/etc/qingcloud") && paths.contains(&"/dev"));
    assert!(!paths.contains(&"/var/lib/dhcp"));
}

#[test]
fn a_wrong_value_is_refused_by_name() {
    for (value, name) in [
        ("initialiseNode=true", "initialiseNode"),
        ("settings.initialize-node=true", "initializeNode"),
        ("controller.enabled=true", "credentialsSecret"),
        ("controller.lifecycle=remove", "lifecycle"),
        ("kubeApiServer=api.invalid", "kubeApiServer"),
    ] {
        let output = with_helm("helm").args(["template", "chart", "--set", value]).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains(name), "{error}");
    }
}

#[test]
fn the_controller_has_only_the_rights_that_its_settings_need() {
    for (values, expected) in [
        ("lifecycle=report", json!([["list", "watch"], false, false])),
        ("syncNode=true", json!([["list", "watch", "patch"], false, false])),
        ("initializeNode=true", json!([["list", "watch", "patch"], true, false])),
        ("lifecycle=taint", json!([["list", "watch", "patch"], false, false])),
        ("lifecycle=evict", json!([["list", "watch", "patch"], false, true])),
        ("lifecycle=delete", json!([["list", "watch", "patch", "delete"], false, true])),
    ] {
        let values =
            format!("agent.enabled=false,controller.enabled=true,controller.credentialsSecret=a,controller.{values}");
        let manifest = render(&["--set", &values]);
        let objects = accepted(&manifest);
        let of_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
        let verbs = &of_kind("ClusterRole")["rules"][0]["verbs"];
        assert_eq!(json!([verbs, manifest.contains("nodes/status"), manifest.contains("kube-node-lease")]), expected);
        let deployment = &of_kind("Deployment")["spec"];
        let pod = &deployment["template"]["spec"];
        assert_eq!((&deployment["replicas"], &pod["hostNetwork"]), (&json!(2), &json!(true)));
        assert!(pod["tolerations"].to_string().contains(super::UNINITIALIZED) && !manifest.contains("DaemonSet"));
    }
}

#[test]
fn the_alert_rules_pass_their_tests() {
    run_tool(with_helm("promtool").args(["test", "rules", "alerts.test.yaml"]));
}
