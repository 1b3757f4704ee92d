//! Generated chains and lists, judged here and by `openssl verify`. `PKI_SEEDS=100` makes a long run.

use fastrand::Rng;

use super::openssl::Openssl;
use super::twists::{self, Twist};
use crate::pki::trust_store::specimens::{Scene, mutation};

fn seeds() -> impl Iterator<Item = Rng> {
    (0..std::env::var("PKI_SEEDS").map_or(1, |count| count.parse().unwrap())).map(Rng::with_seed)
}

/// The two must agree, except that a twist which is marked so may be refused here alone.
fn compare<'a>(cases: impl Iterator<Item = Vec<&'a Twist>>) {
    let (openssl, mut faults, mut accepted, mut count) = (Openssl::new(), Vec::new(), 0, 0);
    for twists in cases {
        let mut scene = Scene::plain();
        for twist in &twists {
            (twist.apply)(&mut scene);
        }
        let specimen = scene.sign();
        let (ours, theirs) = (specimen.verify(), openssl.verify(&specimen));
        let is_excused = ours.is_err() && twists.iter().any(|twist| twist.may_be_refused);
        if ours.is_ok() != theirs.is_ok() && !is_excused {
            let names: Vec<_> = twists.iter().map(|twist| &twist.name).collect();
            faults.push(format!("{names:?}: {ours:?} here, but {theirs:?} by OpenSSL"));
        }
        (accepted, count) = (accepted + usize::from(ours.is_ok()), count + 1);
    }
    println!("{accepted} of {count} were accepted");
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(
        (count / 10..count * 9 / 10).contains(&accepted),
        "{accepted} of {count} tells too little"
    );
}

#[test]
fn each_twist_is_judged_as_by_openssl() {
    compare(twists::all().iter().flatten().map(|twist| vec![twist]));
}

#[test]
fn twists_together_are_judged_as_by_openssl() {
    let topics = twists::all();
    let case = |random: &mut Rng| {
        // Twists of one topic are the likeliest to affect each other.
        let main = &topics[random.usize(..topics.len())];
        let other = &topics[random.usize(..topics.len())];
        [main, main, other]
            .map(|topic| &topic[random.usize(..topic.len())])
            .into()
    };
    compare(seeds().flat_map(|mut random| (0..150).map(move |_| case(&mut random))));
}

#[test]
fn no_mutant_is_accepted_that_openssl_refuses() {
    let (openssl, mut accepted, mut faults) = (Openssl::new(), 0, Vec::new());
    assert_eq!(mutation::with_every_field().sign().verify(), Ok(()));
    for mut random in seeds() {
        for _ in 0..1000 {
            let input: Vec<_> = (0..1 + 5 * random.usize(1..3)).map(|_| random.u8(..)).collect();
            let Some(specimen) = mutation::check(&input) else {
                continue;
            };
            accepted += 1;
            faults.extend(
                openssl
                    .verify(&specimen)
                    .err()
                    .map(|complaint| format!("{input:?}: {complaint}")),
            );
        }
    }
    println!("{accepted} mutants were accepted");
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(accepted > 30, "only {accepted} mutants reached OpenSSL");
}
