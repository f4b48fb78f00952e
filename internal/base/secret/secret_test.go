package secret

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestSecretsAreHiddenInEveryForm(t *testing.T) {
	for _, address := range []string{
		"https://bob:SECRET@host/x.git", "HTTPS://SECRET@host.example/x", "https://bob:ab/SECRET@127.0.0.1:1/x.git",
		"https://bob:12/SECRET@host/x", "https://ab/SECRET@host/x", "https://bob:a@SECRET@host/x", "https://bob:a?SECRET#b@host/x",
		"https://bob:my SECRET@host/x", `https://bob:a"SECRET'@host/x`, "/work/https:/bob:SECRET@host/x.lock",
		"https://host.example/x?private_token=SECRET", "https://host/x?a=1&X-Amz-Signature=SECRET&b=2", "https://host:1/x?me=a@b&t=SECRET",
		"https://host.example/x#access_token=SECRET", "https://conda.example/t/ab-SECRET/channel", "bob:SECRET@host.example:x.git",
		"MODEL_PATH=bob:SECRET@host.example:/m",
		"https://one.example/a,https://bob:SECRET@two.example/b", "oci+http://bob:SECRET@host/x", "/work/https:/host.example/x?t=SECRET",
	} {
		var written strings.Builder
		fmt.Fprintf(NewWriter(&written), "cannot reach %s: see %[1]q\n", address)
		if got := written.String(); strings.Contains(got, "SECRET") || !strings.HasPrefix(got, "cannot reach ") {
			t.Errorf("%s gives %s", address, got)
		}
		encoded, _ := json.Marshal([]string{address, "me@example.com"})
		var decoded []string
		err := json.Unmarshal(RedactJSON(encoded), &decoded)
		if err != nil || strings.Contains(decoded[0], "SECRET") || decoded[1] != "me@example.com" {
			t.Errorf("%s gives the JSON %q, %v", address, decoded, err)
		}
	}
}

func TestOtherTextIsKept(t *testing.T) {
	for _, text := range []string{
		"https://github.com/NVIDIA/nccl.git", "git@host:nccl.git", "file:///home/me@corp/nccl?", "https://host.example/@scope/x",
		"export PATH=/opt/git:/home/me@corp/bin", "oci://127.0.0.1:5000/nccl: ask me@example.com", "undefined: ns::f@GLIBC_2.14: why?",
		"https://conda.example/a.conda#0123abcd", "https://***@host/x?***",
		"export LD_LIBRARY_PATH=lib:build/lib:/home/me@corp.example/lib", "LD_PRELOAD='a.so:lib/me@corp/b.so'",
	} {
		if got := Redact(text); got != text {
			t.Errorf("%s becomes %s", text, got)
		}
	}
}
