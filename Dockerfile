# The default target is the small image. `--target waf` has ModSecurity and the Core Rule Set.

FROM rust:1.95-trixie AS build-waf
RUN apt-get update && apt-get install -y --no-install-recommends libmodsecurity-dev
WORKDIR /src
COPY . .
RUN rustup component add llvm-tools && FEATURES=waf make dist

FROM debian:trixie-slim AS waf
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates libmodsecurity3t64 modsecurity-crs \
    && rm -r /var/lib/apt/lists
COPY --from=build-waf /src/target/dist/tidegate /usr/local/bin/tidegate
COPY LICENSE /usr/share/doc/tidegate/LICENSE
USER 65532:65532
EXPOSE 80 443 10254
ENTRYPOINT ["tidegate"]
CMD ["run"]

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN rustup component add llvm-tools && make dist

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/dist/tidegate /usr/local/bin/tidegate
COPY LICENSE /usr/share/doc/tidegate/LICENSE
USER 65532:65532
EXPOSE 80 443 10254
ENTRYPOINT ["tidegate"]
CMD ["run"]
