//! Black-box tests of the binary that need only Rust: no root, no lab, no other program.
