package invoker

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"fireworks/oci"
)

// pullTime is how long the stock invoker lets a pull take.
const pullTime = 10 * time.Minute

// Pulled has the OCI images. Get asks no registry for one that it knows, and Check does.
type Pulled interface {
	Get(ctx context.Context, request oci.Request) (oci.Image, error)
	Check(ctx context.Context, request oci.Request) (changed bool, err error)
}

// imageRequest is in the name of the action's owner, or of no namespace if the operator has chosen the image.
func (j *job) imageRequest() oci.Request {
	request := oci.Request{Reference: j.spec.Kind.Image}
	if j.spec.Kind.UsersOwn {
		request.Namespace, _, _ = strings.Cut(j.Action.Path, "/")
	}
	return request
}

// findImage completes the spec of an action on an OCI image, and waits for that long if the image has to be pulled.
func (i *Invoker) findImage(ctx context.Context, j *job, patience time.Duration) error {
	if j.spec.Kind.Image == "" {
		return nil
	}
	asked, request := time.Now(), j.imageRequest()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	defer time.AfterFunc(imageLookUpTime, j.Placed).Stop()
	// A stock invoker pulls the kinds' images as it starts, and never again.
	if !j.spec.Kind.UsersOwn {
		check, _ := i.checkedImages.LoadOrStore(request, new(sync.Once))
		// It has a short time limit of its own. After a failure, Get serves what it has or says why not.
		check.(*sync.Once).Do(func() { _, _ = i.config.Pulled.Check(context.WithoutCancel(ctx), request) })
	}
	image, err := i.config.Pulled.Get(ctx, request)
	if err != nil {
		return err
	}
	// A build may hold the spec of an earlier try.
	spec := *j.spec
	spec.Image = &image
	j.spec, j.key, j.deadline = &spec, spec.Key(), j.deadline.Add(time.Since(asked))
	return nil
}

// pullPatience keeps a slow registry from making a controller take this invoker for dead.
func (i *Invoker) pullPatience(j *job) time.Duration {
	if i.config.HasController {
		return max(j.spec.Timeout(), time.Minute)
	}
	return pullTime
}

// confirmImage asks whether a user's tag has moved, as a stock invoker does for each new container. Once is enough for a job.
func (i *Invoker) confirmImage(ctx context.Context, j *job) error {
	if !j.spec.Kind.UsersOwn || j.imageConfirmed {
		return nil
	}
	j.imageConfirmed = true
	changed, err := i.config.Pulled.Check(ctx, j.imageRequest())
	if err == nil && !changed {
		// Another activation may have found out first.
		known := j.spec.Image.Digest
		err = i.findImage(ctx, j, i.pullPatience(j))
		changed = j.spec.Image.Digest != known
	}
	if err == nil && changed {
		return errors.Join(errStartAgain, errors.New("the image's tag has moved"))
	}
	return err
}
