package controller

import (
	"context"
	"slices"
	"strconv"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/workload"
)

// annotationUpgrading is "true" on a plugin's Deployment from the write that
// upgrades a serving pod until the new pod serves.
const annotationUpgrading = "plugdock.dev/upgrading"

// upgrades lets an upgrade of Plugdock replace a few plugin pods at a time. A
// turn ends only when the new pod serves, so an upgrade that breaks pods stops.
type upgrades struct {
	limit   int
	plugins *waker

	mu      sync.Mutex
	resumed bool
	// line holds the plugins whose turn it is, and behind them those that wait.
	line []types.NamespacedName
}

// resume gives back the turns that an earlier manager left unfinished. It must precede any other call.
func (u *upgrades) resume(ctx context.Context, cache client.Reader) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.resumed {
		return nil
	}
	var deployments appsv1.DeploymentList
	if err := cache.List(ctx, &deployments, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	for i := range deployments.Items {
		deployment := &deployments.Items[i]
		if owner := metav1.GetControllerOf(deployment); owner != nil && inTurn(deployment) {
			u.line = append(u.line, types.NamespacedName{Namespace: deployment.Namespace, Name: owner.Name})
		}
	}
	u.resumed = true
	return nil
}

// join reports whether it is the plugin's turn. If not, the plugin is woken when it is.
func (u *upgrades) join(plugin types.NamespacedName) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !slices.Contains(u.line, plugin) {
		u.line = append(u.line, plugin)
	}
	return slices.Index(u.line, plugin) < u.limit
}

func (u *upgrades) has(plugin types.NamespacedName) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Contains(u.line, plugin)
}

func (u *upgrades) leave(plugin types.NamespacedName) {
	u.mu.Lock()
	defer u.mu.Unlock()
	i := slices.Index(u.line, plugin)
	if i < 0 {
		return
	}
	u.line = slices.Delete(u.line, i, i+1)
	if i < u.limit && len(u.line) >= u.limit {
		u.plugins.wake(u.line[u.limit-1])
	}
}

func inTurn(deployment *appsv1.Deployment) bool {
	return deployment.Annotations[annotationUpgrading] == "true"
}

// isUpgrade reports whether the pod would be replaced although nothing of the plugin's own has changed.
func isUpgrade(live, desired *appsv1.Deployment) bool {
	return templateOf(live) != templateOf(desired) && live.Annotations[workload.AnnotationCause] == desired.Annotations[workload.AnnotationCause]
}

// applyInTurn applies a plugin's Deployment, unless an upgrade has to wait. A change that comes
// from the plugin itself, or that meets a pod which serves nothing, goes in at once and takes no turn.
func (p *pluginPass) applyInTurn(ctx context.Context, running *runningServers, desired *appsv1.Deployment) error {
	key, live := client.ObjectKeyFromObject(desired), &appsv1.Deployment{}
	if err := p.Get(ctx, key, live); client.IgnoreNotFound(err) != nil {
		return err
	}
	turn := false
	if isUpgrade(live, desired) || inTurn(live) {
		// A cache that lags would end a turn that has just begun.
		live = &appsv1.Deployment{}
		if err := p.live.Get(ctx, key, live); client.IgnoreNotFound(err) != nil {
			return err
		}
		// The pod itself is asked, since it may have broken after its status was written.
		running.template = templateOf(live)
		states, err := p.observePod(ctx, running)
		if err != nil {
			return err
		}
		serves := slices.ContainsFunc(states, func(state *health.Server) bool { return state != nil && state.Ready })
		// A pod that the manager cannot reach may well serve its gateways. One that has had its turn is known to be at fault.
		mayServe := serves || !inTurn(live) && slices.ContainsFunc(states, func(state *health.Server) bool {
			return state != nil && state.Reason == v1alpha1.ReasonUnreachable
		})
		switch unheard := slices.Contains(states, nil); {
		case !isUpgrade(live, desired):
			turn = inTurn(live) && !serves
		case mayServe && p.upgrades.join(p.key):
			turn = true
		case mayServe || unheard:
			p.awaitsTurn = true
			return nil
		}
	}
	running.template = templateOf(desired)
	desired.Annotations[annotationUpgrading] = strconv.FormatBool(turn)
	return p.applyOwned(ctx, p.resource, desired)
}

// passTurn takes a plugin out of the line unless it waits there, or its Deployment says that its turn goes on.
func (p *pluginPass) passTurn(ctx context.Context) error {
	if p.awaitsTurn || !p.upgrades.has(p.key) {
		return nil
	}
	var live appsv1.Deployment
	if err := p.live.Get(ctx, workloadKey(p.resource), &live); client.IgnoreNotFound(err) != nil {
		return err
	}
	if !inTurn(&live) {
		p.upgrades.leave(p.key)
	}
	return nil
}
