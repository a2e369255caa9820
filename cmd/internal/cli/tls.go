package cli

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// Trusting returns a client's TLS settings with the authorities in a file, or with the system's if none is named.
func Trusting(flag, caFile string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if caFile == "" {
		return config, nil
	}
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s: %s holds no certificate in PEM form", flag, caFile)
	}
	return config, nil
}

// Identifying is Trusting with a client's certificate, if there is one. The three flags' names start with prefix.
func Identifying(prefix, caFile, certFile, keyFile string) (*tls.Config, error) {
	config, err := Trusting(prefix+"-ca-file", caFile)
	if err != nil || certFile+keyFile == "" {
		return config, err
	}
	certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("%[1]s-cert-file and %[1]s-key-file: %[2]w", prefix, err)
	}
	config.Certificates = []tls.Certificate{certificate}
	return config, nil
}
