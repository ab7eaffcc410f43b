//! Node labels: which are wanted, and what Kubernetes and the kubelet accept.

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, digest};
use unicode_script::{Script, UnicodeScript};

use super::{Fact, Field, Known, LabelCertainty, NodeOptions, Resolved, SourceName, Warning};

pub const CLOUD: &str = "nodemeta/cloud";
pub const HOST_ID: &str = "nodemeta/host-id";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const BETA_REGION: &str = "failure-domain.beta.kubernetes.io/region";
pub const BETA_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
pub const BETA_INSTANCE_TYPE: &str = "beta.kubernetes.io/instance-type";

/// The labels that carry a field: the current key, then any older one.
pub const FIELDS: [(Field, &[&str]); 4] = [
    (Field::Region, &[REGION, BETA_REGION]),
    (Field::Zone, &[ZONE, BETA_ZONE]),
    (Field::InstanceType, &[INSTANCE_TYPE, BETA_INSTANCE_TYPE]),
    (Field::HostId, &[HOST_ID]),
];

const RESERVED_BUT_ALLOWED: [&str; 10] = [
    REGION,
    ZONE,
    BETA_REGION,
    BETA_ZONE,
    BETA_INSTANCE_TYPE,
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
];

const LONGEST_VALUE: usize = 63;
const LONGEST_DNS_NAME: usize = 253;

/// Each field that has a label, with the key that the settings give it.
pub fn field_keys(options: &NodeOptions) -> [(Field, &str); 4] {
    FIELDS.map(|(field, keys)| (field, if field == Field::HostId { options.host_key() } else { keys[0] }))
}

/// Whether the kubelet or nodemeta gives this label a value, whatever the settings are.
pub fn has_fixed_meaning(key: &str) -> bool {
    [CLOUD, INSTANCE_TYPE].contains(&key) || RESERVED_BUT_ALLOWED.contains(&key)
}

fn is_legal(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

/// Turns each run of other characters into one hyphen, cuts to `longest`, then trims the ends.
fn clean(raw: &str, legal: fn(char) -> bool, longest: usize) -> String {
    let mut cleaned = String::new();
    let mut in_run = false;
    for c in raw.chars() {
        if legal(c) || !in_run {
            cleaned.push(if legal(c) { c } else { '-' });
        }
        in_run = !legal(c);
    }
    cleaned.truncate(longest);
    cleaned.trim_matches(|c: char| !c.is_ascii_alphanumeric()).to_owned()
}

/// A legal label value; a legal one is unchanged. It may be empty.
pub fn clean_value(raw: &str) -> String {
    clean(raw, is_legal, LONGEST_VALUE)
}

/// The first 8 hex digits of the text's SHA-256.
pub fn short_hash(text: &str) -> String {
    digest(&SHA256, text.as_bytes()).as_ref()[..4].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Whether cleaning could make this name equal to its sibling's: it drops the letters of other scripts, and leaves
/// no hyphen for what it trims from an end, as from `Hall Å` and `Hall Ö`.
fn needs_hash(name: &str) -> bool {
    let is_latin = |c: char| matches!(c.script(), Script::Latin | Script::Common | Script::Inherited);
    let is_trimmed = |c: &char| !c.is_ascii_alphanumeric();
    let is_combining_accent = |c: char| ('\u{300}'..='\u{36f}').contains(&c);
    let mut ends = name.chars().take_while(is_trimmed).chain(name.chars().rev().take_while(is_trimmed));
    name.chars().any(|c| c.is_alphabetic() && !is_latin(c))
        || ends.any(|c| c.is_alphanumeric() || is_combining_accent(c))
}

/// A name as a label's value. A hash keeps apart the names that cleaning would not.
pub fn value_for(name: &str) -> String {
    if !needs_hash(name) {
        return clean_value(name);
    }
    let hash = short_hash(name);
    match clean(name, is_legal, LONGEST_VALUE - 1 - hash.len()) {
        cleaned if cleaned.is_empty() => hash,
        cleaned => format!("{cleaned}-{hash}"),
    }
}

/// `name` as a legal Node name. It may be empty.
pub fn clean_node_name(name: &str) -> String {
    let legal = |c: char| c.is_ascii_alphanumeric() || c == '-';
    let parts = name.split('.').map(|part| clean(part, legal, LONGEST_DNS_NAME)).filter(|part| !part.is_empty());
    clean(&parts.collect::<Vec<_>>().join(".").to_ascii_lowercase(), is_legal, LONGEST_DNS_NAME)
}

/// The label for a tag that the operator gave no label of its own.
pub fn key_for_tag(tag: &str) -> String {
    format!("tag.nodemeta/{}", clean_value(tag))
}

fn is_legal_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    !name.is_empty() && clean_value(name) == name && prefix.is_none_or(|p| !p.is_empty() && clean_node_name(p) == p)
}

/// Why the kubelet would refuse to start with this key in `--node-labels`.
pub fn key_refusal(key: &str) -> Option<&'static str> {
    if !is_legal_key(key) {
        return Some("it is not a legal label key");
    }
    let prefix = key.split_once('/').map(|(prefix, _)| prefix);
    let under = |domain: &str| {
        prefix.and_then(|p| p.strip_suffix(domain)).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    let allowed = under("node.kubernetes.io") || under("kubelet.kubernetes.io") || RESERVED_BUT_ALLOWED.contains(&key);
    ((under("kubernetes.io") || under("k8s.io")) && !allowed)
        .then_some("a kubelet may not set it, and would refuse to start; set it with kubectl, or use another prefix")
}

/// One label that the settings ask for.
struct Wanted<'a> {
    key: &'a str,
    value: Known<String>,
    may_be_old: bool,
}

fn wanted<'a>(resolved: &Resolved, cloud: &str, options: &'a NodeOptions) -> Vec<Wanted<'a>> {
    let facts = &resolved.facts;
    let is_old = |source: &SourceName| source.is_snapshot() || *source == SourceName::State;
    let may_be_old = |fact: Fact| resolved.sources.get(&fact).is_some_and(is_old);
    let fixed = |key, value: &str| Wanted { key, value: Known::Value(value.to_owned()), may_be_old: false };
    let fact = |key, value: &Known<String>, field| Wanted { key, value: value.clone(), may_be_old: may_be_old(field) };

    let mut all = vec![fixed(CLOUD, cloud)];
    for (key, beta_key, value, field) in [
        (REGION, BETA_REGION, &facts.region, Fact::Region),
        (ZONE, BETA_ZONE, &facts.zone, Fact::Zone),
        (INSTANCE_TYPE, BETA_INSTANCE_TYPE, &facts.instance_type, Fact::InstanceType),
    ] {
        all.push(fact(key, value, field));
        if options.beta_labels && !options.skip_labels.iter().any(|skipped| skipped == key) {
            all.push(fact(beta_key, value, field));
        }
    }
    if options.host_label {
        all.push(fact(options.host_key(), &facts.host_id, Fact::HostId));
    }
    for tag_label in &options.tag_labels {
        let in_metadata = facts.metadata.value().is_some_and(|metadata| metadata.contains_key(&tag_label.tag));
        let field = if in_metadata || facts.tags.is_unknown() { Fact::Metadata } else { Fact::Tags };
        let value = match facts.tag(&tag_label.tag) {
            Some(value) => Known::Value(value.clone()),
            None if resolved.outage || !resolved.sources.contains_key(&field) => Known::Unknown,
            None => Known::Nothing,
        };
        all.push(fact(&tag_label.label, &value, field));
    }
    all.extend(options.labels.iter().map(|(key, value)| fixed(key, value)));
    all
}

/// Every label that leaves nodemeta passes through here.
pub(super) fn build(
    resolved: &Resolved,
    cloud: &str,
    options: &NodeOptions,
    warnings: &mut Vec<Warning>,
) -> (BTreeMap<String, String>, LabelCertainty) {
    let (mut labels, mut certainty) = (BTreeMap::new(), LabelCertainty::default());
    for Wanted { key, value, may_be_old } in wanted(resolved, cloud, options) {
        if options.skip_labels.iter().any(|skipped| skipped == key) {
            continue;
        }
        let is_exempt =
            options.any_tag_label && is_legal_key(key) && options.tag_labels.iter().any(|it| it.label == key);
        if let Some(reason) = key_refusal(key).filter(|_| !is_exempt) {
            warnings.push(Warning::BadLabelKey { key: key.to_owned(), reason });
            continue;
        }
        let Known::Value(raw) = value else {
            if value.is_unknown() || may_be_old {
                certainty.undecided.insert(key.to_owned());
            }
            continue;
        };
        let is_type = [INSTANCE_TYPE, BETA_INSTANCE_TYPE].contains(&key)
            && resolved.sources.get(&Fact::InstanceType) == resolved.sources.get(&Fact::FormerType);
        let (cleaned, mut former) = (value_for(&raw), clean_value(&raw));
        if let Some(name) = resolved.facts.former_type.value().filter(|_| is_type && former == cleaned) {
            former = value_for(name);
        }
        if cleaned.is_empty() && !raw.is_empty() {
            warnings.push(Warning::EmptyLabel { key: key.to_owned(), raw });
            continue;
        }
        if former != cleaned && !former.is_empty() {
            certainty.former_values.insert(key.to_owned(), former);
        }
        labels.insert(key.to_owned(), cleaned);
        certainty.fill_only.remove(key);
        certainty.fill_only.extend(may_be_old.then(|| key.to_owned()));
    }
    certainty.undecided.retain(|key| !labels.contains_key(key));
    (labels, certainty)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_cleaned_no_more_than_needed() {
        let long = format!("{} b", "a".repeat(62));
        for (raw, cleaned) in [
            ("Rack Row 2", "Rack-Row-2"),
            ("Dev-Internal_1.a", "Dev-Internal_1.a"),
            ("Basic Plan (8 GB / 4 CPU)", "Basic-Plan-8-GB-4-CPU"),
            ("a - b", "a---b"),
            ("_x.", "x"),
            ("华东", ""),
            (&long, &long[..62]),
        ] {
            assert_eq!(clean_value(raw), cleaned);
        }
    }

    #[test]
    fn node_names_are_dns_names() {
        assert_eq!(clean_node_name("Prod_Worker 1.-Example..org."), "prod-worker-1.example.org");
    }

    #[test]
    fn keys_follow_the_kubelets_rules() {
        for key in ["pool", "example.org/pool", "x.node.kubernetes.io/a", "notkubernetes.io/a", ZONE, BETA_ZONE] {
            assert_eq!(key_refusal(key), None, "{key}");
        }
        for key in [
            "node-role.kubernetes.io/worker",
            "k8s.io/a",
            "xnode.kubernetes.io/a",
            "Example.org/a",
            "a/b/c",
            "/a",
            "a b",
            "",
        ] {
            assert!(key_refusal(key).is_some(), "{key}");
        }
    }
}
