// Package doctest holds the tests of the Markdown manual. The script .ci/install compiles its
// complete programs.
package doctest
