//! Black-box tests that need root, a lab or another program. Run them with `tests/e2e/run`.

mod api_proxies;
mod api_tls;
mod cloud_apis;
mod devices;
mod disk_faults;
mod kube;
mod link_local;
mod local_ipv4;
mod node_ip;
mod openstack_api;
mod real_nova;
mod router;
mod seal;
mod slow_disks;
mod system_calls;
mod tls_front;
mod vsphere;
