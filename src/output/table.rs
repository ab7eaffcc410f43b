//! Aligned tables, for people.

use unicode_width::UnicodeWidthStr;

use super::style::{Style, Tone};
use crate::model::text::{join, printable};
use crate::model::{AddressType, Fact, Field, Identity, Resources, SourceName};

#[derive(Default)]
pub struct Table(Vec<Vec<(Tone, String)>>);

impl Table {
    pub fn with_header(titles: &[&str]) -> Self {
        Self(vec![titles.iter().map(|title| (Tone::Strong, (*title).to_owned())).collect()])
    }

    pub fn row<T: AsRef<str>>(&mut self, cells: impl IntoIterator<Item = (Tone, T)>) {
        self.0.push(cells.into_iter().map(|(tone, text)| (tone, printable(text.as_ref()).into_owned())).collect());
    }

    pub fn render(&self, style: Style) -> String {
        self.lines(style).collect()
    }

    pub fn lines(&self, style: Style) -> impl Iterator<Item = String> {
        let columns = self.0.iter().map(Vec::len).max().unwrap_or(0);
        let widest = |column: usize| {
            self.0.iter().filter_map(|row| row.get(column)).map(|(_, text)| text.width()).max().unwrap_or(0)
        };
        let widths: Vec<usize> = (0..columns).map(widest).collect();
        let line = move |row: &Vec<(Tone, String)>| {
            let cells = row
                .iter()
                .zip(&widths)
                .map(|((tone, text), width)| style.paint(*tone, text) + &" ".repeat(width - text.width()));
            join(cells, "  ").trim_end().to_owned() + "\n"
        };
        self.0.iter().map(line)
    }
}

/// Each value with its source, then the labels.
pub fn identity(identity: &Identity, style: Style) -> String {
    let mut values = Table::with_header(&["FIELD", "VALUE", "SOURCE"]);
    let mut row = |name: &str, value: Option<String>, source: Option<SourceName>| {
        if let Some(value) = value {
            values.row([
                (Tone::Plain, name),
                (Tone::Plain, &value),
                (Tone::Faint, source.map_or("", SourceName::name)),
            ]);
        }
    };
    for field in Field::ALL {
        row(field.name(), identity.get(field), identity.source_of(field));
    }
    let source = |fact| identity.sources.get(&fact).copied();
    let hostname = identity.addresses.iter().find(|address| address.kind == AddressType::Hostname);
    row("hostname-address", hostname.map(|address| address.address.clone()), source(Fact::HostnameAddress));
    row("state", identity.state.map(|state| state.name().to_owned()), source(Fact::State));
    row("resources", identity.resources.as_ref().and_then(resources), source(Fact::Resources));

    let mut labels = Table::with_header(&["LABEL", "VALUE"]);
    identity.labels.iter().for_each(|(key, value)| labels.row([(Tone::Plain, key), (Tone::Plain, value)]));
    if identity.labels.is_empty() {
        values.render(style)
    } else {
        format!("{}\n{}", values.render(style), labels.render(style))
    }
}

/// One line an instance.
pub fn instances(identities: impl Iterator<Item = Identity>) -> Table {
    let mut table =
        Table::with_header(&["NAME", "ID", "STATE", "ZONE", "TYPE", "RESOURCES", "INTERNAL-IP", "EXTERNAL-IP"]);
    for identity in identities {
        let cells = [
            identity.get(Field::Name),
            identity.get(Field::InstanceId),
            identity.state.map(|state| state.name().to_owned()),
            identity.get(Field::Zone),
            identity.get(Field::InstanceType),
            identity.resources.as_ref().and_then(resources),
            identity.get(Field::InternalIp),
            identity.get(Field::ExternalIp),
        ];
        table.row(cells.map(|cell| cell.map_or((Tone::Faint, "-".to_owned()), |text| (Tone::Plain, text))));
    }
    table
}

fn resources(resources: &Resources) -> Option<String> {
    let amounts = [(resources.vcpus, "vCPU"), (resources.memory_mib, "MiB"), (resources.disk_gb, "GB disk")];
    Some(join(amounts.into_iter().filter_map(|(amount, unit)| Some(format!("{} {unit}", amount?))), ", "))
        .filter(|text| !text.is_empty())
}
