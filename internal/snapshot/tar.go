package snapshot

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
)

// Tar adds the entries of an uncompressed tar archive, as a store or a volume's
// reader sends it: folders, files and symbolic links, under clean names.
func (b *Builder) Tar(r io.Reader) error {
	archive := tar.NewReader(r)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		switch header.Typeflag {
		case tar.TypeDir:
			err = b.Dir(header.Name)
		case tar.TypeReg:
			err = b.File(header.Name, Executable(header.FileInfo().Mode()), header.Size, archive)
		case tar.TypeSymlink:
			err = b.Link(header.Name, header.Linkname)
		default:
			err = fmt.Errorf("%w: %q is no folder, file or symbolic link", ErrBadEntry, header.Name)
		}
		if err != nil {
			return err
		}
	}
}

func writeTar(w io.Writer, dir string) error {
	archive := tar.NewWriter(w)
	buffer := make([]byte, 64<<10)
	err := walk(dir, func(e entry) error {
		header := &tar.Header{Name: e.name, Mode: int64(e.mode.Perm()), Size: e.size, Linkname: e.target}
		switch {
		case e.mode.IsDir():
			header.Typeflag = tar.TypeDir
		case e.content == nil:
			header.Typeflag = tar.TypeSymlink
		default:
			header.Typeflag = tar.TypeReg
		}
		if err := archive.WriteHeader(header); err != nil || e.content == nil {
			return err
		}
		_, err := io.CopyBuffer(archive, e.content, buffer)
		return err
	})
	if err != nil {
		return err
	}
	return archive.Close()
}
