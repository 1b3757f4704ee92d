//! The one piece of Lua that is recognised: oauth2-proxy's block that passes on the later parts of a session cookie.
//!
//! It exists because nginx joins an auth server's cookies with commas. Here each is a header of its own, so the block
//! has nothing left to do. No Lua runs.

use std::sync::LazyLock;

use regex::Regex;

use super::compiler::{Compiler, Outcome, Problem};
use super::directives::{LEVELS_AND_IF, Row, row};
use super::syntax::Directive;
use super::unavailable::{NO_CODE, WITHOUT_CODE};
use crate::script::variable::Variable;

pub(super) const ROWS: &[Row] = &[
    row("access_by_lua_block", LEVELS_AND_IF, 0..=0, |compiler, directive| {
        recognise(compiler, &directive.lua)
    })
    .with_block(),
    row("access_by_lua", LEVELS_AND_IF, 1..=1, |compiler, directive| {
        recognise(compiler, &directive.args[0])
    }),
];

/// White space and comments. A comment in long brackets may have code after it, and is not taken.
const GAP: &str = r"(?:\s|--(?:[^\[\r\n][^\r\n]*)?(?:[\r\n]|$))*";
/// The statement for one part, in which each space stands for a [`GAP`].
const STATEMENT: &str = concat!(
    r#"^ if \(? ngx \. var \. (?<tested>\w+) ~= (?:""|'') \)? then "#,
    r#"ngx \. header \[ ["'](?i:set-cookie)["'] \] = ["'](?<cookie>[\w.-]+)=["'] "#,
    r#"\.\. ngx \. var \. (?<value>\w+) "#,
    r#"\.\. ngx \. var \. (?<all>\w+) : match \( ["']\(;[\x20\w=.*]*\)["'] \) ;? end\b ;? "#,
);

static PART: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| Regex::new(&STATEMENT.replace(' ', GAP)));

fn recognise(compiler: &mut Compiler<'_>, mut lua: &str) -> Outcome {
    let other_code = || Problem::Unavailable(NO_CODE.into(), WITHOUT_CODE.into());
    let pattern = PART.as_ref().map_err(|_| other_code())?;
    // Such a snippet passes no cookie on but through the Lua.
    let sends_cookies = |each: &Directive| {
        each.name == "add_header"
            && each
                .args
                .first()
                .is_some_and(|name| name.eq_ignore_ascii_case("set-cookie"))
    };
    if any(compiler.all, &|each| each.name == "auth_request") && !any(compiler.all, &sends_cookies) {
        let fix =
            "pass all cookies on with auth_request_set $all $upstream_http_set_cookie and add_header Set-Cookie $all";
        return Err(Problem::Unavailable(NO_CODE.into(), fix.into()));
    }
    loop {
        let part = pattern.captures(lua).ok_or_else(other_code)?;
        let source = |group| source_of(&part[group], compiler.all);
        let Some(Variable::UpstreamCookie(read)) = source("value") else {
            return Err(other_code());
        };
        let has_attributes =
            &part["all"] == "auth_cookie" || source("all") == Some(Variable::named("upstream_http_set_cookie"));
        if part["tested"] != part["value"] || !has_attributes {
            return Err(other_code());
        }
        let written = &part["cookie"];
        if !written.eq_ignore_ascii_case(&read) {
            let cause =
                format!("the auth server's cookie {read} is passed on under its own name, and not as {written}");
            compiler.note(cause, "give the cookie the same name in both places")?;
        }
        lua = &lua[part[0].len()..];
        if lua.is_empty() {
            return Ok(());
        }
    }
}

/// The variable of the auth response that an `auth_request_set` among these directives gives to `name`.
fn source_of(name: &str, directives: &[Directive]) -> Option<Variable> {
    directives.iter().find_map(|directive| match &directive.args[..] {
        [target, value]
            if directive.name == "auth_request_set" && target.strip_prefix('$')?.eq_ignore_ascii_case(name) =>
        {
            Some(Variable::named(value.strip_prefix('$')?.trim_matches(['{', '}'])))
        }
        _ => source_of(name, directive.block.as_ref()?),
    })
}

/// Whether a directive at any depth passes the test.
fn any(directives: &[Directive], test: &dyn Fn(&Directive) -> bool) -> bool {
    directives
        .iter()
        .any(|each| test(each) || each.block.as_ref().is_some_and(|block| any(block, test)))
}
