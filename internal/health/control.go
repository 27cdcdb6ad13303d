package health

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// requestTimeout is short, since a reconcile waits for these requests.
const requestTimeout = 3 * time.Second

// SetMode tells the init container at a target which mode its pod is to be in. Its next report confirms that.
func SetMode(ctx context.Context, target Target, mode Mode) error {
	_, err := send(ctx, http.MethodPut, target, ModePath, string(mode))
	return err
}

// ListTools asks the gateway at a target for the tools of one server.
func ListTools(ctx context.Context, target Target, plugin, server string, candidate bool) ([]Tool, error) {
	query := url.Values{"plugin": {plugin}, "server": {server}}
	if candidate {
		query.Set("candidate", "true")
	}
	body, err := send(ctx, http.MethodGet, target, ToolsPath+"?"+query.Encode(), "")
	if err != nil {
		return nil, err
	}
	if CountEntries(body) > maxReportBytes/bytesPerEntry {
		return nil, tooLarge(maxReportBytes)
	}
	tools := []Tool{}
	return tools, json.Unmarshal(body, &tools)
}

func send(ctx context.Context, method string, target Target, path, body string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := target.do(ctx, method, path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s %s: HTTP status %d", method, response.Request.URL.Path, response.StatusCode)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxReportBytes))
}
