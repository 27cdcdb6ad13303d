package pki_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/internal/pki"
	"github.com/plugdock/plugdock/test/must"
	"github.com/plugdock/plugdock/test/pkitest"
)

// eachTime makes a handshake for every request.
var eachTime = &http.Transport{DisableKeepAlives: true}

// serve answers with who asks.
func serve(t *testing.T, credentials *pki.Credentials) *httptest.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		switch client, verified := pki.Client(r); {
		case verified:
			fmt.Fprint(w, client)
		case r.TLS != nil:
			fmt.Fprint(w, "anonymous")
		default:
			fmt.Fprint(w, "plain")
		}
	})
	mux.Handle("/manager", credentials.OnlyManager(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "welcome") })))
	server := httptest.NewUnstartedServer(mux)
	server.Listener, server.Config.ErrorLog = pki.Listen(server.Listener, credentials), log.New(io.Discard, "", 0)
	server.Start()
	t.Cleanup(server.Close)
	return server
}

func get(transport http.RoundTripper, url string) (string, error) {
	response, err := transport.RoundTrip(must.Get(http.NewRequestWithContext(context.Background(), http.MethodGet, url, nil)))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func toGateway(from *pki.Credentials) http.RoundTripper {
	return from.Peer(gateway.Role, gateway.Host).Transport(eachTime)
}

func beRejected() OmegaMatcher { return MatchError(pki.Rejected, "Rejected") }

func TestOnePortKnowsEachKindOfClient(t *testing.T) {
	g, ca := NewWithT(t), pkitest.New()
	server := serve(t, ca.Credentials(gateway.Role, gateway.Host))
	silent := must.Get(new(net.Dialer).DialContext(t.Context(), "tcp", server.Listener.Addr().String()))
	defer silent.Close()

	const refused = "this needs TLS with the manager's certificate\n"
	for _, client := range []struct {
		credentials   *pki.Credentials
		seen, manager string
	}{
		{nil, "plain", refused},
		{ca.Trust(), "anonymous", refused},
		{ca.Credentials(notes.Role, notes.Host), "anonymous", refused},
		{ca.Credentials(gateway.Role, gateway.Host), gateway.String(), refused},
		{ca.Credentials(pki.Gateway, "default-catalog.team-b.svc"), "gateway default-catalog.team-b.svc", refused},
		{ca.Credentials(pki.Manager, "manager.system.svc"), "manager manager.system.svc", "welcome"},
	} {
		g.Expect(get(toGateway(client.credentials), server.URL)).To(Equal(client.seen))
		g.Expect(get(toGateway(client.credentials), server.URL+"/manager")).To(Equal(client.manager))
	}
}

func TestAnOrdinaryClientNeedsOnlyTheCAAndAPluginsCertificateOpensNothing(t *testing.T) {
	g, ca := NewWithT(t), pkitest.New()
	url := "https://" + serve(t, ca.Credentials(gateway.Role, gateway.Host)).Listener.Addr().String()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.CA())
	with := func(config *tls.Config) http.RoundTripper {
		config.RootCAs = roots
		return &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}
	}
	g.Expect(get(with(&tls.Config{ServerName: gateway.Host, MaxVersion: tls.VersionTLS12}), url)).To(Equal("anonymous"))
	g.Expect(get(with(&tls.Config{ServerName: gateway.Host + ".cluster.local"}), url)).To(Equal("anonymous"))
	g.Expect(get(with(&tls.Config{ServerName: "default-catalog"}), url)).Error().To(beRejected(), "that name holds in any namespace")

	for name, bundle := range map[string]pki.Bundle{
		"a plugin's":             ca.Bundle(notes.Role, notes.Host),
		"another installation's": pkitest.New().Bundle(gateway.Role, gateway.Host),
	} {
		pair := must.Get(tls.X509KeyPair(bundle.Certificate, bundle.PrivateKey))
		// Under 1.2 the refusal ends the handshake. Under 1.3 it races with the request.
		config := &tls.Config{
			ServerName: gateway.Host, MaxVersion: tls.VersionTLS12,
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil },
		}
		g.Expect(get(with(config), url)).Error().To(beRejected(), name)
	}
}

func TestAClientSendsNothingToAnyoneButItsPeer(t *testing.T) {
	g, ca := NewWithT(t), pkitest.New()
	for name, server := range map[string]*pki.Credentials{
		"a plugin":                       ca.Credentials(notes.Role, notes.Host),
		"a plugin of the same name":      ca.Credentials(pki.Plugin, gateway.Host),
		"another namespace's gateway":    ca.Credentials(pki.Gateway, "default-catalog.team-b.svc"),
		"another installation's gateway": pkitest.New().Credentials(gateway.Role, gateway.Host),
	} {
		g.Expect(get(toGateway(ca.Trust()), serve(t, server).URL)).Error().To(beRejected(), name)
	}
	g.Expect(get(toGateway(ca.Trust()), serve(t, nil).URL)).Error().To(MatchError(ContainSubstring("TLS handshake with gateway")), "a server without TLS")
	g.Expect(get(toGateway(pki.FromDir(t.TempDir())), serve(t, nil).URL)).Error().To(MatchError(ContainSubstring("ca.crt is missing")))
}

func TestRotatingTheCAAndEveryCertificateFailsNoRequest(t *testing.T) {
	g, now := NewWithT(t), time.Now()
	manager := pki.Identity{Role: pki.Manager, Host: "manager.system.svc"}
	due := now.Add(-2 * pki.Propagation)
	authority := must.Get(pki.RenewAuthority(nil, due.Add(-pki.RootLifetime*2/3)))
	oldRoot := authority.CA()
	served, own := renew(authority, pki.Bundle{}, gateway, due), renew(authority, pki.Bundle{}, manager, due)
	dir, client := pkitest.Write(t.TempDir(), served), pkitest.Holding(own)
	url := serve(t, pki.FromDir(dir)).URL

	var answered atomic.Int64
	var callers sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer callers.Wait()
	defer stop()
	for range 2 {
		callers.Go(func() {
			for ctx.Err() == nil {
				if seen, err := get(toGateway(client), url); err != nil || seen != manager.String() {
					t.Errorf("got %q, %v", seen, err)
				}
				answered.Add(1)
			}
		})
	}
	handOut := func() {
		for _, step := range []func(){func() { pkitest.Write(dir, served) }, func() { must.Do(client.Set(own)) }} {
			step()
			g.Eventually(answered.Load, time.Minute).Should(BeNumerically(">", answered.Load()+5))
		}
	}
	handOut()

	authority = must.Get(pki.RenewAuthority(authority.Data(), due))
	served, own = renew(authority, served, gateway, due), renew(authority, own, manager, due)
	handOut()

	served, own = renew(authority, pki.Bundle{}, gateway, now), renew(authority, pki.Bundle{}, manager, now)
	handOut()

	served.CA, own.CA = served.CA[len(oldRoot):], own.CA[len(oldRoot):]
	handOut()
	g.Expect(get(toGateway(pkitest.Holding(pki.Bundle{CA: oldRoot})), url)).Error().To(beRejected())

	served.PrivateKey = []byte("damaged")
	handOut()
}
