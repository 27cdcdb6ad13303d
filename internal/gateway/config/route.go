package config

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/redact"
)

// Route is the way to one MCP server.
type Route struct {
	Name string               `json:"name"`
	Type pluginspec.Transport `json:"type"`
	// URL is the base URL of a stdio server's bridge, or the address of a remote server.
	URL         string `json:"url"`
	BridgeToken string `json:"bridgeToken,omitempty"`
	// TLS says that the bridge must prove to be the plugin of URL's host. URL says http either way, for released gateways.
	TLS bool `json:"tls,omitempty"`
	// Workload tells the bridge that is to get the calls from that of another revision, which URL may lead to meanwhile.
	Workload string `json:"workload,omitempty"`
	// PodFault is the reason why the plugin's pod cannot start, if it cannot. Calls then wait for it only briefly.
	PodFault string `json:"podFault,omitempty"`
	// ApprovedTools, unless it is nil, holds the health.Tool hash of every tool that agents may see and call.
	ApprovedTools []string `json:"approvedTools,omitzero"`
	// Listed is what a stdio server offers, by its revision. It is set if the server may have no pod.
	Listed *Listed `json:"listed,omitempty"`

	// Headers are the plugin's own for a remote server. They and URL may hold values of spec.variables.
	Headers map[string]string `json:"headers,omitempty"`
	// Template is a remote server that has variables, before they are filled in. Only the manager reads it, to fill
	// them in anew while the snapshot is lost.
	Template *pluginspec.Server `json:"template,omitempty"`

	Egress      Egress      `json:"egress,omitzero"`
	Credentials Credentials `json:"credentials,omitzero"`
	// AgentCredentials, unless it is empty, names the only callers that may use the server.
	AgentCredentials []AgentRoute `json:"agentCredentials,omitempty"`
	// Fault keeps the gateway from connecting at all. It reports the fault instead.
	Fault *Fault `json:"fault,omitempty"`
}

// AgentRoute is a caller that has its own credentials for a server.
type AgentRoute struct {
	Caller string `json:"caller"`
	// Route has those for a remote server. A stdio server's are in the caller's pod.
	Route *Route `json:"route,omitempty"`
}

// Secrets returns the values in a route that nothing may show.
func (r Route) Secrets() []string {
	secrets := append(r.Credentials.Secrets(), r.BridgeToken)
	for _, own := range r.AgentCredentials {
		if own.Route != nil {
			secrets = append(secrets, own.Route.Secrets()...)
		}
	}
	return secrets
}

// Listed holds JSON as text, which keeps its numbers whole and counts as one entry of the configuration.
type Listed struct {
	// Tools is an array of the entries of tools/list, and Listing a health.Listing. Either may be empty.
	Tools   string `json:"tools,omitempty"`
	Listing string `json:"listing,omitempty"`
}

// Fault is why a server cannot be used, in the terms of a status.
type Fault struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Egress is where connections may go on behalf of one remote server.
type Egress struct {
	// Internet allows public addresses, less those in Internal.
	Internet bool           `json:"internet,omitempty"`
	Internal []netip.Prefix `json:"internal,omitempty"`
	// Hosts allows the public addresses of some names, each as NAME:PORT or *.DOMAIN:PORT.
	Hosts []string `json:"hosts,omitempty"`
	// Named holds the Address of each URL that the user wrote. These may resolve to anything.
	Named  []string `json:"named,omitempty"`
	Grants []Grant  `json:"grants,omitempty"`
}

// Grant allows a range of addresses, on some TCP ports or else on all.
type Grant struct {
	CIDR   netip.Prefix   `json:"cidr"`
	Except []netip.Prefix `json:"except,omitempty"`
	Ports  []PortRange    `json:"ports,omitempty"`
}

// PortRange includes both ends.
type PortRange struct {
	First int32 `json:"first"`
	Last  int32 `json:"last"`
}

// Credentials are added to the requests for one origin, and to no others.
type Credentials struct {
	Origin  string            `json:"origin,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	// At most one of these two is set.
	Client OAuthClient `json:"client,omitzero"`
	Login  Login       `json:"login,omitzero"`
	// Hidden is what the route's URL and Headers hold of spec.variables.
	Hidden Hidden `json:"hidden,omitzero"`
}

// Secrets returns the values that nothing may show. It has the last word of each too, which is a token without its scheme.
func (c Credentials) Secrets() (secrets []string) {
	for _, value := range slices.Concat(slices.Collect(maps.Values(c.Headers)), c.Hidden.Values, []string{c.Client.Secret, c.Login.AccessToken}) {
		secrets = append(secrets, value, value[strings.LastIndexByte(value, ' ')+1:])
	}
	return secrets
}

// Hidden is text that no status or log may hold.
type Hidden struct {
	Values []string `json:"values,omitempty"`
	// Host is the server's, if its origin is built from a value.
	Host string `json:"host,omitempty"`
}

// Redact masks the hidden text in a message.
func (h Hidden) Redact(message string) string {
	var values, aroundHost []string
	for _, value := range h.Values {
		// The last word too, since a server may quote a token without its scheme.
		values = append(values, value, value[strings.LastIndexByte(value, ' ')+1:])
		if strings.Contains(strings.ToLower(value), h.Host) {
			aroundHost = append(aroundHost, value)
		}
	}
	if h.Host != "" {
		// Of a value and the host, the one that holds the other goes first.
		host := regexp.MustCompile(`(?i)(https?://)?\[?` + regexp.QuoteMeta(strings.ToValidUTF8(h.Host, "\ufffd")) + `\]?(:\d+)?`)
		aroundHost = slices.DeleteFunc(aroundHost, func(value string) bool { return host.FindString(value) == value })
		message = host.ReplaceAllLiteralString(redact.New(nil, aroundHost).Replace(message), redact.Mask)
	}
	return redact.New(nil, values).Replace(message)
}

// OAuthClient gets access tokens by the client credentials grant.
type OAuthClient struct {
	TokenURL string `json:"tokenURL"`
	ID       string `json:"id"`
	Secret   string `json:"secret"`
	Scope    string `json:"scope,omitempty"`
	Resource string `json:"resource,omitempty"`
}

// Login is a gateway's part of a user's grant. The refresh token stays with the manager, which alone renews it.
type Login struct {
	AccessToken string `json:"accessToken"`
	// Problem says why the last renewal failed.
	Problem string `json:"problem,omitempty"`
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// Address is a URL's host and port in one spelling.
func Address(u *url.URL) string {
	return net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), defaultPorts[u.Scheme]))
}

// HostPort is the Address of a URL in its two parts. The port is zero if it is not valid.
func HostPort(u *url.URL) (host string, port uint16) {
	host, text, _ := net.SplitHostPort(Address(u))
	if number, err := strconv.ParseUint(text, 10, 16); err == nil {
		port = uint16(number)
	}
	return host, port
}

// Origin is a URL's scheme, host and port in one spelling. It holds nothing secret, which the rest of a URL may.
func Origin(u *url.URL) string {
	return u.Scheme + "://" + strings.TrimSuffix(Address(u), ":"+defaultPorts[u.Scheme])
}

// Resource is the name under which OAuth knows the server at a URL.
func Resource(u *url.URL) string {
	return Origin(u) + u.EscapedPath()
}
