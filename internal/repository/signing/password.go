package signing

import (
	"context"
	"fmt"
	"os"

	"golang.org/x/term"

	"ncclbuild/internal/base/fault"
)

// AskPassword reads the password of a secret key from the terminal, without showing it.
func AskPassword(ctx context.Context, path string) (string, error) {
	terminal := int(os.Stdin.Fd())
	before, err := term.GetState(terminal)
	if err != nil {
		return "", fault.Usage("the secret key %s has a password, and there is no terminal on which to ask for it", path).
			Fix("set %s to the password", PasswordVariable)
	}
	fmt.Fprintf(os.Stderr, "Password for %s: ", path)
	defer fmt.Fprintln(os.Stderr)
	var password []byte
	done := make(chan error, 1)
	go func() {
		var err error
		password, err = term.ReadPassword(terminal)
		done <- err
	}()
	select {
	case err := <-done:
		return string(password), err
	case <-ctx.Done():
		_ = term.Restore(terminal, before)
		return "", ctx.Err()
	}
}
