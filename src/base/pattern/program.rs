//! A compiled pattern: instructions for the matcher.

use fancy_regex::Assertion;

use super::byte_set::ByteSet;

/// The index of an instruction.
pub type Label = u32;

/// The index of a cell that holds a position during a match. Group `n` has the cells `2n` and `2n + 1`.
pub type Slot = u32;

/// As a count, no upper bound.
pub const UNBOUNDED: u32 = u32::MAX;

pub enum Instruction {
    /// Takes this text. With `ignore_case` it is in lower case.
    Text {
        bytes: Box<[u8]>,
        ignore_case: bool,
    },
    /// Takes one byte of the set with this index.
    Byte(u32),
    /// Takes as many bytes of a set as it may, and gives them back one by one. What comes after it can only start with
    /// a byte of the set `next`.
    Run {
        set: u32,
        min: u32,
        max: u32,
        next: u32,
    },
    /// Takes one byte, and goes to that byte's label. The list is sorted.
    Switch(Box<[(u8, Label)]>),
    /// Goes to the first label, and to the second if that fails.
    Fork(Label, Label),
    Jump(Label),
    Assert(Assertion),
    /// Puts the position into a slot.
    Save(Slot),
    /// Sets a group to the text from the position in `start` to here.
    Capture {
        group: u32,
        start: Slot,
    },
    /// Takes the text of a group again.
    Backreference {
        group: u32,
        ignore_case: bool,
    },
    /// Fails unless the group is set.
    IsCaptured(u32),
    /// Leaves a loop if its round, which began at the position in `start`, took nothing.
    LeaveIfEmpty {
        start: Slot,
        exit: Label,
    },
    /// Notes in a slot which choices are open.
    BeginAtomic(Slot),
    /// Forgets the choices that were opened since.
    EndAtomic(Slot),
    /// Goes back by `min` bytes, and on failure by more.
    StepBack {
        min: u32,
        max: u32,
    },
    /// Goes to the position in a slot.
    Rewind(Slot),
    /// Fails unless it is at the position in a slot.
    IsAt(Slot),
    Fail,
    /// The pattern has called itself too deeply.
    GiveUp,
    Match,
}

/// Where the matcher notes the positions at which it has tried an instruction. Coming there again can only fail again,
/// and skipping that keeps the work linear in the text.
#[derive(Clone, Copy)]
pub struct MemoRow {
    pub index: u32,
    /// The slot with the start of the round, inside a loop whose rounds may be empty. What happens at that very position
    /// depends on how it was reached, so it is not noted.
    pub round: Option<Slot>,
}

pub struct Program {
    pub instructions: Box<[Instruction]>,
    pub sets: Box<[ByteSet]>,
    /// The row of each instruction that has one. It is empty if the groups decide what matches.
    pub memo_rows: Box<[Option<MemoRow>]>,
    pub memo_row_count: usize,
    pub slots: usize,
    /// How many groups there are, with the whole match.
    pub groups: usize,
    /// A match can only start at the start of the text.
    pub is_anchored: bool,
    /// The bytes at which a match can start.
    pub first: ByteSet,
}

impl Program {
    /// A program that gives up on every text.
    pub fn giving_up() -> Self {
        Self {
            instructions: [Instruction::GiveUp].into(),
            sets: Box::default(),
            memo_rows: Box::default(),
            memo_row_count: 0,
            slots: 2,
            groups: 1,
            is_anchored: true,
            first: ByteSet::ALL,
        }
    }
}

/// For each instruction, the bytes at which it can succeed. That is all of them wherever it is not evident.
pub fn first_bytes(instructions: &[Instruction], sets: &[ByteSet]) -> Vec<ByteSet> {
    let mut firsts = vec![ByteSet::ALL; instructions.len() + 1];
    for (at, instruction) in instructions.iter().enumerate().rev() {
        let of = |label: &Label| firsts[*label as usize];
        firsts[at] = match instruction {
            Instruction::Text { bytes, ignore_case } => match bytes.first() {
                Some(first) => ByteSet::of(*first, *ignore_case),
                None => firsts[at + 1],
            },
            Instruction::Run { set, min: 0, .. } => sets[*set as usize].union(firsts[at + 1]),
            Instruction::Byte(set) | Instruction::Run { set, .. } => sets[*set as usize],
            Instruction::Switch(cases) => cases.iter().map(|(byte, _)| *byte).collect(),
            Instruction::Fork(first, second) => of(first).union(of(second)),
            Instruction::Jump(label) => of(label),
            Instruction::Assert(Assertion::EndText | Assertion::EndTextIgnoreTrailingNewlines { .. }) => {
                ByteSet::of(b'\n', false)
            }
            Instruction::Assert(_) | Instruction::Save(_) | Instruction::Capture { .. } => firsts[at + 1],
            _ => ByteSet::ALL,
        };
    }
    firsts
}
