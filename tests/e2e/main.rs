//! Black-box tests that need root, a lab or another program. Run them with `tests/e2e/run`.

mod disk_faults;
mod openstack_api;
mod seal;
