package controller

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// GetsTurn reports whether a manager that has just started would upgrade a plugin whose pod serves.
func GetsTurn(ctx context.Context, cluster client.Reader, limit int, plugin types.NamespacedName) (bool, error) {
	line := &upgrades{limit: limit, plugins: &waker{}}
	err := line.resume(ctx, cluster)
	return line.join(plugin), err
}
