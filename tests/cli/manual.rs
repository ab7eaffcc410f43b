//! The README and the manual say what the program does.
