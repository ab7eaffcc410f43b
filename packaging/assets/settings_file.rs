//! The nodemeta.conf that packages install.

use nodemeta::config::catalog::{Kind, Setting};

const HEADER: &str = "\
# Settings for nodemeta; see nodemeta.conf(5). Most nodes need none.
#
# To use one, remove its # and give it a value. The value shown is the default; so is an empty one.
# A flag or a NODEMETA_* variable of the same name wins over this file.
# After a change: systemctl reload nodemeta
";

/// The settings that may stand in the file.
pub fn keys() -> impl Iterator<Item = Setting> {
    Setting::ALL.iter().copied().filter(|setting| !setting.locates_settings())
}

/// What a setting's value looks like.
pub fn form(setting: Setting) -> String {
    match setting.kind() {
        Kind::Switch => "true|false".to_owned(),
        Kind::One(name) => name.to_owned(),
        Kind::List(name) => format!("{name},..."),
    }
}

/// The flag's heading and help, so that the file says what `--help` says.
pub fn described() -> Vec<(String, String, Setting)> {
    let command = nodemeta::cli::command();
    let describe = |setting: Setting| {
        let flag = command.get_arguments().find(|flag| flag.get_id() == setting.name())?;
        Some((flag.get_help_heading()?.to_owned(), flag.get_help()?.to_string(), setting))
    };
    keys().filter_map(describe).collect()
}

pub fn commented() -> String {
    let mut text = HEADER.to_owned();
    for group in described().chunk_by(|a, b| a.0 == b.0) {
        text += &format!("\n### {}\n", group[0].0);
        for (_, help, setting) in group {
            let value = if setting.kind() == Kind::Switch { "false" } else { setting.default() };
            let help = help.trim_end_matches(&format!(" [default: {value}]"));
            let form = if value.is_empty() { format!("# Form: {}\n", form(*setting)) } else { String::new() };
            text += &format!("\n# {help}\n{form}{}\n", format!("#{} = {value}", setting.name()).trim_end());
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use nodemeta::config::settings_file::parse;
    use nodemeta::config::{Layer, Settings};

    use super::*;

    fn uncommented() -> Layer {
        let text = commented();
        let lines = text.lines().map(|line| match line.strip_prefix('#') {
            Some(entry) if entry.starts_with(char::is_alphabetic) => entry,
            _ => line,
        });
        parse("nodemeta.conf", lines.collect::<Vec<_>>().join("\n").as_bytes()).unwrap()
    }

    #[test]
    fn as_installed_it_sets_nothing() {
        assert_eq!(parse("nodemeta.conf", commented().as_bytes()), Ok(Layer::default()));
    }

    #[test]
    fn it_offers_every_key() {
        let offered: Vec<_> = uncommented().values().map(|(setting, _)| setting.name()).collect();
        assert_eq!(offered, keys().map(|setting| setting.name()).collect::<Vec<_>>());
    }

    #[test]
    fn the_values_shown_are_the_defaults() {
        let settings =
            |layer: &Layer| format!("{:#?}", Settings::from_layer(layer, &nodemeta::cloud::names()).unwrap());
        assert_eq!(settings(&uncommented()), settings(&Layer::default()));
    }
}
