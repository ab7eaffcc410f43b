//! Plain data and pure rules. Nothing here reads, waits or names a cloud.

mod addresses;
mod assess;
mod external_ips;
mod facts;
mod field;
mod id;
mod identity;
mod interfaces;
pub mod labels;
mod node_ip;
mod options;
mod outdated;
mod project;
mod provider_id;
mod provisional;
mod report;
mod resolve;
mod scope;
pub mod text;
mod vm;
mod warning;

pub use addresses::{AddressRules, AddressType, NodeAddress};
pub use assess::{ApiNeed, Assessment, Criteria, assess};
pub use facts::{Fact, Facts, InstanceState, Known, Nic, Resources};
pub use field::Field;
pub use id::{parse_uuid, same_uuid, swap_byte_order};
pub use identity::{Identity, LabelCertainty};
pub use interfaces::{DefaultRoute, Interface, Interfaces, LocalAddress, Mac, is_routable};
pub use options::{Conventions, Family, IpFamily, NodeIpSource, NodeOptions, Publish, TagLabel};
pub use project::project;
pub use provider_id::ProviderIdFormat;
pub use report::{Answer, Failure, Report, SourceName, Trust};
pub use resolve::{Conflict, Resolved, resolve};
pub use scope::Scope;
pub use vm::{Locator, Vm, VmState};
pub use warning::Warning;
