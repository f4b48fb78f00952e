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

	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/progress"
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
	silence    = time.Minute // after which a connection counts as dropped

	errRefused = errors.New("the server refuses it")
	errSilent  = errors.New("the server has stopped sending")
)

// get saves a file that has the right size and hash. It tries again after a fault that may pass.
func (from mirror) get(ctx context.Context, f recipes.File, to string, notes io.Writer) (err error) {
	name := path.Base(f.Name)
	for attempt := 1; ; attempt++ {
		if err = from.try(ctx, f, to, notes); err == nil || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
		if local, isLocal := errors.AsType[*fs.PathError](err); isLocal && local.Path == to {
			return err
		}
		if attempt == attempts || !from.isURL() || errors.Is(err, errRefused) {
			break
		}
		fmt.Fprintf(notes, "the download of %s failed (%v), so it is tried again\n", name, err)
		select {
		case <-time.After(firstPause << (attempt - 1)):
		case <-ctx.Done():
		}
	}
	remedy := fmt.Sprintf("set %s to a URL or a folder that holds %s", MirrorVariable, f.Name)
	if from.isURL() {
		remedy = "check the network and HTTPS_PROXY, or " + remedy
	}
	return fault.Unable("cannot download %s from %s: %v", name, from, err).Fix("%s", remedy)
}

func (from mirror) isURL() bool { return strings.Contains(string(from), "://") }

func (from mirror) try(ctx context.Context, f recipes.File, to string, notes io.Writer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(silence, func() { cancel(errSilent) })
	defer watchdog.Stop()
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
	arrived := &arrivals{watchdog: watchdog, bar: bar}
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

// open starts to read a file. Go's own client follows HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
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
	response, err := http.DefaultClient.Do(request)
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

// arrivals counts and shows the bytes of a download, and keeps its watchdog from ending it.
type arrivals struct {
	bytes    int64
	watchdog *time.Timer
	bar      io.Writer
}

func (a *arrivals) Write(p []byte) (int, error) {
	a.bytes += int64(len(p))
	a.watchdog.Reset(silence)
	_, _ = a.bar.Write(p) // it objects to a byte too many, which is told better later
	return len(p), nil
}
