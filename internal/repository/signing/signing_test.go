package signing_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"ncclbuild/internal/dev/kit"
	"ncclbuild/internal/repository/signing"
)

// The sample of version 1 was made by the minisign program. It is never changed.
func TestVerify(t *testing.T) {
	keys := signing.Keys{Trusted: kit.Must(signing.ReadPublic("testdata/key.pub"))(t)}
	sample := string(kit.Must(os.ReadFile("testdata/signature-1.minisig"))(t))
	const name, content = "artifact-sample", "content\n"
	for _, c := range []struct{ name, content, signature, refusal string }{
		{name, content, sample, ""},
		{signing.AnyName, content, sample, ""},
		{name, content, "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"), ""},
		{"artifact-other", content, sample, "another name"},
		{"artifact-other", content, strings.Replace(sample, name, "artifact-other", 1), "has changed"},
		{name, "other\n", sample, "has changed"},
		{name, content, sample[:100], "malformed"},
		{name, content, "", "malformed"},
	} {
		_, err := keys.Verify(c.name, strings.NewReader(c.content), []signing.Signature{[]byte(c.signature)})
		if c.refusal == "" && err != nil || c.refusal != "" && (!errors.Is(err, signing.ErrUntrusted) || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%q, %q, %q: %v", c.name, c.content, c.signature, err)
		}
	}
}
