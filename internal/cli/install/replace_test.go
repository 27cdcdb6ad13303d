package install

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

func TestAnUploadKeepsTheFilesThatThePluginStillNames(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	var live corev1.ConfigMap
	var inUse []corev1.KeyToPath
	upload := func(content string) []string {
		g.Expect(os.WriteFile(filepath.Join(dir, "SKILL.md"), []byte(content), 0o600)).To(Succeed())
		u, err := ReadFolder(dir, "notes", nil)
		g.Expect(err).NotTo(HaveOccurred())
		u.replace(&live, inUse)
		inUse = u.Source.Volume.ConfigMap.Items
		return slices.Collect(maps.Values(live.Data))
	}
	g.Expect(upload("one")).To(ConsistOf("one"))
	g.Expect(upload("two")).To(ConsistOf("one", "two"))
	g.Expect(upload("three")).To(ConsistOf("two", "three"))
	g.Expect(upload("three")).To(ConsistOf("three"))
	g.Expect(upload(strings.Repeat("x", maxFolderBytes))).To(HaveLen(1), "nothing else fits")
}
