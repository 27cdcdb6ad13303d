package sidecar

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/plugdock/plugdock/internal/fastio"
	"github.com/plugdock/plugdock/internal/pki"
)

const (
	// A Service sends some connections to a pod that has gone or whose node is lost, and a new attempt beats waiting.
	dialTimeout = time.Second
	// silenceTimeout ends a connection that the other side's kernel has stopped acknowledging.
	silenceTimeout = 10 * time.Second
)

// InCluster returns a catalog as a pod reaches it: through its Service, over TLS, with a token that the kubelet renews.
func InCluster(namespace, name string, service *url.URL, trust *pki.Credentials, tokenFile string) Catalog {
	return Catalog{
		Namespace: namespace, Name: name, URL: service,
		Transport: &http.Transport{
			DialTLSContext:      trust.Peer(pki.Gateway, service.Hostname()).DialTLS(fastio.Dialer(dial)),
			MaxIdleConnsPerHost: parallelPlugins * parallelFiles, IdleConnTimeout: 30 * time.Second, DisableCompression: true,
		},
		Token: func(context.Context) (string, error) {
			token, err := os.ReadFile(tokenFile)
			return strings.TrimSpace(string(token)), err
		},
	}
}

var dialer = &net.Dialer{
	KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: silenceTimeout / 2, Interval: 2 * time.Second, Count: 3},
	Control:         limitSilence,
}

var resolvConf = sync.OnceValue(func() string {
	text, _ := os.ReadFile("/etc/resolv.conf") // Without it, names stay as they are.
	return string(text)
})

// qualify completes a Service's name with the cluster's domain, from the search list that the kubelet writes. A lookup
// then takes one query, and that of a missing catalog neither leaves the cluster nor fails with an outside resolver.
func qualify(host, resolvConf string) string {
	for line := range strings.Lines(resolvConf) {
		if domains, ok := strings.CutPrefix(line, "search "); ok && strings.HasSuffix(host, ".svc") {
			for domain := range strings.FieldsSeq(domains) {
				// The first entry of a namespace that is called "svc" begins the same way.
				if cluster, ok := strings.CutPrefix(domain, "svc."); ok && !strings.HasPrefix(cluster, "svc.") {
					return host + "." + strings.TrimSuffix(cluster, ".") + "."
				}
			}
		}
	}
	return host
}

// dial applies dialTimeout to the connection only, since a DNS lookup may take longer.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addresses, err := net.DefaultResolver.LookupHost(ctx, qualify(host, resolvConf()))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return dialer.DialContext(ctx, network, net.JoinHostPort(addresses[0], port))
}
