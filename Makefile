# Everything is built without cgo, but for the race detector, which needs it.
# Each further configuration would compile all of Kubernetes once more.
export CGO_ENABLED := 0
RACE := CGO_ENABLED=1

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS := -X github.com/rightsizer/rightsizer/internal/cli.stamp=$(VERSION)
FLEET ?= small
# Not ?=, since Node.js tools put NODE in the environment.
NODE := simulated
SOAK ?= 30m
FROM ?= 0
COUNT ?= 100

# The packages in which the code or a test starts a goroutine or synchronises. The race detector only slows the others down,
# and the tests that load real Prometheus servers. The end-to-end tests run that client under it.
CONCURRENT = $(shell go list -f '{{.ImportPath}} {{.Dir}}' ./... | grep -v /metricsource/prometheus | while read -r package dir; do \
	grep -qE '^[[:space:]]*go [[:alpha:]]|"sync(/atomic)?"|/x/sync/' "$$dir"/*.go && echo "$$package"; done)

# Prints a checksum for each file that git tracks or would track.
CHECKSUMS := git ls-files -z --cached --others --exclude-standard | xargs -0 cksum 2>/dev/null

.PHONY: help build install generate verify lint test test-all test-unit test-e2e test-node demo scenarios bench soak chart dist clean

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/rightsizer
	go build -ldflags '$(LDFLAGS)' -o bin/rightsizer .

install: ## Install rightsizer and the plugin kubectl-rightsizer in GOBIN
	go install -ldflags '$(LDFLAGS)' .
	cd "$$(dirname "$$(go list -f '{{.Target}}' .)")" && ln -sf rightsizer kubectl-rightsizer && ln -sf rightsizer kubectl_complete-rightsizer

demo: ## Right-size simulated services on a real control plane (KEEP=1 stays up, FLEET=large has 340, NODE=real runs real ones)
	@go -C hack build -o ../.tools/demo ./demo
	@cd hack && exec ../.tools/demo --node=$(NODE) --fleet=$(FLEET) $(if $(filter-out 0,$(KEEP)),--keep)

test: test-unit test-e2e ## Run the tests, but for the slow ones and those of the pages and the real node

test-all: export SANDBOX_ALL := 1
test-all: export SANDBOX_PAGES := 1
test-all: test ## Run the slow tests too, and those of the pages, which need Chromium

# vet would analyse all of Kubernetes again, here and below. The linter runs it.
test-unit: ## Run the tests beside the code, with the race detector where there is concurrency
	go test -vet off -timeout 20m $(filter-out $(CONCURRENT),$(shell go list ./...))
	$(RACE) go test -race -vet off -timeout 20m $(CONCURRENT)

test-e2e: ## Run the tests that need a control plane, on a rightsizer with the race detector (RUN=regexp picks some, K8S=1.37 that release)
	$(if $(K8S),K8S=$(K8S) go -C hack run ./program kube-apiserver)
	K8S=$(K8S) SANDBOX_RACE=1 go -C hack test -vet off -count 1 -timeout 40m -p 1 -run '$(RUN)' $$(go -C hack list ./... | grep -v /nodetest)

test-node: ## Run the tests that need a real kubelet, in QEMU (RUN and K8S as for test-e2e)
	K8S=$(K8S) go -C hack test -vet off -count 1 -timeout 120m -v -run '$(RUN)' ./nodetest

generate: ## Rewrite the generated files
	go generate ./...

# The linter's cache names files by their path, so one that clones share reports on files that are gone.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache
lint: ## Lint both modules and the workflows
	"$$(go -C hack run ./program actionlint)"
	lint=$$(go -C hack run ./program golangci-lint) && "$$lint" run ./... && cd hack && "$$lint" run ./...

verify: lint ## Fail on lint, a broken layer, an untidy module or a stale generated file
	go -C hack run ./verify
	go mod tidy -diff
	go -C hack mod tidy -diff
	@before=$$($(CHECKSUMS)); go generate ./... || exit; \
	stale=$$($(CHECKSUMS) | grep -vxF "$$before" | cut -d ' ' -f 3-); \
	if [ -n "$$stale" ]; then printf 'These generated files were stale, and have been rewritten:\n%s\n' "$$stale" >&2; exit 1; fi

scenarios: ## Check the promises in simulated 30-day scenarios (FROM=0 COUNT=100; TRACE=seed follows one; ARGS=--help)
	@go -C hack run ./scenarios $(if $(TRACE),--trace --from=$(TRACE),--from=$(FROM) --count=$(COUNT)) $(ARGS)

bench: ## Measure rightsizer against the upstream recommender (ARGS=--help for options)
	go -C hack run ./bench $(ARGS)

soak: ## Run the soak test for long (SOAK=30m)
	go -C hack test -count 1 -timeout 0 -v ./soak -soak=$(SOAK)

chart: ## Add the VPA's CRDs to deploy/chart, for upstream.enabled=true
	go -C hack run ./dist -chart

dist: ## Write the release archives and the image to dist/
	VERSION=$(VERSION) go -C hack run ./dist

clean: ## Remove what was built in this clone
	rm -rf bin dist .tools deploy/chart/upstream
