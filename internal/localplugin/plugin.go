// Package localplugin is what the containers of an agent's pod, and its gateway, agree on about the plugins of scope
// AgentPod that run there: how they are named, and the files and sockets through which the containers talk.
package localplugin

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
)

const (
	// MaxPlugins is how many a pod may take in.
	MaxPlugins = 16

	// Path is where a sidecar connects for them. Each Query parameter holds one Plugin.
	Path  = "/local"
	Query = "plugin"

	keyLength = 12
	// AddressLength is that of every Address.
	AddressLength = 2*keyLength + 1
)

// Plugin is one plugin as a pod began with it.
type Plugin struct {
	ID       string `json:"id"`
	Revision string `json:"revision"`
	// Workload stands for the code and the settings of its containers.
	Workload string `json:"workload"`
	// Servers holds the Key of each server that has a container.
	Servers []string `json:"servers"`
}

// Key stands for the name of a plugin or a server, which may be too long for a path, or any text at all.
func Key(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:keyLength/2])
}

// Address names the bridge of one of the plugin's Servers. It can be the host of a URL.
func (p Plugin) Address(server string) string { return Key(p.ID) + "-" + server }

// SnapshotPath is where a pod's gateway serves all the files of a plugin, as a tar archive.
func SnapshotPath(id string) string { return "/plugins/" + id + "/snapshot" }

// String is the form that Parse reads.
func (p Plugin) String() string {
	return p.ID + ":" + p.Revision + ":" + p.Workload + ":" + strings.Join(p.Servers, ".")
}

var pluginSyntax = regexp.MustCompile(`^([a-z0-9][-.a-z0-9]{0,252}):([a-z0-9]{1,64}):([a-z0-9]{1,64}):([0-9a-f]{12}(?:\.[0-9a-f]{12})*)$`)

// Parse is the inverse of String.
func Parse(text string) (Plugin, error) {
	parts := pluginSyntax.FindStringSubmatch(text)
	if parts == nil {
		return Plugin{}, fmt.Errorf("%.100q is not a local plugin, which is written as ID:REVISION:WORKLOAD:SERVER.SERVER", text)
	}
	return Plugin{ID: parts[1], Revision: parts[2], Workload: parts[3], Servers: strings.Split(parts[4], ".")}, nil
}
