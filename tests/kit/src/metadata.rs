//! A handler that answers as Nova's metadata service does. Wrap it in a closure to script a fault.

use crate::{Reply, Request, sample, sample_bytes};

/// Nova's recorded answers for `server1`, `server2` or `server3`.
pub fn nova_metadata(server: &str) -> impl Fn(&Request) -> Reply + Clone + Send + Sync + use<> {
    let folder = sample(&format!("openstack/{server}/metadata"));
    assert!(folder.is_dir(), "no sample named {server}");
    move |request| {
        let mut file = folder.join(request.path.trim_matches('/'));
        if file.is_dir() {
            file.push("index.txt");
        }
        match std::fs::read(file) {
            Ok(body) if request.method == "GET" => Reply::ok(body),
            _ => not_found(),
        }
    }
}

fn not_found() -> Reply {
    Reply::new(404, sample_bytes("openstack/server1/metadata/404.html"))
        .header("Content-Type", "text/html; charset=UTF-8")
}
