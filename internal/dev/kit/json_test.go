package kit

import "testing"

func TestHasField(t *testing.T) {
	const document = `{"count": 10, "key": null, "nodes": [{"up": false}], "none": []}`
	for _, c := range []struct {
		path  string
		value any
		holds bool
	}{
		{"count", 10, true}, {"count", 1, false}, {"count", "10", false}, {"count.0", 10, false},
		{"key", nil, true}, {"renamed", nil, false},
		{"nodes.0.up", false, true}, {"nodes.1.up", false, false}, {"up", false, false},
		{"none", []int{}, true}, {"none", nil, false},
	} {
		if err := HasField(document, c.path, c.value); (err == nil) != c.holds {
			t.Errorf("%s = %#v: %v", c.path, c.value, err)
		}
	}
}
