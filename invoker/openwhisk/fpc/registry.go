package fpc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	etcd "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

const (
	// leaseSeconds is how long the keys of an invoker that has been killed stay.
	leaseSeconds = 10
	renewEvery   = time.Second
	requestTime  = 3 * time.Second
	// maxOperations is etcd's usual limit for a transaction.
	maxOperations = 128
)

// A registry keeps a set of keys in etcd under one lease, and writes them all again when that has been lost.
type registry struct {
	client  *etcd.Client
	prefix  string
	id      int
	log     *slog.Logger
	changed chan struct{}
	stop    context.CancelFunc
	keeping sync.WaitGroup

	// These belong to keep. A nil value in stored is a key of which it is not known what etcd has.
	lease  etcd.LeaseID
	stored map[string]*string

	mu     sync.Mutex
	wanted map[string]string
	// isUp is set while the ID is this process's alone.
	isUp bool
	// written is closed when wanted has been.
	written chan struct{}
	problem error
}

func openRegistry(ctx context.Context, config Config) (*registry, error) {
	client, err := etcd.New(etcd.Config{
		Endpoints: config.Endpoints, TLS: config.TLS, Username: config.User, Password: config.Password, Logger: zap.NewNop(),
		DialTimeout: 2 * requestTime, DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: requestTime,
		DialOptions: []grpc.DialOption{grpc.WithNoProxy(), reconnectSoon},
	})
	if err != nil {
		return nil, err
	}
	r := &registry{
		client: client, prefix: config.Cluster + "/", id: config.ID, log: config.Log, changed: make(chan struct{}, 1),
		stored: map[string]*string{}, written: make(chan struct{}), problem: errors.New("nothing written yet"),
	}
	ctx, cancel := context.WithTimeout(ctx, 2*requestTime)
	defer cancel()
	schedulers, err := client.Get(ctx, r.prefix+"scheduler/", etcd.WithPrefix(), etcd.WithCountOnly())
	if err != nil {
		return nil, errors.Join(err, client.Close())
	} else if schedulers.Count == 0 {
		r.log.Warn("etcd lists no scheduler; is --cluster-name the schedulers'?", "cluster", config.Cluster)
	}
	keeping, stop := context.WithCancel(context.WithoutCancel(ctx))
	r.stop = stop
	r.keeping.Go(func() { r.keep(keeping) })
	return r, nil
}

// want takes over the map. The result is closed when etcd has those keys, or later ones.
func (r *registry) want(keys map[string]string, isUp bool) (written <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wanted, r.isUp = keys, isUp
	select {
	case r.changed <- struct{}{}:
	default:
	}
	return r.written
}

func (r *registry) err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.problem
}

func (r *registry) keep(ctx context.Context) {
	var waiting []chan struct{}
	for renewals := time.Tick(renewEvery); ; {
		var err error
		select {
		case <-ctx.Done():
			return
		case <-r.changed:
		case <-renewals:
			err = r.renew(ctx)
		}
		r.mu.Lock()
		wanted := r.wanted
		// Nobody waits for long, so those of an outage need not be kept.
		waiting, r.written = append(waiting[max(0, len(waiting)-16):], r.written), make(chan struct{})
		r.mu.Unlock()
		if len(wanted) == 0 {
			continue
		}
		if err = errors.Join(err, r.write(ctx, wanted)); err == nil {
			for _, written := range waiting {
				close(written)
			}
			waiting = nil
		}
		r.mu.Lock()
		if err != nil && r.problem == nil && ctx.Err() == nil {
			r.log.Error("lost a service", "service", "etcd", "error", err)
		}
		r.problem = err
		r.mu.Unlock()
	}
}

func (r *registry) renew(ctx context.Context) error {
	if r.lease == etcd.NoLease {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	_, err := r.client.KeepAliveOnce(ctx, r.lease)
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		r.log.Warn("the lease in etcd has been lost, and all keys are written again")
		r.lease, err = etcd.NoLease, nil
		clear(r.stored)
	} else if err == nil {
		err = r.checkStatus(ctx)
	}
	return err
}

// checkStatus notices that the process which had this ID before, and is still draining, has written over the status.
func (r *registry) checkStatus(ctx context.Context) error {
	r.mu.Lock()
	isUp := r.isUp
	r.mu.Unlock()
	if !isUp {
		return nil
	}
	found, err := r.client.Get(ctx, r.prefix+statusKey(r.id))
	if err == nil && (len(found.Kvs) == 0 || etcd.LeaseID(found.Kvs[0].Lease) != r.lease) {
		r.stored[statusKey(r.id)] = nil
	}
	return err
}

func (r *registry) write(ctx context.Context, wanted map[string]string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	if r.lease == etcd.NoLease {
		granted, err := r.client.Grant(ctx, leaseSeconds)
		if err != nil {
			return err
		}
		r.lease = granted.ID
	}
	wanted = maps.Clone(wanted)
	wanted[fmt.Sprintf("instance/invoker%d/lease", r.id)] = fmt.Sprint(int64(r.lease))
	for keys := range slices.Chunk(r.differing(wanted), maxOperations) {
		var operations []etcd.Op
		for _, key := range keys {
			operation := etcd.OpDelete(r.prefix + key)
			if value, isWanted := wanted[key]; isWanted {
				operation = etcd.OpPut(r.prefix+key, value, etcd.WithLease(r.lease))
			}
			operations, r.stored[key] = append(operations, operation), nil
		}
		if _, err := r.client.Txn(ctx).Then(operations...).Commit(); err != nil {
			return err
		}
		for _, key := range keys {
			if delete(r.stored, key); hasKey(wanted, key) {
				r.stored[key] = new(wanted[key])
			}
		}
	}
	return nil
}

func hasKey(keys map[string]string, key string) bool {
	_, has := keys[key]
	return has
}

func (r *registry) differing(wanted map[string]string) (keys []string) {
	for key, value := range wanted {
		if stored := r.stored[key]; stored == nil || *stored != value {
			keys = append(keys, key)
		}
	}
	for key := range r.stored {
		if !hasKey(wanted, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// endpoints are a scheduler's. Its second port was named after Akka before it was after Pekko.
type endpoints struct {
	Host                         string
	RPCPort, PekkoPort, AkkaPort int
}

func (e endpoints) at(port int) string { return net.JoinHostPort(e.Host, strconv.Itoa(port)) }

// leader returns the address of the scheduler that has a queue, or nothing if none has.
func (r *registry) leader(queue string) (string, error) {
	// While etcd is away, fetching should not wait for it.
	if err := r.err(); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	found, err := r.client.Get(ctx, r.prefix+"queue/"+queue+"/leader")
	if err != nil || len(found.Kvs) == 0 {
		return "", err
	}
	var leader endpoints
	if err := json.Unmarshal(found.Kvs[0].Value, &leader); err != nil {
		return "", err
	}
	return leader.at(leader.RPCPort), nil
}

// services lists etcd's members and the schedulers, or as many as etcd tells of.
func (r *registry) services(ctx context.Context) (addresses []string) {
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	if list, err := r.client.MemberList(ctx); err == nil {
		for _, member := range list.Members {
			for _, text := range slices.Concat(member.ClientURLs, member.PeerURLs) {
				if address, err := url.Parse(text); err == nil {
					addresses = append(addresses, address.Host)
				}
			}
		}
	}
	if found, err := r.client.Get(ctx, r.prefix+"scheduler/", etcd.WithPrefix()); err == nil {
		for _, entry := range found.Kvs {
			var state struct{ Endpoints endpoints }
			if e := &state.Endpoints; json.Unmarshal(entry.Value, &state) == nil {
				addresses = append(addresses, e.at(e.RPCPort), e.at(max(e.PekkoPort, e.AkkaPort)))
			}
		}
	}
	return addresses
}

func (r *registry) close() error {
	r.stop()
	r.keeping.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), requestTime)
	defer cancel()
	if r.lease != etcd.NoLease {
		_, _ = r.client.Revoke(ctx, r.lease) // Otherwise it expires.
	}
	return r.client.Close()
}
