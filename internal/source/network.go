package source

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/proxy"

	"github.com/plugdock/plugdock/internal/netguard"
)

// Network says which servers a source may name. Link-local and metadata
// addresses are refused whatever it says.
type Network struct {
	// AllowedHosts, unless empty, lists the only hosts that may be contacted,
	// each as a name, an IP address or "*.suffix".
	AllowedHosts []string
	// DenyPrivate refuses private addresses, and so servers in the cluster.
	DenyPrivate bool
	// AllowLoopback is for tests.
	AllowLoopback bool
}

// checkHost returns an [*Error] unless AllowedHosts admits host.
func (n Network) checkHost(host string) error {
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	admits := func(pattern string) bool {
		pattern = strings.ToLower(strings.TrimSuffix(pattern, "."))
		return pattern == host || strings.HasPrefix(pattern, "*.") && strings.HasSuffix(host, pattern[1:])
	}
	if len(n.AllowedHosts) == 0 || slices.ContainsFunc(n.AllowedHosts, admits) {
		return nil
	}
	return errorf(ReasonHostNotAllowed, "the host %q is not among the hosts that this installation allows for sources", host)
}

func (n Network) policy() netguard.Policy {
	return netguard.Policy{AllowPrivate: !n.DenyPrivate, AllowLoopback: n.AllowLoopback}
}

// dialer makes every connection of a fetch, under the rules.
type dialer struct {
	rules Network
	stall time.Duration
	// lastFault is why the latest connection broke, if it did.
	lastFault atomic.Pointer[Error]
}

func (d *dialer) fault() *Error { return d.lastFault.Load() }

// DialContext connects to an address that a resource or a server has named.
func (d *dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	host, _, err := net.SplitHostPort(address)
	if err == nil {
		err = d.rules.checkHost(host)
	}
	if err != nil {
		return nil, err
	}
	return d.connect(ctx, &net.Dialer{Control: d.rules.policy().Control}, network, address)
}

// Dial makes d a [proxy.Dialer].
func (d *dialer) Dial(network, address string) (net.Conn, error) {
	return d.DialContext(context.Background(), network, address)
}

func (d *dialer) connect(ctx context.Context, with *net.Dialer, network, address string) (net.Conn, error) {
	d.lastFault.Store(nil)
	with.Timeout = d.stall
	conn, err := with.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &watchedConn{Conn: conn, dialer: d}, nil
}

// checkBehindProxy applies the rules to a host that a proxy will connect to. A
// name that resolves only at the proxy is left to the proxy's own rules.
func (d *dialer) checkBehindProxy(ctx context.Context, host string) error {
	if err := d.rules.checkHost(host); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	addrs, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for _, addr := range addrs {
		if err := d.rules.policy().Check(addr); err != nil {
			return err
		}
	}
	return nil
}

// httpTransport goes through the source's proxy, or else the manager's.
func (d *dialer) httpTransport(credentials, proxySecret secret) (http.RoundTripper, error) {
	tlsConfig, err := credentials.tlsConfig()
	if err != nil {
		return nil, err
	}
	own, err := proxySecret.proxyURL()
	if err != nil {
		return nil, err
	}
	direct := &http.Transport{DialContext: d.DialContext, TLSClientConfig: tlsConfig, MaxResponseHeaderBytes: 1 << 20}
	proxied := direct.Clone()
	proxied.OnProxyConnectResponse = checkProxyAnswer
	if own != nil {
		proxied.Proxy = http.ProxyURL(own)
	} else {
		proxied.Proxy = http.ProxyFromEnvironment
		// Whoever installed the manager chose this proxy, so the rules do not bind it.
		proxied.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			return d.connect(ctx, &net.Dialer{}, network, address)
		}
	}
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		if via, _ := proxied.Proxy(r); via == nil {
			return direct.RoundTrip(r)
		}
		if err := d.checkBehindProxy(r.Context(), r.URL.Hostname()); err != nil {
			return nil, err
		}
		return proxied.RoundTrip(r)
	}), nil
}

func checkProxyAnswer(_ context.Context, _ *url.URL, _ *http.Request, answer *http.Response) error {
	switch answer.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusProxyAuthRequired:
		return errProxyLogin
	default:
		return errorf(ReasonUnreachable, "the proxy answered HTTP %d", answer.StatusCode)
	}
}

// socks returns d, or a dialer through the source's proxy if it has one.
func (d *dialer) socks(ctx context.Context, host string, proxySecret secret) (proxy.Dialer, error) {
	own, err := proxySecret.proxyURL()
	if err != nil || own == nil {
		return d, err
	}
	if !strings.HasPrefix(own.Scheme, "socks5") {
		return nil, errorf(ReasonInvalidCredentials, "SSH needs a proxy whose address starts with socks5://")
	}
	if err := d.checkBehindProxy(ctx, host); err != nil {
		return nil, err
	}
	return proxy.FromURL(own, d)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// watchedConn breaks when its peer stays silent, and tells its dialer why it broke.
type watchedConn struct {
	net.Conn
	dialer *dialer
}

func (c *watchedConn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(c.dialer.stall))
	n, err := c.Conn.Read(p)
	switch {
	case n > 0:
		// An idle connection that timed out must not be blamed for another's fault.
		c.dialer.lastFault.Store(nil)
	case errors.Is(err, os.ErrDeadlineExceeded):
		c.dialer.lastFault.Store(errorf(ReasonTimeout, "the server sent nothing for %s", c.dialer.stall))
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, net.ErrClosed):
		c.dialer.lastFault.Store(explain(err))
	}
	return n, err
}

func (c *watchedConn) Write(p []byte) (int, error) {
	// A read that is already waiting now waits for the answer to this.
	_ = c.SetDeadline(time.Now().Add(c.dialer.stall))
	return c.Conn.Write(p)
}
