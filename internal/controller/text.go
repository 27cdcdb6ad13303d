package controller

import (
	"fmt"
	"regexp"

	"github.com/plugdock/plugdock/internal/pluginspec"
)

// The bounds of text that comes from plugins, their pods and their sources.
const (
	// maxMessage is for status and events; an event takes 1,024 bytes.
	maxMessage = 1000
	// maxName is for a server's name and a manifest's short values.
	maxName = 256
	// maxRouteMessage keeps the routes small.
	maxRouteMessage = 200
)

var validReason = regexp.MustCompile(`^[A-Z][A-Za-z0-9]{0,63}$`)

func boundedText(text string) string { return pluginspec.Printable(text, maxMessage) }

func boundedName(name string) string { return pluginspec.Printable(name, maxName) }

// boundedReason guards against a reason from a plugin's pod that the API server would refuse.
func boundedReason(reason string) string {
	if validReason.MatchString(reason) {
		return reason
	}
	return "NotReady"
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
