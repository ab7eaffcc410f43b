//! Which API calls go to a proxy.

use testkit::*;

use crate::cloud_apis::with_own_hosts_file;

const HOST: &str = "api.cloud.example";

/// `url` is the API's, on the guest's loopback.
fn goes_by_no_proxy(vm: &Vm, url: &str, id: &str, root: impl Fn(&str) -> Root) {
    let proxy = vm.guest.enter(|| Mock::start(|_| Reply::status(418)));
    let root = root(&url.replace("127.0.0.1", HOST)).file("hosts", format!("127.0.0.1 {HOST}\n"));
    let get = |list: &str| {
        let node = with_own_hosts_file(&root, vm).env("HTTP_PROXY", &proxy.url().replace("//", "//me:CANARY@"));
        node.env("NO_PROXY", list).run(&["instance", "get", id]).never_shows("CANARY")
    };
    let with_port = format!("{HOST}:{}", url.rsplit(':').next().unwrap());
    for list in ["*.cloud.example", "a.invalid, .Cloud.Example", "cloud.example", &with_port, "*"] {
        get(list).success();
    }
    assert_eq!(proxy.connections(), 0);
    for list in ["", "*.api.cloud.example", "oud.example", "api.cloud.example:1"] {
        get(list).fails(1).says("418");
    }
    assert_eq!(proxy.requests()[0].header("proxy-authorization"), Some("Basic bWU6Q0FOQVJZ"));
}

fn on<C: MockCloud>(vm: &Vm) {
    let api = vm.guest.enter(CloudApi::<C>::start);
    goes_by_no_proxy(vm, &api.server.url(), C::ID, |url| Root::empty().file(C::CONFIG_PATH, C::config(url)));
}

#[test]
fn no_proxy_means_what_it_means_to_go_on_every_cloud() {
    let vm = Vm::without_nics();
    let api = vm.guest.enter(OpenStackApi::start);
    let root = |url: &str| Root::empty().cloud_conf(&format!("{}auth-url = {url}/v3\n", api.cloud_conf()));
    goes_by_no_proxy(&vm, &api.keystone.url(), SERVER1, root);
    on::<CloudStack>(&vm);
    on::<QingCloud>(&vm);
    on::<Ovirt>(&vm);
}
