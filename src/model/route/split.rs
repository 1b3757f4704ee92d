//! How requests or connections are shared by weight.

use smallvec::{SmallVec, smallvec};

/// Targets with weights. There is at least one, and each takes its weight's share whether it can serve or not.
#[derive(Clone, Debug)]
pub struct Split<T>(SmallVec<[(u32, T); 1]>);

impl<T> Split<T> {
    pub fn single(target: T) -> Self {
        Self(smallvec![(1, target)])
    }

    /// Leaves out the targets without weight. Returns `None` if none is left.
    pub fn new(targets: impl IntoIterator<Item = (u32, T)>) -> Option<Self> {
        let weighted: SmallVec<_> = targets.into_iter().filter(|(weight, _)| *weight > 0).collect();
        (!weighted.is_empty()).then_some(Self(weighted))
    }

    pub fn weighted(&self) -> &[(u32, T)] {
        &self.0
    }

    pub fn targets(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, target)| target)
    }

    pub fn targets_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().map(|(_, target)| target)
    }

    /// The target for one request. `draw` gives a number below its argument.
    pub fn choose(&self, draw: impl FnOnce(u64) -> u64) -> Option<&T> {
        if let [(_, only)] = &self.0[..] {
            return Some(only);
        }
        let mut drawn = draw(self.0.iter().map(|(weight, _)| u64::from(*weight)).sum());
        for (weight, target) in &self.0 {
            match drawn.checked_sub(u64::from(*weight)) {
                Some(rest) => drawn = rest,
                None => return Some(target),
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_target_takes_exactly_its_share() {
        let split = Split::new([(2, "a"), (0, "unused"), (1, "b"), (1, "c")]).unwrap();
        let outcomes = [0, 1, 2, 3].map(|drawn| *split.choose(|_| drawn).unwrap());
        assert_eq!(outcomes, ["a", "a", "b", "c"]);
        assert!(Split::new([(0, "unused")]).is_none());
    }
}
