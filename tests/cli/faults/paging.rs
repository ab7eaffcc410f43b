//! Lists that are long, or never end.

use serde_json::{Value, json};
use testkit::*;

use super::{capped, capped_at};
use crate::support::*;

fn gives_up(root: &Root) {
    for (command, mib) in [(&["get", "worker-1"][..], 64), (&["list"], 150)] {
        let output = capped_at(mib, Nodemeta::without_metadata(root))
            .run(&[&["instance"], command, &["--timeout", FOREVER]].concat());
        output.fails(1).says("does not end");
    }
}

/// A proxy that answers each request for a list as it did the first, which `inflate` makes promise more.
fn stuck(
    right: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    inflate: fn(&mut Value),
) -> impl Fn(&Request) -> Reply + Send + Sync + 'static {
    let first = std::sync::OnceLock::new();
    move |request| {
        let page = || {
            let mut page = serde_json::from_slice(&right(request).body).unwrap();
            inflate(&mut page);
            page
        };
        if request.method == "GET" { Reply::json(200, first.get_or_init(page)) } else { right(request) }
    }
}

#[test]
fn the_same_page_again_and_again() {
    let api = OpenStackApi::start();
    api.nova.set_handler(stuck(api.nova_handler(), |page| page["servers_links"] = json!([{"rel": "next"}])));
    gives_up(&Root::empty().cloud_conf(&api.cloud_conf()));

    let api = CloudApi::<CloudStack>::start();
    api.server.set_handler(stuck(api.handler(), |page| page["listvirtualmachinesresponse"]["count"] = u64::MAX.into()));
    gives_up(&api.workstation());

    let api = CloudApi::<QingCloud>::start();
    api.server.set_handler(stuck(api.handler(), |page| page["total_count"] = u64::MAX.into()));
    gives_up(&api.workstation());

    // A name is sought there without paging.
    let api = CloudApi::<Ovirt>::start();
    api.server.set_handler(stuck(api.handler(), |page| {
        *page = json!({"vm": vec![json!({"id": ID, "status": "down", "nics": {}}); 100]})
    }));
    let output =
        capped(Nodemeta::without_metadata(&api.workstation())).run(&["instance", "list", "--timeout", FOREVER]);
    output.fails(1).says("does not end");
}

/// All clouds share the code that weighs them. Large ones reach its limit sooner.
#[test]
fn new_instances_without_end() {
    let api = CloudApi::<QingCloud>::start();
    api.server.set_handler(|request| {
        let offset: usize = request.param("offset").unwrap().parse().unwrap();
        let rest = format!(r#""instance_name":"worker-1","status":"running","zone_id":"{}""#, "z".repeat(3000));
        let page = (offset..offset + 500).map(|number| format!(r#"{{"instance_id":"i-{number:08}",{rest}}}"#));
        Reply::ok(format!(r#"{{"total_count":{},"instance_set":[{}]}}"#, u64::MAX, page.collect::<Vec<_>>().join(",")))
    });
    gives_up(&api.workstation());
}
