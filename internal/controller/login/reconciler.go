// Package login renews the OAuth grants that plugdock login has stored. Gateways cannot: several may share a grant,
// and an authorization server that rotates refresh tokens revokes the grant when it sees one twice.
package login

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/controller/gateways"
	"github.com/plugdock/plugdock/internal/controller/policies"
	"github.com/plugdock/plugdock/internal/gateway/upstream/remote"
	"github.com/plugdock/plugdock/internal/kube"
	"github.com/plugdock/plugdock/internal/netguard"
	"github.com/plugdock/plugdock/internal/oauth"
	"github.com/plugdock/plugdock/internal/workload"
)

const (
	workers = 4
	// refusedRenewal spaces the renewals of a token that a server refuses before its time.
	refusedRenewal = time.Minute
	// renewalTimeout ends within the 30 seconds that a manager gets to stop.
	renewalTimeout = 25 * time.Second
)

// Reconciler reconciles login Secrets.
type Reconciler struct {
	*kube.Client

	Workloads *workload.Options
	Tracker   *gateways.Tracker
	Trigger   *kube.Trigger
	// Policy says where the manager may connect, whatever a plugin's egress allows.
	Policy netguard.Policy

	outbound remote.Outbound

	mu sync.Mutex
	// unsaved holds each renewal until the API server has taken it, since its refresh token exists nowhere else.
	unsaved map[types.NamespacedName]renewal
}

type renewal struct{ before, after oauth.Grant }

// SetupWithManager starts the controller.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) (err error) {
	r.unsaved = map[types.NamespacedName]renewal{}
	if r.outbound, err = remote.NewOutbound(r.Workloads.Outbound.CA); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).
		Named("login").
		For(&corev1.Secret{}, builder.WithPredicates(kube.OfComponent(v1alpha1.ComponentLogin))).
		WatchesRawSource(r.Trigger).
		WithOptions(kube.ControllerOptions(workers)).
		Complete(r)
}

// Reconcile renews a grant that is due, and otherwise comes back when it is.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	key := request.NamespacedName
	if err := r.save(ctx, key); err != nil {
		return ctrl.Result{}, err
	}
	// Not from the cache, which may hold a refresh token that is spent.
	var secret corev1.Secret
	if err := r.Live.Get(ctx, key, &secret); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if err := r.adopt(ctx, &secret); err != nil {
		return ctrl.Result{}, err
	}
	// A catalog reports a grant that cannot be read.
	grant, _ := oauth.Decode(secret.Data[oauth.Key])
	if grant.RefreshToken == "" || secret.Labels[v1alpha1.LabelComponent] != v1alpha1.ComponentLogin {
		return ctrl.Result{}, nil
	}
	owner := types.NamespacedName{Namespace: key.Namespace, Name: secret.Annotations[v1alpha1.AnnotationOwner]}
	server := secret.Annotations[v1alpha1.AnnotationServer]
	wait := time.Until(grant.RenewAt())
	if r.Tracker.Refused(owner, server) {
		wait = min(wait, time.Until(grant.Issued.Add(refusedRenewal)))
	}
	if wait > 0 {
		return ctrl.Result{RequeueAfter: wait}, nil
	}
	return ctrl.Result{}, r.renew(ctx, &secret, grant, owner, server)
}

// adopt gives a login from a backup its owner again, so that it goes with its plugin. It fails until that is restored too.
func (r *Reconciler) adopt(ctx context.Context, secret *corev1.Secret) error {
	if len(secret.OwnerReferences) > 0 || secret.Labels[v1alpha1.LabelComponent] != v1alpha1.ComponentLogin {
		return nil
	}
	var plugin v1alpha1.AgentPlugin
	if err := r.Get(ctx, types.NamespacedName{Namespace: secret.Namespace, Name: secret.Annotations[v1alpha1.AnnotationOwner]}, &plugin); err != nil {
		return err
	}
	patch := client.MergeFromWithOptions(secret.DeepCopy(), client.MergeFromWithOptimisticLock{})
	if err := controllerutil.SetOwnerReference(&plugin, secret, r.Scheme()); err != nil {
		return err
	}
	return r.Patch(ctx, secret, patch)
}

func (r *Reconciler) renew(ctx context.Context, secret *corev1.Secret, grant oauth.Grant, owner types.NamespacedName, server string) error {
	var plugin v1alpha1.AgentPlugin
	if err := r.Get(ctx, owner, &plugin); err != nil {
		return err
	}
	// The login of a plugin that a policy has stopped is kept alive too, but at no address that a policy refuses.
	applied, err := policies.In(ctx, r, owner.Namespace)
	if err != nil {
		return err
	}
	plugin.Spec.PluginSettings = applied.AllowedEgress(plugin.Spec.PluginSettings, grant.TokenURL)
	egress, err := r.RemoteEgress(ctx, r.Workloads, &plugin, server, grant.TokenURL)
	if err != nil {
		return err
	}
	confined := r.outbound.Client(confine(egress, grant.TokenURL, r.Policy))
	defer confined.CloseIdleConnections()
	web := &http.Client{Transport: explainingTransport{confined.Transport, r.Policy}, CheckRedirect: confined.CheckRedirect}

	// A manager that is told to stop still stores what it has asked for.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewalTimeout)
	defer cancel()
	key, renewed := client.ObjectKeyFromObject(secret), grant.Renew(ctx, web)
	if renewed != grant {
		r.mu.Lock()
		r.unsaved[key] = renewal{grant, renewed}
		r.mu.Unlock()
	}
	if err := r.save(ctx, key); err != nil || renewed.Problem == "" {
		return err
	}
	if renewed.Problem != grant.Problem {
		r.Event(&plugin, corev1.EventTypeWarning, reasons.LoginNotRenewed, "Secret "+secret.Name+": "+renewed.Problem)
	}
	return errors.New(renewed.Problem)
}

// save stores a renewal, unless the user has logged in again or deleted the Secret since.
func (r *Reconciler) save(ctx context.Context, key types.NamespacedName) error {
	r.mu.Lock()
	pending, found := r.unsaved[key]
	r.mu.Unlock()
	if !found {
		return nil
	}
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		var secret corev1.Secret
		if err := r.Live.Get(ctx, key, &secret); err != nil {
			return err
		}
		if stored, _ := oauth.Decode(secret.Data[oauth.Key]); stored.RefreshToken != pending.before.RefreshToken {
			return nil
		}
		patch := client.MergeFromWithOptions(secret.DeepCopy(), client.MergeFromWithOptimisticLock{})
		secret.Data[oauth.Key] = pending.after.Encode()
		return r.Patch(ctx, &secret, patch)
	})
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.unsaved, key)
	return nil
}
