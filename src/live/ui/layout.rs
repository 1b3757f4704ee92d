//! What the views have in common: the frame, the search and the pages of a long list.

use std::collections::BTreeMap;

use maud::{DOCTYPE, Markup, html};

use super::sample::Sample;
use crate::live::state::Finding;

const ROWS_PER_PAGE: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum View {
    Overview,
    Routes,
    Certificates,
    Answers,
    Explain,
}

/// Each view, the last part of its path, and its title.
const VIEWS: [(View, &str, &str); 5] = [
    (View::Overview, "", "Overview"),
    (View::Routes, "routes", "Routes"),
    (View::Certificates, "certificates", "Certificates"),
    (View::Answers, "answers", "Own answers"),
    (View::Explain, "explain", "Explain"),
];

impl View {
    pub fn named(name: &str) -> Option<Self> {
        VIEWS.iter().find(|(_, path, _)| *path == name).map(|(view, ..)| *view)
    }
}

/// The query of a view's URL, which holds all of its state.
#[derive(Clone)]
pub struct Query(BTreeMap<String, String>);

impl Query {
    pub fn parse(text: &str) -> Self {
        Self(form_urlencoded::parse(text.as_bytes()).into_owned().collect())
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", |value| value.trim())
    }

    pub fn encoded(&self) -> String {
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(&self.0)
            .finish()
    }

    /// A test of whether each word of the search is in one of a row's texts, in any letter case.
    pub fn matcher(&self) -> impl Fn(&[&str]) -> bool + use<> {
        let words: Vec<_> = self.get("q").split_whitespace().map(str::to_lowercase).collect();
        move |texts| {
            words.is_empty() || {
                let text = texts.join("\n").to_lowercase();
                words.iter().all(|word| text.contains(word))
            }
        }
    }

    fn on_page(&self, number: usize) -> String {
        let mut query = self.clone();
        query.0.insert("page".into(), number.to_string());
        format!("?{}", query.encoded())
    }
}

/// A link to a view, with one value in its query.
pub fn link(view: &str, name: &str, value: &str) -> String {
    format!("{view}?{}", Query([(name.into(), value.into())].into()).encoded())
}

pub struct Frame<'a> {
    pub view: View,
    pub install: String,
    pub sample: &'a Sample,
    /// Why there is no newer sample.
    pub failure: Option<String>,
}

impl Frame<'_> {
    /// The script replaces `main`, so what the user types is outside of that.
    pub fn around(&self, form: Option<Markup>, content: Markup) -> Markup {
        let title = VIEWS
            .iter()
            .find(|(view, ..)| *view == self.view)
            .map_or("", |(_, _, title)| title);
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (title) " · tidegate" }
                    link rel="icon" href="data:,";
                    link rel="stylesheet" href="page.css";
                    script src="page.js" defer {}
                }
                body {
                    header {
                        h1 { "tidegate" }
                        small { (self.install) }
                    }
                    nav aria-label="Views" {
                        @for (view, path, title) in VIEWS {
                            a href={ "./" (path) } aria-current=[(view == self.view).then_some("page")] { (title) }
                        }
                    }
                    p #offline .closed role="alert" hidden { b { "The command tidegate ui has stopped." } " This is what it last showed." }
                    @if let Some(form) = form { (form) }
                    main data-refresh[self.view != View::Explain] {
                        @if let Some(failure) = &self.failure {
                            p .closed role="alert" { b { "No replica answers. " } (failure) }
                        }
                        (content)
                        footer { small { "As of " (self.sample.time.strftime("%F %T UTC").to_string()) } }
                    }
                }
            }
        }
    }
}

pub fn search(query: &Query, more: Option<Markup>) -> Markup {
    html! {
        form role="search" {
            label .grow { "Search " input type="search" name="q" value=(query.get("q")) placeholder="Press / to type" autocomplete="off"; }
            @if let Some(more) = more { (more) }
        }
    }
}

/// One page of a list as a table. `nothing` is said when there are no rows and no search.
pub fn table<T>(query: &Query, headings: &[&str], rows: &[T], nothing: &str, row: impl Fn(&T) -> Markup) -> Markup {
    let pages = rows.len().div_ceil(ROWS_PER_PAGE).max(1);
    let page = query.get("page").parse().unwrap_or(1).clamp(1, pages);
    let first = (page - 1) * ROWS_PER_PAGE;
    let shown = &rows[first..rows.len().min(first + ROWS_PER_PAGE)];
    let is_searched = !query.get("q").is_empty() || !query.get("show").is_empty();
    html! {
        @if rows.is_empty() {
            p .empty { @if is_searched { "Nothing matches." } @else { (nothing) } }
        } @else {
            p .pages {
                span #count { (first + 1) " to " (first + shown.len()) " of " (rows.len()) }
                @if page > 1 { a href=(query.on_page(page - 1)) rel="prev" { "Previous" } }
                @if page < pages { a href=(query.on_page(page + 1)) rel="next" { "Next" } }
            }
            table {
                (head(headings))
                @for each in shown { tbody { (row(each)) } }
            }
        }
    }
}

pub fn head(headings: &[&str]) -> Markup {
    html! { thead { tr { @for heading in headings { th scope="col" { (heading) } } } } }
}

/// As the report shows them.
pub fn findings(findings: &[Finding]) -> Markup {
    html! {
        dl {
            @for finding in findings {
                dt class=(finding.level) { (finding.level) }
                dd {
                    samp { (finding.subject) }
                    p { (finding.cause) }
                    @if !finding.fix.is_empty() { p { i { "Fix:" } " " (finding.fix) } }
                }
            }
        }
    }
}
