// Package workload checks, through the API, whether the cluster can run pods: the conditions, cordons and
// taints of its nodes, and the pods that are stuck. Most of its findings are symptoms of a fault on some node.
package workload
