package rig

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// S3Address takes User and Password as its keys.
const S3Address = ServiceIP + ":9000"

// StartS3 starts a real S3 server from a conda prefix, and returns a client for it too.
func StartS3(prefix, dir string) (*Service, *minio.Client, error) {
	client, err := minio.New(S3Address, &minio.Options{Creds: credentials.NewStaticV4(User, Password, ""), MaxRetries: 1})
	if err != nil {
		return nil, nil, err
	}
	s := &Service{
		name: "S3", log: filepath.Join(dir, "s3.log"),
		command: func() *exec.Cmd {
			cmd := exec.Command(filepath.Join(prefix, "bin/minio"), "server", "--address", S3Address, filepath.Join(dir, "s3"))
			cmd.Env = append(os.Environ(), "HOME="+dir, "MINIO_ROOT_USER="+User, "MINIO_ROOT_PASSWORD="+Password, "MINIO_UPDATE=off", "MINIO_BROWSER=off")
			return cmd
		},
		answers: func(ctx context.Context) error {
			_, err := client.ListBuckets(ctx)
			return err
		},
	}
	return s, client, s.Start()
}
