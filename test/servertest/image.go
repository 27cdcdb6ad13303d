package servertest

import (
	"archive/tar"
	"bytes"
	"io"
	"maps"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/plugdock/plugdock/test/must"
)

// Image has one layer for each set of files.
func Image(layers ...map[string]string) v1.Image {
	image := empty.Image
	for _, files := range layers {
		image = WithLayer(image, Tar(files))
	}
	return image
}

// WithLayer compresses an archive and puts it on top of an image.
func WithLayer(image v1.Image, archive []byte) v1.Image {
	layer := must.Get(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }))
	return must.Get(mutate.AppendLayers(image, layer))
}

// Tar is [TarInOrder] in the order of the names.
func Tar(files map[string]string) []byte {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		pairs = append(pairs, name, files[name])
	}
	return TarInOrder(pairs...)
}

// TarInOrder packs pairs of a name and its content. A name that ends in "/" makes a folder. Content that starts
// with "#!" makes an executable, "-> target" a link, "=> target" a hard link, and "|" a pipe.
func TarInOrder(pairs ...string) []byte {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for pair := range slices.Chunk(pairs, 2) {
		header, content := &tar.Header{Name: pair[0], Mode: 0o644}, pair[1]
		switch marker, target, _ := strings.Cut(content, " "); marker {
		case "->":
			header.Typeflag, header.Linkname = tar.TypeSymlink, target
		case "=>":
			header.Typeflag, header.Linkname = tar.TypeLink, target
		case "|":
			header.Typeflag = tar.TypeFifo
		default:
			header.Size = int64(len(content))
		}
		if strings.HasPrefix(content, "#!") {
			header.Mode = 0o755
		}
		must.Do(archive.WriteHeader(header))
		must.Get(io.WriteString(archive, content[:header.Size]))
	}
	must.Do(archive.Close())
	return packed.Bytes()
}
