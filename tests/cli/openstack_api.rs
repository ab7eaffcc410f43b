//! Keystone and Nova, against a mock that checks authentication.
