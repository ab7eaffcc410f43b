//! Writes the man pages, the shell completions and the commented settings file, laid out as under `/`.
//! With `chart-schema`, it brings the settings in the chart's schema up to date instead.
//!
//! It is an example so that none of this is in the shipped binary.

mod chart_schema;
mod completions;
mod man;
mod settings_file;

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    if arguments == ["chart-schema"] {
        return fs::write(chart_schema::PATH, chart_schema::updated(&fs::read_to_string(chart_schema::PATH)?)?);
    }
    let [root, date] = arguments.as_slice() else {
        eprintln!("usage: cargo run --example assets DIR YYYY-MM-DD\n       cargo run --example assets chart-schema");
        std::process::exit(2);
    };
    let settings = ("usr/share/nodemeta/nodemeta.conf".to_owned(), settings_file::commented());
    for (path, content) in man::pages(date)?.into_iter().chain(completions::scripts()).chain([settings]) {
        let path = Path::new(root).join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, content)?;
    }
    Ok(())
}
