//! Completions for bash, zsh and fish.

use clap::{Arg, Command, ValueHint};
use clap_complete::{Shell, generate};

/// Each script with its path.
pub fn scripts() -> [(String, String); 3] {
    [
        ("usr/share/bash-completion/completions/nodemeta", Shell::Bash),
        ("usr/share/zsh/site-functions/_nodemeta", Shell::Zsh),
        ("usr/share/fish/vendor_completions.d/nodemeta.fish", Shell::Fish),
    ]
    .map(|(path, shell)| {
        let mut command = nodemeta::cli::command();
        command.build();
        let mut script = Vec::new();
        generate(shell, &mut with_hints(command), "nodemeta", &mut script);
        (path.to_owned(), String::from_utf8_lossy(&script).into_owned())
    })
}

fn with_hints(command: Command) -> Command {
    command.mut_args(with_hint).mut_subcommands(with_hints)
}

/// Without a hint, shells offer file names for every value.
fn with_hint(argument: Arg) -> Arg {
    match argument.get_value_names().and_then(<[_]>::first).map(|name| name.as_str()) {
        Some("CLOUD") => argument.value_parser(nodemeta::cloud::names()),
        Some("FILE") => argument.value_hint(ValueHint::FilePath),
        Some("DIR") => argument.value_hint(ValueHint::DirPath),
        Some("PATH") => argument.value_hint(ValueHint::AnyPath),
        Some(_) => argument.value_hint(ValueHint::Other),
        None => argument,
    }
}
