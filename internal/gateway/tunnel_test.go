package gateway_test

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/gorilla/websocket"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/test/must"
)

func openTunnel(t *testing.T, c *gatewaytest.Catalog, token string) (*websocket.Conn, int) {
	dialer := websocket.Dialer{Subprotocols: []string{"plugdock-tunnel.v1"}}
	conn, response, _ := dialer.DialContext(t.Context(), "ws"+strings.TrimPrefix(c.URL, "http")+catalog.PathTunnel, http.Header{"Authorization": {"Bearer " + token}})
	defer response.Body.Close()
	if conn != nil {
		t.Cleanup(func() { _ = conn.Close() })
	}
	return conn, response.StatusCode
}

func TestTunnelTakesNothingOnTrust(t *testing.T) {
	g, c := NewWithT(t), gatewaytest.New(t)
	c.Install("p", nil, gatewaytest.NewBridge(t, newServer("echo")).Route("s"))
	g.Eventually(stateOf(t, c)).Should(beReady())
	_, status := openTunnel(t, c, "wrong")
	g.Expect(status).To(Equal(http.StatusUnauthorized))

	conn, _ := openTunnel(t, c, gatewaytest.Token)
	const client = `"caller":{"version":"2025-11-25","name":"system:serviceaccount:team-a:other","pod":"other"}`
	for i, request := range [][2]string{
		{`"path":"/mcp","method":"tools/call","params":{"name":"p__s__echo"},` + client, `"result"`},
		{`"path":"/mcp","method":"tools/call","params":{"name":"p__s__echo"}`, "unsupported protocol version"},
		{`"path":"/mcp","method":"tools/call","params":{"name":"p__s__echo","Name":"x"},` + client, "exactly one"},
		{`"path":"/mcp","method":"tools/call","params":{"name":"` + "\xff" + `"},` + client, "not UTF-8"},
		{`"path":"/plugins/p/servers/s/mcp","method":"initialize",` + client, "has no method"},
		{`"path":"/plugins/p/servers/s/mcp","method":"resources/unsubscribe",` + client, "has no method"},
		{`"path":"/plugins/p/other/s/mcp","method":"tools/list",` + client, "has no server"},
		{`"path":"/mcp","method":"tools/list","caller":{"version":"2025-11-25","id":"` + strings.Repeat("x", 65) + `"}`, "at most 64 bytes"},
		{`"path":"/mcp","method":"tools/list","caller":{"version":"2025-11-25","capabilities":1}`, "objects for"},
		{`"path":"/mcp","method":"tools/list","caller":{"version":"2025-11-25","logLevel":"loud"}`, "level must be"},
		{`"method":"tools/list",` + client, "has no server"},
	} {
		must.Do(conn.WriteMessage(websocket.BinaryMessage, []byte(`{"jsonrpc":"2.0","id":`+strconv.Itoa(i)+","+request[0]+"}\n")))
		_, answer, err := conn.ReadMessage()
		g.Expect(string(answer), err).To(ContainSubstring(request[1]), request[0])
	}
	g.Expect(c.Log()).To(And(ContainSubstring(`"caller":"token"`), Not(ContainSubstring("team-a:other"))))

	for range 32 {
		_, status = openTunnel(t, c, gatewaytest.Token)
	}
	g.Expect(status).To(Equal(http.StatusTooManyRequests))
}
