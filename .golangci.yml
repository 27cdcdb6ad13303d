version: "2"

run:
  timeout: 20m
  build-tags:
    - e2e

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - ginkgolinter
    - gocritic
    - gocyclo
    - intrange
    - makezero
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - predeclared
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        # What runs in plugin pods, agent pods and the call path links no Kubernetes.
        no-kubernetes:
          list-mode: lax
          files: ["**/internal/bearer/**", "**/internal/bridge/**", "**/internal/catalog/**", "**/internal/egress/**", "**/internal/fastio/**", "**/internal/gateway/**", "**/internal/health/**", "**/internal/localplugin/**", "**/internal/mcp/**", "**/internal/netguard/**", "**/internal/oauth/**", "**/internal/pause/**", "**/internal/pki/**", "**/internal/pluginspec/**", "**/internal/pkgcache/**", "**/internal/podcheck/**", "**/internal/podinit/**", "**/internal/podstate/**", "**/internal/redact/**", "**/internal/sidecar/**", "**/internal/snapshot/**", "**/internal/source/**", "**/internal/telemetry/**", "**/internal/tuning/**", "**/cmd/runner/**", "!$test"]
          deny:
            - pkg: k8s.io
            - pkg: sigs.k8s.io
            - pkg: github.com/plugdock/plugdock/api/v1alpha1$
            - pkg: github.com/plugdock/plugdock/internal/controller
            - pkg: github.com/plugdock/plugdock/internal/kube
            - pkg: github.com/plugdock/plugdock/internal/workload
            - pkg: github.com/plugdock/plugdock/internal/webhook
            - pkg: github.com/plugdock/plugdock/internal/cli
        # The foundations import no other part.
        foundations:
          list-mode: lax
          files: ["**/internal/bearer/**", "**/internal/fastio/**", "**/internal/health/**", "**/internal/netguard/**", "**/internal/pause/**", "**/internal/pki/**", "**/internal/pluginspec/**", "**/internal/snapshot/**", "!$test"]
          allow:
            - github.com/plugdock/plugdock/internal/bearer
            - github.com/plugdock/plugdock/internal/pause
            - github.com/plugdock/plugdock/internal/pki
          deny:
            - pkg: github.com/plugdock/plugdock/internal
        # The protocol knows nothing of plugins.
        mcp:
          list-mode: lax
          files: ["**/internal/mcp/**", "!$test"]
          allow:
            - github.com/plugdock/plugdock/internal/bearer
            - github.com/plugdock/plugdock/internal/fastio
            - github.com/plugdock/plugdock/internal/pause
            - github.com/plugdock/plugdock/internal/pki
            - github.com/plugdock/plugdock/internal/mcp
          deny:
            - pkg: github.com/plugdock/plugdock/internal
        # Sources make snapshots, and know nothing of what runs them.
        source:
          list-mode: lax
          files: ["**/internal/source/**", "!$test"]
          allow:
            - github.com/plugdock/plugdock/internal/bearer
            - github.com/plugdock/plugdock/internal/marketplace
            - github.com/plugdock/plugdock/internal/netguard
            - github.com/plugdock/plugdock/internal/pause
            - github.com/plugdock/plugdock/internal/pki
            - github.com/plugdock/plugdock/internal/pluginspec
            - github.com/plugdock/plugdock/internal/snapshot
            - github.com/plugdock/plugdock/internal/source
          deny:
            - pkg: github.com/plugdock/plugdock/internal
        # The runner links neither git, OCI nor the search index.
        runner:
          list-mode: lax
          files: ["**/internal/bridge/**", "**/internal/localplugin/**", "**/internal/pkgcache/**", "**/internal/podcheck/**", "**/internal/podinit/**", "**/internal/podstate/**", "**/internal/sidecar/**", "**/internal/source/volume/**", "**/internal/source/tree/**", "!$test"]
          deny:
            - pkg: github.com/plugdock/plugdock/internal/gateway/search
            - pkg: github.com/plugdock/plugdock/internal/source/git
            - pkg: github.com/plugdock/plugdock/internal/source/oci
            - pkg: github.com/plugdock/plugdock/internal/source/fetcher
            - pkg: github.com/plugdock/plugdock/internal/source/poller
            - pkg: github.com/plugdock/plugdock/internal/source/signature
        # The public documents hold no route and no credential.
        catalog:
          list-mode: lax
          files: ["**/internal/catalog/**", "!$test"]
          allow:
            - github.com/plugdock/plugdock/internal/pluginspec
            - github.com/plugdock/plugdock/internal/snapshot
          deny:
            - pkg: github.com/plugdock/plugdock/internal
        # The parts of the gateway lie below its endpoints, and those below its wiring.
        gateway:
          list-mode: lax
          files: ["**/internal/gateway/access/**", "**/internal/gateway/audit/**", "**/internal/gateway/auth/**", "**/internal/gateway/config/**", "**/internal/gateway/discovery/**", "**/internal/gateway/files/**", "**/internal/gateway/search/**", "**/internal/gateway/shortname/**", "**/internal/gateway/skills/**", "**/internal/gateway/upstream/**", "!$test"]
          deny:
            - pkg: github.com/plugdock/plugdock/internal/gateway$
            - pkg: github.com/plugdock/plugdock/internal/gateway/aggregate
            - pkg: github.com/plugdock/plugdock/internal/bridge
            - pkg: github.com/plugdock/plugdock/internal/source
        # Builders and policies are pure: they have no client.
        workload:
          list-mode: lax
          files: ["**/internal/workload/**", "**/internal/policy/**", "!$test"]
          deny:
            - pkg: sigs.k8s.io/controller-runtime
            - pkg: k8s.io/client-go
            - pkg: github.com/plugdock/plugdock/internal/controller
            - pkg: github.com/plugdock/plugdock/internal/kube
        # A reconciler imports no other; only package controller knows them all.
        reconcilers:
          list-mode: lax
          files: ["**/internal/controller/*/**", "**/internal/kube/**", "**/internal/cli/**", "**/internal/webhook/**", "!$test"]
          allow:
            - github.com/plugdock/plugdock/internal/controller/certificates
            - github.com/plugdock/plugdock/internal/controller/gateways
            - github.com/plugdock/plugdock/internal/controller/images
            - github.com/plugdock/plugdock/internal/controller/policies
            - github.com/plugdock/plugdock/internal/controller/proxies
            - github.com/plugdock/plugdock/internal/controller/sources
          deny:
            - pkg: github.com/plugdock/plugdock/internal/controller
    gocyclo:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-keys-type
        - name: early-return
        - name: error-return
        - name: error-strings
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-declaration
    staticcheck:
      dot-import-whitelist:
        - github.com/onsi/ginkgo/v2
        - github.com/onsi/gomega
        - github.com/plugdock/plugdock/test/harness
        - maragu.dev/gomponents
        - maragu.dev/gomponents/html
  exclusions:
    generated: strict
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
