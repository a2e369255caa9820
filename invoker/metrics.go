package invoker

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"fireworks/invoker/pool"
)

// metrics are what the invoker counts as it goes. The pool and the store are read when they are scraped.
type metrics struct {
	activations *prometheus.CounterVec
	phases      *prometheus.HistogramVec
}

func newMetrics() metrics {
	return metrics{
		prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "fireworks_activations_total", Help: "Activations, by how they got a VM and how they ended.",
		}, []string{"start", "status"}),
		prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "fireworks_phase_seconds", Buckets: prometheus.ExponentialBuckets(0.0005, 2, 20),
			Help: "Time spent waiting for memory (queue), loading code (init), on all else before main (start), and in main (run).",
		}, []string{"phase", "start"}),
	}
}

func (m metrics) count(o *outcome) {
	start := cmp.Or(string(o.report.Start), "none")
	m.activations.WithLabelValues(start, o.response.Status.String()).Inc()
	observe := func(phase string, took time.Duration) {
		m.phases.WithLabelValues(phase, start).Observe(max(0, took).Seconds())
	}
	observe("queue", o.queued)
	if o.initTime > 0 {
		observe("init", o.initTime)
	}
	if o.report.StartMs > 0 {
		observe("start", o.began.Sub(o.job.Received)-o.queued)
		observe("run", o.ended.Sub(o.began)-o.initTime)
	}
}

var (
	vmsDesc           = prometheus.NewDesc("fireworks_pool_vms", "VMs in the pool.", []string{"state"}, nil)
	waitingDesc       = prometheus.NewDesc("fireworks_pool_waiting", "Activations that wait for memory.", nil, nil)
	sparesDesc        = prometheus.NewDesc("fireworks_pool_spares", "Slots and hypervisors that are ready for a restore.", nil, nil)
	memoryDesc        = prometheus.NewDesc("fireworks_pool_memory_bytes", "Memory that the pool's VMs count for.", nil, nil)
	memoryLimitDesc   = prometheus.NewDesc("fireworks_pool_memory_limit_bytes", "The pool's budget.", nil, nil)
	snapshotsDesc     = prometheus.NewDesc("fireworks_snapshots", "Snapshots in the store.", []string{"type"}, nil)
	buildsDesc        = prometheus.NewDesc("fireworks_snapshot_builds", "Snapshots that are being made, or are to be tried again.", []string{"state"}, nil)
	snapshotBytesDesc = prometheus.NewDesc("fireworks_snapshot_bytes", "Disk that snapshots take.", nil, nil)
	snapshotLimitDesc = prometheus.NewDesc("fireworks_snapshot_limit_bytes", "The store's budget.", nil, nil)
)

// Describe sends nothing, which leaves it to each scrape to check what Collect sends.
func (i *Invoker) Describe(chan<- *prometheus.Desc) {}

// Collect makes the invoker a prometheus.Collector.
func (i *Invoker) Collect(out chan<- prometheus.Metric) {
	i.metrics.activations.Collect(out)
	i.metrics.phases.Collect(out)
	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	census := i.pool.Census()
	for label, count := range map[string]int{
		"busy": census.VMs[pool.Starting] + census.VMs[pool.Busy] + census.VMs[pool.Saving], "idle": census.VMs[pool.Idle] + census.VMs[pool.Freezing],
		"frozen": census.VMs[pool.Frozen], "standby": census.VMs[pool.Standby],
	} {
		gauge(vmsDesc, int64(count), label)
	}
	gauge(waitingDesc, int64(census.Waiting))
	gauge(sparesDesc, int64(i.spares.Ready()))
	gauge(memoryDesc, census.UsedBytes)
	gauge(memoryLimitDesc, i.config.Pool.MemoryBytes)
	store := i.config.Snapshots.Usage()
	gauge(snapshotsDesc, int64(store.Bases), "base")
	gauge(snapshotsDesc, int64(store.Actions), "action")
	gauge(snapshotsDesc, int64(store.Merged), "merged")
	for state, count := range store.Builds {
		gauge(buildsDesc, int64(count), string(state))
	}
	gauge(snapshotBytesDesc, store.Bytes)
	gauge(snapshotLimitDesc, store.LimitBytes)
}
