use super::*;

#[test]
fn reads_the_dialect_of_pcre() {
    for (source, text, matches) in [
        (r"^/(?!api)(.*)", "/api", false),
        (r"^/(?!api)(.*)", "/home", true),
        (r"^a\hb", "a b", true),
        (r"^[\w-.]+$", "a-b.c", true),
        (r"^[][]+$", "[]", true),
        (r"^[[:digit:]&&]+$", "1&", true),
        (r"^\Qa.b\E$", "axb", false),
        (r"^/a\/b\<", "/a/b<", true),
        (r"^/caf..$", "/café", true),
        (r"^/café$", "/café", true),
        (r"\.php$", "/a.php\n", true),
        (r"^/secret(/|$)", "/secret\n", true),
        (r"^/secret(/|$)", "/secret\n\n", false),
        (r"^/(?!secret$)", "/secret\n", false),
        (r"^/secret\Z", "/secret\n\n", false),
        (r"^/secret\z", "/secret\n", false),
        (r"(?U)^a++a", "aa", false),
        (r"(?<=/a+)b", "/aab", true),
        (r"(?<!/a+|c)b", "/aab", false),
        (r"^(a)?(?(1)|)b", "b", true),
        (r"^/a{b}", "/a{b}", true),
        (r"^/a{,2}$", "/aa", true),
        (r"^/a{,}$", "/a{,}", true),
        (r"^(a|b)\g1$", "ab", false),
        (r"^(a|b)\g<1>$", "ab", true),
        (r"^(a|b)(?1)$", "ab", true),
        (r"<(?:a|(?R))>", "<<a>>", true),
        (r"^(?(DEFINE)(?<digit>\d))(?&digit)(?P>digit)$", "12", true),
        (r"^a(*FAIL)|^b", "a", false),
        (r"^\u0041[\u0041-\u0043]$", "AB", true),
        (r"^[a-\d]+$", "a-1", true),
        (r"^/(?<first>a)(?P<second>b)", "/ab", true),
        (r"^/a\-b\_c", "/a-b_c", true),
    ] {
        assert_eq!(
            Pattern::new(source, false)
                .unwrap()
                .is_match(text.as_bytes(), &MatchBudget::default()),
            Ok(matches),
            "{source}"
        );
    }
}

#[test]
fn a_lead_is_the_fixed_text_after_the_anchor() {
    for (source, lead) in [
        (r"^/API/v1(/|$)(.*)", "/api/v1"),
        (r"^/(shop)/(?!admin)cart\.js?", "/shop/cart.j"),
        (r"^/a|/b", ""),
        (r"/a", ""),
        (r"(?m)^/a", ""),
    ] {
        assert_eq!(Pattern::new(source, false).unwrap().lead(), lead.as_bytes(), "{source}");
    }
}

#[test]
fn a_pattern_is_compiled_once_and_freed_with_its_last_user() {
    let [first, second, other] = [true, true, false].map(|flag| Pattern::new("^/shared", flag).unwrap());
    assert!(Arc::ptr_eq(&first.0, &second.0) && !Arc::ptr_eq(&first.0, &other.0));
    let watcher = Arc::downgrade(&first.0);
    drop((first, second));
    assert_eq!(watcher.strong_count(), 0);
}

#[test]
fn runaway_backtracking_is_an_error_and_not_a_miss() {
    let pattern = Pattern::new(r"^((a|aa)+)+(?!x)\1b$", false).unwrap();
    assert_eq!(
        pattern.is_match(format!("{}cb", "a".repeat(64)).as_bytes(), &MatchBudget::default()),
        Err(TooComplex)
    );
}

#[test]
fn a_group_does_not_gain_the_final_newline() {
    let pattern = Pattern::new(r"^/(a(/|$))", false).unwrap();
    assert_eq!(
        pattern.groups(b"/a\n", &MatchBudget::default()),
        Ok(Some(vec![Some(0..2), Some(1..2), Some(2..2)]))
    );
}

#[test]
fn patterns_that_an_automaton_could_run_are_decided_on_long_text() {
    let long = format!("/{}", "a".repeat(8000));
    for source in [
        r"^/api(/|$)(.*)",
        r"(.*)(.*)\.php$",
        r"(?m)^(a|aa)+b$",
        r"^/(a*)*b\Z",
        r"(\w+)+\b-$",
    ] {
        let pattern = Pattern::new(source, true).unwrap();
        assert_eq!(
            pattern.groups(long.as_bytes(), &MatchBudget::default()),
            Ok(None),
            "{source}"
        );
    }
}

#[test]
fn a_faulty_pattern_is_refused() {
    for source in [
        "(a",
        "a)",
        "[a",
        "[a-",
        "[]",
        "a**",
        "[b-a]",
        r"(a)\2",
        r"\k<a>",
        r"a\",
        "(?#",
        &"(".repeat(16_000),
    ] {
        assert!(
            Pattern::new(source, false)
                .unwrap_err()
                .contains("is not a regular expression"),
            "{source}"
        );
    }
}

#[test]
fn the_work_inside_lookarounds_and_large_repeats_counts() {
    let text = format!("/{}", "ab".repeat(4000));
    for source in [
        r"^/(?:(?=.*b$).)*x",
        r"^/(?:(?!.*c).)*x",
        r"(?<=c.*)x?y",
        r"(?>.*)x",
        r"(?:[ab]{1,100}b){1,90}x",
        r"(.*)(.*)\2x",
    ] {
        let (pattern, budget) = (Pattern::new(source, false).unwrap(), MatchBudget::default());
        assert_eq!(pattern.is_match(text.as_bytes(), &budget), Err(TooComplex), "{source}");
        assert_eq!(budget.left(), 0, "{source}");
    }
}

#[test]
fn a_long_list_of_words_costs_little_more_than_its_text() {
    let mut random = fastrand::Rng::with_seed(1);
    let words: Vec<String> = (0..1500)
        .map(|_| (0..8).map(|_| random.lowercase()).collect())
        .collect();
    let pattern = Pattern::new(&format!("({})", words.join("|")), true).unwrap();
    let agent =
        b"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0.0.0 Safari/537.36";
    assert_eq!(pattern.is_match(agent, &MatchBudget::new(100 * agent.len())), Ok(false));
}

#[test]
fn a_call_that_nests_too_deeply_is_an_error_and_not_a_miss() {
    let pattern = Pattern::new(r"^(<(?1)?>)$", false).unwrap();
    let nested = |depth| {
        pattern.is_match(
            ("<".repeat(depth) + &">".repeat(depth)).as_bytes(),
            &MatchBudget::default(),
        )
    };
    assert_eq!((nested(10), nested(30)), (Ok(true), Err(TooComplex)));
}

#[test]
fn a_pattern_that_multiplies_is_too_large() {
    let deep = format!("{}a(?1){}", "(".repeat(60), ")".repeat(60));
    for source in [
        "((ab){1000}){1000}",
        "(((){1000}){1000}){1000}",
        "(a(?1)(?1))",
        "(ab){4000000000}",
        &deep,
    ] {
        assert_eq!(Pattern::compile(source, false).err(), Some(Fault::TooLarge), "{source}");
    }
}

#[test]
fn an_object_pays_the_same_whether_or_not_its_patterns_are_in_use() {
    let compile_all = || {
        let patterns = (0..).map(|n| Pattern::compile(&format!("^/{n}(ab){{1000}}"), true));
        with_compile_budget(|| patterns.map_while(Result::ok).collect::<Vec<_>>())
    };
    let first = compile_all();
    assert!((100..200).contains(&first.len()), "{}", first.len());
    assert_eq!(compile_all().len(), first.len());
    assert!(!is_over_compile_budget());
}

#[test]
fn a_pattern_is_paid_for_once_and_a_faulty_one_each_time() {
    with_compile_budget(|| {
        let kept: Vec<_> = (0..1000).map(|_| Pattern::compile("(ba){1000}", false)).collect();
        assert!(kept.iter().all(Result::is_ok));
        let faults = Vec::from_iter((0..11).map(|_| Pattern::compile("((ab){1000}){1000}", false).err()));
        assert_eq!(faults[10], Some(Fault::OverBudget));
    });
}

#[test]
fn a_costly_rival_leaves_the_others_their_share() {
    let patterns = [r"^(.*)*\1x", "^/b", "^/a.*a$"].map(|source| Pattern::new(source, false).unwrap());
    let text = format!("/{}", "a".repeat(1000));
    let pattern = |rival: usize, at| (at == 0).then_some(&patterns[rival]);
    assert_eq!(
        MatchBudget::default().share_among(3, pattern, text.as_bytes()),
        [ListMatch::Undecided(0), ListMatch::Missed, ListMatch::Matched(0)]
    );
}
