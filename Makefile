BINARY := $(or $(CARGO_TARGET_DIR),target)/debug/tidegate
REFERENCES := fields annotations policy flags snippets
SHELL_SCRIPTS = $(shell git ls-files | xargs grep -IlsE '^.(!(/bin/|/usr/bin/env )| shellcheck shell=)(ba)?sh$$')
SCRIPTS_OF_PAGES = $(shell git ls-files '*.js')
# Tests mostly wait, so more of them run at once than there are cores.
export RUST_TEST_THREADS ?= 4

.PHONY: run dist test test-waf bench lint audit generate manifests image test-cluster test-gateway

run:
	cargo build
	@echo "Try: curl -H 'Host: hello.example.com' http://127.0.0.1:8080/"
	@echo "     curl -H 'Host: routed.example.com' http://127.0.0.1:8080/api/orders"
	$(BINARY) run --files examples/ --http-listen 127.0.0.1:8080 --https-listen 127.0.0.1:8443 \
		--admin-listen 127.0.0.1:10254 --echo-listen 127.0.0.1:8081

# The binary of releases and images. It builds twice, so it takes twice as long as a release build.
dist:
	scripts/build-dist

test:
	scripts/fetch-tools
	cargo test --locked --no-fail-fast

# It needs libmodsecurity and the Core Rule Set; on Debian: apt-get install pkg-config libmodsecurity-dev modsecurity-crs
test-waf:
	cargo test --locked --features waf --test e2e waf::
	cargo clippy --locked --features waf --all-targets -- -D warnings

# The suite only drives the load, so it is built as the tests are.
bench:
	scripts/fetch-tools --bench
	$(if $(TIDEGATE_BINARY),,scripts/build-dist)
	TIDEGATE_BINARY=$(or $(TIDEGATE_BINARY),$(BINARY:%/debug/tidegate=%/dist/tidegate)) \
		cargo test --locked --bench suite -- $(PARTS)

lint:
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	shellcheck -x $(SHELL_SCRIPTS)
	tools=$$(scripts/fetch-tools --lint) && "$$tools/cargo-deny" --locked check licenses bans sources && \
		"$$tools/deno" lint $(SCRIPTS_OF_PAGES) && "$$tools/deno" check --no-lock $(SCRIPTS_OF_PAGES)

# It fetches RustSec's database from GitHub, and can fail with no change here, so it is not part of `lint`.
audit:
	tools=$$(scripts/fetch-tools --lint) && "$$tools/cargo-deny" --locked check advisories

# This builds the binary as `make test` does, so that neither rebuilds the dependencies of the other.
generate:
	cargo test --no-run --test e2e
	mkdir -p crd docs/reference
	for name in proxyconfigs routepolicies; do $(BINARY) crd $$name > crd/$$name.yaml || exit; done
	for name in $(REFERENCES); do $(BINARY) reference $$name > docs/reference/$$name.md || exit; done
	$(BINARY) reference reasons | sed -i -e '/^| Reason | Usual status/,/^| `InternalError`/d' \
		-e '/^<!-- make generate writes this table -->$$/r /dev/stdin' docs/troubleshooting.md

manifests:
	scripts/render-manifests

image:
	scripts/build-image

test-cluster:
	scripts/test-cluster

test-gateway:
	scripts/test-cluster gateway
	cp target/test-cluster/gateway/report.yaml docs/conformance-report.yaml
