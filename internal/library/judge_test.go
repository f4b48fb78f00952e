package library

import (
	"testing"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

func codeOf(list string) gencode.List {
	request, _ := gencode.Parse(list, gencode.Usual)
	return request.Codes
}

func planned(release, cuda, code string) Library {
	return Library{Version: dotted.Find(release), CUDA: dotted.Find(cuda), Code: codeOf(code), Stock: true}
}

func on(driver string, gpus ...gencode.Capability) Host {
	return Host{Driver: dotted.Find(driver)}.With(gpus...)
}

func changed[T any](value T, change func(*T)) T {
	change(&value)
	return value
}

func TestJudge(t *testing.T) {
	v100, oldAndNew := planned("2.29.7", "12.6", "7.0"), planned("2.29.7", "12.6", "5.2;7.0")
	withOldFallback := func(l *Library) { l.PoolFallback, l.OldFallback = true, true }
	withFallback := func(l *Library) { l.PoolFallback = true }
	withTorch := func(release string, functions ...string) Host {
		return changed(on("", 70), func(h *Host) { h.Needs = recipes.Requirements{Version: dotted.Find(release), Symbols: functions} })
	}
	virtual := Host{GPUs: []toolchain.GPU{{Capability: 70, Virtual: true}}}
	file := changed(v100, func(l *Library) {
		l.Path, l.Glibc, l.Functions = "libnccl.so.2", dotted.Find("2.34"), []string{"ncclAllReduce"}
	})
	for name, c := range map[string]struct {
		library Library
		host    Host
		want    ProblemKind
	}{
		"sound":                           {v100, on("550.54", 70), ""},
		"another GPU":                     {v100, on("", 70, 80), NoCode},
		"no GPU code at all":              {changed(file, func(l *Library) { l.Code = nil }), on("", 70), NoCode},
		"PTX":                             {planned("2.29.7", "12.6", "7.0+PTX"), on("560.35", 80), ""},
		"PTX that the driver cannot read": {planned("2.29.7", "12.6", "7.0+PTX"), on("550.54", 80), NoCode},
		"old PTX on Hopper":               {planned("2.29.7", "12.6", "8.0+PTX"), on("580.65", 90), BrokenOnGPU},
		"old source for Hopper":           {planned("2.29.7", "12.6", "-gencode=arch=compute_80,code=sm_90"), on("", 90), BrokenOnGPU},
		"old PTX beside Hopper's code":    {planned("2.29.7", "12.6", "8.0+PTX;9.0"), on("", 90, 120), ""},
		"pools on Maxwell":                {oldAndNew, on("", 52), BrokenOnGPU},
		"with the old fallback":           {changed(oldAndNew, withOldFallback), on("", 52), BrokenOnGPU},
		"where that is never reached":     {changed(v100, withOldFallback), on("", 70), ""},
		"with the fallback":               {changed(oldAndNew, withFallback), on("", 52), ""},
		"pools on Volta":                  {oldAndNew, on("", 70), ""},
		"ours, by its own targets":        {oldAndNew, Host{}, BrokenOnGPU},
		"another's, with no GPU":          {changed(oldAndNew, func(l *Library) { l.Path = "libnccl.so.2" }), Host{}, ""},
		"pools on a virtual GPU":          {v100, virtual, BrokenOnGPU},
		"with the fallback there":         {changed(v100, withFallback), virtual, ""},
		"a driver too old for its CUDA":   {v100, on("470.1", 70), DriverTooOld},
		"a driver on which it crashes":    {planned("2.27.7", "11.8", "7.0"), on("460.91", 70), KnownFault},
		"a release that does not":         {planned("2.21.5", "11.8", "7.0"), on("460.91", 70), ""},
		"a fault on every GPU":            {planned("2.18.1", "12.1", "7.0"), on("", 70), KnownFault},
		"which torch has lived with":      {planned("2.18.1", "12.1", "7.0"), withTorch("2.18.1"), ""},
		"older than a new torch":          {planned("2.27.7", "12.6", "7.0"), withTorch("2.28.9"), OlderThanTorch},
		"older than an old torch":         {planned("2.20.5", "12.6", "7.0"), withTorch("2.21.5"), ""},
		"a release without a function":    {planned("2.27.7", "12.6", "7.0"), withTorch("", "ncclCommResume"), LacksFunction},
		"a fork, which may have it":       {changed(planned("2.27.7", "12.6", "7.0"), func(l *Library) { l.Stock = false }), withTorch("", "ncclCommResume"), ""},
		"a file without a function":       {file, withTorch("", "ncclAllReduce", "ncclOfTomorrow"), LacksFunction},
		"another machine's glibc":         {file, Host{Glibc: dotted.Find("2.28")}, SystemTooOld},
		"few kernels":                     {changed(v100, func(l *Library) { l.Partial = true }), on("", 70), FewKernels},
		"graphs":                          {planned("2.21.5", "11.2", "7.0"), Host{Needs: recipes.Requirements{CapturesGraphs: true}}, NoGraphCapture},
	} {
		var got ProblemKind
		verdict := Judge(recipes.Catalog{}, c.library, c.host)
		for _, p := range verdict.Problems {
			got += p.Kind
		}
		if got != c.want {
			t.Errorf("%s: want %q, got %q", name, c.want, verdict.Why())
		}
	}
}

func TestEachConsentCoversOnlyItsOwnProblems(t *testing.T) {
	both := Judge(recipes.Catalog{}, changed(planned("2.29.7", "12.6", "7.0"), func(l *Library) { l.Partial = true }), on("", 80))
	for consent, want := range map[Consent]fault.Status{
		{}: fault.StatusUsage, {Force: true}: fault.StatusUsage, {Partial: true}: fault.StatusUnable, {Force: true, Partial: true}: fault.Done,
	} {
		if got := fault.StatusOf(both.Refusal("install", consent)); got != want {
			t.Errorf("%+v gives status %d, want %d", consent, got, want)
		}
	}
}

func TestLostGPUs(t *testing.T) {
	if got := gencode.Join(LostGPUs(codeOf("60-real;70-real;80-real"), codeOf("7.0+PTX;8.6"))); got != "6.0,6.1,8.0" {
		t.Errorf("lost: %s", got)
	}
}
