//! nginx's `error_page`.

use http::{Method, header};

use super::exchange::Exchange;
use super::local_reply::{Content, LocalReply, on_the_wire};
use super::trail::Decision;
use crate::model::reason::Reason;
use crate::model::route::{ErrorAnswer, ErrorHandler};

impl Exchange {
    /// Routes the request to the page that takes `reply`, and returns how its script ended. `None` when there is no
    /// such page; an error within an error page gets the built-in one, with its own status, unless
    /// `recursive_error_pages` is on.
    pub fn enter_error_page(&mut self, reply: &LocalReply) -> Option<Result<(), LocalReply>> {
        if matches!(reply.content, Content::Text(_)) {
            return None;
        }
        let status = reply.status;
        self.forced_status = None;
        if self.is_last_error_page || (self.error_status.is_some() && reply.reason == Reason::TooManyRewrites) {
            return None;
        }
        let route = self.route.clone();
        let page = route.error_page(status)?;
        let is_nested = self.error_status.replace(status).is_some();
        self.is_last_error_page = !route.recursive_error_pages;
        // Pages of the proxy's own count no redirect, and could lead to each other for ever.
        self.is_last_error_page |= is_nested && matches!(page.handler, ErrorHandler::Route(_));
        self.record(|_| Decision::ErrorPage(status));
        self.end_try();
        self.forced_status = match page.answer {
            ErrorAnswer::OfTheError => Some(on_the_wire(status)),
            ErrorAnswer::OfThePage => None,
            ErrorAnswer::Fixed(status) => Some(status).filter(|status| *status >= 200),
        };
        Some(match &page.handler {
            ErrorHandler::Route(handler) => {
                self.enter(handler);
                self.run_route()
            }
            ErrorHandler::Uri(uri) => match uri.render(self).into_owned() {
                path if path.starts_with(b"/") => self.get_instead(&path),
                name if name.starts_with(b"@") => self.enter_named(&name),
                url => {
                    let status = match page.answer {
                        ErrorAnswer::Fixed(status @ (301..=303 | 307 | 308)) => status,
                        _ => 302,
                    };
                    Err(LocalReply::redirect(Reason::ErrorPageRedirect, status, url))
                }
            },
        })
    }

    /// Asks for another path of the same host with a GET and no body, through every phase again.
    pub fn get_instead(&mut self, target: &[u8]) -> Result<(), LocalReply> {
        if self.method != Method::HEAD {
            self.method = Method::GET;
        }
        self.headers.remove(header::CONTENT_LENGTH);
        self.drops_body = true;
        self.redirect_to(target)
    }
}
