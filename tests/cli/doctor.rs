//! `nodemeta doctor`.
