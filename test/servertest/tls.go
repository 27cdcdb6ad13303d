// Package servertest starts the real servers that sources are tested against:
// OpenSSH's sshd, Debian's docker-registry, and HTTPS under a private authority.
// Each listens on the IP address that it is given, until the test ends.
package servertest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/plugdock/plugdock/test/must"
)

// Loopback is the address for tests outside the test cluster.
const Loopback = "127.0.0.1"

// Certificate is its own authority, and suits a server or a client. Both parts are PEM.
type Certificate struct{ Cert, Key string }

// NewCertificate returns a certificate for an IP address.
func NewCertificate(ip string) Certificate {
	key := must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IPAddresses: []net.IP{net.ParseIP(ip)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	cert := must.Get(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return Certificate{
		Cert: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		Key:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must.Get(x509.MarshalPKCS8PrivateKey(key))})),
	}
}

// Pool trusts this certificate alone.
func (c Certificate) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM([]byte(c.Cert))
	return pool
}

// HTTP serves a handler and returns its URL.
func HTTP(t testing.TB, ip string, handler http.Handler) string {
	server := newServer(t, ip, handler)
	server.Start()
	return server.URL
}

// HTTPS serves a handler and returns its URL and its authority. If a client's
// certificate is given, the server demands it.
func HTTPS(t testing.TB, ip string, handler http.Handler, client *Certificate) (url, ca string) {
	own := NewCertificate(ip)
	server := newServer(t, ip, handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{must.Get(tls.X509KeyPair([]byte(own.Cert), []byte(own.Key)))}}
	if client != nil {
		server.TLS.ClientAuth, server.TLS.ClientCAs = tls.RequireAndVerifyClientCert, client.Pool()
	}
	server.StartTLS()
	return server.URL, own.Cert
}

func newServer(t testing.TB, ip string, handler http.Handler) *httptest.Server {
	server := &httptest.Server{Listener: listen(ip), Config: &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}}
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server
}

// Guarded admits the requests whose Authorization header is one of those given.
func Guarded(next http.Handler, authorizations ...string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !slices.Contains(authorizations, r.Header.Get("Authorization")) {
			http.Error(w, "unauthorized", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Basic is the Authorization header for a password.
func Basic(username, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(username+":"+password))
}

func listen(ip string) *net.TCPListener {
	return must.Get(net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(ip)}))
}
