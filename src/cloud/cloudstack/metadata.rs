//! CloudStack's metadata keys, which the router, the drive and cloud-init all carry.
//!
//! `public-ipv4` is never read: it is often the router's own address, shared by every VM.

use serde_json::Value;

use crate::cloud::common::document::Lookup;
use crate::model::{Facts, Known, Mac, parse_uuid};

pub const KEYS: &[&str] =
    &["instance-id", "vm-id", "availability-zone", "service-offering", "local-hostname", "local-ipv4"];

/// `with_type` says whether the offering's display text is the wanted spelling of the type.
pub fn facts(keys: &Value, with_type: bool) -> Result<Facts, &'static str> {
    // A VM that has no UUID gets internal names here, which no API call accepts.
    let [instance_id, vm_id] = ["instance-id", "vm-id"].map(|key| keys.text(key).and_then(parse_uuid));
    if instance_id.is_some() && vm_id.is_some() && instance_id != vm_id {
        return Err("its instance-id and vm-id differ");
    }
    let text = |key| Known::text(keys.text(key).map(unescape));
    // A drive that was rebuilt after a migration has a MAC for the address, and the offering's name for its text.
    let rebuilt = keys.text("local-ipv4").and_then(Mac::parse).is_some();
    Ok(Facts {
        instance_id: instance_id.or(vm_id),
        name: text("local-hostname"),
        hostname: text("local-hostname"),
        zone: text("availability-zone"),
        instance_type: if with_type && !rebuilt { text("service-offering") } else { Known::Unknown },
        host_id: text("hypervisor-host-name"),
        fixed_ips: Known::or_unknown(Some(keys.ips("local-ipv4")).filter(|ips| !ips.is_empty())),
        ..Facts::default()
    })
}

/// Decodes `\uXXXX`. CloudStack escapes only what is not ASCII, and never a backslash, so all else is literal.
fn unescape(text: &str) -> String {
    let escaped_unit = |rest: &str| {
        let digits =
            rest.strip_prefix("\\u")?.get(..4).filter(|digits| digits.bytes().all(|b| b.is_ascii_hexdigit()))?;
        u16::from_str_radix(digits, 16).ok().filter(|unit| *unit > 0x7f)
    };
    let (mut units, mut rest) = (Vec::new(), text);
    while let Some(c) = rest.chars().next() {
        if let Some(unit) = escaped_unit(rest) {
            units.push(unit);
            rest = &rest[6..];
        } else {
            units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
            rest = &rest[c.len_utf8()..];
        }
    }
    String::from_utf16(&units).unwrap_or_else(|_| text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::unescape;

    #[test]
    fn escapes_are_decoded_and_all_else_is_literal() {
        assert_eq!(unescape(r"Z\u00FCrich \uD83D\uDE00"), "Zürich 😀");
        for literal in [r"a\b\u12", r"\u000a", r"\uD83D alone", r"\u+0FF", "\\ué华"] {
            assert_eq!(unescape(literal), literal);
        }
    }
}
