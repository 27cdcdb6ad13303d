package policy

import (
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/test/must"
)

func parse[T any](text string) (value T) {
	must.Do(yaml.UnmarshalStrict([]byte(text), &value))
	return value
}

func policyOf(spec string) Policies {
	return Policies{parse[v1alpha1.AgentPluginPolicy](`{metadata: {name: p}, spec: {` + spec + `}}`)}
}

func rules(violations Violations) string {
	var names []string
	for _, violation := range violations {
		names = append(names, violation.Rule)
	}
	return strings.Join(names, " ")
}

func gitOrigin(url, path string) string {
	return (&v1alpha1.Source{Git: &v1alpha1.GitSource{URL: url}, Path: path}).Origin()
}

func TestSourcePatterns(t *testing.T) {
	for pattern, cases := range map[string]map[string]bool{
		"https://git.example.com/team/*": {
			"https://git.example.com/team/a.git": true, "https://git.example.com/team/group/a": true,
			"https://git.example.com/teams/a": false, "http://git.example.com/team/a": false, "https://git.example.com:8443/team/a": false,
			"https://git.example.com/team/../other/a": false, "https://git.example.com/team/%2E%2e%2fother": false,
			"https://git.example.com/team/..;/other": false, "https://git.example.com/team/%252e%252e/other": false,
		},
		"https://*.example.com/*": {
			"https://git.example.com/a": true, "https://other.test/.example.com/a": false, "https://other.test?.example.com/a": false,
			"https://other.test#.example.com/a": false, "https://git.example.com.other.test/a": false,
		},
		"https://git.example.com/a.git":     {"https://git.example.com/a": true, "https://git.example.com/a.git/": true, "https://git.example.com/ab": false},
		"https://git.example.com/*/plugins": {"https://git.example.com/a/plugins": true, "https://git.example.com/a|plugins": false},
		"https://git.example.com/a.git//approved/*": {
			"https://git.example.com/a|approved/notes": true, "https://git.example.com/a|drafts/notes": false, "https://git.example.com/a": false,
		},
		"git@*.example.com:team/*": {
			"git@git.example.com:team/a.git": true, "git@other.test:.example.com:team/a": false, "git@git.example.com:team/../a": false,
		},
		"https://*": {"https://git.example.com/a": true, "http://git.example.com/a": false},
		"*":         {"git@git.example.com:a": true},
	} {
		for from, want := range cases {
			if url, folder, _ := strings.Cut(from, "|"); matchOrigin(pattern, gitOrigin(url, folder)) != want {
				t.Errorf("%s matches %s: want %v", pattern, from, want)
			}
		}
	}
}

func TestEveryKindOfSource(t *testing.T) {
	sources := map[string]v1alpha1.Source{
		"oci://registry.example.com:5000/plugins/*": {OCI: &v1alpha1.OCISource{Image: "registry.example.com:5000/plugins/a:1"}},
		"pvc/plugins":   parse[v1alpha1.Source](`{volume: {persistentVolumeClaim: {claimName: plugins}}, path: a}`),
		"configmap/*":   parse[v1alpha1.Source](`volume: {configMap: {name: a}}`),
		"inline":        {Inline: &runtime.RawExtension{Raw: []byte("{}")}},
		"ssh://git@*/*": {Git: &v1alpha1.GitSource{URL: "ssh://git@git.example.com/a"}},
	}
	for pattern := range sources {
		for other, from := range sources {
			if found := policyOf(`sources: ["` + pattern + `"]`).CheckSource(&from); (len(found) == 0) != (pattern == other) {
				t.Errorf("%s with the source of %s: %v", pattern, other, found)
			}
		}
	}
	private := parse[v1alpha1.Source](`git: {url: "https://git.example.com/a", secretRef: {name: a}, proxySecretRef: {name: b}}`)
	NewWithT(t).Expect(rules(policyOf(`sources: ["*"], secrets: [b]`).CheckSource(&private))).To(Equal("secrets sources"))
}

func TestSettings(t *testing.T) {
	const closed = `egress: {policy: None}`
	rule := func(text string) string { return `egress: {policy: None, rules: [` + text + `]}` }
	block, database := rule(`{to: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.9.0.0/16]}}], ports: [{port: 5000, endPort: 6000}]}`),
		rule(`{to: [{namespaceSelector: {matchLabels: {team: data}}}]}`)
	for _, c := range []struct{ policy, settings, servers, want string }{
		{``, `servers: [{name: s, image: a, envFrom: [{secretRef: {name: a}}]}]`, "stdio", ""},
		{`images: []`, ``, "stdio", ""},
		{`images: []`, `servers: [{name: s, image: a}]`, "stdio", "images"},
		{`images: [registry.example.com/a]`, `servers: [{name: s, image: "registry.example.com/a:1@sha256:00"}]`, "stdio", ""},
		{`images: ["registry.example.com/a:1"]`, `servers: [{name: s, image: "registry.example.com/a:1@sha256:00"}]`, "stdio", "images"},
		{`images: ["*.example.com/*"]`, `servers: [{name: s, image: other.test/.example.com/a}]`, "stdio", "images"},
		{`secrets: ["mcp-*"]`, `variables: {envFrom: [{secretRef: {name: mcp-a}}, {configMapRef: {name: b}}]}`, "stdio", ""},
		{`secrets: ["mcp-*"], volumes: ["secret/*"]`, `podTemplate: {volumes: [{name: v, secret: {secretName: b}}]}`, "", "secrets"},
		{`serviceAccounts: []`, ``, "stdio", ""},
		{`serviceAccounts: [a]`, `podTemplate: {serviceAccountName: b}`, "stdio", "serviceAccounts"},
		{`volumes: [emptydir, pvc/a]`, `podTemplate: {volumes: [{name: v, emptyDir: {}}, {name: w, persistentVolumeClaim: {claimName: a}}]}`, "stdio", ""},
		{`volumes: [emptydir]`, `storage: {existingClaimName: a}, podTemplate: {volumes: [{name: v, csi: {driver: d}}]}`, "stdio", "volumes volumes"},
		{`overrides: [Env]`, `servers: [{name: s, env: [{name: A}], args: []}], podTemplate: {metadata: {labels: {a: b}}}`, "stdio", "overrides overrides"},
		{`scopes: [PerAgent]`, ``, "stdio", "scopes"},
		{`scopes: [PerAgent]`, ``, "sse", ""},
		{`limits: {instances: 10}`, `runtime: {scope: PerAgent}`, "stdio", "limits.instances"},
		{`limits: {instances: 10}`, `runtime: {scope: PerAgent, maxInstances: 10}`, "stdio", ""},
		{`limits: {servers: 0}`, ``, "sse", "limits.servers"},
		{`limits: {servers: 0}`, `servers: [{name: s, disabled: true}]`, "sse", ""},
		{`approval: ToolChanges`, ``, "", "approval"},
		{`approval: ToolChanges`, `updates: {approval: Always}`, "", ""},
		{`approval: Always`, `updates: {approval: ToolChanges}`, "", "approval"},
		{`approval: Never`, ``, "", ""},

		{`egress: {}`, ``, "", ""},
		{`egress: {}`, ``, "sse", "egress.policy"},
		{`egress: {}`, closed, "stdio", ""},
		{`egress: {}`, `runtime: {scope: AgentPod}`, "stdio", "egress.policy"},
		{`egress: {}, scopes: [AgentPod]`, `runtime: {scope: AgentPod}`, "stdio", ""},
		{`egress: {hosts: [{name: "*.example.com"}]}`, `egress: {policy: None, hosts: [{name: a.example.com, port: 443}, {name: "*.b.example.com"}]}`, "stdio", ""},
		{`egress: {hosts: [{name: "*.example.com"}]}`, `egress: {policy: None, hosts: [{name: a.example.com, port: 22}, {name: example.com}]}`, "stdio", "egress.hosts egress.hosts"},
		{`egress: {hosts: [{name: a.example.com}]}`, `egress: {policy: None, hosts: [{name: "*.example.com"}]}`, "stdio", "egress.hosts"},
		{`egress: {policy: Internet}`, `egress: {hosts: [{name: a.example.com}]}`, "stdio", ""},
		{`egress: {policy: Internet}`, `servers: [{name: s, url: "http://db.team.svc/mcp"}]`, "sse", "egress.hosts"},
		{`egress: {policy: Internet, hosts: [{name: "*.team.svc", port: 80}]}`, `servers: [{name: s, url: "http://DB.team.svc/mcp"}]`, "sse", ""},
		{`egress: {policy: Internet}`, rule(`{}`), "stdio", "egress.rules"},
		{rule(`{}`), block, "stdio", ""},
		{block, block, "stdio", ""},
		{block, rule(`{to: [{ipBlock: {cidr: 10.1.0.0/16}}], ports: [{port: 5432}]}`), "stdio", ""},
		{block, rule(`{to: [{ipBlock: {cidr: 10.9.1.0/24}}], ports: [{port: 5432}]}`), "stdio", "egress.rules"},
		{block, rule(`{to: [{ipBlock: {cidr: 10.0.0.0/8}}], ports: [{port: 5432}]}`), "stdio", "egress.rules"},
		{block, rule(`{to: [{ipBlock: {cidr: 10.1.0.0/7}}], ports: [{port: 5432}]}`), "stdio", "egress.rules"},
		{block, rule(`{to: [{ipBlock: {cidr: 10.1.0.0/16}}]}`), "stdio", "egress.rules"},
		{block, rule(`{to: [{ipBlock: {cidr: 10.1.0.0/16}}], ports: [{port: 5432, protocol: UDP}]}`), "stdio", "egress.rules"},
		{block, rule(`{to: [{ipBlock: {cidr: 10.1.0.0/16}}], ports: [{port: 5432, endPort: 6001}]}`), "stdio", "egress.rules"},
		{block, rule(`{to: [{ipBlock: {cidr: nonsense}}], ports: [{port: 5432}]}`), "stdio", "egress.rules"},
		{block, rule(`{ports: [{port: 5432}]}`), "stdio", "egress.rules"},
		{database, rule(`{to: [{namespaceSelector: {matchLabels: {team: data}}, podSelector: {matchLabels: {app: db}}}]}`), "stdio", ""},
		{database, rule(`{to: [{namespaceSelector: {}}]}`), "stdio", "egress.rules"},
		{database, rule(`{to: [{podSelector: {}}]}`), "stdio", "egress.rules"},
		{rule(`{to: [{podSelector: {}}]}`), rule(`{to: [{podSelector: {matchLabels: {app: db}}}]}`), "stdio", ""},
		{rule(`{to: [{podSelector: {}}]}`), database, "stdio", "egress.rules"},
	} {
		var servers []pluginspec.Server
		if c.servers != "" {
			servers = []pluginspec.Server{{Name: "s", Type: pluginspec.Transport(c.servers)}}
		}
		if found := policyOf(c.policy).CheckSettings(parse[v1alpha1.PluginSettings]("{"+c.settings+"}"), servers); rules(found) != c.want {
			t.Errorf("%s under %s breaks %v, want %q", c.settings, c.policy, found, c.want)
		}
	}
}

// nameEachSecret sets, in turn, each field below value that names a Secret, and calls check with its path.
func nameEachSecret(value reflect.Value, path string, check func(path string)) {
	defer value.SetZero()
	switch value.Kind() {
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		nameEachSecret(value.Elem(), path, check)
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		nameEachSecret(value.Index(0), path, check)
	case reflect.Struct:
		for field, member := range value.Fields() {
			if field.IsExported() {
				nameEachSecret(member, path+"."+field.Name, check)
			}
		}
	case reflect.String:
		if strings.Contains(path, "Secret") && strings.HasSuffix(path, "Name") {
			value.SetString("database")
			check(path)
		}
	}
}

func TestNoFieldNamesASecretUnseen(t *testing.T) {
	var (
		spec  v1alpha1.AgentPluginSpec
		paths []string
	)
	policies := policyOf(`secrets: []`)
	nameEachSecret(reflect.ValueOf(&spec).Elem(), "spec", func(path string) {
		found := policies.CheckSettings(spec.PluginSettings, nil)
		if strings.HasPrefix(path, "spec.Source.") {
			found = policies.CheckSource(&spec.Source)
		}
		if paths = append(paths, path); !slices.ContainsFunc(found, func(v v1alpha1.Violation) bool { return strings.Contains(v.Message, `Secret "database"`) }) {
			t.Errorf("the rule secrets does not see %s", path)
		}
	})
	if len(paths) < 15 {
		t.Errorf("found only %q", paths)
	}
}

func TestAllowedEgressDropsOnlyWhatIsRefused(t *testing.T) {
	const inside, outside = `{to: [{ipBlock: {cidr: 10.1.0.0/16}}]}`, `{to: [{ipBlock: {cidr: 10.2.0.0/16}}]}`
	const named = `servers: [{name: api, url: "http://inside.test/mcp"}]`
	for _, c := range []struct{ policy, settings, want string }{
		{`secrets: []`, named, named},
		{`mode: Report, egress: {}`, named, named},
		{`egress: {hosts: [{name: "*.example.test"}]}`, ``, `egress: {policy: None, hosts: [{name: login.example.test, port: 443}]}`},
		{`egress: {hosts: [{name: a.test}]}`, `egress: {hosts: [{name: a.test}, {name: b.test}]}`, `egress: {policy: None, hosts: [{name: a.test}]}`},
		{`egress: {hosts: [{name: "*.example.test"}]}`, `egress: {policy: None}`, `egress: {policy: None}`},
		{`egress: {policy: Internet, rules: [` + inside + `]}`, `egress: {rules: [` + outside + `, ` + inside + `]}`, `egress: {rules: [` + inside + `]}`},
		{`egress: {policy: Internet}`, named, `servers: []`},
		{`overrides: []`, named, `servers: []`},
	} {
		got := policyOf(c.policy).AllowedEgress(parse[v1alpha1.PluginSettings](`{`+c.settings+`}`), "https://login.example.test/token")
		NewWithT(t).Expect(got).To(Equal(parse[v1alpha1.PluginSettings](`{`+c.want+`}`)), c.policy)
	}
}

func TestSettingsThatAreLostBreakOnlyTheRulesThatReadThem(t *testing.T) {
	g := NewWithT(t)
	g.Expect(rules(policyOf(`sources: [], approval: Always`).CheckAgentPod(nil))).To(BeEmpty())
	g.Expect(rules(policyOf(`images: [], secrets: ["*"]`).CheckAgentPod(nil))).To(Equal("images secrets"))
}

func TestSigners(t *testing.T) {
	g, origin := NewWithT(t), gitOrigin("https://git.example.com/a", "")
	policies := policyOf(`unsignedSources: [configmap/*], signers: [{name: git, ssh: a}, {name: registry, cosign: b},
		{name: vendor, pgp: c, sources: ["https://vendor.example/*"]}]`)
	signedBy := func(origin string, signer int) Revision {
		return Revision{Origin: origin, SignedBy: []string{KeyOf(policies[0].Spec.Signers[signer]).ID()}}
	}
	g.Expect(policies.Keys(origin)).To(HaveExactElements(HaveField("Text", "a")))
	g.Expect(policies.CheckSignature(signedBy(origin, 0))).To(BeEmpty())
	g.Expect(policies.Signer(signedBy(origin, 0))).To(Equal("git"))
	g.Expect(rules(policies.CheckSignature(signedBy(origin, 2)))).To(Equal("signers"))
	g.Expect(policies.CheckSignature(signedBy(gitOrigin("https://vendor.example/a", ""), 2))).To(BeEmpty())
	g.Expect(policies.CheckSignature(Revision{Origin: "configmap/a//"})).To(BeEmpty())
	g.Expect(policies.CheckSignature(Revision{Origin: "pvc/a//"})).To(HaveExactElements(HaveField("Message", ContainSubstring("cannot be signed"))))
	g.Expect(rules(policyOf(`signers: []`).CheckSignature(signedBy(origin, 0)))).To(Equal("signers"))

	fromEntry := Revision{Origin: origin, EntryServers: true}
	g.Expect(rules(policies.CheckRevision(fromEntry))).To(Equal("signers"))
	g.Expect(rules(policyOf(`sources: ["https://*"]`).CheckRevision(fromEntry))).To(Equal("sources"))
	g.Expect(policyOf(`sources: ["https://*", inline]`).CheckRevision(fromEntry)).To(BeEmpty())
}

func TestEveryPolicyThatSelectsANamespaceCounts(t *testing.T) {
	all := parse[[]v1alpha1.AgentPluginPolicy](`
- {metadata: {name: a}, spec: {mode: Report, limits: {plugins: 0}}}
- {metadata: {name: b}, spec: {namespaceSelector: {matchLabels: {tier: open}}, limits: {plugins: 0}}}
- {metadata: {name: c}, spec: {namespaceSelector: {matchLabels: {"no key": x}}, limits: {plugins: 1}}}`)
	g := NewWithT(t)
	g.Expect(Select(all, nil).CheckCount(0).Enforced()).To(BeNil())
	g.Expect(Select(all, nil).CheckCount(1)).To(HaveExactElements(HaveField("Policy", "c"), HaveField("Policy", "a")))
	g.Expect(Select(all, map[string]string{"tier": "open"}).CheckCount(0).Enforced()).To(HaveField("Policy", "b"))
}

func FuzzPatterns(f *testing.F) {
	f.Add("a*b*b", "abb", "https://git.example.com/team/a")
	f.Add("*", "", "https://other.test/.example.com/team/a")
	f.Add("a", "a", "https://a@git.example.com/team/%2e%2e/a")
	f.Fuzz(func(t *testing.T, pattern, name, address string) {
		if same, err := regexp.Compile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `$`); err == nil &&
			!strings.ContainsRune(pattern, '\ufffd') && same.MatchString(name) != matchName(pattern, name) {
			t.Errorf("%q and %q: a regular expression says %v", pattern, name, same.MatchString(name))
		}
		if parsed, err := url.Parse(address); err == nil && matchOrigin("https://*.example.com/team/*", gitOrigin(address, name)) &&
			(!strings.HasSuffix(parsed.Host, ".example.com") || !strings.HasPrefix(parsed.JoinPath(".").Path+"/", "/team/")) {
			t.Errorf("%q is allowed", address)
		}
	})
}
