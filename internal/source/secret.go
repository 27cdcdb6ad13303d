package source

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
)

// secret is the data of a Secret.
type secret map[string][]byte

// text returns a value without what editors and shells add to it: a byte order
// mark, carriage returns and a final newline.
func (s secret) text(key string) string {
	value := strings.TrimPrefix(string(s[key]), "\ufeff")
	return strings.TrimRight(strings.ReplaceAll(value, "\r\n", "\n"), "\n")
}

func (s secret) hasAny(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return s.text(key) != "" })
}

func (s secret) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	key := "ca.crt"
	if !s.hasAny(key) {
		key = "caFile"
	}
	if s.hasAny(key) {
		var err error
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			return nil, err
		}
		if !config.RootCAs.AppendCertsFromPEM([]byte(s.text(key))) {
			return nil, errorf(ReasonInvalidCredentials, "the Secret's key %s holds no PEM certificate", key)
		}
	}
	if s.hasAny("tls.crt", "tls.key") {
		pair, err := tls.X509KeyPair([]byte(s.text("tls.crt")), []byte(s.text("tls.key")))
		if err != nil {
			return nil, errorf(ReasonInvalidCredentials, "the Secret's keys tls.crt and tls.key are not a certificate and its key")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// proxyURL returns nil when there is no proxy Secret.
func (s secret) proxyURL() (*url.URL, error) {
	if s == nil {
		return nil, nil
	}
	address, err := url.Parse(s.text("address"))
	if err != nil || address.Host == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, address.Scheme) {
		return nil, errorf(ReasonInvalidCredentials,
			"the proxy Secret's key address must be a URL that starts with http://, https:// or socks5://")
	}
	if s.hasAny("username", "password") {
		address.User = url.UserPassword(s.text("username"), s.text("password"))
	}
	return address, nil
}

// redact masks credentials in text that a server had a hand in.
func (o origin) redact(text string) string {
	mask := func(username, password, token string) {
		basic := base64.StdEncoding.EncodeToString([]byte(username + ":" + password))
		for _, value := range []string{basic, password, token} {
			// Masking a very short value would garble the words around it, and so reveal it.
			if len(value) >= 6 {
				text = strings.ReplaceAll(text, value, "***")
			}
		}
	}
	var proxy secret
	if o.Git != nil {
		proxy = o.Git.Proxy
		if endpoint, err := parseGitURL(o.Git.URL); err == nil {
			login := secret(o.Git.Credentials)
			mask(httpUser(login, endpoint), login.text("password"), login.text("bearerToken"))
		}
	}
	if o.OCI != nil {
		proxy = o.OCI.Proxy
		logins, _ := secret(o.OCI.Credentials).registryLogins()
		for _, login := range logins {
			mask(login.Username, login.Password, cmp.Or(login.RegistryToken, login.IdentityToken))
		}
	}
	mask(proxy.text("username"), proxy.text("password"), "")
	return text
}
