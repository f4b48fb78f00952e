package toolchain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/progress"
	"ncclbuild/internal/base/transfer"
	"ncclbuild/recipes"
)

// MirrorVariable names a URL or a folder that stands for NVIDIA's archive server.
const MirrorVariable = "NCCLBUILD_CUDA_MIRROR"

const nvidiaServer = "https://developer.download.nvidia.com/compute/cuda/redist"

// mirror is the URL or the folder below which NVIDIA's archives lie.
type mirror string

func (m Machine) mirror() mirror {
	place := cmp.Or(strings.TrimSpace(m.Env.Get(MirrorVariable)), nvidiaServer)
	if expanded, err := m.Env.ExpandHome(place); err == nil {
		place = expanded
	}
	return mirror(strings.TrimPrefix(place, "file://"))
}

const attempts = 4

var (
	firstPause = time.Second // between attempts; it doubles each time

	errRefused = errors.New("the server refuses it")
)

// get saves a file that has the right size and hash. It tries again after a fault that may pass.
func (from mirror) get(ctx context.Context, f recipes.File, to string, notes io.Writer) (err error) {
	name := path.Base(f.Name)
	tried, pauses := 0, &backoff.ExponentialBackOff{InitialInterval: firstPause, Multiplier: 2, MaxInterval: time.Minute}
	isLocal := func(err error) bool {
		local, isPath := errors.AsType[*fs.PathError](err)
		return isPath && local.Path == to
	}
	_, err = backoff.Retry(ctx, func() (struct{}, error) {
		err := from.try(ctx, f, to, notes)
		if tried++; isLocal(err) || !from.isURL() || errors.Is(err, errRefused) || tried > 1 && errors.Is(err, transfer.ErrStalled) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(attempts), backoff.WithMaxElapsedTime(0), backoff.WithNotify(func(err error, _ time.Duration) {
		fmt.Fprintf(notes, "the download of %s failed (%v), so it is tried again\n", name, err)
	}))
	if err == nil || ctx.Err() != nil || isLocal(err) {
		return cmp.Or(ctx.Err(), err)
	}
	remedy := fmt.Sprintf("set %s to a URL or a folder that holds %s", MirrorVariable, f.Name)
	if from.isURL() {
		remedy = "check the network and HTTPS_PROXY, or " + remedy
	}
	return fault.Unable("cannot download %s from %s: %v", name, from, err).Fix("%s", remedy)
}

func (from mirror) isURL() bool { return strings.Contains(string(from), "://") }

func (from mirror) try(ctx context.Context, f recipes.File, to string, notes io.Writer) error {
	content, err := from.open(ctx, f.Name)
	if err != nil {
		return err
	}
	defer content.Close()
	saved, err := os.Create(to)
	if err != nil {
		return err
	}
	bar := progress.NewTransfer(notes, path.Base(f.Name), f.Size)
	arrived := &arrivals{bar: bar}
	sum, err := files.HashReader(io.TeeReader(io.LimitReader(content, f.Size+1), io.MultiWriter(saved, arrived)))
	_ = bar.Clear()
	switch err := cmp.Or(err, saved.Close()); {
	case err != nil:
		_ = saved.Close()
		return err
	case arrived.bytes != f.Size:
		return fmt.Errorf("it does not have the pinned size of %d bytes", f.Size)
	case sum != f.SHA256:
		return fmt.Errorf("it has the SHA-256 %s, and the pinned one is %s", sum, f.SHA256)
	}
	return nil
}

// open starts to read a file.
func (from mirror) open(ctx context.Context, name string) (io.ReadCloser, error) {
	if !from.isURL() {
		return os.Open(filepath.Join(string(from), name))
	}
	address, err := url.JoinPath(string(from), name)
	if err != nil {
		return nil, fmt.Errorf("%w: its address is not a URL", errRefused)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Client{Transport: transfer.Transport{}}).Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	_ = response.Body.Close()
	if response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusTooManyRequests {
		return nil, errors.New(response.Status)
	}
	return nil, fmt.Errorf("%w: %s", errRefused, response.Status)
}

// arrivals counts and shows the bytes of a download.
type arrivals struct {
	bytes int64
	bar   io.Writer
}

func (a *arrivals) Write(p []byte) (int, error) {
	a.bytes += int64(len(p))
	_, _ = a.bar.Write(p) // it objects to a byte too many, which is told better later
	return len(p), nil
}
