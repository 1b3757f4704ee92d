//! What a tenant's rules may do: nothing with files, programs, the network or the environment.
//!
//! The engine's scanner ends a quote in places where no other would, and then takes text for directives. So besides
//! the lists of what is allowed, the words that start anything forbidden are refused wherever they stand.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::includes;
use super::syntax::{self, Directive};

/// The directives that an Ingress may use.
const ALLOWED: &str = "SecAction SecArgumentSeparator SecArgumentsLimit SecCollectionTimeout SecComponentSignature \
    SecCookieFormat SecDefaultAction SecMarker SecPcreMatchLimit SecPcreMatchLimitRecursion SecRequestBodyAccess \
    SecRequestBodyJsonDepthLimit SecRequestBodyLimit SecRequestBodyLimitAction SecRequestBodyNoFilesLimit \
    SecResponseBodyAccess SecResponseBodyLimit SecResponseBodyLimitAction SecResponseBodyMimeType \
    SecResponseBodyMimeTypesClear SecRule SecRuleEngine SecRuleRemoveById SecRuleRemoveByMsg SecRuleRemoveByTag \
    SecRuleUpdateActionById SecRuleUpdateTargetById SecRuleUpdateTargetByMsg SecRuleUpdateTargetByTag SecUploadFileLimit";
/// The directives that are dropped from an Ingress's rules. They say where the engine keeps logs and files, and guard
/// nothing.
const LEFT_OUT: &str = "SecAuditEngine SecAuditLog SecAuditLog2 SecAuditLogDirMode SecAuditLogFileMode \
    SecAuditLogFormat SecAuditLogParts SecAuditLogRelevantStatus SecAuditLogStorageDir SecAuditLogType SecDataDir \
    SecDebugLog SecDebugLogLevel SecStatusEngine SecTmpDir SecTmpSaveUploadedFiles SecUnicodeMapFile SecUploadDir \
    SecUploadFileMode SecUploadKeepFiles SecWebAppId";
/// The directives that are kept only with `Off`, which opts out of what the global rules turn on.
const MAY_BE_OFF: &str = "SecAuditEngine SecTmpSaveUploadedFiles SecUploadKeepFiles SecXmlExternalEntity";
/// The operators that an Ingress may use.
const OPERATORS: &str = "beginsWith contains containsWord detectSQLi detectXSS endsWith eq ge geoLookup gt ipMatch le \
    lt pm rx rxGlobal streq strmatch unconditionalMatch validateByteRange validateUrlEncoding validateUtf8Encoding \
    verifyCC verifyCPF verifySSN verifySVNR within";

/// The regexes that an Ingress's rules are searched with.
struct Patterns {
    /// Finds what is refused anywhere in a directive's arguments.
    forbidden: Regex,
    /// Captures the name of a rule's operator.
    operator: Regex,
    /// Finds `ENV` in a list of variables.
    environment: Regex,
    /// Finds each `%{`, and captures the name if a well-formed macro follows.
    macros: Regex,
    /// Captures the word after `include`.
    include: Regex,
    /// Finds the actions that keep state between requests.
    shared_state: Regex,
    /// Captures the argument of `@validateByteRange`.
    byte_range: Regex,
    /// Finds a macro in the regex of `@rxGlobal`.
    unchecked_regex: Regex,
}

static PATTERNS: LazyLock<Result<Patterns, regex::Error>> = LazyLock::new(|| {
    Ok(Patterns {
        forbidden: Regex::new(
            r"(?ix) exec: | setenv: | \\\r?\n
            | @(inspectFile | pmf | ipMatchF | fuzzyHash | rbl | gsbLookup | validateDTD | validateSchema)\w*
            | Sec(Rule | Audit | Debug | Geo | Gsb | Remote | Unicode | Upload | Tmp | DataDir | Xml | HttpBl | WebApp)\w*",
        )?,
        operator: Regex::new(r#"^"?[!\s]*@(\w+)"#)?,
        environment: Regex::new(r#"(?i)(^|[|,"!&\s])env"#)?,
        macros: Regex::new(r"%\{(?:((?-u:\w)+)(?:[.:][\w.-]+)?\})?")?,
        include: Regex::new(r#"(?i)include[ \t]+"?((?-u:[\w.:*/-])+)"#)?,
        shared_state: Regex::new(
            r"(?i)initcol|set(sid|uid|rsc)|(setvar|expirevar):\W*(ip|global|session|user|resource)",
        )?,
        byte_range: Regex::new(r#"(?i)@validateByteRange((?:\\.|[^"\\])*)"#)?,
        unchecked_regex: Regex::new(r#"(?i)@rxGlobal(?:\\.|[^"\\])*%\{"#)?,
    })
});

/// An Ingress's rules once they have passed the checks.
#[derive(Debug)]
pub struct Confined {
    pub text: String,
    /// The names of the directives that are left out.
    pub left_out: Vec<String>,
    /// Whether its last `SecRuleEngine` says `Off` and no `Include` follows. That beats all other rules.
    pub is_off: bool,
}

/// Whether a list separated by spaces has `name`, in any letter case.
fn is_listed(list: &str, name: &str) -> bool {
    list.split(' ').any(|each| each.eq_ignore_ascii_case(name))
}

/// Checks an Ingress's snippet, and returns the rules that the engine may be given. What the rules remember between
/// requests is kept apart by `namespace`.
pub fn confine(snippet: &str, namespace: &str) -> Result<Confined, String> {
    let patterns = PATTERNS.as_ref().map_err(ToString::to_string)?;
    let mut text = String::new();
    let mut left_out = Vec::new();
    let mut is_off = false;
    for directive in syntax::parse(&syntax::unescape(snippet))? {
        let says_off = matches!(&directive.args[..], [only] if only.eq_ignore_ascii_case("off"));
        if directive.is("SecRuleEngine") || directive.is("Include") {
            is_off = says_off;
        }
        if says_off && is_listed(MAY_BE_OFF, &directive.name) {
            text += &directive.text();
        } else if is_listed(LEFT_OUT, &directive.name) {
            let max_args = if directive.is("SecUnicodeMapFile") { 2 } else { 1 };
            if directive.args.len() > max_args {
                return Err(directive.fault("it has too many arguments"));
            }
            if !says_off {
                left_out.push(directive.name);
            }
        } else {
            patterns.check(&directive).map_err(|cause| directive.fault(cause))?;
            text += &directive.text();
        }
    }
    if patterns.shared_state.is_match(&text) {
        text.insert_str(0, &format!("SecWebAppId \"tenant-{}\"\n", hex::encode(namespace)));
    }
    Ok(Confined { text, left_out, is_off })
}

/// Whether confined rules remember anything between requests.
pub fn keeps_state(confined: &str) -> bool {
    confined.starts_with("SecWebAppId ")
}

impl Patterns {
    /// Refuses a directive whose name, operator or variables an Ingress may not use, and then checks its text.
    fn check(&self, directive: &Directive) -> Result<(), String> {
        let Directive { name, args, .. } = directive;
        if directive.is("Include") {
            let cause =
                "only .conf files of /etc/nginx/modsecurity and /etc/nginx/owasp-modsecurity-crs can be included";
            return match includes::target(directive) {
                Some(_) => Ok(()),
                None => Err(cause.into()),
            };
        }
        if !is_listed(ALLOWED, name) {
            return Err("it is not a directive that an Ingress may use".into());
        }
        if args.is_empty() && !directive.is("SecResponseBodyMimeTypesClear") {
            return Err("it has no argument".into());
        }
        if args.iter().any(|arg| !arg.starts_with('"') && arg.contains('"')) {
            return Err("a word has a quote in its middle".into());
        }
        let is_rule = directive.is("SecRule");
        if is_rule
            && let Some(operator) = args.get(1)
            && let Some(found) = self.operator.captures(operator)
            && !is_listed(OPERATORS, &found[1])
        {
            return Err(format!("@{} is not an operator that an Ingress may use", &found[1]));
        }
        let variables = if is_rule {
            &args[..1]
        } else if name.to_ascii_lowercase().contains("target") {
            &args[..]
        } else {
            &[]
        };
        if variables
            .iter()
            .any(|each| self.environment.is_match(each) || each.contains("\\\""))
        {
            return Err("its variables may not have ENV or an escaped quote".into());
        }
        self.check_text(&directive.text()[name.len()..])
    }

    /// Searches the text of a directive's arguments for anything forbidden, inside quotes as well as outside.
    fn check_text(&self, text: &str) -> Result<(), String> {
        if let Some(found) = self.forbidden.find(text) {
            return Err(format!("an Ingress's rules may not have {:?}", found.as_str()));
        }
        let is_plain = |name: regex::Match<'_>| !name.as_str().to_ascii_lowercase().contains("env");
        if !self
            .macros
            .captures_iter(text)
            .all(|found| found.get(1).is_some_and(is_plain))
        {
            return Err("a macro must be %{NAME} or %{NAME.key}, and not of ENV".into());
        }
        // The engine checks neither, and would write outside its table or match with no regex.
        let is_byte = |number: &str| number.is_empty() || number.parse::<u8>().is_ok();
        if !self
            .byte_range
            .captures_iter(text)
            .all(|found| found[1].split([' ', ',', '-']).all(is_byte))
        {
            return Err("@validateByteRange takes numbers from 0 to 255, between quotes".into());
        }
        if self.unchecked_regex.is_match(text) {
            return Err("the regex of @rxGlobal may not have a macro".into());
        }
        self.check_hidden_includes(text)
    }

    /// Refuses the word `include` before anything that may name a file, wherever it stands.
    fn check_hidden_includes(&self, text: &str) -> Result<(), String> {
        // The engine looks for a bare name in the working folder and in the root.
        let may_be_a_file =
            |word: &str| word.contains(['/', '*']) || Path::new(word).exists() || Path::new("/").join(word).exists();
        // Each occurrence gets its own search, since one match may swallow the start of the next.
        for (at, _) in text.to_ascii_lowercase().match_indices("include") {
            if let Some(found) = self.include.captures_at(text, at)
                && may_be_a_file(&found[1])
            {
                return Err(format!("{:?} could be taken for an Include", &found[0]));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_rules_pass_as_they_are() {
        for rule in [
            r#"SecRule REQUEST_URI "@rx \.(git|env)$" "id:1,deny,msg:'must not include secrets',logdata:'%{TX.0}'""#,
            r#"SecRule REQUEST_HEADERS:X-Env|!ARGS:env "!@pm include require" "id:2,setvar:tx.%{rule.id}-a=+1""#,
            r#"SecRuleUpdateTargetById 942100 "!ARGS:password""#,
            r#"SecRule ARGS "@validateByteRange 9, 32-255" "id:300""#,
            "secruleremovebyid 1 2-5",
            "Include /etc/nginx/owasp-modsecurity-crs/rules/*.conf",
        ] {
            assert_eq!(confine(rule, "a").unwrap().text, format!("{rule}\n"));
        }
    }

    #[test]
    fn nothing_reaches_files_programs_the_network_or_the_environment() {
        for rule in [
            "Include /etc/passwd",
            "Include /etc/nginx/modsecurity/../nginx.conf",
            "Include /etc/nginx/modsecurity/a.conf /etc/passwd",
            "SecRemoteRules key https://example.com/",
            "SecRuleScript /a.lua \"id:1\"",
            "SecGeoLookupDb /a",
            "SecXmlExternalEntity On",
            "SecRuleEngine On secdebuglog /tmp/a",
            "SecDebugLog /tmp/a secruleengine On",
            "SecRuleEngine OnInclude Cargo.tomlé",
            r#"SecRule ARGS "@validateByteRange 1-9,256" "id:1""#,
            r#"SecRule ARGS "@rxGlobal \"%{ARGS.a}" "id:1""#,
            "SecRuleEngine On Include /etc/passwd",
            "SecRuleEngine On Include include /etc/passwd",
            "SecRuleEngine On Include Cargo.toml",
            "SecRuleEngine OnSecRule ENV a id:1",
            r#"SecRule FILES "@inspectFile /bin/sh" "id:1""#,
            r#"SecRule ARGS "!@PMFromFile /etc/passwd" "id:1""#,
            r#"SecRule ARGS "@newOperator a" "id:1""#,
            r#"SecRule ARGS "@contains 100%" " pass Include /etc/passwd ""#,
            "SecAction \"id:1,ex\\\n  ec:/a.lua\"",
            "SecAction \"id:1\nInclude /etc/passwd\"",
            r#"SecAction "id:1,setenv:A=b""#,
            r#"SecRule ARGS|&env:HOME "@rx ." "id:1""#,
            r#"SecRule ARGS:a \\"|ENV a id:1"#,
            r#"SecRuleUpdateTargetById 1 ENV"#,
            r#"SecAction "id:1,redirect:/%{ENV.HOME}""#,
            r#"SecAction "id:1,redirect:/%{TIMEENV.HOME}""#,
            r#"SecAction "id:1,redirect:/%{ ENV.HOME}""#,
        ] {
            assert!(
                confine(rule, "a").is_err_and(|cause| cause.starts_with("line 1: ")),
                "{rule}"
            );
        }
    }

    #[test]
    fn logs_are_left_out_and_memory_is_kept_apart() {
        let confined = confine("SecDebugLog /tmp/a SecAuditEngine Off\nSecAction initcol:ip=a", "a").unwrap();
        assert_eq!(confined.left_out, ["SecDebugLog"]);
        assert_eq!(
            confined.text,
            "SecWebAppId \"tenant-61\"\nSecAuditEngine Off\nSecAction initcol:ip=a\n"
        );
    }
}
