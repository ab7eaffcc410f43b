//! The Helm chart, and the plain manifest made from it.

mod monitoring;
mod publish;
mod rights;
mod scheduling;
mod side_by_side;
mod upgrade;
mod vsphere;

use std::process::Command;

use serde_json::{Value, json};
use testkit::{Nodemeta, Root, repo, run_tool, temp_dir};

use super::cluster::{Cluster, cluster};

const CONTROLLER: &str = "controller.enabled=true,controller.credentialsSecret=cloud";

fn with_helm(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let tools = std::env::var("KUBE_TOOLS").expect("use tests/e2e/run");
    let mut command = Command::new(program);
    command.env("PATH", format!("{tools}/bin:{}", std::env::var("PATH").unwrap()));
    command.current_dir(repo("packaging/kubernetes"));
    command
}

#[track_caller]
fn helm(cluster: &Cluster, args: &[&str]) -> String {
    run_tool(with_helm("helm").arg("--kubeconfig").arg(cluster.path("admin.kubeconfig")).args(args))
}

/// A release with a controller, installed in the namespace `default`. Nothing runs its pods.
pub struct Release {
    name: &'static str,
    container: Value,
    /// The controller's account.
    kubeconfig: String,
}

impl Release {
    fn install(name: &'static str, options: &[&str]) -> Self {
        helm(cluster(), &[&["install", name, "chart"], options].concat());
        let deployment = format!("{name}-nodemeta-controller");
        let container = r#"kubectl get deployment "$1" -o 'jsonpath={.spec.template.spec.containers[0]}'"#;
        let container = serde_json::from_str(&cluster().sh(container, &[&deployment])).unwrap();
        let kubeconfig = cluster().sh(r#"token_kubeconfig "$(kubectl create token "$1")""#, &[&deployment]);
        Self { name, container, kubeconfig }
    }

    pub fn of_controller(name: &'static str, options: &[&str]) -> Self {
        Self::install(name, &[&["--set", CONTROLLER, "--set", "agent.enabled=false"], options].concat())
    }

    pub fn args(&self) -> Vec<&str> {
        self.container["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()).collect()
    }

    /// The program with the controller's account, and the cloud's credentials in `root`.
    pub fn nodemeta(&self, root: &Root) -> Nodemeta {
        root.write("kubeconfig", &self.kubeconfig);
        Nodemeta::without_metadata(root).with(&["--kubeconfig", &root.arg("kubeconfig")])
    }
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

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap()
}

/// The DaemonSet and the Deployment that a values file gives, with the controller turned on.
fn workloads(values: &Value) -> [Value; 2] {
    let folder = temp_dir();
    let file = folder.path().join("values.yaml");
    std::fs::write(&file, values.to_string()).unwrap();
    let objects = accepted(&render(&["--values", file.to_str().unwrap(), "--set", CONTROLLER]));
    ["DaemonSet", "Deployment"].map(|kind| of_kind(&objects, kind)["spec"].clone())
}

/// The pod of the DaemonSet in `manifest`.
pub fn pod_of(manifest: &str) -> Value {
    of_kind(&accepted(manifest), "DaemonSet")["spec"]["template"]["spec"].clone()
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
fn both_pods_show_why_they_exit_and_follow_their_secret() {
    for workload in workloads(&json!({"credentialsSecret": "cloud"})) {
        let container = &workload["template"]["spec"]["containers"][0];
        assert_eq!(container["terminationMessagePolicy"], "FallbackToLogsOnError");
        let mounts = container["volumeMounts"].as_array().unwrap();
        let secret = mounts.iter().find(|mount| mount["name"] == "credentials").unwrap();
        assert!(secret["mountPath"].as_str().unwrap().ends_with("/etc/kubernetes") && secret["subPath"].is_null());
    }
}

#[test]
fn labels_a_digest_a_strategy_and_volumes_reach_the_pods() {
    let digest = format!("sha256:{}", "0a".repeat(32));
    let volume = |name: &str| json!([{"name": name, "configMap": {"name": name}}]);
    let mount = |name: &str| json!([{"name": name, "mountPath": "/extra"}]);
    let [agent, controller] = workloads(&json!({
        "image": {"tag": "unused", "digest": digest},
        "podLabels": {"example.org/team": "1"},
        "updateStrategy": {"type": "OnDelete"},
        "extraVolumes": volume("a"),
        "extraVolumeMounts": mount("a"),
        "controller": {"extraVolumes": volume("b"), "extraVolumeMounts": mount("b")},
    }));
    assert_eq!(agent["updateStrategy"], json!({"type": "OnDelete"}));
    for (workload, name) in [(agent, "a"), (controller, "b")] {
        assert_eq!(workload["template"]["metadata"]["labels"]["example.org/team"], "1");
        let pod = &workload["template"]["spec"];
        let container = &pod["containers"][0];
        assert_eq!(container["image"], format!("nodemeta@{digest}"));
        assert_eq!(pod["volumes"].as_array().unwrap().last().unwrap()["configMap"]["name"], name);
        assert_eq!(container["volumeMounts"].as_array().unwrap().last(), Some(&mount(name)[0]));
    }
}

#[test]
fn settings_become_flags_as_written_and_the_controllers_own_win() {
    let [agent, controller] = workloads(&json!({
        "settings": {"api": "Never", "host-label": true, "label": ["a=1", "b=2"], "region": 12_345_678},
        "controller": {"settings": {"host-label": false, "label": [], "min-node-age": 0}},
    }))
    .map(|workload| workload["template"]["spec"]["containers"][0]["args"].as_array().unwrap()[4..].to_vec());
    assert_eq!(agent, ["--api=Never", "--host-label=true", "--label=a=1", "--label=b=2", "--region=12345678"]);
    assert_eq!(controller, ["--host-label=false", "--min-node-age=0", "--region=12345678"]);
}

#[test]
fn the_newer_values_may_be_absent() {
    let newer = "agent controller image.digest updateStrategy podLabels extraVolumes extraVolumeMounts podMonitor \
                 grafanaDashboard";
    let absent = Vec::from_iter(newer.split(' ').map(|key| format!("{key}=null"))).join(",");
    assert_eq!(render(&["--set", &absent]), render(&[]));
}

#[test]
fn a_wrong_value_is_refused_by_name() {
    for (value, name) in [
        ("initialiseNode=true", "initialiseNode"),
        ("settings.initialize-node=true", "initializeNode"),
        ("controller.enabled=true", "credentialsSecret"),
        ("controller.lifecycle=remove", "lifecycle"),
        ("kubeApiServer=api.invalid", "kubeApiServer"),
        ("settings.regoin=RegionOne", "regoin"),
        ("settings.refresh=300", "refresh"),
        ("settings.provider=openstak", "openstack"),
        ("controller.settings.confirm-four=1m", "confirm-four"),
        ("controller.settings.confirm-for=0s", "confirm-for"),
        ("image.digest=latest", "digest"),
        ("updateStrategy.rollingUpdate.maxSurge=1", "maxSurge"),
        (r"podLabels.app\.kubernetes\.io/name=a", "podLabels"),
        ("podMonitor.enabled=true", "listen.address"),
        (&format!("{CONTROLLER},podMonitor.enabled=true,listen.address=::"), "controller.listen.address"),
        (&format!("{CONTROLLER},controller.listen.port=19743"), "controller.listen.port"),
        (&format!("{CONTROLLER},controller.settings.lifecycle=delete"), "lifecycle"),
        (&format!("{CONTROLLER},controller.settings.approve-serving-certs=true"), "approveServingCerts"),
        ("controller.settings.serving-cert-subnet=everywhere", "serving-cert-subnet"),
        ("controller.maxUnavailable=0", "maxUnavailable"),
    ] {
        let output = with_helm("helm").args(["template", "chart", "--set", value]).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains(name), "{value}: {error}");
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
        let values = format!("agent.enabled=false,{CONTROLLER},controller.{values}");
        let manifest = render(&["--set", &values]);
        let objects = accepted(&manifest);
        let verbs = &of_kind(&objects, "ClusterRole")["rules"][0]["verbs"];
        assert_eq!(json!([verbs, manifest.contains("nodes/status"), manifest.contains("kube-node-lease")]), expected);
        let deployment = &of_kind(&objects, "Deployment")["spec"];
        let pod = &deployment["template"]["spec"];
        assert_eq!((&deployment["replicas"], &pod["hostNetwork"]), (&json!(2), &json!(true)));
        assert!(pod["tolerations"].to_string().contains(super::UNINITIALIZED) && !manifest.contains("DaemonSet"));
    }
}
