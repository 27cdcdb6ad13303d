package servertest

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/crypto/bcrypt"

	"github.com/plugdock/plugdock/test/must"
	"github.com/plugdock/plugdock/test/tools"
)

// The login of a private registry.
const (
	RegistryUser     = "puller"
	RegistryPassword = "registry-password"
)

var listening = regexp.MustCompile(`listening on ([0-9.:]+)`)

// Registry is Debian's docker-registry.
type Registry struct {
	// Host has the port too.
	Host string
	// CA is empty for a registry that speaks plain HTTP and asks for no password.
	CA string
	// Dir is where it keeps its content.
	Dir string

	t testing.TB
}

// NewRegistry starts a registry. A private one speaks HTTPS and asks for RegistryPassword.
func NewRegistry(t testing.TB, ip string, private bool) *Registry {
	r := &Registry{Dir: t.TempDir(), t: t}
	config := fmt.Sprintf("version: 0.1\nlog: {accesslog: {disabled: true}}\nstorage: {filesystem: {rootdirectory: %q}}\nhttp:\n  addr: %s:0\n", r.Dir, ip)
	if private {
		own := NewCertificate(ip)
		r.CA = own.Cert
		hash := must.Get(bcrypt.GenerateFromPassword([]byte(RegistryPassword), bcrypt.MinCost))
		config += fmt.Sprintf("  tls: {certificate: %q, key: %q}\nauth: {htpasswd: {realm: test, path: %q}}\n",
			writeFile(r.Dir, "ca.crt", own.Cert), writeFile(r.Dir, "key", own.Key), writeFile(r.Dir, "htpasswd", RegistryUser+":"+string(hash)))
	}
	cmd := exec.Command(filepath.Join(must.Get(tools.Dir("docker-registry")), "docker-registry"), "serve", writeFile(r.Dir, "config.yml", config))
	cmd.Env = []string{}
	log := must.Get(cmd.StderrPipe())
	must.Do(cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	var said []string
	for lines := bufio.NewScanner(log); lines.Scan(); said = append(said, lines.Text()) {
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			r.Host = match[1]
			return r
		}
	}
	t.Fatalf("the registry did not start: %q", said)
	return nil
}

// DockerConfig is the content of a pull Secret for this registry.
func (r *Registry) DockerConfig(password string) string {
	return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, r.Host, strings.TrimPrefix(Basic(RegistryUser, password), "Basic "))
}

// Push stores an image or an index under a name such as "notes:1", and returns its digest.
func (r *Registry) Push(reference string, content remote.Taggable) string {
	options := []remote.Option{
		remote.WithAuth(&authn.Basic{Username: RegistryUser, Password: RegistryPassword}),
		remote.WithTransport(&http.Transport{TLSClientConfig: &tls.Config{RootCAs: Certificate{Cert: r.CA}.Pool()}, DisableKeepAlives: true}),
	}
	must.Do(remote.Push(must.Get(name.ParseReference(r.Host+"/"+reference)), content, options...))
	digest, _, err := v1.SHA256(bytes.NewReader(must.Get(content.RawManifest())))
	must.Do(err)
	return digest.String()
}

// ORAS runs oras push in a folder.
func (r *Registry) ORAS(dir, reference string, files ...string) {
	r.t.Helper()
	flags := []string{"push", "--plain-http"}
	if r.CA != "" {
		flags = []string{"push", "--plain-http=false", "--ca-file", filepath.Join(r.Dir, "ca.crt"), "-u", RegistryUser, "-p", RegistryPassword}
	}
	cmd := exec.Command(filepath.Join(must.Get(tools.Dir("oras")), "oras"), slices.Concat(flags, []string{r.Host + "/" + reference}, files)...)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + r.t.TempDir()}
	if out, err := cmd.CombinedOutput(); err != nil {
		r.t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}
