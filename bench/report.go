package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	"github.com/klauspost/cpuid/v2"
)

// A ratio is a table row that compares the implementation named subject with the
// lowest median of the implementations named in references.
type ratio struct {
	label      string
	subject    string
	references []string
	isCost     bool // subject ÷ reference; otherwise reference ÷ subject
}

// newSpeedupRatio returns a row that is above 1 where subject is better than all references.
func newSpeedupRatio(subject string, references ...string) ratio {
	separator := " against "
	if len(references) > 1 {
		separator = " against the best of "
	}
	return ratio{label: subject + separator + strings.Join(references, ", "), subject: subject, references: references}
}

// newCostRatio returns the row subject ÷ reference.
func newCostRatio(subject, reference string) ratio {
	return ratio{label: subject + " ÷ " + reference, subject: subject, references: []string{reference}, isCost: true}
}

// computeValue returns the ratio at size. ok is false if the subject or all
// references are unmeasured there, or if the divisor is zero.
func (r ratio) computeValue(medians medianTable, size int) (value float64, ok bool) {
	best := math.Inf(1)
	for _, name := range r.references {
		if median, ok := medians[name][size]; ok {
			best = min(best, median)
		}
	}
	subject, ok := medians[r.subject][size]
	dividend, divisor := best, subject
	if r.isCost {
		dividend, divisor = subject, best
	}
	return dividend / divisor, ok && !math.IsInf(best, 1) && divisor != 0
}

// formatSignificant formats value with digitCount significant digits and no exponent.
func formatSignificant(value float64, digitCount int) string {
	rounded := must(strconv.ParseFloat(strconv.FormatFloat(value, 'g', digitCount, 64), 64))
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// formatMedian keeps three significant digits, and every integer digit if w.isExact.
func (w *workload) formatMedian(median float64) string {
	if w.isExact && median >= 1000 {
		return strconv.FormatFloat(median, 'f', 0, 64)
	}
	return formatSignificant(median, 3)
}

// formatReport returns the Markdown for the machine description and all measured tables.
func (r results) formatReport(roundCount int) string {
	var report strings.Builder
	fmt.Fprintf(&report, "Medians of %d rounds on %s (family %d) with %s, %d cores, %s, %s/%s.\n"+
		"A row \"A against B\" is B ÷ A, so it is above 1× where A is better.\n",
		roundCount, cpuid.CPU.BrandName, cpuid.CPU.Family, detectWidestExtension(), runtime.NumCPU(),
		runtime.Version(), runtime.GOOS, runtime.GOARCH)
	for _, w := range workloads {
		if medians := r[w]; medians != nil {
			report.WriteString(w.formatTable(medians))
		}
	}
	return report.String()
}

// formatTable returns the Markdown heading and table of w. Unmeasured cells are empty.
func (w *workload) formatTable(medians medianTable) string {
	var table strings.Builder
	writeRow := func(label, cellFormat string, getCell func(column) (text string, ok bool)) {
		table.WriteString("| " + label)
		for _, col := range w.columns {
			table.WriteString(" | ")
			if text, ok := getCell(col); ok {
				fmt.Fprintf(&table, cellFormat, text)
			}
		}
		table.WriteString(" |\n")
	}
	fmt.Fprintf(&table, "\n### %s\n\n", w.title)
	writeRow(w.unit, "%s", func(col column) (string, bool) { return col.label, true })
	table.WriteString("|---|" + strings.Repeat("--:|", len(w.columns)) + "\n")
	if w.unit != "" {
		for _, impl := range w.implementations {
			writeRow(impl.name, "%s", func(col column) (string, bool) {
				median, ok := medians[impl.name][col.size]
				return w.formatMedian(median), ok
			})
		}
	}
	for _, r := range w.ratios {
		writeRow(r.label, "**%s×**", func(col column) (string, bool) {
			value, ok := r.computeValue(medians, col.size)
			return formatSignificant(value, 2), ok
		})
	}
	return table.String()
}

const (
	pageName = "benchmarks.md"
	// The report replaces the text between these two lines of the page.
	beginMarker, endMarker = "<!-- bench writes from here -->\n", "<!-- to here -->\n"
)

var generatedSection = regexp.MustCompile("(?s)" + beginMarker + ".*" + endMarker)

// readPage returns the page in docsDirectory, or an error if it has no generated section.
func readPage(docsDirectory string) ([]byte, error) {
	path := filepath.Join(docsDirectory, pageName)
	page, err := os.ReadFile(path)
	if err == nil && !generatedSection.Match(page) {
		err = fmt.Errorf("%s does not contain the marker lines %q and %q", path, beginMarker, endMarker)
	}
	return page, err
}

// writeReport replaces the generated section of the page in docsDirectory with report.
func writeReport(docsDirectory, report string) error {
	page, err := readPage(docsDirectory)
	if err != nil {
		return err
	}
	page = generatedSection.ReplaceAllLiteral(page, []byte(beginMarker+"\n"+report+"\n"+endMarker))
	return os.WriteFile(filepath.Join(docsDirectory, pageName), page, 0o644)
}
