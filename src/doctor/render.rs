//! A diagnosis as text.

use super::{Diagnosis, Finding, Verdict};
use crate::cloud;
use crate::cloud::detect::Strength;
use crate::model::text::{join, printable};
use crate::model::{Fact, Facts, Report, SourceName};
use crate::output::style::{Style, Tone};
use crate::output::table::Table;

const MARGIN: usize = "problem  ".len();

impl Diagnosis {
    pub fn render(&self, style: Style) -> String {
        let mut parts = vec![self.evidence_table().render(style)];
        if !self.reports.is_empty() {
            parts.push(self.source_table().render(style));
        }
        parts.push(self.findings.iter().map(|finding| paragraph(finding, style)).collect());
        parts.join("\n")
    }

    fn evidence_table(&self) -> Table {
        let mut table = Table::with_header(&["CLOUD", "EVIDENCE", "DETAIL"]);
        for name in cloud::names() {
            let mut found = self.evidence.iter().filter(|evidence| evidence.cloud.name == name).peekable();
            if found.peek().is_none() {
                table.row([(Tone::Faint, name), (Tone::Faint, "none")]);
            }
            for evidence in found {
                let kind = match evidence.strength {
                    Strength::Firmware => "firmware",
                    Strength::Drive => "drive",
                    Strength::CloudInit => "cloud-init",
                    Strength::OnDisk => "disk",
                };
                table.row([name, kind, &evidence.what].map(|text| (Tone::Plain, text)));
            }
        }
        self.notes.iter().for_each(|note| table.row(["-", "other", note].map(|text| (Tone::Faint, text))));
        table
    }

    fn source_table(&self) -> Table {
        let mut table = Table::with_header(&["SOURCE", "RESULT", "TIME", "DETAIL"]);
        for report in &self.reports {
            let result = match (report.answer(), report.error()) {
                (Some(_), _) if !self.accepted.contains(&report.source) => (Tone::Warning, "not used"),
                (Some(_), None) => (Tone::Good, "answered"),
                (Some(_), Some(_)) => (Tone::Warning, "in part"),
                (None, Some(_)) => (Tone::Bad, "failed"),
                (None, None) => (Tone::Faint, "absent"),
            };
            let (time, detail) = (format!("{} ms", report.elapsed.as_millis()), detail(report));
            table.row([(Tone::Plain, report.source.name()), result, (Tone::Plain, &time), (Tone::Faint, &detail)]);
        }
        if self.reports.iter().all(|report| report.source != SourceName::Api) {
            table.row([(Tone::Plain, SourceName::Api.name()), (Tone::Faint, "not asked")]);
        }
        table
    }
}

/// The fields that the source gave, and why it gave no more.
fn detail(report: &Report) -> String {
    let fields = report.answer().map(|answer| {
        let id = answer.facts.instance_id.as_ref().map(|_| Fact::InstanceId);
        let facts = Facts::default().fill_from(&answer.facts);
        join(
            id.into_iter()
                .chain(facts)
                .filter(|fact| ![Fact::OnlyFirstExternalAddress, Fact::FormerType].contains(fact)),
            ", ",
        )
    });
    let tries = (report.attempts > 1).then(|| format!("{} tries", report.attempts));
    join([fields, report.failure().map(ToString::to_string), tries].into_iter().flatten(), "; ")
}

fn paragraph(finding: &Finding, style: Style) -> String {
    let (word, tone) = match finding.verdict {
        Verdict::Ok => ("ok", Tone::Good),
        Verdict::Skipped => ("skipped", Tone::Faint),
        Verdict::Warning => ("warning", Tone::Warning),
        Verdict::Problem => ("problem", Tone::Bad),
    };
    let remedy = finding.remedy.as_ref().map(|remedy| format!("remedy: {remedy}"));
    let lines = finding.text.lines().chain(remedy.as_deref()).map(printable);
    let text = join(lines, &format!("\n{:MARGIN$}", ""));
    format!("{}{}{text}\n", style.paint(tone, word), " ".repeat(MARGIN - word.len()))
}
