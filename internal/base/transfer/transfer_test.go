package transfer

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestOnlyAStalledTransferIsGivenUp(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/quick" {
			_, _ = w.Write(make([]byte, 3*FewBytes))
			return
		}
		for ; r.Context().Err() == nil; time.Sleep(time.Millisecond) {
			if r.URL.Path == "/trickles" {
				_, _ = w.Write([]byte{0})
				w.(http.Flusher).Flush()
			}
		}
	}))
	defer server.Close()
	for path, want := range map[string]error{"/quick": nil, "/trickles": ErrStalled, "/silent": ErrStalled} {
		if Window = 50 * time.Millisecond; want == nil {
			Window = time.Hour
		}
		response, err := (&http.Client{Transport: Transport{}}).Get(server.URL + path)
		if err == nil {
			_, err = io.Copy(io.Discard, response.Body)
			response.Body.Close()
		}
		if !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", path, err, want)
		}
	}
}
