//! Turns the parser's tree into a program, and stops once that has cost too much.

use std::collections::BTreeMap;

use fancy_regex::{BacktrackingControlVerb, Expr, LookAround};
use foldhash::HashMap;
use regex_syntax::hir::{Class, HirKind};

use super::byte_set::ByteSet;
use super::program::{Instruction, Label, MemoRow, Program, Slot, UNBOUNDED, first_bytes};
use super::{Fault, shape};

/// A call such as `(?1)` is compiled as a copy of its group, so there is an end to calls within calls.
const MAX_CALL_DEPTH: usize = 19;
/// Keeps the compiler within its thread's stack. Only calls can nest this deeply.
const MAX_NESTING: usize = 250;
/// What reading a class costs, beside its text.
const CLASS_COST: usize = 8;
/// From this many branches on, an alternation is sorted by their first bytes, up to this many bytes deep.
const MIN_SWITCH_BRANCHES: usize = 4;
const MAX_SWITCH_DEPTH: usize = 3;

type Compiled = Result<(), Fault>;

/// Compiles a tree. Each node that is visited and each instruction is taken from `allowance`.
pub fn compile(root: &Expr, allowance: &mut usize) -> Result<Program, Fault> {
    let mut groups = vec![root];
    shape::collect_groups(root, &mut groups);
    let mut compiler = Compiler {
        allowance,
        instructions: Vec::new(),
        memo_rows: Vec::new(),
        memo_row_count: 0,
        sets: Vec::new(),
        set_indexes: HashMap::default(),
        classes: HashMap::default(),
        group_numbers: (0..)
            .zip(&groups)
            .skip(1)
            .map(|(number, group)| (&raw const **group, number))
            .collect(),
        slots: 2 * groups.len() as Slot,
        groups,
        reads_groups: false,
        round: None,
        atomic_depth: 0,
        call_depth: 0,
        nesting: 0,
    };
    compiler.expr(root)?;
    compiler.add(Instruction::Match)?;
    Ok(compiler.finish(shape::is_anchored(root)))
}

struct Compiler<'a> {
    allowance: &'a mut usize,
    instructions: Vec<Instruction>,
    memo_rows: Vec<Option<MemoRow>>,
    memo_row_count: u32,
    sets: Vec<ByteSet>,
    set_indexes: HashMap<ByteSet, u32>,
    /// The classes that have been read, by their nodes. A counted repeat visits each of its nodes many times.
    classes: HashMap<*const Expr, ByteSet>,
    /// The node of each group, starting with the whole pattern, and the other way round.
    groups: Vec<&'a Expr>,
    group_numbers: HashMap<*const Expr, u32>,
    slots: Slot,
    /// There is a backreference or a condition on a group.
    reads_groups: bool,
    /// See [`MemoRow::round`].
    round: Option<Slot>,
    atomic_depth: usize,
    call_depth: usize,
    nesting: usize,
}

impl Compiler<'_> {
    fn expr(&mut self, expr: &Expr) -> Compiled {
        self.spend(1)?;
        if self.nesting == MAX_NESTING {
            return Err(Fault::TooLarge);
        }
        self.nesting += 1;
        match expr {
            Expr::Empty | Expr::DefineGroup { .. } => {}
            Expr::Literal { .. } | Expr::LiteralBytes { .. } => self.sequence(std::slice::from_ref(expr))?,
            Expr::Concat(parts) => self.sequence(parts)?,
            Expr::Alt(branches) => self.alternation(&Vec::from_iter(branches.iter().map(shape::parts)), 0)?,
            Expr::Group(inner) => self.group(expr, inner)?,
            Expr::Repeat { child, lo, hi, greedy } => self.repeat(child, count(*lo), count(*hi), *greedy)?,
            Expr::AtomicGroup(inner) => self.atomic(|this| this.expr(inner))?,
            Expr::LookAround(inner, kind) => self.lookaround(inner, *kind)?,
            Expr::Conditional {
                condition,
                true_branch,
                false_branch,
            } => self.conditional(|this| this.expr(condition), true_branch, false_branch)?,
            Expr::SubroutineCall(group) => self.call(*group)?,
            _ => self.leaf(expr)?,
        }
        self.nesting -= 1;
        Ok(())
    }

    /// Compiles a node that is one instruction.
    fn leaf(&mut self, expr: &Expr) -> Compiled {
        let instruction = match expr {
            Expr::Assertion(assertion) => Instruction::Assert(*assertion),
            // `\G`. Every search begins at the start of its text.
            Expr::ContinueFromPreviousMatchEnd => Instruction::Assert(fancy_regex::Assertion::StartText),
            // `\K` moves the start of the whole match.
            Expr::KeepOut => Instruction::Save(0),
            Expr::BacktrackingControlVerb(BacktrackingControlVerb::Fail) => Instruction::Fail,
            Expr::Backref { group, casei } => Instruction::Backreference {
                group: self.read_group(*group)?,
                ignore_case: *casei,
            },
            Expr::BackrefExistsCondition {
                group,
                relative_recursion_level: None,
            } => Instruction::IsCaptured(self.read_group(*group)?),
            _ => match self.single_byte(expr)? {
                Some(set) => Instruction::Byte(self.set_index(set)),
                None => {
                    return Err(Fault::Invalid(
                        "it names no group, or has syntax that is not supported".into(),
                    ));
                }
            },
        };
        self.add(instruction)?;
        Ok(())
    }

    /// Compiles parts that follow each other. Neighbouring literals become one instruction.
    fn sequence(&mut self, parts: &[Expr]) -> Compiled {
        let case_of = |part: &Expr| shape::literal(part).map(|(_, ignore_case)| ignore_case);
        for chunk in parts.chunk_by(|a, b| case_of(a).is_some() && case_of(a) == case_of(b)) {
            let Some(ignore_case) = case_of(&chunk[0]) else {
                self.expr(&chunk[0])?;
                continue;
            };
            let literals = chunk.iter().filter_map(shape::literal);
            let mut bytes: Box<[u8]> = literals.flat_map(|(bytes, _)| bytes).copied().collect();
            if ignore_case {
                bytes.make_ascii_lowercase();
            }
            self.spend(bytes.len())?;
            self.add(Instruction::Text { bytes, ignore_case })?;
        }
        Ok(())
    }

    /// Compiles branches that are tried in order. Those that start with fixed text are found by their first byte, so
    /// that a long list of words costs little more than a short one.
    fn alternation(&mut self, branches: &[&[Expr]], depth: usize) -> Compiled {
        let case_of = |branch: &[Expr]| shape::first_byte(branch).map(|(_, ignore_case)| ignore_case);
        let mut choices = Vec::new();
        for chunk in branches.chunk_by(|a, b| case_of(a).is_some() && case_of(a) == case_of(b)) {
            if chunk.len() >= MIN_SWITCH_BRANCHES && depth < MAX_SWITCH_DEPTH {
                choices.push(chunk);
            } else {
                choices.extend(chunk.chunks(1));
            }
        }
        let mut ends = Vec::new();
        for (at, choice) in choices.iter().enumerate() {
            let is_last = at + 1 == choices.len();
            let fork = if is_last { None } else { Some(self.add_fork()?) };
            match choice {
                [only] => self.sequence(only)?,
                several => self.switch(several, depth)?,
            }
            if let Some(fork) = fork {
                ends.push(self.add(Instruction::Fail)?);
                self.aim_fork(fork, fork + 1, self.here(), true);
            }
        }
        self.aim_jumps(&ends);
        Ok(())
    }

    /// Compiles branches that each start with a fixed byte. Only those with the same one compete, so only their order
    /// counts.
    fn switch(&mut self, branches: &[&[Expr]], depth: usize) -> Compiled {
        self.spend(branches.len())?;
        let mut by_byte = BTreeMap::<_, Vec<_>>::new();
        for branch in branches {
            if let Some(first) = shape::first_byte(branch) {
                by_byte.entry(first).or_default().push(&branch[1..]);
            }
        }
        let switch = self.add(Instruction::Fail)?;
        let (mut cases, mut ends) = (BTreeMap::new(), Vec::new());
        for ((byte, ignore_case), rests) in by_byte {
            cases.insert(byte, self.here());
            if ignore_case {
                cases.insert(byte.to_ascii_uppercase(), self.here());
            }
            self.alternation(&rests, depth + 1)?;
            ends.push(self.add(Instruction::Fail)?);
        }
        self.instructions[switch as usize] = Instruction::Switch(cases.into_iter().collect());
        self.aim_jumps(&ends);
        Ok(())
    }

    fn group(&mut self, node: &Expr, inner: &Expr) -> Compiled {
        let group = self.group_numbers.get(&(&raw const *node)).copied().unwrap_or_default();
        let start = self.save_position()?;
        self.expr(inner)?;
        self.add(Instruction::Capture { group, start })?;
        Ok(())
    }

    /// Compiles a repeat. Unless it is of a single byte, each counted round is a copy, as in PCRE.
    fn repeat(&mut self, child: &Expr, min: u32, max: u32, is_greedy: bool) -> Compiled {
        if min > max {
            return Err(Fault::Invalid("the numbers of a repeat are out of order".into()));
        }
        if (is_greedy || min == max)
            && let Some(set) = self.single_byte(child)?
        {
            let set = self.set_index(set);
            // `finish` fills in `next`.
            self.add_choice(Instruction::Run { set, min, max, next: 0 })?;
            return Ok(());
        }
        let copies = if max == UNBOUNDED { min.max(1) } else { max };
        let mut skips = Vec::new();
        for copy in 0..copies {
            if copy >= min {
                skips.push(self.add_fork()?);
            }
            if max == UNBOUNDED && copy + 1 == copies {
                self.one_or_more(child, is_greedy)?;
            } else {
                self.expr(child)?;
            }
        }
        for skip in skips {
            self.aim_fork(skip, skip + 1, self.here(), is_greedy);
        }
        Ok(())
    }

    /// Compiles a loop. As in PCRE, a round that takes nothing is its last.
    fn one_or_more(&mut self, child: &Expr, is_greedy: bool) -> Compiled {
        let top = self.here();
        if shape::width(child).0 > 0 {
            self.expr(child)?;
        } else {
            let start = self.save_position()?;
            let outer = self.round.replace(start);
            self.expr(child)?;
            self.round = outer;
            let exit = self.here() + 2;
            self.add(Instruction::LeaveIfEmpty { start, exit })?;
        }
        let again = self.add_fork()?;
        self.aim_fork(again, top, self.here(), is_greedy);
        Ok(())
    }

    /// Compiles something that is not tried in another way once it has matched.
    fn atomic(&mut self, inside: impl FnOnce(&mut Self) -> Compiled) -> Compiled {
        let slot = self.new_slot();
        self.add(Instruction::BeginAtomic(slot))?;
        self.atomic_depth += 1;
        inside(self)?;
        self.atomic_depth -= 1;
        self.add(Instruction::EndAtomic(slot))?;
        Ok(())
    }

    fn conditional(&mut self, test: impl FnOnce(&mut Self) -> Compiled, then: &Expr, otherwise: &Expr) -> Compiled {
        // The fork is inside the atomic part, so a test that holds also rules out the other branch.
        let mut fork = 0;
        self.atomic(|this| {
            fork = this.add_fork()?;
            test(this)
        })?;
        self.expr(then)?;
        let end = self.add(Instruction::Fail)?;
        self.aim_fork(fork, fork + 1, self.here(), true);
        self.expr(otherwise)?;
        self.aim_jumps(&[end]);
        Ok(())
    }

    fn lookaround(&mut self, inner: &Expr, kind: LookAround) -> Compiled {
        let test = |this: &mut Self| {
            let here = this.save_position()?;
            if matches!(kind, LookAround::LookAhead | LookAround::LookAheadNeg) {
                this.expr(inner)?;
                this.add(Instruction::Rewind(here))?;
            } else {
                let (min, max) = shape::width(inner);
                this.add(Instruction::StepBack { min, max })?;
                this.expr(inner)?;
                this.add(Instruction::IsAt(here))?;
            }
            Ok(())
        };
        if matches!(kind, LookAround::LookAhead | LookAround::LookBehind) {
            self.atomic(test)
        } else {
            let fail = Expr::BacktrackingControlVerb(BacktrackingControlVerb::Fail);
            self.conditional(test, &fail, &Expr::Empty)
        }
    }

    fn call(&mut self, group: usize) -> Compiled {
        let node = *self.groups.get(group).ok_or_else(|| no_such_group(group))?;
        if self.call_depth == MAX_CALL_DEPTH {
            self.add(Instruction::GiveUp)?;
            return Ok(());
        }
        self.call_depth += 1;
        self.expr(node)?;
        self.call_depth -= 1;
        Ok(())
    }

    /// Notes that the pattern reads a group, and checks that it has that one.
    fn read_group(&mut self, group: usize) -> Result<u32, Fault> {
        self.reads_groups = true;
        if (1..self.groups.len()).contains(&group) {
            Ok(group as u32)
        } else {
            Err(no_such_group(group))
        }
    }

    /// The bytes that a node matches, if it always takes exactly one.
    fn single_byte(&mut self, expr: &Expr) -> Result<Option<ByteSet>, Fault> {
        Ok(match (expr, shape::literal(expr)) {
            (_, Some((&[byte], ignore_case))) => Some(ByteSet::of(byte, ignore_case)),
            (Expr::Any { newline: true, .. }, _) => Some(ByteSet::ALL),
            (Expr::Any { .. }, _) => Some(ByteSet::of(b'\n', false).complement()),
            (Expr::Delegate { inner, casei }, _) => {
                let node = &raw const *expr;
                if !self.classes.contains_key(&node) {
                    self.spend(CLASS_COST + inner.len())?;
                    self.classes.insert(node, parse_class(inner, *casei)?);
                }
                self.classes.get(&node).copied()
            }
            _ => None,
        })
    }

    fn set_index(&mut self, set: ByteSet) -> u32 {
        *self.set_indexes.entry(set).or_insert_with(|| {
            self.sets.push(set);
            self.sets.len() as u32 - 1
        })
    }

    fn new_slot(&mut self) -> Slot {
        self.slots += 1;
        self.slots - 1
    }

    fn save_position(&mut self) -> Result<Slot, Fault> {
        let slot = self.new_slot();
        self.add(Instruction::Save(slot))?;
        Ok(slot)
    }

    fn spend(&mut self, cost: usize) -> Compiled {
        *self.allowance = self.allowance.checked_sub(cost).ok_or(Fault::TooLarge)?;
        Ok(())
    }

    /// The label of the next instruction.
    fn here(&self) -> Label {
        self.instructions.len() as Label
    }

    /// Adds an instruction. `Fail` also holds the place of one whose labels are not known yet.
    fn add(&mut self, instruction: Instruction) -> Result<Label, Fault> {
        self.spend(1)?;
        self.instructions.push(instruction);
        self.memo_rows.push(None);
        Ok(self.here() - 1)
    }

    /// Adds an instruction that can go on in several ways. Inside an atomic part it gets no row in the memo, since what
    /// was tried there may have matched.
    fn add_choice(&mut self, instruction: Instruction) -> Result<Label, Fault> {
        let label = self.add(instruction)?;
        if self.atomic_depth == 0 {
            self.memo_rows[label as usize] = Some(MemoRow {
                index: self.memo_row_count,
                round: self.round,
            });
            self.memo_row_count += 1;
        }
        Ok(label)
    }

    /// Holds the place of a fork, for `aim_fork`.
    fn add_fork(&mut self) -> Result<Label, Fault> {
        self.add_choice(Instruction::Fail)
    }

    fn aim_fork(&mut self, fork: Label, more: Label, less: Label, is_greedy: bool) {
        self.instructions[fork as usize] = if is_greedy {
            Instruction::Fork(more, less)
        } else {
            Instruction::Fork(less, more)
        };
    }

    /// Turns held places into jumps to the next instruction.
    fn aim_jumps(&mut self, jumps: &[Label]) {
        for jump in jumps {
            self.instructions[*jump as usize] = Instruction::Jump(self.here());
        }
    }

    fn finish(mut self, is_anchored: bool) -> Program {
        let firsts = first_bytes(&self.instructions, &self.sets);
        let mut instructions = std::mem::take(&mut self.instructions);
        for (instruction, after) in instructions.iter_mut().zip(&firsts[1..]) {
            if let Instruction::Run { next, .. } = instruction {
                *next = self.set_index(*after);
            }
        }
        if self.reads_groups {
            (self.memo_rows, self.memo_row_count) = (Vec::new(), 0);
        }
        Program {
            instructions: instructions.into(),
            sets: self.sets.into(),
            memo_rows: self.memo_rows.into(),
            memo_row_count: self.memo_row_count as usize,
            slots: self.slots as usize,
            groups: self.groups.len(),
            is_anchored,
            first: firsts[0],
        }
    }
}

/// A bound of a repeat. No text is long enough to tell a larger one from none.
fn count(bound: usize) -> u32 {
    u32::try_from(bound).unwrap_or(UNBOUNDED)
}

fn no_such_group(group: usize) -> Fault {
    Fault::Invalid(format!("it has no group {group}"))
}

/// Reads `[...]` or a shorthand such as `\d`, which the parser leaves as text.
fn parse_class(text: &str, ignore_case: bool) -> Result<ByteSet, Fault> {
    let mut parser = regex_syntax::ParserBuilder::new();
    parser.unicode(false).utf8(false).case_insensitive(ignore_case);
    let unusable = || Fault::Invalid(format!("{text} is not a class of bytes"));
    match parser.build().parse(text).map_err(|_| unusable())?.kind() {
        HirKind::Class(Class::Bytes(class)) => Ok(class.iter().flat_map(|range| range.start()..=range.end()).collect()),
        HirKind::Literal(only) if only.0.len() == 1 => Ok(ByteSet::of(only.0[0], false)),
        _ => Err(unusable()),
    }
}
