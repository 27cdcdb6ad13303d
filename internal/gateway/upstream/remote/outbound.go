package remote

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/fastio"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/netguard"
)

const (
	dialTimeout  = 10 * time.Second
	maxRedirects = 5
)

// Outbound is an installation's way to the outside. The zero value connects directly and trusts the public CAs.
type Outbound struct {
	Roots *x509.CertPool
	Proxy func(*http.Request) (*url.URL, error)
}

// NewOutbound takes the proxy from the environment, and trusts the PEM certificates of ca beside the public ones.
func NewOutbound(ca string) (Outbound, error) {
	outbound := Outbound{Proxy: http.ProxyFromEnvironment}
	if strings.TrimSpace(ca) == "" {
		return outbound, nil
	}
	var err error
	if outbound.Roots, err = x509.SystemCertPool(); err != nil {
		return Outbound{}, err
	}
	if !outbound.Roots.AppendCertsFromPEM([]byte(strings.TrimPrefix(ca, "\ufeff"))) {
		return Outbound{}, errors.New("the private CA holds no PEM certificate")
	}
	return outbound, nil
}

// Client returns a client that connects only where egress allows, and follows no redirect to another origin. Its
// connections are its own, so that none opened under a wider grant serves it.
func (o Outbound) Client(egress config.Egress) *http.Client {
	t := &guardedTransport{egress: egress, proxy: o.Proxy}
	t.direct, t.proxied = o.transport(t.dial), o.transport((&net.Dialer{Timeout: dialTimeout}).DialContext)
	t.proxied.Proxy = o.Proxy
	return &http.Client{Transport: t, CheckRedirect: checkRedirect}
}

func (o Outbound) transport(dial func(context.Context, string, string) (net.Conn, error)) *http.Transport {
	return &http.Transport{
		DialContext:            fastio.Dialer(dial),
		TLSClientConfig:        &tls.Config{RootCAs: o.Roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:    dialTimeout,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		MaxIdleConnsPerHost:    16,
		IdleConnTimeout:        50 * time.Second,
		MaxResponseHeaderBytes: 256 << 10,
	}
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	from, to := config.Origin(via[0].URL), config.Origin(next.URL)
	switch {
	case from != to:
		return errorf(reasons.OriginMismatch, "%s redirects to %s, which is another origin, so nothing was sent there; "+
			"if you trust it, write the new address in spec.servers[].url", from, to)
	case next.Method != via[0].Method || len(via) > maxRedirects:
		return http.ErrUseLastResponse
	}
	return nil
}

type guardedTransport struct {
	egress          config.Egress
	proxy           func(*http.Request) (*url.URL, error)
	direct, proxied *http.Transport
}

func (t *guardedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	proxy, err := t.choose(request)
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, err
	}
	if proxy != nil {
		return t.proxied.RoundTrip(request)
	}
	return t.direct.RoundTrip(request)
}

// ProxyDialer connects to an address through an HTTP proxy. The TLS configuration is for the proxy itself.
type ProxyDialer func(ctx context.Context, proxy *url.URL, config *tls.Config, address string) (net.Conn, error)

// Dial opens a TCP connection where egress allows, by the way that an HTTPS request would take.
func (o Outbound) Dial(ctx context.Context, egress config.Egress, address string, through ProxyDialer) (net.Conn, error) {
	t := &guardedTransport{egress: egress, proxy: o.Proxy}
	proxy, err := t.choose((&http.Request{URL: &url.URL{Scheme: "https", Host: address}}).WithContext(ctx))
	switch {
	case err != nil:
		return nil, err
	case proxy != nil:
		return through(ctx, proxy, &tls.Config{RootCAs: o.Roots, MinVersion: tls.VersionTLS12}, address)
	}
	return t.dial(ctx, "tcp", address)
}

// choose returns the proxy that is to carry a request, if any. Without one, dial has the last word.
func (t *guardedTransport) choose(request *http.Request) (proxy *url.URL, err error) {
	address := config.Address(request.URL)
	host, service, _ := net.SplitHostPort(address)
	port, err := net.LookupPort("tcp", service)
	if err != nil {
		return nil, err
	}
	// To look a name up would carry it out of the cluster.
	if !t.named(address) && !t.egress.AllowsPublic(host, uint16(port)) && len(t.egress.Grants) == 0 {
		return nil, notListed(host, uint16(port))
	}
	if t.proxy == nil {
		return nil, nil
	}
	if proxy, err = t.proxy(request); err != nil || proxy == nil || t.named(address) {
		return proxy, err
	}
	addrs, _ := net.DefaultResolver.LookupNetIP(request.Context(), "ip", host)
	return proxy, checkProxied(t.egress, host, uint16(port), addrs)
}

func notListed(host string, port uint16) error {
	return errorf(reasons.EgressDenied, "egress.policy is None, and neither egress.hosts nor egress.rules allows port %d of %s", port, host)
}

func (t *guardedTransport) named(address string) bool {
	return slices.Contains(t.egress.Named, strings.ToLower(address))
}

// dial applies the rule to the socket, after the name has been resolved, so DNS does not lead around it.
func (t *guardedTransport) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	if !t.named(address) {
		host, _, _ := net.SplitHostPort(address)
		dialer.Control = func(_, resolved string, _ syscall.RawConn) error {
			to, err := netip.ParseAddrPort(resolved)
			if err != nil {
				return err
			}
			return checkAddress(t.egress, host, to)
		}
	}
	return dialer.DialContext(ctx, network, address)
}

// CloseIdleConnections is what http.Client calls.
func (t *guardedTransport) CloseIdleConnections() {
	t.direct.CloseIdleConnections()
	t.proxied.CloseIdleConnections()
}

// checkAddress decides on a connection to an address that host has resolved to.
func checkAddress(egress config.Egress, host string, to netip.AddrPort) error {
	addr := to.Addr().WithZone("").Unmap()
	class := netguard.Classify(addr)
	granted := func(grant config.Grant) bool { return covers(grant, addr, class, int32(to.Port())) }
	switch {
	case slices.ContainsFunc(egress.Grants, granted):
		return nil
	case !egress.AllowsPublic(host, to.Port()):
		return notListed(host, to.Port())
	case class == netguard.Public && !within(egress.Internal, addr):
		return nil
	case class == netguard.Public:
		class = "an address of the cluster"
	}
	if !egress.Internet {
		return errorf(reasons.EgressDenied, "%s leads to %s; to allow that, add an egress rule", host, class)
	}
	return errorf(reasons.EgressDenied, "%s leads to %s; to allow that, name the server's URL in spec.servers[].url, or add an egress rule",
		host, class)
}

func covers(grant config.Grant, addr netip.Addr, class netguard.Class, port int32) bool {
	// Whoever grants 0.0.0.0/0 means neither the gateway itself nor the cloud's metadata service.
	meant := class == netguard.Public || class == netguard.Private ||
		class != netguard.Reserved && netguard.Classify(grant.CIDR.Masked().Addr()) == class
	onPort := func(ports config.PortRange) bool { return ports.First <= port && port <= ports.Last }
	return meant && grant.CIDR.Contains(addr) && !within(grant.Except, addr) &&
		(len(grant.Ports) == 0 || slices.ContainsFunc(grant.Ports, onPort))
}

func within(prefixes []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}

var (
	// publicName leaves out what a proxy might read as an address, such as 0x7f.1, or complete to a name of its own.
	publicName  = regexp.MustCompile(`(?i)\.[a-z][a-z0-9-]*\.?$`)
	privateName = regexp.MustCompile(`(?i)\.(svc|local|localhost|internal|lan|arpa)\.?$`)
)

// checkProxied decides on a request that a proxy will carry, given what its host resolves to here. Behind a proxy,
// public names often resolve to nothing.
func checkProxied(egress config.Egress, host string, port uint16, addrs []netip.Addr) error {
	for _, addr := range addrs {
		if err := checkAddress(egress, host, netip.AddrPortFrom(addr, port)); err != nil {
			return err
		}
	}
	if len(addrs) == 0 && (!egress.AllowsPublic(host, port) || !publicName.MatchString(host) || privateName.MatchString(host)) {
		return errorf(reasons.EgressDenied, "%s does not resolve to an address that the plugin's egress allows", host)
	}
	return nil
}
