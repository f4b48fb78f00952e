// Package memo remembers the answers of a pure function.
package memo

import "sync"

// Table holds answers by their questions. Its zero value is empty, and it is safe for concurrent use.
type Table[Question comparable, Answer any] struct {
	mutex   sync.Mutex
	answers map[Question]Answer
}

// Get returns the answer to a question, which it works out only the first time.
func (t *Table[Question, Answer]) Get(question Question, workOut func() Answer) Answer {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	answer, known := t.answers[question]
	if !known {
		if t.answers == nil {
			t.answers = map[Question]Answer{}
		}
		answer = workOut()
		t.answers[question] = answer
	}
	return answer
}
