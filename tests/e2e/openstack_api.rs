//! The API of the real Keystone and Nova.
