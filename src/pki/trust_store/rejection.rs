/// Why a certificate is not trusted, in OpenSSL's words: backends read them in `ssl-client-verify`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("self-signed certificate")]
    SelfSigned,
    #[error("self-signed certificate in certificate chain")]
    UnknownRoot,
    #[error("unable to verify the first certificate")]
    UnknownIssuer,
    #[error("unable to get local issuer certificate")]
    UnknownIssuerOfIntermediate,
    /// The store has an intermediate, but not its root.
    #[error("unable to get issuer certificate")]
    RootMissing,
    #[error("certificate chain too long")]
    ChainTooLong,
    #[error("certificate signature failure")]
    BadSignature,
    #[error("certificate is not yet valid")]
    NotYetValid,
    #[error("certificate has expired")]
    Expired,
    #[error("invalid CA certificate")]
    NotAnAuthority,
    #[error("path length constraint exceeded")]
    PathLength,
    #[error("unsuitable certificate purpose")]
    Purpose,
    #[error("unhandled critical extension")]
    CriticalExtension,
    #[error("permitted subtree violation")]
    NameNotPermitted,
    #[error("excluded subtree violation")]
    NameExcluded,
    #[error("unsupported or invalid name syntax")]
    NameUnsupported,
    #[error("certificate revoked")]
    Revoked,
    #[error("unable to get certificate CRL")]
    CrlMissing,
    #[error("CRL is not yet valid")]
    CrlNotYetValid,
    #[error("CRL has expired")]
    CrlExpired,
    #[error("different CRL scope")]
    CrlScope,
    #[error("key usage does not include CRL signing")]
    CrlSigner,
    #[error("CRL signature failure")]
    CrlSignature,
    #[error("unhandled critical CRL extension")]
    CrlCriticalExtension,
    /// A key or signature uses an algorithm that is refused. These words are not OpenSSL's, which takes some of what is
    /// refused here.
    #[error("unsupported algorithm: {0}")]
    Algorithm(&'static str),
    #[error("unspecified certificate verification error")]
    Malformed,
}

impl Rejection {
    /// Whether `optional_no_ca` lets the request through.
    pub fn is_optional(self) -> bool {
        matches!(
            self,
            Self::SelfSigned | Self::UnknownRoot | Self::UnknownIssuer | Self::UnknownIssuerOfIntermediate
        )
    }
}
