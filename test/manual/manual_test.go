// Package manual holds the README and docs/ to the product: their links lead somewhere, and their YAML fits the API
// or the chart.
package manual

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/test/must"
)

const root = "../.."

var (
	link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
	example     = regexp.MustCompile("(?ms)^```yaml\n(.*?)^```$")
	heredoc     = regexp.MustCompile("(?ms)<<EOF\n(.*?)^EOF$")
)

func pages() []string { return append(must.Get(filepath.Glob(root+"/docs/*.md")), root+"/README.md") }

// find returns the groups of each match in a file.
func find(pattern *regexp.Regexp, file string) [][]string {
	return pattern.FindAllStringSubmatch(string(must.Get(os.ReadFile(file))), -1)
}

func anchors(page string) (names []string) {
	for _, match := range find(heading, page) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range pages() {
		for _, match := range find(link, page) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchors(target), anchor) {
				t.Errorf("%s: %s has no heading for #%s", page, target, anchor)
			}
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	readme := string(must.Get(os.ReadFile(root + "/README.md")))
	for _, page := range must.Get(filepath.Glob(root + "/docs/*.md")) {
		if name := filepath.Base(page); !strings.Contains(readme, "](docs/"+name+") |") {
			t.Errorf("the table of pages lacks %s", name)
		}
	}
}

func fits[T any](text string) error { return yaml.UnmarshalStrict([]byte(text), new(T)) }

func fitsChart(text string) error {
	helm := exec.Command(root+"/hack/tool", "helm", "template", root+"/charts/plugdock", "--values=-")
	helm.Stdin = strings.NewReader(text)
	if out, err := helm.CombinedOutput(); err != nil {
		return errors.New(string(out))
	}
	return nil
}

// An example is a resource, a part of one, or chart values. One with an unknown field fits none of these.
func TestExamplesHaveOnlyKnownFields(t *testing.T) {
	shapes := []func(string) error{
		fits[v1alpha1.AgentPlugin], fits[v1alpha1.AgentPluginSet], fits[v1alpha1.AgentCatalog],
		fits[v1alpha1.AgentPluginSpec], fits[v1alpha1.ServerSettings], fits[v1alpha1.Diagnostic],
		fits[corev1.PodSpec], fits[networkingv1.NetworkPolicySpec], fitsChart,
	}
	for _, page := range pages() {
		for _, match := range find(example, page) {
			if !slices.ContainsFunc(shapes, func(check func(string) error) bool { return check(match[1]) == nil }) {
				t.Errorf("%s: this fits no resource and not the chart:\n%s", page, match[1])
			}
		}
	}
}

// A shell takes no indented EOF for the end.
func TestTheChartsNotesCanBePasted(t *testing.T) {
	found := find(heredoc, root+"/charts/plugdock/templates/NOTES.txt")
	if len(found) != 1 {
		t.Fatalf("found %d documents between <<EOF and EOF", len(found))
	}
	if err := fits[v1alpha1.AgentPlugin](found[0][1]); err != nil {
		t.Error(err)
	}
}
