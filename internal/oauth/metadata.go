package oauth

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"

	"github.com/plugdock/plugdock/internal/gateway/config"
)

const maxMetadataBytes = 1 << 20

// wellKnown matches what discovery adds to an issuer's path to find its metadata.
var wellKnown = regexp.MustCompile(`/\.well-known/(oauth-authorization-server|openid-configuration)`)

// metadataTransport makes the exceptions that the user has asked for. The SDK refuses an authorization server that
// names another issuer or does not advertise PKCE, and has no option for either, so its metadata is corrected on the way.
type metadataTransport struct {
	next       http.RoundTripper
	issuer     string
	assumePKCE bool
	// discovered is the issuer that the SDK was given in place of issuer, if it was.
	discovered string
	// unreached says that the last request got no answer, which no flag would change. The SDK keeps only an error's text.
	unreached bool
}

func (t *metadataTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	t.unreached = err != nil
	for request.Response != nil { // The address before any redirect is the one that stands for the issuer.
		request = request.Response.Request
	}
	if err != nil || response.StatusCode != http.StatusOK || !wellKnown.MatchString(request.URL.Path) || t.issuer == "" && !t.assumePKCE {
		return response, err
	}
	defer response.Body.Close()
	var metadata map[string]json.RawMessage
	if err := json.NewDecoder(io.LimitReader(response.Body, maxMetadataBytes)).Decode(&metadata); err != nil || metadata == nil {
		return nil, errors.New("the authorization server's metadata is not a JSON object of at most 1 MiB")
	}
	if err := t.correct(metadata, *request.URL); err != nil {
		return nil, err
	}
	body, err := json.Marshal(metadata)
	if err != nil {
		return nil, err
	}
	corrected := *response
	corrected.Body, corrected.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return &corrected, nil
}

func (t *metadataTransport) correct(metadata map[string]json.RawMessage, from url.URL) error {
	const methods = "code_challenge_methods_supported"
	if t.assumePKCE && metadata[methods] == nil {
		metadata[methods] = json.RawMessage(`["S256"]`)
	}
	if t.issuer == "" {
		return nil
	}
	text := func(key string) (value string) {
		_ = json.Unmarshal(metadata[key], &value) // Anything but a string reads as empty, and is refused.
		return value
	}
	if named := text("issuer"); named != t.issuer {
		return fmt.Errorf("the authorization server names the issuer %.200q, not %q", named, t.issuer)
	}
	// Otherwise any server could claim the issuer's name, and collect the codes that the real one gives out.
	issuer, issuerErr := url.Parse(t.issuer)
	tokenURL, tokenErr := url.Parse(text("token_endpoint"))
	if issuerErr != nil || tokenErr != nil || config.Origin(issuer) != config.Origin(tokenURL) {
		return fmt.Errorf("the token endpoint %.200q is not at the origin of the issuer %q", text("token_endpoint"), t.issuer)
	}
	from.Path = wellKnown.ReplaceAllString(from.Path, "")
	t.discovered = from.String()
	var err error
	metadata["issuer"], err = json.Marshal(t.discovered)
	return err
}

// callbackIssuer translates the issuer in the browser's redirect as the metadata's was.
func (t *metadataTransport) callbackIssuer(iss string) string {
	if t.discovered != "" && iss == t.issuer {
		return t.discovered
	}
	return iss
}
