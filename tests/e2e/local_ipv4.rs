//! The EC2 tree's `local-ipv4`, against real interfaces.

use testkit::*;

#[test]
fn of_several_addresses_all_are_internal_and_the_one_that_is_held_is_the_node_ip() {
    let vm =
        Vm::without_nics().nic("eth0", "fa:16:3e:00:01:01", &["198.51.100.23/24"]).gateway("eth0", "198.51.100.1/24");
    for leaf in ["203.0.113.23,198.51.100.23", "203.0.113.23, 198.51.100.23"] {
        let nova = nova_metadata("server1");
        let answer = move |request: &Request| {
            if request.path.ends_with("/local-ipv4") { Reply::ok(leaf) } else { nova(request) }
        };
        let service = vm.guest.enter(|| Mock::start(answer));
        let root = Root::openstack(SERVER1);
        let node = Nodemeta::inside(&root, &vm.guest).with(&["--metadata-url", &service.url()]);
        assert_eq!(addresses(&node.show(), "InternalIP"), ["198.51.100.23", "203.0.113.23"]);
        assert_eq!(node.get("node-ip"), "198.51.100.23");
    }
}
