package source

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/net/proxy"
)

var gitPorts = map[string]int{"http": 80, "https": 443, "ssh": 22}

// parseGitURL never quotes the URL, which may hold a password.
func parseGitURL(raw string) (*transport.Endpoint, error) {
	endpoint, err := transport.NewEndpoint(raw)
	// go-git takes whatever has no scheme for a local path.
	if err != nil || gitPorts[endpoint.Protocol] == 0 || endpoint.Host == "" {
		return nil, errorf(ReasonInvalidSource,
			"the URL must start with https://, http:// or ssh://, or have the form user@host:path; local paths are refused")
	}
	if endpoint.Password != "" {
		return nil, errorf(ReasonInvalidSource, "the URL holds a password; put it in a Secret and name that in secretRef")
	}
	if endpoint.Protocol != "ssh" {
		if strings.ContainsAny(raw, "?#") {
			return nil, errorf(ReasonInvalidSource, "the URL has a query or a fragment; name a branch in ref and a folder in path")
		}
		endpoint.Path = strings.TrimRight(endpoint.Path, "/")
	}
	return endpoint, nil
}

func hostAndPort(endpoint *transport.Endpoint) string {
	return net.JoinHostPort(strings.Trim(endpoint.Host, "[]"), strconv.Itoa(cmp.Or(endpoint.Port, gitPorts[endpoint.Protocol])))
}

// gitConnector returns a function that opens a session with the server.
func gitConnector(ctx context.Context, spec *Git, endpoint *transport.Endpoint, network *dialer, scratch string,
) (func() (transport.UploadPackSession, error), error) {
	var (
		client transport.Transport
		auth   transport.AuthMethod
		err    error
	)
	if endpoint.Protocol == "ssh" {
		client, auth, err = sshClient(ctx, spec, endpoint, network, scratch)
	} else {
		client, auth, err = httpClient(spec, endpoint, network)
	}
	return func() (transport.UploadPackSession, error) {
		// A session rewrites its endpoint when it is redirected.
		fresh := *endpoint
		return client.NewUploadPackSession(&fresh, auth)
	}, err
}

func httpClient(spec *Git, endpoint *transport.Endpoint, network *dialer) (transport.Transport, transport.AuthMethod, error) {
	credentials := secret(spec.Credentials)
	var auth transport.AuthMethod
	switch {
	case credentials.hasAny("bearerToken"):
		auth = &githttp.TokenAuth{Token: credentials.text("bearerToken")}
	case credentials.hasAny("username", "password") && !credentials.hasAny("identity"):
		auth = &githttp.BasicAuth{Username: httpUser(credentials, endpoint), Password: credentials.text("password")}
	case credentials != nil && !credentials.hasAny("ca.crt", "caFile", "tls.crt"):
		return nil, nil, errorf(ReasonInvalidCredentials,
			"for an HTTP(S) URL the Secret needs the keys username and password, or bearerToken, ca.crt, or tls.crt and tls.key")
	}
	next, err := network.httpTransport(credentials, spec.Proxy)
	if err != nil {
		return nil, nil, err
	}
	// A refusal is put in our own words here. go-git would quote its body, which
	// may come from any service in the cluster.
	checked := roundTripper(func(r *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if err != nil {
			return nil, err
		}
		if err := checkGitResponse(response, auth != nil); err != nil {
			_ = response.Body.Close()
			return nil, err
		}
		return response, nil
	})
	return githttp.NewClient(&http.Client{Transport: checked}), auth, nil
}

// httpUser has a default, since hosts that take a token as the password take any name with it.
func httpUser(credentials secret, endpoint *transport.Endpoint) string {
	return cmp.Or(credentials.text("username"), endpoint.User, "git")
}

func checkGitResponse(response *http.Response, authenticated bool) error {
	switch status := response.StatusCode; {
	case status == http.StatusNotFound:
		return errorf(ReasonNotFound, "the server has no such repository, or hides it from these credentials (HTTP 404)")
	case status >= http.StatusBadRequest:
		return statusError(status, authenticated)
	case status == http.StatusOK && !strings.HasPrefix(response.Header.Get("Content-Type"), "application/x-git-upload-pack"):
		return errorf(ReasonNotFound,
			"the URL does not answer as a git repository does over smart HTTP; write the URL that you would give to git clone")
	default:
		return nil
	}
}

func sshClient(ctx context.Context, spec *Git, endpoint *transport.Endpoint, network *dialer, scratch string,
) (transport.Transport, transport.AuthMethod, error) {
	credentials := secret(spec.Credentials)
	for _, key := range []string{"identity", "known_hosts"} {
		if !credentials.hasAny(key) {
			return nil, nil, errorf(ReasonInvalidCredentials,
				"an SSH URL needs a secretRef to a Secret with the keys identity and known_hosts, and %s is missing or empty", key)
		}
	}
	signer, err := parseIdentity(credentials)
	if err != nil {
		return nil, nil, err
	}
	file := filepath.Join(scratch, "known_hosts")
	if err := os.WriteFile(file, []byte(credentials.text("known_hosts")), 0o600); err != nil {
		return nil, nil, err
	}
	hosts, err := knownhosts.NewDB(file)
	if err != nil {
		return nil, nil, errorf(ReasonInvalidCredentials, "the Secret's key known_hosts is not in the format that ssh-keyscan prints")
	}

	// A proxy is the only way to hand go-git's SSH client a dialer.
	endpoint.Host = strings.Trim(endpoint.Host, "[]")
	via, err := network.socks(ctx, endpoint.Host, spec.Proxy)
	if err != nil {
		return nil, nil, err
	}
	proxy.RegisterDialerType("guarded", func(*url.URL, proxy.Dialer) (proxy.Dialer, error) { return via, nil })
	endpoint.Proxy.URL = "guarded://"
	gitssh.DefaultSSHConfig = nil

	auth := &gitssh.PublicKeys{User: cmp.Or(endpoint.User, credentials.text("username"), "git"), Signer: signer}
	auth.HostKeyCallback = checkHostKey(hosts)
	// Otherwise the server may offer a type of key that known_hosts does not list.
	auth.HostKeyAlgorithms = hosts.HostKeyAlgorithms(hostAndPort(endpoint))
	return gitssh.DefaultClient, auth, nil
}

func parseIdentity(credentials secret) (ssh.Signer, error) {
	identity := []byte(credentials.text("identity"))
	signer, err := ssh.ParsePrivateKey(identity)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		if signer, err = ssh.ParsePrivateKeyWithPassphrase(identity, []byte(credentials.text("password"))); err != nil {
			return nil, errorf(ReasonInvalidCredentials, "the Secret's key password does not hold the passphrase of its identity")
		}
	}
	if err != nil {
		return nil, errorf(ReasonInvalidCredentials, "the Secret's key identity is not an SSH private key")
	}
	return signer, nil
}

func checkHostKey(hosts *knownhosts.HostKeyDB) ssh.HostKeyCallback {
	return func(host string, remote net.Addr, key ssh.PublicKey) error {
		switch err := hosts.HostKeyCallback()(host, remote, key); {
		case err == nil:
			return nil
		case knownhosts.IsHostUnknown(err):
			return errorf(ReasonHostKeyRejected, "known_hosts has no host key for %s", knownhosts.Normalize(host))
		default:
			return errorf(ReasonHostKeyRejected, "the host key of %s (%s %s) is not the one in known_hosts",
				knownhosts.Normalize(host), key.Type(), ssh.FingerprintSHA256(key))
		}
	}
}

// explainGit words the errors that are particular to git, and unwraps the rest.
func explainGit(err error) error {
	if unexpected, ok := errors.AsType[*plumbing.UnexpectedError](err); ok {
		err = unexpected.Err
	}
	if mismatch, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok && mismatch.What == "host key" {
		return errorf(ReasonHostKeyRejected, "the server has no host key of a type that known_hosts lists for it")
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, transport.ErrEmptyRemoteRepository):
		return errorf(ReasonRefNotFound, "the repository is empty")
	case errors.Is(err, transport.ErrRepositoryNotFound):
		return errorf(ReasonNotFound, "the server has no such repository, or hides it from these credentials")
	case strings.Contains(err.Error(), "ssh: unable to authenticate"):
		return errorf(ReasonAuthenticationFailed, "the server refused the Secret's SSH key")
	default:
		return err
	}
}
