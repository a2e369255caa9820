package workloads

import (
	"encoding/json"
	"os"
	"path/filepath"
)

// The workload in Java, which runs on an OCI image.
const (
	Java       = "java:8"
	JavaOrders = "java-orders"
	// JavaImage is the tag in JavaArchive.
	JavaImage   = "fireworks.test/java:1"
	JavaArchive = "java.tar"
)

// Orders takes the folder in which scripts/test-images.sh has built the image java and the action orders.
func Orders(dir string) (Workload, error) {
	const count = 20
	totals := map[string]int{}
	for i := range count {
		totals[[]string{"north", "east", "south", "west"}[i%4]] += (1 + i%7) * (100 + 37*i%900)
	}
	jar, err := os.ReadFile(filepath.Join(dir, "orders.jar"))
	return Workload{
		Name: JavaOrders, Task: "orders", Kind: Java, Main: "Orders", Files: Files{"orders.jar": jar},
		Params: must(json.Marshal(object{"n": count})), Warmup: must(json.Marshal(object{"n": 50})),
		Judge: func(result []byte) (float64, error) {
			var got any
			_ = json.Unmarshal(result, &got) // What is no JSON is not the same.
			return 0, same(got, object{"orders": count, "totals": totals})
		},
	}, err
}
