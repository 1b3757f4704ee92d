//! Which version of ingress-nginx ran, and the defaults that it had.

use std::fmt;
use std::ops::Range;

use serde_json::Value as Json;

use crate::migrate::input::Input;
use crate::migrate::{Loss, Migration};
use crate::settings::table::{self, Row};

/// A version of the controller: the two numbers after `1.`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u16, u16);

/// Stands for the last patch release, where only the minor one is given.
const LAST: u16 = u16::MAX;
const FIRST: Version = Version(0, 0);
const NEWEST: Version = Version(15, LAST);
/// The first version that turned snippets off. Until then its chart turned them on, whatever the image.
const WITHOUT_SNIPPETS: Version = Version(9, 0);
const HARDENED: Version = Version(12, 0);

/// A default of older versions, which `internal/ingress/controller/config/config.go` and `pkg/flags` have at each tag.
struct OldDefault {
    versions: Range<Version>,
    /// A key of the ConfigMap, or a flag with its dashes.
    name: &'static str,
    value: &'static str,
    /// What it lets in that the present default does not.
    opening: Option<&'static str>,
}

const fn old(
    versions: Range<Version>,
    name: &'static str,
    value: &'static str,
    opening: Option<&'static str>,
) -> OldDefault {
    OldDefault {
        versions,
        name,
        value,
        opening,
    }
}

const SNIPPETS: &str = "allow-snippet-annotations";
const OLD_DEFAULTS: &[OldDefault] = &[
    old(
        FIRST..WITHOUT_SNIPPETS,
        SNIPPETS,
        "true",
        Some("any Ingress may have snippets"),
    ),
    old(FIRST..HARDENED, "annotations-risk-level", "Critical", None),
    old(
        FIRST..HARDENED,
        "allow-cross-namespace-resources",
        "true",
        Some("an Ingress may name the Secrets and ConfigMaps of any namespace"),
    ),
    old(FIRST..HARDENED, "strict-validate-path-type", "false", None),
    old(FIRST..HARDENED, "--enable-annotation-validation", "false", None),
    old(FIRST..Version(9, 5), "hsts-max-age", "15724800", None),
    old(FIRST..Version(6, 0), "keep-alive-requests", "100", None),
    old(FIRST..Version(2, 0), "--deep-inspect", "false", None),
    old(Version(7, 0)..Version(8, 0), "otel-sampler", "AlwaysOff", None),
    old(Version(7, 0)..Version(8, 0), "otel-sampler-parent-based", "false", None),
    old(
        Version(0, 5)..Version(1, 0),
        "annotation-value-word-blocklist",
        r"load_module,lua_package,_by_lua,location,root,proxy_pass,serviceaccount,{,},',\",
        None,
    ),
];

impl Version {
    /// Reads a version of the controller, such as `v1.11.3` or `1.11`, or of its chart, such as `4.11.3`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let digits = text.trim().trim_start_matches(['v', '=', '~', ' ']);
        let mut parts = digits.splitn(3, '.');
        let mut number = || {
            parts
                .next()?
                .split(|c: char| !c.is_ascii_digit())
                .next()?
                .parse::<u16>()
                .ok()
        };
        match (number(), number(), number().unwrap_or(LAST)) {
            (Some(1), Some(minor), patch) if minor <= NEWEST.0 => Ok(Self(minor, patch)),
            (Some(4), Some(minor), patch) if minor <= NEWEST.0 => Ok(Self::of_chart(minor, patch)),
            _ => Err("write the controller's version, from 1.0 to 1.15, or its chart's, from 4.0 to 4.15".into()),
        }
    }

    /// The chart's `appVersion`, as exactly as the defaults need it.
    fn of_chart(minor: u16, patch: u16) -> Self {
        match (minor, patch) {
            (0, 0..=6) => Self(0, 4),
            (0, 7..=9) => Self(0, 5),
            (0..=7, _) => Self(minor + 1, LAST),
            (8, _) => Self(9, 4),
            _ => Self(minor, LAST),
        }
    }

    /// Reads tags such as `v1.11.3@sha256:…` and `nginx-1.9.4-rancher1`.
    fn of_image(image: &str) -> Option<Self> {
        let name = image.split('@').next()?.rsplit('/').next()?;
        let tag = name
            .rsplit(':')
            .next()?
            .trim_start_matches(|c: char| !c.is_ascii_digit());
        if tag.starts_with("0.") {
            return Some(FIRST);
        }
        Self::parse(tag).ok().filter(|_| tag.starts_with("1."))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}

/// The version that ran, and what says so.
fn find(input: &Input, given: Option<Version>) -> Option<(Version, String)> {
    let of_workload = input
        .workload
        .as_ref()
        .and_then(|workload| workload.container["image"].as_str());
    let images = [of_workload, input.values["controller"]["image"]["tag"].as_str()];
    let of_image = |image: &str| {
        Some((
            Version::of_image(image)?,
            format!("the image {}", image.split('@').next()?),
        ))
    };
    let of_chart = |chart: &String| Some((Version::parse(chart).ok()?, format!("the chart's version {chart}")));
    let of_labels = |labels: &Json| {
        let chart = labels["helm.sh/chart"]
            .as_str()
            .and_then(|chart| chart.strip_prefix("ingress-nginx-"));
        let own = labels["app.kubernetes.io/version"]
            .as_str()
            .filter(|_| labels["app.kubernetes.io/name"] == "ingress-nginx");
        let label = own.or(chart)?;
        Some((
            Version::parse(label).ok()?,
            format!("the label with the version {label}"),
        ))
    };
    let labelled = || {
        let workload = input.workload.iter().map(|workload| workload.document);
        workload
            .chain(input.config_maps.iter().copied())
            .find_map(|each| of_labels(&each.json["metadata"]["labels"]))
    };
    (given.map(|version| (version, "--from-version".into())))
        .or_else(|| images.into_iter().flatten().find_map(of_image))
        .or_else(|| input.chart_version.as_ref().and_then(of_chart))
        .or_else(labelled)
}

/// The old defaults that were applied. The user's own settings come after them.
pub struct Applied {
    defaults: Vec<&'static OldDefault>,
    is_known: bool,
}

pub fn apply_defaults(migration: &mut Migration, input: &Input, given: Option<Version>) -> Applied {
    let found = find(input, given);
    migration.version = Some(match &found {
        Some((version, source)) => format!("the defaults of ingress-nginx {version} apply, going by {source}"),
        None => format!(
            "the input names no exact one, so the defaults of ingress-nginx {NEWEST} are assumed; if it is older, give --from-version"
        ),
    });
    let version = found.as_ref().map_or(NEWEST, |(version, _)| *version);
    let chart = input
        .chart_version
        .as_deref()
        .and_then(|chart| Version::parse(chart).ok());
    let holds = |default: &&OldDefault| match chart {
        Some(chart) if default.name == SNIPPETS && chart < WITHOUT_SNIPPETS => true,
        _ => default.versions.contains(&version),
    };
    let defaults: Vec<_> = OLD_DEFAULTS.iter().filter(holds).collect();
    for OldDefault { name, value, .. } in &defaults {
        if let Some(flag) = name.strip_prefix("--") {
            migration.flag(flag, value);
        } else if let Some(row) = table::config_map_key(name) {
            migration.carry(name, row, &(*value).into());
        }
    }
    Applied {
        defaults,
        is_known: found.is_some(),
    }
}

impl Applied {
    /// Notes what the defaults mean, now that the user's settings are in.
    pub fn note(&self, migration: &mut Migration) {
        for default in &self.defaults {
            let field = table::config_map_key(default.name)
                .map(Row::declaration)
                .and_then(|each| each.field);
            if let (Some(field), Some(opening)) = (field, default.opening)
                && migration.spec.get(field) == Some(&true.into())
            {
                migration.note(Loss::Opening, field, format!("as in that version, {opening}"));
            }
        }
        let field = |name| migration.spec.get(name).unwrap_or(&Json::Null);
        if field("allowSnippetAnnotations") == true && field("annotationsRiskLevel") != "Critical" {
            let advice = if self.is_known {
                "write Critical to serve them"
            } else {
                "if they worked, give --from-version"
            };
            let reason = format!(
                "it is below Critical, so an Ingress with a snippet is refused although snippets are allowed; {advice}"
            );
            migration.note(Loss::Nuance, "annotationsRiskLevel", reason);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_in_each_spelling() {
        for (text, minor) in [
            ("1.11", 11),
            ("v1.9.4", 9),
            ("4.11.3", 11),
            ("~4.7", 8),
            ("4.4.x", 5),
            ("4.0.19", 1),
            ("4.9.0", 9),
        ] {
            assert_eq!(Version::parse(text).unwrap().0, minor, "{text}");
        }
        for range in ["*", "4.x", "^4.7.0", ">=4.0.0", "1", "2.1.0", "1.99", ""] {
            assert!(Version::parse(range).is_err(), "{range}");
        }
        for (image, version) in [
            (
                "example.com:5000/ingress-nginx/controller:v1.11.3@sha256:12",
                Some(Version(11, 3)),
            ),
            (
                "rancher/nginx-ingress-controller:nginx-1.9.4-rancher1",
                Some(Version(9, 4)),
            ),
            ("v0.49.3", Some(FIRST)),
            ("example.com:5000/controller@sha256:12", None),
            ("controller:latest", None),
        ] {
            assert_eq!(Version::of_image(image), version, "{image}");
        }
    }

    #[test]
    fn every_old_default_is_carried_over() {
        for OldDefault { name, value, .. } in OLD_DEFAULTS.iter().filter(|each| !each.name.starts_with("--")) {
            let mut migration = Migration::default();
            migration.carry(name, table::config_map_key(name).unwrap(), &(*value).into());
            assert!(migration.notes.is_empty() && migration.spec.len() == 1, "{name}");
        }
    }
}
