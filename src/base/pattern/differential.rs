//! Seeded patterns and texts, compared with the PCRE2 library. `PATTERN_SEEDS=100000` makes a long run.
//!
//! What PCRE's versions read differently is left out: `{,n}`, spaces in braces, a hyphen beside `\d` in a class, and a
//! lookbehind of varying length.

use fastrand::Rng;

use super::{Groups, MatchBudget, Pattern, matcher};

#[rustfmt::skip]
const ATOMS: &[&str] = &[
    "a", "a", "a", "b", "b", "A", "k", "/", "/", ".", ".", "é", "-", " ", "#", "]", "}", "{a}", "\n", r"\n", r"\r", r"\.",
    r"\ ", r"\<", r"\é", r"\d", r"\D", r"\w", r"\W", r"\s", r"\S", r"\h", r"\H", r"\v", r"\V", r"\N", r"\R",
    r"\x41", r"\xa", r"\xe9", r"\x{61}", r"\012", r"\141", r"\o{57}", r"\cj", r"\e", r"\Qa.\E", r"\Qé$\E",
];
const ANCHORS: &[&str] = &[
    "^", "^", "$", "$", "$", r"\A", r"\Z", r"\z", r"\b", r"\B", r"\G", "[[:<:]]", "[[:>:]]",
];
const FLAGS: &[&str] = &["i", "-i", "m", "s", "U", "x", "xx", "ms-i", ""];
#[rustfmt::skip]
const MEMBERS: &[&str] = &[
    "a", "b", "A", "a-z", "A-a", "+--", "/", "$", "a^", "[a", " a", "&&", "~~", "é", r"\]", r"\-", r"\n", r"\b", r"\12", r"\8",
    r"\d", r"\W", r"\S", r"\h", r"\H", r"\v", r"\x80-\xff", r"\Q]^\E", "[:alpha:]", "[:^lower:]", "[:upper:]", "[:space:]",
    "[:punct:]", "[:^print:]",
];
const QUANTIFIERS: &[&str] = &["*", "*", "+", "+", "?", "?", "{2}", "{0,2}", "{1,2}", "{2,}"];
const LOOKBEHINDS: &[&str] = &[
    "(?<=a)",
    "(?<!a)",
    r"(?<=\n|^)",
    r"(?<![/\n]b)",
    "(?<=a$)",
    "(?<=(.))",
    r"(?<!\ba|é)",
];
/// Pieces that are joined with no regard for the grammar.
#[rustfmt::skip]
const SCRAPS: &[&str] = &[
    "a", "b", "A", "1", "0", "8", "é", " ", "\n", "#", "-", ":", "^", "$", ".", "|", "*", "+", "?", "(", ")", ")", "[", "[",
    "]", "]", "{", "}", "{2}", "\\", "\\", "x", "c", r"\Q", r"\E", "(?#", "(?x)", "(?xx)", "(?i)", "(?:", "[:alpha:]", "(a)",
];
#[rustfmt::skip]
const TEXT: &[&[u8]] = &[
    b"a", b"a", b"a", b"a", b"b", b"b", b"A", b"B", b"K", b"/", b"/", b"\n", b"\n", b"\r", b" ", b"1", b"-", b".", b"]", b"#",
    b"\x0b", b"\x85", b"\xa0", b"\xc3\xa9", b"\xc3\x89", b"\xe9", b"\xe2\x84\xaa",
];

struct Generator {
    random: Rng,
    /// The groups that have been closed.
    groups: usize,
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn some_of(&mut self, choices: &[&str], most: usize) -> String {
        (0..self.random.usize(1..=most)).map(|_| self.pick(choices)).collect()
    }

    fn pattern(&mut self, depth: usize) -> String {
        let branches = self.pick(&[1, 1, 1, 2, 2, 3]);
        (0..branches)
            .map(|_| self.sequence(depth))
            .collect::<Vec<_>>()
            .join("|")
    }

    fn sequence(&mut self, depth: usize) -> String {
        (0..self.pick(&[0, 1, 1, 2, 2, 2, 3, 3, 4]))
            .map(|_| self.piece(depth))
            .collect()
    }

    fn piece(&mut self, depth: usize) -> String {
        let atom = match self.random.usize(..if depth == 0 { 14 } else { 21 }) {
            0..3 => return self.pick(ANCHORS).into(),
            3 => return format!("(?{})", self.pick(FLAGS)),
            4 => self.pick(LOOKBEHINDS).into(),
            5 | 6 => format!(
                "{}{}{}",
                self.pick(&["[", "[", "[^", "[]", "[^-"]),
                self.some_of(MEMBERS, 3),
                "]"
            ),
            7 if self.groups > 0 => self.pick(&[r"\1", r"\g1", r"\g{-1}", r"\k<g1>", "(?P=g1)"]).into(),
            7..14 => self.pick(ATOMS).into(),
            14..17 => {
                let body = self.pattern(depth - 1);
                self.groups += 1;
                if self.random.bool() {
                    format!("({body})")
                } else {
                    format!("(?<g{}>{body})", self.groups)
                }
            }
            17 => format!("(?{}:{})", self.pick(FLAGS), self.pattern(depth - 1)),
            18 | 19 => format!("(?{}{})", self.pick(&[":", "=", "!", ">"]), self.pattern(depth - 1)),
            _ => {
                let condition = self.pick(&["1", "<g1>", "g1", "-1"]);
                format!(
                    "(?({condition}){}|{})",
                    self.sequence(depth - 1),
                    self.sequence(depth - 1)
                )
            }
        };
        if self.random.usize(..3) > 0 {
            return atom;
        }
        format!(
            "{atom}{}{}",
            self.pick(QUANTIFIERS),
            self.pick(&["", "", "", "", "?", "+"])
        )
    }

    fn text(&mut self) -> Vec<u8> {
        let mut text: Vec<u8> = (0..self.random.usize(..6))
            .flat_map(|_| self.pick(TEXT))
            .copied()
            .collect();
        text.extend_from_slice(self.pick(&["", "", "\n"]).as_bytes());
        text
    }
}

fn groups_by_pcre(pcre: &pcre2::bytes::Regex, text: &[u8]) -> Option<Groups> {
    let mut spans = pcre.capture_locations();
    pcre.captures_read(&mut spans, text).unwrap()?;
    Some(
        (0..spans.len())
            .map(|index| spans.get(index).map(|(start, end)| start..end))
            .collect(),
    )
}

/// Returns how many texts matched, or the first difference.
fn compare(source: &str, generator: &mut Generator) -> Result<usize, String> {
    let ignore_case = generator.random.bool();
    // PCRE's own short cuts have faults that differ from one version to the next.
    let plain = format!("(*NO_AUTO_POSSESS)(*NO_START_OPT)(*NO_DOTSTAR_ANCHOR){source}");
    let Ok(pcre) = pcre2::bytes::RegexBuilder::new().caseless(ignore_case).build(&plain) else {
        return Ok(0);
    };
    let pattern = match Pattern::new(source, ignore_case) {
        Ok(pattern) => pattern,
        // Such as `(?:)*` and `(?=a)+`, which mean nothing.
        Err(error) if error.contains("Target of repeat operator is invalid") => return Ok(0),
        Err(error) => return Err(error),
    };
    let names = pcre
        .capture_names()
        .iter()
        .enumerate()
        .filter_map(|(number, name)| Some((number, name.as_deref()?)));
    assert!(pattern.names().eq(names), "{pattern:?}");
    let mut matches = 0;
    for _ in 0..24 {
        let text = generator.text();
        let expected = groups_by_pcre(&pcre, &text);
        let budget = MatchBudget::default();
        let found = (
            pattern.is_match(&text, &budget),
            pattern.groups(&text, &budget),
            matcher::groups_with_memo(&pattern.0.program, &text, generator.random.usize(..100)),
        );
        if found != (Ok(expected.is_some()), Ok(expected.clone()), Ok(expected.clone())) {
            let text = text.escape_ascii();
            return Err(format!(
                "{source:?} (ignoring case: {ignore_case}) on \"{text}\": {found:?}, not {expected:?}"
            ));
        }
        if expected.is_some() {
            assert!(text.to_ascii_lowercase().starts_with(pattern.lead()), "{pattern:?}");
            matches += 1;
        }
    }
    Ok(matches)
}

fn compare_seeds(source: impl Fn(&mut Generator) -> String) {
    let seeds = std::env::var("PATTERN_SEEDS").map_or(1500, |count| count.parse().unwrap());
    let (mut matches, mut differences) = (0, Vec::new());
    for seed in 0..seeds {
        let mut generator = Generator {
            random: Rng::with_seed(seed as u64),
            groups: 0,
        };
        match compare(&source(&mut generator), &mut generator) {
            Ok(count) => matches += count,
            Err(difference) => differences.push(difference),
        }
    }
    differences.sort_by_key(String::len);
    let shortest = differences[..differences.len().min(30)].join("\n");
    assert!(
        differences.is_empty(),
        "{} patterns differ, such as:\n{shortest}",
        differences.len()
    );
    assert!(
        (seeds..seeds * 20).contains(&matches),
        "{matches} of {} texts matched",
        seeds * 24
    );
}

#[test]
fn well_formed_patterns_match_and_capture_as_in_pcre() {
    compare_seeds(|generator| {
        let depth = generator.pick(&[1, 1, 2]);
        format!(
            "{}{}",
            generator.pick(&["", "", "^", "(?m)", "(?s)"]),
            generator.pattern(depth)
        )
    });
}

#[test]
fn scraps_of_syntax_are_read_as_in_pcre() {
    compare_seeds(|generator| generator.some_of(SCRAPS, 7));
}

#[test]
fn lists_of_words_match_and_capture_as_in_pcre() {
    const PIECES: &[&str] = &[
        "a", "a", "a", "A", "b", "b", "/", "é", "(a)", "a?", ".", "(?i)", "(?-i)", "$",
    ];
    compare_seeds(|generator| {
        let words: Vec<_> = (0..generator.random.usize(4..30))
            .map(|_| generator.some_of(PIECES, 5))
            .collect();
        format!("({}){}", words.join("|"), generator.pick(&["", "$", "b", "+$"]))
    });
}
