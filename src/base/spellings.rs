//! The names in an HTTP/1 head that are not spelled as the proxy would spell them, with each word capitalised.

use smallvec::SmallVec;

/// The names, each followed by a colon. Most heads have none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Spellings(Vec<u8>);

impl Spellings {
    /// Those of a head with these names. If one line of a name is unusual, all its lines are noted, in their order.
    pub fn of<'a>(names: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        let unusual = SmallVec::<[&[u8]; 16]>::from_iter(names.clone().filter(|name| !is_usual(name)));
        let mut spellings = Self::default();
        for name in names.filter(|name| unusual.iter().any(|each| each.eq_ignore_ascii_case(name))) {
            spellings.note(name);
        }
        spellings
    }

    /// Adds a name, whatever its spelling.
    pub fn note(&mut self, name: &[u8]) {
        self.0.extend_from_slice(name);
        self.0.push(b':');
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.0.split(|byte| *byte == b':').filter(|name| !name.is_empty())
    }

    /// Spells the names in header lines as they were noted.
    pub fn apply(&self, lines: &mut [u8]) {
        if self.is_empty() {
            return;
        }
        let mut names = SmallVec::<[&[u8]; 16]>::from_iter(self.names());
        for line in lines.split_mut(|byte| *byte == b'\n') {
            let end = memchr::memchr(b':', line).unwrap_or(0);
            if let Some(at) = names.iter().position(|name| name.eq_ignore_ascii_case(&line[..end])) {
                line[..end].copy_from_slice(names.remove(at));
            }
        }
    }
}

/// The proxy writes `Sec-WebSocket-`, so the capitalised form of that is not usual.
fn is_usual(name: &[u8]) -> bool {
    is_capitalised(name) && !name.starts_with(b"Sec-Websocket-")
}

fn is_capitalised(name: &[u8]) -> bool {
    let mut starts_word = true;
    name.iter().all(|byte| {
        let fits = if starts_word {
            !byte.is_ascii_lowercase()
        } else {
            !byte.is_ascii_uppercase()
        };
        starts_word = *byte == b'-';
        fits
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(names: &[&str]) -> Spellings {
        Spellings::of(names.iter().map(|name| name.as_bytes()))
    }

    #[test]
    fn only_the_names_that_were_noted_change() {
        let spellings = of(&["Accept-Language", "X-B3-Id", "SOAPAction", "x-api-key", "x-api-key"]);
        assert_eq!(spellings.names().count(), 3);
        let mut lines = *b"Soapaction: X-Api-Key: a\r\nX-Api-Key-Id: 1\r\nX-Api-Key: 2\r\nX-Api-Key: 3\r\n";
        spellings.apply(&mut lines);
        assert_eq!(
            &lines,
            b"SOAPAction: X-Api-Key: a\r\nX-Api-Key-Id: 1\r\nx-api-key: 2\r\nx-api-key: 3\r\n"
        );
    }
}
