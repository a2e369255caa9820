package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"fireworks/oci/internal/fault"
)

func has[T error](err error) bool {
	_, ok := errors.AsType[T](err)
	return ok
}

// explain replaces the library's error, whose text may quote a response or a signed URL. The library tries HTTPS and HTTP
// on some hosts and reports both failures, so the more telling causes come first.
func (r *Repository) explain(err error) error {
	r.client.forget(r)
	if known, ok := errors.AsType[*fault.Fault](err); ok {
		return known
	}
	host := r.name.RegistryStr()
	answer, answered := errors.AsType[*transport.Error](err)
	timeout, _ := errors.AsType[net.Error](err)
	switch {
	case has[*tls.CertificateVerificationError](err):
		return fault.Registry("The certificate of %s is out of date, for another name, or from an authority that neither the system nor --registry-ca-file has.", host)
	case answered:
		return r.explainStatus(answer.StatusCode)
	case errors.Is(err, context.DeadlineExceeded) || timeout != nil && timeout.Timeout():
		return fault.Registry("The registry %s cannot be reached: it did not answer in time.", host)
	case has[*net.DNSError](err):
		return fault.Registry("The registry %s cannot be reached: its name, or that of a host it refers to, was not found.", host)
	case has[*net.OpError](err) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return fault.Registry("The registry %s cannot be reached: the connection was refused or lost.", host)
	case errors.Is(err, errPlainHTTP) || errors.Is(err, http.ErrSchemeMismatch) || has[tls.RecordHeaderError](err):
		return fault.New("The registry %s uses plain HTTP, which is only for one on loopback that --allow-registry lists.", host)
	case strings.Contains(err.Error(), "private/link-local") || strings.Contains(err.Error(), "private or link-local"):
		// The library refuses these before the guard is asked, and gives the error no type.
		return fault.New("The registry %s refers to a private IP address, and must instead use a host name that --allow-registry lists.", host)
	}
	return fault.Registry("The registry %s gave an answer that is not valid, or does not match its digest.", host)
}

func (r *Repository) explainStatus(status int) error {
	host := r.name.RegistryStr()
	denied := status == http.StatusUnauthorized || status == http.StatusForbidden
	switch {
	case status == http.StatusNotFound:
		return fault.Registry("The registry %s has no such image.", host)
	case denied && r.login == authn.AuthConfig{}:
		return fault.Registry("The registry %s has no such image or wants a login, and --registry-auth has none for this namespace.", host)
	case denied:
		return fault.Registry("The registry %s refused the login, or has no such image for it.", host)
	case status == http.StatusTooManyRequests:
		return fault.Registry("The registry %s refuses more pulls for now, because of its rate limit.", host)
	}
	return fault.Registry("The registry %s failed with HTTP status %d.", host, status)
}
