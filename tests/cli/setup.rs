//! `nodemeta setup`.
