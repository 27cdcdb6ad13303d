package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/egress"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/kube"
	"github.com/plugdock/plugdock/internal/pki"
	"github.com/plugdock/plugdock/internal/workload"
)

// servicesInterval is how soon the proxy learns of a Service that a rule selects. Users' Services are not watched.
const servicesInterval = 30 * time.Second

var errAwaitsProxy = kube.Errorf(reasons.Progressing, "Waiting for the namespace's egress proxy")

// network is what one reconcile knows of the way out of the plugin's pods.
type network struct {
	// foreign are the namespace's own NetworkPolicies.
	foreign []networkingv1.NetworkPolicy
	// proxy is invalid until the proxy's Service exists.
	proxy netip.Addr
	// authority is nil until a credential needs it.
	authority *pki.Authority
}

func (r *reconciliation) readNetwork(ctx context.Context) error {
	var policies networkingv1.NetworkPolicyList
	var service corev1.Service
	err := errors.Join(
		r.List(ctx, &policies, client.InNamespace(r.key.Namespace), client.MatchingFields{indexForeign: indexForeign}, client.UnsafeDisableDeepCopy),
		client.IgnoreNotFound(r.Get(ctx, workload.ProxyKey(r.key.Namespace), &service)))
	r.network.foreign = policies.Items
	r.network.proxy, _ = netip.ParseAddr(service.Spec.ClusterIP)
	return err
}

// closedBy names a NetworkPolicy of the namespace that keeps the default from granting the internet, if there is one.
func (r *reconciliation) closedBy(resource *v1alpha1.AgentPlugin) string {
	labels := map[string]string{}
	maps.Copy(labels, resource.Spec.PodTemplate.Metadata.Labels)
	maps.Copy(labels, workload.Labels(v1alpha1.ComponentPlugin, resource.Name))
	if policies := kube.EgressPolicies(r.network.foreign, labels); len(policies) > 0 && resource.Spec.Egress.Policy == "" {
		return policies[0].Name
	}
	return ""
}

func (r *reconciliation) closed(resource *v1alpha1.AgentPlugin) bool {
	return r.closedBy(resource) != ""
}

func (l *loaded) usesProxy() bool {
	return l != nil && l.workload() != "" && l.resource.Spec.Egress.UsesProxy()
}

// proxyToken differs by source, since settings belong to their source. No server can work out another's.
func (r *reconciliation) proxyToken(l *loaded, role egress.Role) string {
	return workload.Hash([]string{r.controlToken(), string(role), l.entry.Source})
}

func (r *reconciliation) podNetwork(ctx context.Context, l *loaded) (network workload.PodNetwork, err error) {
	if network.Closed = r.closed(l.resource); !l.usesProxy() {
		return network, nil
	}
	network.Token, network.Proxy = r.proxyToken(l, egress.RoleServers), r.network.proxy
	if len(l.resource.Spec.Egress.Placeholders()) > 0 {
		if err = r.readAuthority(ctx); err == nil {
			network.CA = string(r.network.authority.CA())
		}
	}
	return network, err
}

// readAuthority finds the CA that only this plugin's pods trust, or makes it. Another would restart them.
func (r *reconciliation) readAuthority(ctx context.Context) (err error) {
	if r.network.authority != nil {
		return nil
	}
	var grant egress.Grant
	for _, from := range []client.Reader{r.Client, r.Live} {
		var secret corev1.Secret
		if err := from.Get(ctx, workload.GrantKey(r.resource), &secret); client.IgnoreNotFound(err) != nil {
			return err
		}
		if json.Unmarshal(secret.Data[workload.KeyGrant], &grant) == nil && grant.Authority != nil {
			break
		}
	}
	r.network.authority, err = pki.RenewAuthority(grant.Authority, time.Now())
	return err
}

// reconcileEgress tells the namespace's proxy what the plugin's pods may reach, and brings them their packages.
// It comes before the pods, so that whatever holds those up, what is taken away goes at once.
func (r *reconciliation) reconcileEgress(ctx context.Context) error {
	grant, fetch := egress.Grant{Plugin: r.key.Name}, r.awaitedPackages()
	var fault *kube.Error
	for _, l := range []*loaded{r.serving, r.candidate} {
		if !l.usesProxy() || len(grant.Clients) > 0 && l.entry.Source == r.serving.entry.Source {
			continue
		}
		servers, problem, err := r.serversClient(ctx, l)
		if err != nil {
			return err
		}
		if grant.Clients = append(grant.Clients, servers); fault == nil {
			fault = problem
		}
	}
	if fetch != nil {
		rules, err := r.withServices(ctx, fetch.of.resource, r.Workloads.PackagesEgress(fetch.of.resource))
		if err != nil {
			return err
		}
		grant.Clients = append(grant.Clients, egress.Client{Token: r.proxyToken(fetch.of, egress.RolePackages), Role: egress.RolePackages, Egress: rules})
	}
	if err := r.applyGrant(ctx, &grant); err != nil {
		return err
	}
	r.reportEgress(grant, fault)
	return r.reconcilePackages(ctx, fetch)
}

// serversClient returns what is wrong with a credential too. A missing value closes its host, and no other.
func (r *reconciliation) serversClient(ctx context.Context, l *loaded) (servers egress.Client, fault *kube.Error, err error) {
	closed := r.closed(l.resource)
	servers = egress.Client{Token: r.proxyToken(l, egress.RoleServers), Role: egress.RoleServers}
	if servers.Egress, err = r.withServices(ctx, r.Workloads.WithGrantedRules(l.resource, closed), r.Workloads.ServersEgress(l.resource, closed)); err != nil {
		return servers, nil, err
	}
	for _, host := range l.resource.Spec.Egress.Hosts {
		if host.Credential == nil {
			continue
		}
		value, err := r.resolver.HostCredential(ctx, host)
		if err == nil {
			err = r.checkNotInPod(ctx, l, host, value)
		}
		if problem, ok := errors.AsType[*kube.Error](err); ok && fault == nil {
			fault = problem
		} else if err != nil && !ok {
			return servers, nil, err
		}
		servers.Credentials = append(servers.Credentials, egress.Credential{
			Address: workload.HostAddress(host), Variable: host.Credential.Variable, Placeholder: host.Credential.Placeholder(), Value: value,
		})
	}
	if len(servers.Credentials) > 0 {
		err = r.readAuthority(ctx)
	}
	return servers, fault, err
}

// checkNotInPod finds a setting that hands a credential to the servers after all, such as one from before it was a credential.
func (r *reconciliation) checkNotInPod(ctx context.Context, l *loaded, host v1alpha1.EgressHost, value string) error {
	env, err := r.referencedEnv(ctx, l)
	if err != nil {
		return err
	}
	secret := host.Credential.SecretKeyRef
	for _, server := range l.stdioServers() {
		passed := slices.ContainsFunc(slices.Collect(maps.Values(env[server.Name])), func(text []byte) bool { return strings.TrimSpace(string(text)) == value }) ||
			slices.Contains(slices.Collect(maps.Values(l.inputs[server.Name].Values)), value)
		for _, volume := range l.resource.Spec.PodTemplate.Volumes {
			passed = passed || volume.Secret != nil && volume.Secret.SecretName == secret.Name &&
				(len(volume.Secret.Items) == 0 || slices.ContainsFunc(volume.Secret.Items, func(item corev1.KeyToPath) bool { return item.Key == secret.Key })) &&
				slices.ContainsFunc(server.Settings.VolumeMounts, func(mount v1alpha1.VolumeMount) bool { return mount.Name == volume.Name })
		}
		if passed {
			return kube.Errorf(reasons.InvalidCredentials, "The credential for %s also reaches server %q, as a variable or a file; take Secret %q out of "+
				"spec.variables and that server's env, envFrom and volumeMounts, and rotate it", host.Name, kube.BoundedName(server.Name), secret.Name)
		}
	}
	return nil
}

func (r *reconciliation) withServices(ctx context.Context, resource *v1alpha1.AgentPlugin, rules config.Egress) (config.Egress, error) {
	if !workload.SelectsPods(resource) {
		return rules, nil
	}
	r.Trigger.EnqueueAfter(r.key, servicesInterval)
	grants, err := r.SelectedServices(ctx, resource)
	rules.Grants = append(rules.Grants, grants...)
	return rules, err
}

// applyGrant also sets the grant's version.
func (r *reconciliation) applyGrant(ctx context.Context, grant *egress.Grant) error {
	if len(grant.Clients) == 0 {
		return errors.Join(
			r.DeleteOwned(ctx, workload.GrantKey(r.resource), r.owns, &corev1.Secret{}),
			r.DeleteOwned(ctx, workload.ProxyTokensKey(r.resource), r.owns, &corev1.Secret{}))
	}
	if r.network.authority != nil {
		grant.Authority = r.network.authority.Data()
	}
	var tokens []string
	for _, client := range grant.Clients {
		tokens = append(tokens, client.Token)
	}
	grant.Version = workload.Hash(grant)[:12]
	encoded, _ := json.Marshal(grant) // Plain data cannot fail to encode.
	return r.ApplyOwned(ctx, r.resource, workload.GrantSecret(r.resource, encoded), workload.ProxyTokensSecret(r.resource, tokens))
}
