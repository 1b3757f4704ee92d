//! The report as text. The worst comes last, beside the totals, where a terminal leaves it in view.

use std::fmt::{self, Write};

use clap::builder::styling::{AnsiColor, Style};

use super::findings::{Checked, Finding, Level, Outcome, Report, SHARED_HOSTS};
use crate::report::printable;

const INDENT: &str = "               ";
/// A repository has hundreds of files that are left out. The other forms of the report list them all.
const LISTED_FILES: usize = 5;

pub struct Terminal<'a> {
    pub report: &'a Report,
    pub colour: bool,
}

impl fmt::Display for Terminal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lists = [&self.report.ingresses, &self.report.gateway_api].into_iter();
        let by_verdict = lists.flat_map(|all| all.chunk_by(|a, b| a.verdict == b.verdict).rev());
        let mut follows_findings = false;
        for checked in by_verdict.flatten().chain(&self.report.configs) {
            let has_findings = !checked.findings.is_empty();
            if std::mem::replace(&mut follows_findings, has_findings) {
                f.write_char('\n')?;
            }
            self.checked(f, checked)?;
        }
        f.write_char('\n')?;
        if !self.report.host_owners.is_empty() {
            writeln!(f, "{SHARED_HOSTS}\n\n{}", self.report.host_owners_as_yaml())?;
        }
        self.left_out(f)?;
        for problem in self.report.problems.iter().filter(|each| each.level == Level::Refuses) {
            let style = self.style(AnsiColor::Red.on_default().bold());
            writeln!(
                f,
                "{style}problem{style:#}  {}: {}",
                printable(&problem.place.to_string()),
                printable(&problem.cause)
            )?;
        }
        let style = self.style(Style::new().bold());
        writeln!(f, "{style}{}{style:#}", self.report.totals)
    }
}

impl Terminal<'_> {
    fn left_out(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let notes = self.report.problems.iter().filter(|each| each.level == Level::Note);
        let notes: Vec<_> = notes.map(|each| format!("{}: {}", each.place, each.cause)).collect();
        if !notes.is_empty() {
            let style = self.style(Style::new().dimmed());
            writeln!(
                f,
                "{style}passed over{style:#}  what cannot be read and has no bearing on any Ingress"
            )?;
            list(f, &notes)?;
        }
        for (what, files) in self.report.skipped_by_form() {
            let style = self.style(AnsiColor::Yellow.on_default().bold());
            writeln!(f, "{style}skipped{style:#}  {what}")?;
            list(f, &Vec::from_iter(files.iter().map(|each| each.file.clone())))?;
            writeln!(f, "{INDENT}fix: {}", files[0].fix)?;
        }
        Ok(())
    }

    fn checked(&self, f: &mut fmt::Formatter<'_>, checked: &Checked) -> fmt::Result {
        let style = self.style(match checked.verdict {
            Outcome::Refused | Outcome::Closed => AnsiColor::Red.on_default().bold(),
            Outcome::Warned => AnsiColor::Yellow.on_default().bold(),
            Outcome::Served => AnsiColor::Green.on_default(),
            Outcome::Ignored => Style::new().dimmed(),
        });
        let line = format!("{}  {}", checked.label(), checked.place);
        writeln!(
            f,
            "{style}{:8}{style:#} {}",
            checked.verdict,
            printable(line.trim_end())
        )?;
        checked.findings.iter().try_for_each(|finding| self.finding(f, finding))
    }

    fn finding(&self, f: &mut fmt::Formatter<'_>, finding: &Finding) -> fmt::Result {
        let style = self.style(match finding.level {
            Level::Refuses | Level::Closes => AnsiColor::Red.on_default(),
            Level::Warning => AnsiColor::Yellow.on_default(),
            Level::Note | Level::Differs => AnsiColor::Cyan.on_default(),
            Level::NotChecked => Style::new().dimmed(),
        });
        // Nearly every Ingress of a file has one of these, so it gets one line.
        let is_brief = finding.level == Level::NotChecked && finding.fix.is_empty();
        let line = format!(
            "{}  {}",
            if is_brief { &finding.cause } else { &finding.subject },
            finding.place
        );
        writeln!(
            f,
            "  {style}{:12}{style:#} {}",
            finding.level,
            printable(line.trim_end())
        )?;
        if !is_brief {
            writeln!(f, "{INDENT}{}", printable(&finding.cause))?;
        }
        if finding.fix.is_empty() {
            Ok(())
        } else {
            writeln!(f, "{INDENT}fix: {}", printable(&finding.fix))
        }
    }

    fn style(&self, style: Style) -> Style {
        if self.colour { style } else { Style::new() }
    }
}

fn list(f: &mut fmt::Formatter<'_>, lines: &[String]) -> fmt::Result {
    for line in lines.iter().take(LISTED_FILES) {
        writeln!(f, "{INDENT}{}", printable(line))?;
    }
    match lines.len().saturating_sub(LISTED_FILES) {
        0 => Ok(()),
        more => writeln!(f, "{INDENT}and {more} more, which --output json lists"),
    }
}
