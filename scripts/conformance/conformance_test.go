// Package conformance runs Gateway API's official suite, unchanged. scripts/cluster/gateway starts it.
package conformance

import (
	"testing"

	"sigs.k8s.io/gateway-api/conformance"
)

func TestConformance(t *testing.T) {
	conformance.RunConformance(t)
}
