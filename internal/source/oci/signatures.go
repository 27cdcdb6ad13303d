package oci

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	registry "github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/plugdock/plugdock/internal/source/signature"
)

const (
	simpleSigningLayer  = "application/vnd.dev.cosign.simplesigning.v1+json"
	signatureAnnotation = "dev.cosignproject.cosign/signature"
	bundleLayerPrefix   = "application/vnd.dev.sigstore.bundle"

	// maxSignatures bounds the manifests that are read, and the signatures in them.
	maxSignatures     = 64
	maxSignatureBytes = 256 << 10
)

// FindSignatures has Download bring the resolved manifest's signatures too. Cosign 2 keeps them under a tag, and cosign 3
// as referrers. Some registries misreport a referrer's type, so each is read.
func (o *Remote) FindSignatures(ctx context.Context) (state string, err error) {
	tagged, err := o.describe(ctx, o.manifest.Tag(strings.Replace(o.manifest.DigestStr(), ":", "-", 1)+".sig"))
	if err == nil {
		o.signatureManifests = append(o.signatureManifests, tagged.Digest)
	} else if !isStatus(err, http.StatusNotFound) {
		return "", o.explain(err)
	}
	referrers, err := o.referrers(ctx)
	if err != nil && !isStatus(err, http.StatusMethodNotAllowed) {
		return "", o.explain(err)
	}
	for _, referrer := range referrers[:min(len(referrers), maxSignatures)] {
		o.signatureManifests = append(o.signatureManifests, referrer.Digest)
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, o.signatureManifests))), nil
}

func (o *Remote) referrers(ctx context.Context) ([]v1.Descriptor, error) {
	index, err := registry.Referrers(o.manifest, append(o.options, registry.WithContext(ctx))...)
	if err != nil {
		return nil, err
	}
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	return manifest.Manifests, nil
}

func (o *Remote) downloadSignatures(ctx context.Context) error {
	for _, digest := range o.signatureManifests {
		found, err := o.puller.Get(ctx, o.manifest.Digest(digest.String()))
		// An index of referrers may outlast one of them.
		if isStatus(err, http.StatusNotFound) {
			continue
		} else if err != nil {
			return err
		}
		manifest, err := v1.ParseManifest(bytes.NewReader(found.Manifest))
		if err != nil {
			continue
		}
		for _, layer := range manifest.Layers {
			if err := o.downloadSignature(ctx, layer); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *Remote) downloadSignature(ctx context.Context, descriptor v1.Descriptor) error {
	isBundle := strings.HasPrefix(string(descriptor.MediaType), bundleLayerPrefix)
	if !isBundle && descriptor.MediaType != simpleSigningLayer || descriptor.Size > maxSignatureBytes || len(o.signatures) == maxSignatures {
		return nil
	}
	content, err := o.openBlob(ctx, descriptor.Digest)
	if err != nil {
		return err
	}
	defer content.Close()
	blob, err := io.ReadAll(io.LimitReader(content, maxSignatureBytes))
	if digest := o.manifest.DigestStr(); isBundle {
		o.signatures = append(o.signatures, signature.Bundle{Digest: digest, JSON: blob})
	} else {
		o.signatures = append(o.signatures, signature.SimpleSigning{Digest: digest, Payload: blob, Base64: descriptor.Annotations[signatureAnnotation]})
	}
	return err
}

// Signatures returns those that were downloaded.
func (o *Remote) Signatures() []signature.Signature { return o.signatures }
