package cache

import (
	"strings"

	"ncclbuild/internal/base/files"
)

// Recall returns what Remember stored for a question, or "". A damaged memo counts as none.
func (d Dir) Recall(question ...string) string {
	path := d.Path(Memos, string(files.HashWords(question...)))
	data, _ := files.Read(path)
	sum, answer, _ := strings.Cut(string(data), "\n")
	if files.HashWords(answer) != files.Digest(sum) {
		return ""
	}
	Touch(path)
	return answer
}

// Remember stores an answer that is slow to work out. Failing to store it costs only time.
func (d Dir) Remember(answer string, question ...string) {
	if _, err := d.Make(Memos); err == nil {
		_ = files.Write(d.Path(Memos, string(files.HashWords(question...))), []byte(string(files.HashWords(answer))+"\n"+answer))
	}
}
