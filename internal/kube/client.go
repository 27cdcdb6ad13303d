// Package kube holds what the reconcilers share: server-side apply, conditions and the status patch, watches of users'
// Secrets and ConfigMaps, and the diagnosis of pods that do not run.
package kube

import (
	"context"
	"crypto/rand"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/plugdock/plugdock/api/v1alpha1"
)

// Client reads from the manager's cache and writes as Plugdock's field manager.
type Client struct {
	client.Client

	// Live reads from the API server, past the cache.
	Live   client.Reader
	events events.EventRecorder
}

// NewClient returns the client of a manager, and indexes pods by their owner for it.
func NewClient(ctx context.Context, mgr ctrl.Manager) (*Client, error) {
	return &Client{
		Client: client.WithFieldOwner(mgr.GetClient(), v1alpha1.ManagedBy),
		Live:   mgr.GetAPIReader(),
		events: mgr.GetEventRecorder(v1alpha1.ManagedBy),
	}, mgr.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, indexOwner, indexByOwner)
}

// Find asks the API server about an object that the cache lacks: it may be too
// new for the cache, or not Plugdock's.
func (c *Client) Find(ctx context.Context, key client.ObjectKey, object client.Object) (bool, error) {
	err := c.Get(ctx, key, object)
	if apierrors.IsNotFound(err) {
		err = c.Live.Get(ctx, key, object)
	}
	return err == nil, client.IgnoreNotFound(err)
}

// DeleteOwned deletes the object of each kind under a key, if it exists and is ours.
func (c *Client) DeleteOwned(ctx context.Context, key client.ObjectKey, ours func(client.Object) bool, kinds ...client.Object) error {
	for _, object := range kinds {
		err := c.Get(ctx, key, object)
		if err == nil && ours(object) {
			err = c.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())})
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// Token returns the token under a key of one of owner's Secrets, or a new one.
func (c *Client) Token(ctx context.Context, owner client.Object, name, key string) (string, error) {
	var secret corev1.Secret
	if _, err := c.Find(ctx, client.ObjectKey{Namespace: owner.GetNamespace(), Name: name}, &secret); err != nil {
		return "", err
	}
	return TokenIn(&secret, owner, key), nil
}

// TokenIn is Token for a Secret that has been read. The token of a deleted owner of the same name is not taken over.
func TokenIn(secret *corev1.Secret, owner client.Object, key string) string {
	previous := metav1.GetControllerOf(secret)
	if len(secret.Data[key]) == 0 || (previous != nil && previous.UID != owner.GetUID()) {
		return rand.Text()
	}
	return string(secret.Data[key])
}

// indexOwner finds the objects of one resource without a scan of its namespace.
const indexOwner = "owner"

func indexByOwner(object client.Object) []string {
	return []string{object.GetLabels()[v1alpha1.LabelComponent] + "/" + object.GetAnnotations()[v1alpha1.AnnotationOwner]}
}

// IndexByOwner lets OwnedBy find the cached objects of some kinds.
func IndexByOwner(ctx context.Context, mgr ctrl.Manager, kinds ...client.Object) (err error) {
	for _, kind := range kinds {
		err = errors.Join(err, mgr.GetFieldIndexer().IndexField(ctx, kind, indexOwner, indexByOwner))
	}
	return err
}

// OwnedBy selects the cached objects of one component of a resource.
func OwnedBy(component string, owner client.ObjectKey) []client.ListOption {
	return []client.ListOption{client.InNamespace(owner.Namespace), client.MatchingFields{indexOwner: component + "/" + owner.Name}}
}

func (c *Client) setOwner(owner, object client.Object) error {
	return controllerutil.SetControllerReference(owner, object, c.Scheme(), controllerutil.WithBlockOwnerDeletion(false))
}
