package doctest

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	repository = os.DirFS("../..")

	codeBlockPattern   = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	linkPattern        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	headingPattern     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuationPattern = regexp.MustCompile(`[^\pL\pN_ -]`)
	packagePattern     = regexp.MustCompile(`(?m)^package \w+$`)
)

// readFiles returns the contents of every file with this extension, by path.
func readFiles(t *testing.T, extension string) map[string]string {
	t.Helper()
	files := map[string]string{}
	require.NoError(t, fs.WalkDir(repository, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != extension {
			return err
		}
		data, err := fs.ReadFile(repository, name)
		files[name] = strings.ReplaceAll(string(data), "\r\n", "\n")
		return err
	}))
	require.NotEmpty(t, files)
	return files
}

// listAnchors returns the fragment identifier of each heading, as GitHub derives it.
func listAnchors(page string) (anchors []string) {
	for _, heading := range headingPattern.FindAllStringSubmatch(codeBlockPattern.ReplaceAllString(page, ""), -1) {
		anchors = append(anchors, strings.ReplaceAll(punctuationPattern.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}

func TestRelativeLinksResolve(t *testing.T) {
	pages := readFiles(t, ".md")
	for name, page := range pages {
		for _, link := range linkPattern.FindAllStringSubmatch(codeBlockPattern.ReplaceAllString(page, ""), -1) {
			if strings.Contains(link[1], "://") {
				continue
			}
			file, anchor, hasAnchor := strings.Cut(link[1], "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			if _, err := fs.Stat(repository, target); assert.NoError(t, err, "%s links to %s", name, link[1]) && hasAnchor {
				assert.Contains(t, listAnchors(pages[target]), anchor, "%s links to %s", name, link[1])
			}
		}
	}
}

func TestGoFragmentsComeFromCodeThatCompiles(t *testing.T) {
	collapseSpace := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	var sources strings.Builder
	for _, source := range readFiles(t, ".go") {
		sources.WriteString(collapseSpace(source) + "\n")
	}
	for name, page := range readFiles(t, ".md") {
		for _, block := range codeBlockPattern.FindAllStringSubmatch(page, -1) {
			if language, code := block[1], block[2]; language == "go" && !packagePattern.MatchString(code) {
				isInSource := strings.Contains(sources.String(), collapseSpace(code)) // assert.Contains would print every source
				assert.True(t, isInSource, "no Go file contains this block of %s:\n%s", name, code)
			}
		}
	}
}
