package selftest

import (
	"regexp"
	"slices"
	"strings"
)

// Route is how the ranks reached each other, as NCCL's log tells. A list has several entries if the ranks differ.
type Route struct {
	Transports []string `json:"transports,omitempty"` // such as P2P, SHM, NET/Socket and NET/IB/GDRDMA
	Networks   []string `json:"networks,omitempty"`   // what NCCL chose for traffic between nodes
	Plugins    []string `json:"plugins,omitempty"`    // the network plugins that it loaded, whether it chose them or not
}

var (
	transportLine = regexp.MustCompile(`(?m)NCCL INFO (?:Channel|Ring|CollNet) .* via (P2P|SHM|direct shared memory|(?:COLL)?NET/[^/\n]+).*?(/GDRDMA|/MNNVL|$)`)
	networkLine   = regexp.MustCompile(`NCCL INFO Using network (.+)`)
	pluginLine    = regexp.MustCompile(`NCCL INFO NET/Plugin ?: Loaded net plugin (.+?) \(v\d+\)`)
)

func routeIn(log string) Route {
	find := func(line *regexp.Regexp) (found []string) {
		for _, m := range line.FindAllStringSubmatch(log, -1) {
			found = append(found, strings.Join(m[1:], ""))
		}
		return found
	}
	networks := find(networkLine)
	// Some releases do not log the plugins that they load, but NCCL itself has only two networks.
	notOwn := slices.DeleteFunc(slices.Clone(networks), func(name string) bool { return name == "Socket" || name == "IB" })
	return Route{find(transportLine), networks, append(find(pluginLine), notOwn...)}
}

func (r *Route) add(other Route) {
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	*r = Route{union(r.Transports, other.Transports), union(r.Networks, other.Networks), union(r.Plugins, other.Plugins)}
}
