package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
)

// CLIPath is the plugdock that was built beside the specs.
func CLIPath() string {
	GinkgoHelper()
	return filepath.Join(filepath.Dir(Must(os.Executable())), "plugdock")
}

// StartCLI starts plugdock in the namespace. It is killed with the spec or container that started it.
func (ns Namespace) StartCLI(args ...string) *gexec.Session {
	GinkgoHelper()
	GinkgoWriter.Println("$ plugdock", strings.Join(args, " "))
	session := Must(gexec.Start(exec.Command(CLIPath(), append([]string{"--namespace", ns.Name}, args...)...), GinkgoWriter, GinkgoWriter))
	DeferCleanup(func() { session.Kill() })
	return session
}

// CLI runs plugdock in the namespace, expects the exit status, and returns what it printed.
func (ns Namespace) CLI(status int, args ...string) (stdout, stderr string) {
	GinkgoHelper()
	session := ns.StartCLI(args...)
	Eventually(session.Exited).Should(BeClosed())
	Expect(session.ExitCode()).To(Equal(status), "%s", session.Err.Contents())
	return string(session.Out.Contents()), string(session.Err.Contents())
}
