package metricsource

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
)

// newPromAPI builds a client that shares nothing with any other, so that no
// credential but those of c can reach the server.
func newPromAPI(c PrometheusConfig) (*promAPI, error) {
	base, err := url.Parse(c.Address)
	if err != nil || base.Hostname() == "" || base.Scheme != "http" && base.Scheme != "https" {
		// Neither the address nor the parser's error is shown: both can hold a password.
		return nil, errors.New("the address must be a URL such as http://prometheus.example:9090")
	}
	if base.User != nil && c.Username == "" {
		c.Username = base.User.Username()
		c.Password, _ = base.User.Password()
	}
	base.User = nil

	transport := c.Transport
	if transport == nil {
		rotating := &promTransport{paths: [3]string{c.CAFile, c.CertFile, c.KeyFile}, insecure: c.Insecure}
		if _, err := rotating.current(); err != nil {
			return nil, err
		}
		transport = rotating
	}
	return &promAPI{
		config: c,
		base:   base,
		name:   "Prometheus at " + (&url.URL{Scheme: base.Scheme, Host: base.Host, Path: base.Path}).String(),
		// A redirect would carry the credentials to wherever it points.
		client: &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}, nil
}

// authorize adds the credentials to a request.
func (a *promAPI) authorize(request *http.Request) error {
	c := &a.config
	switch {
	case c.BearerTokenFile != "":
		token, err := os.ReadFile(c.BearerTokenFile)
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	case c.BearerToken != "":
		request.Header.Set("Authorization", "Bearer "+c.BearerToken)
	case c.Username != "":
		request.SetBasicAuth(c.Username, c.Password)
	}
	return nil
}

// promTransport makes new connections whenever its TLS files change. Prometheus'
// own config package does so too, but its imports make the linker keep every
// method of the whole binary.
type promTransport struct {
	paths    [3]string // of the CA, the certificate and its key
	insecure bool

	mu        sync.Mutex
	contents  [3]string
	transport *http.Transport
}

func (t *promTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	transport, err := t.current()
	if err != nil {
		return nil, err
	}
	return transport.RoundTrip(request)
}

func (t *promTransport) current() (*http.Transport, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var contents [3]string
	for i, path := range t.paths {
		if path != "" {
			data, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			contents[i] = string(data)
		}
	}
	if t.transport != nil && contents == t.contents {
		return t.transport, nil
	}
	config := &tls.Config{InsecureSkipVerify: t.insecure} //nolint:gosec // The user asked for it.
	if t.paths[0] != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(contents[0])) {
			return nil, fmt.Errorf("the CA file %s holds no PEM certificate", t.paths[0])
		}
	}
	if t.paths[1] != "" || t.paths[2] != "" {
		pair, err := tls.X509KeyPair([]byte(contents[1]), []byte(contents[2]))
		if err != nil {
			return nil, fmt.Errorf("the client certificate %s and its key: %w", t.paths[1], err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if t.transport != nil {
		t.transport.CloseIdleConnections()
	}
	t.contents, t.transport = contents, &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSClientConfig: config, TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: 5 * time.Minute,
		MaxIdleConnsPerHost: 4, DisableCompression: true, // spares the server's CPU
	}
	return t.transport, nil
}

// quote makes a server's or a library's words fit for a log and a condition:
// one short line, without any secret that they echo.
func (a *promAPI) quote(text string) string {
	c := &a.config
	secrets := []string{c.Password, c.BearerToken, a.base.RawQuery}
	if c.Username != "" {
		secrets = append(secrets, base64.StdEncoding.EncodeToString([]byte(c.Username+":"+c.Password)))
	}
	if token, err := os.ReadFile(c.BearerTokenFile); err == nil {
		secrets = append(secrets, strings.TrimSpace(string(token)))
	}
	for _, values := range c.Headers {
		// A tenant such as "0" is no secret, and hiding it would garble the text.
		secrets = append(secrets, slices.DeleteFunc(slices.Clone(values), func(v string) bool { return len(v) < 4 })...)
	}
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "<secret>")
		}
	}
	line := []rune(strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " "))
	if keep := 150; len(line) > 2*keep { // the cause is often last, after the query
		return fmt.Sprintf("%s … %s", string(line[:keep]), string(line[len(line)-keep:]))
	}
	return string(line)
}
