package openwhisk

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// DatabaseConfig says how to reach OpenWhisk's CouchDB.
type DatabaseConfig struct {
	URL, User, Password string
	TLS                 *tls.Config
	// These name its three databases.
	Actions, Activations, Subjects string
	S3                             S3Config
}

// A Database is a client for the few calls that we make.
type Database struct {
	config        DatabaseConfig
	base, address string
	client        *http.Client
	bucket        *bucket
}

// OpenDatabase checks that the databases are there, and that we may read them.
func OpenDatabase(ctx context.Context, config DatabaseConfig) (*Database, error) {
	base, err := url.Parse(strings.TrimSpace(config.URL))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("--couchdb-url must be a URL such as http://couchdb:5984")
	}
	// The password is kept out of the URL, which errors quote.
	password, _ := base.User.Password()
	config.User, config.Password, base.User = cmp.Or(config.User, base.User.Username()), cmp.Or(config.Password, password), nil
	d := &Database{
		config: config, base: strings.TrimRight(base.String(), "/"), address: net.JoinHostPort(base.Hostname(), cmp.Or(base.Port(), base.Scheme)),
		client: &http.Client{Transport: &http.Transport{
			TLSClientConfig: config.TLS, MaxIdleConnsPerHost: 64, MaxConnsPerHost: 64, IdleConnTimeout: 30 * time.Second,
			DialContext: (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		}},
	}
	if d.bucket, err = openBucket(config.S3); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for flag, name := range map[string]string{"actions": config.Actions, "activations": config.Activations, "subjects": config.Subjects} {
		if _, err := d.do(ctx, http.MethodGet, path(name), nil); err != nil {
			return nil, fmt.Errorf("open CouchDB's database %s (see --couchdb-url, --couchdb-user and --db-%s): %w", name, flag, err)
		}
	}
	return d, nil
}

// A statusError is CouchDB's refusal, or S3's.
type statusError struct {
	server string
	status int
	// Name is its word for the kind of error. Its reason is left out, since that may quote a document.
	Name string `json:"error"`
}

func (e *statusError) Error() string {
	return fmt.Sprintf("%s answered %d %.50s", e.server, e.status, e.Name)
}

func statusOf(err error) int {
	if refused, ok := errors.AsType[*statusError](err); ok {
		return refused.status
	}
	return 0
}

// path escapes each part. CouchDB reads a plus sign as a space.
func path(parts ...string) (joined string) {
	for _, part := range parts {
		joined += "/" + strings.ReplaceAll(url.PathEscape(part), "+", "%2B")
	}
	return joined
}

func (d *Database) do(ctx context.Context, method, target string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	reply, err := d.begin(ctx, method, target, body)
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	return io.ReadAll(reply)
}

// begin returns the body of a good reply.
func (d *Database) begin(ctx context.Context, method, target string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, d.base+target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if d.config.User != "" {
		request.SetBasicAuth(d.config.User, d.config.Password)
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("Content-Type", "application/json")
	response, err := d.client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer response.Body.Close()
	refused := &statusError{server: "CouchDB", status: response.StatusCode}
	reply, _ := io.ReadAll(response.Body)
	_ = json.Unmarshal(reply, refused) // A proxy's page has only its status.
	return nil, refused
}

func (d *Database) get(ctx context.Context, target string, reply any) error {
	text, err := d.do(ctx, http.MethodGet, target, nil)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, reply)
}

// persist tries until CouchDB has given a verdict on the request itself, or ctx ends.
func (d *Database) persist(ctx context.Context, method, target string, body []byte) (reply []byte, err error) {
	retry(ctx, func() bool { reply, err = d.do(ctx, method, target, body); return isVerdict(err) })
	return reply, err
}

func isVerdict(err error) bool {
	status := statusOf(err)
	return err == nil || status >= 400 && status < 500 && status != http.StatusTooManyRequests
}

func retry(ctx context.Context, done func() bool) {
	for wait := 100 * time.Millisecond; !done() && pause(ctx, wait); {
		wait = min(2*wait, 2*time.Second)
	}
}
