//! A man page for each command, and one for the settings file.

use std::io;

use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, italic, roman};
use nodemeta::config::Setting;
use nodemeta::config::settings_file::DEFAULT_PATH;

use crate::settings_file;

const SOURCE: &str = concat!("nodemeta ", env!("CARGO_PKG_VERSION"));
const MANUAL: &str = "nodemeta manual";

const FILES: [(&str, &str); 4] = [
    (DEFAULT_PATH, "The settings."),
    ("/run/nodemeta/identity.json", "The identity, as show -o json prints it."),
    ("/run/nodemeta/kubelet.env", "The kubelet's flags, in NODEMETA_KUBELET_ARGS."),
    ("/var/lib/nodemeta", "The last live values, for a boot at which the cloud does not answer."),
];

const SYNTAX: &str = "\
Write one setting a line, as NAME = VALUE. A line that starts with # or ; is a comment. There are no sections.
A list is split at commas, and grows when its key is repeated.
Each key is also a flag and a variable, which win over the file in that order: \
live-wait is --live-wait and NODEMETA_LIVE_WAIT.";

/// Each page with its path.
pub fn pages(date: &str) -> io::Result<Vec<(String, String)>> {
    let mut command = nodemeta::cli::command().disable_help_subcommand(true);
    command.build();
    let mut pages = vec![("usr/share/man/man5/nodemeta.conf.5".to_owned(), settings_page(date))];
    let mut waiting = vec![&command];
    while let Some(command) = waiting.pop() {
        waiting.extend(command.get_subcommands().filter(|command| !command.is_hide_set()));
        pages.push((format!("usr/share/man/man1/{}.1", name(command)), command_page(command, date)?));
    }
    Ok(pages)
}

fn name(command: &Command) -> &str {
    command.get_display_name().unwrap_or(command.get_name())
}

fn command_page(command: &Command, date: &str) -> io::Result<String> {
    let is_top = name(command) == "nodemeta";
    // Every command takes every setting. Only the first page lists them, and no synopsis does.
    let mut brief = command.clone().mut_args(|flag| {
        let hidden = flag.is_hide_set() || flag.get_id().as_str().parse::<Setting>().is_ok();
        flag.hide(hidden)
    });
    let usage = brief.render_usage().to_string().replacen("Usage:", "", 1);
    let shown = if is_top { command.clone() } else { brief }.override_usage(usage);
    let man = Man::new(shown).title(name(command).to_uppercase()).date(date).source(SOURCE).manual(MANUAL);

    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_description_section(&mut page)?;
    if command.has_subcommands() {
        man.render_subcommands_section(&mut page)?;
    }
    man.render_options_section(&mut page)?;

    let mut end = Roff::new();
    if let Some(text) = command.get_after_long_help().or(command.get_after_help()) {
        notes_and_examples(&mut end, &text.to_string());
    }
    if is_top {
        end.control("SH", ["FILES"]);
        for (path, purpose) in FILES {
            end.control("TP", []).text([italic(path)]).text([roman(purpose)]);
        }
    }
    end.control("SH", ["SEE ALSO"]);
    if !is_top {
        end.text([bold("nodemeta"), roman("(1) for the settings that every command takes,")]);
    }
    end.text([bold("nodemeta.conf"), roman("(5)")]);
    end.to_writer(&mut page)?;
    Ok(String::from_utf8_lossy(&page).into_owned())
}

/// Splits the text that ends `--help`. Examples keep their lines.
fn notes_and_examples(page: &mut Roff, text: &str) {
    let (examples, notes): (Vec<_>, Vec<_>) = text.split("\n\n").partition(|part| part.starts_with("Example"));
    if !notes.is_empty() {
        page.control("SH", ["NOTES"]);
        for line in notes.iter().flat_map(|note| note.lines()) {
            page.text([roman(line)]);
        }
    }
    if !examples.is_empty() {
        page.control("SH", ["EXAMPLES"]);
        for line in examples.iter().flat_map(|part| part.lines().skip(1)) {
            let (example, purpose) = line.trim().split_once("  ").unwrap_or((line.trim(), ""));
            page.control("TP", []).text([bold(example)]);
            if !purpose.is_empty() {
                page.text([roman(purpose.trim())]);
            }
        }
    }
}

fn settings_page(date: &str) -> String {
    let mut page = Roff::new();
    page.control("TH", ["NODEMETA.CONF", "5", date, SOURCE, MANUAL]);
    page.control("SH", ["NAME"]).text([roman("nodemeta.conf - settings for nodemeta")]);
    page.control("SH", ["SYNOPSIS"]).text([italic(DEFAULT_PATH)]);
    page.control("SH", ["DESCRIPTION"]).text([roman(SYNTAX)]);
    for group in settings_file::described().chunk_by(|a, b| a.0 == b.0) {
        page.control("SH", [group[0].0.to_uppercase().as_str()]);
        for (_, help, setting) in group {
            page.control("TP", []).text([bold(setting.name()), roman(" = "), italic(settings_file::form(*setting))]);
            page.text([roman(help)]);
        }
    }
    page.control("SH", ["SEE ALSO"]).text([bold("nodemeta"), roman("(1)")]);
    page.render()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(file: &str) -> String {
        let found = pages("2026-01-01").unwrap().into_iter().find(|(path, _)| path.ends_with(&format!("/{file}")));
        found.unwrap_or_else(|| panic!("no {file}")).1.replace(r"\-", "-")
    }

    #[test]
    fn every_command_has_a_page_that_the_first_one_names() {
        let first = page("nodemeta.1");
        for command in nodemeta::cli::command().get_subcommands().map(Command::get_name) {
            assert!(first.contains(&format!("nodemeta-{command}(1)")), "{command}");
            assert!(page(&format!("nodemeta-{command}.1")).contains(&format!("nodemeta {command}")), "{command}");
        }
    }

    #[test]
    fn settings_are_listed_once_and_a_command_keeps_its_own_flags() {
        let (first, file, list) = (page("nodemeta.1"), page("nodemeta.conf.5"), page("nodemeta-instance-list.1"));
        for setting in Setting::ALL {
            let flag = format!(r"\fB--{}\fR", setting.name());
            assert!(first.contains(&flag) && !list.contains(&flag), "{flag}");
            assert_eq!(file.contains(&format!(r"\fB{}\fR = ", setting.name())), !setting.locates_settings(), "{flag}");
        }
        assert!(list.contains(r"\fB--all\fR") && list.contains(".SH EXAMPLES"), "{list}");
    }
}
