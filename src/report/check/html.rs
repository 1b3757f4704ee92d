//! The report as one page that loads nothing else. It is filtered by style rules alone, so it needs no script.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Write};

use jiff::Timestamp;

use super::findings::{Checked, Finding, Level, Outcome, Report, SHARED_HOSTS};

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>tidegate check</title>
"#;

pub struct Html<'a> {
    pub report: &'a Report,
    /// What was checked: the cluster's name, and the files and folders.
    pub subject: &'a str,
    pub time: Timestamp,
}

/// Text that stays text.
struct Text<T>(T);

impl<T: Display> Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::report::printable(&self.0.to_string())
            .chars()
            .try_for_each(|c| match c {
                '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", u32::from(c)),
                _ => f.write_char(c),
            })
    }
}

impl Display for Html<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report {
            totals,
            ingresses,
            gateway_api,
            configs,
            problems,
            host_owners,
            ..
        } = self.report;
        let mut objects = Vec::from_iter(ingresses.iter().chain(gateway_api));
        objects.sort_by_key(|each| each.verdict);
        // Rules know a namespace by its number, so no name gets into the style sheet.
        let mut namespaces: BTreeMap<&str, usize> = objects.iter().map(|each| (&*each.namespace, 0)).collect();
        namespaces.remove("");
        for (index, number) in namespaces.values_mut().enumerate() {
            *number = index;
        }

        write!(f, "{HEAD}<style>\n{}", crate::report::STYLE)?;
        for verdict in Outcome::ALL {
            writeln!(f, "form:has(#{verdict}:not(:checked)) ~ main {{ --{verdict}: none }}")?;
            writeln!(f, "main > .{verdict} > div {{ display: var(--{verdict}, block) }}")?;
        }
        for number in namespaces.values() {
            writeln!(
                f,
                "form:has(#n{number}:checked) ~ main > :not(.n{number}) {{ display: none }}"
            )?;
        }
        let (subject, time) = (Text(self.subject), self.time.strftime("%F %T UTC"));
        writeln!(
            f,
            "</style>\n<h1>tidegate check</h1>\n<p><small>{subject}, at {time}</small>\n<p>{totals}</p>"
        )?;
        for (level, heading) in [(Level::Refuses, "Problems in the input"), (Level::Note, "Passed over")] {
            let mut problems = problems.iter().filter(|each| each.level == level).peekable();
            if problems.peek().is_some() {
                writeln!(f, "<h2>{heading}</h2>\n<ul>")?;
                for problem in problems {
                    writeln!(f, "<li><code>{}</code> {}", Text(&problem.place), Text(&problem.cause))?;
                }
                writeln!(f, "</ul>")?;
            }
        }
        for (what, files) in self.report.skipped_by_form() {
            writeln!(
                f,
                "<h2>Skipped: {}</h2>\n<p><i>Fix:</i> {}\n<ul>",
                Text(what),
                Text(files[0].fix)
            )?;
            for each in files {
                writeln!(f, "<li><code>{}</code>", Text(&each.file))?;
            }
            writeln!(f, "</ul>")?;
        }
        if !host_owners.is_empty() {
            write!(f, "<h2>Shared hosts</h2>\n<p>{SHARED_HOSTS}\n<pre>")?;
            self.report
                .host_owners_as_yaml()
                .lines()
                .try_for_each(|line| writeln!(f, "{}", Text(line)))?;
            writeln!(f, "</pre>")?;
        }
        if !configs.is_empty() {
            writeln!(f, "<h2>Settings</h2>")?;
            configs.iter().try_for_each(|config| article(f, config, ""))?;
        }
        let heading = if gateway_api.is_empty() {
            "Ingresses"
        } else {
            "Ingresses and Gateway API"
        };
        writeln!(
            f,
            "<h2>{heading}</h2>\n<form>\n<label>Namespace <select><option>all namespaces"
        )?;
        for (name, number) in &namespaces {
            writeln!(f, r#"<option id="n{number}">{}"#, Text(name))?;
        }
        writeln!(f, "</select></label>")?;
        for (verdict, count) in &totals.by_verdict {
            let count = count + totals.gateway_api.get(verdict).unwrap_or(&0);
            let input = format_args!(r#"<input type="checkbox" id="{verdict}" checked>"#);
            writeln!(
                f,
                r#"<label class="{verdict}">{input} <b>{verdict}</b> {count}</label>"#
            )?;
        }
        writeln!(f, "</form>\n<main>")?;
        for object in objects {
            let class = namespaces.get(&*object.namespace).map(|number| format!(" n{number}"));
            article(f, object, &class.unwrap_or_default())?;
        }
        writeln!(f, "</main>\n</html>")
    }
}

fn article(f: &mut fmt::Formatter<'_>, checked: &Checked, class: &str) -> fmt::Result {
    let Checked {
        verdict,
        hosts,
        paths,
        place,
        findings,
        ..
    } = checked;
    write!(
        f,
        r#"<article class="{verdict}{class}"><div><h3><b>{verdict}</b> {}"#,
        Text(checked.label())
    )?;
    writeln!(
        f,
        " <small>{}</small> <small>{}</small> <code>{}</code></h3>",
        Text(hosts.join(", ")),
        Text(paths.join("  ")),
        Text(place)
    )?;
    if !findings.is_empty() {
        f.write_str("<dl>")?;
        findings.iter().try_for_each(|each| finding(f, each))?;
        f.write_str("</dl>")?;
    }
    writeln!(f, "</div></article>")
}

fn finding(
    f: &mut fmt::Formatter<'_>,
    Finding {
        level,
        subject,
        cause,
        fix,
        place,
        ..
    }: &Finding,
) -> fmt::Result {
    write!(
        f,
        r#"<dt class="{level}">{level}<dd><samp>{}</samp> <code>{}</code>"#,
        Text(subject),
        Text(place)
    )?;
    write!(f, "<p>{}", Text(cause))?;
    if fix.is_empty() {
        writeln!(f)
    } else {
        writeln!(f, "<p><i>Fix:</i> {}", Text(fix))
    }
}
