package poller

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/source"
	"github.com/plugdock/plugdock/test/must"
	"github.com/plugdock/plugdock/test/servertest"
)

func imageAt(r *servertest.Registry, reference, path string) source.Request {
	request := source.Request{OCI: &source.OCI{Image: r.Host + "/" + reference, Insecure: r.CA == ""}, Path: path}
	if r.CA != "" {
		request.OCI.Certificates = data("ca.crt", r.CA)
		request.OCI.Credentials = data(".dockerconfigjson", r.DockerConfig(servertest.RegistryPassword))
	}
	return request
}

func (h *harness) expectTree(o source.Result, content files) {
	h.t.Helper()
	h.Expect(o.Err).NotTo(HaveOccurred())
	h.Expect(o.Digest).To(Equal(must.Get(h.store.AddDir(folderOf(h.t, content)))))
}

func TestAnImageByTagAndByDigest(t *testing.T) {
	statuses := make(chan source.PollStatus, 100)
	h := newHarness(t, func(o *source.Options) {
		o.Observe = func(_ source.Kind, v source.PollStatus, _ time.Duration) { statuses <- v }
	})
	registry := servertest.NewRegistry(t, loopback, true)
	first := registry.Push("notes:1", servertest.Image(files{"plugin.json": "first"}))
	h.Expect(h.poll(imageAt(registry, "notes:1", "")).Revision).To(Equal("1@" + first))
	h.Eventually(statuses).Should(Receive(Equal(source.Fetched)))
	h.expectTree(h.poll(imageAt(registry, "notes:1", "")), files{"plugin.json": "first"})
	h.Eventually(statuses).Should(Receive(Equal(source.Unchanged)))

	registry.Push("notes:1", servertest.Image(files{"plugin.json": "second"}))
	h.expectTree(h.poll(imageAt(registry, "notes:1", "")), files{"plugin.json": "second"})
	pinned := h.poll(imageAt(registry, "notes@"+first, ""))
	h.expectTree(pinned, files{"plugin.json": "first"})
	h.Expect(pinned.Revision).To(Equal(first))

	changed := func(change func(*source.OCI)) source.Result {
		request := imageAt(registry, "notes@"+first, "")
		change(request.OCI)
		return h.subscribe("other", request)
	}
	h.expectFailure(changed(func(o *source.OCI) { o.Credentials = nil }), reasons.AuthenticationFailed, "wants credentials")
	h.expectFailure(changed(func(o *source.OCI) { o.Credentials = data(".dockerconfigjson", registry.DockerConfig("wrong")) }), reasons.AuthenticationFailed, "refused")
	h.expectFailure(changed(func(o *source.OCI) { o.Credentials = data("password", "x") }), reasons.InvalidCredentials, "docker-registry")
	h.expectFailure(changed(func(o *source.OCI) { o.Certificates = nil }), reasons.CertificateRejected, "oci.certSecretRef")
	h.expectFailure(changed(func(o *source.OCI) { o.Image = registry.Host + "/notes:2" }), reasons.SourceNotFound, "no such image")
	h.expectFailure(changed(func(o *source.OCI) { o.Image = registry.Host + "/Notes" }), reasons.InvalidSource, "lower case")

	proxy := servertest.NewProxy(t, loopback, registry.Host)
	h.Expect(changed(func(o *source.OCI) {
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
	h.expectTree(h.poll(imageAt(registry, "layers:1", "plugin")), plugin)
	listing := imageAt(registry, "layers:1", "")
	listing.Directory = &source.Directory{}
	h.Expect(h.poll(listing).Folders).To(Equal([]string{"p", "plugin"}))

	platform := func(system, processor string, content files) mutate.IndexAddendum {
		return mutate.IndexAddendum{Add: servertest.Image(content), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: system, Architecture: processor}}}
	}
	registry.Push("index:1", mutate.AppendManifests(empty.Index, platform("unknown", "unknown", files{"attestation": ""}), platform("linux", "s390x", plugin)))
	h.expectTree(h.poll(imageAt(registry, "index:1", "")), plugin)

	dir := folderOf(t, plugin)
	registry.ORAS(dir, "folder:1", ".")
	h.expectTree(h.poll(imageAt(registry, "folder:1", "")), plugin)
	registry.ORAS(dir, "files:1", "plugin.json", "run", "skills/")
	h.expectTree(h.poll(imageAt(registry, "files:1", "")), plugin)
	registry.ORAS(folderOf(t, files{"p.tar": string(servertest.Tar(plugin))}), "archive:1", "p.tar")
	h.expectTree(h.poll(imageAt(registry, "archive:1", "")), plugin)

	plain := imageAt(registry, "folder:1", "")
	plain.OCI.Insecure = false
	h.expectFailure(h.poll(plain), reasons.CertificateRejected, "set insecure")
}

func TestUnusableImagesAreRefused(t *testing.T) {
	h := newHarness(t, func(o *source.Options) { o.Limits = source.Limits{PluginBytes: 10_000, DownloadBytes: 100_000} })
	registry := servertest.NewRegistry(t, loopback, false)
	poll := func(image v1.Image) source.Result {
		return h.poll(imageAt(registry, "p@"+registry.Push("p:1", image), ""))
	}
	withBlob := func(blob []byte) v1.Image {
		return must.Get(mutate.AppendLayers(servertest.Image(), static.NewLayer(blob, types.DockerLayer)))
	}

	h.expectFailure(poll(servertest.Image(files{"noise": noise(200_000)})), reasons.SourceTooLarge, "the download")
	h.expectFailure(poll(servertest.Image(files{"zeros": strings.Repeat("0", 1<<20)})), reasons.SourceTooLarge, "the unpacked image")
	h.expectFailure(poll(servertest.Image(files{"../../../escaped": ""})), reasons.InvalidContent, "escaped")
	h.expectFailure(poll(withBlob([]byte(strings.Repeat("not an archive ", 100)))), reasons.InvalidContent, "tar archive")
	h.expectFailure(poll(withBlob(servertest.Tar(files{"a": "", "b": ""})[:700])), reasons.InvalidContent, "tar archive")

	outside := t.TempDir()
	poll(servertest.Image(files{"link": "-> " + outside, "link/escaped": ""}))
	poll(servertest.Image(files{"link": "-> " + outside}, files{"link/escaped": ""}))
	h.Expect(os.ReadDir(outside)).To(BeEmpty())
	h.Expect(filepath.Glob(h.storeDir + "/*/escaped")).To(BeEmpty())

	blob := servertest.Tar(files{"plugin.json": "good"})
	registry.Push("tampered:1", withBlob(blob))
	digest := must.Get(static.NewLayer(blob, types.DockerLayer).Digest()).Hex
	stored := filepath.Join(registry.Dir, "docker/registry/v2/blobs/sha256", digest[:2], digest, "data")
	h.Expect(os.WriteFile(stored, servertest.Tar(files{"plugin.json": "evil"}), 0o644)).To(Succeed())
	h.expectFailure(h.poll(imageAt(registry, "tampered:1", "")), reasons.FetchFailed, "checksum")
}

func TestARegistrysPagesAreNotQuoted(t *testing.T) {
	h := newHarness(t)
	for _, status := range []int{http.StatusOK, http.StatusForbidden, http.StatusInternalServerError} {
		url := serve(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "internal page", status) })
		failure := h.poll(source.Request{OCI: &source.OCI{Image: strings.TrimPrefix(url, "http://") + "/p:1", Insecure: true}}).Err
		h.Expect(failure).To(MatchError(Not(ContainSubstring("internal page"))))
	}
}
