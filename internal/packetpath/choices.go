package packetpath

import (
	"fmt"
	"slices"
	"strconv"
)

// A walk is straight code that asks choices wherever it could go on in several ways. explore repeats it with every
// series of answers. These limits keep that quick on any rules.
const (
	maxWalks = 4096
	// A step is a rule or an element. What is kept in memory counts as well.
	walkSteps    = 5_000_000
	blocksSteps  = 1_000_000
	bytesPerStep = 32
)

// choices answers the questions of one walk.
type choices struct {
	*exploration
	script []int // the first answers; all later ones are 0
	given  []int
	asked  map[string]int

	// history has all that has changed the packet, and position says where that is. Two walks that agree
	// in both have the same future.
	history, position string
	redundant         bool // another walk has that future

	doubts []doubt        // those that were answered otherwise than with 0
	draws  map[string]int // the random answers, by place
	leg    int
}

// doubt is something that the model does not know.
type doubt struct {
	why string
	leg int
}

type exploration struct {
	pending [][]int
	seen    map[string]bool
	budget  int // the steps that are left
}

// explore calls walk until it returns false. It reports whether every series of answers was tried.
func (e *exploration) explore(walk func(*choices) bool) (complete bool) {
	e.pending = [][]int{nil}
	e.seen = map[string]bool{}
	for walks := 0; len(e.pending) > 0; walks++ {
		next := &choices{exploration: e, script: e.pending[0], asked: map[string]int{}, draws: map[string]int{}}
		e.pending = e.pending[1:]
		if walks == maxWalks || !walk(next) || e.budget < 0 {
			return false
		}
	}
	return true
}

// choose returns one of so many answers, and leaves the others to later walks.
func (c *choices) choose(question string, answers int) int {
	key := c.history + "\n" + c.position + "\n" + question
	c.asked[key]++ // one walk may ask the same twice
	key += strconv.Itoa(c.asked[key])
	c.budget -= len(key) / bytesPerStep
	asked := len(c.given)
	if asked < len(c.script) {
		c.given = append(c.given, c.script[asked])
		return c.script[asked]
	}
	c.redundant = c.redundant || c.seen[key]
	if c.redundant {
		return 0
	}
	c.seen[key] = true
	for answer := 1; answer < answers && len(c.pending) <= maxWalks; answer++ {
		c.pending = append(c.pending, append(slices.Clone(c.given), answer))
	}
	c.given = append(c.given, 0)
	return 0
}

// oneOf chooses where the model does not know which answer is true. The first should be the likely one.
func (c *choices) oneOf(answers int, why string) int {
	if answers < 2 {
		return 0
	}
	answer := c.choose(why, answers)
	if answer != 0 {
		c.doubts = append(c.doubts, doubt{why: why, leg: c.leg})
	}
	return answer
}

// perhaps is oneOf for something that is likely false.
func (c *choices) perhaps(why string) bool { return c.oneOf(2, why) == 1 }

// draw chooses where every answer is true for some connections.
func (c *choices) draw(place string, answers int) int {
	if answers < 2 {
		return 0
	}
	place = fmt.Sprint(c.leg, place)
	c.asked[place]++
	place += " " + strconv.Itoa(c.asked[place])
	answer := c.choose(place, answers)
	c.draws[place] = answer
	if answer != 0 { // the zeros follow from the rest, and would make a long history of a large Service
		c.note(place, answer)
	}
	return answer
}

// note records a change that matters to the rest of the walk.
func (c *choices) note(change ...any) { c.history += fmt.Sprintln(change...) }
