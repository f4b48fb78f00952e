package tasks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/internal/base/run"
)

// Each of these runs one level of tests and no other. The opening comment of test/real says what belongs in each.

// Test runs the tests that need no real parts, and the first level of the real ones.
func Test(ctx context.Context, pattern string) error {
	return besideRealTests(ctx, "test", pattern, func() error { return goTest(ctx, pattern, "./...") })
}

// CI runs the level that CI runs after Test, and the tests of the concurrent packages with the race detector.
func CI(ctx context.Context, pattern string) error {
	concurrent, err := concurrentPackages(ctx)
	if err != nil {
		return err
	}
	return besideRealTests(ctx, "dev:ci", pattern, func() error { return goTest(ctx, pattern, append([]string{"-race"}, concurrent...)...) })
}

// Slow runs the level that is too long for CI, and more rounds of two random tests.
func Slow(ctx context.Context, pattern string) error {
	return besideRealTests(ctx, "dev:slow", pattern, func() error {
		return errors.Join(goTest(ctx, pattern, "-v", "./internal/system/loader", "-layouts=500"), goTest(ctx, pattern, "-v", "./internal/install", "-kills=100"))
	})
}

// besideRealTests runs the real tests of a level and some others side by side, because each set often leaves a core idle.
func besideRealTests(ctx context.Context, level, pattern string, others func() error) error {
	done := make(chan error, 1)
	go func() { done <- others() }()
	// Verbose, so that whatever is skipped is seen to be. Tests that wait for downloads and servers run beside those that compile.
	err := show(ctx, []string{"NCCLBUILD_TEST=" + level}, "go", "test", "-v", "-count=1", "-parallel=3", "-timeout=4h", "-run", pattern, "./test/real")
	if other := <-done; other != nil {
		err = errors.Join(err, fmt.Errorf("a test outside test/real failed; look for FAIL above: %w", other))
	}
	return err
}

// goTest runs tests that need no real parts.
func goTest(ctx context.Context, pattern string, args ...string) error {
	return show(ctx, []string{"NCCLBUILD_TEST="}, "go", append([]string{"test", "-timeout=1h", "-run", pattern}, args...)...)
}

var concurrency = regexp.MustCompile(`(?m)^\s*go [\w.]+\(|"(golang.org/x/)?sync[/"]`)

// concurrentPackages returns the folders of the packages whose own code starts a goroutine or imports a sync package.
// The race detector makes a test several times slower, and has nothing to find in the others.
func concurrentPackages(ctx context.Context) (dirs []string, _ error) {
	list, err := run.Command("go", "list", "-f", `{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}`, "./...").Output(ctx)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(list.Stdout) {
		path := strings.TrimSuffix(line, "\n")
		source, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if concurrency.Match(source) {
			dirs = append(dirs, filepath.Dir(path))
		}
	}
	return slices.Compact(dirs), nil
}
