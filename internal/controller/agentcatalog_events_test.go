package controller

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// pacedCatalog is a catalog on a clock of its own.
type pacedCatalog struct{ now, due time.Time }

// change returns how long a change waits for its build.
func (c *pacedCatalog) change(plugins int) time.Duration {
	wait := max(batchWindow, c.due.Sub(c.now))
	c.now = c.now.Add(wait)
	c.due = nextBuild(c.due, c.now, plugins)
	return wait
}

func TestALargeCatalogTakesAFewChangesInARowAtOnce(t *testing.T) {
	g, c := NewWithT(t), pacedCatalog{now: time.Now()}
	for range 2 {
		for range 10 {
			g.Expect(c.change(1000)).To(Equal(batchWindow))
		}
		for range 5 {
			c.change(1000)
		}
		g.Expect(c.change(1000)).To(Equal(2 * time.Second))
		c.now = c.now.Add(20 * time.Second)
	}
}

func TestABulkApplyStaysBatched(t *testing.T) {
	const plugins, applyEach = 1000, 40 * time.Millisecond
	began := time.Now()
	c, builds := pacedCatalog{now: began}, 0
	for applied := 0; applied < plugins; applied = int(c.now.Sub(began) / applyEach) {
		c.change(applied)
		builds++
	}
	NewWithT(t).Expect(builds).To(BeNumerically("<", plugins/10))
	t.Log(builds, "builds")
}

func TestBuildsOutOfTurnRunUpNoDebt(t *testing.T) {
	now := time.Now()
	due := now
	for range 100 {
		due = nextBuild(due, now, 1000)
	}
	NewWithT(t).Expect(due.Sub(now)).To(Equal(2 * time.Second))
}
