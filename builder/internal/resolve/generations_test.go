package resolve

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ncclbuild/gencode"
	"ncclbuild/internal/base/dotted"
	"ncclbuild/internal/base/fault"
	"ncclbuild/internal/base/text"
	"ncclbuild/internal/dev/kit"
	"ncclbuild/recipes"
)

// usualDrivers gives, for each GPU from Kepler to Blackwell, the driver branches that people run it with.
var usualDrivers = map[gencode.Capability][]string{
	35: {"470.256"}, 37: {"450.248", "470.256"},
	50: {"470.256", "535.230", "580.95"}, 52: {"470.256", "535.230", "580.95"},
	60: {"470.256", "535.230", "580.95"}, 61: {"470.256", "550.163", "580.95"},
	70: {"470.256", "535.230", "580.95"}, 75: {"470.256", "550.163", "580.95"},
	80: {"470.256", "535.230", "580.95"}, 86: {"470.256", "550.163", "595.45"}, 89: {"535.230", "580.95"},
	90: {"535.230", "570.172", "580.95"}, 100: {"570.172", "580.95"}, 103: {"580.95"}, 120: {"570.172", "595.45"},
}

type wheel struct{ torch, cuda, nccl, code string }

func wheels(t *testing.T) (all []wheel) {
	for _, row := range text.Table(string(kit.Must(os.ReadFile("testdata/torch.tsv"))(t))) {
		all = append(all, wheel{row[0], row[1], row[2], row[3]})
	}
	return all
}

func (w wheel) serves(gpu gencode.Capability) bool {
	code, _ := gencode.Parse(w.code, gencode.Torch)
	return code.Codes.Serves(gpu) != gencode.NoCode
}

// machine is one GPU with a driver and a torch, and with a toolkit that happens to be installed.
type machine struct {
	gpu             gencode.Capability
	driver, toolkit string
	wheel
}

func (m machine) settle() (Decision, error) {
	w := world{gpus: gpus(m.gpu), driver: m.driver, toolkits: strings.Fields(m.toolkit), compilers: list("12.2")}
	w.torchCUDA, w.torchNCCL, w.torchCode = m.cuda, m.nccl, m.code
	return w.settle(request())
}

// brokenRule states the rules again, apart from the catalog, and returns the first that a plan breaks.
func (m machine) brokenRule(outcome Decision) string {
	c, nccl, driver := outcome.Choices, outcome.Choices.Release.Version, dotted.Find(m.driver).Major()
	oldestDriver := map[int]int{11: 450, 12: 525, 13: 580}[c.CUDA.Major()]
	notes := strings.Join(c.Notes, "\n")
	for rule, holds := range map[string]bool{
		"there is machine code":              c.Targets.Serves(m.gpu) == gencode.MachineCode,
		"the driver runs the toolkit":        oldestDriver != 0 && driver >= oldestDriver,
		"pools are there or made up for":     outcome.Spec.Settings().PoolFallback == (m.gpu < 60 && nccl.Satisfies(">= 2.23")),
		"Kepler ends at 2.27.7":              m.gpu >= 50 || nccl.Satisfies("<= 2.27.7"),
		"CUDA 11 ends at 2.28":               c.CUDA.Major() > 11 || nccl.Satisfies("< 2.29"),
		"CUDA 13 starts at 2.27.3":           c.CUDA.Major() < 13 || nccl.Satisfies(">= 2.27.3"),
		"Blackwell starts at 2.25":           m.gpu < 100 || nccl.Satisfies(">= 2.25"),
		"no release that is broken there":    (m.gpu != 120 || nccl.String() != "2.25.1") && (m.gpu != 90 || nccl.String() != "2.28.3"),
		"the CUDA major is torch's":          m.cuda == "" || c.CUDA.Major() == dotted.Find(m.cuda).Major(),
		"the release is not older":           !nccl.Less(dotted.Find(m.nccl)),
		"it is torch's, where torch can run": m.nccl == "" || !m.serves(m.gpu) || nccl.String() == m.nccl,
		"a missing NVLS is named":            m.gpu < 90 || c.CUDA.Satisfies(">= 12.1") || nccl.Satisfies("< 2.17") || strings.Contains(notes, "NVLS"),
		"a torch without code is named":      m.code == "" || m.serves(m.gpu) != strings.Contains(notes, "itself cannot run"),
	} {
		if !holds {
			return rule
		}
	}
	return ""
}

var advised = regexp.MustCompile(`wheel for CUDA ([\d.]+) \(cu\d+\), torch (\d+\.\d+)[\d.]*(?: to ([\d.]+))?(?:, with driver ([\d.]+))?`)

// checkAdvice follows a remedy, for every torch that it names, and demands that this ends in a plan.
func (m machine) checkAdvice(all []wheel, remedy string) error {
	named := advised.FindStringSubmatch(remedy)
	var followed []machine
	if named == nil {
		if !strings.Contains(remedy, "built from source") || slices.ContainsFunc(all, func(w wheel) bool { return w.serves(m.gpu) }) {
			return fmt.Errorf("the remedy names no combination: %s", remedy)
		}
		followed = append(followed, machine{gpu: m.gpu, driver: m.driver})
	}
	for _, w := range all {
		if named != nil && w.cuda == named[1] && dotted.Find(w.torch).Satisfies(">= "+named[2]+", <= "+cmp.Or(named[3], named[2])) {
			if !w.serves(m.gpu) || w.nccl == "" {
				return fmt.Errorf("the remedy names %+v, which does not work", w)
			}
			followed = append(followed, machine{m.gpu, cmp.Or(named[4], m.driver), m.toolkit, w})
		}
	}
	if len(followed) == 0 {
		return fmt.Errorf("the remedy names no torch that exists: %s", remedy)
	}
	for _, next := range followed {
		if outcome, err := next.settle(); err != nil || next.brokenRule(outcome) != "" {
			return fmt.Errorf("the remedy leads to %+v, which has no good plan: %v", next, err)
		}
	}
	return nil
}

func TestEveryGenerationWithEveryTorch(t *testing.T) {
	all, plans, refusals := wheels(t), 0, 0
	// Wheels that differ in nothing but torch's own version are one case to the planner.
	distinct := []wheel{{}}
	for _, w := range all {
		if w.torch = ""; !slices.Contains(distinct, w) {
			distinct = append(distinct, w)
		}
	}
	followed := map[string]bool{}
	for gpu, drivers := range usualDrivers {
		for _, driver := range drivers {
			for i, w := range distinct {
				m := machine{gpu, driver, list("", "11.8", "12.4")[i%3], w}
				outcome, err := m.settle()
				if err == nil {
					plans++
					if rule := m.brokenRule(outcome); rule != "" {
						t.Errorf("%+v gets %s on CUDA %s, against the rule: %s", m, outcome.Choices.Release.Tag, outcome.Choices.CUDA, rule)
					}
					continue
				}
				refusals++
				driverRunsTorch := (recipes.Catalog{}).AboutCUDA(dotted.Find(w.cuda)).RunsOn(dotted.Find(driver))
				if fault.StatusOf(err) != fault.StatusUnable || w.cuda == "" || w.serves(gpu) && driverRunsTorch {
					t.Errorf("%+v could work, and is refused: %v", m, err)
				}
				if situation := fmt.Sprint(gpu, driver, fault.FixOf(err)); !followed[situation] {
					followed[situation] = true
					if err := m.checkAdvice(all, fault.FixOf(err)); err != nil {
						t.Errorf("%+v: %v", m, err)
					}
				}
			}
		}
	}
	t.Logf("%d plans and %d refusals", plans, refusals)
}
