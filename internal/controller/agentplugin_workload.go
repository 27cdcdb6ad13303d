package controller

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/snapshot"
	"github.com/plugdock/plugdock/internal/workload"
)

// runningServers is what was applied for a plugin's stdio servers.
type runningServers struct {
	servers []workload.StdioServer
	// variables holds what each server gets from Secrets and ConfigMaps, by the server's name.
	variables   map[string]map[string][]byte
	bridgeToken string
	// template is the hash that the current pod carries.
	template string
	// blocked is why there can be no current pod.
	blocked *failureError
}

// workloadKey names a plugin's Deployment, Service and Secret.
func workloadKey(plugin *v1alpha1.AgentPlugin) client.ObjectKey {
	return client.ObjectKey{Namespace: plugin.Namespace, Name: workload.PluginName(plugin.Name)}
}

func (p *pluginPass) servedServers() []pluginspec.Server {
	if p.served.Plugin == nil {
		return nil
	}
	return p.served.Plugin.Servers
}

// runServers gives the served revision's stdio servers a pod, or removes the pod if there are none.
func (p *pluginPass) runServers(ctx context.Context, catalogs []pluginView) (*runningServers, error) {
	running := &runningServers{servers: workload.StdioServers(p.resource, p.servedServers())}
	usable, claimErr := p.keepClaim(ctx, len(running.servers) > 0)
	var err error
	switch {
	case len(running.servers) == 0:
		err = p.removePod(ctx)
	case !usable:
		running.blocked = asFailure(claimErr)
	default:
		if err = p.applyPod(ctx, running, catalogs); err != nil {
			err = p.keepRunning(ctx, running, err)
		}
	}
	return running, errors.Join(claimErr, err)
}

func (p *pluginPass) removePod(ctx context.Context) error {
	owned := func(object client.Object) bool { return metav1.IsControlledBy(object, p.resource) }
	return errors.Join(
		p.remove(ctx, workloadKey(p.resource), owned, &appsv1.Deployment{}, &corev1.Service{}, &corev1.Secret{}),
		p.releasePolicy(ctx, p.key))
}

func (p *pluginPass) applyPod(ctx context.Context, running *runningServers, catalogs []pluginView) error {
	var err error
	if running.bridgeToken, err = p.token(ctx, p.resource, workload.PluginName(p.resource.Name), workload.KeyBridgeToken); err != nil {
		return err
	}
	running.variables = map[string]map[string][]byte{}
	for _, server := range running.servers {
		if running.variables[server.Name], err = p.variables(ctx, server.Settings); err != nil {
			return err
		}
	}

	deployment := p.workloads.PluginDeployment(workload.PluginPod{
		Resource: p.resource,
		Digest:   p.status.Digest,
		Servers:  running.servers,
		// The token salts the hash, so that a reader of pods cannot guess a Secret's value from it.
		Inputs: workload.Hash([]string{running.bridgeToken, workload.Hash(running.variables)}),
	})
	var gateways []string
	for _, catalog := range catalogs {
		gateways = append(gateways, catalog.catalog)
	}
	if err := p.apply(ctx, p.workloads.PluginPolicy(p.resource, running.servers, gateways)); err != nil {
		return err
	}
	if err := p.applyOwned(ctx, p.resource,
		workload.PluginSecret(p.resource, running.bridgeToken, p.store.Token(snapshot.Digest(p.status.Digest))),
		workload.PluginService(p.resource, running.servers),
	); err != nil {
		return err
	}
	return p.applyInTurn(ctx, running, deployment)
}

// keepRunning goes on watching the pod from before a change that could not be applied.
func (p *pluginPass) keepRunning(ctx context.Context, running *runningServers, cause error) error {
	var live appsv1.Deployment
	err := p.Get(ctx, workloadKey(p.resource), &live)
	if err != nil || !metav1.IsControlledBy(&live, p.resource) {
		running.blocked = asFailure(cause)
		return cause
	}
	running.template = templateOf(&live)
	refusal := *asFailure(cause)
	refusal.message = "The earlier pod and its settings, egress included, still apply: " + refusal.message
	return &refusal
}
