package source

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/test/must"
	"github.com/plugdock/plugdock/test/servertest"
)

func imageAt(r *servertest.Registry, reference, path string) Want {
	want := Want{OCI: &OCI{Image: r.Host + "/" + reference, Insecure: r.CA == ""}, Path: path}
	if r.CA != "" {
		want.OCI.Certificates = data("ca.crt", r.CA)
		want.OCI.Credentials = data(dockerConfigKey, r.DockerConfig(servertest.RegistryPassword))
	}
	return want
}

func (h *harness) expectTree(o Outcome, content files) {
	h.t.Helper()
	h.Expect(o.Err).NotTo(HaveOccurred())
	h.Expect(o.Digest).To(Equal(must.Get(h.store.AddDir(folderOf(h.t, content)))))
}

func TestAnImageByTagAndByDigest(t *testing.T) {
	verdicts := make(chan Verdict, 100)
	h := newHarness(t, func(o *Options) { o.Observe = func(_ Kind, v Verdict, _ time.Duration) { verdicts <- v } })
	registry := servertest.NewRegistry(t, loopback, true)
	first := registry.Push("notes:1", servertest.Image(files{"plugin.json": "first"}))
	h.Expect(h.look(imageAt(registry, "notes:1", "")).Revision).To(Equal("1@" + first))
	h.Eventually(verdicts).Should(Receive(Equal(Fetched)))
	h.expectTree(h.look(imageAt(registry, "notes:1", "")), files{"plugin.json": "first"})
	h.Eventually(verdicts).Should(Receive(Equal(Unchanged)))

	registry.Push("notes:1", servertest.Image(files{"plugin.json": "second"}))
	h.expectTree(h.look(imageAt(registry, "notes:1", "")), files{"plugin.json": "second"})
	pinned := h.look(imageAt(registry, "notes@"+first, ""))
	h.expectTree(pinned, files{"plugin.json": "first"})
	h.Expect(pinned.Revision).To(Equal(first))

	changed := func(change func(*OCI)) Outcome {
		want := imageAt(registry, "notes@"+first, "")
		change(want.OCI)
		return h.follow("other", want)
	}
	h.expectFailure(changed(func(o *OCI) { o.Credentials = nil }), ReasonAuthenticationFailed, "wants credentials")
	h.expectFailure(changed(func(o *OCI) { o.Credentials = data(dockerConfigKey, registry.DockerConfig("wrong")) }), ReasonAuthenticationFailed, "refused")
	h.expectFailure(changed(func(o *OCI) { o.Credentials = data("password", "x") }), ReasonInvalidCredentials, "docker-registry")
	h.expectFailure(changed(func(o *OCI) { o.Certificates = nil }), ReasonCertificateRejected, "ca.crt")
	h.expectFailure(changed(func(o *OCI) { o.Image = registry.Host + "/notes:2" }), ReasonNotFound, "no such image")
	h.expectFailure(changed(func(o *OCI) { o.Image = registry.Host + "/Notes" }), ReasonInvalidSource, "lower case")

	proxy := servertest.NewProxy(t, loopback, registry.Host)
	h.Expect(changed(func(o *OCI) {
		o.Proxy = data("address", proxy.URL, "username", proxy.Username, "password", proxy.Password)
	})).To(Equal(pinned))
	h.Expect(proxy.Tunnels.Load()).To(BeNumerically(">", 0))
}

func TestLayoutsOfImagesAndArtifacts(t *testing.T) {
	h, registry := newHarness(t), servertest.NewRegistry(t, loopback, false)
	plugin := files{"plugin.json": "{}", "run": "#!/bin/sh", "skills/a/SKILL.md": "a"}

	registry.Push("layers:1", servertest.Image(
		files{"etc/passwd": "", "p/plugin.json": "old", "p/gone": "", "p/skills/old/SKILL.md": "", "p/.git/config": "", "plugin": "-> p"},
		files{"p/plugin.json": "{}", "p/run": "#!/bin/sh", "p/.wh.gone": "", "p/skills/.wh..wh..opq": "", "p/skills/a/SKILL.md": "a"},
	))
	h.expectTree(h.look(imageAt(registry, "layers:1", "plugin")), plugin)
	listing := imageAt(registry, "layers:1", "")
	listing.Directory = &Directory{}
	h.Expect(h.look(listing).Folders).To(Equal([]string{"p", "plugin"}))

	platform := func(system, processor string, content files) mutate.IndexAddendum {
		return mutate.IndexAddendum{Add: servertest.Image(content), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: system, Architecture: processor}}}
	}
	registry.Push("index:1", mutate.AppendManifests(empty.Index, platform("unknown", "unknown", files{"attestation": ""}), platform("linux", "s390x", plugin)))
	h.expectTree(h.look(imageAt(registry, "index:1", "")), plugin)

	dir := folderOf(t, plugin)
	registry.ORAS(dir, "folder:1", ".")
	h.expectTree(h.look(imageAt(registry, "folder:1", "")), plugin)
	registry.ORAS(dir, "files:1", "plugin.json", "run", "skills/")
	h.expectTree(h.look(imageAt(registry, "files:1", "")), plugin)
	registry.ORAS(folderOf(t, files{"p.tar": string(servertest.Tar(plugin))}), "archive:1", "p.tar")
	h.expectTree(h.look(imageAt(registry, "archive:1", "")), plugin)

	plain := imageAt(registry, "folder:1", "")
	plain.OCI.Insecure = false
	h.expectFailure(h.look(plain), ReasonCertificateRejected, "set insecure")
}

func TestUnusableImagesAreRefused(t *testing.T) {
	h := newHarness(t, func(o *Options) { o.Limits = Limits{PluginBytes: 10_000, DownloadBytes: 100_000} })
	registry := servertest.NewRegistry(t, loopback, false)
	look := func(image v1.Image) Outcome { return h.look(imageAt(registry, "p@"+registry.Push("p:1", image), "")) }
	withBlob := func(blob []byte) v1.Image {
		return must.Get(mutate.AppendLayers(servertest.Image(), static.NewLayer(blob, types.DockerLayer)))
	}

	h.expectFailure(look(servertest.Image(files{"noise": noise(200_000)})), ReasonTooLarge, "the download")
	h.expectFailure(look(servertest.Image(files{"zeros": strings.Repeat("0", 1<<20)})), ReasonTooLarge, "the unpacked image")
	h.expectFailure(look(servertest.Image(files{"../../../escaped": ""})), ReasonInvalidContent, "escaped")
	h.expectFailure(look(withBlob([]byte(strings.Repeat("not an archive ", 100)))), ReasonInvalidContent, "tar archive")
	h.expectFailure(look(withBlob(servertest.Tar(files{"a": "", "b": ""})[:700])), ReasonInvalidContent, "tar archive")

	outside := t.TempDir()
	look(servertest.Image(files{"link": "-> " + outside, "link/escaped": ""}))
	look(servertest.Image(files{"link": "-> " + outside}, files{"link/escaped": ""}))
	h.Expect(os.ReadDir(outside)).To(BeEmpty())
	h.Expect(filepath.Glob(h.storeDir + "/*/escaped")).To(BeEmpty())

	blob := servertest.Tar(files{"plugin.json": "good"})
	registry.Push("tampered:1", withBlob(blob))
	digest := must.Get(static.NewLayer(blob, types.DockerLayer).Digest()).Hex
	stored := filepath.Join(registry.Dir, "docker/registry/v2/blobs/sha256", digest[:2], digest, "data")
	h.Expect(os.WriteFile(stored, servertest.Tar(files{"plugin.json": "evil"}), 0o644)).To(Succeed())
	h.expectFailure(h.look(imageAt(registry, "tampered:1", "")), ReasonFetchFailed, "checksum")
}

func TestARegistrysPagesAreNotQuoted(t *testing.T) {
	h := newHarness(t)
	for _, status := range []int{http.StatusOK, http.StatusForbidden, http.StatusInternalServerError} {
		url := serve(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "internal page", status) })
		failure := h.look(Want{OCI: &OCI{Image: strings.TrimPrefix(url, "http://") + "/p:1", Insecure: true}}).Err
		h.Expect(failure).To(MatchError(Not(ContainSubstring("internal page"))))
	}
}

func TestTheEntryOfAPullSecret(t *testing.T) {
	g := NewWithT(t)
	var entries []string
	for _, key := range []string{"https://index.docker.io/v1/", "r.example.com", "r.example.com/team", "*.example.org", "https://r.example.com:5000"} {
		entries = append(entries, fmt.Sprintf(`%[1]q: {"username": %[1]q, "password": "p"}`, key))
	}
	pull := secret(data(dockerConfigKey, fromWindows(`{"auths": {`+strings.Join(entries, ",\n")+`}}`)))
	for image, key := range map[string]string{
		"team/p": "https://index.docker.io/v1/", "r.example.com/team/p": "r.example.com/team", "r.example.com/teammate/p": "r.example.com",
		"r.example.com:5000/pl": "https://r.example.com:5000", "a.example.org/pl": "*.example.org", "a.b.example.org/pl": "", "r.example.com.example.net/pl": "",
	} {
		auth, err := pull.registryAuth(must.Get(name.NewRepository(image)))
		if key == "" {
			g.Expect(err).To(MatchError(ContainSubstring("no entry")), image)
		} else {
			g.Expect(must.Get(auth, err).Authorization()).To(HaveField("Username", key), image)
		}
	}
}
