package controller

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/plugdock/plugdock/api/v1alpha1"
)

// +kubebuilder:rbac:groups="",resources=secrets;configmaps,verbs=get;list;watch

// Kinds of input.
const (
	kindSecret    = "Secret"
	kindConfigMap = "ConfigMap"
)

// indexInputs finds the resources that refer to an input.
const indexInputs = "inputs"

// input is a user's Secret or ConfigMap in a resource's own namespace.
type input struct{ kind, name string }

func (i input) String() string { return i.kind + "/" + i.name }

// inputs follows users' Secrets and ConfigMaps. It caches their names and
// versions only, and reads their content from the API server when asked.
type inputs struct {
	metadata cache.Cache
	live     client.Reader
}

func newInputs(mgr ctrl.Manager, namespaces map[string]cache.Config) (*inputs, error) {
	metadata, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultNamespaces: namespaces, DefaultTransform: keepIdentity,
	})
	if err != nil {
		return nil, err
	}
	return &inputs{metadata: metadata, live: mgr.GetAPIReader()}, mgr.Add(metadata)
}

// keepIdentity drops annotations above all: kubectl apply copies a Secret's content into one.
func keepIdentity(item any) (any, error) {
	if object, ok := item.(*metav1.PartialObjectMetadata); ok {
		object.ObjectMeta = metav1.ObjectMeta{
			Namespace: object.Namespace, Name: object.Name, UID: object.UID, ResourceVersion: object.ResourceVersion,
		}
	}
	return item, nil
}

func metadataOf(kind string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind}}
}

// read takes a name that no object can have for that of a missing one: the client would refuse to ask.
func (i *inputs) read(ctx context.Context, namespace, name string, into client.Object) (found bool, err error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return false, nil
	}
	err = i.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, into)
	return err == nil, client.IgnoreNotFound(err)
}

// secret returns a Secret's data, or a failure that names the field that refers to it.
func (i *inputs) secret(ctx context.Context, namespace, name, field string) (map[string][]byte, error) {
	var secret corev1.Secret
	found, err := i.read(ctx, namespace, name, &secret)
	if err == nil && !found {
		return nil, failure(v1alpha1.ReasonSecretNotFound, "Secret %q, which %s names, does not exist in this namespace", name, field)
	}
	return secret.Data, err
}

// values returns what variables can take from an input; nothing if it is missing.
func (i *inputs) values(ctx context.Context, namespace string, from input) (map[string][]byte, error) {
	if from.kind == kindSecret {
		var secret corev1.Secret
		_, err := i.read(ctx, namespace, from.name, &secret)
		return secret.Data, err
	}
	var configMap corev1.ConfigMap
	_, err := i.read(ctx, namespace, from.name, &configMap)
	values := map[string][]byte{}
	for name, value := range configMap.Data {
		values[name] = []byte(value)
	}
	return values, err
}

// watchInputs returns the event sources that wake a resource when one of the inputs that it refers to changes.
func watchInputs[T client.Object](
	ctx context.Context, mgr ctrl.Manager, i *inputs, resource T, list client.ObjectList, refersTo func(T) []input,
) (secrets, configMaps source.Source, err error) {
	err = mgr.GetFieldIndexer().IndexField(ctx, resource, indexInputs, func(object client.Object) []string {
		var keys []string
		for _, in := range refersTo(object.(T)) {
			keys = append(keys, in.String())
		}
		slices.Sort(keys)
		return slices.Compact(keys)
	})
	watch := func(kind string) source.Source {
		return source.Kind[client.Object](i.metadata, metadataOf(kind), handler.EnqueueRequestsFromMapFunc(
			func(ctx context.Context, changed client.Object) []ctrl.Request {
				return requestsFor(ctx, mgr.GetCache(), list, client.InNamespace(changed.GetNamespace()),
					client.MatchingFields{indexInputs: input{kind, changed.GetName()}.String()})
			}))
	}
	return watch(kindSecret), watch(kindConfigMap), err
}

// requestsFor returns a request for each cached resource of a list's kind that matches.
func requestsFor(ctx context.Context, reader client.Reader, kind client.ObjectList, options ...client.ListOption) []ctrl.Request {
	list := kind.DeepCopyObject().(client.ObjectList)
	if err := reader.List(ctx, list, append(options, client.UnsafeDisableDeepCopy)...); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Could not list the resources that an event concerns")
	}
	var requests []ctrl.Request
	_ = meta.EachListItem(list, func(item runtime.Object) error {
		if object, ok := item.(client.Object); ok {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(object)})
		}
		return nil
	})
	return requests
}
