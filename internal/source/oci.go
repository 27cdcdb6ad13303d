package source

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	registry "github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// ociRemote fetches the layers of one manifest.
type ociRemote struct {
	spec *OCI
	ref  name.Reference
	job  job

	puller *registry.Puller
	// manifest is what ref stood for when it was resolved.
	manifest name.Digest
	layers   []savedLayer
}

func newOCIRemote(spec *OCI) (*ociRemote, error) {
	var options []name.Option
	if spec.Insecure {
		options = append(options, name.Insecure)
	}
	ref, err := name.ParseReference(spec.Image, options...)
	if err != nil {
		return nil, errorf(ReasonInvalidSource, "the image must have the form registry/name:tag or registry/name@sha256:digest, in lower case")
	}
	return &ociRemote{spec: spec, ref: ref}, nil
}

func (o *ociRemote) host() string { return o.ref.Context().RegistryStr() }

// resolve asks even about a digest, since the credentials must prove themselves.
func (o *ociRemote) resolve(ctx context.Context, j job, network *dialer) (revision string, err error) {
	o.job = j
	if err := o.connect(network); err != nil {
		return "", err
	}
	// Registries count no HEAD against their limits on pulls, but some lack it.
	head, err := o.puller.Head(ctx, o.ref)
	if err != nil {
		if _, ours := errors.AsType[*Error](o.explain(err)); ours && !isStatus(err, http.StatusMethodNotAllowed) {
			return "", o.explain(err)
		}
		whole, err := o.puller.Get(ctx, o.ref)
		if err != nil {
			return "", o.explain(err)
		}
		head = &whole.Descriptor
	}
	o.manifest = o.ref.Context().Digest(head.Digest.String())
	if tag, ok := o.ref.(name.Tag); ok {
		return tag.TagStr() + "@" + head.Digest.String(), nil
	}
	return head.Digest.String(), nil
}

func (o *ociRemote) connect(network *dialer) error {
	auth, err := secret(o.spec.Credentials).registryAuth(o.ref.Context())
	if err != nil {
		return err
	}
	certificates := o.spec.Certificates
	if certificates == nil {
		certificates = o.spec.Credentials
	}
	next, err := network.httpTransport(certificates, o.spec.Proxy)
	if err != nil {
		return err
	}
	// The library takes plain HTTP for granted at a private address.
	encrypted := roundTripper(func(r *http.Request) (*http.Response, error) {
		if r.URL.Scheme == "http" && !o.spec.Insecure {
			r = r.Clone(r.Context())
			r.URL.Scheme = "https"
		}
		response, err := next.RoundTrip(r)
		if _, plain := errors.AsType[tls.RecordHeaderError](err); plain && !o.spec.Insecure {
			err = errorf(ReasonCertificateRejected, "the registry does not speak HTTPS; to allow plain HTTP, set insecure to true")
		}
		return response, err
	})
	o.puller, err = registry.NewPuller(registry.WithAuth(auth), registry.WithTransport(encrypted), registry.WithUserAgent("plugdock"),
		registry.WithRetryPredicate(func(error) bool { return false }), registry.WithRetryStatusCodes(http.StatusRequestTimeout))
	return err
}

func (o *ociRemote) download(ctx context.Context) (int64, error) {
	manifest, err := o.imageManifest(ctx)
	if err != nil {
		return 0, o.explain(err)
	}
	left := o.job.Limits.DownloadBytes
	for _, layer := range manifest.Layers {
		if left -= layer.Size; layer.Size < 0 || left < 0 {
			return 0, downloadTooLarge(o.job.Limits.DownloadBytes)
		}
	}
	for i, layer := range manifest.Layers {
		saved := savedLayer{descriptor: layer, file: filepath.Join(o.job.Scratch, "layer-"+strconv.Itoa(i))}
		if err := o.save(ctx, saved); err != nil {
			return 0, o.explain(err)
		}
		o.layers = append(o.layers, saved)
	}
	return o.job.Limits.DownloadBytes - left, nil
}

// imageManifest picks from an index this machine's platform, or else the first.
// A plugin is seldom built for one, but Docker always names one.
func (o *ociRemote) imageManifest(ctx context.Context) (*v1.Manifest, error) {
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
			return nil, errorf(ReasonInvalidContent, "the index holds no image")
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
		err = errorf(ReasonInvalidContent, "the manifest lists no layer")
	}
	return manifest, err
}

// save relies on the library to check the blob against its digest.
func (o *ociRemote) save(ctx context.Context, to savedLayer) error {
	layer, err := o.puller.Layer(ctx, o.manifest.Digest(to.descriptor.Digest.String()))
	if err != nil {
		return err
	}
	content, err := layer.Compressed()
	if err != nil {
		return err
	}
	defer content.Close()
	written, err := saveDownload(to.file, content, to.descriptor.Size)
	if written > to.descriptor.Size {
		return errorf(ReasonFetchFailed, "the registry sent more for a layer than its manifest says")
	}
	return err
}

func (o *ociRemote) open() (tree, error) {
	return unpackLayers(filepath.Join(o.job.Scratch, "contents"), o.layers, o.job.Limits.fetch())
}

// explain leaves out the body of a refusal, which may come from any service in the cluster.
func (o *ociRemote) explain(err error) error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	if isStatus(err, http.StatusNotFound) {
		return errorf(ReasonNotFound, "the registry has no such image, or hides it from these credentials (HTTP 404)")
	}
	if refused, ok := errors.AsType[*transport.Error](err); ok {
		return statusError(refused.StatusCode, o.spec.Credentials != nil)
	}
	if failure := explainNetwork(err); failure != nil {
		return failure
	}
	return err
}

func isStatus(err error, status int) bool {
	refused, ok := errors.AsType[*transport.Error](err)
	return ok && refused.StatusCode == status
}
