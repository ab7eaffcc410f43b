//! nodemeta.conf.

use ini::{Ini, ParseOption};

use super::catalog::{Kind, Setting};
use super::layers::closest_setting;
use super::{ConfigError, Layer, typed_text};
use crate::model::text::excerpt;

pub const DEFAULT_PATH: &str = "/etc/nodemeta/nodemeta.conf";

pub fn parse(path: &str, bytes: &[u8]) -> Result<Layer, ConfigError> {
    let text = typed_text(bytes).map_err(|why| ConfigError(format!("{path}: {why}")))?;
    let mut layer = Layer::default();
    // Line by line, because rust-ini reports no line for a key, and merges a bare key into the next one.
    for (number, line) in lines(&text).enumerate() {
        let place = format!("{path}: line {}", number + 1);
        add_line(&mut layer, line.trim(), &place).map_err(|why| ConfigError(format!("{place}: {why}")))?;
    }
    Ok(layer)
}

/// Each line with its end, which may be LF, CRLF or CR.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let line = rest.split_inclusive(['\r', '\n']).next()?;
        let crlf = line.ends_with('\r') && rest[line.len()..].starts_with('\n');
        let (line, after) = rest.split_at(line.len() + usize::from(crlf));
        rest = after;
        Some(line)
    })
}

fn add_line(layer: &mut Layer, line: &str, place: &str) -> Result<(), String> {
    const NOT_A_SETTING: &str = "write each setting as NAME = VALUE, and start a comment with #";
    if line.contains('\0') {
        return Err("a NUL byte; save the file as UTF-8".into());
    } else if line.is_empty() || line.starts_with(['#', ';']) {
        return Ok(());
    }
    if let Some(switch) = canonical(line).parse::<Setting>().ok().filter(|setting| setting.kind() == Kind::Switch) {
        layer.add(switch, "true", format!("{place}: {switch}"));
        return Ok(());
    }
    let options = ParseOption { enabled_escape: false, ..ParseOption::default() };
    let ini = Ini::load_from_str_opt(line, options).map_err(|_| NOT_A_SETTING)?;
    for (section, entries) in &ini {
        if section.is_some_and(|name| !name.trim().eq_ignore_ascii_case("nodemeta")) {
            return Err(
                "this file has no sections; remove the header, or give a cloud's own file as cloud-config".into()
            );
        }
        for (key, value) in entries {
            let name = canonical(key);
            let setting: Setting = name.parse().map_err(|_| match closest_setting(&name) {
                Some(meant) => format!("{} is not a setting; did you mean {meant}?", excerpt(key)),
                None => format!("{} is not a setting; nodemeta --help lists them", excerpt(key)),
            })?;
            if setting.locates_settings() {
                return Err(format!(
                    "{name} decides which file is read, so give it as --{name} or {}",
                    setting.variable()
                ));
            }
            layer.add(setting, value, format!("{place}: {name}"));
        }
    }
    Ok(())
}

fn canonical(key: &str) -> String {
    key.trim().trim_start_matches("--").to_ascii_lowercase().replace('_', "-")
}
