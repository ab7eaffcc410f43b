//! Commands as `doctor` shows them: without tokens and passwords.

const HIDDEN: &str = "...";

/// For a program that has many secret options: only the values of the options in `shown` stay.
/// None of those may be a switch, since the word after a switch can be a token.
pub(super) fn all_values_but(shown: &[&str], command: &[String]) -> Vec<String> {
    const SUBCOMMANDS: [&str; 4] = ["server", "agent", "worker", "controller"];
    let is_shown = |word: &str| word.starts_with('-') && shown.contains(&word.trim_start_matches('-'));
    let redact = |(at, word): (usize, &String)| match word.split_once('=') {
        _ if at == 0 || is_shown(&command[at - 1]) || SUBCOMMANDS.contains(&word.as_str()) => word.clone(),
        Some((name, _)) if is_shown(name) => word.clone(),
        Some((name, _)) if name.starts_with("--") => format!("{name}={HIDDEN}"),
        None if word.starts_with("--") => word.clone(),
        _ => HIDDEN.to_owned(),
    };
    command.iter().enumerate().map(redact).collect()
}

/// For any command: hides the values of secret options, and URLs that can hold a password or a token.
pub fn secrets(command: &[String]) -> Vec<String> {
    let mut follows_secret_option = false;
    let redact = |word: &String| {
        if std::mem::take(&mut follows_secret_option) {
            return HIDDEN.to_owned();
        }
        // One word can hold further options, as in `--kubelet-extra-args=--v=2 --manifest-url-header=...`.
        let mut shown = String::new();
        for piece in word.split_inclusive(['=', ' ']) {
            if let Some((scheme, _)) = piece.split_once("://")
                && word[shown.len()..].contains(['@', '?'])
            {
                return format!("{shown}{scheme}://{HIDDEN}");
            }
            shown += piece;
            let name = piece.trim_end_matches(['=', ' ']);
            if is_secret_option(name) {
                follows_secret_option = name == piece;
                return if follows_secret_option { shown } else { shown + HIDDEN };
            }
        }
        shown
    };
    command.iter().map(redact).collect()
}

fn is_secret_option(name: &str) -> bool {
    let name = name.replace('_', "-");
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        && ["token", "secret", "password", "manifest-url"].iter().any(|part| name.contains(part))
        && !name.ends_with("-file")
        && !name.contains("token-webhook")
}
