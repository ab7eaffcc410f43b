//! Telling the variables that `show -o env` printed from settings of the same names.

use crate::model::labels::short_hash;
use crate::model::text::join;

/// Printed beside the others. It lists each variable that is also a setting, with a hash of its value.
pub const VARIABLE: &str = "NODEMETA_PRINTED";

fn entry(variable: &str, value: &str) -> String {
    // `export $(…)` and `docker --env-file` keep the quotes.
    format!("{variable}:{}", short_hash(value.trim_matches('\'')))
}

/// The value of [`VARIABLE`] for these variables and their values.
pub fn list<'a>(printed: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    join(printed.into_iter().map(|(variable, value)| entry(variable, value)), ",")
}

/// Whether the variable still has the value that was printed. One that the operator has changed since is a setting.
pub fn is_in(list: &str, variable: &str, value: &str) -> bool {
    list.trim_matches('\'').split(',').any(|listed| listed == entry(variable, value))
}
