//! The reasons that are given, the limits, and where the rules are stricter than OpenSSL's.

mod differential;
mod openssl;
mod recipes;
mod twists;

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, CustomExtension, DnType,
    ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, KeyIdMethod, KeyPair, NameConstraints, RevokedCertParams, SanType,
    date_time_ymd,
};

use super::Rejection::*;
use super::specimens::{Draft, Key, LEAF, ListDraft, MIDDLE, ROOT, Scene, fields};
use super::*;

type Made = CertifiedIssuer<'static, KeyPair>;

fn make(name: &str, issuer: Option<&Made>, change: impl FnOnce(&mut CertificateParams)) -> Made {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    change(&mut params);
    let key = KeyPair::generate().unwrap();
    match issuer {
        Some(issuer) => CertifiedIssuer::signed_by(params, key, issuer).unwrap(),
        None => CertifiedIssuer::self_signed(params, key).unwrap(),
    }
}

fn authority(params: &mut CertificateParams) {
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
}

fn plain(_: &mut CertificateParams) {}

fn verify_with(trusted: &[&Made], crl: Option<&str>, sent: &[&Made], depth: usize) -> Result<(), Rejection> {
    let ca: String = trusted.iter().map(|each| each.pem()).collect();
    let sent: Vec<_> = sent.iter().map(|each| each.der().clone()).collect();
    let store = TrustStore::from_pem(ca.as_bytes(), crl.map(str::as_bytes)).unwrap();
    store.verify(&sent, depth, Usage::Client, UnixTime::now())
}

fn verify(trusted: &[&Made], sent: &[&Made]) -> Result<(), Rejection> {
    verify_with(trusted, None, sent, 1)
}

fn crl(issuer: &Made, serial: u64, until: i32) -> String {
    let this_update = date_time_ymd(2020, 1, 1);
    let revoked = RevokedCertParams {
        serial_number: serial.into(),
        revocation_time: this_update,
        reason_code: None,
        invalidity_date: None,
    };
    let params = CertificateRevocationListParams {
        this_update,
        next_update: date_time_ymd(until, 1, 1),
        crl_number: 1.into(),
        issuing_distribution_point: None,
        revoked_certs: vec![revoked],
        key_identifier_method: KeyIdMethod::Sha256,
    };
    params.signed_by(issuer).unwrap().pem().unwrap()
}

#[test]
fn depth_counts_intermediates_whoever_supplies_them() {
    let root = make("root", None, authority);
    let upper = make("upper", Some(&root), authority);
    let lower = make("lower", Some(&upper), authority);
    let (near, far) = (make("near", Some(&upper), plain), make("far", Some(&lower), plain));
    assert_eq!(verify(&[&root], &[&near, &upper]), Ok(()));
    assert_eq!(verify(&[&root, &upper], &[&near]), Ok(()));
    assert_eq!(verify(&[&root], &[&far, &lower, &upper]), Err(ChainTooLong));
    assert_eq!(verify_with(&[&root], None, &[&far, &root, &upper, &lower], 2), Ok(()));
    assert_eq!(verify(&[&upper], &[&near, &upper, &root]), Err(RootMissing));
}

#[test]
fn strangers_are_told_apart_and_only_an_unknown_issuer_is_optional() {
    let (root, other) = (make("root", None, authority), make("other", None, authority));
    let middle = make("middle", Some(&other), authority);
    let leaf = make("leaf", Some(&middle), plain);
    let expired = make("old", Some(&other), |params| {
        params.not_after = date_time_ymd(2020, 1, 1)
    });
    let forged = make("leaf", Some(&make("root", None, authority)), plain);
    for (sent, rejection, optional) in [
        (&[&other][..], SelfSigned, true),
        (&[&leaf], UnknownIssuer, true),
        (&[&leaf, &middle], UnknownIssuerOfIntermediate, true),
        (&[&leaf, &middle, &other], UnknownRoot, true),
        (&[&make("root", None, authority)], SelfSigned, true),
        (&[&expired], Expired, false),
        (&[&forged], BadSignature, false),
        (&[], Malformed, false),
    ] {
        assert_eq!(verify_with(&[&root], None, sent, 2), Err(rejection));
        assert_eq!(rejection.is_optional(), optional);
    }
    // To OpenSSL, a root that is not trusted is one more intermediate.
    assert_eq!(verify(&[&root], &[&leaf, &middle, &other]), Err(ChainTooLong));
    assert_eq!(verify(&[&root], &[&root]), Ok(()));
}

#[test]
fn extensions_bind() {
    let root = make("root", None, |params| {
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0))
    });
    let (leaf, middle) = (make("leaf", Some(&root), plain), make("middle", Some(&root), authority));
    assert_eq!(
        verify(&[&root], &[&make("child", Some(&leaf), plain), &leaf]),
        Err(NotAnAuthority)
    );
    assert_eq!(
        verify(&[&root], &[&make("child", Some(&middle), plain), &middle]),
        Err(PathLength)
    );
    let server = make("server", Some(&root), |params| {
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth]
    });
    assert_eq!(verify(&[&root], &[&server]), Err(Purpose));
    let mut unknown = CustomExtension::from_oid_content(&[1, 2, 3, 4], vec![5, 0]);
    unknown.set_criticality(true);
    let strange = make("strange", Some(&root), |params| {
        params.custom_extensions = vec![unknown]
    });
    assert_eq!(verify(&[&root], &[&strange]), Err(CriticalExtension));
}

#[test]
fn a_ca_issues_only_within_its_name_constraints() {
    let root = make("root", None, |params| {
        authority(params);
        params.name_constraints = Some(NameConstraints {
            permitted_subtrees: vec![GeneralSubtree::DnsName("team.test".into())],
            excluded_subtrees: vec![GeneralSubtree::DnsName("admin.team.test".into())],
        });
    });
    for (name, verdict) in [
        ("a.team.test", Ok(())),
        ("steam.test", Err(NameNotPermitted)),
        ("x.admin.team.test", Err(NameExcluded)),
    ] {
        let alternative = SanType::DnsName(name.try_into().unwrap());
        let leaf = make("leaf", Some(&root), |params| {
            params.subject_alt_names = vec![alternative]
        });
        assert_eq!(verify(&[&root], &[&leaf]), verdict, "{name}");
        assert_eq!(
            verify(&[&root], &[&make(name, Some(&root), plain)]),
            verdict,
            "CN={name}"
        );
    }
}

#[test]
fn every_ca_of_the_chain_needs_a_current_list() {
    let root = make("root", None, authority);
    let middle = make("middle", Some(&root), |params| {
        authority(params);
        params.serial_number = Some(2.into());
    });
    let leaf = make("leaf", Some(&middle), |params| params.serial_number = Some(3.into()));
    for (lists, verdict) in [
        (crl(&root, 3, 3000) + &crl(&middle, 2, 3000), Ok(())),
        (crl(&root, 9, 3000) + &crl(&middle, 3, 3000), Err(Revoked)),
        (crl(&root, 2, 3000) + &crl(&middle, 9, 3000), Err(Revoked)),
        (crl(&root, 9, 3000) + &crl(&middle, 9, 2021), Err(CrlExpired)),
        (crl(&middle, 9, 3000), Err(CrlMissing)),
        (
            crl(&make("root", None, authority), 9, 3000) + &crl(&middle, 9, 3000),
            Err(CrlMissing),
        ),
    ] {
        assert_eq!(verify_with(&[&root], Some(&lists), &[&leaf, &middle], 1), verdict);
    }
    assert!(TrustStore::from_pem(root.pem().as_bytes(), Some(b"junk")).is_err());
}

#[test]
fn a_delta_list_only_adds_revocations() {
    let verdict = |in_base: u8, in_delta: u8| {
        let mut scene = Scene {
            has_lists: true,
            ..Scene::plain()
        };
        let mut delta = ListDraft {
            entries: vec![(vec![in_delta], Vec::new())],
            ..scene.lists[0].clone()
        };
        delta.dates[0] = fields::time("291230000000Z");
        delta
            .extensions
            .push(fields::extension("2.5.29.27", fields::integer(&[1])).critical());
        scene.lists[0].entries = vec![(vec![in_base], Vec::new())];
        scene.lists.push(delta);
        let with_base = scene.sign().verify();
        scene.lists.remove(0);
        (with_base, scene.sign().verify())
    };
    let (revoked, missing) = (Err(Revoked.to_string()), Err(CrlMissing.to_string()));
    assert_eq!(verdict(8, 9), (Ok(()), missing.clone()));
    assert_eq!(verdict(1, 9), (revoked.clone(), missing));
    assert_eq!(verdict(8, 1), (revoked.clone(), revoked));
}

#[test]
fn of_two_lists_of_the_same_second_either_revokes() {
    for revoking in [0, 2] {
        let mut scene = Scene {
            has_lists: true,
            ..Scene::plain()
        };
        scene.lists.push(scene.lists[0].clone());
        scene.lists[revoking].entries.push((vec![1], Vec::new()));
        assert_eq!(scene.sign().verify(), Err(Revoked.to_string()));
    }
}

#[test]
fn a_list_in_the_ca_file_counts_beside_those_of_the_crl_file() {
    let root = make("root", None, authority);
    let leaf = make("leaf", Some(&root), |params| params.serial_number = Some(3.into()));
    let store = TrustStore::from_pem(
        (root.pem() + &crl(&root, 3, 3000)).as_bytes(),
        Some(crl(&root, 9, 3000).as_bytes()),
    );
    assert_eq!(
        store
            .unwrap()
            .verify(&[leaf.der().clone()], 1, Usage::Client, UnixTime::now()),
        Err(Revoked)
    );
}

#[test]
fn work_is_bounded() {
    let mut crowd = Scene::plain();
    crowd.certificates.extend(vec![crowd.certificates[MIDDLE].clone(); 8]);
    assert_eq!(crowd.sign().verify(), Ok(()));
    crowd.certificates.push(crowd.certificates[MIDDLE].clone());
    assert_eq!(crowd.sign().verify(), Err(ChainTooLong.to_string()));

    let mut ring = Scene {
        depth: usize::MAX,
        ..Scene::plain()
    };
    ring.certificates[MIDDLE].is_trusted = true;
    ring.certificates[ROOT].issuer = ring.certificates[MIDDLE].subject.clone();
    assert_eq!(ring.sign().verify(), Err(ChainTooLong.to_string()));

    for (names, verdict) in [(400, Ok(())), (600, Err(Malformed.to_string()))] {
        let mut scene = Scene::plain();
        scene.certificates[MIDDLE].set(fields::name_constraints(&[], &["email:no.test"; 500]));
        scene.certificates[LEAF].set(fields::alternative_names(&vec!["DNS:a.test"; names]));
        assert_eq!(scene.sign().verify(), verdict);
    }
}

#[test]
fn webpki_judges_the_chains_that_it_can_read() {
    let ask = |change: fn(&mut Draft)| {
        let mut scene = Scene::plain();
        change(&mut scene.certificates[LEAF]);
        let specimen = scene.sign();
        let chain = specimen
            .sent
            .iter()
            .chain(&specimen.trusted)
            .map(|der| Certificate::parse(der).unwrap());
        let now = UnixTime::since_unix_epoch(std::time::Duration::from_secs(specimens::NOW));
        path::ask_webpki(
            &chain.collect::<Vec<_>>().iter().collect::<Vec<_>>(),
            Usage::Client,
            now,
        )
    };
    assert_eq!(ask(|_| {}), Some(Ok(())));
    assert_eq!(ask(|leaf| leaf.signer = Key::Ed25519(9)), Some(Err(BadSignature)));
    assert_eq!(
        ask(|leaf| leaf.set(fields::purposes(&[fields::SERVER_AUTH]))),
        Some(Err(Purpose))
    );
    assert_eq!(ask(|leaf| leaf.is_version_1 = true), None);
    assert_eq!(ask(|leaf| leaf.set(fields::basic_constraints(true, None))), None);
}

/// The expected texts are those of `openssl x509 -nameopt RFC2253`.
#[test]
fn a_version_1_certificate_is_trusted_and_described_as_by_openssl() {
    let leaf = read_certificates(include_bytes!("../testdata/v1-leaf.pem")).unwrap();
    let store = TrustStore::from_pem(include_bytes!("../testdata/v1-root.pem"), None).unwrap();
    let described = ClientCertificate::new(&leaf[0]).unwrap();
    let then = UnixTime::since_unix_epoch(std::time::Duration::from_secs(described.expires as u64 - 1));
    assert_eq!(store.verify(&leaf, 1, Usage::Client, then), Ok(()));
    assert_eq!(
        described.subject,
        r"emailAddress=a@b.test,CN=\#ann,UID=7+OU=a,O=M\C3\BCller\, Inc.,C=DE"
    );
    assert_eq!(described.serial, "08A1");
    assert_eq!(described.valid_until, "Dec  2 15:56:51 2036 GMT");
    assert_eq!(described.pem, include_str!("../testdata/v1-leaf.pem"));
}
