package commands

import (
	"bytes"
	"fmt"
	"strings"
)

// ManPages returns the roff source of ncclbuild.1, and of a page such as ncclbuild-build.1 for each command, by the
// names of their files. The pages hold no date, so they are the same on every run.
func ManPages() map[string][]byte {
	pages := map[string][]byte{"ncclbuild.1": mainPage()}
	for _, c := range table {
		pages["ncclbuild-"+c.name+".1"] = c.manPage()
	}
	return pages
}

// roffEscapes keeps roff from reading text as a request, and from turning what may be pasted into typography.
var roffEscapes = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, `"`, `\(dq`, "~", `\(ti`, "^", `\(ha`)

type manPage struct{ bytes.Buffer }

func newManPage(name, summary, synopsis, description string) *manPage {
	p := &manPage{}
	fmt.Fprintf(p, ".TH %s 1 \"\" ncclbuild \"ncclbuild manual\"\n.nh\n.ad l\n", roffEscapes.Replace(strings.ToUpper(name)))
	p.section("NAME")
	fmt.Fprintln(p, roffEscapes.Replace(name+" - "+summary))
	p.section("SYNOPSIS")
	p.text(synopsis)
	p.section("DESCRIPTION")
	p.text(description)
	return p
}

func (p *manPage) section(title string) { fmt.Fprintf(p, ".SH %s\n", title) }

func (p *manPage) text(words string) { fmt.Fprintf(p, "\\&%s\n", roffEscapes.Replace(words)) }

// entry writes a term in bold, and below it each of its sentences on a new line.
func (p *manPage) entry(term string, sentences ...string) {
	fmt.Fprintf(p, ".TP\n.B %s\n", roffEscapes.Replace(term))
	for i, words := range sentences {
		if i > 0 {
			p.WriteString(".br\n")
		}
		p.text(words)
	}
}

func mainPage() []byte {
	p := newManPage("ncclbuild", purpose, "ncclbuild COMMAND [options]", "ncclbuild "+purpose+". "+optionForms+
		" Results go to standard output, and notes and progress to standard error.")
	p.section("COMMANDS")
	for _, c := range table {
		p.entry(c.name, sentence(c.summary), "See ncclbuild-"+c.name+"(1).")
	}
	p.section("ENVIRONMENT")
	p.text("The page of each command gives the variables of its options. These variables belong to no option:")
	for _, v := range otherVariables {
		p.entry(v.name, v.meaning)
	}
	p.section("EXIT STATUS")
	for status, meaning := range exitStatuses {
		p.entry(fmt.Sprint(status), meaning)
	}
	return p.Bytes()
}

func (c command) manPage() []byte {
	p := newManPage("ncclbuild-"+c.name, c.summary, c.synopsis(), c.description())
	p.section("OPTIONS")
	p.text(optionForms)
	for _, o := range c.options() {
		p.entry(o.argumentFor(o.argument), o.describeIn(c.name)...)
	}
	p.section("EXAMPLES")
	for _, e := range c.examples {
		p.WriteString(".PP\n")
		p.text(e.does + ":")
		p.WriteString(".IP \"\" 2\n.EX\n")
		p.text(e.line)
		p.WriteString(".EE\n")
	}
	p.section("SEE ALSO")
	p.WriteString(".BR ncclbuild (1)\n")
	return p.Bytes()
}
