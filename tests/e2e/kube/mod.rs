//! `nodemeta run --sync-node` against a real kube-apiserver. Each test has a Node of its own.

mod chart;
mod cluster;
mod connection;
mod controller;
mod credentials;
mod doctor;
mod fights;
mod initialize;
mod installers;
mod joined;
mod labels;
mod machine;
mod nova;
mod proxmox;
mod refresh;
mod relay;
mod state;

const ZONE: &str = "topology.kubernetes.io/zone";
const REGION: &str = "topology.kubernetes.io/region";
const TYPE: &str = "node.kubernetes.io/instance-type";
const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";
const NOT_READY: &str = "node.kubernetes.io/not-ready";
