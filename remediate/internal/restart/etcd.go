package restart

import (
	"fmt"

	"kdoctor/internal/facts"
)

// checkEtcdKeepsItsData keeps etcd's container from being replaced while that is where its data is.
func (g Guard) checkEtcdKeepsItsData(name string) error {
	manifest := g.node().Manifest(name)
	if name != facts.EtcdServer || manifest == nil || manifest.KeepsDataOnHost() {
		return nil
	}
	return fmt.Errorf("etcd's --data-dir in %s is on no hostPath volume, so a restart would empty it. Fix that first",
		manifest.Path)
}
