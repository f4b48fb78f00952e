package builder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"ncclbuild/builder/internal/source"
	"ncclbuild/gencode"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/system/cache"
	"ncclbuild/recipes"
	"ncclbuild/toolchain"
)

// option is a toolkit that a plan might use: an installed one, or one to be provided.
type option struct {
	cuda    recipes.CUDA
	toolkit *toolchain.Toolkit
	order   *toolchain.Order

	// What assess finds.
	list    gencode.List
	notes   []string
	release recipes.Release
}

func (o option) String() string {
	if o.toolkit != nil {
		return o.toolkit.String()
	}
	return "CUDA " + o.cuda.Version.String()
}

func installedOption(t toolchain.Toolkit) option {
	cuda := recipes.AboutCUDA(t.Version)
	cuda.Version, cuda.Abilities = t.Version, t.Abilities
	return option{cuda: cuda, toolkit: &t}
}

// assess works out what a toolkit would build, or why it cannot. It is pure.
func (p *Plan) assess(o option) (_ option, err error) {
	if o.list, o.notes, err = p.targets.Fit(o.cuda.Abilities); err != nil {
		return o, err
	}
	if driver := p.destination.Hardware.Driver; p.forOwnGPUs && !o.cuda.RunsOn(driver) && !p.request.Force {
		return o, fmt.Errorf("needs driver %s or later, and the driver is %s (-force builds all the same)", o.cuda.DriverToRun, driver)
	}
	setup := recipes.Setup{CUDA: o.cuda.Version, Targets: o.list}
	if !p.fixed {
		wish := p.destination.Wish
		if p.origin.Kind == source.Debian {
			wish.Version = recipes.Default(toolchain.Version{}).Version // the one release that Debian is known to serve
		}
		if o.release, err = recipes.Choose(setup, wish); err != nil {
			err = fmt.Errorf("has no release to build: %w", err)
		}
		return o, err
	}
	o.release = p.release
	if f, fails := p.release.Obstacle(setup, recipes.Fails); fails && p.release.Pinned() && !p.request.Force {
		return o, fmt.Errorf("cannot build NCCL %s: %s (-force tries all the same)", p.release.Name(), f.What)
	}
	return o, nil
}

// drawbacks lists what may speak against an option, the gravest first.
func (p *Plan) drawbacks(o option) []bool {
	d := p.destination
	_, fails := o.release.Obstacle(recipes.Setup{CUDA: o.cuda.Version, Targets: o.list}, recipes.Fails)
	return []bool{
		fails,
		!o.cuda.RunsOn(d.Hardware.Driver),
		// Other machines can get only a provided toolkit, through the store.
		p.request.For != nil && o.toolkit != nil && !o.toolkit.Provided,
		o.toolkit == nil,
		d.TorchCUDA.Known() && d.TorchCUDA.Major() != o.cuda.Version.Major(),
		len(o.notes) > 0,
		!o.release.Version.Equal(cmp.Or(d.Wish.Version, recipes.Default(toolchain.Version{}).Version)),
		o.toolkit == nil && !d.TorchCUDA.Equal(o.cuda.Version),
	}
}

func (b *Builder) chooseToolchain(ctx context.Context, p *Plan) error {
	search, err := b.findToolkits(ctx, p)
	if err != nil {
		return err
	}
	var options []option
	var refusals []error
	var others []toolchain.Toolkit
	for _, o := range slices.Concat(search.installed, search.providable) {
		assessed, err := p.assess(o)
		if err == nil {
			options = append(options, assessed)
		} else if o.toolkit != nil || search.namedBy != "" && len(refusals) == 0 {
			refusals = append(refusals, fmt.Errorf("%s %w", o, err))
		}
		if o.toolkit != nil {
			others = append(others, *o.toolkit)
		}
	}
	rank := map[bool]int{true: 1}
	slices.SortStableFunc(options, func(x, y option) int {
		return slices.CompareFunc(p.drawbacks(x), p.drawbacks(y), func(x, y bool) int { return rank[x] - rank[y] })
	})
	remedy := ""
	for _, o := range options {
		if o.toolkit != nil {
			err = b.tryToolkit(ctx, p, o, others)
		} else if err = b.canProvide(p, o); err != nil && slices.ContainsFunc(refusals, func(e error) bool { return errors.Is(e, errCannotProvide) }) {
			continue
		}
		if err == nil {
			p.adopt(o, search, refusals)
			if o.toolkit != nil && o.toolkit.Provided {
				b.lease.Hold(ctx, cache.Toolchains, filepath.Base(o.toolkit.Root))
			}
			return nil
		}
		if fault.StatusOf(err) != fault.StatusUnable {
			return err
		}
		refusals, remedy = append(refusals, err), cmp.Or(remedy, fault.FixOf(err))
	}
	return refuse(search, refusals, cmp.Or(remedy, p.whatWouldWork()))
}

func refuse(search toolkitSearch, refusals []error, remedy string) error {
	lines := search.skipped
	for _, refusal := range refusals {
		lines = append(lines, refusal.Error())
	}
	switch {
	case search.namedBy != "":
		return fault.Unable("%s cannot be followed: %s", search.namedBy, strings.Join(lines, "\n  ")).Fix("%s", remedy)
	case len(search.installed) == 0:
		lines = append([]string{"none is on PATH, in the Python environment, under /usr/local or under /opt"}, lines...)
	}
	return fault.Unable("no usable CUDA toolkit:\n  %s", strings.Join(lines, "\n  ")).Fix("%s", remedy)
}

var errCannotProvide = errors.New("cannot be provided")

func (b *Builder) canProvide(p *Plan, o option) error {
	remedy := fmt.Sprintf("install the CUDA %s toolkit with g++ %d or older, and name it with -cuda", o.cuda.Version, o.cuda.MaxGCC)
	switch {
	case p.lock != nil && p.trustsStore():
		return nil // the store may have it
	case p.request.Offline:
		return fault.Unable("%s %w with -offline", o, errCannotProvide).Fix("run once without -offline, or %s", remedy)
	case b.machine.Installer() == "":
		return fault.Unable("%s %w, as there is no micromamba, mamba or conda", o, errCannotProvide).Fix("install micromamba, or %s", remedy)
	}
	return nil
}

func (p *Plan) adopt(o option, search toolkitSearch, refusals []error) {
	p.Gencode, p.CUDA, p.release, p.order = o.list, o.cuda.Version, o.release, o.order
	for _, note := range slices.Concat(o.notes, search.skipped) {
		p.note("%s", note)
	}
	for _, refusal := range refusals {
		p.note("not used: %v", refusal)
	}
	if driver := p.destination.Hardware.Driver; !o.cuda.RunsOn(driver) {
		p.note("warning: the library will need driver %s or later, and this machine has %s", o.cuda.DriverToRun, driver)
	}
	if o.toolkit == nil {
		p.Why.Toolkit = "to be provided from conda-forge: " + o.order.String()
	} else if p.Why.Toolkit = "found through " + o.toolkit.FoundBy; search.namedBy != "" {
		p.Why.Toolkit = "as " + search.namedBy + " asks"
	}
	if p.fixed {
		return
	}
	p.asked = p.release
	switch wished := p.destination.Wish.Version; {
	case p.origin.Kind == source.Debian:
		p.Why.Release = "the release that Debian serves, or the nearest that builds"
	case wished.Equal(p.release.Version):
		p.Why.Release = "the release that the environment's torch expects"
	case wished.Known():
		p.Why.Release = fmt.Sprintf("the nearest to torch's %s that builds and has every symbol needed", wished)
	case recipes.Default(p.CUDA).Tag == p.release.Tag:
		p.Why.Release = fmt.Sprintf("the default for CUDA %d", p.CUDA.Major())
	default:
		p.Why.Release = "the nearest to the default that builds and has every symbol needed"
	}
}
