// Package transfer gives up HTTP requests that stall, or that trickle so slowly that they would never end.
package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

// A transfer has stalled when it moves fewer than FewBytes in one Window. The tests shorten the window.
var Window = 45 * time.Second

// FewBytes in a Window is about 3 kB a second.
const FewBytes = 128 << 10

// ErrStalled is in the chain of the error of such a transfer.
var ErrStalled = errors.New("the server is too slow or has stopped")

// Transport is Go's default one, which follows HTTPS_PROXY, HTTP_PROXY and NO_PROXY, with a watch on each request.
type Transport struct{}

// RoundTrip watches a request until the body of its response is closed.
func (Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	w := &watch{ctx: ctx, cancel: cancel}
	w.timer = time.AfterFunc(Window, func() { cancel(fmt.Errorf("%w: it moved under %d KiB in %s", ErrStalled, FewBytes>>10, Window)) })
	request = request.Clone(ctx)
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = body{request.Body, w, false}
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		defer w.end()
		return nil, w.explain(err)
	}
	response.Body = body{response.Body, w, true}
	return response, nil
}

// watch cancels one request unless its timer is put back in time.
type watch struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	moved  atomic.Int64
}

func (w *watch) explain(err error) error {
	if cause := context.Cause(w.ctx); err != nil && !errors.Is(err, io.EOF) && errors.Is(cause, ErrStalled) {
		return cause
	}
	return err
}

func (w *watch) end() {
	w.timer.Stop()
	w.cancel(nil)
}

type body struct {
	io.ReadCloser
	*watch
	isResponse bool
}

func (b body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.moved.Add(int64(n)) >= FewBytes {
		b.moved.Store(0)
		b.timer.Reset(Window)
	}
	return n, b.explain(err)
}

func (b body) Close() error {
	if b.isResponse {
		defer b.end()
	}
	return b.ReadCloser.Close()
}
