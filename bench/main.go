// Command bench compares hashring with peer libraries, and rewrites the tables
// and plots of docs/benchmarks.md. Run it in this directory, on an idle machine.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"strconv"
)

func main() {
	titlePattern := flag.String("only", "", "measure only the workloads whose title matches this `regexp`, and print their tables")
	docsDirectory := flag.String("docs", "../docs", "the `directory` of benchmarks.md")
	roundCount := flag.Int("rounds", 11, "the `number` of interleaved rounds; each figure is their median")
	childIndex := flag.Int("child", -1, "internal: measure only the workload with this `index`, and print JSON")
	flag.Parse()
	log.SetFlags(0)
	if err := runComparison(*titlePattern, *docsDirectory, *roundCount, *childIndex); err != nil {
		log.Fatal("bench: ", err)
	}
}

// runComparison prints the tables whose title matches titlePattern. If
// titlePattern is empty, it also updates the page and the plots in docsDirectory.
func runComparison(titlePattern, docsDirectory string, roundCount, childIndex int) error {
	titleFilter, err := regexp.Compile(titlePattern)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	if roundCount < 1 {
		return fmt.Errorf("-rounds is %d; it must be at least 1", roundCount)
	}
	if childIndex >= 0 && childIndex < len(workloads) {
		return json.NewEncoder(os.Stdout).Encode(workloads[childIndex].measureMedians(roundCount))
	}

	isFullRun := titlePattern == ""
	if isFullRun {
		// Report a missing or malformed page before the measurements, which take minutes.
		if _, err := readPage(docsDirectory); err != nil {
			return err
		}
	}

	measured := results{}
	for i, w := range workloads {
		switch {
		case !titleFilter.MatchString(w.title) || !w.appliesTo(detectWidestExtension()):
			continue
		case w.disabledExtension != noExtension:
			if measured[w], err = measureInChildProcess(i, roundCount); err != nil {
				return err
			}
		default:
			measured[w] = w.measureMedians(roundCount)
		}
	}
	if len(measured) == 0 {
		return fmt.Errorf("-only %q matches no workload title for this CPU", titlePattern)
	}
	report := measured.formatReport(roundCount)
	fmt.Println(report)
	if !isFullRun {
		return nil
	}
	if err := writePlots(docsDirectory, measured); err != nil {
		return err
	}
	return writeReport(docsDirectory, report)
}

// measureInChildProcess measures workloads[index] in a new process, because
// GODEBUG can disable CPU features only at process start.
func measureInChildProcess(index, roundCount int) (medians medianTable, err error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(executable, "-child", strconv.Itoa(index), "-rounds", strconv.Itoa(roundCount))
	cmd.Env = append(os.Environ(), "GODEBUG="+godebugToDisable[workloads[index].disabledExtension])
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(output, &medians)
	return medians, err
}

// must returns value, or panics if err is not nil. It wraps calls that fail only
// through a bug in this program.
func must[T any](value T, err error) T {
	panicOnError(err)
	return value
}

func panicOnError(err error) {
	if err != nil {
		panic(err)
	}
}
