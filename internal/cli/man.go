package cli

import (
	"bytes"
	"fmt"
	"strings"
)

// ManPages returns the roff source of the program's own page and of one for each command, by the
// names of their files. The pages hold no date, so they are the same on every run.
func (p *Program) ManPages() map[string][]byte {
	pages := map[string][]byte{p.Name + ".1": p.mainPage()}
	for _, c := range p.Commands {
		pages[p.Name+"-"+c.Name+".1"] = c.manPage()
	}
	return pages
}

// roffEscapes keeps roff from reading text as a request, and from turning what may be pasted into typography.
var roffEscapes = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, `"`, `\(dq`, "~", `\(ti`, "^", `\(ha`)

type manPage struct{ bytes.Buffer }

func newManPage(program, name, summary, synopsis, description string) *manPage {
	p := &manPage{}
	fmt.Fprintf(p, ".TH %s 1 \"\" %s \"%[2]s manual\"\n.nh\n.ad l\n", roffEscapes.Replace(strings.ToUpper(name)), program)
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

func (p *Program) mainPage() []byte {
	page := newManPage(p.Name, p.Name, p.Purpose, p.Name+" COMMAND [options]", p.Name+" "+p.Purpose+". "+optionForms+
		" Results go to standard output, and notes and progress to standard error.")
	page.section("COMMANDS")
	for _, c := range p.Commands {
		page.entry(c.Name, sentence(c.Summary), "See "+p.Name+"-"+c.Name+"(1).")
	}
	page.section("ENVIRONMENT")
	page.text("The page of each command gives the variables of its options. These variables belong to no option:")
	for _, v := range p.Variables {
		page.entry(v.Name, v.Meaning)
	}
	page.section("EXIT STATUS")
	for status, meaning := range p.Statuses {
		page.entry(fmt.Sprint(status), meaning)
	}
	return page.Bytes()
}

func (c *Command) manPage() []byte {
	p := newManPage(c.program.Name, c.program.Name+"-"+c.Name, c.Summary, c.synopsis(), c.description())
	p.section("OPTIONS")
	p.text(optionForms)
	for _, o := range c.Options() {
		p.entry(o.With(o.Argument), o.describeIn(c.Name)...)
	}
	p.section("EXAMPLES")
	for _, e := range c.Examples {
		p.WriteString(".PP\n")
		p.text(e.Does + ":")
		p.WriteString(".IP \"\" 2\n.EX\n")
		p.text(e.Line)
		p.WriteString(".EE\n")
	}
	p.section("SEE ALSO")
	fmt.Fprintf(p, ".BR %s (1)\n", c.program.Name)
	return p.Bytes()
}
