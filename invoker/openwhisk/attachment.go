package openwhisk

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"time"

	"fireworks/internal/files"
	"fireworks/internal/whisk"
)

// inS3 starts the name of an attachment that is there.
const inS3 = "s3:"

var (
	errCodeTooLarge = &refusal{whisk.DeveloperError, fmt.Sprintf("The action's code is larger than the limit of %d MB.", whisk.HighestMaxCode>>20)}
	errNoBucket     = &refusal{whisk.DeveloperError, "The action's code is in the store 's3', and this invoker has no --s3-bucket."}
)

// openAttachment returns the content, from the store that it is in.
func (d *Database) openAttachment(ctx context.Context, doc *document, name string) (io.ReadCloser, error) {
	switch key, external := strings.CutPrefix(name, inS3); {
	case !external:
		return d.begin(ctx, http.MethodGet, path(d.config.Actions, doc.ID, name)+"?rev="+url.QueryEscape(doc.Rev), nil)
	case d.bucket == nil:
		return nil, errNoBucket
	default:
		return d.bucket.get(ctx, doc.ID, key)
	}
}

// attachment fetches an action's code. Large code goes to a file without a name in dir.
func (d *Database) attachment(ctx context.Context, doc *document, name, dir string) (code whisk.Code, err error) {
	var stored struct{ Length int64 }
	_ = json.Unmarshal(doc.Exec.Code, &stored) // Documents of older releases do not tell.
	if stored.Length > whisk.HighestMaxCode {
		return code, errCodeTooLarge
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTime+time.Duration(max(0, stored.Length)>>20)*time.Second)
	defer cancel()
	retry(ctx, func() bool {
		var body io.ReadCloser
		if body, err = d.openAttachment(ctx, doc, name); err == nil {
			defer body.Close()
			code, err = readCode(body, doc.Exec.Binary, dir)
		}
		_, disk := errors.AsType[*fs.PathError](err)
		_, refused := errors.AsType[*refusal](err)
		return isVerdict(err) || disk || refused
	})
	if statusOf(err) == http.StatusNotFound {
		err = errNoAttachment
	}
	return code, err
}

func readCode(body io.Reader, binary bool, dir string) (whisk.Code, error) {
	head, err := io.ReadAll(io.LimitReader(body, whisk.MaxCodeOnHeap+1))
	if err != nil || len(head) <= whisk.MaxCodeOnHeap {
		return whisk.NewCode(head, binary), err
	}
	// A file that the catalog has let go of holds its room on the disk until it is collected.
	runtime.GC()
	file, err := files.Unnamed(dir)
	if err != nil {
		return whisk.Code{}, err
	}
	// The file's own ReadFrom would pass off an error of the network as its own.
	size, err := io.Copy(struct{ io.Writer }{file}, io.LimitReader(io.MultiReader(bytes.NewReader(head), body), whisk.HighestMaxCode+1))
	if size > whisk.HighestMaxCode {
		err = errCodeTooLarge
	}
	if err != nil {
		return whisk.Code{}, errors.Join(err, file.Close())
	}
	return whisk.CodeIn(io.NewSectionReader(file, 0, size), binary)
}
