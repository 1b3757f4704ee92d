//! The view that explains a URL. A replica works it out, and sends nothing.

use maud::{Markup, html};

use super::layout::Query;
use crate::live::Fleet;
use crate::live::state::EXPLAIN_PATH;
use crate::report::explain::{Request, Row};

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

pub fn form(query: &Query) -> Markup {
    html! {
        form {
            label { "Method "
                select name="method" { @for method in METHODS { option selected[query.get("method") == method] { (method) } } }
            }
            label .grow { "URL " input name="url" value=(query.get("url")) placeholder="https://shop.example.com/cart" required autofocus; }
            label { "Client " input name="from" size="14" value=(query.get("from")) placeholder=(Request::USUAL_CLIENT.to_string()); }
            label { "Gateway " input name="gateway" size="14" value=(query.get("gateway")) placeholder="any"; }
            button { "Explain" }
        }
    }
}

pub async fn render(fleet: &Fleet, query: &Query) -> Markup {
    if query.get("url").is_empty() {
        return html! { p .empty { "Type a URL to see what would become of a request for it. Nothing is sent." } };
    }
    match ask(fleet, query).await {
        Err(cause) => html! { p .closed role="alert" { b { "This cannot be explained: " } (cause) } },
        Ok((replica, sections)) => html! {
            @for section in sections {
                dl .steps { @for (label, text) in section { dt { (label) } dd { (text) } } }
            }
            p { small { "As " (replica) " serves it. The command " code { "tidegate explain" } " also shows headers and settings." } }
        },
    }
}

/// Asks the ready replicas in turn, until one answers. Returns its name too.
async fn ask(fleet: &Fleet, query: &Query) -> Result<(String, Vec<Vec<Row>>), String> {
    let target = format!("{EXPLAIN_PATH}?{}", query.encoded());
    let mut failure = "no replica is ready".to_owned();
    let ready = fleet
        .members
        .iter()
        .filter(|(_, status)| status.as_ref().is_ok_and(|status| status.unready.is_none()));
    for (replica, _) in ready {
        match replica.get_json::<Result<_, String>>(&target).await {
            Ok(explained) => return Ok((replica.name(), explained?)),
            Err(error) => failure = format!("{error:#}"),
        }
    }
    Err(failure)
}
