//! What must hold for every identity. The rules are written here afresh, so that they check nodemeta's own.
//! The fuzz targets use this file too.

use std::collections::{BTreeMap, BTreeSet};

use nodemeta::kubelet::KubeletFlags;
use nodemeta::model::{Field, Identity, Publish};
use nodemeta::output::{self, style::Style, table};
use serde_json::Value;

pub fn check(identity: &Identity) {
    kubernetes_accepts(identity);
    formats_parse_back(identity);
    let everything = Publish { labels: true, node_ip: true, provider_id: true };
    let flags = KubeletFlags::new(identity, everything, &BTreeSet::new());
    kubelet_env_parses_back(&flags.env_file(), &serde_json::to_value(identity).unwrap());
}

fn is_word(text: &str, longest: usize, inner: impl Fn(char) -> bool) -> bool {
    let is_end = |c: char| c.is_ascii_alphanumeric();
    text.len() <= longest && text.starts_with(is_end) && text.ends_with(is_end) && text.chars().all(inner)
}

fn is_label_word(text: &str) -> bool {
    is_word(text, 63, |c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn is_dns_subdomain(text: &str) -> bool {
    let is_part = |part| is_word(part, 253, |c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    text.len() <= 253 && text.split('.').all(is_part)
}

fn kubernetes_accepts(identity: &Identity) {
    for (key, value) in &identity.labels {
        let legal = match key.split_once('/') {
            Some((prefix, name)) => is_dns_subdomain(prefix) && is_label_word(name),
            None => is_label_word(key),
        };
        assert!(legal && (value.is_empty() || is_label_word(value)), "the label {key:?}={value:?}");
    }
    assert!(identity.node_name.as_deref().is_none_or(is_dns_subdomain), "the name {:?}", identity.node_name);
    if let Some(provider_id) = &identity.provider_id {
        assert!(provider_id.contains(identity.instance_id.as_deref().unwrap()), "{provider_id:?} lacks the id");
    }
}

fn drives_a_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn formats_parse_back(identity: &Identity) {
    let (json, yaml, env) = (output::json(identity), output::yaml(identity), output::env(identity));
    for text in [&json, &yaml, &env, &table::identity(identity, Style::default())] {
        assert!(!text.contains(|c| c != '\n' && drives_a_terminal(c)), "a control character in {text:?}");
    }
    let expected = serde_json::to_value(identity).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), expected, "{json}");
    assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), expected, "{yaml}");

    let mut variables = shell_variables(&env);
    assert_eq!(label_list(&variables.remove("NODEMETA_LABELS").unwrap()), expected["labels"]);
    for field in Field::ALL {
        let variable = format!("NODEMETA_{}", field.name().to_uppercase().replace('-', "_"));
        // A variable holds one line, so it spells out what cannot be printed.
        let one_line = identity.get(field).map(|raw| nodemeta::model::text::printable(&raw).into_owned());
        assert_eq!(variables.remove(&variable), one_line, "{env}");
    }
    assert_eq!(Vec::from_iter(variables.keys()), ["NODEMETA_PRINTED"], "{env}");
}

/// `identity` is the content of `identity.json`.
pub fn kubelet_env_parses_back(file: &str, identity: &Value) {
    let variables = shell_variables(file);
    let value = |name: &str| variables[&format!("NODEMETA_KUBELET_{name}")].as_str();
    assert_eq!(variables.len(), 4, "{file}");
    assert_eq!(label_list(value("LABELS")), identity["labels"], "{file}");
    assert_eq!(value("NODE_IP"), testkit::strings(&identity["nodeIps"]).join(","), "{file}");
    assert_eq!(value("PROVIDER_ID"), identity["providerId"].as_str().unwrap_or_default(), "{file}");
    let flags = [("node-labels", "LABELS"), ("node-ip", "NODE_IP"), ("provider-id", "PROVIDER_ID")];
    let expected = flags.into_iter().filter(|(_, name)| !value(name).is_empty());
    let expected: Vec<_> = expected.map(|(flag, name)| format!("--{flag}={}", value(name))).collect();
    assert_eq!(value("ARGS").split_whitespace().collect::<Vec<_>>(), expected, "{file}");
}

fn label_list(list: &str) -> Value {
    let pairs = list.split_terminator(',').map(|pair| pair.split_once('=').unwrap());
    pairs.map(|(key, value)| (key.to_owned(), Value::from(value))).collect::<serde_json::Map<_, _>>().into()
}

/// Reads one assignment a line, and panics at anything that a shell would expand, split or run.
pub fn shell_variables(text: &str) -> BTreeMap<String, String> {
    let is_inert = |c: char| c.is_ascii_alphanumeric() || "-_.,:/=".contains(c);
    let mut variables = BTreeMap::new();
    for line in text.lines() {
        let (name, spelled) = line.split_once('=').unwrap();
        let (mut value, mut quote, mut chars) = (String::new(), None, spelled.chars());
        while let Some(c) = chars.next() {
            match (quote, c) {
                (None, '\'' | '"') => quote = Some(c),
                (None, '\\') => value.push(chars.next().unwrap()),
                (Some(open), _) if c == open => quote = None,
                (Some('\''), _) | (Some('"'), ' ') => value.push(c),
                _ if is_inert(c) => value.push(c),
                _ => panic!("{c:?} is not quoted in {line:?}"),
            }
        }
        assert!(quote.is_none() && variables.insert(name.to_owned(), value).is_none(), "{text}");
    }
    variables
}
