//! Random text from `grammar.txt`.

use std::collections::HashMap;

use fastrand::Rng;

pub struct Grammar {
    sections: HashMap<&'static str, Vec<&'static str>>,
    pub random: Rng,
}

impl Grammar {
    pub fn new(seed: u64) -> Self {
        let section = |text: &'static str| {
            let (name, lines) = text.split_once("]\n").unwrap();
            let lines = lines.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
            (name, lines.map(|line| if line == "''" { "" } else { line }).collect())
        };
        let text = std::fs::read_to_string("e2e/snippets/differential/grammar.txt")
            .unwrap()
            .leak();
        let sections = text.split("\n[").skip(1).map(section).collect();
        Self {
            sections,
            random: Rng::with_seed(seed),
        }
    }

    pub fn one(&mut self, section: &str) -> String {
        let line = *self.random.choice(&self.sections[section]).unwrap();
        self.expand(line)
    }

    pub fn several(&mut self, section: &str) -> Vec<String> {
        let mut lines = self.sections[section].clone();
        self.random.shuffle(&mut lines);
        lines.truncate(self.random.usize(..=5));
        lines.into_iter().map(|line| self.expand(line)).collect()
    }

    fn expand(&mut self, line: &str) -> String {
        let mut pieces = line.split("@(");
        let mut text = pieces.next().unwrap().to_owned();
        for (name, after) in pieces.map(|piece| piece.split_once(')').unwrap()) {
            text += &match name.strip_suffix('*') {
                Some(name) => self.several(name).join(" "),
                None => self.one(name),
            };
            text += after;
        }
        text
    }
}
