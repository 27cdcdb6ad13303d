package servertest

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/plugdock/plugdock/test/must"
	"github.com/plugdock/plugdock/test/tools"
)

// SSH is sshd in front of one git repository. It runs nothing but git upload-pack.
type SSH struct {
	URL string
	// Identity is the one private key that it admits.
	Identity string
	// KnownHosts is the line for its Ed25519 key. It has an ECDSA key too, which clients prefer.
	KnownHosts string

	dir, address string
}

// As root, sshd wants an account and a folder of its own on the machine. So it
// is given a private view, in which it is an ordinary user.
const withoutRoot = `mount --bind "$0" /etc/passwd && exec unshare --map-user=1000 --map-group=1000 "$@"`

// NewSSH serves the repository in a folder.
func NewSSH(t testing.TB, ip, repository string) *SSH {
	listener := listen(ip)
	s := &SSH{dir: t.TempDir(), address: listener.Addr().String()}
	var public ssh.PublicKey
	s.Identity, public = NewSSHKey()
	s.RotateHostKey()
	other := must.Get(ssh.MarshalPrivateKey(must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), ""))
	config := s.write("config", fmt.Sprintf(
		"HostKey %s\nHostKey %s/host\nAuthorizedKeysFile %s\nAuthenticationMethods publickey\nStrictModes no\n"+
			"DisableForwarding yes\nPermitUserRC no\nLogLevel ERROR\nForceCommand %s upload-pack '%s'\n",
		s.write("host-ecdsa", string(pem.EncodeToMemory(other))), s.dir,
		s.write("authorized", string(ssh.MarshalAuthorizedKey(public))), must.Get(exec.LookPath("git")), repository))

	command, name := []string{filepath.Join(must.Get(tools.Dir("sshd")), "sshd"), "-i", "-E", s.write("log", ""), "-f", config}, "git"
	if os.Geteuid() == 0 {
		passwd := s.write("passwd", "git:x:1000:1000::"+s.dir+":/bin/sh\n")
		command = append([]string{"unshare", "--mount", "sh", "-c", withoutRoot, passwd}, command...)
	} else {
		name = must.Get(user.Current()).Username
	}
	s.URL = "ssh://" + name + "@" + s.address + "/plugins.git"

	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for conn, err := listener.AcceptTCP(); err == nil; conn, err = listener.AcceptTCP() {
			running.Go(func() { serveConnection(ctx, conn, command) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		stop()
		running.Wait()
		if t.Failed() {
			t.Logf("sshd said: %s", must.Get(os.ReadFile(filepath.Join(s.dir, "log"))))
		}
	})
	return s
}

// serveConnection does what inetd would.
func serveConnection(ctx context.Context, conn *net.TCPConn, command []string) {
	defer conn.Close()
	socket := must.Get(conn.File())
	defer socket.Close()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = socket, socket, os.Stderr
	_ = cmd.Run()
}

// RotateHostKey gives the server a new key, and updates KnownHosts.
func (s *SSH) RotateHostKey() {
	private, public := NewSSHKey()
	must.Do(os.Rename(s.write("next", private), filepath.Join(s.dir, "host")))
	s.KnownHosts = knownhosts.Line([]string{s.address}, public) + "\n"
}

func (s *SSH) write(name, content string) string { return writeFile(s.dir, name, content) }

// NewSSHKey returns a private key as ssh-keygen writes it, and its public key.
func NewSSHKey() (private string, public ssh.PublicKey) {
	publicKey, privateKey, err := ed25519.GenerateKey(rand.Reader)
	must.Do(err)
	return string(pem.EncodeToMemory(must.Get(ssh.MarshalPrivateKey(privateKey, "")))), must.Get(ssh.NewPublicKey(publicKey))
}

func writeFile(dir, name, content string) string {
	file := filepath.Join(dir, name)
	must.Do(os.WriteFile(file, []byte(content), 0o600))
	return file
}
