package fpc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"fireworks/internal/whisk"
)

// What a fetch can bring in the place of an activation, besides NoMemoryQueue.
const noActivation, actionMismatch = "NoActivationMessage", "ActionMismatch"

const (
	// callTime is far beyond the 5 s after which a scheduler answers in any case. Giving up on a fetch that is then answered
	// would lose its activation, so nothing else ends one.
	callTime = 30 * time.Second
	// maxReply would lose an activation too, so it is above any that Kafka could have brought the scheduler.
	maxReply = 1 << 30
)

// schedulers speaks the service activation.ActivationService. A scheduler takes 256 calls at once on a connection, so
// containers share 16 to each, by the first digit of their IDs.
type schedulers struct {
	deny func(context.Context, []string) error

	mu    sync.Mutex
	conns map[string]*grpc.ClientConn
}

func newSchedulers(deny func(context.Context, []string) error) *schedulers {
	return &schedulers{deny: deny, conns: map[string]*grpc.ClientConn{}}
}

// connect closes a new address to guests first, since a fetch needs no login and reveals parameters and keys.
func (s *schedulers) connect(ctx context.Context, address string, c *container) (*grpc.ClientConn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := address + " " + c.id[:1]
	if conn := s.conns[key]; conn != nil {
		return conn, nil
	}
	if err := s.deny(ctx, []string{address}); err != nil {
		return nil, err
	}
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReply)), reconnectSoon)
	if err == nil {
		s.conns[key] = conn
	}
	return conn, err
}

// reconnectSoon finds a server that has restarted within a second, where gRPC's own pauses grow to two minutes.
var reconnectSoon = grpc.WithConnectParams(grpc.ConnectParams{
	Backoff: backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: time.Second}, MinConnectTimeout: 5 * time.Second,
})

// call takes a request's encoded fields. Each reply has one field, and so the form of a wrapper.
func (s *schedulers) call(address string, c *container, method string, fields []byte, reply proto.Message) error {
	ctx, cancel := context.WithTimeout(context.Background(), callTime)
	defer cancel()
	conn, err := s.connect(ctx, address, c)
	if err != nil {
		return err
	}
	request := &emptypb.Empty{}
	request.ProtoReflect().SetUnknown(fields)
	return conn.Invoke(ctx, "/activation.ActivationService/"+method, request, reply)
}

// texts encodes fields from number 1 on.
func texts(values ...string) (fields []byte) {
	for at, value := range values {
		fields = protowire.AppendString(protowire.AppendTag(fields, protowire.Number(at+1), protowire.BytesType), value)
	}
	return fields
}

func appendNumber(fields []byte, number protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(fields, number, protowire.VarintType), value)
}

// A fetch without alive is a container's last.
type fetch struct {
	container     *container
	warmed, alive bool
	lastDuration  *time.Duration
}

// fetched has a controller's message, or else the name of what came instead.
type fetched struct {
	message json.RawMessage
	instead string
}

func (s *schedulers) fetch(address string, f fetch) (fetched, error) {
	c := f.container
	transaction := fmt.Sprintf(`["%s",%d]`, whisk.NewID(), time.Now().UnixMilli())
	fields := texts(transaction, c.InvocationNamespace, string(c.Action), string(c.fields["revision"]), c.id)
	fields = appendNumber(appendNumber(fields, 6, protowire.EncodeBool(f.warmed)), 8, protowire.EncodeBool(f.alive))
	if f.lastDuration != nil {
		fields = protowire.AppendBytes(protowire.AppendTag(fields, 7, protowire.BytesType), appendNumber(nil, 1, uint64(f.lastDuration.Milliseconds())))
	}
	var reply wrapperspb.StringValue
	if err := s.call(address, c, "FetchActivation", fields, &reply); err != nil {
		return fetched{}, err
	}
	var answer struct{ Message json.RawMessage }
	var other struct{ Type string }
	if json.Unmarshal([]byte(reply.Value), &answer) != nil || json.Unmarshal(answer.Message, &other) != nil {
		return fetched{}, errors.New("the scheduler's answer has an unknown form")
	} else if other.Type != "" {
		return fetched{instead: other.Type}, nil
	}
	return fetched{message: answer.Message}, nil
}

func (s *schedulers) reschedule(address string, c *container, message []byte) (taken bool, err error) {
	var reply wrapperspb.BoolValue
	err = s.call(address, c, "RescheduleActivation", texts(c.InvocationNamespace, string(c.Action), string(c.fields["revision"]), string(message)), &reply)
	return reply.Value, err
}

func (s *schedulers) close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.conns {
		err = errors.Join(err, conn.Close())
	}
	return err
}
