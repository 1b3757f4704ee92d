//! How much matching a request may do, and how rivals share that.

use std::cell::Cell;

use super::Pattern;

/// The steps of one request. A step takes a nanosecond or less.
const STEPS_OF_A_REQUEST: usize = 20_000_000;
/// How often rivals get a share of what the others have left.
const ROUNDS: usize = 3;

/// The match was given up. Taking that for "no match" could skip a guard.
#[derive(Debug, PartialEq)]
pub struct TooComplex;

/// The steps that matches may still take.
#[derive(Debug)]
pub struct MatchBudget(Cell<usize>);

/// The budget of one request.
impl Default for MatchBudget {
    fn default() -> Self {
        Self::new(STEPS_OF_A_REQUEST)
    }
}

impl MatchBudget {
    pub fn new(steps: usize) -> Self {
        Self(Cell::new(steps))
    }

    pub fn left(&self) -> usize {
        self.0.get()
    }

    /// The steps that have been taken of the budget of a request.
    pub fn spent_of_a_request(&self) -> usize {
        STEPS_OF_A_REQUEST.saturating_sub(self.left())
    }

    /// Takes the steps, or else all that is left.
    pub fn spend(&self, steps: usize) -> Result<(), TooComplex> {
        let before = self.0.replace(self.left().saturating_sub(steps));
        if steps <= before { Ok(()) } else { Err(TooComplex) }
    }

    /// Lets `work` use at most `steps` of this budget.
    pub fn lend<T>(&self, steps: usize, work: impl FnOnce(&Self) -> T) -> T {
        let lent = steps.min(self.left());
        let part = Self::new(lent);
        let outcome = work(&part);
        self.0.set(self.left() - (lent - part.left()));
        outcome
    }

    /// Finds the first match in each rival's list of patterns. All get equal shares of the budget, and then of what
    /// that leaves, so that no rival can use up another's.
    pub fn share_among<'a>(
        &self,
        rivals: usize,
        pattern: impl Fn(usize, usize) -> Option<&'a Pattern>,
        text: &[u8],
    ) -> Vec<ListMatch> {
        let mut results = vec![ListMatch::Undecided(0); rivals];
        let mut last_share = 0;
        for _ in 0..ROUNDS {
            let open = results.iter().filter(|each| matches!(each, ListMatch::Undecided(_)));
            let share = self.left().checked_div(open.count()).unwrap_or(0);
            // A pattern that was given up would only be given up again.
            if share <= last_share {
                break;
            }
            last_share = share;
            for (rival, result) in results.iter_mut().enumerate() {
                if let ListMatch::Undecided(from) = *result {
                    *result = self.lend(share, |share| first_match(|at| pattern(rival, at), from, text, share));
                }
            }
        }
        results
    }
}

/// How far the search in a list of patterns has come. The numbers are places in the list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ListMatch {
    Matched(usize),
    Missed,
    /// This pattern was given up, and none before it matches.
    Undecided(usize),
}

/// Tries the patterns of a list in order, from the place `from`.
pub fn first_match<'a>(
    pattern: impl Fn(usize) -> Option<&'a Pattern>,
    from: usize,
    text: &[u8],
    budget: &MatchBudget,
) -> ListMatch {
    let mut at = from;
    while let Some(pattern) = pattern(at) {
        match pattern.is_match(text, budget) {
            Ok(true) => return ListMatch::Matched(at),
            Ok(false) => at += 1,
            Err(TooComplex) => return ListMatch::Undecided(at),
        }
    }
    ListMatch::Missed
}
