package health

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// The manager GETs PackagesPath from the init container of the pod that has fetched a plugin's packages, and PUTs that
// to the one of each pod that waits for them. Or it PUTs to PackagesFailurePath why there are none.
const (
	PackagesPath        = "/packages"
	PackagesFailurePath = "/packages/failure"
)

// CopyPackages streams packages from one pod to another, so that no network path leads from a server to a registry.
func CopyPackages(ctx context.Context, from, to Target) error {
	exchange := func(method string, target Target, body io.Reader) (*http.Response, error) {
		response, err := target.do(ctx, method, PackagesPath, body)
		if err == nil && response.StatusCode != http.StatusOK {
			defer response.Body.Close()
			text, _ := io.ReadAll(io.LimitReader(response.Body, maxMessageBytes))
			return nil, fmt.Errorf("HTTP status %d: %s", response.StatusCode, strings.TrimSpace(string(text)))
		}
		return response, err
	}
	packages, err := exchange(http.MethodGet, from, nil)
	if err != nil {
		return err
	}
	defer packages.Body.Close()
	stored, err := exchange(http.MethodPut, to, packages.Body)
	if err != nil {
		return err
	}
	return stored.Body.Close()
}

// FailPackages tells a pod why its packages have not come. It goes on waiting, and reports that.
func FailPackages(ctx context.Context, to Target, message string) error {
	_, err := send(ctx, http.MethodPut, to, PackagesFailurePath, message)
	return err
}
