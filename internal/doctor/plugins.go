package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/files"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/system/elfx"
	"ncclbuild/internal/system/loader"
)

// NCCL opens a network plugin, such as AWS's for EFA, when its first communicator is made. If that fails, it goes on without a word, over
// its own InfiniBand or sockets.

// Plugin is a network plugin that NCCL would open.
type Plugin struct {
	Path  string `json:"path"`
	Loads bool   `json:"loads"`
	// Interface is the newest version of NCCL's interface for plugins that both have.
	Interface string `json:"interface,omitempty"`
}

const pluginVariable, interfacePrefix = "NCCL_NET_PLUGIN", "ncclNetPlugin_v"

var pluginSetting = regexp.MustCompile(`(?m)^` + pluginVariable + `=(.*)$`)

// askedPlugin returns the value of the variable, which NCCL also takes from its own files of settings.
func (x *exam) askedPlugin() (value, where string) {
	env := x.machine.Env
	if value, isSet := env.Lookup(pluginVariable); isSet {
		return value, pluginVariable
	}
	for _, path := range []string{cmp.Or(env.Get("NCCL_CONF_FILE"), env.Get("HOME")+"/.nccl.conf"), filepath.Join(cmp.Or(x.machine.Root, "/"), "etc/nccl.conf")} {
		data, _ := files.Read(path)
		if m := pluginSetting.FindStringSubmatch(text.Decode(data)); m != nil {
			return m[1], pluginVariable + " in " + path
		}
	}
	return "", ""
}

// pluginNames returns the names that a release tries for each plugin that is asked for, in order.
func pluginNames(asked string, release dotted.Version) (plugins [][]string) {
	if asked == "" {
		return [][]string{{"libnccl-net.so"}}
	}
	words := []string{asked}
	if !release.Satisfies("< 2.27") {
		words = strings.Split(asked, ",")
	}
	for _, word := range words {
		names := []string{word, "libnccl-net-" + word + ".so"}
		if release.Satisfies("< 2.21") {
			names = names[1:]
		}
		plugins = append(plugins, names)
	}
	return plugins
}

func (x *exam) checkNetworkPlugin() {
	i := slices.IndexFunc(x.loads, func(l *load) bool { return l.nccl() != nil })
	if i < 0 {
		return
	}
	l := x.loads[i]
	asked, where := x.askedPlugin()
	if strings.EqualFold(asked, "none") || strings.EqualFold(asked, "STATIC_PLUGIN") {
		x.Network = fmt.Sprintf("no plugin is opened, because %s is %s", where, asked)
		return
	}
	for _, names := range pluginNames(asked, x.describe(l.nccl().Path).library.Version) {
		if !slices.ContainsFunc(names, func(name string) bool { return x.tryPlugin(l, name) }) && asked != "" {
			x.find("network-plugin", "NCCL will not find the network plugin that is asked for, and will silently use its own network code"+noRebuild,
				fmt.Sprintf("%s asks for %s, and the loader finds no %s", where, asked, text.OneOf(names)),
				"put the plugin's folder in LD_LIBRARY_PATH, or correct "+where)
		}
	}
	var told []string
	for _, p := range x.Plugins {
		told = append(told, p.Path+map[bool]string{true: " loads, with interface " + p.Interface, false: " does not load"}[p.Loads])
	}
	x.Network = cmp.Or(strings.Join(told, "; "), "no plugin is found, so NCCL uses its own InfiniBand or sockets")
}

// tryPlugin reports whether there is a plugin of some name, and tells of any reason why NCCL could not use it.
func (x *exam) tryPlugin(l *load, name string) bool {
	trial := l.fork("the network plugin")
	o := trial.open(name, l.nccl(), loader.Local)
	if o == nil && trial.failures[0].Found.Path == "" {
		return false
	}
	plugin, problem := Plugin{}, ""
	if o == nil {
		plugin.Path, problem = tidy(trial.failures[0].Found.Path), fmt.Sprint("it cannot be read: ", trial.failures[0].Err)
	} else {
		plugin.Path, plugin.Interface = tidy(o.Path), sharedInterface(o.Path, l.nccl().Path)
		problem = whyUnusable(trial, o, plugin)
	}
	plugin.Loads = problem == ""
	if x.Plugins = append(x.Plugins, plugin); !plugin.Loads {
		x.find("network-plugin", "NCCL cannot use its network plugin, and will silently use its own network code", plugin.Path+": "+problem,
			"install what the plugin needs, or a release of it for this NCCL; to do without it, set "+pluginVariable+"=none")
	}
	return true
}

func whyUnusable(trial *load, o *loader.Object, plugin Plugin) string {
	if len(trial.failures) > 0 {
		return fmt.Sprintf("it needs %s, which the loader does not find", trial.failures[0].Name)
	}
	if unmet, _ := o.UnmetVersions(); len(unmet) > 0 {
		return fmt.Sprintf("it needs %s, which %s lacks", unmet[0].Version, unmet[0].Library)
	}
	// NCCL binds every symbol of a plugin at once.
	imports, _ := elfx.Imports(o.Path, "")
	for _, provider := range trial.process.LookupOrder(o) {
		if len(imports) > 0 {
			exports, _ := elfx.Exports(provider.Path)
			imports = slices.DeleteFunc(imports, func(symbol string) bool { return exports[symbol] })
		}
	}
	if len(imports) > 0 {
		return fmt.Sprintf("it needs the symbol %s, which no library has", imports[0])
	}
	if plugin.Interface == "" {
		return "it has no version of the interface for plugins that this NCCL knows"
	}
	return ""
}

// sharedInterface goes by the names that NCCL has among its constants, so it needs no table of releases.
func sharedInterface(plugin, nccl string) string {
	exports, _ := elfx.Exports(plugin)
	names := slices.SortedFunc(maps.Keys(exports), func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(b, a)) })
	for _, name := range names {
		if version, isInterface := strings.CutPrefix(name, interfacePrefix); isInterface && elfx.HasText(nccl, name+"\x00") {
			return "v" + version
		}
	}
	return ""
}
