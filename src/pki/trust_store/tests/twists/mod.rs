//! Changes to a plain, valid scene, right and wrong alike. They do not say what the verdict is; OpenSSL does.

mod certificates;
mod lists;
mod names;
mod paths;

use crate::pki::trust_store::specimens::Scene;

pub struct Twist {
    pub name: String,
    pub apply: Box<dyn Fn(&mut Scene)>,
    /// It is refused on purpose, although OpenSSL may take it.
    pub may_be_refused: bool,
}

#[derive(Default)]
struct Topic(Vec<Twist>);

impl Topic {
    fn add(&mut self, name: impl Into<String>, apply: impl Fn(&mut Scene) + 'static) {
        self.0.push(Twist {
            name: name.into(),
            apply: Box::new(apply),
            may_be_refused: false,
        });
    }

    fn add_stricter(&mut self, name: impl Into<String>, apply: impl Fn(&mut Scene) + 'static) {
        self.0.push(Twist {
            name: name.into(),
            apply: Box::new(apply),
            may_be_refused: true,
        });
    }
}

/// By topic.
pub fn all() -> Vec<Vec<Twist>> {
    let topics = [
        certificates::twists(),
        paths::twists(),
        names::constraints(),
        names::hosts(),
        lists::twists(),
    ];
    topics.map(|topic| topic.0).into()
}
