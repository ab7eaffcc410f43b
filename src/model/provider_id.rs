//! The template that makes a provider ID.

use super::{Facts, Field};

const PLACEHOLDERS: [(&str, Field); 4] =
    [("{id}", Field::InstanceId), ("{region}", Field::Region), ("{zone}", Field::Zone), ("{vmid}", Field::Vmid)];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProviderIdFormat(String);

impl ProviderIdFormat {
    pub fn parse(template: &str) -> Result<Self, String> {
        let fixed = PLACEHOLDERS.iter().fold(template.to_owned(), |rest, (name, _)| rest.replace(name, ""));
        if !template.contains("{id}") && !template.contains("{vmid}") {
            Err("it must hold {id}, as in NAME:///{id}, or else {vmid}".into())
        } else if fixed.contains(['{', '}']) {
            Err("the only fields are {id}, {region}, {zone} and {vmid}".into())
        } else if !fixed.chars().all(|c| c == '/' || is_plain(c)) {
            Err("it may hold only letters, digits and : / . _ -".into())
        } else {
            Ok(Self(template.to_owned()))
        }
    }

    pub(super) fn built_in(template: &'static str) -> Self {
        Self(template.to_owned())
    }

    pub fn fields(&self) -> impl Iterator<Item = Field> + '_ {
        PLACEHOLDERS.into_iter().filter(|(name, _)| self.0.contains(name)).map(|(_, field)| field)
    }

    /// Values are never cleaned here: a provider ID is compared as text, and cannot be corrected later.
    pub(super) fn fill(&self, facts: &Facts) -> Result<String, String> {
        let values = [facts.instance_id.as_ref(), facts.region.value(), facts.zone.value(), facts.vmid.value()];
        let mut provider_id = self.0.clone();
        for ((name, field), value) in
            PLACEHOLDERS.into_iter().zip(values).filter(|((name, _), _)| self.0.contains(name))
        {
            match value {
                None => return Err(format!("the {field} is not known")),
                Some(value) if !value.chars().all(is_plain) => {
                    return Err(format!(
                        "the {field} {value:?} has characters that a kubelet flag cannot carry; take {name} out of provider-id-format"
                    ));
                }
                Some(value) => provider_id = provider_id.replace(name, value),
            }
        }
        Ok(provider_id)
    }
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || ":._-".contains(c)
}
