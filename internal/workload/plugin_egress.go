package workload

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/podinit"
)

const (
	keyStoreAddress = "store-address"
	// envProxyToken has the mark that makes the bridge mask it, since programs print their proxy's URL.
	envProxyToken = markSecret + "EGRESS_PROXY_PASSWORD"
	// notProxied has the clouds' identity services too, which would answer for the proxy's pod.
	notProxied = "localhost,127.0.0.1,::1,169.254.169.254,169.254.170.23,metadata.google.internal"
)

// caVariables are those from which the common runtimes take a bundle of CAs.
var caVariables = []string{"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"}

// PodNetwork is what a pod's way out depends on, beside its AgentPlugin.
type PodNetwork struct {
	// Closed says that a NetworkPolicy of the namespace limits the pod's egress. The default then adds nothing to it.
	Closed bool
	// Token is the pod's password at the egress proxy, if it uses that. Proxy is the address of its Service.
	Token string
	Proxy netip.Addr
	// CA signs the proxy's certificates for the hosts that have a credential.
	CA string
}

// FetchesPackages reports whether another pod has to fetch what npx or uvx installs for some servers.
func FetchesPackages(plugin *v1alpha1.AgentPlugin, servers []StdioServer) bool {
	return plugin.Spec.Egress.Policy == v1alpha1.EgressNone && slices.ContainsFunc(servers, StdioServer.InstallsPackages)
}

// InstallsPackages reports whether npx or uvx starts the server.
func (s StdioServer) InstallsPackages() bool {
	return !s.RunsImage() && (s.Program == "npx" || s.Program == "uvx")
}

// AddStoreAddress tells pods, through their Secret, where the snapshot store is. They may have no DNS.
func (o *Options) AddStoreAddress(secret *corev1.Secret) {
	address := o.Manager.address(SnapshotPort)
	if o.Manager.ServiceAddress.IsValid() {
		address = netip.AddrPortFrom(o.Manager.ServiceAddress, SnapshotPort).String()
	}
	secret.Data[keyStoreAddress] = []byte(address)
}

// addEgress gives a pod the egress proxy, if it uses that. The init container comes first.
func (o *Options) addEgress(spec *corev1.PodSpec, pod PluginPod, port uint16) {
	network, init := pod.Network, &spec.InitContainers[0]
	if network.Token == "" {
		return
	}
	token := SecretEnv(envProxyToken, ProxyTokensKey(pod.Resource).Name, proxyTokenKey(network.Token))
	proxy := fmt.Sprintf("http://plugin:$(%s)@%s", envProxyToken, netip.AddrPortFrom(network.Proxy, port))
	init.Env = setEnv([]corev1.EnvVar{token, {Name: podinit.EnvProxy, Value: proxy}}, strings.TrimSpace(o.Outbound.CA+"\n"+network.CA), podinit.EnvCA)

	env := []corev1.EnvVar{token}
	for _, name := range []string{"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"} {
		env = append(env, corev1.EnvVar{Name: name, Value: proxy})
	}
	env = setEnv(setEnv(env, notProxied, "NO_PROXY", "no_proxy"), "1", "NODE_USE_ENV_PROXY")
	if network.CA != "" {
		env = setEnv(env, path.Join(pathTools, podinit.CertificatesFile), slices.Concat(caVariables, []string{"DENO_CERT"})...)
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers[1:], spec.Containers} {
		for i := range containers {
			containers[i].Env = withPlaceholders(withDefaults(containers[i].Env, env), pod.Resource.Spec.Egress.Placeholders())
		}
	}
}

// withDefaults replaces the chart's variables, and leaves those that the AgentPlugin supplies.
func withDefaults(env, defaults []corev1.EnvVar) []corev1.EnvVar {
	defaults = slices.DeleteFunc(slices.Clone(defaults), func(d corev1.EnvVar) bool { return hasEnv(env, markSupplied+d.Name) || hasEnv(env, markSecret+d.Name) })
	return append(defaults, slices.DeleteFunc(env, func(e corev1.EnvVar) bool { return hasEnv(defaults, e.Name) })...)
}

// withPlaceholders lets nothing else have the name of a credential's variable.
func withPlaceholders(env, placeholders []corev1.EnvVar) []corev1.EnvVar {
	return withSupplied(slices.DeleteFunc(env, func(e corev1.EnvVar) bool {
		return hasEnv(placeholders, strings.TrimPrefix(strings.TrimPrefix(e.Name, markSupplied), markSecret))
	}), placeholders)
}

func hasEnv(env []corev1.EnvVar, name string) bool {
	return slices.ContainsFunc(env, func(e corev1.EnvVar) bool { return e.Name == name })
}
