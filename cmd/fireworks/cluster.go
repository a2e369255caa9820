package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"fireworks/cmd/internal/cli"
	"fireworks/cmd/internal/platform"
	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/invoker/openwhisk"
)

// databaseSettings say how to read what an OpenWhisk cluster has stored, and what its API says.
type databaseSettings struct {
	apiHost, apiCAFile string
	config             openwhisk.DatabaseConfig
	caFile, s3CAFile   string
	aes128, aes256     string
}

func (d *databaseSettings) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&d.apiHost, "api-host", "", "`URL` of the cluster's API, for actions that call it and for its list of kinds")
	flags.StringVar(&d.apiCAFile, "api-ca-file", "", "PEM `file` of the authorities that sign its certificate (default: the system's)")
	flags.StringVar(&d.config.URL, "couchdb-url", "http://127.0.0.1:5984", "OpenWhisk's CouchDB")
	flags.StringVar(&d.config.User, "couchdb-user", "", "user for CouchDB")
	flags.StringVar(&d.config.Password, "couchdb-password", "", "its password; set FIREWORKS_COUCHDB_PASSWORD to keep it off the command line")
	flags.StringVar(&d.caFile, "couchdb-ca-file", "", "PEM `file` of the authorities that sign CouchDB's certificate (default: the system's)")
	flags.StringVar(&d.config.Actions, "db-actions", "test_whisks", "database of actions")
	flags.StringVar(&d.config.Activations, "db-activations", "test_activations", "database of activation records")
	flags.StringVar(&d.config.Subjects, "db-subjects", "test_subjects", "database of subjects")
	flags.StringVar(&d.config.S3.Bucket, "s3-bucket", "", "bucket of the controllers' S3 attachment store; its keys come from AWS's usual variables, file or role")
	flags.StringVar(&d.config.S3.Prefix, "s3-prefix", "", "their prefix within it")
	flags.StringVar(&d.config.S3.URL, "s3-url", "", "`URL` of an S3 server that is not Amazon's")
	flags.StringVar(&d.config.S3.Region, "s3-region", "", "the bucket's region (default: ask the server)")
	flags.StringVar(&d.s3CAFile, "s3-ca-file", "", "PEM `file` of the authorities that sign that server's certificate (default: the system's)")
	flags.StringVar(&d.aes128, "aes-128-key", "", "the controllers' key for parameters stored as aes-128, in base64")
	flags.StringVar(&d.aes256, "aes-256-key", "", "the controllers' key for parameters stored as aes-256, in base64")
}

func (d *databaseSettings) open(ctx context.Context) (*openwhisk.Database, openwhisk.Keys, error) {
	keys, err := openwhisk.NewKeys(d.aes128, d.aes256)
	if err != nil {
		return nil, nil, err
	}
	if d.config.TLS, err = cli.Trusting("--couchdb-ca-file", d.caFile); err != nil {
		return nil, nil, err
	}
	if d.config.S3.TLS, err = cli.Trusting("--s3-ca-file", d.s3CAFile); err != nil {
		return nil, nil, err
	}
	database, err := openwhisk.OpenDatabase(ctx, d.config)
	return database, keys, err
}

// A clusterAPI is the way to --api-host.
type clusterAPI struct {
	url       *url.URL
	transport *http.Transport
}

// api returns nil without --api-host.
func (d *databaseSettings) api() (*clusterAPI, error) {
	if d.apiHost == "" {
		return nil, nil
	}
	target, err := url.Parse(strings.TrimSpace(d.apiHost))
	if err != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https" {
		return nil, errors.New("--api-host must be a URL such as http://nginx.openwhisk:80")
	}
	trust, err := cli.Trusting("--api-ca-file", d.apiCAFile)
	return &clusterAPI{target, &http.Transport{TLSClientConfig: trust, MaxIdleConnsPerHost: 64, IdleConnTimeout: 30 * time.Second}}, err
}

func (a *clusterAPI) manifest(ctx context.Context) (kinds.Manifest, error) {
	return openwhisk.ReadManifest(ctx, &http.Client{Transport: a.transport}, a.url.JoinPath("/").String())
}

func (a *clusterAPI) highestLimits(ctx context.Context) (whisk.Limits, error) {
	return openwhisk.ReadHighestLimits(ctx, &http.Client{Transport: a.transport}, a.url.JoinPath("/").String())
}

// unsupportedStores is always printed, since neither CouchDB nor the API shows which stores the controllers use.
const unsupportedStores = "note  fireworks cannot serve a cluster that keeps activations in Elasticsearch, logs in a log store (Elasticsearch, Splunk or a log driver), " +
	"or anything in MongoDB or CosmosDB; check the controllers' settings"

// surveyCluster is `doctor --cluster`.
func surveyCluster(ctx context.Context, d *databaseSettings, s *platform.Settings) error {
	api, err := d.api()
	if err != nil {
		return err
	}
	if api != nil && !s.HasManifest() {
		// The invoker would go on without it too.
		manifest, err := api.manifest(ctx)
		if err != nil {
			fmt.Printf("warn  %s\n", cli.Cell(err.Error()))
		}
		s.DefaultManifest(func() (kinds.Manifest, error) { return manifest, err })
	}
	table, tableErr := s.Kinds()
	database, keys, err := d.open(ctx)
	if err := errors.Join(tableErr, err); err != nil {
		return err
	}
	total, failed, moved := 0, 0, map[string]int{}
	if err := database.Survey(ctx, table, s.MaxCPUs(), keys, func(f openwhisk.Finding) {
		if total++; f.Problem != nil {
			failed++
			fmt.Printf("FAIL  %q (%q): %s\n", f.Action, f.Kind, strings.ReplaceAll(f.Problem.Error(), "\n", "; "))
		} else if f.RunsAs.Image != "" {
			moved[f.Kind+" would run on the image "+cli.Printable(f.RunsAs.Image)]++
		} else if f.RunsAs.Name != f.Kind {
			moved[f.Kind+" would run as "+f.RunsAs.Name]++
		}
	}); err != nil {
		return fmt.Errorf("list the stored actions: %w", err)
	}
	for _, change := range slices.Sorted(maps.Keys(moved)) {
		fmt.Printf("note  %s: %d\n", change, moved[change])
	}
	fmt.Println(unsupportedStores)
	fmt.Printf("%d of %d stored actions cannot run on fireworks\n", failed, total)
	if failed > 0 {
		return cli.ErrReported
	}
	return nil
}
