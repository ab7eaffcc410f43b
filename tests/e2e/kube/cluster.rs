//! The Kubernetes lab, started once for all tests, and a Node as its admin sees it.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use serde_json::{Value, json};
use testkit::{Running, repo, run_tool, temp_dir};

/// On the test process's own loopback.
pub const SERVER: &str = "127.0.0.1:16443";

pub struct Cluster {
    folder: PathBuf,
    address: SocketAddr,
    /// Takes the lab down when its stdin closes, however this process ends.
    _keeper: Child,
}

pub fn cluster() -> &'static Cluster {
    static CLUSTER: OnceLock<Cluster> = OnceLock::new();
    CLUSTER.get_or_init(|| Cluster::start(&[]))
}

impl Cluster {
    /// `options` go to the lab's `up`.
    pub fn start(options: &[&str]) -> Self {
        let folder = temp_dir().keep();
        let script = r#"trap '"$0/down" "$1"' EXIT; "$0/up" "${@:2}" "$1" && echo up && read -r"#;
        let mut keeper = Command::new("bash");
        keeper.args(["-c", script]).arg(repo("tests/lab/kubernetes"));
        keeper.arg(&folder).args(options).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut keeper = keeper.spawn().unwrap();
        let mut said = String::new();
        let stdout = keeper.stdout.as_mut().unwrap();
        BufReader::new(stdout).read_line(&mut said).unwrap();
        assert_eq!(said, "up\n", "the lab did not start");
        let port = options.iter().skip_while(|option| **option != "--port").nth(1);
        let address = port.map_or(SERVER.to_owned(), |port| format!("127.0.0.1:{port}")).parse().unwrap();
        let cluster = Cluster { folder, address, _keeper: keeper };
        cluster.certificate("admin", "/O=system:masters/CN=admin");
        cluster
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.join(file)
    }

    /// Runs bash with the lab's functions, in the lab's folder.
    #[track_caller]
    pub fn sh(&self, script: &str, args: &[&str]) -> String {
        let script = format!("set -eo pipefail; . ./env; {script}");
        let mut bash = Command::new("bash");
        run_tool(bash.args(["-c", &script, "sh"]).args(args).current_dir(&self.folder))
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.folder.join(file)).unwrap()
    }

    /// A new client certificate and its key, in PEM.
    pub fn certificate(&self, file: &str, subject: &str) -> (String, String) {
        self.sh(r#"_kube_cert "$1" "$2" extendedKeyUsage=clientAuth"#, &[file, subject]);
        (self.read(&format!("{file}.crt")), self.read(&format!("{file}.key")))
    }

    /// One request by the admin, or by the holder of `token`. kubectl is too slow to poll with.
    pub fn request(&self, token: Option<&str>, method: &str, path: &str, body: &Value) -> Value {
        let mut curl = Command::new("curl");
        curl.current_dir(&self.folder);
        curl.args(["-sS", "--noproxy", "*", "--cacert", "ca.crt", "-X", method]);
        match token {
            Some(token) => curl.args(["--oauth2-bearer", token]),
            None => curl.args(["--cert", "admin.crt", "--key", "admin.key"]),
        };
        if !body.is_null() {
            let patch = if method == "PATCH" { "merge-patch+" } else { "" };
            curl.args(["-H", &format!("Content-Type: application/{patch}json")]);
            curl.args(["--data-binary", &body.to_string()]);
        }
        let answer = run_tool(curl.arg(format!("https://{}/api/v1/{path}", self.address)));
        serde_json::from_str(&answer).unwrap()
    }

    #[track_caller]
    pub fn admin(&self, method: &str, path: &str, body: &Value) -> Value {
        let answer = self.request(None, method, path, body);
        assert_ne!(answer["status"], "Failure", "{method} {path}: {answer}");
        answer
    }
}

#[derive(Clone, Copy)]
pub struct Node(pub &'static str);

impl Node {
    pub fn create(self, mut object: Value) -> Self {
        object["metadata"]["name"] = json!(self.0);
        cluster().admin("POST", "nodes", &object);
        self
    }

    pub fn delete(self) {
        cluster().admin("DELETE", &self.path(), &Value::Null);
    }

    /// Its kubelet's.
    pub fn kubeconfig(self) -> String {
        cluster().sh(r#"node_kubeconfig "$1""#, &[self.0])
    }

    pub fn path(self) -> String {
        format!("nodes/{}", self.0)
    }

    pub fn get(self) -> Value {
        cluster().admin("GET", &self.path(), &Value::Null)
    }

    pub fn patch(self, patch: Value) {
        cluster().admin("PATCH", &self.path(), &patch);
    }

    pub fn label(self, key: &str) -> Option<String> {
        self.get()["metadata"]["labels"][key].as_str().map(String::from)
    }

    pub fn set_label(self, key: &str, value: Option<&str>) {
        self.patch(json!({"metadata": {"labels": {key: value}}}));
    }

    pub fn taints(self) -> Vec<String> {
        let taints = self.get()["spec"]["taints"].take();
        let keys = taints.as_array().into_iter().flatten();
        keys.map(|t| t["key"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub fn wait(self, agent: &Running, what: &str, done: impl Fn(Self) -> bool) {
        agent.wait_until(what, || {
            std::thread::sleep(Duration::from_millis(150));
            done(self)
        });
    }

    #[track_caller]
    pub fn wait_for_label(self, agent: &Running, key: &str, value: &str) {
        let what = format!("{key}={value}");
        self.wait(agent, &what, |node| node.label(key).as_deref() == Some(value));
    }

    /// Touches the Node, and waits until an agent that logs at `debug` has nothing more to do about it.
    #[track_caller]
    pub fn wait_until_reconciled(self, agent: &Running) {
        let now = format!("{:?}", std::time::Instant::now());
        let touched = cluster().admin("PATCH", &self.path(), &json!({"metadata": {"annotations": {"touched": now}}}));
        let version: u64 = touched["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap();
        let marker = format!("Node {}: reconciled version ", self.0);
        agent.wait_until("the end of a pass", || {
            let log = agent.stderr();
            log.lines().filter_map(|line| line.split_once(&marker)?.1.parse::<u64>().ok()).any(|seen| seen >= version)
        });
    }

    /// The audit log's entries for nodemeta's requests on this Node. A watch counts as it starts.
    pub fn requests(self) -> Vec<Value> {
        let log = cluster().read("audit.jsonl");
        let lines = log.lines().filter(|line| line.contains(r#""userAgent":"nodemeta/"#));
        let entries = lines.filter_map(|line| serde_json::from_str::<Value>(line).ok());
        entries
            .filter(|entry| entry["objectRef"]["name"] == self.0)
            .filter(|entry| entry["verb"] != "watch" || entry["stage"] == "ResponseStarted")
            .collect()
    }

    pub fn writes(self) -> Vec<Value> {
        let mut requests = self.requests();
        requests.retain(|entry| entry["verb"] != "list" && entry["verb"] != "watch");
        requests
    }

    /// The messages of the Node's Events with this reason.
    pub fn events(self, reason: &str) -> Vec<String> {
        let path = format!("events?fieldSelector=involvedObject.name={},reason={reason}", self.0);
        let list = cluster().admin("GET", &path, &Value::Null);
        let events = list["items"].as_array().unwrap().iter();
        events.map(|e| e["message"].as_str().unwrap().to_owned()).collect()
    }
}
