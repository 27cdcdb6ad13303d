// Package must is for the steps of a test's setup that cannot fail on a sound machine.
package must

// Get returns value, and panics on an error.
func Get[T any](value T, err error) T {
	Do(err)
	return value
}

// Do panics on an error.
func Do(err error) {
	if err != nil {
		panic(err)
	}
}
