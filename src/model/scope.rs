//! Which fields a command needs. A metadata service is asked for no others, since a busy one serves requests in turn.

use super::Field;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Scope(u32);

impl Scope {
    pub const ALL: Self = Self(u32::MAX);
    pub const ADDRESSES: &[Field] = &[Field::NodeIp, Field::InternalIp, Field::ExternalIp];

    pub fn of(fields: &[Field]) -> Self {
        Self(fields.iter().fold(0, |bits, field| bits | 1 << *field as u32))
    }

    pub fn with(self, fields: &[Field]) -> Self {
        Self(self.0 | Self::of(fields).0)
    }

    pub fn has_any(self, fields: &[Field]) -> bool {
        self.0 & Self::of(fields).0 != 0
    }
}

impl Default for Scope {
    fn default() -> Self {
        Self::ALL
    }
}
