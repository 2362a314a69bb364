package main

import (
	"errors"
	"fmt"
	"image/color"
	"log"
	"math"
	"path/filepath"

	"github.com/cespare/xxhash/v2"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/hashring/hashring"
)

var (
	blue    = color.RGBA{0x00, 0x72, 0xb2, 0xff}
	red     = color.RGBA{0xd5, 0x5e, 0x00, 0xff}
	green   = color.RGBA{0x00, 0x9e, 0x73, 0xff}
	pink    = color.RGBA{0xcc, 0x79, 0xa7, 0xff}
	yellow  = color.RGBA{0xe6, 0x9f, 0x00, 0xff}
	skyBlue = color.RGBA{0x56, 0xb4, 0xe9, 0xff}
	gray    = color.Gray{0x70}
)

// A series has a line if lineWidth is positive, and markers if marker is not nil.
type series struct {
	name      string
	points    plotter.XYs
	color     color.Color
	lineWidth vg.Length
	marker    draw.GlyphDrawer
	isDashed  bool
}

// A chart has two logarithmic axes, which run from the first tick to the last.
type chart struct {
	title, xLabel, yLabel string
	xTicks, yTicks        []float64
	legendOnTop           bool
	series                []series
}

func configureLogAxis(axis *plot.Axis, label string, tickValues []float64) {
	var ticks plot.ConstantTicks
	for _, value := range tickValues {
		ticks = append(ticks, plot.Tick{Value: value, Label: formatSignificant(value, 3)})
	}
	axis.Label.Text, axis.Scale, axis.Tick.Marker = label, plot.LogScale{}, ticks
	axis.Min, axis.Max = tickValues[0], tickValues[len(tickValues)-1]
}

func (c chart) savePNG(path string) error {
	p := plot.New()
	p.Title.Text, p.Legend.Top, p.Legend.Left, p.Legend.XOffs = c.title, c.legendOnTop, true, 8
	p.Legend.Padding = 2
	configureLogAxis(&p.X, c.xLabel, c.xTicks)
	configureLogAxis(&p.Y, c.yLabel, c.yTicks)
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{0xe4}, color.Gray{0xe4}
	p.Add(grid)
	for _, s := range c.series {
		line, markers, err := plotter.NewLinePoints(s.points)
		if err != nil {
			return err
		}
		line.Color, line.Width, markers.Color, markers.Shape, markers.Radius = s.color, s.lineWidth, s.color, s.marker, 3
		if s.isDashed {
			line.Dashes = []vg.Length{5, 3}
		}
		var thumbnails []plot.Thumbnailer
		if s.lineWidth > 0 {
			p.Add(line)
			thumbnails = append(thumbnails, line)
		}
		if s.marker != nil {
			p.Add(markers)
			thumbnails = append(thumbnails, markers)
		}
		p.Legend.Add(s.name, thumbnails...)
	}
	return p.Save(8*vg.Inch, 5*vg.Inch, path)
}

func writePlots(docsDirectory string, measured results) error {
	log.Print("Plots")
	return errors.Join(
		newLookupChart(measured[primaryWorkload]).savePNG(filepath.Join(docsDirectory, "lookup.png")),
		newBalanceChart().savePNG(filepath.Join(docsDirectory, "balance.png")),
		newMovementChart().savePNG(filepath.Join(docsDirectory, "moved.png")))
}

func newLookupChart(medians medianTable) chart {
	c := chart{
		title: "Time to find the primary of a key of 8 to 56 bytes (lower is better)", xLabel: "nodes", yLabel: "nanoseconds",
		xTicks: []float64{3, 10, 100, 1000, 10_000}, yTicks: []float64{10, 30, 100, 300, 1000, 3000, 10_000, 30_000}, legendOnTop: true,
	}
	for _, s := range []series{
		{name: "Ring", color: blue, lineWidth: 3, marker: draw.CircleGlyph{}},
		{name: "Rendezvous", color: red, lineWidth: 3, marker: draw.CircleGlyph{}},
		{name: "go-rendezvous", color: red, lineWidth: 1, marker: draw.RingGlyph{}},
		{name: "groupcache", color: green, lineWidth: 1, marker: draw.SquareGlyph{}},
		{name: "authzed", color: yellow, lineWidth: 1, marker: draw.TriangleGlyph{}},
		{name: "ckit", color: skyBlue, lineWidth: 1, marker: draw.CrossGlyph{}},
		{name: "stathat", color: color.Black, lineWidth: 1, marker: draw.PyramidGlyph{}},
		{name: "buraksezer", color: pink, lineWidth: 1, marker: draw.BoxGlyph{}},
		{name: "go-jump", color: gray, lineWidth: 1, marker: draw.PlusGlyph{}},
		{name: binarySearchRingName, color: blue, lineWidth: 1.5, isDashed: true},
		{name: maglevName, color: color.Black, lineWidth: 1.5, isDashed: true},
	} {
		for _, col := range primaryWorkload.columns {
			if ns, ok := medians[s.name][col.size]; ok {
				s.points = append(s.points, plotter.XY{X: float64(col.size), Y: ns})
			}
		}
		c.series = append(c.series, s)
	}
	return c
}

// makeTrialNodes returns nodeCount nodes whose IDs are unique to trial.
func makeTrialNodes(trial, nodeCount int) []hashring.Node {
	return hashring.NodesOf(makeNames(fmt.Sprint(trial, "-%d"), nodeCount)...)
}

// measureImbalance returns the variance and the largest absolute deviation of the
// primary shares of r, both relative to the mean share.
func measureImbalance(r *hashring.Ring) (variance, maxDeviation float64) {
	nodeCount := float64(r.Len())
	for _, share := range must(r.Shares(1)) {
		deviation := math.Abs(share*nodeCount - 1)
		variance, maxDeviation = variance+deviation*deviation/nodeCount, max(maxDeviation, deviation)
	}
	return variance, maxDeviation
}

func newBalanceChart() chart {
	const nodeCount, trialCount = 10, 200
	allSeries := []series{
		{name: "hashed: largest deviation", color: red, lineWidth: 1, marker: draw.TriangleGlyph{}},
		{name: "hashed: σ", color: blue, marker: draw.CircleGlyph{}},
		{name: "√((N−1)/(N·V+1))", color: gray, lineWidth: 1},
		{name: "after Balance: largest deviation", color: green, marker: draw.BoxGlyph{}},
		{name: "the bound of Balance, 1.5/V", color: gray, lineWidth: 1, isDashed: true},
	}
	for _, vnodes := range []float64{1, 2, 5, 10, 20, 50, 100, 150, 300, 1000} {
		var variance, maxHashed, maxBalanced float64
		for trial := range trialCount {
			hashed := must(hashring.NewRing(makeTrialNodes(trial, nodeCount), hashring.WithVNodes(int(vnodes))))
			trialVariance, maxDeviation := measureImbalance(hashed)
			variance, maxHashed = variance+trialVariance/trialCount, maxHashed+maxDeviation/trialCount
			_, maxDeviation = measureImbalance(must(hashring.Balance(hashed, hashed.Nodes(), 1)))
			maxBalanced += maxDeviation / trialCount
		}
		predictedSigma := math.Sqrt((nodeCount - 1) / (nodeCount*vnodes + 1))
		for i, y := range []float64{maxHashed, math.Sqrt(variance), predictedSigma, maxBalanced, 1.5 / vnodes} {
			allSeries[i].points = append(allSeries[i].points, plotter.XY{X: vnodes, Y: 100 * y})
		}
	}
	return chart{
		title:  "Imbalance falls as 1/√V when hashed, and as 1/V after Balance (N = 10 nodes, mean of 200 clusters)",
		xLabel: "vnodes per node, V", yLabel: "deviation from the mean share, %",
		xTicks: []float64{1, 10, 100, 1000}, yTicks: []float64{0.01, 0.1, 1, 10, 100, 300}, series: allSeries,
	}
}

func newMovementChart() chart {
	const trialCount = 10
	type locator func(key string) (nodeID string)
	newLocator := func(picker hashring.Picker) locator {
		return func(key string) string { return must(picker.Pick(key)).ID }
	}
	ideal := series{name: "1/(N+1)", color: gray, lineWidth: 1}
	allSeries := []series{
		{name: "modulo", color: green, lineWidth: 1, marker: draw.SquareGlyph{}},
		{name: "Ring", color: blue, marker: draw.CircleGlyph{}}, {name: "Rendezvous", color: red, marker: draw.CrossGlyph{}},
	}
	for _, nodeCount := range []int{1, 2, 3, 5, 10, 20, 50, 100} {
		ideal.points = append(ideal.points, plotter.XY{X: float64(nodeCount), Y: 100 / float64(nodeCount+1)})
		for i, buildLocator := range []func([]hashring.Node) locator{
			func(nodes []hashring.Node) locator {
				return func(key string) string { return nodes[xxhash.Sum64String(key)%uint64(len(nodes))].ID }
			},
			func(nodes []hashring.Node) locator { return newLocator(newRing(nodes)) },
			func(nodes []hashring.Node) locator { return newLocator(newRendezvous(nodes)) },
		} {
			movedCount := 0
			for trial := range trialCount {
				nodes := makeTrialNodes(trial, nodeCount+1)
				before, after := buildLocator(nodes[:nodeCount]), buildLocator(nodes)
				for _, key := range mixedLengthKeys {
					if before(key) != after(key) {
						movedCount++
					}
				}
			}
			movedPercent := 100 * float64(movedCount) / float64(trialCount*len(mixedLengthKeys))
			allSeries[i].points = append(allSeries[i].points, plotter.XY{X: float64(nodeCount), Y: movedPercent})
		}
	}
	return chart{
		title: "Keys moved when one node joins N others (10 clusters)", xLabel: "nodes before, N", yLabel: "keys moved, %",
		xTicks: []float64{1, 2, 5, 10, 20, 50, 100}, yTicks: []float64{0.5, 1, 2, 5, 10, 20, 50, 100}, series: append(allSeries, ideal),
	}
}
