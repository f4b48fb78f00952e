package kit

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/google/go-cmp/cmp"
)

// HasField returns an error unless a JSON document has a value at a path such as "nodes.0.outcome". A field that is
// missing is an error, whatever the value.
func HasField(document, path string, want any) error {
	var got, wanted any
	if err := json.Unmarshal([]byte(document), &got); err != nil {
		return err
	}
	for step := range strings.SplitSeq(path, ".") {
		var found bool
		if got, found = child(got, step); !found {
			return fmt.Errorf("there is no field %s", path)
		}
	}
	encoded, err := json.Marshal(want)
	if err == nil {
		err = json.Unmarshal(encoded, &wanted)
	}
	if err == nil && !cmp.Equal(got, wanted) {
		err = fmt.Errorf("%s is %#v, want %s", path, got, encoded)
	}
	return err
}

func child(value any, name string) (_ any, found bool) {
	if list, isList := value.([]any); isList {
		i, err := strconv.Atoi(name)
		if err != nil || i < 0 || i >= len(list) {
			return nil, false
		}
		return list[i], true
	}
	object, _ := value.(map[string]any)
	value, found = object[name]
	return value, found
}

// Field ends the test unless standard output is JSON with that value at a path. It goes by the names that scripts see.
func (r Result) Field(path string, want any) Result {
	r.t.Helper()
	if err := HasField(r.Stdout, path, want); err != nil {
		r.t.Fatalf("%s: %v\n%s", r.Command, err, r.All())
	}
	return r
}
