//! Path normalisation, on which routing and guards rest.

use tidegate::fuzzing::{escape_path, normalise};

pub fn check_path(typed: &[u8]) {
    // HTTP's parser lets no raw NUL through.
    if typed.contains(&0) {
        return;
    }
    let normal = normalise(typed).ok();
    assert_eq!(normal.as_deref(), plainly(typed).as_deref());
    let Some(normal) = normal else { return };
    let mut escaped = Vec::new();
    escape_path(&normal, &mut escaped);
    assert!(
        escaped
            .iter()
            .all(|byte| byte.is_ascii_graphic() && !b"?#".contains(byte))
    );
    assert_eq!(
        normalise(&escaped).ok(),
        Some(normal),
        "a backend would read another path than the guards did"
    );
}

/// The same rules, with no fast path and no library.
fn plainly(typed: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = typed.strip_prefix(b"/")?.iter().copied();
    let mut decoded = Vec::new();
    while let Some(byte) = bytes.next() {
        let mut digit = || char::from(bytes.next()?).to_digit(16);
        decoded.push(if byte == b'%' {
            (digit()? * 16 + digit()?) as u8
        } else {
            byte
        });
    }
    let segments: Vec<_> = decoded.split(|byte| *byte == b'/').collect();
    let mut kept = Vec::new();
    for segment in &segments {
        match *segment {
            b"" | b"." => {}
            b".." => drop(kept.pop()?),
            name => kept.push(name),
        }
    }
    if matches!(*segments.last()?, b"" | b"." | b"..") {
        kept.push(b"");
    }
    (!decoded.contains(&0)).then(|| [b"/".to_vec(), kept.join(&b'/')].concat())
}
