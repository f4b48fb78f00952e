package quick

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"syscall"
	"testing"

	"ncclbuild/internal/dev/kit"
)

// wantJSONFailure checks that the whole of standard output is one object with an error, and that nothing else is printed.
func wantJSONFailure(t *testing.T, r kit.Result, status int, message string) {
	t.Helper()
	got := kit.JSON[failure](r.Want(status)).Error
	if !strings.Contains(got.Message, message) || got.Fix == "" || r.Stderr != "" {
		t.Errorf("want %q as JSON alone, and got:\n%s", message, r.All())
	}
}

func TestEveryFailureCanBeJSON(t *testing.T) {
	s := kit.NewShell(t)
	for line, message := range map[string]string{
		"": "no command was given", "nosuch": "no command", "help nosuch": "no command", "--help nosuch": "no command",
		"-arch=70 build": "must come first", "build -nosuch": "no option", "build -jobs=0": "-jobs is",
	} {
		words := strings.Fields(line)
		wantJSONFailure(t, s.With("NCCLBUILD_JSON=Yes").Run(words...), 2, message)
		for _, spelling := range []string{"-json", "--JSON=on", "–json=1"} {
			wantJSONFailure(t, s.Run(append(words, spelling)...), 2, message)
			wantJSONFailure(t, s.Run(append([]string{spelling}, words...)...), 2, message)
		}
	}
	for _, variable := range []string{"NCCLBUILD_OFFLINE", "NCCLBUILD_CATALOG", "MAX_JOBS"} {
		wantJSONFailure(t, s.With(variable+"=nonsense").Run("plan", "-json"), 2, variable)
	}
	s.With("NCCLBUILD_JSON=1").Run("nosuch", "-json=false").Want(2, "error: ").Without("{")
	s.Run("-json", "gencode", "-arch=70", "-cuda=12.6").Want(0).Field("gencode", "-gencode=arch=compute_70,code=sm_70")
}

// interruptExplain sends a signal to a program that runs explain, once that is waiting for its log.
func interruptExplain(s *kit.Shell, signal os.Signal, program, command string) {
	pipe := s.Path(program + signal.String())
	kit.Check(s.T, syscall.Mkfifo(pipe, 0o600))
	var stdout bytes.Buffer
	cmd := s.Command(program, command, "-json", "-log="+pipe)
	cmd.Stdout = &stdout
	kit.Check(s.T, cmd.Start())
	writer := kit.Must(os.OpenFile(pipe, os.O_WRONLY, 0))(s.T) // returns when explain has opened the other end
	defer writer.Close()
	kit.Check(s.T, cmd.Process.Signal(signal))
	_ = cmd.Wait()
	var got failure
	if err := json.Unmarshal(stdout.Bytes(), &got); err != nil || cmd.ProcessState.ExitCode() != 1 || got.Error.Message != "interrupted" {
		s.T.Errorf("%s after %v: %v, %v\n%s", program, signal, cmd.ProcessState, err, &stdout)
	}
}

func TestAnInterruptIsJSON(t *testing.T) {
	interruptExplain(kit.NewShell(t), syscall.SIGINT, "ncclbuild", "explain")
	interruptExplain(kit.NewShell(t), syscall.SIGTERM, "ncclbuild", "explain")
}
