package relay

import "slices"

// The newest revision of each kind.
const (
	LatestStateless = "2026-07-28"
	LatestSession   = "2025-11-25"
)

var versions = []string{LatestStateless, LatestSession, "2025-06-18", "2025-03-26", "2024-11-05"}

// Stateless reports whether a revision does without initialize and sessions.
func Stateless(version string) bool { return version >= LatestStateless }

// Methods that the relay or its users look into.
const (
	CallTool      = "tools/call"
	ListTools     = "tools/list"
	GetPrompt     = "prompts/get"
	ListPrompts   = "prompts/list"
	ReadResource  = "resources/read"
	ListResources = "resources/list"
	ListTemplates = "resources/templates/list"
	Complete      = "completion/complete"
	SetLevel      = "logging/setLevel"
	Ping          = "ping"

	ToolsChanged     = "notifications/tools/list_changed"
	PromptsChanged   = "notifications/prompts/list_changed"
	ResourcesChanged = "notifications/resources/list_changed"
	ResourceUpdated  = "notifications/resources/updated"

	methodInitialize  = "initialize"
	methodDiscover    = "server/discover"
	methodListen      = "subscriptions/listen"
	methodSubscribe   = "resources/subscribe"
	methodUnsubscribe = "resources/unsubscribe"

	noteInitialized  = "notifications/initialized"
	noteCancelled    = "notifications/cancelled"
	noteProgress     = "notifications/progress"
	noteLog          = "notifications/message"
	noteAcknowledged = "notifications/subscriptions/acknowledged"
)

const (
	keyMeta          = "_meta"
	keyProgressToken = "progressToken"
	keyVersion       = "io.modelcontextprotocol/protocolVersion"
	keyClientInfo    = "io.modelcontextprotocol/clientInfo"
	keyCapabilities  = "io.modelcontextprotocol/clientCapabilities"
	keyLogLevel      = "io.modelcontextprotocol/logLevel"
	keyServerInfo    = "io.modelcontextprotocol/serverInfo"
	keyRelatedTask   = "io.modelcontextprotocol/related-task"
	keySubscription  = "io.modelcontextprotocol/subscriptionId"
)

// IsList reports whether a method only lists what a server offers.
func IsList(method string) bool {
	return method == ListTools || method == ListPrompts || method == ListResources || method == ListTemplates
}

// targetKey names the parameter that says which tool, prompt or resource a
// request is for. These are also the requests that may ask their caller for input.
func targetKey(method string) string {
	switch method {
	case CallTool, GetPrompt:
		return "name"
	case ReadResource:
		return "uri"
	}
	return ""
}

var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// severity is -1 for anything but a log level.
func severity(level string) int { return slices.Index(logLevels, level) }
