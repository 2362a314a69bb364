package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"math"
	"strings"
	"unicode"

	"github.com/hashring/hashring/httpring"
)

// splitAddresses splits a typed or pasted list at white space, separators and quotes.
func splitAddresses(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",;\"'\ufeff", r) })
}

// setBackends replaces the membership. Backends that stay keep their suspension and
// their load, and requests in flight are not interrupted.
func (p *proxy) setBackends(addresses []string) error {
	for _, address := range addresses {
		if strings.HasPrefix(address, "-") {
			return fmt.Errorf("backend %q: flags go before the backends", address)
		}
	}
	nodes, err := httpring.ParseBackends(addresses...)
	if err != nil {
		return err
	}
	return p.picker.Set(nodes)
}

// readBackendLists calls setBackends for each line of input that is not empty.
func (p *proxy) readBackendLists(input io.Reader) {
	lines := bufio.NewScanner(input)
	lines.Buffer(nil, math.MaxInt)
	for lines.Scan() {
		if addresses := splitAddresses(lines.Text()); len(addresses) > 0 {
			if err := p.setBackends(addresses); err != nil {
				log.Print(err)
			}
			log.Printf("serving %v", p.picker.Nodes())
		}
	}
}
