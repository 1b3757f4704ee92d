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
            Pattern::new(source, false).unwrap().is_match(text.as_bytes()),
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
        pattern.is_match(format!("{}cb", "a".repeat(64)).as_bytes()),
        Err(TooComplex)
    );
}

#[test]
fn a_group_does_not_gain_the_final_newline() {
    let pattern = Pattern::new(r"^/(a(/|$))", false).unwrap();
    assert_eq!(
        pattern.groups(b"/a\n"),
        Ok(Some(vec![Some(0..2), Some(1..2), Some(2..2)]))
    );
}

#[test]
fn ordinary_patterns_do_not_backtrack_on_ordinary_text() {
    let long = format!("/{}", "a".repeat(8000));
    for source in [
        r"^/api(/|$)(.*)",
        r"(.*)(.*)\.php$",
        r"(?m)^(a|aa)+b$",
        r"^/(a*)*b\Z",
        r"(\w+)+\b-$",
    ] {
        let pattern = Pattern::new(source, true).unwrap();
        assert_eq!(pattern.groups(long.as_bytes()), Ok(None), "{source}");
        assert!(pattern.0.exact.get().is_none(), "{source}");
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
