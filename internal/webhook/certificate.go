package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/internal/pause"
	"github.com/plugdock/plugdock/internal/pki"
)

const (
	syncInterval = 5 * time.Second
	// keyPrevious holds the certificate before the current one, which other replicas may still present.
	keyPrevious = "previous.crt"
)

// Certificate serves the certificate that the manager keeps in the webhook's Secret, and has the API server trust it.
// It reads that Secret and updates the webhook's configuration by name, and never sees the CA's key.
//
// It does not use cert-controller, which lists and watches every Secret of the namespace and every webhook
// configuration, nor certwatcher, which would wait for the kubelet to refresh a mounted Secret.
type Certificate struct {
	Client client.Client
	Secret client.ObjectKey
	// Configuration names the MutatingWebhookConfiguration.
	Configuration string

	serving atomic.Pointer[tls.Certificate]
	// secretPath is the one at which the API server calls.
	secretPath atomic.Pointer[string]
}

// Get is a tls.Config's GetCertificate. Until it succeeds, the replica fails its probes and gets no requests.
func (c *Certificate) Get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if pair := c.serving.Load(); pair != nil {
		return pair, nil
	}
	return nil, errors.New("the API server does not trust a certificate of this webhook yet")
}

// Run syncs the certificate until ctx ends.
func (c *Certificate) Run(ctx context.Context) {
	for ctx.Err() == nil {
		ready, err := c.sync(ctx)
		// A conflict means that another replica has done the same.
		if err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
			slog.Warn("the webhook's certificate could not be checked", "error", err)
		}
		interval := time.Second
		if ready {
			interval = syncInterval
		}
		pause.For(ctx, interval)
	}
}

// sync makes one write at most. It serves a certificate only once it finds it in the CA bundle, which gives API servers time to see the bundle.
func (c *Certificate) sync(ctx context.Context) (ready bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	// The configuration is read first, so that a replica with an outdated Secret gets a conflict, and cannot put an old bundle back.
	var configuration admissionv1.MutatingWebhookConfiguration
	if err := c.Client.Get(ctx, client.ObjectKey{Name: c.Configuration}, &configuration); err != nil {
		return false, err
	}
	var secret corev1.Secret
	if err := c.Client.Get(ctx, c.Secret, &secret); err != nil {
		return false, fmt.Errorf("%w; helm upgrade restores it", err)
	}

	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return false, fmt.Errorf("waiting for the manager to put a certificate into Secret %s: %w", c.Secret, err)
	}

	bundle := slices.Concat(secret.Data[corev1.TLSCertKey], secret.Data[keyPrevious])
	path, added := ensureSecretPath(&configuration)
	trusted := true
	for i := range configuration.Webhooks {
		target := &configuration.Webhooks[i].ClientConfig
		trusted = trusted && bytes.Equal(target.CABundle, bundle)
		target.CABundle = bundle
	}
	if !trusted || added {
		return false, c.Client.Update(ctx, &configuration)
	}
	c.secretPath.Store(&path)
	c.serving.Store(&pair)
	return true, nil
}

// RenewCertificate is the manager's part: it changes the webhook's Secret if the certificate in it is no longer good.
func RenewCertificate(secret *corev1.Secret, authority *pki.Authority, identity pki.Identity, now time.Time) (renewed bool, err error) {
	current := pki.BundleFrom(secret.Data)
	next, _, err := authority.Renew(current, identity, now)
	if err != nil || bytes.Equal(next.Certificate, current.Certificate) {
		return false, err
	}
	if _, err := certutil.ParseCertsPEM(current.Certificate); err != nil {
		current.Certificate = nil
	}
	// With the roots in the chain, replicas of the previous release arrive at the same CA bundle as these.
	secret.Data = map[string][]byte{
		pki.KeyCertificate: slices.Concat(next.Certificate, next.CA), pki.KeyPrivateKey: next.PrivateKey, keyPrevious: current.Certificate,
	}
	return true, nil
}
