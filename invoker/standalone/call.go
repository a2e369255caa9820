package standalone

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"fireworks/internal/whisk"
	"fireworks/invoker/standalone/buffer"
	"fireworks/invoker/tracing"
)

// A user is a namespace with its key.
type user struct{ namespace, key string }

// An origin is what activations keep of the request that caused them.
type origin struct {
	user
	transaction string
	received    time.Time
	// parent is the caller's span, or that of the sequence or trigger that has started the activation.
	parent tracing.Parent
}

// A call is one HTTP request. Its user is empty until it has been authenticated.
type call struct {
	origin
	request *http.Request
	// header is the reply's.
	header http.Header

	config *Config
	memory *memory
	// closers are called when the reply has been sent. Each can be repeated.
	closers []func()
	// leave, if set, is for the gate that the body has passed.
	leave func()
}

type handler func(*call) (reply, error)

// handle leaves the gate before the reply is sent, since that waits for the client.
func (c *call) handle(h handler) (reply, error) {
	defer func() {
		if c.leave != nil {
			c.leave()
		}
	}()
	return h(c)
}

func (c *call) newBuffer() *buffer.Buffer {
	b := c.memory.buffers.New()
	c.closers = append(c.closers, b.Close)
	return b
}

func (c *call) close() {
	for _, closer := range c.closers {
		closer()
	}
}

// params reads the object that an action or a trigger is called with. No body means no parameters.
func (b body) params() (whisk.KeyValues, error) {
	text, err := b.text()
	if err != nil || len(text) == 0 {
		return nil, err
	}
	params, err := whisk.ParseObject(text)
	if err != nil {
		return nil, malformed(err)
	}
	return params, nil
}

// headers is the request's, as actions see them.
func (c *call) headers() map[string]string {
	headers := map[string]string{"host": c.request.Host}
	for name, values := range c.request.Header {
		if name != "Content-Length" {
			headers[strings.ToLower(name)] = values[len(values)-1]
		}
	}
	return headers
}

func (c *call) query(name string) string { return c.request.URL.Query().Get(name) }

func badQuery(name, format string, args ...any) error {
	return badRequest("The query parameter '"+name+"' was malformed:\n"+format, args...)
}

func (c *call) flag(name string, missing bool) (bool, error) {
	switch text := c.query(name); strings.ToLower(text) {
	case "":
		return missing, nil
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	default:
		return false, badQuery(name, "'%s' is not a valid Boolean value", text)
	}
}

// A page is the part of a list that is asked for.
type page struct {
	skip, limit int
	// count asks for the number of entries after skip, in place of the entries.
	count bool
}

func (c *call) page(collection string) (p page, err error) {
	const usual, most = 30, 200
	p.limit = usual
	for name, value := range map[string]*int{"skip": &p.skip, "limit": &p.limit} {
		if text := c.query(name); text != "" {
			if *value, err = strconv.Atoi(text); err != nil {
				return p, badQuery(name, "The value '%s' is not an integer for %s.", text, collection)
			}
		}
	}
	if p.skip < 0 {
		return p, badQuery("skip", "The value '%d' is not greater than or equal to 0 for %s.", p.skip, collection)
	}
	if p.limit < 0 || p.limit > most {
		return p, badQuery("limit", "The value '%d' is not in the range of 0 to %d for %s.", p.limit, most, collection)
	}
	p.limit = cmp.Or(p.limit, most)
	p.count, err = c.flag("count", false)
	return p, err
}
