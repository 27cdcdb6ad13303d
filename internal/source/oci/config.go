package oci

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	registry "github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/source"
	"github.com/plugdock/plugdock/internal/source/download"
)

const (
	// maxResponseBytes bounds a manifest and a configuration.
	maxResponseBytes = 1 << 20
	maxCommandBytes  = 16 << 10
)

// ReadConfig asks an image's registry how the image starts. Like the kubelet, it tries each pull Secret that has an
// entry for the image, and with no such Secret asks anonymously.
func ReadConfig(ctx context.Context, image string, pullSecrets []source.Secret, options source.Options) (config pluginspec.ImageConfig, failure *source.Error) {
	ref, err := name.ParseReference(image)
	if err != nil {
		return config, source.Errorf(reasons.InvalidSpec, "it is not the name of an image")
	}
	logins := slices.DeleteFunc(slices.Clone(pullSecrets), func(secret source.Secret) bool {
		_, err := registryAuth(secret, ref.Context())
		return err != nil
	})
	if len(logins) == 0 {
		logins = []source.Secret{nil}
	}
	for _, login := range logins {
		remote := &Remote{spec: &source.OCI{Image: image, Credentials: login}, ref: ref}
		dialer := &download.Dialer{Rules: options.Network, Stall: options.Limits.WithDefaults().Stall}
		if config, err = remote.config(ctx, dialer); err == nil {
			return config, nil
		}
		failure = remote.explainConfig(err, dialer)
	}
	return config, failure
}

func (o *Remote) config(ctx context.Context, dialer *download.Dialer) (config pluginspec.ImageConfig, err error) {
	if err := o.connectBounded(dialer); err != nil {
		return config, err
	}
	found, err := o.puller.Get(ctx, o.ref)
	if err != nil {
		return config, err
	}
	o.manifest = o.ref.Context().Digest(found.Digest.String())
	manifest, err := o.imageManifest(ctx)
	if err != nil {
		return config, err
	}
	reader, err := o.openBlob(ctx, manifest.Config.Digest)
	if err != nil {
		return config, err
	}
	defer reader.Close()
	content, err := io.ReadAll(reader)
	if err != nil {
		return config, err
	}
	var file struct {
		Config pluginspec.ImageConfig `json:"config"`
	}
	if json.Unmarshal(content, &file) != nil {
		return config, source.Errorf(reasons.InvalidContent, "its configuration is not that of a container image")
	}
	if encoded, _ := json.Marshal(file.Config); len(encoded) > maxCommandBytes {
		return config, source.Errorf(reasons.InvalidContent, "its entry point and command are longer than %s", source.ByteSize(maxCommandBytes))
	}
	return file.Config, nil
}

// connectBounded speaks HTTPS only, and reads no more of a response than maxResponseBytes.
func (o *Remote) connectBounded(dialer *download.Dialer) error {
	auth, err := registryAuth(o.spec.Credentials, o.ref.Context())
	if err != nil {
		return err
	}
	next, err := dialer.HTTPTransport(o.spec.Credentials, nil)
	if err != nil {
		return err
	}
	bounded := download.RoundTripFunc(func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		// The transport is used once, so an idle connection would stay open for good.
		r.URL.Scheme, r.Close = "https", true
		response, err := next.RoundTrip(r)
		if err == nil {
			response.Body = http.MaxBytesReader(nil, response.Body, maxResponseBytes)
		}
		return response, err
	})
	o.puller, err = registry.NewPuller(registry.WithAuth(auth), registry.WithTransport(bounded), registry.WithUserAgent("plugdock"),
		registry.WithRetryPredicate(func(error) bool { return false }), registry.WithRetryStatusCodes(http.StatusRequestTimeout))
	return err
}

func (o *Remote) explainConfig(err error, dialer *download.Dialer) *source.Error {
	if _, oversized := errors.AsType[*http.MaxBytesError](err); oversized {
		return download.TooLarge(maxResponseBytes)
	}
	if isStatus(err, http.StatusUnauthorized) || isStatus(err, http.StatusForbidden) {
		return source.Errorf(reasons.AuthenticationFailed, "the registry wants other credentials; name a pull Secret with them in spec.podTemplate.imagePullSecrets")
	}
	err = o.explain(err)
	// The library flattens some errors to text, so the dialer keeps its own.
	if _, explained := errors.AsType[*source.Error](err); !explained && dialer.LastError.Load() != nil {
		err = dialer.LastError.Load()
	}
	failure := source.Explain(err, o.Secrets()...)
	return &source.Error{Reason: failure.Reason, Message: source.Redact(failure.Message, o.Secrets())}
}
