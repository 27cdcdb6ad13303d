package webhook

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/plugdock/plugdock/api/v1alpha1"
)

// An API server shows a webhook no credential unless its administrator gives it one. So the webhook knows it by a secret
// path, which only the MutatingWebhookConfiguration holds. That has two entries:
//
//	the first   has the secret path. Its failures are ignored, because their message would show the path to the pod's author.
//	the second  gets the pods that still have no sidecar, and fails closed. Anyone can call it, so it reads nothing of the cluster.

const (
	secretEntry = "inject.agents.plugdock.dev"
	openPath    = "/pods"
)

// ensureSecretPath returns the first entry's path. It makes one up if there is none: a chart cannot keep a random value.
func ensureSecretPath(configuration *admissionv1.MutatingWebhookConfiguration) (path string, added bool) {
	for _, entry := range configuration.Webhooks {
		if service := entry.ClientConfig.Service; entry.Name == secretEntry && service != nil {
			if added = service.Path == nil || !strings.HasPrefix(*service.Path, openPath+"/"); added {
				service.Path = new(openPath + "/" + strings.ToLower(rand.Text()))
			}
			return *service.Path, added
		}
	}
	return "", false
}

// Routes serves both entries of the configuration that c keeps.
func (w Webhook) Routes(c *Certificate) *http.ServeMux {
	handler := func(find finder) http.Handler {
		return &admission.Webhook{Handler: admission.HandlerFunc(func(ctx context.Context, request admission.Request) admission.Response {
			return w.admit(ctx, request, find)
		})}
	}
	mux, forAPIServer := http.NewServeMux(), handler(w.findInCluster)
	mux.Handle("POST "+openPath, handler(findNothing))
	mux.HandleFunc("POST "+openPath+"/{secret}", func(response http.ResponseWriter, request *http.Request) {
		if path := c.secretPath.Load(); path == nil || subtle.ConstantTimeCompare([]byte(request.URL.Path), []byte(*path)) != 1 {
			http.NotFound(response, request)
			return
		}
		forAPIServer.ServeHTTP(response, request)
	})
	return mux
}

// findNothing is the finder for a caller that may be anyone. The sidecar needs nothing from the cluster.
func findNothing(_ context.Context, _ *corev1.Pod, s settings) (Found, error) {
	if len(s.localPlugins) > 0 {
		return Found{}, fmt.Errorf("annotation %s: the webhook %q, which adds local plugins, has not answered; create the pod again, "+
			"and if this lasts see the webhook's log, or run helm upgrade to restore its configuration", v1alpha1.AnnotationLocalPlugins, secretEntry)
	}
	return Found{}, nil
}
