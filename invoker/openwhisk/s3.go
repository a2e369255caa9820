package openwhisk

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// S3Config says where controllers keep actions' code, if they have an S3 attachment store.
type S3Config struct {
	// Bucket is empty if they have none.
	Bucket, Prefix, URL, Region string
	TLS                         *tls.Config
}

// A bucket is that store.
type bucket struct {
	config S3Config
	client *minio.Client
}

// openBucket returns nil without one. It finds credentials as OpenWhisk does: in AWS's variables, its file, or the machine's role.
func openBucket(config S3Config) (*bucket, error) {
	if config.Bucket = strings.TrimSpace(config.Bucket); config.Bucket == "" {
		return nil, nil
	}
	base, err := url.Parse(cmp.Or(strings.TrimSpace(config.URL), "https://s3.amazonaws.com"))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("--s3-url must be a URL such as http://minio:9000")
	}
	client, err := minio.New(base.Host, &minio.Options{
		Creds:  credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}, &credentials.IAM{}}),
		Secure: base.Scheme == "https", Region: config.Region, MaxRetries: 1,
		Transport: &http.Transport{TLSClientConfig: config.TLS, Proxy: http.ProxyFromEnvironment, DisableCompression: true},
	})
	if err != nil {
		return nil, fmt.Errorf("--s3-url: %w", err)
	}
	return &bucket{config, client}, nil
}

// get returns an attachment's content. S3's refusal is a statusError.
func (b *bucket) get(ctx context.Context, id, name string) (io.ReadCloser, error) {
	key := "whiskentity/" + id + "/" + name
	if b.config.Prefix != "" {
		key = b.config.Prefix + "/" + key
	}
	body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.config.Bucket, key, minio.GetObjectOptions{})
	refused := minio.ToErrorResponse(err)
	if refused.Code == minio.NoSuchBucket {
		// It would otherwise pass for a deleted action.
		refused.StatusCode = http.StatusBadRequest
	}
	if refused.StatusCode != 0 {
		err = &statusError{server: "S3", status: refused.StatusCode, Name: refused.Code}
	}
	return body, err
}
