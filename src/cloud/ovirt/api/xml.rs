//! An engine's XML, in the shape of its JSON, so that one reader serves both.

use roxmltree::{Document, Node};
use serde_json::{Map, Value};

/// Elements that the JSON has in a list, with the element around each.
const LISTS: [(&str, &str); 5] =
    [("vms", "vm"), ("nics", "nic"), ("reported_devices", "reported_device"), ("ips", "ip"), ("tags", "tag")];
/// As deep as an address lies in a list of VMs.
const DEEPEST: usize = 8;
/// Of tags and attributes: as many as fit in a small machine's memory, twice parsed.
const MOST_PARTS: usize = 100_000;
pub const TOO_LARGE: &str = "more than the limit of 100,000 XML tags and attributes";
/// Text that becomes a fact is copied several times, and no fact is this long.
const LONGEST_TEXT: usize = 4 << 10;

/// The content of the root element, which must be named `root`.
pub fn parse(bytes: &[u8], root: &str) -> Result<Value, &'static str> {
    if bytes.iter().filter(|byte| matches!(byte, b'<' | b'=')).count() > MOST_PARTS {
        return Err(TOO_LARGE);
    }
    let document = str::from_utf8(bytes).ok().and_then(|text| Document::parse(text).ok());
    let element = document.as_ref().map(Document::root_element).filter(|element| element.has_tag_name(root));
    element.map(|element| fields(element, 0)).ok_or("something else than the API's XML")
}

fn fields(element: Node, depth: usize) -> Value {
    let text = |text: &str| if text.len() > LONGEST_TEXT { Value::Null } else { text.into() };
    let mut found: Map<_, _> = element.attributes().map(|each| (each.name().to_owned(), text(each.value()))).collect();
    for child in element.children().filter(|child| child.is_element() && depth < DEEPEST) {
        let name = child.tag_name().name();
        let is_text = child.attributes().len() == 0 && child.first_element_child().is_none();
        let value = child.text().filter(|_| is_text).map_or_else(|| fields(child, depth + 1), text);
        if !LISTS.contains(&(element.tag_name().name(), name)) {
            found.insert(name.to_owned(), value);
        } else if let Value::Array(list) = found.entry(name).or_insert_with(|| Value::Array(Vec::new())) {
            list.push(value);
        }
    }
    found.into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn attributes_and_elements_are_fields_and_lists_stay_lists() {
        let xml = br#"<vms><vm id="1"><name>a &amp; b</name><nics/><ips><ip address="x"/></ips></vm></vms>"#;
        let vm = json!({"id": "1", "name": "a & b", "nics": {}, "ips": {"ip": [{"address": "x"}]}});
        assert_eq!(parse(xml, "vms"), Ok(json!({"vm": [vm]})));
        assert!(parse(b"<html><body>It works</body></html>", "vms").is_err());
    }
}
