//! Runs a program on a text, and counts every step.
//!
//! It backtracks, as PCRE does. A match that turns out costly starts a memo of what it has tried, with which a pattern
//! without backreferences or lookarounds takes time in proportion to the text. The count depends on nothing but the
//! pattern and the text, and nothing is kept for a pattern between matches.

use std::cell::RefCell;

use fancy_regex::Assertion;

use super::byte_set::ByteSet;
use super::program::{Instruction, Label, Program, Slot, UNBOUNDED};
use super::{Groups, MatchBudget, TooComplex};

/// Costs, in steps. Looking at one byte in a tight loop is one step.
const INSTRUCTION_COST: usize = 6;
const SETUP_COST: usize = 24;
const MEMO_COST: usize = 3;
/// The steps after which the memo starts, beside a few for each byte of the text. Ordinary matches end before that.
const STEPS_WITHOUT_MEMO: usize = 2048;
/// A memo of more words than this is not kept.
const MAX_MEMO_WORDS: usize = 128 * 1024;
/// A thread keeps room for this many frames, slots and words of the memo between matches.
const KEPT_CAPACITY: usize = 4096;
/// The value of a slot that holds nothing.
const UNSET: u32 = u32::MAX;

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// The memory of a match. All patterns on a thread share it.
#[derive(Default)]
struct Scratch {
    stack: Vec<Frame>,
    slots: Vec<u32>,
    /// A bit for each row and position. It is empty until the memo starts.
    memo: Vec<u64>,
}

/// What to do when the way that is being tried fails.
#[derive(Clone, Copy)]
enum Frame {
    Resume {
        label: Label,
        at: u32,
    },
    /// Goes on after the `Run` or `StepBack` at `label`, from each position from `at` down to `least`.
    GiveBack {
        label: Label,
        at: u32,
        least: u32,
    },
    Restore {
        slot: Slot,
        value: u32,
    },
}

/// Looks for the first match, and hands it to `read`.
pub fn search<T>(
    program: &Program,
    text: &[u8],
    budget: &MatchBudget,
    read: impl FnOnce(&Matcher<'_>) -> T,
) -> Result<Option<T>, TooComplex> {
    // Positions are held in 32 bits.
    if text.len() >= UNSET as usize {
        return Err(TooComplex);
    }
    // The caller may have copied the text, or will copy groups of it.
    budget.spend(SETUP_COST + program.slots / 4 + text.len() / 32)?;
    SCRATCH.with_borrow_mut(|scratch| {
        scratch.slots.resize(program.slots, UNSET);
        let mut matcher = Matcher {
            program,
            text,
            scratch,
            spent: 0,
            limit: budget.left(),
            checkpoint: budget.left().min(STEPS_WITHOUT_MEMO + 4 * text.len()),
        };
        let found = matcher.search().map(|is_match| is_match.then(|| read(&matcher)));
        let paid = budget.spend(matcher.spent);
        scratch.reset();
        paid.and(found)
    })
}

impl Scratch {
    fn reset(&mut self) {
        self.stack.clear();
        self.slots.clear();
        self.memo.clear();
        self.stack.shrink_to(KEPT_CAPACITY);
        self.slots.shrink_to(KEPT_CAPACITY);
        self.memo.shrink_to(KEPT_CAPACITY);
    }
}

pub struct Matcher<'a> {
    program: &'a Program,
    text: &'a [u8],
    scratch: &'a mut Scratch,
    spent: usize,
    limit: usize,
    /// Past this many steps the memo starts. From then on it is the limit.
    checkpoint: usize,
}

impl Matcher<'_> {
    pub fn groups(&self) -> Groups {
        (0..self.program.groups as u32).map(|group| self.group(group)).collect()
    }

    fn group(&self, group: u32) -> Option<std::ops::Range<usize>> {
        let (start, end) = (self.slot(2 * group), self.slot(2 * group + 1));
        // `\K` in a lookahead can put the start after the end.
        (end != UNSET as usize).then_some(start.min(end)..end)
    }

    fn search(&mut self) -> Result<bool, TooComplex> {
        if self.program.is_anchored {
            return self.match_from(0);
        }
        let mut start = 0;
        while start <= self.text.len() {
            start += self.scan(&self.program.first.complement(), start, self.text.len());
            if self.match_from(start)? {
                return Ok(true);
            }
            // A pattern that starts like `.*` has just tried all that it could from anywhere within that run.
            if let Some(&Instruction::Run {
                set, max: UNBOUNDED, ..
            }) = self.program.instructions.first()
            {
                start += self.scan(&self.program.sets[set as usize], start, self.text.len());
            }
            start += 1;
        }
        Ok(false)
    }

    fn match_from(&mut self, start: usize) -> Result<bool, TooComplex> {
        self.scratch.slots[0] = start as u32;
        let (mut label, mut at) = (0, start);
        loop {
            self.spent += INSTRUCTION_COST;
            if self.spent > self.checkpoint {
                self.pass_checkpoint()?;
            }
            let mut next = label + 1;
            let holds = match &self.program.instructions[label as usize] {
                Instruction::Text { bytes, ignore_case } => self.take(bytes, *ignore_case, &mut at),
                Instruction::Byte(set) => {
                    at += 1;
                    let set = &self.program.sets[*set as usize];
                    self.text.get(at - 1).is_some_and(|byte| set.contains(*byte))
                }
                &Instruction::Run { set, min, max, .. } => self.run(label, set, min, max, &mut at),
                Instruction::Switch(cases) => {
                    self.spent += INSTRUCTION_COST;
                    let case = self
                        .text
                        .get(at)
                        .and_then(|byte| cases.binary_search_by_key(byte, |case| case.0).ok());
                    if let Some(case) = case {
                        (next, at) = (cases[case].1, at + 1);
                    }
                    case.is_some()
                }
                &Instruction::Fork(first, second) => {
                    next = first;
                    let is_new = self.is_first_visit(label, at);
                    if is_new {
                        self.push(Frame::Resume {
                            label: second,
                            at: at as u32,
                        });
                    }
                    is_new
                }
                &Instruction::Jump(target) => {
                    next = target;
                    true
                }
                &Instruction::Assert(assertion) => holds_at(assertion, self.text, at),
                &Instruction::Save(slot) => {
                    self.set_slot(slot, at);
                    true
                }
                &Instruction::Capture { group, start } => {
                    self.set_slot(2 * group, self.slot(start));
                    self.set_slot(2 * group + 1, at);
                    true
                }
                &Instruction::Backreference { group, ignore_case } => {
                    let earlier = self.group(group).and_then(|span| self.text.get(span));
                    earlier.is_some_and(|earlier| self.take(earlier, ignore_case, &mut at))
                }
                &Instruction::IsCaptured(group) => self.group(group).is_some(),
                &Instruction::LeaveIfEmpty { start, exit } => {
                    if self.slot(start) == at {
                        next = exit;
                    }
                    true
                }
                &Instruction::BeginAtomic(slot) => {
                    // Setting the slot adds a frame of its own.
                    self.set_slot(slot, self.scratch.stack.len() + 1);
                    true
                }
                &Instruction::EndAtomic(slot) => {
                    self.forget_choices(self.slot(slot));
                    true
                }
                &Instruction::StepBack { min, max } => {
                    let has_room = at >= min as usize;
                    if has_room {
                        let least = at.saturating_sub(max as usize);
                        at -= min as usize;
                        self.offer_back(label, at, least);
                    }
                    has_room
                }
                &Instruction::Rewind(slot) => {
                    at = self.slot(slot);
                    true
                }
                &Instruction::IsAt(slot) => at == self.slot(slot),
                Instruction::Fail => false,
                Instruction::GiveUp => return Err(TooComplex),
                Instruction::Match => {
                    self.scratch.slots[1] = at as u32;
                    return Ok(true);
                }
            };
            if holds {
                label = next;
            } else if let Some(resumed) = self.backtrack() {
                (label, at) = resumed;
            } else {
                return Ok(false);
            }
        }
    }

    /// Undoes everything since the latest open choice, and returns where that goes on.
    fn backtrack(&mut self) -> Option<(Label, usize)> {
        loop {
            match self.scratch.stack.pop()? {
                Frame::Resume { label, at } => return Some((label, at as usize)),
                Frame::Restore { slot, value } => self.scratch.slots[slot as usize] = value,
                Frame::GiveBack { label, at, least } => {
                    if let Some(at) = self.last_promising(label, at as usize, least as usize) {
                        self.offer_back(label, at, least as usize);
                        return Some((label + 1, at));
                    }
                }
            }
        }
    }

    /// The last position from `least` to `most` at which the instruction after `label` may succeed.
    fn last_promising(&mut self, label: Label, most: usize, least: usize) -> Option<usize> {
        let Instruction::Run { next, .. } = self.program.instructions[label as usize] else {
            return Some(most);
        };
        let next = &self.program.sets[next as usize];
        let found = self
            .text
            .get(least..=most)?
            .iter()
            .rposition(|byte| next.contains(*byte));
        self.spent += most - least - found.unwrap_or(0);
        Some(least + found?)
    }

    /// Leaves the positions from `least` to before `at` for later.
    fn offer_back(&mut self, label: Label, at: usize, least: usize) {
        if at > least {
            let (at, least) = (at as u32 - 1, least as u32);
            self.push(Frame::GiveBack { label, at, least });
        }
    }

    fn take(&mut self, wanted: &[u8], ignore_case: bool, at: &mut usize) -> bool {
        let Some(found) = self.text.get(*at..*at + wanted.len()) else {
            return false;
        };
        let differs = |(a, b): (&u8, &u8)| a != b && !(ignore_case && a.eq_ignore_ascii_case(b));
        let difference = wanted.iter().zip(found).position(differs);
        self.spent += 2 * difference.unwrap_or(wanted.len());
        *at += wanted.len();
        difference.is_none()
    }

    fn run(&mut self, label: Label, set: u32, min: u32, max: u32, at: &mut usize) -> bool {
        self.spent += INSTRUCTION_COST;
        let set = &self.program.sets[set as usize];
        let least = at.saturating_add(min as usize);
        if max == UNBOUNDED && !self.scratch.memo.is_empty() {
            // An endless run is the same at a position wherever it began, so it stops where it has been before.
            if *at + self.scan(set, *at, least) < least || !self.is_first_visit(label, least) {
                return false;
            }
            *at = least;
            while self.text.get(*at).is_some_and(|byte| set.contains(*byte)) && self.is_first_visit(label, *at + 1) {
                self.spent += 1;
                *at += 1;
            }
        } else if self.is_first_visit(label, *at) {
            *at += self.scan(set, *at, at.saturating_add(max as usize));
        } else {
            return false;
        }
        self.offer_back(label, *at, least);
        *at >= least
    }

    /// Counts the bytes from `start` on, and before `end`, that are all in the set.
    fn scan(&mut self, set: &ByteSet, start: usize, end: usize) -> usize {
        let bytes = self.text.get(start..end.min(self.text.len())).unwrap_or_default();
        let count = bytes
            .iter()
            .position(|byte| !set.contains(*byte))
            .unwrap_or(bytes.len());
        self.spent += count;
        count
    }

    /// Drops the choices above this height of the stack. What they would have restored still has to be.
    fn forget_choices(&mut self, height: usize) {
        let stack = &mut self.scratch.stack;
        let mut kept = height;
        for at in height..stack.len() {
            self.spent += 2;
            if matches!(stack[at], Frame::Restore { .. }) {
                stack[kept] = stack[at];
                kept += 1;
            }
        }
        stack.truncate(kept);
    }

    fn slot(&self, slot: Slot) -> usize {
        self.scratch.slots[slot as usize] as usize
    }

    fn set_slot(&mut self, slot: Slot, value: usize) {
        let value = std::mem::replace(&mut self.scratch.slots[slot as usize], value as u32);
        self.push(Frame::Restore { slot, value });
    }

    /// Pays for taking the frame off again too. That cost also bounds the stack.
    fn push(&mut self, frame: Frame) {
        self.spent += INSTRUCTION_COST;
        self.scratch.stack.push(frame);
    }

    /// Notes that the instruction is tried at this position. Returns false if the memo says that it has been before.
    fn is_first_visit(&mut self, label: Label, at: usize) -> bool {
        if self.scratch.memo.is_empty() {
            return true;
        }
        self.spent += MEMO_COST;
        let Some(Some(row)) = self.program.memo_rows.get(label as usize) else {
            return true;
        };
        if row.round.is_some_and(|start| self.slot(start) == at) {
            return true;
        }
        let bit = row.index as usize * (self.text.len() + 1) + at;
        let word = &mut self.scratch.memo[bit / 64];
        let is_new = *word >> (bit % 64) & 1 == 0;
        *word |= 1 << (bit % 64);
        is_new
    }

    /// Gives up at the limit. Before it, starts the memo.
    #[cold]
    fn pass_checkpoint(&mut self) -> Result<(), TooComplex> {
        if self.spent > self.limit {
            return Err(TooComplex);
        }
        self.checkpoint = self.limit;
        let words = self
            .program
            .memo_row_count
            .saturating_mul(self.text.len() + 1)
            .div_ceil(64);
        if words <= MAX_MEMO_WORDS && self.spent + 2 * words < self.limit {
            self.spent += 2 * words;
            self.scratch.memo.resize(words, 0);
        }
        Ok(())
    }
}

/// Tests an anchor or a boundary as PCRE does.
fn holds_at(assertion: Assertion, text: &[u8], at: usize) -> bool {
    let (before, after) = (at.checked_sub(1).and_then(|at| text.get(at)), text.get(at));
    let is_word = |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    match assertion {
        Assertion::StartText => before.is_none(),
        Assertion::EndText => after.is_none(),
        // `$` and `\Z` also match before a final newline, which `%0A` can put in a path.
        Assertion::EndTextIgnoreTrailingNewlines { .. } => matches!(text.get(at..), Some(b"" | b"\n")),
        Assertion::StartLine { .. } | Assertion::StartLineOniguruma { .. } => {
            before.is_none() || (before == Some(&b'\n') && after.is_some())
        }
        Assertion::EndLine { .. } => after.is_none_or(|byte| *byte == b'\n'),
        Assertion::WordBoundary => is_word(before) != is_word(after),
        Assertion::NotWordBoundary => is_word(before) == is_word(after),
        Assertion::LeftWordBoundary => !is_word(before) && is_word(after),
        Assertion::RightWordBoundary => is_word(before) && !is_word(after),
        Assertion::LeftWordHalfBoundary => !is_word(before),
        Assertion::RightWordHalfBoundary => !is_word(after),
    }
}

/// Matches with a memo that starts after `steps`, which the short texts of tests would never reach.
#[cfg(test)]
pub fn groups_with_memo(program: &Program, text: &[u8], steps: usize) -> Result<Option<Groups>, TooComplex> {
    let mut matcher = Matcher {
        program,
        text,
        scratch: &mut Scratch {
            slots: vec![UNSET; program.slots],
            ..Scratch::default()
        },
        spent: 0,
        limit: MatchBudget::default().left(),
        checkpoint: steps,
    };
    Ok(matcher.search()?.then(|| matcher.groups()))
}
