//! Backends that several Ingresses share.

use super::*;
use crate::base::object::Kind;
use crate::model::balancing::Balancing;

#[test]
fn the_oldest_user_chooses_the_balancing_and_the_newest_sticky_one_the_cookie() {
    let user = |key, age, annotations: &[_]| ingress(key, age, &[[&key[2..], "/", "Prefix", "web"]], annotations);
    let sticky = |name| [("affinity", "cookie"), ("session-cookie-name", name)];
    let users = [
        user("a/second", 2, &sticky("second")),
        user("a/oldest", 1, &[("load-balance", "ewma")]),
        user("a/third", 3, &sticky("third")),
        user("a/newest", 4, &[]),
    ];
    let mut compiler = compiled(&users, json!({}));
    for (is_ewma, cookie, then_deleted) in [
        (true, Some("third"), "third"),
        (true, Some("second"), "oldest"),
        (false, Some("second"), "second"),
        (false, None, "newest"),
    ] {
        let backend = compiler
            .draft
            .backends
            .iter()
            .find(|(key, _)| key.to_string() == "a/web:80")
            .unwrap()
            .1;
        assert_eq!(matches!(backend.balancing, Balancing::Ewma), is_ewma);
        assert_eq!(backend.affinity.as_ref().map(|affinity| affinity.name.as_str()), cookie);
        compiler.apply(Event::Deleted(Kind::Ingress, Key::new("a", then_deleted)));
        compiler.compile();
    }
    assert!(compiler.draft.backends.is_empty());
}
