package run

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"ncclbuild/internal/base/transfer"
)

func TestADownloaderThatStallsIsToldOfAndGivenUp(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for ; r.Context().Err() == nil; time.Sleep(50 * time.Millisecond) {
			_, _ = w.Write([]byte("0"))
			w.(http.Flusher).Flush()
		}
	}))
	defer server.Close()
	transfer.Window = 300 * time.Millisecond
	for program, args := range map[string][]string{
		"git":        {"ls-remote", server.URL + "/nccl.git"},
		"micromamba": {"create", "--yes", "--no-rc", "--override-channels", "--channel", server.URL + "/channel", "--prefix", t.TempDir() + "/env", "anything"},
	} {
		t.Run(program, func(t *testing.T) {
			if _, err := exec.LookPath(program); err != nil {
				t.Skip("needs", program)
			}
			var notes strings.Builder
			_, err := Cmd{Path: program, Args: args, Env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}, Notes: &notes}.Output(t.Context())
			if !errors.Is(err, transfer.ErrStalled) || !strings.Contains(notes.String(), "very slow") {
				t.Errorf("got %v, after %q", err, &notes)
			}
		})
	}
}
