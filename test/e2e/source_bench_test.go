//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plugdock/plugdock/test/gittest"
	. "github.com/plugdock/plugdock/test/harness"
	"github.com/plugdock/plugdock/test/servertest"
)

// residentMB returns what the manager's process has in memory, and the largest of its fetch processes.
func residentMB() (manager, fetch float64) {
	for _, file := range Must(filepath.Glob("/proc/[0-9]*/cmdline")) {
		cmdline, _ := os.ReadFile(file)
		if !strings.HasPrefix(string(cmdline), "/manager\x00") {
			continue
		}
		statm, _ := os.ReadFile(filepath.Join(filepath.Dir(file), "statm"))
		var size, resident int
		_, _ = fmt.Sscan(string(statm), &size, &resident)
		megabytes := float64(resident*os.Getpagesize()) / 1e6
		switch subcommand := strings.Split(string(cmdline), "\x00")[1]; {
		case subcommand == "fetch":
			fetch = max(fetch, megabytes)
		case subcommand == "" || strings.HasPrefix(subcommand, "-"):
			manager = megabytes
		}
	}
	return manager, fetch
}

var _ = Describe("Sources: benchmarks", Label("bench"), Serial, func() {
	const pollInterval = 50 * time.Millisecond

	It("times a folder from the end of its copy to the catalog", func() {
		ns := NewNamespace("bench-volume")
		volume := ns.NewVolume("plugins")
		volume.Copy("first", skillPlugin("first", "first"))
		ns.ApplySource("AgentPluginSet", "dropped", "volume: {persistentVolumeClaim: {claimName: plugins}}")
		waitSetReady(ns, "dropped")
		var times []time.Duration
		for i := range 5 {
			name := fmt.Sprint("folder-", i)
			volume.Copy(name, skillPlugin(name, name))
			copied := time.Now()
			Eventually(ns.DefaultSkills).WithPolling(pollInterval).Should(ContainElement(name))
			times = append(times, time.Since(copied).Round(10*time.Millisecond))
		}
		slices.Sort(times)
		AddReportEntry("a copied folder is in the catalog", fmt.Sprintf("median %s, slowest %s of %d", times[2], times[4], len(times)))
		expectNoErrors(ns)
	})

	It("times a Set of 100 plugins in one repository, in a new namespace", func() {
		ns, files := NewNamespace("bench-set"), Files{}
		for i := range 100 {
			name := fmt.Sprint("plugin-", i)
			files = files.With(skillPlugin(name, name).Under(name))
		}
		repo, _ := newRepositoryWith(files)
		url := servertest.HTTP(GinkgoTB(), NodeIP(), repo)
		began := time.Now()
		ns.ApplySource("AgentPluginSet", "hundred", "git: {url: %q}", url)
		waitSetReady(ns, "hundred")
		AddReportEntry("a Set of 100 is Ready", fmt.Sprintf("%s, fetches: %d, listings: %d",
			time.Since(began).Round(10*time.Millisecond), repo.Fetches.Load(), repo.Listings.Load()))
		Expect(ns.DefaultSkills()).To(HaveLen(100))
		Expect(repo.Fetches.Load()).To(BeEquivalentTo(1), "fetches")
		expectNoErrors(ns)
	})

	DescribeTable("measures the manager's memory while it fetches a plugin of 300 MB", func(prepare func(Namespace) (source string)) {
		ns := NewNamespace("bench-large")
		source := prepare(ns)
		// A manager that has been busy has spare heap, which would hide the growth.
		RestartManager()
		ns.Install("small", skillPlugin("small", "small"))
		ns.WaitReady("small")
		before, _ := residentMB()
		Expect(before).To(BeNumerically(">", 0), "the manager's process")

		began := time.Now()
		ns.ApplySource("AgentPlugin", "large", "%s", source)
		var peak, fetchPeak float64
		Eventually(func() (metav1.Condition, error) {
			manager, fetch := residentMB()
			peak, fetchPeak = max(peak, manager), max(fetchPeak, fetch)
			return ns.Condition("large", "Ready")
		}).WithPolling(pollInterval).Should(HaveField("Status", metav1.ConditionTrue))
		AddReportEntry("a 300 MB plugin adds to the manager", fmt.Sprintf("%.1f MB to %.0f MB; fetch process %.0f MB; Ready in %s",
			peak-before, before, fetchPeak, time.Since(began).Round(100*time.Millisecond)))
		expectNoErrors(ns)
	},
		Entry("from git", func(Namespace) string {
			url, client := serveLargePlugin(1), gittest.New(GinkgoTB())
			began := time.Now()
			client.Git("clone", "--depth=1", url, "clone")
			AddReportEntry("git clone takes", time.Since(began).Round(100*time.Millisecond).String())
			return fmt.Sprintf("git: {url: %q}", url)
		}),
		Entry("from a PVC", func(ns Namespace) string {
			dir := filepath.Join(GinkgoT().TempDir(), "files")
			writeLargePlugin(dir, 2)
			ns.NewVolume("plugins").CopyDir("large", dir)
			return "volume: {persistentVolumeClaim: {claimName: plugins}}, path: large"
		}),
	)
})
