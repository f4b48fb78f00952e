package cli

import (
	"context"
	"encoding/json"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ncclbuild/internal/base/fault"
)

type number struct{ Number float64 }

func (number) WriteText(io.Writer) {}

// tool has two commands, which share a colour.
func tool(run func(context.Context, *Call) (Output, error)) *Program {
	both := []string{"paint", "dye"}
	asJSON := &Option{Name: "json", Commands: both, Meaning: "print JSON", Variable: "TOOL_JSON"}
	return New(Program{
		Name: "tool", Namespace: "tool", JSON: asJSON, Groups: []Group{{"every command", both}},
		Commands: []*Command{{Name: "paint", Summary: "paints", Run: run, Main: []string{"colour"}}, {Name: "dye", Summary: "dyes"}},
		Options: []*Option{asJSON, {
			Name: "colour", Kind: Keyword, Argument: "NAME", Commands: both, Meaning: "the colour", Variable: "TOOL_COLOUR",
			In: map[string]Wording{"dye": {ByDefault: "indigo"}},
		}},
	})
}

func TestABugIsStillOneJSONObject(t *testing.T) {
	stdout, stderr := os.Stdout, os.Stderr
	for want, run := range map[string]func(context.Context, *Call) (Output, error){
		"a bug in its own code: oops": func(context.Context, *Call) (Output, error) { panic("oops") },
		"cannot write the result":     func(context.Context, *Call) (Output, error) { return number{math.NaN()}, nil },
	} {
		dir := t.TempDir()
		os.Stdout, _ = os.Create(filepath.Join(dir, "out"))
		os.Stderr, _ = os.Create(filepath.Join(dir, "notes"))
		status := tool(run).Main([]string{"paint", "-json"})
		os.Stdout, os.Stderr = stdout, stderr

		var got struct{ Error Failure }
		printed, _ := os.ReadFile(filepath.Join(dir, "out"))
		if err := json.Unmarshal(printed, &got); err != nil || status != int(fault.StatusFailed) || !strings.Contains(got.Error.Message, want) || got.Error.Fix == "" {
			t.Errorf("status %d and %+v, %v; want %q", status, got, err, want)
		}
	}
}

func TestHelpShowsTheMainOptionsFirst(t *testing.T) {
	var help strings.Builder
	tool(nil).Commands[0].WriteHelp(&help)
	if main, more, _ := strings.Cut(help.String(), "More options"); !strings.Contains(main, "-colour") || !strings.Contains(more, "-json") {
		t.Error(&help)
	}
}

func TestTheReferenceStatesASharedOptionOnce(t *testing.T) {
	page := string(tool(nil).Reference(""))
	if strings.Count(page, "The colour.") != 1 || strings.Count(page, "`-json`") != 1 || !strings.Contains(page, "| as above | indigo |") {
		t.Error(page)
	}
}
