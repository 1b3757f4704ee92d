//! The names in an HTTP/1 head that are not spelled as the proxy would spell them, with each word capitalised.

/// The names, each followed by a colon. Most heads have none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Spellings(Vec<u8>);

impl Spellings {
    pub fn note(&mut self, name: &[u8]) {
        if !is_capitalised(name) {
            self.0.extend_from_slice(name);
            self.0.push(b':');
        }
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split(|byte| *byte == b':').filter(|name| !name.is_empty())
    }

    /// Spells the names in header lines as they were noted.
    pub fn apply(&self, lines: &mut [u8]) {
        if self.is_empty() {
            return;
        }
        let names = smallvec::SmallVec::<[&[u8]; 16]>::from_iter(self.names());
        for line in lines.split_mut(|byte| *byte == b'\n') {
            let end = memchr::memchr(b':', line).unwrap_or(0);
            if let Some(name) = names.iter().find(|name| name.eq_ignore_ascii_case(&line[..end])) {
                line[..end].copy_from_slice(name);
            }
        }
    }
}

fn is_capitalised(name: &[u8]) -> bool {
    let mut starts_word = true;
    name.iter().all(|byte| {
        let is_usual = if starts_word {
            !byte.is_ascii_lowercase()
        } else {
            !byte.is_ascii_uppercase()
        };
        starts_word = *byte == b'-';
        is_usual
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_that_were_noted_change() {
        let mut spellings = Spellings::default();
        for name in ["Accept-Language", "X-B3-Id", "SOAPAction", "x-api-key"] {
            spellings.note(name.as_bytes());
        }
        assert_eq!(spellings.names().count(), 2);
        let mut lines = *b"Soapaction: X-Api-Key: a\r\nX-Api-Key-Id: 1\r\nX-Api-Key: 2\r\nX-Api-Key: 3\r\n";
        spellings.apply(&mut lines);
        assert_eq!(
            &lines,
            b"SOAPAction: X-Api-Key: a\r\nX-Api-Key-Id: 1\r\nx-api-key: 2\r\nx-api-key: 3\r\n"
        );
    }
}
