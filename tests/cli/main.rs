//! Black-box tests of the binary that need only Rust: no root, no lab, no other program.

mod agent;
mod cloud_apis;
mod doctor;
mod faults;
mod manual;
mod openstack_api;
mod properties;
mod setup;
