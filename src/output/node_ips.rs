//! The InternalIPs that the Node had when it was last read. No restart or outage may give the kubelet others.

use std::net::IpAddr;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::json;
use crate::context::Context;
use crate::discover::{Discoverer, State};
use crate::error::Error;
use crate::host::{read_given, replace_files};
use crate::kubelet::{KubeletFlags, NodeAccess};
use crate::model::{Failure, Field, Identity};

const FILE: &str = "node-ips.json";
const LIMIT: u64 = 1 << 16;

/// It names no instance, since an address counts only while this machine holds it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeIps {
    internal_ips: Vec<IpAddr>,
}

impl NodeIps {
    fn load(context: &Context) -> Option<Vec<IpAddr>> {
        let saved: Self = serde_json::from_slice(&read_given(&context.state_dir().join(FILE), LIMIT).ok()?).ok()?;
        Some(saved.internal_ips)
    }

    pub fn save(context: &Context, internal_ips: &[IpAddr]) -> Result<(), Error> {
        let saved = Self { internal_ips: internal_ips.to_vec() };
        replace_files(&[(context.state_dir().join(FILE), json(&saved))]).map(drop).map_err(Error::from)
    }

    /// For an upgrade. Earlier releases kept no record, and gave the kubelet its node IP at every start.
    pub fn carry_over(state_dir: &Path) -> Result<(), Error> {
        let (path, none) = (state_dir.join(FILE), Self { internal_ips: Vec::new() });
        if !path.exists() && State::is_in(state_dir) {
            replace_files(&[(path, json(&none))])?;
        }
        Ok(())
    }

    /// Tells a new discoverer what the Node has, and what `kubelet.env` has.
    pub fn recall(discoverer: &mut Discoverer) {
        let context = discoverer.context();
        let read = || {
            let given = in_kubelet_env(context).unwrap_or_default();
            let given: Vec<IpAddr> = given.split(',').flat_map(str::parse).collect();
            Ok::<_, Failure>((Self::load(context).unwrap_or_default(), given))
        };
        let (of_node, given) = context.host.recorder.observe_now("earlier node IPs", read).unwrap_or_default();
        discoverer.keep_internal_ips_of_node(of_node);
        discoverer.continue_with_node_ips(given);
    }

    /// Whether the identity's node IP might move a joined Node to another address, though no setting asks for that.
    pub(super) fn might_be_moved(context: &Context, identity: &Identity, just_read: Option<&[IpAddr]>) -> bool {
        let options = &context.settings.node;
        if options.node_ip_is_explicit() || !context.settings.sync.enabled {
            return false;
        }
        let Some(of_node) = just_read.map(<[_]>::to_vec).or_else(|| Self::load(context)) else {
            return in_kubelet_env(context) != identity.get(Field::NodeIp) && NodeAccess::was_member_before(context);
        };
        // Such an address is one that we would never choose, like a static one beside a lease.
        let is_held = |ip| context.host.interfaces().is_ok_and(|local| local.usable_ips().any(|held| held == ip));
        of_node.first().is_some_and(|ip| !identity.node_ips.contains(ip) && !options.excludes(*ip) && is_held(*ip))
    }
}

fn in_kubelet_env(context: &Context) -> Option<String> {
    KubeletFlags::read(&context.output_dir()).ok()?.node_ip
}
