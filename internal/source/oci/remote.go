// Package oci fetches an image or an artifact from a registry, and unpacks its layers.
package oci

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	registry "github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/source"
	"github.com/plugdock/plugdock/internal/source/download"
	"github.com/plugdock/plugdock/internal/source/signature"
	"github.com/plugdock/plugdock/internal/source/tree"
)

// Remote fetches the layers of one manifest.
type Remote struct {
	spec *source.OCI
	ref  name.Reference
	job  download.Job

	options []registry.Option
	puller  *registry.Puller
	// manifest is what ref stood for when it was resolved.
	manifest name.Digest
	layers   []savedLayer
	// signatureManifests are those that may hold its signatures.
	signatureManifests []v1.Hash
	signatures         []signature.Signature
}

// New checks the reference. It does not connect.
func New(spec *source.OCI) (*Remote, error) {
	var options []name.Option
	if spec.Insecure {
		options = append(options, name.Insecure)
	}
	ref, err := name.ParseReference(spec.Image, options...)
	if err != nil {
		return nil, source.Errorf(reasons.InvalidSource, "the image must have the form registry/name:tag or registry/name@sha256:digest, in lower case")
	}
	return &Remote{spec: spec, ref: ref}, nil
}

// Host returns the registry's host.
func (o *Remote) Host() string { return o.ref.Context().RegistryStr() }

// Resolve returns the current revision. It asks the registry even for a digest, to check the credentials.
func (o *Remote) Resolve(ctx context.Context, job download.Job, dialer *download.Dialer) (revision string, err error) {
	o.job = job
	if err := o.connect(dialer); err != nil {
		return "", err
	}
	head, err := o.describe(ctx, o.ref)
	if err != nil {
		return "", o.explain(err)
	}
	o.manifest = o.ref.Context().Digest(head.Digest.String())
	if tag, ok := o.ref.(name.Tag); ok {
		return tag.TagStr() + "@" + head.Digest.String(), nil
	}
	return head.Digest.String(), nil
}

// describe tries HEAD first. Registries do not count that against their limits on pulls, but some lack it.
func (o *Remote) describe(ctx context.Context, ref name.Reference) (*v1.Descriptor, error) {
	head, err := o.puller.Head(ctx, ref)
	if _, explained := errors.AsType[*source.Error](o.explain(err)); err == nil || explained && !isStatus(err, http.StatusMethodNotAllowed) {
		return head, err
	}
	whole, err := o.puller.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	return &whole.Descriptor, nil
}

func (o *Remote) connect(dialer *download.Dialer) error {
	auth, err := registryAuth(o.spec.Credentials, o.ref.Context())
	if err != nil {
		return err
	}
	certificates := o.spec.Certificates
	if certificates == nil {
		certificates = o.spec.Credentials
	}
	next, err := dialer.HTTPTransport(certificates, o.spec.Proxy)
	if err != nil {
		return err
	}
	// The library assumes plain HTTP for a private address.
	encrypted := download.RoundTripFunc(func(r *http.Request) (*http.Response, error) {
		if r.URL.Scheme == "http" && !o.spec.Insecure {
			r = r.Clone(r.Context())
			r.URL.Scheme = "https"
		}
		response, err := next.RoundTrip(r)
		if _, plain := errors.AsType[tls.RecordHeaderError](err); plain && !o.spec.Insecure {
			err = source.Errorf(reasons.CertificateRejected, "the registry does not speak HTTPS; to allow plain HTTP, set insecure to true")
		}
		return response, err
	})
	o.options = []registry.Option{
		registry.WithAuth(auth), registry.WithTransport(encrypted), registry.WithUserAgent("plugdock"),
		registry.WithRetryPredicate(func(error) bool { return false }), registry.WithRetryStatusCodes(http.StatusRequestTimeout),
	}
	o.puller, err = registry.NewPuller(o.options...)
	return err
}

// Download saves the layers, and returns their total size.
func (o *Remote) Download(ctx context.Context) (int64, error) {
	manifest, err := o.imageManifest(ctx)
	if err != nil {
		return 0, o.explain(err)
	}
	left := o.job.Limits.DownloadBytes
	for _, layer := range manifest.Layers {
		if left -= layer.Size; layer.Size < 0 || left < 0 {
			return 0, download.TooLarge(o.job.Limits.DownloadBytes)
		}
	}
	for i, layer := range manifest.Layers {
		saved := savedLayer{descriptor: layer, file: filepath.Join(o.job.Scratch, "layer-"+strconv.Itoa(i))}
		if err := o.save(ctx, saved); err != nil {
			return 0, o.explain(err)
		}
		o.layers = append(o.layers, saved)
	}
	return o.job.Limits.DownloadBytes - left, o.explain(o.downloadSignatures(ctx))
}

// imageManifest picks from an index this machine's platform, or else the first.
// A plugin is seldom built for one, but Docker always names one.
func (o *Remote) imageManifest(ctx context.Context) (*v1.Manifest, error) {
	found, err := o.puller.Get(ctx, o.manifest)
	if err != nil {
		return nil, err
	}
	if found.MediaType.IsIndex() {
		index, err := v1.ParseIndexManifest(bytes.NewReader(found.Manifest))
		if err != nil {
			return nil, err
		}
		images := slices.DeleteFunc(index.Manifests, func(d v1.Descriptor) bool {
			attestation := d.Platform != nil && d.Platform.OS == "unknown"
			return attestation || !d.MediaType.IsImage()
		})
		if len(images) == 0 {
			return nil, source.Errorf(reasons.InvalidContent, "the index holds no image")
		}
		native := slices.IndexFunc(images, func(d v1.Descriptor) bool {
			return d.Platform != nil && d.Platform.Satisfies(v1.Platform{OS: "linux", Architecture: runtime.GOARCH})
		})
		if found, err = o.puller.Get(ctx, o.manifest.Digest(images[max(native, 0)].Digest.String())); err != nil {
			return nil, err
		}
	}
	manifest, err := v1.ParseManifest(bytes.NewReader(found.Manifest))
	if err == nil && len(manifest.Layers) == 0 {
		err = source.Errorf(reasons.InvalidContent, "the manifest lists no layer")
	}
	return manifest, err
}

// openBlob reads from the manifest's repository. The library checks the blob against its digest.
func (o *Remote) openBlob(ctx context.Context, digest v1.Hash) (io.ReadCloser, error) {
	layer, err := o.puller.Layer(ctx, o.manifest.Digest(digest.String()))
	if err != nil {
		return nil, err
	}
	return layer.Compressed()
}

func (o *Remote) save(ctx context.Context, to savedLayer) error {
	content, err := o.openBlob(ctx, to.descriptor.Digest)
	if err != nil {
		return err
	}
	defer content.Close()
	written, err := download.Save(to.file, content, to.descriptor.Size)
	if written > to.descriptor.Size {
		return source.Errorf(reasons.FetchFailed, "the registry sent more for a layer than its manifest says")
	}
	return err
}

// Open unpacks the downloaded layers.
func (o *Remote) Open() (tree.Tree, error) {
	return unpackLayers(filepath.Join(o.job.Scratch, "contents"), o.layers, o.job.Limits.PerFetch())
}

// explain leaves out the body of a refusal, which may come from any service in the cluster.
func (o *Remote) explain(err error) error {
	if known, ok := errors.AsType[*source.Error](err); ok {
		return known
	}
	if isStatus(err, http.StatusNotFound) {
		return source.Errorf(reasons.SourceNotFound, "the registry has no such image, or hides it from these credentials (HTTP 404)")
	}
	if refused, ok := errors.AsType[*transport.Error](err); ok {
		return download.StatusError(refused.StatusCode, o.spec.Credentials != nil)
	}
	if failure := source.ExplainNetwork(err); failure != nil {
		return failure
	}
	return err
}

func isStatus(err error, status int) bool {
	refused, ok := errors.AsType[*transport.Error](err)
	return ok && refused.StatusCode == status
}
