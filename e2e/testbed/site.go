package testbed

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"time"
)

// A Site is an HTTPS server at PublicIP.
type Site struct {
	*httptest.Server
	Port string
	// Certificate is in PEM. It is its own authority, for PublicName and the names under it.
	Certificate string
}

// ServeSite starts one, which its caller closes.
func (w *World) ServeSite(handler http.Handler) (*Site, error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		DNSNames: []string{PublicName, "*." + PublicName}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	template.Subject.CommonName = PublicName
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		return nil, err
	}
	server := &httptest.Server{
		Config: &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)},
		TLS:    &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}},
	}
	if err := w.Outside(func() (err error) { server.Listener, err = net.Listen("tcp4", PublicIP+":0"); return err }); err != nil {
		return nil, err
	}
	server.StartTLS()
	_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	return &Site{server, port, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))}, nil
}
