//! Writing and reading the XML of vim25. Names come from our own code; all other text passes the escaper.

use roxmltree::{Document, Node};

/// Of tags and attributes: several times a full page of VMs, and within a small machine's memory.
const MAX_PARTS: usize = 200_000;
/// The parser compares each attribute of an element with each other one.
const MAX_ATTRIBUTES: usize = 64;
/// No name or id is this long, and what is kept is copied several times.
const LONGEST_TEXT: usize = 1 << 10;

/// A managed object, such as the `VirtualMachine` `vm-42`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Reference {
    #[serde(rename = "type")]
    pub kind: String,
    pub id: String,
}

impl Reference {
    pub fn new(kind: &str, id: &str) -> Self {
        Self { kind: kind.to_owned(), id: id.to_owned() }
    }

    pub fn read(node: Node) -> Option<Self> {
        // `xsi:type` may stand beside it.
        let kind = node.attributes().find(|each| each.name() == "type" && each.namespace().is_none())?.value();
        Some(Self::new(kind, text_of(node)?)).filter(|_| kind.len() <= LONGEST_TEXT)
    }
}

/// Well-formed elements.
#[derive(Clone, Default)]
pub struct Xml(String);

impl Xml {
    pub fn text(name: &'static str, text: &str) -> Self {
        Self(format!("<{name}>{}</{name}>", escape(text)))
    }

    pub fn reference(name: &'static str, object: &Reference) -> Self {
        Self(format!("<{name} type=\"{}\">{}</{name}>", escape(&object.kind), escape(&object.id)))
    }

    pub fn element(name: &'static str, children: impl IntoIterator<Item = Self>) -> Self {
        Self(format!("<{name}>{}</{name}>", Self::from_iter(children).0))
    }

    /// An element of a subtype of the declared type.
    pub fn typed(name: &'static str, subtype: &'static str, children: impl IntoIterator<Item = Self>) -> Self {
        Self(format!("<{name} xsi:type=\"{subtype}\">{}</{name}>", Self::from_iter(children).0))
    }

    /// The SOAP request that calls `method` on `this`, with these elements as its arguments.
    pub fn into_call(self, method: &'static str, this: &Reference) -> String {
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
             <Envelope xmlns=\"http://schemas.xmlsoap.org/soap/envelope/\" \
             xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\">\
             <Body><{method} xmlns=\"urn:vim25\">{}{}</{method}></Body></Envelope>",
            Self::reference("_this", this).0,
            self.0
        )
    }
}

impl FromIterator<Self> for Xml {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        Self(parts.into_iter().map(|part| part.0).collect())
    }
}

/// XML has no spelling for most control characters.
pub fn can_carry(c: char) -> bool {
    !matches!(c, '\0'..='\u{8}' | '\u{b}' | '\u{c}' | '\u{e}'..='\u{1f}' | '\u{fffe}' | '\u{ffff}')
}

fn escape(text: &str) -> String {
    let spell = |c: char| match c {
        '&' | '<' | '>' | '"' | '\'' | '\t' | '\n' | '\r' => format!("&#{};", u32::from(c)),
        _ if can_carry(c) => c.into(),
        _ => char::REPLACEMENT_CHARACTER.into(),
    };
    text.chars().map(spell).collect()
}

pub enum Unreadable {
    TooLarge,
    Malformed,
}

pub const LIMITS: &str = "200,000 XML tags and attributes, or 64 attributes in a tag";

pub fn parse(bytes: &[u8]) -> Result<Document<'_>, Unreadable> {
    // Only an attribute's quotes are sure to come in pairs, but other text has few.
    let attributes = |tag: &[u8]| tag.iter().filter(|byte| **byte == b'=').count().min(quotes(tag) / 2);
    let mut parts = 0;
    for tag in bytes.split(|byte| *byte == b'<') {
        let attributes = attributes(tag);
        parts += 1 + attributes;
        if parts > MAX_PARTS || attributes > MAX_ATTRIBUTES {
            return Err(Unreadable::TooLarge);
        }
    }
    str::from_utf8(bytes).ok().and_then(|text| Document::parse(text).ok()).ok_or(Unreadable::Malformed)
}

fn quotes(text: &[u8]) -> usize {
    text.iter().filter(|byte| matches!(byte, b'"' | b'\'')).count()
}

pub fn children<'a>(node: Node<'a, 'a>, name: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    node.children().filter(move |child| child.tag_name().name() == name)
}

pub fn child<'a>(node: Node<'a, 'a>, name: &'a str) -> Option<Node<'a, 'a>> {
    children(node, name).next()
}

pub fn text_of<'a>(node: Node<'a, 'a>) -> Option<&'a str> {
    node.text().filter(|text| !text.is_empty() && text.len() <= LONGEST_TEXT)
}

pub fn child_text<'a>(node: Node<'a, 'a>, name: &'a str) -> Option<&'a str> {
    child(node, name).and_then(text_of)
}

/// The subtype that an element names for itself, without a prefix.
pub fn subtype<'a>(node: Node<'a, 'a>) -> Option<&'a str> {
    let name = node.attributes().find(|each| each.name() == "type" && each.namespace().is_some())?.value();
    name.rsplit(':').next()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn text_stays_text(text in r#"([<>&"'\r\n\t\x00\x1b a;#é]|]]>|</_this>){1,20}"#) {
            let call = Xml::text("password", &text).into_call("Login", &Reference::new(&text, &text));
            let document = Document::parse(&call).unwrap();
            let login = document.descendants().find(|node| node.has_tag_name("Login")).unwrap();
            let carried = text.replace(|c| !can_carry(c), "\u{fffd}");
            prop_assert_eq!(login.children().count(), 2);
            prop_assert_eq!(child_text(login, "password"), Some(carried.as_str()));
            prop_assert_eq!(child(login, "_this").and_then(Reference::read), Some(Reference::new(&carried, &carried)));
        }
    }
}
