package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
)

const maxRedirects = 10

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// forward streams a request to the target, and the answer back.
func (s *session) forward(w http.ResponseWriter, r *http.Request, target *url.URL, followsRedirects bool) {
	// A server may answer while the body is still coming. Ours then expects the body to be closed before we return.
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex() // HTTP/1 has it.
	answered := false
	defer func() {
		if !answered || control.Flush() != nil {
			reset(s.conn.TCPConn)
		}
		r.Body.Close()
	}()
	send := s.send
	if followsRedirects {
		send = s.follow
	}
	(&httputil.ReverseProxy{
		Rewrite:   func(request *httputil.ProxyRequest) { aim(request, target) },
		Transport: roundTripper(send),
		ModifyResponse: func(response *http.Response) (err error) {
			if response.StatusCode == http.StatusSwitchingProtocols {
				return errors.New("the server has switched to another protocol, which needs CONNECT")
			}
			response.Header.Del(ErrorHeader)
			// This keeps our server from guessing a type.
			w.Header()["Content-Type"] = nil
			if r.Method != http.MethodHead {
				response.Body, err = s.bound(response.Body, response.ContentLength, "the answer", http.StatusBadGateway)
			}
			return err
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { s.fail(w, r, err) },
		ErrorLog:     quiet,
	}).ServeHTTP(w, r)
	answered = true
}

// aim takes the Host header from the URL, so that a request cannot reach another site on a permitted server.
func aim(request *httputil.ProxyRequest, target *url.URL) {
	out := request.Out
	out.URL, out.Host, out.RequestURI = target, "", ""
	for _, name := range []string{"Connection", "Upgrade", "Expect"} {
		out.Header.Del(name)
	}
	// ReverseProxy has dropped these, which here are the action's own word like any other.
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := request.In.Header[name]; values != nil {
			out.Header[name] = values
		}
	}
}

// send makes one request. Permit is asked here and not in Dial, since a connection that is kept was dialled for another action.
func (s *session) send(r *http.Request) (response *http.Response, err error) {
	port := cmp.Or(r.URL.Port(), map[string]string{"http": "80", "https": "443"}[r.URL.Scheme])
	if err := s.permit(net.JoinHostPort(r.URL.Hostname(), port)); err != nil {
		return nil, err
	}
	r = r.WithContext(withCaller(r.Context(), s.guest))
	if r.Body != nil {
		if r.Body, err = s.bound(r.Body, r.ContentLength, "the request's body", http.StatusRequestEntityTooLarge); err != nil {
			return nil, err
		}
	}
	if response, err = s.pools.of(s.guest.Tenant).RoundTrip(r); err != nil {
		return nil, fmt.Errorf("the request to %.300s failed: %w", r.URL.Host, err)
	}
	return response, nil
}

// follow is send, and again for each redirect.
func (s *session) follow(r *http.Request) (*http.Response, error) {
	response, err := (&http.Client{Transport: roundTripper(s.send), CheckRedirect: checkRedirect}).Do(r)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err // The URL may hold a secret.
	}
	return response, err
}

// checkRedirect leaves to the guest those that would give up TLS, or drop a body that the server has not taken.
func checkRedirect(next *http.Request, earlier []*http.Request) error {
	first, last := earlier[0], earlier[len(earlier)-1]
	losesBody := (next.Method != last.Method || last.ContentLength != 0) && next.Response.StatusCode != http.StatusSeeOther
	if losesBody || next.URL.Scheme != "https" && next.URL.Scheme != last.URL.Scheme {
		return http.ErrUseLastResponse
	} else if len(earlier) > maxRedirects {
		return fmt.Errorf("the request to %.300s was redirected more than %d times", first.URL.Host, maxRedirects)
	}
	// The client would tell the next server the last URL, with any signature in it.
	if first.Header.Get("Referer") == "" {
		next.Header.Del("Referer")
	}
	return nil
}

// bound refuses a body that is said to be too long, and cuts off one that turns out so.
func (s *session) bound(body io.ReadCloser, length int64, what string, status int) (io.ReadCloser, error) {
	tooLong := statusError{status, fmt.Errorf("%s is longer than the limit of %d bytes", what, s.maxBody)}
	if length > s.maxBody {
		return body, tooLong
	}
	return &boundedBody{http.MaxBytesReader(nil, body, s.maxBody), tooLong, s.guest.Note}, nil
}

type boundedBody struct {
	io.ReadCloser
	tooLong error
	note    func(string)
}

func (b *boundedBody) Read(p []byte) (int, error) {
	size, err := b.ReadCloser.Read(p)
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		b.note(b.tooLong.Error())
		return size, b.tooLong
	}
	return size, err
}
