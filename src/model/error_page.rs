//! nginx's `error_page`.

use http::{Method, header};

use super::exchange::Exchange;
use super::route::{ErrorAnswer, ErrorHandler};
use super::script::Halt;

/// nginx's own codes for a header that is too large and for faults of TLS go out as 400.
pub fn on_the_wire(status: u16) -> u16 {
    if (494..=497).contains(&status) { 400 } else { status }
}

impl Exchange {
    /// Routes the request to the page that takes `halt`, and returns how its script ended. `None` when there is no
    /// such page; an error within an error page gets the built-in one, with its own status.
    pub fn enter_error_page(&mut self, halt: &Halt) -> Option<Result<(), Halt>> {
        let (Halt::Status(status) | Halt::Redirect(status, _)) = *halt else { return None };
        self.forced_status = None;
        let route = self.route.clone();
        let page = route.error_page(status).filter(|_| self.error_status.is_none())?;
        self.error_status = Some(status);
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
                    let is_redirect = |status: &u16| matches!(status, 301..=303 | 307 | 308);
                    let fixed = self.forced_status.filter(|_| matches!(page.answer, ErrorAnswer::Fixed(_)));
                    Err(Halt::Redirect(fixed.filter(is_redirect).unwrap_or(302), url))
                }
            },
        })
    }

    /// Asks for another path of the same host with a GET and no body, through every phase again.
    pub fn get_instead(&mut self, target: &[u8]) -> Result<(), Halt> {
        if self.method != Method::HEAD {
            self.method = Method::GET;
        }
        self.headers.remove(header::CONTENT_LENGTH);
        self.drops_body = true;
        self.redirect_to(target)
    }
}
