package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/plugdock/plugdock/internal/pki"
)

func inCluster() (*rest.Config, error) {
	restConfig, err := rest.InClusterConfig()
	if err != nil {
		return nil, fmt.Errorf("reaching the API server: %w", err)
	}
	// The proxy is for remote servers, and few users list the API server's address in noProxy.
	restConfig.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	return restConfig, nil
}

// watchSecret applies each version of a Secret until ctx ends. When the Secret is unreadable or gone, or the
// API server is unavailable, the last good version stays in use.
func watchSecret(ctx context.Context, namespace, name string, log *slog.Logger, credentials *pki.Credentials, apply func(data map[string][]byte) error) error {
	restConfig, err := inCluster()
	if err != nil {
		return err
	}
	client, err := corev1client.NewForConfig(restConfig)
	if err != nil {
		return fmt.Errorf("reaching the API server: %w", err)
	}
	changed := func(object any) {
		secret, ok := object.(*corev1.Secret)
		if !ok {
			return
		}
		if err := credentials.Set(pki.BundleFrom(secret.Data)); err != nil {
			log.Error("ignoring the certificate in this version of the Secret", "secret", name, "error", err)
		}
		if err := apply(secret.Data); err != nil {
			log.Error("ignoring this version of the Secret", "secret", name, "error", err)
		}
	}
	// The gateway's Role names this one Secret, which allows a list or a watch only with this selector.
	byName := fields.OneTermEqualSelector("metadata.name", name)
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.RESTClient(), "secrets", namespace, byName),
		ObjectType:    &corev1.Secret{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: changed, UpdateFunc: func(_, object any) { changed(object) }},
	})
	informer.RunWithContext(ctx)
	return nil
}
