//! The API server's list of Nodes, compared with the cloud as `audit` and `controller` do it.
//! An input is that list, and then CloudStack's replies.

use nodemeta::audit;
use nodemeta::output::style::Style;
use serde_json::json;
use testkit::{CloudStack, MockCloud, Root};

use super::{Target, kubeconfig, nodes};
use crate::{node, server};

pub const TARGET: Target = Target { name: "audit", seeds, run };

fn seeds() -> Vec<Vec<u8>> {
    let machines = testkit::sample_json("cloudstack/api/200-one.json").to_string();
    let none = testkit::sample_json("cloudstack/api/200-empty.json").to_string();
    let offerings = CloudStack::default().offerings;
    let offerings = json!({"listserviceofferingsresponse": {"serviceoffering": offerings}}).to_string();
    let seed = |provider_id: &str| {
        let mut initialized = nodes::node("");
        (initialized["spec"], initialized["metadata"]["name"]) = (json!({}), "b".into());
        let list =
            json!({"metadata": {"resourceVersion": "7"}, "items": [nodes::node(provider_id), initialized]}).to_string();
        server::script(&[&list, &machines, &offerings, &none, &machines].map(|body| ("200", body.as_bytes())))
    };
    let ids = [CloudStack::ID.to_owned(), CloudStack::other_id(1)].map(|id| format!("external-cloudstack://{id}"));
    let compared = seed(&ids[0]);
    assert!(table(&compared, "timeout=20s").is_some_and(|table| table.contains("label-differs")));
    let busy = server::script(&[("429\nRetry-After: Fri, 01 Jan 2100 00:00:00 GMT", br#"{"code":429,"message":"m"}"#)]);
    vec![compared, seed(&ids[1]), seed("k3s://a"), busy]
}

thread_local! {
    static NODE: (Root, tokio::runtime::Runtime) = {
        let root = Root::empty().cloud_conf(&CloudStack::config(server::URL)).file("kubeconfig", kubeconfig::text(""));
        (root, node::runtime())
    };
}

fn run(input: &[u8]) {
    // The timeout is shorter than the first pause, so nothing is retried.
    let table = table(input, "timeout=190ms").unwrap_or_default();
    assert!(!table.contains(|c: char| c != '\n' && c.is_control()), "{table:?}");
}

fn table(input: &[u8], timeout: &str) -> Option<String> {
    NODE.with(|(root, runtime)| {
        server::play(input);
        let context = node::context(root.path(), &[&format!("kubeconfig={}", root.arg("kubeconfig")), timeout]);
        Some(runtime.block_on(audit::run(context.unwrap())).ok()?.table(Style::default(), true))
    })
}
