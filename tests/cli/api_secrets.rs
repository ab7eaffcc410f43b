//! On every cloud, a refused secret is not tried again soon, and an echoed one is not shown.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use testkit::*;

use crate::support::*;

/// A guest whose secret the cloud refuses.
struct Refused {
    root: Root,
    server: Mock,
    config: (&'static str, String),
    _api: Arc<dyn Send + Sync>,
}

impl Refused {
    fn by_openstack() -> Self {
        let api = OpenStackApi::start();
        api.cloud().password = "other".into();
        let server = Mock::start(api.keystone_handler());
        let config = format!("{}auth-url = {}/v3\n", api.cloud_conf(), server.url());
        let root = Root::openstack(SERVER1).cloud_conf(&config);
        Self { root, server, config: ("etc/kubernetes/cloud.conf", config), _api: Arc::new(api) }
    }

    fn by<C: MockCloud>() -> Self {
        let api = CloudApi::<C>::start();
        api.cloud().change_secret();
        let server = Mock::start(api.handler());
        let config = C::config(&server.url());
        let root = C::guest().file(C::CONFIG_PATH, &config);
        Self { root, server, config: (C::CONFIG_PATH, config), _api: Arc::new(api) }
    }

    fn by_each() -> [Self; 4] {
        [Self::by_openstack(), Self::by::<CloudStack>(), Self::by::<QingCloud>(), Self::by::<Ovirt>()]
    }

    /// Gives each secret another beginning.
    fn retype(&self, beginning: &str) {
        let (path, text) = &self.config;
        let line = |line: &str| match line.split_once("CANARY") {
            Some((key, rest)) => {
                let secret = format!("{beginning}CANARY{}", rest.trim_end_matches(['"', '\'']));
                format!("{}{}\n", key.trim_end_matches(['"', '\'']), json!(secret))
            }
            None => format!("{line}\n"),
        };
        self.root.write(path, text.lines().map(line).collect::<String>());
    }

    /// Its metadata service, where the cloud has one, fails.
    fn node(&self, service: &Mock) -> Nodemeta {
        Nodemeta::loopback(&self.root, &service.url()).with(&["--api", "always", "--timeout", FOREVER])
    }
}

fn broken_service() -> Mock {
    Mock::start(|_| Reply::status(302))
}

fn wait_for_discoveries(agent: &Running, count: u64) {
    agent.wait_for_log("listening on ");
    let log = agent.stderr();
    let address = log.split_once("listening on ").unwrap().1.lines().next().unwrap();
    agent.wait_until("discoveries", || {
        let (mut connection, mut page) = (TcpStream::connect(address).unwrap(), String::new());
        connection.write_all(b"GET /metrics HTTP/1.1\r\nHost: agent\r\nConnection: close\r\n\r\n").unwrap();
        connection.read_to_string(&mut page).unwrap();
        let counters = page.lines().filter(|line| line.starts_with("nodemeta_refreshes_total"));
        counters.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum::<u64>() >= count
    });
}

#[test]
fn a_refused_secret_is_not_tried_again_while_the_metadata_service_is_retried() {
    for cloud in [Refused::by_openstack(), Refused::by::<CloudStack>()] {
        let service = broken_service();
        let node = cloud.node(&service);
        let agent = node.spawn(&["run", "--refresh", FOREVER, "--listen", "127.0.0.1:0"]);
        wait_for_discoveries(&agent, 2);
        assert_eq!(cloud.server.requests().len(), 1, "{}", agent.stderr());
    }
}

#[test]
fn a_refused_secret_is_not_tried_again_on_sighup_but_a_new_one_is() {
    for cloud in Refused::by_each() {
        let service = broken_service();
        let node = cloud.node(&service);
        let mut agent = node.spawn(&["run", "--refresh", FOREVER, "--listen", "127.0.0.1:0"]);
        for discoveries in 1..=3 {
            wait_for_discoveries(&agent, discoveries);
            assert_eq!(cloud.server.requests().len(), 1, "{}", agent.stderr());
            agent.signal(Signal::Hup);
        }
        cloud.retype("new");
        agent.signal(Signal::Hup);
        agent.wait_until("the new secret", || cloud.server.requests().len() == 2);
    }
}

#[test]
fn a_refused_secret_is_tried_again_once_in_each_period() {
    let (clouds, service) = (Refused::by_each(), broken_service());
    let nodes = clouds.each_ref().map(|cloud| cloud.node(&service));
    let agents = nodes.each_ref().map(|node| node.spawn(&["run", "--refresh", "1s"]));
    for (cloud, agent) in clouds.iter().zip(agents) {
        agent.wait_until("three tries", || cloud.server.requests().len() >= 3);
        for pair in cloud.server.requests().windows(2) {
            assert!(pair[1].arrived - pair[0].arrived >= Duration::from_secs(1), "{}", agent.stderr());
        }
    }
}

#[test]
fn a_secret_that_is_echoed_in_escaped_form_is_concealed() {
    // `a"b'c <é`, as JSON, Python, a URL and XML write it.
    let spellings = [
        r#"a\"b'c <\u00e9"#,
        r#"a"b\'c <é"#,
        "a%22b%27c+%3C%C3%A9",
        "a%22b'c%20%3c%c3%a9",
        "a&quot;b&#x27;c &lt;&#233;",
    ];
    for cloud in Refused::by_each() {
        cloud.retype("a\"b'c <é");
        let after_canary = cloud.config.1.split("CANARY").nth(1).unwrap();
        let rest = after_canary.lines().next().unwrap().trim_end_matches(['"', '\'']);
        let words = spellings.map(|spelling| format!("{spelling}CANARY{rest}")).join(" ");
        let fault = json!({"errorcode": 400, "errortext": words, "message": words});
        let body = json!({"errorresponse": fault, "ret_code": 1200, "message": words, "error": words});
        // QingCloud's errors have the status 200.
        let status = if cloud.config.0 == QingCloud::CONFIG_PATH { 200 } else { 400 };
        cloud.server.set_handler(move |_| Reply::json(status, &body));
        let service = broken_service();
        let node = cloud.node(&service);
        node.run(&["write", "--log", "trace"]).says(&["[secret]"; 5].join(" ")).never_shows("CANARY");
        assert!(!node.output_file("identity.json").contains("CANARY"));
    }
}
